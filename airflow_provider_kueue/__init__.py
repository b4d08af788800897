"""Run Spark from Apache Airflow inside Kueue quota.

The names here are the whole public API. They are imported on first use, because Airflow loads this
module to discover the provider before Airflow itself is configured.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from airflow_provider_kueue.version import __version__ as __version__

if TYPE_CHECKING:
    from airflow_provider_kueue.exceptions import (
        KueueApplicationError,
        KueueInfrastructureError,
        KueueSpecError,
    )
    from airflow_provider_kueue.kueue.roles import Topology
    from airflow_provider_kueue.lifecycle.policy import Timeouts
    from airflow_provider_kueue.lifecycle.result import RunResult
    from airflow_provider_kueue.operators.pods import KueuePodGroupOperator, KueuePodOperator
    from airflow_provider_kueue.operators.spark import KueueSparkDriverOperator
    from airflow_provider_kueue.operators.sweep import KueueSweepOperator
    from airflow_provider_kueue.pods.models import PodRole
    from airflow_provider_kueue.sensors.run import KueueSparkDriverSensor
    from airflow_provider_kueue.sensors.workload import KueueWorkloadSensor
    from airflow_provider_kueue.spark.models import Dependencies, Driver, Executor

    KueueRunSensor = KueueSparkDriverSensor

__all__ = [
    "Dependencies",
    "Driver",
    "Executor",
    "KueueApplicationError",
    "KueueInfrastructureError",
    "KueuePodGroupOperator",
    "KueuePodOperator",
    "KueueRunSensor",
    "KueueSparkDriverOperator",
    "KueueSparkDriverSensor",
    "KueueSpecError",
    "KueueSweepOperator",
    "KueueWorkloadSensor",
    "PodRole",
    "RunResult",
    "Timeouts",
    "Topology",
]

_HOMES = {
    "Dependencies": "spark.models",
    "Driver": "spark.models",
    "Executor": "spark.models",
    "KueueApplicationError": "exceptions",
    "KueueInfrastructureError": "exceptions",
    "KueuePodGroupOperator": "operators.pods",
    "KueuePodOperator": "operators.pods",
    "KueueSparkDriverOperator": "operators.spark",
    "KueueSparkDriverSensor": "sensors.run",
    "KueueSpecError": "exceptions",
    "KueueSweepOperator": "operators.sweep",
    "KueueWorkloadSensor": "sensors.workload",
    "PodRole": "pods.models",
    "RunResult": "lifecycle.result",
    "Timeouts": "lifecycle.policy",
    "Topology": "kueue.roles",
}
# The sensor takes over any kind of run, not only Spark's.
_ALIASES = {"KueueRunSensor": "KueueSparkDriverSensor"}


def __getattr__(name: str) -> object:
    name = _ALIASES.get(name, name)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
