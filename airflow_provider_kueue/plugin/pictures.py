"""The geometry of the bars and of the timeline, in percent of their width."""

import time
from dataclasses import dataclass

from airflow_provider_kueue.kueue.quota import Holder, Pool
from airflow_provider_kueue.lifecycle.phases import Phase, phases_of
from airflow_provider_kueue.lifecycle.summary import State, Summary

# A start-up of seconds must still show beside a wait of hours.
_NARROWEST = 0.6
_LANES: dict[State, str] = {
    "queued": "Queued",
    "starting": "Admitted",
    "running": "Pods up",
    "evicting": "Evicted",
}


@dataclass(frozen=True)
class QuotaBar:
    pool: Pool
    nominal: float
    reserved: float
    free: float | None
    """What could be had now, where a cohort makes that more or less than the quota left."""

    @property
    def borrowed(self) -> float:
        return max(0, self.reserved - self.nominal)

    @property
    def own_width(self) -> float:
        return percent(self.reserved - self.borrowed, max(self.nominal, self.reserved))

    @property
    def borrowed_width(self) -> float:
        return percent(self.borrowed, self.reserved)


@dataclass(frozen=True)
class Stretch:
    phase: Phase
    left: float
    width: float


@dataclass(frozen=True)
class Lane:
    label: str
    stretches: list[Stretch]

    @property
    def seconds(self) -> float:
        return sum(each.phase.seconds for each in self.stretches)


@dataclass(frozen=True)
class Timeline:
    start: float
    end: float
    lanes: list[Lane]


def quota_bars(queue: Holder) -> list[QuotaBar]:
    def bar(pool: Pool) -> QuotaBar:
        free = float(queue.free(pool)) if queue.cohort else None
        return QuotaBar(pool, float(queue.nominal(pool)), float(queue.reserved(pool)), free)

    return list(map(bar, queue.pools))


def timeline(run: Summary) -> Timeline:
    phases = phases_of(run, time.time())
    start, end = phases[0].start, phases[-1].end

    def stretch(phase: Phase) -> Stretch:
        width = max(_NARROWEST, percent(phase.seconds, end - start))
        return Stretch(phase, min(100 - width, percent(phase.start - start, end - start)), width)

    is_spark = any(role.name == "executor" for role in run.roles)
    lanes = [
        Lane(label, [stretch(phase) for phase in phases if phase.state == state])
        for state, label in (_LANES | ({"running": "Executors up"} if is_spark else {})).items()
    ]
    return Timeline(start, end, lanes)


def percent(part: float, whole: float) -> float:
    return round(min(100, 100 * part / whole), 2) if whole else 0
