"""The few facts about a pod that a run depends on. Thousands are cached, so the rest is dropped."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

from airflow_provider_kueue.kube.objects import Json, parse_time, version_of
from airflow_provider_kueue.kube.quantities import Requests, pod_requests

_STARTING = ("ContainerCreating", "PodInitializing")
DEADLINE_EXCEEDED = "DeadlineExceeded"
DEFAULT_GRACE_SECONDS = 30
STOP_NOW = 1
"""The active deadline that makes the kubelet stop a pod at once, and keep its log."""
OOM_KILLED = "OOMKilled"
EVICTED_FOR_MEMORY, EVICTED_FOR_DISK = "EvictedForMemory", "EvictedForDisk"
NODE_LOST = ("DeletionByPodGC", "DeletionByTaintManager", "NodeLost", "NodeShutdown")
"""The reasons that Kubernetes gives a pod whose node has gone, or has stopped answering."""

# The kubelet gives every eviction the same reason. Only its message says what ran short.
_OF_MEMORY = re.compile(r"low on resource: memory|MemoryPressure")
_OF_DISK = re.compile(r"ephemeral.(local )?storage|EmptyDir volume|DiskPressure|resource: inodes")


@dataclass(frozen=True, slots=True)
class Ending:
    """How a pod's work ended: by its own exit, by the cluster's doing, or by a deletion."""

    how: Literal["exited", "disrupted", "deleted"]
    reason: str = ""
    exit_code: int | None = None
    message: str = ""
    in_time: bool = False
    """The pod has an active deadline, and the container exited before it."""

    @property
    def succeeded(self) -> bool:
        return self.how == "exited" and self.exit_code == 0

    @property
    def way(self) -> str:
        """One word for how it failed, such as `OOMKilled` or `ExitCode52`."""
        reason = self.reason.partition(" ")[0]
        if self.how == "exited":
            return reason if reason == OOM_KILLED else f"ExitCode{self.exit_code}"
        return way_of_disruption(reason, self.message)


@dataclass(frozen=True, slots=True)
class Pod:
    name: str
    uid: str
    version: int
    run: str
    created_at: float
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    owners: tuple[Json, ...]
    finalizers: tuple[str, ...]
    gates: tuple[str, ...]
    node_selector: Mapping[str, str]
    tolerations: tuple[Json, ...]
    requests: Requests
    containers: tuple[str, ...]
    grace_seconds: int
    active_deadline_seconds: int | None
    scheduled: bool
    running_since: float | None
    ready: bool
    start_problem: str
    """What keeps it from starting, as `Reason: message`, where its status says."""
    exits: Mapping[str, Ending]
    failure: Ending | None
    """An ending of the whole pod, which overrides what its containers say."""
    finished: bool
    """No container runs, or ever will again."""
    deleted_by: float | None
    """When its grace period ends, if it is being deleted."""
    disruption: Ending | None = None
    """Why the cluster means to stop it. On a lost node, its status never says that it has."""

    @classmethod
    def parse(cls, raw: Json, run_label: str) -> Self:
        metadata, spec, status = raw["metadata"], raw["spec"], raw.get("status") or {}
        labels = metadata.get("labels") or {}
        conditions = {each["type"]: each for each in status.get("conditions") or ()}
        terminal = status.get("phase") in ("Succeeded", "Failed")
        containers = tuple(container["name"] for container in spec["containers"])
        main, init = (
            status.get("containerStatuses") or (),
            status.get("initContainerStatuses") or (),
        )
        never_restarts = terminal or spec.get("restartPolicy") == "Never"
        exits = _exits(main, _deadline(spec, status)) if never_restarts else {}
        all_exited = len(exits) == len(containers) and len(_exits(init)) == len(init)
        deleted_by = metadata.get("deletionTimestamp")
        return cls(
            name=metadata["name"],
            uid=metadata["uid"],
            version=version_of(raw),
            run=labels.get(run_label, ""),
            created_at=parse_time(metadata["creationTimestamp"]),
            labels=labels,
            annotations=metadata.get("annotations") or {},
            owners=tuple(metadata.get("ownerReferences") or ()),
            finalizers=tuple(metadata.get("finalizers") or ()),
            gates=tuple(gate["name"] for gate in spec.get("schedulingGates") or ()),
            node_selector=spec.get("nodeSelector") or {},
            tolerations=tuple(spec.get("tolerations") or ()),
            requests=pod_requests(spec),
            containers=containers,
            grace_seconds=spec.get("terminationGracePeriodSeconds", DEFAULT_GRACE_SECONDS),
            active_deadline_seconds=spec.get("activeDeadlineSeconds"),
            scheduled=bool(spec.get("nodeName")),
            running_since=_running_since(main),
            ready=conditions.get("Ready", {}).get("status") == "True",
            start_problem=_start_problem(conditions, [*init, *main]),
            exits=exits,
            failure=_pod_failure(status, conditions, bool(exits)) if terminal or exits else None,
            finished=terminal or all_exited,
            deleted_by=parse_time(deleted_by) if deleted_by else None,
            disruption=_disruption(conditions),
        )

    @property
    def is_stopping(self) -> bool:
        return self.active_deadline_seconds == STOP_NOW

    def main_container(self, preferred: str) -> str:
        return preferred if preferred in self.containers else self.containers[0]

    def ending(self, container: str) -> Ending | None:
        """How the pod's work has ended, judged by one container and leaving deletion aside."""
        own = self.exits.get(self.main_container(container))
        # A sidecar may last until the deadline, long after the container that counts has exited.
        if own and self.failure and self.failure.reason == DEADLINE_EXCEEDED and own.in_time:
            return own
        ending = self.failure or own
        return ending or (Ending("disrupted", "NoExitStatus") if self.finished else None)


