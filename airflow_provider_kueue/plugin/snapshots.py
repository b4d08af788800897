"""A namespace's queues and runs, read once for all the people who have the page open."""

import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from airflow_provider_kueue.errors import SpecError
from airflow_provider_kueue.hooks.connection import read_connection
from airflow_provider_kueue.inspection.descriptions import Description, describe_all
from airflow_provider_kueue.inspection.queues import Queue, read_queues
from airflow_provider_kueue.kube.names import namespace_problem
from airflow_provider_kueue.lifecycle.cluster import Cluster
from airflow_provider_kueue.plugin.asking import TROUBLES, ask, plainly

_FRESH_FOR = 5
# The API server also takes tasks' heartbeats, so a costly read is kept for this many times as long.
_REST = 10


class Source(NamedTuple):
    conn_id: str | None
    namespace: str | None
    """None is the connection's default."""


@dataclass(frozen=True)
class Snapshot:
    source: Source
    queues: Sequence[Queue] = ()
    runs: Sequence[Description] = ()
    trouble: str = ""


class _Cache:
    def __init__(self) -> None:
        self._reading = threading.Lock()
        self._snapshot: Snapshot | None = None
        self._expiry = 0.0

    def get(self, source: Source) -> Snapshot:
        """While one thread reads, the others are given the last snapshot."""
        if self._reading.acquire(blocking=self._snapshot is None):
            try:
                if (started := time.monotonic()) >= self._expiry:
                    self._snapshot = _read(source)
                    took = 0 if self._snapshot.trouble else time.monotonic() - started
                    self._expiry = time.monotonic() + max(_FRESH_FOR, _REST * took)
            finally:
                self._reading.release()
        assert self._snapshot
        return self._snapshot


_caches: dict[Source, _Cache] = defaultdict(_Cache)


def recent_snapshot(source: Source) -> Snapshot:
    return _caches[source].get(source)


def _read(source: Source) -> Snapshot:
    async def read(cluster: Cluster) -> Snapshot:
        queues = await read_queues(cluster, namespace)
        runs, _ = await describe_all(cluster, namespace, queues)
        return Snapshot(source, queues, runs)

    try:
        namespace = source.namespace or read_connection(source.conn_id).default_namespace()
        source = source._replace(namespace=namespace)
        if problem := namespace_problem(namespace):
            raise SpecError(f"[kueue] page_namespaces: {problem}")
        return ask(source.conn_id, read)
    except TROUBLES as trouble:
        return Snapshot(source, trouble=plainly(trouble))
