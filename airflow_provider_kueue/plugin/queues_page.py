"""What the Kueue page shows: a card for each queue, and one list of what holds or awaits quota."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self
from urllib.parse import urlencode

from airflow_provider_kueue.config import DEFAULT_CONN_ID, installation, option
from airflow_provider_kueue.plugin.snapshots import (
    Entry,
    Shared,
    Snapshot,
    Source,
    last_snapshots,
    shared_snapshot,
)
from airflow_provider_kueue.plugin.sources import runs_in_flight
from airflow_provider_kueue.plugin.users import Access
from airflow_provider_kueue.status.queues import Queue

PAGE_SIZE = 50
STATES = ("running", "starting", "queued", "suspended", "evicting", "stopping")

_MOST_SUGGESTIONS = 100
_MOST_VIEWS = 64
_SORTS: dict[str, Callable[[Entry], Any]] = {
    "state": lambda entry: entry.state,
    "task": lambda entry: entry.title,
    "queue": lambda entry: entry.queue,
    "size": lambda entry: entry.requests.get("cpu", 0),
    "age": lambda entry: -entry.since,
}


@dataclass(frozen=True)
class Query:
    """The page's URL parameters. Any that makes no sense is ignored."""

    q: str = ""
    queue: str = ""
    dag: str = ""
    state: str = ""
    sort: str = ""
    """A column, with a minus for the reverse order."""
    page: int = 1

    @classmethod
    def of(cls, given: Mapping[str, str]) -> Self:
        texts = {
            name: given.get(name, "").strip()[:250]
            for name in ("q", "queue", "dag", "state", "sort")
        }
        page = given.get("page", "")
        is_number = page.isascii() and page.isdecimal() and len(page) < 9
        return cls(**texts, page=max(1, int(page)) if is_number else 1)

    def url(self, **changes: Any) -> str:
        values = asdict(self) | {"page": 1} | changes
        return "?" + urlencode({name: it for name, it in values.items() if it not in ("", 1)})

    @property
    def has_filter(self) -> bool:
        return bool(self.q or self.queue or self.dag or self.state)

    def select(self, entries: Sequence[Entry]) -> list[Entry]:
        found = list(entries)
        for name, wanted in {"queue": self.queue, "dag_id": self.dag, "state": self.state}.items():
            if wanted:
                found = [entry for entry in found if getattr(entry, name) == wanted]
        for word in self.q.casefold().split():
            found = [entry for entry in found if word in entry.words]
        if key := _SORTS.get(self.sort.removeprefix("-")):
            found.sort(key=key, reverse=self.sort.startswith("-"))
        return found


@dataclass
class Share:
    """Some of a queue's Workloads."""

    holding: int = 0
    waiting: int = 0
    held: Counter[str] = field(default_factory=Counter)

    def add(self, entry: Entry) -> None:
        if entry.holds_quota:
            self.holding += 1
            self.held.update(entry.requests)
        else:
            self.waiting += 1


@dataclass(frozen=True)
class Card:
    queue: Queue
    listed: Share
    hidden: Share
    """Not this Airflow's, or of DAGs that the user may not read."""

    @property
    def is_idle(self) -> bool:
        return self.listed == self.hidden == Share()

    @property
    def held_elsewhere(self) -> dict[str, float]:
        """By the ClusterQueue's other LocalQueues, which completes what its bars show."""
        rest, holder = Counter[str](), self.queue.holder
        for key in holder.flavor_resources if holder else ():
            if holder and key.resource != "pods":
                rest.update({key.resource: float(holder.reserved(key))})
        rest.subtract(self.listed.held + self.hidden.held)
        return {name: amount for name, amount in rest.items() if amount > 0.0005}


@dataclass(frozen=True)
class Section:
    source: Source
    cards: list[Card]
    error: str


@dataclass(frozen=True)
class Page:
    sections: list[Section]
    query: Query
    rows: list[Entry]
    matches: int
    dags: list[str]
    """To suggest in the filter."""
    acts_in: set[Source]

    @property
    def queue_names(self) -> list[str]:
        names = {card.queue.name for section in self.sections for card in section.cards}
        return sorted(names | {self.query.queue} - {""})

    @property
    def last_page(self) -> int:
        return max(1, math.ceil(self.matches / PAGE_SIZE))

    @property
    def first_row(self) -> int:
        return (self.query.page - 1) * PAGE_SIZE + 1


