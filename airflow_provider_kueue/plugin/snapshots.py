"""What all who have a page open share: one reading of each namespace, kept for a few seconds."""

import threading
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Generic, NamedTuple, TypeVar

from airflow_provider_kueue.kube.access import review
from airflow_provider_kueue.kube.names import namespace_problem
from airflow_provider_kueue.kube.quantities import add
from airflow_provider_kueue.kueue import fit, well_known
from airflow_provider_kueue.kueue.roles import SpecError
from airflow_provider_kueue.kueue.workloads import GROUP, Workload
from airflow_provider_kueue.lifecycle.cluster import Cluster
from airflow_provider_kueue.plugin.sources import CLUSTER_ERRORS, describe_error, read_cluster
from airflow_provider_kueue.runtime.connection import read_connection
from airflow_provider_kueue.status.describe import Description, describe_all
from airflow_provider_kueue.status.queues import Queue, read_queues

T = TypeVar("T")

_FRESH_FOR = 5
# The API server also takes tasks' heartbeats, so a costly read is kept for this many times as long.
_REST = 10
_LONGEST_KEPT = 60


class Shared(Generic[T]):
    """While one thread reads anew, the others are given the last reading."""

    def __init__(self, read: Callable[[], T]) -> None:
        self._read = read
        self._reading = threading.Lock()
        self._expiry = 0.0
        self.last: T | None = None

    def get(self) -> T:
        if self._reading.acquire(blocking=self.last is None):
            try:
                if self.last is None or time.monotonic() >= self._expiry:
                    started = time.monotonic()
                    self.last = self._read()
                    took = 0 if getattr(self.last, "error", "") else time.monotonic() - started
                    self._expiry = time.monotonic() + min(
                        _LONGEST_KEPT, max(_FRESH_FOR, _REST * took)
                    )
            finally:
                self._reading.release()
        assert self.last is not None
        return self.last

    def expire(self) -> None:
        self._expiry = 0


class Source(NamedTuple):
    conn_id: str | None
    namespace: str | None
    """None is the connection's default."""


@dataclass(frozen=True)
class Entry:
    """A Workload that holds quota or waits for it. It need not be a run."""

    source: Source
    queue: str
    name: str
    state: str
    holds_quota: bool
    requests: dict[str, float]
    position: int | None
    since: float
    run: Description | None = None

    @cached_property
    def dag_id(self) -> str | None:
        return self.run.origin.dag_id if self.run and self.run.origin else None

    @cached_property
    def title(self) -> str:
        return str(self.run.origin) if self.run and self.run.origin else self.name

    @cached_property
    def words(self) -> str:
        """What a search looks in."""
        origin = self.run.origin if self.run else None
        labels = (f"{key}={it}" for key, it in (self.run.labels if self.run else {}).items())
        known = [
            self.title,
            self.name,
            *((origin.run_id, origin.owner or "") if origin else ()),
            *labels,
        ]
        return " ".join(known).casefold()


@dataclass(frozen=True)
class Snapshot:
    source: Source
    queues: Sequence[Queue] = ()
    entries: Sequence[Entry] = ()
    """Those that hold quota, and then the others by their place."""
    may_act: bool = False
    error: str = ""
    views: dict[Hashable, Any] = field(default_factory=dict)
    """What the page has made of it, for each set of permissions."""


_snapshots: dict[Source, Shared[Snapshot]] = {}


def shared_snapshot(source: Source) -> Shared[Snapshot]:
    return _snapshots.setdefault(source, Shared(partial(_read, source)))


def last_snapshots() -> list[tuple[Source, Snapshot]]:
    return [(source, it.last) for source, it in list(_snapshots.items()) if it.last]


async def may_act(cluster: Cluster, namespace: str) -> bool:
    """No such subresource exists. Only deploy/actions.yaml grants it, so that is the opt-in even
    where the pages use a connection that may change Workloads anyway."""
    request = review(namespace, None, "create", f"workloads.{GROUP}/airflow-actions")
    return bool((await cluster.api.send(request))["status"]["allowed"])


def _read(source: Source) -> Snapshot:
    async def read(cluster: Cluster) -> Snapshot:
        queues = await read_queues(cluster, namespace)
        runs, _ = await describe_all(cluster, namespace, queues)
        others = await cluster.workloads(namespace, f"!{well_known.RUN}")
        places = {name: place for queue in queues for name, place in queue.positions.items()}
        entries = [_of_run(source, run) for run in runs if not run.is_over]
        entries += [_of_other(source, it, places) for it in others if not it.holding("Finished")]
        entries.sort(key=lambda it: (not it.holds_quota, it.position or float("inf"), it.since))
        return Snapshot(source, queues, entries, await may_act(cluster, namespace))

    try:
        namespace = source.namespace or read_connection(source.conn_id).default_namespace()
        source = source._replace(namespace=namespace)
        if problem := namespace_problem(namespace):
            raise SpecError(f"[kueue] page_namespaces: {problem}")
        return read_cluster(source.conn_id, read)
    except CLUSTER_ERRORS as error:
        return Snapshot(source, error=describe_error(error))


def _of_run(source: Source, run: Description) -> Entry:
    where = (source, run.queue, run.workload)
    return Entry(
        *where, run.state, run.holds_quota, run.requests, run.position, run.submitted_at, run
    )


def _of_other(source: Source, workload: Workload, places: dict[str, int]) -> Entry:
    state = "running" if workload.has_quota else "queued" if workload.active else "suspended"
    total = add(*(demand.requests for demand in fit.demands_of(workload, least=False)))
    requests = {name: float(total[name]) for name in sorted(total) if name != "pods"}
    if workload.has_quota:
        requests = {}
        for (_, name), thousandths in sorted(fit.reserved_by(workload).items()):
            requests[name] = requests.get(name, 0) + thousandths / 1000
    owner = next(iter(workload.metadata.get("ownerReferences") or ()), None)
    name = f"{owner['kind']} {owner['name']}" if owner else f"Workload {workload.name}"
    place = None if workload.has_quota else places.get(workload.name)
    queue = workload.spec.get("queueName", "")
    return Entry(
        source, queue, name, state, workload.has_quota, requests, place, workload.created_at
    )
