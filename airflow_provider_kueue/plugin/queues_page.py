"""What the Kueue page shows: a section for each namespace, and a card for each of its queues."""

from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from airflow_provider_kueue.hooks.configuration import DEFAULT_CONN_ID, option
from airflow_provider_kueue.inspection.descriptions import Description
from airflow_provider_kueue.inspection.queues import Queue
from airflow_provider_kueue.plugin import xcom_rows
from airflow_provider_kueue.plugin.snapshots import Source, recent_snapshot

_MOST_ROWS = 50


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
    cards: list[Card]
    trouble: str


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
    snapshot = recent_snapshot(source)
    cards = (_card(queue, snapshot.runs, readable_dags) for queue in snapshot.queues)
    return Section(snapshot.source, sorted(cards, key=lambda it: it.is_idle), snapshot.trouble)


def _card(queue: Queue, runs: Sequence[Description], readable_dags: Collection[str]) -> Card:
    live = (run for run in runs if run.queue == queue.name and not run.is_over)
    shown = [run for run in live if run.origin and run.origin.dag_id in readable_dags]
    waiting = [run for run in shown if run.is_waiting]
    running = [run for run in shown if not run.is_waiting]
    status = queue.local.get("status") or {}
    admitted, pending = (status.get(f"{kind}Workloads", 0) for kind in ("admitted", "pending"))
    return Card(queue, Listing.of(running, admitted), Listing.of(waiting, pending))
