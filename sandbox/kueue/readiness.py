"""Kueue counts as ready once it has scheduled a Workload, which also exercises its webhooks."""

import secrets

from sandbox.api import Api, ApiError, Object
from sandbox.kueue import manifests
from sandbox.namespace import Namespace

VERSION = "kueue.x-k8s.io/v1beta2"


def wait_until_scheduling(namespace: Namespace, api: Api) -> None:
    name = f"sandbox-probe-{secrets.token_hex(3)}"
    namespaced = f"/apis/{VERSION}/namespaces/{manifests.NAMESPACE}"
    workload = f"{namespaced}/workloads/{name}"
    container = {"name": "probe", "image": "probe", "resources": {"requests": {"cpu": "1"}}}
    pod = {"spec": {"containers": [container]}}
    flavor = {"name": name, "resources": [{"name": "cpu", "nominalQuota": "1"}]}
    quota = [{"coveredResources": ["cpu"], "flavors": [flavor]}]
    probes = {
        f"/apis/{VERSION}/resourceflavors/{name}": _object("ResourceFlavor"),
        f"/apis/{VERSION}/clusterqueues/{name}": _object(
            "ClusterQueue", namespaceSelector={}, resourceGroups=quota
        ),
        f"{namespaced}/localqueues/{name}": _object("LocalQueue", clusterQueue=name),
        workload: _object("Workload", queueName=name, podSets=[{"count": 1, "template": pod}]),
    }

    def are_accepted() -> bool:
        try:
            for path, manifest in probes.items():
                api.apply(path, manifest)
        except ApiError:
            return False
        return True

    def is_scheduled() -> bool:
        reserved = api.conditions(workload).get("QuotaReserved", {})
        # With blockAdmission, the scheduler answers Waiting while any other Workload starts.
        return reserved.get("status") == "True" or reserved.get("reason") == "Waiting"

    namespace.wait_until_ready("kueue", are_accepted)
    namespace.wait_until_ready("kueue", is_scheduled)
    for path in reversed(probes):
        api.delete(path)
    namespace.wait_until_ready("kueue", lambda: not any(map(api.answers, probes)))


def wait_until_visible(namespace: Namespace, api: Api) -> None:
    """Namespace deletion and garbage collection stall while any registered API is unavailable."""
    group = manifests.VISIBILITY_GROUP
    paths = [f"/apis/{group}/{version}" for version in manifests.VISIBILITY_VERSIONS]
    namespace.wait_until_ready("kueue", lambda: all(map(api.answers, paths)))


def _object(kind: str, **spec: object) -> Object:
    return {"apiVersion": VERSION, "kind": kind, "spec": spec}
