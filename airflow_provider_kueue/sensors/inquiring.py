"""The Workload sensor's work: from its arguments to an inquiry, and on to a verdict."""

import time
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from airflow_provider_kueue.compat import AirflowSensorTimeout
from airflow_provider_kueue.errors import SpecError
from airflow_provider_kueue.exceptions import (
    FinalApplicationError,
    FinalInfrastructureError,
    as_task_errors,
)
from airflow_provider_kueue.hooks.blocking import ClusterCall
from airflow_provider_kueue.hooks.configuration import DEFAULT_CONN_ID
from airflow_provider_kueue.hooks.connection import read_connection
from airflow_provider_kueue.kube.failures import ClusterError
from airflow_provider_kueue.kube.names import is_dns_subdomain, namespace_problem
from airflow_provider_kueue.lifecycle.stored import check_format
from airflow_provider_kueue.triggers.inquiry import Inquiry, Standing
from airflow_provider_kueue.triggers.order import TRIGGER_GRACE
from airflow_provider_kueue.triggers.workload import KueueWorkloadTrigger

if TYPE_CHECKING:
    from airflow_provider_kueue.sensors.workload import KueueWorkloadSensor


def inquire(sensor: "KueueWorkloadSensor") -> dict[str, Any] | None:
    """The result, or None to be rescheduled. A worker that is held anyway watches as well."""
    looks_once = sensor.reschedule and not sensor.deferrable
    workload: object = sensor.workload
    namespace, conn_id = sensor.namespace, sensor.kubernetes_conn_id
    if isinstance(workload, dict) and "workload" in workload:  # An operator's result.
        if workload.get("outcome") == "succeeded":  # Its Workload has been removed.
            return Standing.model_validate(workload | {"state": "succeeded"}).model_dump()
        if conn_id == DEFAULT_CONN_ID:
            conn_id = workload.get("kubernetes_conn_id", conn_id)
        workload, namespace = workload["workload"], namespace or workload["namespace"]
    with as_task_errors():
        connection = read_connection(conn_id)
        inquiry = Inquiry(
            kubernetes_conn_id=conn_id,
            namespace=_namespace(namespace or connection.default_namespace()),
            workload=_subject(workload),
            until=sensor.until,
            deadline=0 if looks_once else time.time() + sensor.timeout,
        )
        if sensor.deferrable:
            sensor.defer(
                trigger=KueueWorkloadTrigger(**inquiry.model_dump()),
                method_name="execute_complete",
                timeout=timedelta(seconds=sensor.timeout + TRIGGER_GRACE),
            )
        call = ClusterCall(
            connection.config, lambda cluster: inquiry.carry_out(cluster, sensor.log)
        )
        standing = call.result()
    if looks_once and not inquiry.is_settled_by(standing):
        return None
    return _conclude(sensor, standing)


def conclude_from(sensor: "KueueWorkloadSensor", event: dict[str, Any]) -> dict[str, Any]:
    with as_task_errors():
        check_format(event, "the trigger's event")
        if "error" in event:
            raise ClusterError(event["error"])
    return _conclude(sensor, Standing(**event))


def _conclude(sensor: "KueueWorkloadSensor", standing: Standing) -> dict[str, Any]:
    if standing.state == "failed":
        raise FinalApplicationError(f"{standing} ({standing.reason})")
    if standing.state == "deleted":
        raise FinalInfrastructureError(f"{standing} before it had finished")
    if standing.state not in (sensor.until, "succeeded"):
        raise AirflowSensorTimeout(f"Not {sensor.until} within the sensor's timeout. {standing}")
    return standing.model_dump()


def _namespace(namespace: object) -> str:
    if problem := namespace_problem(namespace):
        raise SpecError(f"namespace: {problem}")
    return str(namespace)


def _subject(workload: object) -> str:
    kind, slash, name = str(workload).rpartition("/")
    if workload is None or not is_dns_subdomain(name) or (slash and not kind.isalnum()):
        raise SpecError(
            f"workload: {str(workload)[:100]!r} is neither a Workload's name nor an owner such as "
            "Job/nightly. For an operator's run, pass `operator.output`"
        )
    return str(workload)
