"""What tasks have stored about their runs, read from Airflow's database."""

import json
from collections.abc import Collection
from contextlib import suppress
from typing import Any, NamedTuple

from airflow.models.taskinstance import TaskInstance
from airflow.models.xcom import XComModel
from airflow.sdk.execution_time.xcom import XCom
from airflow.utils.session import create_session
from sqlalchemy import Text, and_, cast, select

from airflow_provider_kueue.hooks import xcoms
from airflow_provider_kueue.kube.objects import Json
from airflow_provider_kueue.lifecycle.stored import UnreadableError

_IN_FLIGHT = ("deferred", "running", "up_for_reschedule", "scheduled", "queued")


class TaskKey(NamedTuple):
    dag_id: str
    run_id: str
    task_id: str
    map_index: int


def own(task: TaskKey, key: str) -> Json | None:
    query = select(XComModel).filter_by(key=key, **task._asdict())
    with create_session() as session:
        row = session.scalar(query)
        return _value(row) if row else None


def history_of(task: TaskKey, workload_uid: str) -> Json | None:
    """A task that handed its run over has none of its own; the sensor that took it has."""
    if (found := own(task, xcoms.HISTORY)) and found.get("workload_uid") == workload_uid:
        return found
    query = select(XComModel).filter_by(key=xcoms.HISTORY, dag_id=task.dag_id, run_id=task.run_id)
    named = cast(XComModel.value, Text).contains(workload_uid, autoescape=True)
    with create_session() as session:
        # The histories of the runs that it preempted name it too.
        histories = map(_inline, session.scalars(query.where(named)))
        return next((it for it in histories if it and it.get("workload_uid") == workload_uid), None)


def orders_in_flight(dag_ids: Collection[str]) -> list[Json]:
    same_task = and_(
        *(getattr(XComModel, column) == getattr(TaskInstance, column) for column in TaskKey._fields)
    )
    query = (
        select(*(getattr(XComModel, column) for column in (*TaskKey._fields, "key", "value")))
        .join(TaskInstance, same_task)
        .where(XComModel.key == xcoms.ORDER, TaskInstance.state.in_(_IN_FLIGHT))
    )
    with create_session() as session:
        rows = [row for row in session.execute(query) if row.dag_id in dag_ids]
    orders = list(map(_inline, rows))
    # A custom backend may need a request for each, so there one stands for all of a task's.
    for row in {(row.dag_id, row.task_id): row for row in rows if not _inline(row)}.values():
        with suppress(UnreadableError):
            orders.append(_value(row))
    return list(filter(None, orders))


def _value(row: Any) -> Json | None:
    try:
        value = _inline(row) or XCom.deserialize_value(row)
    except Exception as error:  # whatever a custom backend raises
        raise UnreadableError(f"the XCom backend gave {type(error).__name__}") from error
    return value if isinstance(value, dict) else None


def _inline(row: Any) -> Json | None:
    """None where a custom backend has left only a reference."""
    value = row.value
    if isinstance(value, str):
        with suppress(ValueError):
            value = json.loads(value)
    return value if isinstance(value, dict) else None
