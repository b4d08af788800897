"""What a user does through Airflow's REST API."""

import json
import re
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, Literal

import httpx

from sandbox.errors import SandboxError
from sandbox.waiting import wait_for

_ENDED = ("success", "failed", "skipped", "upstream_failed")
_PAGE_SIZE = 100
_ATTEMPTS = 8


@dataclass(frozen=True)
class TaskInstance:
    state: str | None
    try_number: int

    @property
    def ended(self) -> bool:
        return self.state in _ENDED


@dataclass(frozen=True)
class LogLine:
    timestamp: str
    level: str
    logger: str
    text: str
    """Followed by the class and message of the exception that was logged with it, if any."""


class Client:
    def __init__(self, url: str, check_components: Callable[[], None]) -> None:
        # No keep-alive: a request could meet a connection just as the server closes it.
        limits = httpx.Limits(max_keepalive_connections=0)
        self._http = httpx.Client(base_url=url, timeout=120, limits=limits, trust_env=False)
        self._check_components = check_components

    def close(self) -> None:
        self._http.close()

    def log_in(self, user: str, password: str) -> bool:
        """False while the API server isn't listening."""
        self._check_components()
        try:
            answer = self._http.post("/auth/token", json={"username": user, "password": password})
        except httpx.TransportError:
            return False
        token = answer.raise_for_status().json()["access_token"]
        self._http.headers["Authorization"] = f"Bearer {token}"
        return True

    def request(self, method: str, path: str, body: object = None, **query: Any) -> Any:
        """`path` is below /api/v2. A GET of something that doesn't exist gives None."""
        self._check_components()
        for _ in range(_ATTEMPTS):
            response = self._http.request(method, f"/api/v2{path}", json=body, params=query)
            # SQLite was locked, and the request has been rolled back.
            if not (response.is_server_error and "Database error" in response.text):
                break
        if method == "GET" and response.status_code == HTTPStatus.NOT_FOUND:
            return None
        if response.is_error:
            raise SandboxError(f"Airflow refused {method} {path}: {response.text}")
        return response.json() if response.content else None

    def add_kubernetes_connection(self, conn_id: str, **extra: str) -> None:
        self.add_connection(conn_id, conn_type="kubernetes", extra=json.dumps(extra))

    def add_connection(self, conn_id: str, **fields: str) -> None:
        """Replaces any connection that has the id."""
        if self.request("GET", f"/connections/{conn_id}"):
            self.request("DELETE", f"/connections/{conn_id}")
        self.request("POST", "/connections", {"connection_id": conn_id, **fields})

    def trigger(
        self,
        dag_id: str,
        conf: Mapping[str, Any] | None = None,
        name: str = "run",
        logical_date: str | None = None,
    ) -> "DagRun":
        """Start a run, once Airflow has read the DAG's file."""
        self.wait_for_dag(dag_id)
        run_id = f"{name}-{uuid.uuid4().hex[:8]}"
        body = {"dag_run_id": run_id, "logical_date": logical_date, "conf": dict(conf or {})}
        self.request("POST", f"/dags/{dag_id}/dagRuns", body)
        return DagRun(self, dag_id, run_id)

    def wait_for_dag(self, dag_id: str) -> None:
        wait_for(f"Airflow to find the DAG {dag_id}", lambda: self._has_dag(dag_id), timeout=300)

    def set_paused(self, dag_id: str, paused: bool) -> None:
        self.request("PATCH", f"/dags/{dag_id}", {"is_paused": paused})

    def _has_dag(self, dag_id: str) -> bool:
        if self.request("GET", f"/dags/{dag_id}"):
            return True
        for error in self.request("GET", "/importErrors")["import_errors"]:
            raise SandboxError(f"Airflow can't import {error['filename']}:\n{error['stack_trace']}")
        return False


class DagRun:
    """A task is named by its id, and a mapped one as `task_id[map_index]`."""

    def __init__(self, client: Client, dag_id: str, run_id: str) -> None:
        self.dag_id, self.run_id = dag_id, run_id
        self._request = client.request
        self._path = f"/dags/{dag_id}/dagRuns/{run_id}"

    def state(self) -> str:
        return str(self._request("GET", self._path)["state"])

    def fail(self) -> None:
        """Mark the run as failed, which ends its unfinished tasks."""
        self._request("PATCH", self._path, {"state": "failed"})

    def succeed(self) -> None:
        self._request("PATCH", self._path, {"state": "success"})

    def delete(self) -> None:
        """With its whole DAG, as Airflow refuses to delete only a run that is still going."""
        self._request("DELETE", self._path.partition("/dagRuns")[0])

    def tasks(self) -> dict[str, TaskInstance]:
        found: dict[str, TaskInstance] = {}
        while True:
            path = f"{self._path}/taskInstances"
            page = self._request("GET", path, limit=_PAGE_SIZE, offset=len(found))
            for each in page["task_instances"]:
                index = f"[{each['map_index']}]" if each["map_index"] >= 0 else ""
                found[each["task_id"] + index] = TaskInstance(each["state"], each["try_number"])
            if len(found) >= page["total_entries"] or not page["task_instances"]:
                return found

    def xcom(self, task: str, key: str = "return_value") -> Any:
        path, index = self._locate(task)
        entry = self._request("GET", f"{path}/xcomEntries/{key}", map_index=index)
        return entry and entry["value"]

    def state_store(self, task: str) -> dict[str, Any]:
        """Empty before Airflow 3.3."""
        path, index = self._locate(task)
        found = self._request("GET", f"{path}/state-store", map_index=index) or {}
        return {entry["key"]: entry["value"] for entry in found.get("task_state_store", ())}

    def log(self, task: str, try_number: int = 1) -> list[LogLine]:
        """The worker's and the triggerers' lines, as Airflow's UI shows them."""
        path, index = self._locate(task)
        log = self._request("GET", f"{path}/logs/{try_number}", map_index=index, full_content=True)
        return [_line(each) for each in (log or {}).get("content", ()) if each.get("timestamp")]

    def mark(self, task: str, state: Literal["success", "failed"]) -> None:
        path, index = self._locate(task)
        self._request("PATCH", f"{path}/{index}" if index >= 0 else path, {"new_state": state})

    def clear(self, *tasks: str) -> None:
        names = [(name, index) if index >= 0 else name for name, index in map(_split, tasks)]
        body = {"dag_run_id": self.run_id, "task_ids": names, "only_failed": False}
        self._request("POST", f"/dags/{self.dag_id}/clearTaskInstances", body | {"dry_run": False})

    def _locate(self, task: str) -> tuple[str, int]:
        task_id, index = _split(task)
        return f"{self._path}/taskInstances/{task_id}", index


def _split(task: str) -> tuple[str, int]:
    mapped = re.fullmatch(r"(.+)\[(\d+)\]", task)
    return (mapped[1], int(mapped[2])) if mapped else (task, -1)


def _line(entry: Mapping[str, Any]) -> LogLine:
    errors = [f"{each['exc_type']}: {each['exc_value']}" for each in entry.get("error_detail", ())]
    text = "\n".join([entry["event"], *errors[:1]])
    return LogLine(entry["timestamp"], entry.get("level", ""), entry.get("logger", ""), text)
