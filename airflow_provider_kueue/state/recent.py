"""A task's recent runs, which each DAG run hands on to the next in an XCom."""

from typing import Self

from airflow_provider_kueue.kueue.roles import Memory
from airflow_provider_kueue.state.formats import FORMAT, Frozen
from airflow_provider_kueue.state.usage import Peaks

_KEPT = 10


class MemoryUse(Frozen):
    declared: Memory
    reserved: Memory
    peaks: Peaks


class Success(Frozen):
    ended_at: float
    seconds: float
    """For how long its last attempt held quota."""
    memory: dict[str, MemoryUse]
    """By role. Empty if too little of the run was measured."""


class Shortage(Frozen):
    """A role that `autosize` had made too small."""

    ended_at: float
    role: str
    declared: Memory
    least: Memory
    """What it gets at least from then on."""


class RecentRuns(Frozen):
    version: int = FORMAT
    successes: tuple[Success, ...] = ()
    shortages: tuple[Shortage, ...] = ()
    """Both have the oldest first."""

    @property
    def usual_seconds(self) -> tuple[float, ...]:
        return tuple(run.seconds for run in self.successes)

    def merged(self, other: "RecentRuns") -> Self:
        successes = {run.ended_at: run for run in (*self.successes, *other.successes)}
        shortages = {(it.ended_at, it.role): it for it in (*self.shortages, *other.shortages)}
        return type(self)(
            successes=tuple(successes[key] for key in sorted(successes)[-_KEPT:]),
            shortages=tuple(shortages[key] for key in sorted(shortages)[-_KEPT:]),
        )
