"""Asking a cluster on behalf of a page."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from airflow_provider_kueue.errors import SpecError
from airflow_provider_kueue.hooks.blocking import ClusterCall
from airflow_provider_kueue.hooks.connection import read_connection
from airflow_provider_kueue.inspection.deadline import promptly
from airflow_provider_kueue.kube.failures import ClusterError, UnavailableError
from airflow_provider_kueue.lifecycle.cluster import Cluster

T = TypeVar("T")

TROUBLES = (ClusterError, SpecError)


def ask(conn_id: str | None, question: Callable[[Cluster], Awaitable[T]]) -> T:
    """Raises one of `TROUBLES`."""
    config = read_connection(conn_id).config
    return ClusterCall(config, lambda cluster: promptly(question(cluster))).result()


def plainly(trouble: Exception) -> str:
    verb = "reached" if isinstance(trouble, UnavailableError) else "read"
    return f"The cluster can't be {verb} from Airflow's API server: {trouble}"