def way_of_disruption(reason: str, message: str) -> str:
    if reason in ("Evicted", "TerminationByKubelet"):
        if _OF_MEMORY.search(message):
            return EVICTED_FOR_MEMORY
        if _OF_DISK.search(message):
            return EVICTED_FOR_DISK
    return "NodeShutdown" if "node shutdown" in message else reason


def _deadline(spec: Json, status: Json) -> float | None:
    seconds, start = spec.get("activeDeadlineSeconds"), status.get("startTime")
    return parse_time(start) + seconds if start and seconds and seconds != STOP_NOW else None


def _exits(statuses: Sequence[Json], deadline: float | None = None) -> dict[str, Ending]:
    states = {each["name"]: each.get("state", {}).get("terminated") for each in statuses}
    return {name: _exit(state, deadline) for name, state in states.items() if state}


def _exit(state: Json, deadline: float | None) -> Ending:
    reason, message = state.get("reason", ""), state.get("message", "")
    if reason == "ContainerStatusUnknown":
        return Ending("disrupted", reason, state["exitCode"], message)
    if deadline is None or not state.get("finishedAt"):
        return Ending("exited", reason, state["exitCode"], message)
    # The kubelet can report a container's exit before it gives the deadline as the reason.
    if parse_time(state["finishedAt"]) >= deadline:
        return Ending("disrupted", DEADLINE_EXCEEDED)
    return Ending("exited", reason, state["exitCode"], message, in_time=True)


def _pod_failure(status: Json, conditions: Json, has_exits: bool) -> Ending | None:
    if status.get("reason"):
        return Ending("disrupted", status["reason"], message=status.get("message", ""))
    if disruption := _disruption(conditions):
        return disruption
    if not has_exits:
        for name, ending in _exits(status.get("initContainerStatuses") or ()).items():
            if ending.exit_code:
                return replace(ending, reason=f"{ending.reason} in init container {name}")
    return None


def _disruption(conditions: Json) -> Ending | None:
    target = conditions.get("DisruptionTarget", {})
    if target.get("status") != "True" or not target.get("reason"):
        return None
    return Ending("disrupted", target["reason"], message=target.get("message", ""))


def _running_since(statuses: Sequence[Json]) -> float | None:
    states = (state for status in statuses for state in status.get("state", {}).values())
    starts = [state.get("startedAt") for state in states]
    return parse_time(max(starts)) if starts and all(starts) else None


def _start_problem(conditions: Json, statuses: Sequence[Json]) -> str:
    scheduling = conditions.get("PodScheduled", {})
    waits = [status.get("state", {}).get("waiting", {}) for status in statuses]
    if scheduling.get("reason") == "Unschedulable":
        waits.append(scheduling)
    for wait in waits:
        if wait.get("reason") and wait["reason"] not in _STARTING:
            return f"{wait['reason']}: {wait.get('message', '')}".removesuffix(": ")
    return ""
