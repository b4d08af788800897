"""A Kueue Workload in either API version, and the status patches that Kueue expects of its owner.

Each patch replaces the whole list of conditions, guarded by resourceVersion. Server-side apply
would not do: only Kueue's own field manager could clear `admission` that way.
"""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

from airflow_provider_kueue.kube.objects import Json, Resource, format_time, parse_time, version_of
from airflow_provider_kueue.kube.quantities import Requests, parse_quantity, pod_requests
from airflow_provider_kueue.kueue import well_known

GROUP = "kueue.x-k8s.io"
_ANNOTATION_BYTES = 256 * 1024
# Left for the annotations that others may add later.
_SPARE_BYTES = 8 * 1024
API_VERSIONS = (f"{GROUP}/v1beta2", f"{GROUP}/v1beta1")

LONGEST_CONDITION = 32768
"""The most that the API server takes as a condition's message."""
_LONGEST_MESSAGE = 2000
# For every other reason Kueue itself requeues: after a backoff, a queue's restart or reactivation.
_REQUEUED_AT_ONCE = ("Preempted", "NodeFailures")

_Change = tuple[str, bool, str, str]


@dataclass(frozen=True)
class Condition:
    true: bool
    reason: str
    message: str
    since: float

    def began(self, now: float) -> float:
        """`since` is cut to a whole second, so the present may be nearer to the truth."""
        return now if now < self.since + 1 else self.since + 0.5


@dataclass(frozen=True)
class Assignment:
    """What Kueue has assigned to one pod set."""

    count: int
    flavors: tuple[str, ...]
    pod_requests: Requests
    """The most that each pod may request."""
    has_topology: bool


class Workload:
    def __init__(self, raw: Json) -> None:
        self.metadata: Json = raw["metadata"]
        self.metadata.pop("managedFields", None)
        self.spec: Json = {key: value for key, value in raw["spec"].items() if key != "podSets"}
        # Seldom read, and most of a Workload. As text they take a fraction of the memory, and
        # none of the garbage collector's time.
        self._pod_sets = json.dumps(raw["spec"].get("podSets", []), separators=(",", ":"))
        self.status: Json = raw.get("status") or {}
        self.api_version: str = raw["apiVersion"]
        self.name: str = self.metadata["name"]
        self.namespace: str = self.metadata["namespace"]
        self.uid: str = self.metadata["uid"]
        self.version = version_of(raw)
        self.labels: dict[str, str] = self.metadata.get("labels") or {}
        self.annotations: dict[str, str] = self.metadata.get("annotations") or {}
        self.run = self.labels.get(well_known.RUN, "")

    def path(self, subresource: str = "") -> str:
        return Resource(self.api_version, "workloads").path(self.namespace, self.name, subresource)

    def owner_reference(self) -> Json:
        """Not a controller reference, which would make Kueue look for a job behind the owner."""
        return {
            "apiVersion": self.api_version,
            "kind": "Workload",
            "name": self.name,
            "uid": self.uid,
            "blockOwnerDeletion": True,
        }

    def room_for(self, annotation: str) -> int:
        """How many bytes the API server leaves for this annotation, beside the others."""
        texts = (key + value for key, value in self.annotations.items() if key != annotation)
        return _ANNOTATION_BYTES - _SPARE_BYTES - len("".join(texts).encode())

    def condition(self, kind: str) -> Condition | None:
        for each in self.status.get("conditions") or ():
            if each["type"] == kind:
                since = parse_time(each["lastTransitionTime"])
                return Condition(each["status"] == "True", each["reason"], each["message"], since)
        return None

    def holding(self, kind: str) -> Condition | None:
        """The condition, if it is true."""
        condition = self.condition(kind)
        return condition if condition and condition.true else None

    @property
    def created_at(self) -> float:
        return parse_time(self.metadata["creationTimestamp"])

    @property
    def active(self) -> bool:
        return self.spec.get("active") is not False

    @property
    def deleting(self) -> bool:
        return "deletionTimestamp" in self.metadata

    @property
    def has_quota(self) -> bool:
        return bool(self.status.get("admission"))

    @property
    def suspending(self) -> bool:
        return well_known.SUSPENDING in self.annotations

    @property
    def has_workload_priority_class(self) -> bool:
        group = (self.spec.get("priorityClassRef") or {}).get("group")
        return str(group or self.spec.get("priorityClassSource", "")).startswith(GROUP)

    @property
    def reclaimed(self) -> dict[str, int]:
        """By pod set, how many pods' quota it has given back."""
        return {each["name"]: each["count"] for each in self.status.get("reclaimablePods") or ()}

    @property
    def is_queued(self) -> bool:
        """Whether it waits for quota, and Kueue may give it some."""
        return self.active and not (self.has_quota or self.deleting or self.holding("Finished"))

    @property
    def past_seconds_field(self) -> str:
        """The status field that sums the time of earlier admissions. v1beta1 misspells it."""
        spelling = "Exexcution" if self.api_version.endswith("v1beta1") else "Execution"
        return f"accumulatedPast{spelling}TimeSeconds"

    @property
    def past_seconds(self) -> int:
        return self.status.get(self.past_seconds_field) or 0

    @cached_property
    def admitted(self) -> Condition | None:
        """The admission, if pods may run on it. Kueue leaves Admitted true during an eviction."""
        over = self.holding("Evicted") or self.holding("Finished") or self.deleting
        return self.holding("Admitted") if self.active and self.has_quota and not over else None

    def pod_sets(self) -> list[Json]:
        pod_sets: list[Json] = json.loads(self._pod_sets)
        return pod_sets

    def pod_set(self, name: str) -> Json:
        return next(each for each in self.pod_sets() if each["name"] == name)

    @cached_property
    def assignments(self) -> dict[str, Assignment]:
        assignments = (self.status.get("admission") or {}).get("podSetAssignments") or ()
        return {assignment["name"]: self._assignment(assignment) for assignment in assignments}

    @property
    def reserved_amounts(self) -> dict[str, float]:
        """The quota that it holds, less what it has given back."""
        amounts, reclaimed = defaultdict[str, float](float), self.reclaimed
        for role, assignment in self.assignments.items():
            for name, amount in assignment.pod_requests.items():
                amounts[name] += float(amount) * (assignment.count - reclaimed.get(role, 0))
        return amounts

    def _assignment(self, assignment: Json) -> Assignment:
        pod_set = self.pod_set(assignment["name"])
        count: int = (pod_set | assignment)["count"]
        # Usage has what Kueue adds to the template (overhead, LimitRange defaults); the template
        # has what Kueue is configured to ignore.
        allowed = pod_requests(pod_set["template"]["spec"])
        for name, total in (assignment.get("resourceUsage") or {}).items() if count else ():
            allowed[name] = max(allowed.get(name, Decimal(0)), parse_quantity(total) / count)
        flavors = tuple(sorted(set((assignment.get("flavors") or {}).values())))
        return Assignment(count, flavors, allowed, bool(assignment.get("topologyAssignment")))


