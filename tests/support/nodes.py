"""Nodes with no kubelet, for topology. A small loop plays the kubelet's part for their pods."""

import threading
from datetime import UTC, datetime

from tests.support.admin import path_of
from tests.support.waiting import wait_for

POOL = "sandbox/pool"
_LEASES = "kube-node-lease"


class SimulatedNodes:
    """They are tainted, so only pods on a flavor made from `flavor_spec` land on them."""

    def __init__(self, tenant):
        self._tenant = tenant
        self._names = []
        self._closing = threading.Event()
        self._loop = threading.Thread(target=self._play_kubelet, daemon=True)
        self._loop.start()
        self._taint = {"key": POOL, "value": tenant.namespace, "effect": "NoSchedule"}
        self.flavor_spec = {"nodeLabels": {POOL: tenant.namespace}, "tolerations": [self._taint]}

    def close(self):
        self._closing.set()
        self._loop.join()
        for pod in self._pods():
            self._tenant.delete("Pod", pod["metadata"]["name"], gracePeriodSeconds=0)

    def add(self, name, *, cpu, **labels):
        tenant, name = self._tenant, self._tenant.unique(name)
        room = {"cpu": str(cpu), "memory": "64Gi", "pods": "110"}
        node = tenant.create(
            "Node",
            name,
            metadata={"labels": {POOL: tenant.namespace, "kubernetes.io/hostname": name, **labels}},
            spec={"taints": [self._taint]},
            status={
                "capacity": room,
                "allocatable": room,
                "conditions": [{"type": "Ready", "status": "True"}],
            },
        )
        owner = {"apiVersion": "v1", "kind": "Node", "name": name, "uid": node["metadata"]["uid"]}
        lease = {
            "metadata": {"name": name, "ownerReferences": [owner]},
            # Kubernetes ignores the renewals of a Lease that it first saw without a time.
            "spec": {"holderIdentity": name, "renewTime": micro_time()},
        }
        tenant.admin.request("POST", path_of("Lease", _LEASES), lease)
        self._names.append(name)
        wait_for(lambda: tenant.get("Node", name)["spec"]["taints"] == [self._taint])
        return name

    def _pods(self):
        return [
            pod for pod in self._tenant.list("Pod") if pod["spec"].get("nodeName") in self._names
        ]

    def _play_kubelet(self):
        admin, turn = self._tenant.admin, 0
        while not self._closing.wait(0.2):
            now = micro_time()
            for name in self._names if (turn := turn + 1) % 25 == 0 else ():
                admin.request(
                    "PATCH", path_of("Lease", _LEASES, name), {"spec": {"renewTime": now}}
                )
            for pod in self._pods():
                name = pod["metadata"]["name"]
                if "deletionTimestamp" in pod["metadata"]:
                    self._tenant.delete("Pod", name, gracePeriodSeconds=0)
                elif pod["status"]["phase"] == "Pending":
                    path = path_of("Pod", self._tenant.namespace, name) + "/status"
                    admin.request("PATCH", path, {"status": _running(pod, now)}, missing_ok=True)


def micro_time():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def _running(pod, now):
    running = {
        "imageID": "",
        "ready": True,
        "restartCount": 0,
        "state": {"running": {"startedAt": now}},
    }
    return {
        "phase": "Running",
        "conditions": [{"type": "Ready", "status": "True"}],
        "containerStatuses": [
            {"name": each["name"], "image": each["image"], **running}
            for each in pod["spec"]["containers"]
        ],
    }
