"""One test's own corner of the sandbox: a namespace, a queue, and the roles from deploy/."""

import json
import re
import uuid
from pathlib import Path

import yaml

from tests.support.admin import API_VERSIONS, CLUSTER_WIDE, holds, path_of
from tests.support.auditor import ROLE, RUN, Auditor
from tests.support.waiting import wait_for

DEPLOY = Path(__file__).parents[2] / "deploy"
OURS = ("Workload", "Pod", "ConfigMap", "Secret", "Service")


class Tenant:
    """`kubeconfig` is that of Airflow's service account: the product never runs as the admin."""

    queue = "main"

    def __init__(self, admin, directory, installed=None):
        """`installed` is a namespace that has its roles and its queue already."""
        self.admin = admin
        self.images = admin.sandbox.images
        self.namespace = installed or f"t-{uuid.uuid4().hex[:8]}"
        self._cluster_wide = []
        if not installed:
            self.install("rbac.yaml")
            self.flavor = self.create_flavor("default")
            self.create_queue(self.queue)
        self.cluster_queue = self.unique(self.queue)
        self.auditor = Auditor(admin, self.namespace)
        self.kubeconfig = directory / f"{self.namespace}.kubeconfig"
        self.kubeconfig.write_text(json.dumps(self.kubeconfig_for({"token": self.token()})))
        wait_for(lambda: self.get("ServiceAccount", "default"), interval=0.02)

    def close(self):
        self.auditor.close()
        for kind in ("Workload", "Pod"):
            self.admin.request("DELETE", path_of(kind, self.namespace), gracePeriodSeconds=1)
        for kind, name in reversed(self._cluster_wide):
            self.admin.request("DELETE", path_of(kind, None, name), missing_ok=True)

    def install(self, file_name, account="airflow-viewer"):
        """Create the objects of a manifest in deploy/, moved to this namespace."""
        text = re.sub(r"\bspark$", self.namespace, (DEPLOY / file_name).read_text(), flags=re.M)
        documents = list(yaml.safe_load_all(text.replace("airflow-viewer", account)))
        for item in documents:
            # Cluster roles are shared in production, but a test may edit its own.
            if item["kind"] == "ClusterRole":
                item["metadata"]["name"] = self.unique(item["metadata"]["name"])
            if item.get("roleRef", {}).get("kind") == "ClusterRole":
                item["roleRef"]["name"] = self.unique(item["roleRef"]["name"])
            self.create(item.pop("kind"), item["metadata"]["name"], **item)

    def unique(self, name):
        """A name for a cluster-wide object that no other test uses."""
        return f"{self.namespace}-{name}"

    def token(self, account="airflow", seconds=3600):
        path = path_of("ServiceAccount", self.namespace, account) + "/token"
        request = {"spec": {"expirationSeconds": seconds}}
        return self.admin.request("POST", path, request)["status"]["token"]

    def kubeconfig_for(self, user, **cluster):
        context = {"cluster": "sandbox", "user": "airflow", "namespace": self.namespace}
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": self.admin.cluster_entry | cluster}],
            "users": [{"name": "airflow", "user": user}],
            "contexts": [{"name": "sandbox", "context": context}],
            "current-context": "sandbox",
        }

    def create(self, kind, name, *, metadata=None, **fields):
        body = {"apiVersion": API_VERSIONS[kind], "kind": kind, **fields}
        body["metadata"] = (metadata or {}) | {"name": name}
        created = self.admin.request("POST", path_of(kind, self.namespace), body)
        if kind in CLUSTER_WIDE:
            self._cluster_wide.append((kind, name))
        return created

    def get(self, kind, name):
        return self.admin.request("GET", path_of(kind, self.namespace, name), missing_ok=True)

    def list(self, kind, selector=""):
        return self.admin.request("GET", path_of(kind, self.namespace), labelSelector=selector)[
            "items"
        ]

    def patch(self, kind, name, subresource="", **fields):
        path = path_of(kind, self.namespace, name) + (subresource and f"/{subresource}")
        return self.admin.request("PATCH", path, fields)

    def delete(self, kind, name, **options):
        self.admin.request("DELETE", path_of(kind, self.namespace, name), options, missing_ok=True)

    def create_flavor(self, name, **spec):
        return self.create("ResourceFlavor", self.unique(name), spec=spec)["metadata"]["name"]

    def create_priority(self, name, value):
        return self.create("WorkloadPriorityClass", self.unique(name), value=value)["metadata"][
            "name"
        ]

    def create_queue(self, name, *, cpu=16, memory="64Gi", **spec):
        """A LocalQueue with a ClusterQueue of its own, whose name is returned."""
        defaults = {
            "namespaceSelector": {},
            "preemption": {"withinClusterQueue": "LowerPriority"},
            "resourceGroups": resource_groups({self.flavor: {"cpu": cpu, "memory": memory}}),
        }
        self.create("ClusterQueue", self.unique(name), spec=defaults | spec)
        self.create("LocalQueue", name, spec={"clusterQueue": self.unique(name)})
        wait_for(lambda: holds(self.get("LocalQueue", name), "Active"), interval=0.03)
        return self.unique(name)

    def set_quota(self, cpu, memory="64Gi"):
        self.set_flavors({self.flavor: {"cpu": cpu, "memory": memory}})

    def set_flavors(self, quotas):
        """Replace the main queue's quotas with `{flavor: {resource: amount}}`."""
        self.change_queue(resourceGroups=resource_groups(quotas))

    def change_queue(self, **spec):
        """Returns once Kueue has seen the change to the main ClusterQueue."""
        generation = self.patch("ClusterQueue", self.cluster_queue, spec=spec)["metadata"][
            "generation"
        ]

        def seen():
            conditions = self.get("ClusterQueue", self.cluster_queue)["status"]["conditions"]
            return conditions[0]["observedGeneration"] >= generation

        wait_for(seen, interval=0.03)

    def pods(self, role=None, run=None):
        selectors = [f"{RUN}={run}" if run else RUN]
        selectors += [f"{ROLE}={role}"] if role else []
        return self.list("Pod", ",".join(selectors))

    def leftovers(self):
        return [
            f"{kind}/{each['metadata']['name']}" for kind in OURS for each in self.list(kind, RUN)
        ]

    def wait_until_clean(self):
        """Wait until no run has left anything, and the main queue has all its quota back."""
        wait_for(lambda: not self.leftovers(), explain=self.leftovers, interval=0.2)
        wait_for(
            lambda: (
                not self.get("ClusterQueue", self.cluster_queue)["status"].get("reservingWorkloads")
            )
        )


def resource_groups(quotas):
    flavors = [
        {
            "name": flavor,
            "resources": [
                {"name": name, "nominalQuota": str(amount)} for name, amount in amounts.items()
            ],
        }
        for flavor, amounts in quotas.items()
    ]
    return [{"coveredResources": list(next(iter(quotas.values()))), "flavors": flavors}]


def is_gated(pod):
    return bool(pod["spec"].get("schedulingGates"))


def is_running(pod):
    return bool(pod) and pod["status"].get("phase") == "Running"
