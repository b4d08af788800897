"""What the Kueue page shows: a section for each namespace, and a card for each of its queues."""

import time
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

from airflow_provider_kueue.errors import SpecError
from airflow_provider_kueue.hooks.configuration import DEFAULT_CONN_ID, option
from airflow_provider_kueue.hooks.connection import read_connection
from airflow_provider_kueue.inspection.descriptions import Description, describe_all
from airflow_provider_kueue.inspection.queues import Queue, read_queues
from airflow_provider_kueue.kube.names import namespace_problem
from airflow_provider_kueue.lifecycle.cluster import Cluster
from airflow_provider_kueue.plugin import xcom_rows
from airflow_provider_kueue.plugin.asking import TROUBLES, ask, plainly

# However many people have the page open, a namespace is read once in this many seconds.
_FRESH_FOR = 5
_MOST_ROWS = 50


class Source(NamedTuple):
    conn_id: str | None
    namespace: str | None
    """None is the connection's default."""


Snapshot = tuple[list[Queue], list[Description]]
_snapshots: dict[Source, tuple[Snapshot, float]] = {}


@dataclass(frozen=True)
class Listing:
    runs: list[Description]
    more: int
    """Beyond the rows that fit."""
    others: int
    """The queue's other Workloads: growth, not Airflow's, or of DAGs that the user may not read."""

    @classmethod
    def of(cls, runs: list[Description], total: int) -> "Listing":
        return cls(runs[:_MOST_ROWS], max(0, len(runs) - _MOST_ROWS), max(0, total - len(runs)))

    @property
    def readable(self) -> int:
        return len(self.runs) + self.more

    @property
    def total(self) -> int:
        return self.readable + self.others


@dataclass(frozen=True)
class Card:
    queue: Queue
    running: Listing
    waiting: Listing

    @property
    def is_idle(self) -> bool:
        return not (self.running.total or self.waiting.total)


@dataclass(frozen=True)
class Section:
    source: Source
    cards: list[Card] = field(default_factory=list)
    trouble: str = ""


def sections(readable_dags: Collection[str]) -> list[Section]:
    """The configured namespaces, and those that the user's tasks are using now."""
    orders = xcom_rows.orders_in_flight(readable_dags)
    used = {Source(each.get("kubernetes_conn_id"), str(each.get("namespace"))) for each in orders}
    sources = dict.fromkeys([*_configured(), *sorted(used, key=str)])
    with ThreadPoolExecutor() as pool:
        every = sources or [Source(DEFAULT_CONN_ID, None)]
        return list(pool.map(lambda source: _section(source, readable_dags), every))


def _configured() -> list[Source]:
    entries = (each.strip() for each in (option("page_namespaces") or "").split(","))
    parts = (entry.rpartition("/") for entry in entries if entry)
    return [Source(conn_id or DEFAULT_CONN_ID, namespace) for conn_id, _, namespace in parts]


def _section(source: Source, readable_dags: Collection[str]) -> Section:
    try:
        namespace = source.namespace or read_connection(source.conn_id).default_namespace()
        source = Source(source.conn_id, namespace)
        if problem := namespace_problem(namespace):
            raise SpecError(f"[kueue] page_namespaces: {problem}")
        queues, runs = _recent(source.conn_id, namespace)
    except TROUBLES as trouble:
        return Section(source, trouble=plainly(trouble))
    cards = (_card(queue, runs, readable_dags) for queue in queues)
    return Section(source, sorted(cards, key=lambda card: card.is_idle))


def _recent(conn_id: str | None, namespace: str) -> Snapshot:
    async def read(cluster: Cluster) -> Snapshot:
        queues = await read_queues(cluster, namespace)
        return queues, (await describe_all(cluster, namespace, queues))[0]

    source = Source(conn_id, namespace)
    if source not in _snapshots or time.monotonic() > _snapshots[source][1] + _FRESH_FOR:
        _snapshots[source] = ask(conn_id, read), time.monotonic()
    return _snapshots[source][0]


def _card(queue: Queue, runs: list[Description], readable_dags: Collection[str]) -> Card:
    live = (run for run in runs if run.queue == queue.name and not run.is_over)
    shown = [run for run in live if run.origin and run.origin.dag_id in readable_dags]
    waiting = [run for run in shown if run.is_waiting]
    running = [run for run in shown if not run.is_waiting]
    status = queue.local.get("status") or {}
    admitted, pending = (status.get(f"{kind}Workloads", 0) for kind in ("admitted", "pending"))
    return Card(queue, Listing.of(running, admitted), Listing.of(waiting, pending))
