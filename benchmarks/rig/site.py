"""The sandbox as the benchmarks use it: from inside its network, so that no relay is timed."""

import copy
import json
import math
import re
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import yaml

from sandbox import Sandbox
from tests.support.admin import Admin
from tests.support.tenant import Tenant

T = TypeVar("T")

_ERROR_END = 300
_FLOW_SCHEMAS = "/apis/flowcontrol.apiserver.k8s.io/v1/flowschemas"


class Site:
    def __init__(self, sandbox: Sandbox, scratch: Path, size: float) -> None:
        self.sandbox = copy.copy(sandbox)
        self.sandbox.kubeconfig = sandbox.inside_kubeconfig
        config = yaml.safe_load(sandbox.inside_kubeconfig.read_text())
        self.sandbox.server = config["clusters"][0]["cluster"]["server"]
        self.admin = Admin(self.sandbox)
        self._scratch = scratch
        self._size = size
        self.failures: dict[str, str] = {}

    @contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        """What breaks is noted in `failures`, and costs nothing else its figures."""
        try:
            yield
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            text = f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}: {error}"
            if len(text) > 2 * _ERROR_END:
                text = f"{text[:_ERROR_END]} ... {text[-_ERROR_END:]}"
            self.failures[what] = text
            print(f"bench: {what} failed: {text}", file=sys.stderr)

    def each_side(self, name: str, sides: Mapping[str, Callable[[], T]]) -> dict[str, T]:
        """The results of the sides that don't fail."""
        results = {}
        for side, measure in sides.items():
            with self.attempt(f"{name}, {side}"):
                results[side] = measure()
        return results

    def rounds(
        self, name: str, count: int, sides: Mapping[str, Callable[[], float]]
    ) -> dict[str, list[float]]:
        """The sides take turns, so that a machine that slows down slows them alike."""
        samples: dict[str, list[float]] = {side: [] for side in sides}
        for _ in range(count):
            for side, sample in self.each_side(name, sides).items():
                samples[side].append(sample)
            sides = dict(reversed(list(sides.items())))
        return samples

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
