"""The hook. DAG files import this module, so the rest is imported on use."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from airflow.sdk import BaseHook, get_current_context

from airflow_provider_kueue.config import DEFAULT_CONN_ID
from airflow_provider_kueue.exceptions import as_task_errors
from airflow_provider_kueue.kube.names import is_dns_label, namespace_problem
from airflow_provider_kueue.kueue.roles import SpecError

if TYPE_CHECKING:
    from airflow_provider_kueue.lifecycle.cluster import Cluster
    from airflow_provider_kueue.lifecycle.run_actions import ActionName
    from airflow_provider_kueue.state.run import RunRef

T = TypeVar("T")

Run = str | Mapping[str, Any]
"""`NAME`, `NAMESPACE/NAME`, a description, or an operator's result."""


class KueueHook(BaseHook):
    """Lists runs and acts on them, as `airflow-kueue` does.

    An action that can't be done raises `KueueSpecError`, and changes nothing.

    :param kubernetes_conn_id: A connection of type ``kubernetes``.
    :param namespace: It defaults to the connection's, and then to ``[kueue] namespace``.
    """

    def __init__(
        self, kubernetes_conn_id: str | None = DEFAULT_CONN_ID, namespace: str | None = None
    ) -> None:
        super().__init__()
        self.kubernetes_conn_id = kubernetes_conn_id
        self.namespace = namespace

    def list_runs(
        self, *, queue: str | None = None, dag_id: str | None = None, state: str | None = None
    ) -> list[dict[str, Any]]:
        """The runs' descriptions: those that hold quota, then those that wait, in their order."""
        from airflow_provider_kueue.status.describe import check_state, describe_all
        from airflow_provider_kueue.status.queues import read_queues, with_timeout

        async def read(cluster: Cluster, namespace: str) -> list[dict[str, Any]]:
            check_state(state)
            queues = await with_timeout(read_queues(cluster, namespace))
            runs, _ = await with_timeout(describe_all(cluster, namespace, queues))
            return [it.model_dump(mode="json") for it in runs if it.matches(queue, dag_id, state)]

        return self._call(read)

    def describe(self, run: Run) -> dict[str, Any] | None:
        """Its description, or None if there is no such run."""
        from airflow_provider_kueue.status.describe import describe, with_start_estimate
        from airflow_provider_kueue.status.queues import with_timeout

        async def read(cluster: Cluster, namespace: str) -> dict[str, Any] | None:
            if not (found := await describe(cluster, _ref(run, namespace))):
                return None
            return (await with_start_estimate(cluster, found)).model_dump(mode="json")

        return self._call(lambda cluster, namespace: with_timeout(read(cluster, namespace)))

    def cancel(self, run: Run, message: str = "") -> None:
        """Returns once its pods have stopped. Its task fails, and is not retried."""
        self._act(run, "cancel", message)

    def suspend(self, run: Run, message: str = "", *, restart: bool = False) -> None:
        """A running job starts again when it is resumed, so it is refused without `restart`."""
        self._act(run, "suspend", message, may_restart=restart)

    def resume(self, run: Run) -> None:
        self._act(run, "resume")

    def set_priority(self, run: Run, priority_class: str) -> None:
        self._act(run, "priority", priority_class)

    def move(self, run: Run, queue: str) -> None:
        """To another LocalQueue of its namespace. It must hold no quota."""
        self._act(run, "move", queue)

    def _act(
        self, run: Run, name: ActionName, argument: str = "", *, may_restart: bool = False
    ) -> None:
        from airflow_provider_kueue.lifecycle import run_actions

        task = _running_task()

        async def act(cluster: Cluster, namespace: str) -> str:
            user = task or await cluster.user()
            action = run_actions.Action(name, user, "with KueueHook", str(argument), may_restart)
            try:
                return (await run_actions.act_and_wait(cluster, _ref(run, namespace), action))[0]
            except run_actions.RestartNotAllowedError as warning:
                raise SpecError(f"{warning}. To go on, pass restart=True") from None

        self.log.info("%s", self._call(act))

    def _call(self, work: Callable[[Cluster, str], Awaitable[T]]) -> T:
        from airflow_provider_kueue.lifecycle.cluster import ClusterCall
        from airflow_provider_kueue.runtime.connection import read_connection

        with as_task_errors():
            connection = read_connection(self.kubernetes_conn_id)
            namespace = self.namespace or connection.default_namespace()
            if problem := namespace_problem(namespace):
                raise SpecError(f"namespace: {problem}")
            return ClusterCall(connection.config, lambda it: work(it, namespace)).result()


def _ref(run: Run, namespace: str) -> RunRef:
    from airflow_provider_kueue.state.run import RunRef

    if isinstance(run, Mapping):
        names = (str(run.get("namespace", "")), str(run.get("workload", "")))
        ref = RunRef(*names, run.get("workload_uid"))
    else:
        given, _, name = str(run).rpartition("/")
        ref = RunRef(given or namespace, name)
    if not (is_dns_label(ref.namespace) and is_dns_label(ref.name)):
        raise SpecError(
            f"run: {str(run)[:100]!r} names no run. Pass its Workload's name, one of the "
            "descriptions that list_runs gives, or an operator's result"
        )
    return ref


def _running_task() -> str | None:
    with suppress(RuntimeError):
        ti = get_current_context()["ti"]
        return f"task {ti.dag_id}.{ti.task_id}"
    return None