@dataclass(frozen=True, eq=False)
class _InFlight:
    sources: dict[Source, set[str]]
    """Those that tasks are using, with their DAGs."""
    workload_uids: set[str]


def _read_in_flight() -> _InFlight:
    found = _InFlight(defaultdict(set), set())
    for dag_id, request in runs_in_flight():
        source = Source(request.get("kubernetes_conn_id"), str(request.get("namespace")))
        found.sources[source].add(dag_id)
        found.workload_uids.add(str(request.get("workload_uid")))
    return found


_in_flight = Shared(_read_in_flight)


@dataclass(frozen=True)
class _Viewer:
    """All that decides which of a snapshot's entries are shown."""

    readable_dags: frozenset[str]
    is_admin: bool
    in_flight: _InFlight


@dataclass(frozen=True)
class _View:
    section: Section
    entries: list[Entry]
    dags: set[str]


def read(access: Access, query: Query) -> Page:
    viewer = _Viewer(frozenset(access.readable_dags), access.is_admin, _in_flight.get())
    in_flight = viewer.in_flight.sources.items()
    used = [source for source, dags in in_flight if not dags.isdisjoint(viewer.readable_dags)]
    # A run may still be stopping when its task has ended.
    used += [source for source, last in last_snapshots() if _view_of(last, viewer).dags]
    sources = [*_configured(), *sorted(used, key=str)] or [Source(DEFAULT_CONN_ID, None)]
    with ThreadPoolExecutor() as pool:
        found = pool.map(lambda source: shared_snapshot(source).get(), dict.fromkeys(sources))
        snapshots = list({snapshot.source: snapshot for snapshot in found}.values())

    views = [_view_of(snapshot, viewer) for snapshot in snapshots]
    matches = query.select([entry for view in views for entry in view.entries])
    query = replace(query, page=min(query.page, max(1, math.ceil(len(matches) / PAGE_SIZE))))
    rows = matches[(query.page - 1) * PAGE_SIZE : query.page * PAGE_SIZE]
    dags = sorted({dag for view in views for dag in view.dags})[:_MOST_SUGGESTIONS]
    acts_in = {snapshot.source for snapshot in snapshots if snapshot.may_act}
    return Page([view.section for view in views], query, rows, len(matches), dags, acts_in)


def _view_of(snapshot: Snapshot, viewer: _Viewer) -> _View:
    """It takes a pass over all the runs, so it is kept with the snapshot."""
    view: _View | None = snapshot.views.get(viewer)
    if view is None:
        if len(snapshot.views) >= _MOST_VIEWS:
            snapshot.views.clear()
        view = snapshot.views[viewer] = _new_view(snapshot, viewer)
    return view


def _new_view(snapshot: Snapshot, viewer: _Viewer) -> _View:
    own_ids, tracked = (None, installation()), viewer.in_flight.workload_uids
    cards = {queue.name: Card(queue, Share(), Share()) for queue in snapshot.queues}
    entries = []
    for entry in snapshot.entries:
        run = entry.run
        # Another Airflow's DAG may have the same id as one that the user may read.
        if (
            run
            and run.origin
            and (run.origin.installation in own_ids or run.workload_uid in tracked)
        ):
            shown = entry if entry.dag_id in viewer.readable_dags else None
        else:
            shown = _as_any_workload(entry) if viewer.is_admin else None
        if shown:
            entries.append(shown)
        if card := cards.get(entry.queue):
            (card.listed if shown else card.hidden).add(entry)
    by_use = sorted(cards.values(), key=lambda card: card.is_idle)
    dags = {entry.dag_id for entry in entries if entry.dag_id}
    return _View(Section(snapshot.source, by_use, snapshot.error), entries, dags)


def _as_any_workload(entry: Entry) -> Entry:
    """A run of another Airflow, or of the command line, has no task here to link to."""
    return replace(entry, name=f"Workload {entry.name}", run=None) if entry.run else entry


def _configured() -> list[Source]:
    entries = (each.strip() for each in (option("page_namespaces") or "").split(","))
    parts = (entry.rpartition("/") for entry in entries if entry)
    return [Source(conn_id or DEFAULT_CONN_ID, namespace) for conn_id, _, namespace in parts]
