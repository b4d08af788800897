"""What one runner knows of a run, merged from watch events, direct reads and its own writes."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal, Self, TypeVar

from airflow_provider_kueue.kube.objects import Json
from airflow_provider_kueue.kube.pods import Ending, Pod
from airflow_provider_kueue.kueue.well_known import parse_pod, role_of
from airflow_provider_kueue.reconcile.actions import (
    DeletePod,
    DeleteWorkload,
    Query,
    WorkloadWrite,
    Write,
)
from airflow_provider_kueue.state.record import Verdict
from airflow_provider_kueue.state.run import RunRef, RunWorkload

Channel = Literal["workload watch", "pod watch", "requests"]

_OF_A_DELETED_POD = {"deletionTimestamp", "resourceVersion"}


class Outages:
    """When the cluster could not be seen or changed.

    An outage lasts from the first failure on any channel until all of them work again.
    """

    def __init__(self) -> None:
        self._failing: set[Channel] = set()
        self._began = 0.0
        self._past: list[tuple[float, float]] = []

    @property
    def is_ongoing(self) -> bool:
        return bool(self._failing)

    @property
    def hides_changes(self) -> bool:
        return bool(self._failing & {"workload watch", "pod watch"})

    def failed(self, channel: Channel, now: float) -> None:
        if not self._failing:
            self._began = now
        self._failing.add(channel)

    def worked(self, channel: Channel, now: float) -> None:
        if self._failing == {channel}:
            self._past.append((self._began, now))
        self._failing.discard(channel)

    def seconds_since(self, moment: float) -> float:
        """How much of the time since then went to outages that are over."""
        return sum(max(0, end - max(start, moment)) for start, end in self._past)


class View:
    """It may lag behind the cluster, but it never goes back in time."""

    def __init__(self, ref: RunRef) -> None:
        self.ref = ref
        self.workload: RunWorkload | None = None
        """The run's own Workload as last seen, even if it has gone since."""
        self.workload_gone = False
        self.superseded = False
        """A later run has taken the name, so pods with our label are no longer ours."""
        self.growths: dict[str, RunWorkload] = {}
        self.shared_run: RunWorkload | None = None
        """The Workload that the plan's `runs_on` names, as last seen."""
        self.pods: dict[str, Pod] = {}
        self.answers: dict[Query, Any] = {}
        self.outdated = False
        """A write has shown that the cluster has moved on."""
        self.outages = Outages()
        self.refusal = ""
        """Why the last write was put off, if it was."""
        self.requested_verdict: Verdict | None = None
        """The caller's verdict. It applies at its time `at`, unless the run has one by then."""
        self._gone: set[str] = set()
        self._before_deletion: dict[str, Pod] = {}
        self._pods_listed_at = 0
        self._workloads_listed_at = 0

    @classmethod
    def of(cls, root: RunWorkload, workloads: Iterable[RunWorkload], pods: Iterable[Pod]) -> Self:
        """From all of the run's objects: whatever isn't among them is taken to be gone."""
        view = cls(root.ref)
        view.see_workload_list(workloads, 0)
        view.see_pod_list(pods, 0)
        view.rule_out(view.named_uids())
        return view

    def knows(self, uid: str) -> bool:
        """Whether the pod or growth Workload has been seen, or is known to be gone."""
        return uid in self.pods or uid in self.growths or uid in self._gone

    def is_gone(self, uid: str) -> bool:
        return uid in self._gone

    def named_uids(self) -> set[str]:
        """The pods and growth Workloads that the run's Workloads say exist."""
        named = {growth.grown_pod for growth in self.growths.values()}
        if self.workload:
            record = self.workload.record
            named.update(record.seats, record.dismissed, (each.uid for each in record.members))
            named.update(seat.growth for seat in record.seats.values())
        return {uid for uid in named if uid}

    def ending(self, uid: str, container: str) -> Ending | None:
        """An exit counts only if it was seen before any deletion: programs exit 0 on SIGTERM."""
        before = self._before_deletion.get(uid)
        if before and (ending := before.ending(container)):
            return ending
        pod = self.pods.get(uid)
        return None if pod and pod.deleted_by is None else Ending("deleted", "PodDeleted")

    def never_ran(self, uid: str) -> bool:
        """Whether the pod's containers had not started when it was last seen."""
        pod = self.pods.get(uid) or self._before_deletion.get(uid)
        return pod is not None and not pod.running_since

    # Those that take in a watch's event return whether a decision could now come out differently.

    def see_pod(self, pod: Pod) -> bool:
        known = self.pods.get(pod.uid)
        # An event from before the last list is of a pod that the list has, or that has gone.
        if pod.version <= self._pods_listed_at and pod.uid not in self.pods:
            self._gone.add(pod.uid)
        self._keep_pod(pod)
        return known is None or (pod.version > known.version and _is_news(known, pod))

    def lose_pod(self, pod: Pod) -> bool:
        self._lose(pod.uid)
        return True

    def see_workload(self, workload: RunWorkload) -> bool:
        known = self.workload
        if workload.version > self._workloads_listed_at:
            self._keep_workload(workload)
        return known is None or workload.version != known.version

    def lose_workload(self, workload: RunWorkload) -> bool:
        if self._is_root(workload):
            self.workload, self.workload_gone = workload, True
        self._lose(workload.uid)
        return True

    def see_shared_run(self, workload: RunWorkload) -> bool:
        wanted = self.workload.plan.runs_on if self.workload else None
        if wanted and wanted.uid == workload.uid:
            self.shared_run = _newer(self.shared_run, workload)
        return True

    def lose_shared_run(self, workload: RunWorkload) -> bool:
        self._gone.add(workload.uid)
        return self.see_shared_run(workload)

    def see_workload_list(self, workloads: Iterable[RunWorkload], version: int) -> None:
        """Take in a list of all the run's Workloads."""
        listed = {workload.uid: workload for workload in workloads}
        self._workloads_listed_at = max(self._workloads_listed_at, version)
        if not any(map(self._is_root, listed.values())):
            self.workload_gone = True
        for workload in listed.values():
            self._keep_workload(workload)
        for growth in list(self.growths.values()):
            if growth.uid not in listed and growth.version <= version:
                self._lose(growth.uid)

    def see_pod_list(self, pods: Iterable[Pod], version: int) -> None:
        """Take in a list of all the run's pods."""
        listed = {pod.uid: pod for pod in pods}
        self._pods_listed_at = max(self._pods_listed_at, version)
        for pod in listed.values():
            self._keep_pod(pod)
        for pod in list(self.pods.values()):
            if pod.uid not in listed and pod.version <= version:
                self._lose(pod.uid)

    def rule_out(self, uids: Iterable[str]) -> None:
        """These existed before the lists just taken in were read, so any still unseen are gone."""
        self._gone.update(uid for uid in uids if not self.knows(uid))
        self.outdated = False

    def see_written(self, write: Write, answer: Json) -> None:
        """Take in the answer to our own write, rather than wait for the watch to bring it."""
        if isinstance(write, DeleteWorkload):
            self._lose(write.workload.uid)
        elif isinstance(write, WorkloadWrite) and answer["metadata"]["name"] == self._shared_name:
            self.see_shared_run(RunWorkload(answer))
        elif isinstance(write, WorkloadWrite):
            self._keep_workload(RunWorkload(answer))
        elif isinstance(write, DeletePod) and not answer["metadata"].keys() >= _OF_A_DELETED_POD:
            # When two deletions race, the loser's answer is not a state that was ever stored.
            self.outdated = True
        else:
            self._keep_pod(parse_pod(answer))

    def forget_settled(self) -> None:
        """Drop the last states of pods that are gone and that the record is done with."""
        for uid in self._before_deletion.keys() - self.pods.keys() - self.named_uids():
            del self._before_deletion[uid]

    @property
    def _shared_name(self) -> str | None:
        return self.shared_run.name if self.shared_run else None

    def _is_root(self, workload: RunWorkload) -> bool:
        return workload.name == self.ref.name and self.ref.uid in (None, workload.uid)

    def _keep_workload(self, workload: RunWorkload) -> None:
        if workload.uid in self._gone:
            return
        if self._is_root(workload):
            self.ref = workload.ref
            self.workload = _newer(self.workload, workload)
        elif workload.grown_pod:
            self.growths[workload.uid] = _newer(self.growths.get(workload.uid), workload)
        elif self.workload_gone:
            self.superseded = True

    def _keep_pod(self, pod: Pod) -> None:
        if pod.uid not in self._gone:
            self.pods[pod.uid] = _newer(self.pods.get(pod.uid), pod)
        if pod.deleted_by is None:
            self._before_deletion[pod.uid] = _newer(self._before_deletion.get(pod.uid), pod)

    def _lose(self, uid: str) -> None:
        self._gone.add(uid)
        self.pods.pop(uid, None)
        self.growths.pop(uid, None)


def _is_news(known: Pod, pod: Pod) -> bool:
    """It is none that an ungated pod has got a node, an address or an annotation."""
    if pod.gates or pod.deleted_by is not None or role_of(pod) != role_of(known):
        return True
    same = replace(known, version=pod.version, annotations=pod.annotations, scheduled=pod.scheduled)
    return same != pod


Item = TypeVar("Item", Pod, RunWorkload)


def _newer(known: Item | None, seen: Item) -> Item:
    return known if known and known.version >= seen.version else seen
