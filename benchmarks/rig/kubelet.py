"""The kubelet's part, played on cue, for pods that never really run."""

import threading
import time

from airflow_provider_kueue.kube.objects import Json, format_time
from tests.support.admin import path_of
from tests.support.nodes import SimulatedNodes
from tests.support.tenant import Tenant

_PODS_PER_NODE = 110
_HEARTBEAT_SECONDS = 60


def add_nodes(tenant: Tenant, pods: int) -> None:
    """Put the tenant's flavor on simulated nodes that have room for this many pods."""
    nodes = SimulatedNodes(tenant)
    nodes.close()  # Its loop lists every pod five times a second, which would be measured too.
    for number in range(pods // _PODS_PER_NODE + 1):
        name = nodes.add(f"node-{number}", cpu=_PODS_PER_NODE)
        threading.Thread(target=_keep_alive, args=(tenant, name), daemon=True).start()
    tenant.patch("ResourceFlavor", tenant.flavor, spec=nodes.flavor_spec)


def _keep_alive(tenant: Tenant, node: str) -> None:
    """A node that is silent for ten minutes takes no more pods, and the queues wait longer."""
    while True:
        renewal = {"spec": {"renewTime": format_time(time.time()).replace("Z", ".000000Z")}}
        tenant.admin.request("PATCH", path_of("Lease", "kube-node-lease", node), renewal)
        time.sleep(_HEARTBEAT_SECONDS)


def running(pod: Json) -> Json:
    return _status(pod, "Running", {"running": {"startedAt": format_time(time.time())}})


def succeeded(pod: Json) -> Json:
    now = format_time(time.time())
    ending = {"exitCode": 0, "reason": "Completed", "startedAt": now, "finishedAt": now}
    return _status(pod, "Succeeded", {"terminated": ending})


def _status(pod: Json, phase: str, state: Json) -> Json:
    ready = phase == "Running"
    common = {"imageID": "", "ready": ready, "restartCount": 0}
    return {
        "phase": phase,
        "conditions": [{"type": "Ready", "status": str(ready)}],
        "containerStatuses": [
            {"name": each["name"], "image": each["image"], "state": state, **common}
            for each in pod["spec"]["containers"]
        ],
    }
