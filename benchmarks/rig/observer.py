"""A stopwatch outside both contenders: when the API server's watches first showed each step."""

import json
import re
import threading
import time
from collections.abc import Callable
from typing import Self

from airflow_provider_kueue.kube.objects import Json
from airflow_provider_kueue.kueue import well_known
from tests.support.admin import holds, path_of
from tests.support.tenant import Tenant, is_gated

TIMEOUT = 240
# Every object of a job has this in its name, even the Workload that Kueue makes for a pod.
_JOB = re.compile(r"job-\d+")


def _has_exited(pod: Json) -> bool:
    statuses = pod["status"].get("containerStatuses") or ()
    return any("terminated" in status["state"] for status in statuses)


def _has_recorded(workload: Json, field: str) -> bool:
    return f'"{field}":{{' in workload["metadata"].get("annotations", {}).get(well_known.RECORD, "")


_STEPS: dict[str, dict[str, Callable[[Json], bool]]] = {
    "Workload": {
        "admitted": lambda workload: holds(workload, "Admitted"),
        "admission recorded": lambda workload: _has_recorded(workload, "admission"),
        "finished": lambda workload: holds(workload, "Finished"),
    },
    "Pod": {
        "created": lambda pod: True,
        "ungated": lambda pod: not is_gated(pod),
        "scheduled": lambda pod: "nodeName" in pod["spec"],
        "exited": lambda pod: _has_exited(pod) and "-exec-" not in pod["metadata"]["name"],
    },
}


class Observer:
    def __init__(self, tenant: Tenant) -> None:
        self._tenant = tenant
        self._news = threading.Condition()
        self._closed = False
        self._seen: dict[str, dict[str, dict[str, float]]] = {
            step: {} for steps in _STEPS.values() for step in steps
        }

    def __enter__(self) -> Self:
        for kind in _STEPS:
            path = path_of(kind, self._tenant.namespace)
            version = self._tenant.admin.request("GET", path, limit=1)["metadata"][
                "resourceVersion"
            ]
            threading.Thread(target=self._watch, args=(kind, path, version), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed = True

    def when(self, step: str, job: str, count: int = 1) -> float:
        """The monotonic time at which `count` of the job's objects had taken the step. Waits."""
        jobs = self._seen[step]
        self._wait(f"{count} x {step} in {job}", lambda: len(jobs.get(job, ())) >= count)
        return list(jobs[job].values())[count - 1]

    def between(self, first: str, second: str, job: str, count: int = 1) -> float:
        return self.when(second, job, count) - self.when(first, job, count)

    def nth(self, step: str, position: int) -> str:
        """The job that took the step after `position` others had. Waits."""
        jobs = self._seen[step]
        self._wait(f"job number {position + 1} to be {step}", lambda: len(jobs) > position)
        with self._news:
            return list(jobs)[position]

    def _wait(self, what: str, condition: Callable[[], bool]) -> None:
        with self._news:
            if not self._news.wait_for(condition, TIMEOUT):
                raise TimeoutError(f"waited {TIMEOUT} s for {what}")

    def _watch(self, kind: str, path: str, version: str) -> None:
        """The API server hangs up on a watch that falls behind a burst, so it is resumed."""
        http = self._tenant.admin.http
        while not self._closed:
            query = {"watch": "true", "resourceVersion": version, "allowWatchBookmarks": "true"}
            with http.stream("GET", path, params=query, timeout=None) as response:
                for line in response.iter_lines():
                    if self._closed:
                        return
                    now, event = time.monotonic(), json.loads(line)
                    version = event["object"]["metadata"]["resourceVersion"]
                    if event["type"] in ("ADDED", "MODIFIED"):
                        self._note(kind, event["object"], now)

    def _note(self, kind: str, item: Json, now: float) -> None:
        name = item["metadata"]["name"]
        if job := _JOB.search(name):
            with self._news:
                for step, is_taken in _STEPS[kind].items():
                    if is_taken(item):
                        self._seen[step].setdefault(job[0], {}).setdefault(name, now)
                self._news.notify_all()
