"""When each waiting run of a namespace is likely to start, or why that can't be known."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress

from airflow_provider_kueue.history import starts
from airflow_provider_kueue.history.starts import Holder, QueueState, Waiter
from airflow_provider_kueue.kube.objects import duration
from airflow_provider_kueue.kueue import fit, well_known
from airflow_provider_kueue.kueue.quota import Quota
from airflow_provider_kueue.lifecycle.cluster import Cluster
from airflow_provider_kueue.state.formats import Frozen, UnreadableError
from airflow_provider_kueue.state.run import RunWorkload
from airflow_provider_kueue.status.queues import Queue, read_queues

# Further back, the work grows and the estimate is worth little.
_MOST_PLACES = 200
_SECONDS_TO_STOP = (5.0,)


class StartEstimate(Frozen):
    """Its times are in seconds since the epoch, and are None if it is unknown."""

    earliest: float | None = None
    likely: float | None = None
    latest: float | None = None
    why_unknown: str | None = None

    def __str__(self) -> str:
        if self.earliest is None or self.latest is None:
            return f"unknown, as {self.why_unknown}"
        now = time.time()
        earliest, latest = (
            _rough(self.earliest - now, math.floor),
            _rough(self.latest - now, math.ceil),
        )
        if self.earliest - now < 5:
            return f"likely within {latest}"
        return f"likely in {earliest} to {latest}"


def _rough(seconds: float, rounded: Callable[[float], int]) -> str:
    if seconds < 120:
        return f"{max(5, rounded(seconds / 5) * 5)}s"
    minutes = rounded(seconds / 60)
    return f"{minutes}m" if minutes < 60 else duration(minutes * 60)


async def read_start_estimates(cluster: Cluster, namespace: str) -> dict[str, StartEstimate]:
    workloads = await cluster.workloads(namespace, well_known.RUN)
    return estimate_starts(await read_queues(cluster, namespace), workloads, time.time())


def estimate_starts(
    queues: Sequence[Queue], workloads: Collection[RunWorkload], now: float
) -> dict[str, StartEstimate]:
    """By run, for those that wait in these LocalQueues. `workloads` are ours in their namespace."""
    by_cluster_queue = defaultdict(list)
    for queue in queues:
        by_cluster_queue[queue.cluster_queue].append(queue)
    estimates: dict[str, StartEstimate] = {}
    for local_queues in by_cluster_queue.values():
        estimates.update(_in_cluster_queue(local_queues, workloads, now))
    return estimates


def _in_cluster_queue(
    queues: Sequence[Queue], workloads: Collection[RunWorkload], now: float
) -> Iterator[tuple[str, StartEstimate]]:
    by_name = {queue.name: queue for queue in queues}
    places = {name: place for queue in queues for name, place in queue.positions.items()}
    waiting = [it for it in workloads if it.is_queued and it.spec["queueName"] in by_name]
    waiting.sort(key=lambda workload: places.get(workload.name, math.inf))
    known = []
    for index, workload in enumerate(waiting):
        queue = by_name[workload.spec["queueName"]]
        if why := _why_unplayable(queue, places.get(workload.name), index + 1):
            yield workload.name, StartEstimate(why_unknown=why)
        else:
            known.append(workload)
    if not known or not (quota := queues[0].quota):
        return
    state = _state(quota, known, workloads, now)
    for index, wait in enumerate(starts.waits(state)):
        if wait.longest == 0:
            estimate = StartEstimate(why_unknown="it fits the free quota, and waits for Kueue")
        elif wait.longest == math.inf:
            estimate = StartEstimate(why_unknown=_why_endless(state, index))
        else:
            earliest, likely, latest = (round(now + seconds, 1) for seconds in wait)
            estimate = StartEstimate(earliest=earliest, likely=likely, latest=latest)
        yield known[index].name, estimate


def _why_unplayable(queue: Queue, place: int | None, place_among_ours: int) -> str | None:
    if queue.inactivity:
        return "its queue is not active"
    if not (queue.quota and queue.knows_its_room):
        return "its ClusterQueue or that one's cohort may not be read"
    if place is None:
        return "Kueue's visibility API gives no place for it"
    if place > place_among_ours:
        return f"{place - place_among_ours} Workload(s) ahead of it are not runs of this namespace"
    return f"more than {_MOST_PLACES} runs wait ahead" if place > _MOST_PLACES + 1 else None


def _why_endless(state: QueueState, index: int) -> str:
    new = sum(not each.usual_seconds for each in state.holders)
    new += sum(not each.usual_seconds for each in state.waiters[:index])
    late = sum(
        bool(each.usual_seconds) and not starts.is_predictable(each.usual_seconds, each.held_for)
        for each in state.holders
    )
    reasons = {
        f"{new} run(s) that hold quota or wait ahead have no earlier run to go by": new,
        f"{late} run(s) that hold quota have taken far longer than usual": late,
        "Workloads that are not runs of this namespace hold quota": state.held_by_others,
    }
    return ", and ".join(text for text, applies in reasons.items() if applies) or (
        "it, or a run ahead of it, may never be given enough quota"
    )


def _state(
    quota: Quota, waiting: Sequence[RunWorkload], workloads: Collection[RunWorkload], now: float
) -> QueueState:
    queue, roots = quota.holder, {it.name: it for it in workloads if not it.grown_pod}
    held: dict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
    for workload in workloads:
        admission = workload.status.get("admission") or {}
        if admission.get("clusterQueue") == queue.name and not workload.holding("Finished"):
            held[workload.run].update(fit.reserved_by(workload))
    ours = sum(held.values(), Counter[tuple[str, str]]())
    # The ClusterQueue's status may be a moment behind its Workloads.
    not_ours = Counter(fit.room_in(queue, queue.capacity)) - ours
    free = Counter(fit.room_in(queue, queue.free)) & not_ours
    shared: dict[str, fit.Options] = {}
    waiters = []
    for workload in waiting:
        options = fit.options_of(workload, quota)
        waiters.append(Waiter(shared.setdefault(repr(options), options), _usual_seconds(workload)))
    return QueueState(
        free=free,
        held_by_others=not_ours - free,
        holders=[_holder(roots.get(run), amounts, now) for run, amounts in held.items()],
        waiters=waiters,
        is_strict=queue.spec.get("queueingStrategy") == "StrictFIFO",
        seconds_between_waiters=(now - min(it.created_at for it in waiting)) / len(waiting),
    )


def _holder(workload: RunWorkload | None, amounts: fit.Amounts, now: float) -> Holder:
    with suppress(UnreadableError):
        if workload is None or workload.has_ended or workload.holding("Evicted"):
            return Holder(amounts, 0, _SECONDS_TO_STOP)
    admitted = workload.admitted if workload else None
    return Holder(amounts, now - admitted.began(now) if admitted else 0, _usual_seconds(workload))


def _usual_seconds(workload: RunWorkload | None) -> tuple[float, ...]:
    """A growth Workload has no plan, and so no known end."""
    with suppress(UnreadableError):
        return workload.plan.usual_seconds if workload else ()
    return ()
