"""What the trigger does in the triggerer."""

import asyncio
from contextlib import suppress
from typing import Any

from airflow.sdk.execution_time.xcom import XCom
from asgiref.sync import sync_to_async

from airflow_provider_kueue.errors import SpecError
from airflow_provider_kueue.hooks import xcoms
from airflow_provider_kueue.hooks.metrics import count_ending
from airflow_provider_kueue.kube.failures import ClusterError
from airflow_provider_kueue.lifecycle import retiring
from airflow_provider_kueue.lifecycle.narrator import Log
from airflow_provider_kueue.lifecycle.report import Report
from airflow_provider_kueue.lifecycle.stored import FORMAT, check_format
from airflow_provider_kueue.triggers.connecting import connect
from airflow_provider_kueue.triggers.order import Order
from airflow_provider_kueue.triggers.task_states import Task, state_of, wait_until_cleared

# After this Kubernetes is left to finish, so that a stopping triggerer is not held up.
_KILL_PATIENCE = 20
_ENDED_OR_CLEARED = (None, "failed", "success", "skipped", "upstream_failed", "removed")
_STILL_WANTED = ("deferred", "up_for_retry")


async def drive_unless_cleared(
    arguments: dict[str, Any], task: Task | None, log: Log
) -> dict[str, Any] | None:
    """Returns the trigger's event, or None if the task is cleared first."""
    if task is None:  # dag.test()
        return await drive(arguments, log)
    driving = asyncio.create_task(drive(arguments, log))
    both = [driving, asyncio.create_task(wait_until_cleared(task))]
    try:
        await asyncio.wait(both, return_when=asyncio.FIRST_COMPLETED)
        return driving.result() if driving.done() else None
    finally:
        for each in both:
            each.cancel()


async def drive(arguments: dict[str, Any], log: Log) -> dict[str, Any]:
    """Returns the trigger's event."""
    try:
        check_format(arguments, "the trigger")
        order = Order(**arguments)
        async with connect(order.kubernetes_conn_id) as cluster:
            report = await order.carry_out(cluster, log)
    except (ClusterError, SpecError) as error:
        return {"version": FORMAT, "error": str(error)}
    return {"version": FORMAT, "report": report.model_dump(mode="json")}


async def release_if_killed(arguments: dict[str, Any], task: Task, log: Log) -> None:
    """Airflow also "kills" a trigger that has merely moved, so the task's state has the say."""
    order = Order(**arguments)
    state = await state_of(task)
    if state in _ENDED_OR_CLEARED:
        why = f"The task was {f'marked {state}' if state else 'cleared'}"
        log.warning("%s. Releasing Workload %s", why, order.workload)
        async with connect(order.kubernetes_conn_id) as cluster:
            report = await retiring.retire(cluster, order.ref, why, _KILL_PATIENCE)
        if report:
            await _account_for(report, task, keep_history=state is not None)
    elif state not in _STILL_WANTED and order.until == "finished":
        # Either a copy of this trigger has fired, and the run has its verdict, or the task was
        # cleared and is on its way to the next try. Whoever comes next removes the objects.
        async with connect(order.kubernetes_conn_id) as cluster:
            await retiring.cancel(cluster, order.ref, "The task was cleared")
    else:
        log.info("The task is %s, so Workload %s is left alone", state, order.workload)


async def _account_for(report: Report, task: Task, *, keep_history: bool) -> None:
    """No worker resumes a task that was marked or cleared, so this falls to its trigger."""
    count_ending(report, task.dag_id, task.task_id)
    if keep_history and report.summary:
        with suppress(Exception):
            await sync_to_async(XCom.set)(
                xcoms.HISTORY,
                report.summary.model_dump(mode="json"),
                dag_id=task.dag_id,
                task_id=task.task_id,
                run_id=task.run_id,
                map_index=task.map_index,
            )
