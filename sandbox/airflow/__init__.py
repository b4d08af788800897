"""A real, private Airflow for the demo, tests and benchmarks."""

from sandbox.airflow.client import Client, DagRun, LogLine, TaskInstance
from sandbox.airflow.instance import Airflow

__all__ = ["Airflow", "Client", "DagRun", "LogLine", "TaskInstance"]
