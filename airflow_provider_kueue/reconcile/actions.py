"""What a decision can ask for. Every write is safe to repeat, or to make on a stale view."""

from dataclasses import dataclass

from airflow_provider_kueue.kube.objects import PODS, Json, Request, Resource
from airflow_provider_kueue.kube.pods import Pod
from airflow_provider_kueue.kueue import well_known
from airflow_provider_kueue.kueue.workloads import Workload
from airflow_provider_kueue.state.record import Record


@dataclass(frozen=True)
class Reread:
    """Read the run's objects from the API server: a cache's silence doesn't prove them gone."""


@dataclass(frozen=True)
class ReadFlavor:
    name: str
    admitted_at: float
    """Part of the query, so that each admission gets the flavor as it then is."""


@dataclass(frozen=True)
class ListQueueFlavors:
    """Find the flavors of each resource group of the ClusterQueue behind a LocalQueue."""

    queue_name: str
    reason: str
    """Why the run waits: when that changes, the queue may have too."""


@dataclass(frozen=True)
class ReadQuota:
    """Read the quota behind a LocalQueue, for a Workload that Kueue has not evaluated."""

    queue_name: str
    version: int
    """The Workload's, so that no runner overrules another with an older reading."""
    final: bool
    """The run fails if the answer is still that it can never fit."""


@dataclass(frozen=True)
class ExplainPod:
    """Find the latest warning event of a pod. A missing volume shows nowhere else."""

    uid: str


@dataclass(frozen=True)
class NameWorkload:
    """Find the name of a preemptor, of which Kueue gives only the UID."""

    uid: str


@dataclass(frozen=True)
class ReadSharedRun:
    """Read the Workload of the shared run that this run works on."""

    name: str


@dataclass(frozen=True)
class CountUsers:
    """Count the admitted runs that work on a shared run."""

    name: str
    idle_since: float
    """Part of the query, so that it is asked again before each end."""


@dataclass(frozen=True)
class MarkUsed:
    """Restart a shared run's idle time."""

    workload: Workload
    at: float

    def request(self, namespace: str) -> Request:
        annotations = {well_known.LAST_USED: repr(self.at)}
        metadata = {"uid": self.workload.uid, "annotations": annotations}
        return Request("PATCH", self.workload.path(), {"metadata": metadata})


@dataclass(frozen=True)
class WriteRecord:
    workload: Workload
    record: Record
    status: Json | None = None
    """A patch that finishes the Workload and has the record in it, to be sent in its place."""

    def request(self, namespace: str) -> Request:
        if self.status:
            return WriteStatus(self.workload, self.status).request(namespace)
        annotations = {
            well_known.RECORD: self.record.dump(self.workload.room_for(well_known.RECORD))
        }
        metadata = {"annotations": annotations, **_unchanged(self.workload)}
        return Request("PATCH", self.workload.path(), {"metadata": metadata})


@dataclass(frozen=True)
class Deactivate:
    """Complete a suspension."""

    workload: Workload

    def request(self, namespace: str) -> Request:
        metadata = {"annotations": {well_known.SUSPENDING: None}, **_unchanged(self.workload)}
        return Request(
            "PATCH", self.workload.path(), {"metadata": metadata, "spec": {"active": False}}
        )


@dataclass(frozen=True)
class WriteStatus:
    workload: Workload
    status: Json

    def request(self, namespace: str) -> Request:
        body = {"metadata": _unchanged(self.workload), "status": self.status}
        return Request("PATCH", self.workload.path("status"), body)


@dataclass(frozen=True)
class CreateWorkload:
    manifest: Json

    def request(self, namespace: str) -> Request:
        path = Resource(self.manifest["apiVersion"], "workloads").path(namespace)
        return Request("POST", path, self.manifest)


@dataclass(frozen=True)
class DeleteWorkload:
    workload: Workload

    def request(self, namespace: str) -> Request:
        return Request("DELETE", self.workload.path(), {"preconditions": _unchanged(self.workload)})


@dataclass(frozen=True)
class CreatePod:
    manifest: Json

    def request(self, namespace: str) -> Request:
        return Request("POST", PODS.path(namespace), self.manifest)


@dataclass(frozen=True)
class PatchPod:
    pod: Pod
    patch: Json

    def request(self, namespace: str) -> Request:
        metadata = self.patch.get("metadata", {}) | _unchanged(self.pod)
        return Request(
            "PATCH", PODS.path(namespace, self.pod.name), self.patch | {"metadata": metadata}
        )


@dataclass(frozen=True)
class DeletePod:
    pod: Pod

    def request(self, namespace: str) -> Request:
        options = {"preconditions": {"uid": self.pod.uid}}
        return Request("DELETE", PODS.path(namespace, self.pod.name), options)


Query = (
    ReadFlavor
    | ListQueueFlavors
    | ReadQuota
    | ExplainPod
    | NameWorkload
    | ReadSharedRun
    | CountUsers
)
WorkloadWrite = WriteRecord | WriteStatus | CreateWorkload | DeleteWorkload | MarkUsed | Deactivate
Write = WorkloadWrite | CreatePod | PatchPod | DeletePod
Action = Reread | Query | Write


def _unchanged(item: Pod | Workload) -> Json:
    # A resourceVersion is never used twice, so it pins the UID too.
    return {"resourceVersion": str(item.version)}
