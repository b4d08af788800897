"""Asking Airflow, from the triggerer, what has become of a trigger's task."""

import asyncio
import time
from contextlib import suppress
from typing import Any, Protocol

from airflow.sdk.execution_time.task_runner import RuntimeTaskInstance
from asgiref.sync import sync_to_async

_CHECK_INTERVAL = 30

_surveys: dict[tuple[str, str], asyncio.Task[dict[str, Any]]] = {}


class Task(Protocol):
    dag_id: str
    task_id: str
    run_id: str
    map_index: int


async def state_of(task: Task) -> str | None:
    """None if the task has been cleared, or its DAG run deleted."""
    states = await _states(
        task.dag_id, task.run_id, map_index=task.map_index, task_ids=[task.task_id]
    )
    return next(iter(states.values()), None)


async def wait_until_cleared(task: Task) -> None:
    """Airflow kills a cleared task's trigger only once it schedules the task again.

    That may be hours away, if the DAG is paused or upstream tasks were cleared too.
    """
    key = task.task_id if task.map_index < 0 else f"{task.task_id}_{task.map_index}"
    while True:
        # All triggers wake together, so that those of one DAG run can share a request.
        await asyncio.sleep(_CHECK_INTERVAL - time.time() % _CHECK_INTERVAL)
        with suppress(Exception):
            states = await _survey(task.dag_id, task.run_id)
            if states.get(key) is None and await state_of(task) is None:
                return


async def _survey(dag_id: str, run_id: str) -> dict[str, Any]:
    run = (dag_id, run_id)
    if run not in _surveys:
        _surveys[run] = asyncio.create_task(_states(dag_id, run_id))
        _surveys[run].add_done_callback(lambda _: _surveys.pop(run))
    return await asyncio.shield(_surveys[run])


async def _states(dag_id: str, run_id: str, **filters: Any) -> dict[str, Any]:
    ask = sync_to_async(RuntimeTaskInstance.get_task_states)
    states: dict[str, dict[str, Any]] = await ask(dag_id, run_ids=[run_id], **filters)
    return states.get(run_id, {})
