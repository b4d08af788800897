"""Reads Pod manifests: one pod, a fixed group, or a driver with the sets that it will generate."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from airflow_provider_kueue.inputs.documents import check_limits, read_documents
from airflow_provider_kueue.inputs.findings import child
from airflow_provider_kueue.inputs.models import plain
from airflow_provider_kueue.inputs.scalars import describe
from airflow_provider_kueue.kube.objects import Json
from airflow_provider_kueue.pods.bucketing import roles_by_shape
from airflow_provider_kueue.pods.group import Group
from airflow_provider_kueue.pods.membership import (
    GROUP_NAME,
    SETS,
    TOTAL_COUNT,
    GivenPod,
    read_member,
)
from airflow_provider_kueue.pods.pod_group_sets import roles_from_sets

_SPARK_CLUSTER = (
    "a SparkCluster has no job, so nothing would end it. Write its master, its workers and a lead "
    "that submits the job as a pod group, as example_dags/spark_standalone.py does"
)


def is_for_pods(text: str) -> bool:
    """Whether a job file is for `read_manifests`, rather than a Spark job or something broken."""
    with suppress(ValueError):
        kinds = [each.get("kind") for each in _objects(read_documents(text))]
        return "SparkApplication" not in kinds and ("Pod" in kinds or "SparkCluster" in kinds)
    return False


def read_manifests(group: Group, source: object, path: str) -> None:
    """`source` is a file's name, YAML or JSON, a dict, a `V1Pod`, or a list of any of these."""
    pods = []
    for index, manifest in enumerate(_pod_manifests(group, source, path)):
        place = child(path, index)
        pods.append(read_member(group, manifest, place, role=place))
    group.findings.raise_problems()  # Counts and shapes mean little while a pod is unreadable.
    _note_identity(group, pods, path)
    lead = next((pod for pod in pods if pod.name == group.lead), None)
    if drivers := [pod for pod in pods if pod.sets is not None]:
        if len({pod.sets for pod in drivers}) > 1:
            group.findings.refuse(path, f"the pods disagree on {SETS}; keep it on the driver only")
        group.roles = roles_from_sets(group, drivers[0], pods)
    else:
        group.roles = roles_by_shape(group, pods)
        group.solitary = len(pods) == 1 and not pods[0].group_name
    if lead:  # It was given by its manifest's name, and only now has a role.
        group.lead = lead.role
    group.findings.raise_problems()
    _check_total(group, pods, sum(role.count for role in group.roles))


def read_single_manifest(group: Group, source: object, path: str, role: str) -> Json:
    """The template of a pod that is to run alone."""
    first, *others = _pod_manifests(group, source, path)
    pod = read_member(group, first, path, role)
    if others or pod.sets is not None or (pod.total_count or 1) > 1:
        group.findings.refuse(path, "describes a pod group; run it with KueuePodGroupOperator")
    group.namespace = pod.namespace or group.namespace
    return pod.template


def _pod_manifests(group: Group, source: object, path: str) -> list[Json]:
    """At least one, or else a SpecError."""
    pods: list[Json] = []
    with group.findings.at(path):
        check_limits(source)
        for each in _objects(list(_documents(group, plain(source)))):
            kind = str(each.get("kind", "Pod"))[:80]
            if kind == "SparkCluster":
                raise ValueError(_SPARK_CLUSTER)
            if kind == "Pod":
                pods.append(each)
            else:
                group.findings.warn(kind, "ignored: only Pods are run; apply this yourself")
        if not pods:
            raise ValueError("holds no Pod; give at least one manifest of kind Pod")
        return pods
    group.findings.raise_problems()
    return pods


def _documents(group: Group, source: object) -> Iterator[Any]:
    for each in source if isinstance(source, list) else [source]:
        if isinstance(each, str):
            is_name = "\n" not in each and not each.lstrip().startswith(("{", "["))
            yield from read_documents(group.read_file(each) if is_name else each)
        else:
            yield each


def _objects(value: object) -> Iterator[Json]:
    if isinstance(value, list):
        for each in value:
            yield from _objects(each)
    elif not isinstance(value, dict):
        raise ValueError(f"expected a Pod manifest, found {describe(value)}")
    elif str(value.get("kind")).endswith("List"):
        yield from _objects(value.get("items") or [])
    else:
        yield value


def _note_identity(group: Group, pods: list[GivenPod], path: str) -> None:
    def agreed(what: str, values: set[str | None]) -> str | None:
        given = sorted(filter(None, values))
        if len(given) > 1:
            reason = f"the pods disagree on {what} ({' and '.join(given)}); a task runs one group"
            group.findings.refuse(path, reason)
        return next(iter(given), None)

    group.namespace = agreed("their namespace", {pod.namespace for pod in pods})
    group.name = agreed(GROUP_NAME, {pod.group_name for pod in pods}) or pods[0].name or group.name
    for name, count in Counter(pod.name for pod in pods).items():
        if name and count > 1:
            group.findings.refuse(path, f"{count} pods are named {name}; give each its own name")


def _check_total(group: Group, pods: list[GivenPod], total: int) -> None:
    wrong = {pod.total_count: pod for pod in reversed(pods) if pod.total_count not in (None, total)}
    for count, pod in wrong.items():
        group.findings.refuse(
            pod.annotation(TOTAL_COUNT),
            f"is {count}, but the group has {total} pod(s); correct it on every pod, or remove it",
        )
