"""Asking Airflow for the states of tasks. In the triggerer, all triggers share the requests."""

import asyncio
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self, TypeVar
from weakref import WeakKeyDictionary

from airflow.sdk.execution_time.task_runner import RuntimeTaskInstance
from asgiref.sync import sync_to_async

from airflow_provider_kueue.config import installation
from airflow_provider_kueue.state.plan import Origin

ENDED = ("failed", "success", "skipped", "upstream_failed", "removed")

_INTERVAL = 30
# A queued run can't start without a check of its own, so these may take turns: each interval has
# a few requests for them, or as many as get round to all within this many intervals.
_FEWEST_REQUESTS = 7
_MOST_INTERVALS = 12
_RUNS_PER_REQUEST = 50


class Task(NamedTuple):
    dag_id: str
    task_id: str
    run_id: str
    map_index: int

    @classmethod
    def of(cls, instance: Any) -> Self:
        index = -1 if instance.map_index is None else instance.map_index
        return cls(instance.dag_id, instance.task_id, instance.run_id, index)


def origin_of(ti: Any) -> Origin:
    tries = {"try_number": ti.try_number, "max_tries": ti.max_tries}
    owner = getattr(getattr(ti, "task", None), "owner", None)
    return Origin(**Task.of(ti)._asdict(), **tries, installation=installation(), owner=owner)


def read_states(tasks: Collection[Task]) -> dict[Task, str | None]:
    """One request, for tasks of one DAG. A cleared task has None, and a deleted one no entry."""
    (dag_id,) = {task.dag_id for task in tasks}
    indexes = {task.map_index for task in tasks}
    by_run = RuntimeTaskInstance.get_task_states(
        dag_id,
        map_index=indexes.pop() if len(indexes) == 1 else None,
        task_ids=sorted({task.task_id for task in tasks}),
        run_ids=sorted({task.run_id for task in tasks}),
    )
    states = {}
    for task in tasks:
        key = task.task_id if task.map_index < 0 else f"{task.task_id}_{task.map_index}"
        if key in by_run.get(task.run_id, ()):
            states[task] = by_run[task.run_id][key]
    return states


@dataclass(eq=False)
class _Question:
    task: Task
    answer: asyncio.Future[str | None] = field(default_factory=asyncio.Future)


@dataclass(eq=False)
class _Watched(_Question):
    holds_quota: Callable[[], bool] = field(kw_only=True)
    last_turn: int = 0


Asked = TypeVar("Asked", bound=_Question)


async def state_of(task: Task) -> str | None:
    """None if the task has been cleared, or its DAG run deleted."""
    return await _poller().ask(task)


async def wait_until_cleared(task: Task, holds_quota: Callable[[], bool]) -> None:
    """Airflow kills a cleared task's trigger only once it schedules the task again.

    That may be hours away, if the DAG is paused or upstream tasks were cleared too.
    """
    await _poller().watch(_Watched(task, holds_quota=holds_quota))


class _Poller:
    """Shares requests among the triggers of one event loop."""

    def __init__(self) -> None:
        self._questions: list[_Question] = []
        self._watched: set[_Watched] = set()
        self._answering: asyncio.Task[None] | None = None
        self._polling: asyncio.Task[None] | None = None
        self._turns = itertools.count(1)

    async def ask(self, task: Task) -> str | None:
        self._questions.append(question := _Question(task))
        self._answering = self._answering or asyncio.create_task(self._answer())
        return await question.answer

    async def watch(self, watched: _Watched) -> None:
        watched.last_turn = next(self._turns)
        self._watched.add(watched)
        self._polling = self._polling or asyncio.create_task(self._poll())
        try:
            await watched.answer
        finally:
            self._watched.remove(watched)
            if not self._watched and self._polling:
                self._polling.cancel()
                self._polling = None

    async def _answer(self) -> None:
        """A question never joins a request that is under way, whose answer may be too old."""
        while self._questions:
            questions, self._questions = self._questions, []
            for batch in _batches(questions):
                try:
                    states = await _read(batch)
                except Exception as error:
                    for each in _open(batch):
                        each.answer.set_exception(error)
                else:
                    for each in _open(batch):
                        each.answer.set_result(states.get(each.task))
        self._answering = None

    async def _poll(self) -> None:
        while True:
            await asyncio.sleep(_INTERVAL)
            for batch in self._due():
                with suppress(Exception):  # The next turn will do.
                    states = await _read(batch)
                    for each in _open(batch):
                        if states.get(each.task) is None:
                            each.answer.set_result(None)

    def _due(self) -> list[list[_Watched]]:
        admitted: list[list[_Watched]] = []
        queued: list[list[_Watched]] = []
        for batch in _batches(sorted(self._watched, key=lambda each: each.last_turn)):
            (admitted if any(each.holds_quota() for each in batch) else queued).append(batch)
        due = admitted + queued[: max(_FEWEST_REQUESTS, math.ceil(len(queued) / _MOST_INTERVALS))]
        for each in itertools.chain(*due):
            each.last_turn = next(self._turns)
        return due


_pollers: WeakKeyDictionary[asyncio.AbstractEventLoop, _Poller] = WeakKeyDictionary()


def _poller() -> _Poller:
    return _pollers.setdefault(asyncio.get_running_loop(), _Poller())


def _batches(questions: Iterable[Asked]) -> list[list[Asked]]:
    """Those that one request can answer, in the order of each batch's first."""
    places: defaultdict[str, dict[str, int]] = defaultdict(dict)
    batches = defaultdict(list)
    for each in questions:
        runs = places[each.task.dag_id]
        place = runs.setdefault(each.task.run_id, len(runs))
        batches[each.task.dag_id, place // _RUNS_PER_REQUEST].append(each)
    return list(batches.values())


def _open(questions: Iterable[_Question]) -> Iterator[_Question]:
    return (each for each in questions if not each.answer.done())


async def _read(batch: Iterable[_Question]) -> dict[Task, str | None]:
    return await sync_to_async(read_states)({each.task for each in batch})
