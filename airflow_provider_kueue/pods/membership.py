"""One Pod manifest, and what KEP-976's labels and annotations say of its place in a group."""

from dataclasses import dataclass

from airflow_provider_kueue.inputs.findings import child
from airflow_provider_kueue.inputs.pod_templates import read_pod_template
from airflow_provider_kueue.inputs.scalars import is_unset, to_bool, to_count, to_text
from airflow_provider_kueue.kube.objects import Json
from airflow_provider_kueue.kueue import marks
from airflow_provider_kueue.kueue.roles import Topology
from airflow_provider_kueue.pods.group import METADATA, Group

GROUP_NAME = marks.KUEUE_PREFIX + "pod-group-name"
TOTAL_COUNT = marks.KUEUE_PREFIX + "pod-group-total-count"
SETS = marks.KUEUE_PREFIX + "pod-group-sets"
_RETRIABLE = marks.KUEUE_PREFIX + "retriable-in-group"
_POD_INDEX = marks.KUEUE_PREFIX + "pod-group-pod-index"
_KEYS = (GROUP_NAME, TOTAL_COUNT, SETS, marks.ROLE, _RETRIABLE, _POD_INDEX)


@dataclass(kw_only=True)
class GivenPod:
    name: str
    path: str
    template: Json
    namespace: str | None
    group_name: str | None
    role: str | None
    sets: str | None
    topology: Topology | None
    total_count: int | None = None
    retriable: bool = True

    def annotation(self, key: str) -> str:
        """The path of one of its annotations."""
        return child(f"{self.path}.metadata.annotations", key)


def read_member(group: Group, manifest: Json, path: str, role: str) -> GivenPod:
    """`role` is what to note its topology under, as its real role may not be known yet."""
    identity = {}
    if isinstance(metadata := manifest.get("metadata"), dict):
        metadata = dict(metadata)
        for field in ("name", "generateName", "namespace"):
            with group.findings.at(f"{path}.metadata.{field}"):
                if not is_unset(value := metadata.pop(field, None)):
                    identity[field] = to_text(value)
        manifest = manifest | {"metadata": metadata}
    # `kubectl run --dry-run` writes an empty status.
    manifest = {key: value for key, value in manifest.items() if key != "status"}
    template = read_pod_template(manifest, path, group.read_file, group.findings)
    said = {}
    for kind in METADATA:
        entries = template.get("metadata", {}).get(kind, {})
        said.update({key: entries.pop(key) for key in _KEYS if key in entries})
    pod = GivenPod(
        name=identity.get("name") or identity.get("generateName", "").rstrip("-"),
        path=path,
        template=group.adopt(template, path, role),
        namespace=identity.get("namespace"),
        group_name=said.get(GROUP_NAME),
        role=said.get(marks.ROLE),
        sets=said.get(SETS),
        topology=group.queueing.topologies.get(role),
    )
    with group.findings.at(pod.annotation(TOTAL_COUNT)):
        pod.total_count = to_count(said[TOTAL_COUNT]) if TOTAL_COUNT in said else None
    with group.findings.at(pod.annotation(_RETRIABLE)):
        pod.retriable = to_bool(said.get(_RETRIABLE, True))
    if _POD_INDEX in said:
        reason = f"ignored: pods are numbered in the order given, in the label {marks.INDEX}"
        group.findings.warn(_POD_INDEX, reason)
    return pod
