"""What the rest of the package may know about each kind of job. A run's plan names its kind."""

from dataclasses import dataclass

from airflow_provider_kueue.kube.names import digest

VALUE_PREFIX = "airflow-kueue-value "
"""Starts each line in which a pod prints part of a value that it returns. No task's log has it."""

CONNECT_PORT = 15002
CONNECT_TOKEN_KEY = "connect-token"
"""In a session's Secret."""
NEEDS_SPARK_4 = (
    "a session needs Spark 4.0 or later: earlier releases lack the Connect server's jar, and "
    "ignore its token. Use a newer image, or run the steps without a session"
)


@dataclass(frozen=True)
class Kind:
    has_spark_ui: bool = False
    running_label: str = "Pods up"
    """What the task's tab calls the time after start-up."""


# A kind that isn't listed has the defaults.
_KINDS = {"spark": Kind(has_spark_ui=True, running_label="Executors up")}


def application_id(kind: str, workload_uid: str, attempt: int) -> str:
    """New for each attempt, since Spark refuses to write the same event log twice."""
    return f"{kind}-{digest(workload_uid, attempt, length=32)}"


def kind_of(application_id: str | None) -> Kind:
    """Results and histories outlast the plan, and record the kind in their application id."""
    return kind_named((application_id or "").rpartition("-")[0])


def kind_named(name: str) -> Kind:
    return _KINDS.get(name, Kind())
