"""Airflow's `kubernetes` connection, read in one way for the worker and the triggerer.

The hooks of the Kubernetes provider are not used: the synchronous and the asynchronous one disagree
on several settings, and importing them costs each task most of a second.
"""

import json
from dataclasses import dataclass
from typing import Any

from airflow.sdk import BaseHook

from airflow_provider_kueue.compat import AirflowNotFoundException
from airflow_provider_kueue.errors import SpecError
from airflow_provider_kueue.kube.credentials import ClusterConfig, default_namespace

DEFAULT_CONN_ID = "kubernetes_default"
_SOURCES = ("in_cluster", "kube_config", "kube_config_path")


@dataclass(frozen=True)
class KubernetesConnection:
    config: ClusterConfig
    namespace: str | None

    def default_namespace(self) -> str:
        return self.namespace or default_namespace(self.config)


def read_connection(conn_id: str | None) -> KubernetesConnection:
    """Blocks. Like Airflow's own operators, it does without the default connection."""
    extra: dict[str, Any] = {}
    try:
        if conn_id:
            extra = BaseHook.get_connection(conn_id).extra_dejson
    except AirflowNotFoundException:
        if conn_id != DEFAULT_CONN_ID:
            raise SpecError(
                f"kubernetes_conn_id: Airflow has no connection {conn_id!r}. "
                "Create one of type kubernetes"
            ) from None
    fields = {
        key.removeprefix("extra__kubernetes__"): value for key, value in extra.items() if value
    }
    fields["in_cluster"] = _is_true(fields.get("in_cluster"))
    if len(sources := [source for source in _SOURCES if fields.get(source)]) > 1:
        raise SpecError(f"connection {conn_id}: it sets {' and '.join(sources)}. Keep only one")
    kubeconfig = fields.get("kube_config")
    config = ClusterConfig(
        in_cluster=fields["in_cluster"],
        kubeconfig=json.dumps(kubeconfig) if isinstance(kubeconfig, dict) else kubeconfig,
        kubeconfig_path=fields.get("kube_config_path"),
        context=fields.get("cluster_context"),
        verify_ssl=not _is_true(fields.get("disable_verify_ssl")),
    )
    return KubernetesConnection(config, fields.get("namespace"))


def _is_true(value: object) -> bool:
    """A connection given as a URI has only strings."""
    return str(value).strip().lower() in ("true", "1", "yes", "on")
