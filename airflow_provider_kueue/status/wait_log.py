"""Logs a waiting run's place, what it lacks and when it is likely to start.

The runs of a namespace share one reading of its queues. That is renewed only when the watch has
shown a change among them, so while a queue stands still its runs make no requests.
"""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from airflow_provider_kueue.kube.errors import ClusterError, UnavailableError
from airflow_provider_kueue.lifecycle.cluster import Cluster
from airflow_provider_kueue.lifecycle.progress_log import Log
from airflow_provider_kueue.state.run import RunRef
from airflow_provider_kueue.status.describe import Description
from airflow_provider_kueue.status.estimates import StartEstimate, estimate_starts
from airflow_provider_kueue.status.queues import Queue, read_queues, with_timeout

# Most runs that needn't wait are admitted by then.
_FIRST_DELAY = 5.0
_SHORTEST_REPEAT, _LONGEST_REPEAT = 60.0, 600.0
_FRESH_FOR = 5.0
# A reading of a long queue is costly, so it is kept for this many times as long as it took.
_REST = 30


@dataclass
class _Reading:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    expires_at: float = 0
    of_runs: int | None = None
    """A hash of which runs waited, and which held quota."""
    queues: dict[str, Queue] = field(default_factory=dict)
    estimates: dict[str, StartEstimate] = field(default_factory=dict)


_readings = WeakKeyDictionary[Cluster, dict[str, _Reading]]()


async def log_wait(cluster: Cluster, log: Log, ref: RunRef) -> None:
    """Goes on until it is cancelled. It logs again when the place has changed, ever more seldom."""
    delay, logged = _FIRST_DELAY, None
    while True:
        await asyncio.sleep(delay)
        delay = min(2 * delay, _LONGEST_REPEAT)
        with suppress(ClusterError):
            if run := await _describe(cluster, ref, logged):
                logged, delay = run.position, max(delay, _SHORTEST_REPEAT)
                log.info(
                    "Place %s in ClusterQueue %s: %s. Start: %s",
                    *(run.place, run.cluster_queue, run.explanation, run.start),
                )


async def _describe(cluster: Cluster, ref: RunRef, unless_at: int | None) -> Description | None:
    """None unless the run has a place, and another than `unless_at`."""
    reading = await _recent_reading(cluster, ref.namespace)
    places = (queue.positions.get(ref.name) for queue in reading.queues.values())
    if next(filter(None, places), unless_at) == unless_at:
        return None
    await cluster.log_throttle.enter()
    workloads, _ = await cluster.watches(ref.namespace)
    workload = workloads.get(ref.uid or "")
    if workload is None or workload.name not in reading.estimates:
        return None
    run = Description.read(workload, (), reading.queues.get(workload.spec["queueName"]))
    start = reading.estimates[workload.name]
    return run.model_copy(update={"start": start}) if run.position else None


async def _recent_reading(cluster: Cluster, namespace: str) -> _Reading:
    reading = _readings.setdefault(cluster, {}).setdefault(namespace, _Reading())
    async with reading.lock:
        if (started := time.monotonic()) < reading.expires_at:
            return reading
        workloads = (await cluster.watches(namespace))[0].all()
        of_runs = hash(
            frozenset(
                (it.uid, it.is_queued, it.spec.get("priority"), it.spec.get("queueName"))
                for it in workloads
            )
        )
        if of_runs != reading.of_runs:
            try:
                queues = await with_timeout(read_queues(cluster, namespace))
            except UnavailableError:
                reading.expires_at = time.monotonic() + _FRESH_FOR
                raise
            except ClusterError:  # Asking again would not help.
                queues = []
            estimates = await asyncio.to_thread(estimate_starts, queues, workloads, time.time())
            reading.queues = {queue.name: queue for queue in queues}
            reading.estimates, reading.of_runs = estimates, of_runs
        took = time.monotonic() - started
        reading.expires_at = time.monotonic() + min(_SHORTEST_REPEAT, max(_FRESH_FOR, _REST * took))
        return reading
