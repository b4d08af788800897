"""What a run has reserved, and what it was measured to use."""

import re
from collections.abc import Mapping
from typing import Self

from pydantic import Field

from airflow_provider_kueue.kube.quantities import amount
from airflow_provider_kueue.state.formats import FORMAT, Frozen
from airflow_provider_kueue.state.result import ReservedHours

_GPU = re.compile(r".+/(gpu|mig-.+|gpu\..+)|gpu\..+/.+")


class Reservation(Frozen):
    """The quota that a run holds, and has held, in cores, bytes or pieces."""

    amounts: dict[str, float] = Field(default_factory=dict)
    since: float = 0
    earlier: dict[str, float] = Field(default_factory=dict)
    """Each amount times the seconds that it was held for, until `since`."""
    before_attempt: dict[str, float] = Field(default_factory=dict)
    """The part of that from before the present attempt."""
    lost: dict[str, float] = Field(default_factory=dict)
    """The part of that in attempts that Kueue evicted."""

    def after_attempt(self, at: float, *, is_lost: bool) -> Self:
        totals = self._totals(at)
        lost = {
            name: self.lost.get(name, 0) + is_lost * (total - self.before_attempt.get(name, 0))
            for name, total in totals.items()
        }
        return self.model_copy(update={"before_attempt": totals, "lost": lost})

    def changed_to(self, amounts: Mapping[str, float], at: float) -> Self:
        changes = {"amounts": dict(amounts), "since": max(at, self.since)}
        return self.model_copy(update=changes | {"earlier": self._totals(at)})

    def hours(self, until: float) -> ReservedHours:
        return _in_hours(self._totals(until))

    def lost_hours(self, until: float, *, is_evicted: bool) -> ReservedHours:
        return _in_hours(self.after_attempt(until, is_lost=is_evicted).lost)

    def _totals(self, until: float) -> dict[str, float]:
        seconds = max(0, until - self.since)
        return {
            name: self.earlier.get(name, 0) + self.amounts.get(name, 0) * seconds
            for name in self.earlier | self.amounts
        }


def _in_hours(totals: Mapping[str, float]) -> ReservedHours:
    hours = {name: total / 3600 for name, total in totals.items()}
    return ReservedHours(
        cpu=round(hours.get("cpu", 0.0), 6),
        memory=round(hours.get("memory", 0.0) / 2**30, 6),
        gpu=round(sum((it for name, it in hours.items() if _GPU.fullmatch(name)), 0.0), 6),
    )


class Progress(Frozen):
    """Of the Spark jobs that the application has started so far. What Spark skips is done."""

    stages_done: int
    stages: int
    tasks_done: int
    tasks: int
    tasks_running: int = 0
    tasks_failed: int = 0

    def __str__(self) -> str:
        counts = {"running": self.tasks_running, "failed": self.tasks_failed}
        others = ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)
        return (
            f"{self.stages_done:,} of {self.stages:,} stages and "
            f"{self.tasks_done:,} of {self.tasks:,} tasks done" + (f" ({others})" if others else "")
        )


class Peaks(Frozen):
    """The most bytes that any one pod of a role has used."""

    heap: int = 0
    """It includes garbage."""
    managed: int = 0
    """The part of the heap that Spark used for execution and storage."""
    resident: int = 0
    """Of the JVM and the processes that it started. 0 if Spark doesn't measure that."""
    outside_heap: int = 0

    def merged(self, other: "Peaks") -> "Peaks":
        return Peaks(**{name: max(value, getattr(other, name)) for name, value in self})


class Measurement(Frozen):
    """What the driver has said of its application. It is stored on the Workload, but apart from
    the record: no decision depends on it, so any runner may write it at any time."""

    version: int = FORMAT
    attempt: int
    at: float
    progress: Progress | None = None
    peaks: dict[str, Peaks] = Field(default_factory=dict)
    """By role, over all attempts."""
    slot_seconds: float = 0
    """For how long the executors could have run tasks, summed over their cores and all attempts."""
    task_seconds: float = 0
    """For how much of that they did."""
    gc_share: float = 0
    """Of the time of this attempt's tasks, the share that went to garbage collection."""

    @property
    def cores_busy(self) -> float | None:
        if not self.slot_seconds:
            return None
        return round(min(1.0, self.task_seconds / self.slot_seconds), 3)

    @property
    def peak_memory(self) -> dict[str, int]:
        return {role: peaks.resident for role, peaks in self.peaks.items() if peaks.resident}


def describe_hours(hours: ReservedHours) -> str:
    units = {"CPU": hours["cpu"], "GiB": hours["memory"], "GPU": hours["gpu"]}
    parts = (
        f"{it:,.0f} {unit}-hours" if it >= 100 else f"{it:.3g} {unit}-hours"
        for unit, it in units.items()
        if it
    )
    return ", ".join(parts)


def describe_use(measured: Measurement) -> str:
    peaks = sorted(measured.peak_memory.items())
    parts = [f"{amount('memory', it // 2**20 * 2**20)} peak {role} memory" for role, it in peaks]
    if measured.cores_busy is not None:
        parts.append(f"{measured.cores_busy:.0%} of the executors' core time")
    return ", ".join(parts)
