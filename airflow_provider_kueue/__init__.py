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
    from airflow_provider_kueue.hooks.kueue import KueueHook
    from airflow_provider_kueue.jobs.pods.models import PodRole
    from airflow_provider_kueue.jobs.spark.models import Dependencies, Driver, Executor
    from airflow_provider_kueue.kueue.roles import Topology
    from airflow_provider_kueue.operators.pods import KueuePodGroupOperator, KueuePodOperator
    from airflow_provider_kueue.operators.shared import KueueSparkCluster, KueueSparkSession
    from airflow_provider_kueue.operators.spark import KueueSparkDriverOperator
    from airflow_provider_kueue.operators.steps import KueueSparkSqlOperator
    from airflow_provider_kueue.operators.sweep import KueueSweepOperator
    from airflow_provider_kueue.runtime.offline import render_task
    from airflow_provider_kueue.sensors.run import KueueSparkDriverSensor
    from airflow_provider_kueue.sensors.workload import KueueWorkloadSensor
    from airflow_provider_kueue.state.policy import Timeouts
    from airflow_provider_kueue.state.result import RunResult

    KueueRunSensor = KueueSparkDriverSensor

__all__ = [
    "Dependencies",
    "Driver",
    "Executor",
    "KueueApplicationError",
    "KueueHook",
    "KueueInfrastructureError",
    "KueuePodGroupOperator",
    "KueuePodOperator",
    "KueueRunSensor",
    "KueueSparkCluster",
    "KueueSparkDriverOperator",
    "KueueSparkDriverSensor",
    "KueueSparkSession",
    "KueueSparkSqlOperator",
    "KueueSpecError",
    "KueueSweepOperator",
    "KueueWorkloadSensor",
    "PodRole",
    "RunResult",
    "Timeouts",
    "Topology",
    "render_task",
]

_MODULES = {
    "exceptions": ("KueueApplicationError", "KueueInfrastructureError", "KueueSpecError"),
    "hooks.kueue": ("KueueHook",),
    "jobs.pods.models": ("PodRole",),
    "jobs.spark.models": ("Dependencies", "Driver", "Executor"),
    "kueue.roles": ("Topology",),
    "operators.pods": ("KueuePodGroupOperator", "KueuePodOperator"),
    "operators.shared": ("KueueSparkCluster", "KueueSparkSession"),
    "operators.spark": ("KueueSparkDriverOperator",),
    "operators.steps": ("KueueSparkSqlOperator",),
    "operators.sweep": ("KueueSweepOperator",),
    "runtime.offline": ("render_task",),
    "sensors.run": ("KueueSparkDriverSensor",),
    "sensors.workload": ("KueueWorkloadSensor",),
    "state.policy": ("Timeouts",),
    "state.result": ("RunResult",),
}
# The sensor takes over any kind of run, not only Spark's.
_ALIASES = {"KueueRunSensor": "KueueSparkDriverSensor"}


def __getattr__(name: str) -> object:
    name = _ALIASES.get(name, name)
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
