"""The sandbox as the benchmarks use it: from inside its network, so that no relay is timed."""

import copy
import json
import math
import re
import tempfile
from pathlib import Path
from typing import Any

import yaml

from benchmarks.rig.attempts import Attempts
from sandbox import Sandbox
from tests.support.admin import Admin
from tests.support.tenant import Tenant

_FLOW_SCHEMAS = "/apis/flowcontrol.apiserver.k8s.io/v1/flowschemas"


class Site(Attempts):
    def __init__(self, sandbox: Sandbox, scratch: Path, size: float) -> None:
        super().__init__()
        self.sandbox = copy.copy(sandbox)
        self.sandbox.kubeconfig = sandbox.inside_kubeconfig
        config = yaml.safe_load(sandbox.inside_kubeconfig.read_text())
        self.sandbox.server = config["clusters"][0]["cluster"]["server"]
        self.admin = Admin(self.sandbox)
        self._scratch = scratch
        self._size = size

    def scaled(self, full: int, least: int = 1) -> int:
        return max(least, math.ceil(full * self._size))

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def tenant(self) -> Tenant:
        """A namespace, a queue, and a service account with the roles from deploy/."""
        tenant = Tenant(self.admin, self._scratch)
        tenant.auditor.close()  # It would keep every state of every object.
        tenant.kubeconfig.write_text(
            json.dumps(tenant.kubeconfig_for({"token": tenant.token(seconds=4 * 3600)}))
        )
        return tenant


class RequestCounter:
    """The API server's own count of the requests that a tenant's Airflow account has made."""

    def __init__(self, tenant: Tenant) -> None:
        self._admin, self._name = tenant.admin, tenant.namespace
        account = {"name": "airflow", "namespace": tenant.namespace}
        resources = {key: ["*"] for key in ("verbs", "apiGroups", "resources", "namespaces")}
        rule: dict[str, Any] = {
            "subjects": [{"kind": "ServiceAccount", "serviceAccount": account}],
            "resourceRules": [resources | {"clusterScope": True}],
            "nonResourceRules": [{"verbs": ["*"], "nonResourceURLs": ["*"]}],
        }
        # The priority level is the one that service accounts have anyway.
        level = {"name": "workload-low"}
        spec = {"matchingPrecedence": 500, "priorityLevelConfiguration": level, "rules": [rule]}
        self._admin.request("POST", _FLOW_SCHEMAS, {"metadata": {"name": self._name}, "spec": spec})

    def read(self) -> int:
        """Raises if none has been counted: a flow schema that matches nothing would flatter."""
        metrics = self._admin.http.get("/metrics").raise_for_status().text
        series = (
            rf'^apiserver_flowcontrol_(?:dispatch|reject)ed_requests_total.*"{self._name}".* (.+)'
        )
        counts = re.findall(series, metrics, re.MULTILINE)
        if not counts:
            raise RuntimeError(f"the API server has counted no request from {self._name}")
        return int(sum(map(float, counts)))
