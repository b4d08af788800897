"""What the demo creates in a cluster: a namespace, the roles from deploy/, and a small queue."""

import base64
import re
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from kubernetes import config, dynamic
from kubernetes.dynamic.exceptions import DynamicApiError, NotFoundError, ResourceNotFoundError
from urllib3.exceptions import HTTPError

from sandbox.errors import SandboxError
from sandbox.progress import say
from sandbox.state import REPOSITORY
from sandbox.waiting import wait_for

Object = dict[str, Any]

QUEUE = "demo"
# One job is a driver and an executor, each of one core and 896Mi.
QUOTA = {"cpu": "2", "memory": "2Gi"}
_KUEUE = "kueue.x-k8s.io"
_TOKEN_SECONDS = 4 * 3600


@dataclass(frozen=True)
class Tenancy:
    namespace: str
    kubeconfig: Object
    """That of the service account `airflow`."""


@contextmanager
def tenancy(admin_kubeconfig: Path, scratch: Path) -> Iterator[Tenancy]:
    """Everything has a fresh name, so that nothing the cluster had is changed or removed."""
    name = f"kueue-demo-{secrets.token_hex(3)}"
    try:
        cluster = _connect(admin_kubeconfig, scratch)
        manifests = [*_roles(name), *_queue(name, _kueue_version(cluster))]
        with ExitStack() as undo:
            for manifest in manifests:
                resource = _resource(cluster, manifest)
                if not resource.namespaced:
                    undo.callback(_delete, resource, manifest["metadata"]["name"])
                resource.create(manifest)
            undo.callback(_empty, cluster, name)
            yield Tenancy(name, _kubeconfig(cluster, name))
    except DynamicApiError as error:
        raise SandboxError(f"the cluster refused a request: {error.summary()}") from None
    except HTTPError as error:
        raise SandboxError(f"can't reach the cluster of {admin_kubeconfig}: {error}") from None


def _connect(kubeconfig: Path, scratch: Path) -> Any:
    try:
        client = config.new_client_from_config(str(kubeconfig), persist_config=False)
    except (config.ConfigException, yaml.YAMLError, OSError) as error:
        raise SandboxError(f"can't use {kubeconfig} as a kubeconfig: {error}") from None
    return dynamic.DynamicClient(client, cache_file=str(scratch / "discovery.json"))


def _kueue_version(cluster: Any) -> str:
    for version in (f"{_KUEUE}/v1beta2", f"{_KUEUE}/v1beta1"):
        with suppress(ResourceNotFoundError):
            cluster.resources.get(api_version=version, kind="ClusterQueue")
            return version
    raise SandboxError(f"Kueue is not installed at {cluster.configuration.host}")


def _roles(namespace: str) -> Iterator[Object]:
    text = (REPOSITORY / "deploy/rbac.yaml").read_text()
    for manifest in yaml.safe_load_all(re.sub(r"\bspark$", namespace, text, flags=re.MULTILINE)):
        if manifest["kind"] == "ClusterRole":
            manifest["metadata"]["name"] += f"-{namespace}"
        if manifest["kind"] == "ClusterRoleBinding":
            manifest["roleRef"]["name"] += f"-{namespace}"
        yield manifest


def _queue(name: str, api_version: str) -> Iterator[Object]:
    quotas = [{"name": resource, "nominalQuota": amount} for resource, amount in QUOTA.items()]
    group = {"coveredResources": list(QUOTA), "flavors": [{"name": name, "resources": quotas}]}
    selector = {"matchLabels": {"kubernetes.io/metadata.name": name}}
    for kind, metadata, spec in (
        ("ResourceFlavor", {"name": name}, {}),
        (
            "ClusterQueue",
            {"name": name},
            {"namespaceSelector": selector, "resourceGroups": [group]},
        ),
        ("LocalQueue", {"name": QUEUE, "namespace": name}, {"clusterQueue": name}),
    ):
        yield {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def _kubeconfig(cluster: Any, namespace: str) -> Object:
    path = f"/api/v1/namespaces/{namespace}/serviceaccounts/airflow/token"
    request = {"spec": {"expirationSeconds": _TOKEN_SECONDS}}
    token = cluster.request("POST", path, body=request).status.token
    admin = cluster.configuration
    authority = admin.ssl_ca_cert and base64.b64encode(Path(admin.ssl_ca_cert).read_bytes())
    server = {
        "server": admin.host,
        "certificate-authority-data": authority and authority.decode(),
        "insecure-skip-tls-verify": not admin.verify_ssl,
        "tls-server-name": admin.tls_server_name,
    }
    context = {"cluster": "demo", "user": "airflow", "namespace": namespace}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "demo", "cluster": {key: it for key, it in server.items() if it}}],
        "users": [{"name": "airflow", "user": {"token": token}}],
        "contexts": [{"name": "demo", "context": context}],
        "current-context": "demo",
    }


def _empty(cluster: Any, namespace: str) -> None:
    """Stop any job first, since Kueue lets no queue go while it is in use."""
    say(f"removing namespace {namespace}, its roles and its queue")
    pods = cluster.resources.get(api_version="v1", kind="Pod")
    workloads = cluster.resources.get(api_version=_kueue_version(cluster), kind="Workload")
    for workload in workloads.get(namespace=namespace).items:
        _delete(workloads, workload.metadata.name, namespace=namespace)
    wait_for("the jobs' pods to go", lambda: not pods.get(namespace=namespace).items)


def _resource(cluster: Any, manifest: Object) -> Any:
    return cluster.resources.get(api_version=manifest["apiVersion"], kind=manifest["kind"])


def _delete(resource: Any, name: str, namespace: str | None = None) -> None:
    with suppress(NotFoundError):
        resource.delete(name=name, namespace=namespace)