def pods_ready_patch(workload: Workload, ready: bool, now: float) -> Json | None:
    """The patch that brings PodsReady up to date, if it isn't."""
    current = workload.condition("PodsReady")
    if ready == bool(current and current.true):
        return None
    if not ready:
        change = ("PodsReady", False, "WaitForRecovery", "Too few pods are ready")
    elif current and current.reason == "WaitForRecovery":
        change = ("PodsReady", True, "Recovered", "Enough pods are ready again")
    else:
        change = ("PodsReady", True, "Started", "Enough pods are ready")
    return _conditions_patch(workload, now, change)


def reclaimable_pods_patch(workload: Workload, counts: Mapping[str, int]) -> Json | None:
    """The patch that gives back the quota of pods that have succeeded, if any is new."""
    wanted = [{"name": name, "count": count} for name, count in counts.items() if count]
    current = workload.status.get("reclaimablePods") or ()
    return {"reclaimablePods": wanted} if any(each not in current for each in wanted) else None


def quota_release_patch(workload: Workload, now: float) -> Json:
    """The patch that gives an evicted Workload's quota back, once its pods have stopped."""
    eviction = workload.holding("Evicted")
    assert eviction, "only an evicted Workload gives its quota back"
    # On reactivation Kueue looks for exactly `Deactivated`, whatever it was due to.
    reason = "Deactivated" if eviction.reason.startswith("Deactivated") else eviction.reason
    status = _conditions_patch(
        workload,
        now,
        ("QuotaReserved", False, "Pending", eviction.message),
        ("Admitted", False, "NoReservation", "The workload has no reservation"),
        ("Requeued", reason in _REQUEUED_AT_ONCE, reason, eviction.message),
        ("PodsReady", False, "WaitForStart", "The pods have been stopped"),
    )
    if admitted := workload.holding("Admitted"):
        seconds = max(0, int(now - admitted.since))
        status[workload.past_seconds_field] = workload.past_seconds + seconds
    return status | {"admission": None, "reclaimablePods": None}


def finished_patch(
    workload: Workload, succeeded: bool, message: str, now: float, record: str | None = None
) -> Json:
    """A patch of the status can't change an annotation, so a `record` goes into a condition."""
    reason = "Succeeded" if succeeded else "Failed"
    changes = [("Finished", True, reason, message[:_LONGEST_MESSAGE])]
    changes += [(well_known.FINAL_RECORD, True, reason, record)] if record else []
    return _conditions_patch(workload, now, *changes)


def _conditions_patch(workload: Workload, now: float, *changes: _Change) -> Json:
    conditions = {each["type"]: each for each in workload.status.get("conditions") or ()}
    for kind, true, reason, message in changes:
        before = conditions.get(kind, {})
        unchanged = before.get("status") == str(true)
        conditions[kind] = {
            "type": kind,
            "status": str(true),
            "reason": reason,
            "message": message[:LONGEST_CONDITION],
            "lastTransitionTime": before["lastTransitionTime"] if unchanged else format_time(now),
            "observedGeneration": workload.metadata.get("generation", 1),
        }
    return {"conditions": list(conditions.values())}
