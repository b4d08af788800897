"""Where the pages get their data: the cluster, and the tasks' XComs in Airflow's database."""

import json
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

from airflow.models.dagbag import DBDagBag
from airflow.models.taskinstance import TaskInstance
from airflow.models.taskreschedule import TaskReschedule
from airflow.models.xcom import XComModel
from airflow.sdk.execution_time.xcom import XCom
from airflow.utils.session import create_session
from sqlalchemy import Text, and_, cast, exists, select

from airflow_provider_kueue.kube.errors import ClusterError, UnavailableError
from airflow_provider_kueue.kube.objects import Json
from airflow_provider_kueue.kueue.roles import SpecError
from airflow_provider_kueue.lifecycle.cluster import Cluster, ClusterCall
from airflow_provider_kueue.runtime.connection import read_connection
from airflow_provider_kueue.runtime.payloads import HISTORY_XCOM, RUN_XCOM, USAGE_XCOM
from airflow_provider_kueue.state.formats import UnreadableError
from airflow_provider_kueue.status.queues import with_timeout

T = TypeVar("T")

CLUSTER_ERRORS = (ClusterError, SpecError)

_STORES: list[Any] = [XComModel]
with suppress(ImportError):  # It came with Airflow 3.3.
    from airflow.models.task_state_store import TaskStateStoreModel

    _STORES.append(TaskStateStoreModel)

_IN_FLIGHT = ("deferred", "running", "up_for_reschedule", "scheduled", "queued")


def read_cluster(conn_id: str | None, question: Callable[[Cluster], Awaitable[T]]) -> T:
    """Raises one of `CLUSTER_ERRORS`."""
    config = read_connection(conn_id).config
    return ClusterCall(config, lambda cluster: with_timeout(question(cluster))).result()


def describe_error(error: Exception) -> str:
    verb = "reached" if isinstance(error, UnavailableError) else "read"
    return f"The cluster can't be {verb} from Airflow's API server: {error}"


class TaskKey(NamedTuple):
    dag_id: str
    run_id: str
    task_id: str
    map_index: int


class Instance(NamedTuple):
    state: str | None
    try_number: int
    is_resuming: bool
    """It has been deferred or rescheduled, and goes on with the same try."""


def instance_of(task: TaskKey) -> Instance | None:
    columns = (TaskInstance.state, TaskInstance.try_number, TaskInstance.next_method)
    has_poked = exists().where(TaskReschedule.ti_id == TaskInstance.id).label("has_poked")
    with create_session() as session:
        row = session.execute(select(*columns, has_poked).filter_by(**task._asdict())).first()
    return (
        Instance(row.state, row.try_number, bool(row.next_method or row.has_poked)) if row else None
    )


def has_runs(task: TaskKey) -> bool:
    """Whether it is one of our operators or sensors. Its class may be the user's own."""
    with create_session() as session:
        dag = DBDagBag().get_latest_version_of_dag(task.dag_id, session=session)
    if not (dag and dag.has_task(task.task_id)):
        return True
    fields = set(dag.get_task(task.task_id).template_fields)
    return "kubernetes_conn_id" in fields and bool(fields & {"queue_name", "run"})


def read_xcom(task: TaskKey, key: str) -> Json | None:
    query = select(XComModel).filter_by(key=key, **task._asdict())
    with create_session() as session:
        row = session.scalar(query)
        return _value(row) if row else None


def history_of(task: TaskKey, workload_uid: str) -> Json | None:
    """A task that handed its run over has none of its own; the sensor that took it has."""
    if (found := read_xcom(task, HISTORY_XCOM)) and found.get("workload_uid") == workload_uid:
        return found
    query = select(XComModel).filter_by(key=HISTORY_XCOM, dag_id=task.dag_id, run_id=task.run_id)
    named = cast(XComModel.value, Text).contains(workload_uid, autoescape=True)
    with create_session() as session:
        # The histories of the runs that it preempted name it too.
        histories = map(_inline, session.scalars(query.where(named)))
        return next((it for it in histories if it and it.get("workload_uid") == workload_uid), None)


def histories_of_tries(task: TaskKey) -> dict[int, Json]:
    """A trigger leaves them as XComs, and a worker in the state store."""
    found = {}
    with create_session() as session:
        for model in _STORES:
            query = select(model).filter_by(**task._asdict())
            for row in session.scalars(
                query.where(model.key.startswith(f"{HISTORY_XCOM}.", autoescape=True))
            ):
                number = row.key.partition(".")[2]
                value = _value(row) if model is XComModel else _inline(row)
                # A custom backend leaves only a reference in the store.
                if number.isdecimal() and value and "version" in value:
                    found[int(number)] = value
    return found


def usage_since(start: datetime) -> Iterable[tuple[str, str]]:
    """For each try, its DAG and the JSON of its lines on the Usage page."""
    found: dict[tuple[Any, ...], tuple[str, str]] = {}
    with create_session() as session:
        for model in _STORES:
            written = model.timestamp if model is XComModel else model.updated_at
            names = (*TaskKey._fields, "key")
            query = select(*(getattr(model, name) for name in names), cast(model.value, Text))
            ours = model.key.startswith(f"{USAGE_XCOM}.", autoescape=True)
            for row in session.connection().execute(query.where(ours, written >= start)):
                key, text = row[:-1], row[-1]
                if key not in found or not found[key][1].startswith("["):
                    # Some releases of Airflow store an XCom's JSON as a JSON string.
                    found[key] = (row[0], json.loads(text) if text.startswith('"') else text)
    return found.values()


def runs_in_flight() -> list[tuple[str, Json]]:
    """Each with its task's DAG."""
    same_task = and_(
        *(getattr(XComModel, column) == getattr(TaskInstance, column) for column in TaskKey._fields)
    )
    query = (
        select(*(getattr(XComModel, column) for column in (*TaskKey._fields, "key", "value")))
        .join(TaskInstance, same_task)
        .where(XComModel.key == RUN_XCOM, TaskInstance.state.in_(_IN_FLIGHT))
    )
    with create_session() as session:
        rows = session.execute(query).all()
    requests = [(row.dag_id, _inline(row)) for row in rows]
    # A custom backend may need a request for each, so there one stands for all of a task's.
    for row in {(row.dag_id, row.task_id): row for row in rows if not _inline(row)}.values():
        with suppress(UnreadableError):
            requests.append((row.dag_id, _value(row)))
    return [(dag_id, request) for dag_id, request in requests if request]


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
