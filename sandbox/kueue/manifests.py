"""Registers Kueue's APIs and webhooks with the API server."""

from collections.abc import Iterator
from pathlib import Path

import yaml

from sandbox.api import Api, Object
from sandbox.waiting import wait_for

NAMESPACE = "kueue-system"
WEBHOOK_PORT = 9443
VISIBILITY_PORT = 8082
VISIBILITY_GROUP = "visibility.kueue.x-k8s.io"
VISIBILITY_VERSIONS = ("v1beta1", "v1beta2")
HOOKED_RESOURCES = {("", "pods"), ("batch", "jobs")}
# As in Kueue's own installation; its webhook refuses to convert a ResourceFlavor, for one.
CONVERTED_KINDS = {"ClusterQueue", "Cohort", "LocalQueue", "MultiKueueCluster", "Workload"}
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
API_SERVICES = "/apis/apiregistration.k8s.io/v1/apiservices"


def install(api: Api, release: Path, ca_bundle: str) -> None:
    crds = [crd for file in sorted(release.glob("crds/*.yaml")) for crd in _read(file)]
    for crd in crds:
        api.apply(f"{CRDS}/{crd['metadata']['name']}", with_conversion(crd, ca_bundle))
    api.apply(f"/api/v1/namespaces/{NAMESPACE}", {"apiVersion": "v1", "kind": "Namespace"})
    for configuration in _read(release / "webhooks.yaml"):
        plural = f"{configuration['kind'].lower()}s"
        path = f"/apis/admissionregistration.k8s.io/v1/{plural}/kueue"
        api.apply(path, local_webhooks(configuration, ca_bundle))
    # The manager exits if it starts before its kinds are served.
    wait_for(
        "Kueue's CRDs",
        lambda: all(api.holds(f"{CRDS}/{crd['metadata']['name']}", "Established") for crd in crds),
    )


def register_visibility(api: Api, ca_bundle: str) -> None:
    """Call once the manager is up: controllers back off from an API that does not answer."""
    name = "kueue-visibility-server"
    alias = {"type": "ExternalName", "externalName": "localhost"}
    api.apply(
        f"/api/v1/namespaces/{NAMESPACE}/services/{name}",
        {"apiVersion": "v1", "kind": "Service", "spec": alias},
    )
    for priority, version in enumerate(VISIBILITY_VERSIONS, start=1):
        spec = {
            "group": VISIBILITY_GROUP,
            "version": version,
            "groupPriorityMinimum": 100,
            "versionPriority": priority,
            "caBundle": ca_bundle,
            "service": {"namespace": NAMESPACE, "name": name, "port": VISIBILITY_PORT},
        }
        api.apply(
            f"{API_SERVICES}/{version}.{VISIBILITY_GROUP}",
            {"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "spec": spec},
        )


def with_conversion(crd: Object, ca_bundle: str) -> Object:
    if crd["spec"]["names"]["kind"] not in CONVERTED_KINDS:
        return crd
    webhook = {"conversionReviewVersions": ["v1"], "clientConfig": _client("/convert", ca_bundle)}
    return crd | {"spec": crd["spec"] | {"conversion": {"strategy": "Webhook", "webhook": webhook}}}


def local_webhooks(configuration: Object, ca_bundle: str) -> Object:
    """Keep the hooks for pods, Jobs and Kueue's own kinds, and point them at the manager."""
    hooks = []
    for hook in configuration["webhooks"]:
        group, resource = hook["rules"][0]["apiGroups"][0], hook["rules"][0]["resources"][0]
        local = hook | {"clientConfig": _client(hook["clientConfig"]["service"]["path"], ca_bundle)}
        if group == "kueue.x-k8s.io":
            hooks.append(local)
        elif (group, resource) in HOOKED_RESOURCES:
            outside_system = {
                "key": "kubernetes.io/metadata.name",
                "operator": "NotIn",
                "values": ["kube-system", NAMESPACE],
            }
            hooks.append(local | {"namespaceSelector": {"matchExpressions": [outside_system]}})
    return configuration | {"webhooks": hooks}


def _client(path: str, ca_bundle: str) -> Object:
    return {"url": f"https://127.0.0.1:{WEBHOOK_PORT}{path}", "caBundle": ca_bundle}


def _read(file: Path) -> Iterator[Object]:
    # The CRDs are megabytes long, and the C parser is many times quicker.
    loader = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
    return filter(None, yaml.load_all(file.read_text(), loader))
