"""The sensor that watches any Workload, and never touches it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

from airflow.sdk import BaseSensorOperator, Context, PokeReturnValue

from airflow_provider_kueue.exceptions import KueueSpecError
from airflow_provider_kueue.hooks.configuration import DEFAULT_CONN_ID
from airflow_provider_kueue.operators.task import RunTask

if TYPE_CHECKING:
    from airflow.sdk import XComArg

    from airflow_provider_kueue.lifecycle.result import RunResult


class KueueWorkloadSensor(BaseSensorOperator):
    """Waits until a Workload is admitted or has finished. It fails if that failed or was deleted.

    It is read-only, so it can't stand in for the `KueueRunSensor` that drives a submitted run.

    :param workload: The Workload's name, its owner as ``Kind/name``, such as ``Job/nightly``, or
        the output of the operator that submitted it.
    :param namespace: Defaults to the connection's, then to that of its credentials.
    :param until: ``finished`` or ``admitted``.
    :param kubernetes_conn_id: A connection of type ``kubernetes``.
    :param deferrable: Wait in the triggerer. The default, unless ``mode`` is given.
    """

    template_fields: Sequence[str] = ("workload", "namespace", "kubernetes_conn_id")
    ui_color = RunTask.ui_color

    def __init__(
        self,
        *,
        workload: "str | XComArg | RunResult",
        namespace: str | None = None,
        until: Literal["finished", "admitted"] = "finished",
        kubernetes_conn_id: str | None = DEFAULT_CONN_ID,
        deferrable: bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if until not in ("finished", "admitted"):
            raise KueueSpecError(f"until: {until!r} is not one of finished, admitted")
        self.workload = workload
        self.namespace = namespace
        self.until = until
        self.kubernetes_conn_id = kubernetes_conn_id
        self.deferrable = "mode" not in kwargs if deferrable is None else deferrable

    def poke(self, context: Context) -> PokeReturnValue:
        from airflow_provider_kueue.sensors.inquiring import inquire

        result = inquire(self)
        return PokeReturnValue(result is not None, result)

    def execute_complete(self, context: Context, event: dict[str, Any]) -> dict[str, Any]:
        from airflow_provider_kueue.sensors.inquiring import conclude_from

        return conclude_from(self, event)
