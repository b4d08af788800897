"""Who reserved the quota, and how much of it they used."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from airflow_provider_kueue.history.phases import phases_of
from airflow_provider_kueue.history.sizing import CLOSE_TO_LIMIT
from airflow_provider_kueue.state.report import Summary
from airflow_provider_kueue.state.run_usage import RunUsage

K = TypeVar("K")

LABEL = "label:"
GROUPINGS: dict[str, Callable[[RunUsage], str]] = {
    "queue": lambda run: f"{run.namespace}/{run.queue}",
    "dag": lambda run: run.dag_id,
    "owner": lambda run: run.owner,
}


def usage_of(run: Summary) -> list[RunUsage]:
    """Of a run that is over, and of its try's first run."""
    first = usage_of(run.first_run) if run.first_run else []
    if not (run.origin and run.reserved_hours):
        return first
    busy = run.measurement.cores_busy if run.measurement else None
    memory = _share_of_memory_used(run)
    own = RunUsage(
        workload_uid=run.workload_uid,
        ended_at=round(run.ended_at, 1),
        namespace=run.namespace,
        queue=run.queue,
        dag_id=run.origin.dag_id,
        task_id=run.origin.task_id,
        owner=run.origin.owner or "",
        labels=run.labels,
        outcome="cancelled"
        if run.is_cancelled
        else "succeeded"
        if run.state == "succeeded"
        else "failed",
        waits=tuple(
            round(it.seconds, 1) for it in phases_of(run, run.ended_at) if it.ended_by == "admitted"
        ),
        evictions=run.evictions or 0,
        reserved=run.reserved_hours,
        lost=run.lost_hours if run.evictions else None,
        used_cpu=None if busy is None else round(run.reserved_hours["cpu"] * busy, 6),
        used_memory=None if memory is None else round(run.reserved_hours["memory"] * memory, 6),
        advice=tuple(each for each in run.advice if CLOSE_TO_LIMIT not in each),
    )
    return [*first, own]


def _share_of_memory_used(run: Summary) -> float | None:
    """Each pod counts as using its role's peak throughout, as that is what it must reserve."""
    peaks = run.measurement.peak_memory if run.measurement else {}
    reserved = used = 0.0
    for role in run.roles:
        each, count = role.requests.get("memory", 0), role.reserved or role.asked
        reserved += each * count
        used += min(each, peaks.get(role.name, each)) * count
    return used / reserved if peaks and reserved else None


@dataclass
class Totals:
    """In CPU-, GiB- and GPU-hours."""

    runs: int = 0
    failed: int = 0
    cancelled: int = 0
    evictions: int = 0
    reserved_cpu: float = 0
    measured_cpu: float = 0
    """The part of `reserved_cpu` that is of measured runs."""
    used_cpu: float = 0
    lost_cpu: float = 0
    reserved_memory: float = 0
    measured_memory: float = 0
    used_memory: float = 0
    lost_memory: float = 0
    reserved_gpu: float = 0
    lost_gpu: float = 0
    median_wait: float | None = None
    p95_wait: float | None = None

    @classmethod
    def of(cls, runs: Sequence[RunUsage]) -> "Totals":
        total, waits = cls(runs=len(runs)), list[float]()
        for run in runs:
            reserved = run.reserved
            waits += run.waits
            total.failed += run.outcome == "failed"
            total.cancelled += run.outcome == "cancelled"
            total.reserved_cpu += reserved["cpu"]
            total.reserved_memory += reserved["memory"]
            total.reserved_gpu += reserved["gpu"]
            if run.used_cpu is not None:
                total.measured_cpu += reserved["cpu"]
                total.used_cpu += run.used_cpu
            if run.used_memory is not None:
                total.measured_memory += reserved["memory"]
                total.used_memory += run.used_memory
            if run.lost:
                total.evictions += run.evictions
                total.lost_cpu += run.lost["cpu"]
                total.lost_memory += run.lost["memory"]
                total.lost_gpu += run.lost["gpu"]
        if waits:
            waits.sort()
            total.median_wait, total.p95_wait = (
                waits[math.ceil(len(waits) * it) - 1] for it in (0.5, 0.95)
            )
        return total


def grouping(name: str) -> Callable[[RunUsage], str] | None:
    key = name.removeprefix(LABEL)
    return (lambda run: run.labels.get(key, "")) if name.startswith(LABEL) else GROUPINGS.get(name)


def totals_by(runs: Iterable[RunUsage], key: Callable[[RunUsage], K]) -> dict[K, Totals]:
    groups: dict[K, list[RunUsage]] = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return {name: Totals.of(members) for name, members in groups.items()}


@dataclass(frozen=True)
class Oversized:
    dag_id: str
    task_id: str
    runs: int
    unused_memory: float
    unused_cpu: float
    advice: tuple[str, ...]


def most_oversized(runs: Sequence[RunUsage], count: int) -> list[Oversized]:
    """The tasks whose latest measured success was told to reserve less, by the memory unused."""
    measured = [run for run in runs if run.used_memory is not None and run.outcome == "succeeded"]
    latest = {(it.dag_id, it.task_id): it for it in sorted(measured, key=lambda run: run.ended_at)}
    advised = (run for run in measured if latest[run.dag_id, run.task_id].advice)
    tasks = [
        Oversized(
            *task,
            total.runs,
            total.measured_memory - total.used_memory,
            total.measured_cpu - total.used_cpu,
            latest[task].advice,
        )
        for task, total in totals_by(advised, lambda run: (run.dag_id, run.task_id)).items()
    ]
    return sorted(tasks, key=lambda task: -task.unused_memory)[:count]
