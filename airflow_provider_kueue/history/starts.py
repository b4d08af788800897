"""When waiting runs are likely to start: their queue is played forward many times, each time with
durations drawn from those of the tasks' recent runs."""

import heapq
import math
import random
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from airflow_provider_kueue.kueue.fit import Amounts, Options

_ROUNDS = 21
# Few durations show less than the real spread, so each is varied by this over their number's root.
_SPREAD = 0.3
# Kueue looks at a queue about a second after quota has come back, and sees all that has by then.
_HANDOVER = 1.0
# Past this multiple of its longest recent run, a run's history says nothing about its end.
_OVERDUE = 2


@dataclass(frozen=True)
class Holder:
    """A run that holds quota."""

    amounts: Amounts
    held_for: float
    usual_seconds: Sequence[float]


@dataclass(frozen=True)
class Waiter:
    options: Options
    usual_seconds: Sequence[float]


@dataclass(frozen=True)
class QueueState:
    free: Amounts
    held_by_others: Amounts
    """By Workloads that we can't see, and so may keep it for any time."""
    holders: Sequence[Holder]
    waiters: Sequence[Waiter]
    """In Kueue's order."""
    is_strict: bool
    """No run may pass one that doesn't fit."""
    seconds_between_waiters: float = math.inf
    """The pace at which they were submitted."""


class Wait(NamedTuple):
    """In seconds. Infinite if the run can't start until something ends that has no known end."""

    shortest: float
    likely: float
    longest: float


def is_predictable(usual_seconds: Sequence[float], held_for: float = 0) -> bool:
    return held_for <= _OVERDUE * max(usual_seconds, default=-1)


def waits(queue: QueueState) -> list[Wait]:
    """For each waiter. Four of five rounds fall between the shortest and the longest."""
    draw = random.Random(0)
    rounds = [
        _play(queue, queue.free, _durations(draw, math.inf), _later_runs(queue, draw))
        for _ in range(_ROUNDS)
    ]
    # In the best case, whatever has no known end ends at once.
    all_free = Counter(queue.free) + Counter(queue.held_by_others)
    has_unknowns = all_free != Counter(queue.free) or not all(
        [
            *(is_predictable(each.usual_seconds, each.held_for) for each in queue.holders),
            *(is_predictable(each.usual_seconds) for each in queue.waiters),
        ]
    )
    best = _play(queue, all_free, _durations(draw, 0), []) if has_unknowns else None
    found, margin = [], _ROUNDS // 10
    for index, starts in enumerate(map(sorted, zip(*rounds, strict=True))):
        shortest = min(starts[margin], best[index]) if best else starts[margin]
        found.append(Wait(shortest, starts[_ROUNDS // 2], starts[-1 - margin]))
    return found


def _later_runs(queue: QueueState, draw: random.Random) -> list[Waiter]:
    """Runs that are submitted later may pass. Up to as many as wait now are taken to follow."""
    like = [each for each in queue.waiters if each.usual_seconds]
    if queue.is_strict or queue.seconds_between_waiters == math.inf:
        return []
    return draw.choices(like, k=draw.randint(0, len(like)))


_TimeLeft = Callable[[Sequence[float], float], float]


def _durations(draw: random.Random, if_unknown: float) -> _TimeLeft:
    def time_left(usual_seconds: Sequence[float], held_for: float) -> float:
        if not is_predictable(usual_seconds, held_for):
            return if_unknown
        spread = _SPREAD / math.sqrt(len(usual_seconds))
        possible = [each for each in usual_seconds if each * (1 + spread) > held_for]
        if not possible:
            return draw.uniform(0, held_for / 4)
        usual = draw.choice(possible)
        return draw.uniform(max(held_for, usual * (1 - spread)), usual * (1 + spread)) - held_for

    return time_left


def _play(
    queue: QueueState, free_at_first: Amounts, time_left: _TimeLeft, later: Sequence[Waiter]
) -> list[float]:
    """When each waiter starts."""
    free, now, count = dict(free_at_first), 0.0, len(queue.waiters)
    starts, arrived = [math.inf] * (count + len(later)), 0
    ends = [
        (time_left(each.usual_seconds, each.held_for), -1 - index, each.amounts)
        for index, each in enumerate(queue.holders)
    ]
    heapq.heapify(ends)
    waiting = dict(enumerate(queue.waiters))
    while next(iter(waiting), count) < count and now < math.inf:
        while arrived < len(later) and (arrived + 1) * queue.seconds_between_waiters <= now:
            waiting[count + arrived] = later[arrived]
            arrived += 1
        too_large: set[int] = set()  # Runs of one size share their options.
        for index, waiter in list(waiting.items()):
            taken = None if id(waiter.options) in too_large else _take(waiter.options, free)
            if taken is not None:
                starts[index] = now
                del waiting[index]
                heapq.heappush(ends, (now + time_left(waiter.usual_seconds, 0), index, taken))
            elif queue.is_strict:
                break
            else:
                too_large.add(id(waiter.options))
        if not ends:
            break
        now = ends[0][0] + _HANDOVER
        while ends and ends[0][0] <= now:
            _, _, amounts = heapq.heappop(ends)
            for key, amount in amounts.items():
                free[key] = free.get(key, 0) + amount
    return starts[:count]


def _take(
    options: Options, free: dict[tuple[str, str], int]
) -> Mapping[tuple[str, str], int] | None:
    """As in Kueue, each pod set takes the first flavor that has room."""
    taken: dict[tuple[str, str], int] = {}
    for flavors in options:
        for amounts in flavors:
            if all(taken.get(key, 0) + it <= free.get(key, 0) for key, it in amounts.items()):
                taken |= {key: taken.get(key, 0) + it for key, it in amounts.items()}
                break
        else:
            return None
    for key, amount in taken.items():
        free[key] -= amount
    return taken
