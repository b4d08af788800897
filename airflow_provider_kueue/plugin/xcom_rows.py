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
    query = select(XComModel).filter_by(key=xcoms.HISTORY, dag_id=task.dag_id, run_id=task.run_id)
    named = cast(XComModel.value, Text).contains(workload_uid, autoescape=True)
    with create_session() as session:
        row = session.scalar(query.where(named).limit(1))
        found = _value(row) if row else own(task, xcoms.HISTORY)
    return found if found and found.get("workload_uid") == workload_uid else None


def orders_in_flight(dag_ids: Collection[str]) -> list[Json]:
    """One for each task: a custom XCom backend may need a request to give each."""
    same_task = and_(
        *(getattr(XComModel, column) == getattr(TaskInstance, column) for column in TaskKey._fields)
    )
    query = (
        select(*(getattr(XComModel, column) for column in (*TaskKey._fields, "key", "value")))
        .join(TaskInstance, same_task)
        .where(XComModel.key == xcoms.ORDER, TaskInstance.state.in_(_IN_FLIGHT))
    )
    with create_session() as session:
        rows = {(row.dag_id, row.task_id): row for row in session.execute(query)}
    return list(filter(None, (_value(row) for row in rows.values() if row.dag_id in dag_ids)))


def _value(row: Any) -> Json | None:
    value = row.value
    if isinstance(value, str):
        with suppress(ValueError):
            value = json.loads(value)
    if not isinstance(value, dict):  # A custom backend keeps only a reference here.
        value = XCom.deserialize_value(row)
    return value if isinstance(value, dict) else None
