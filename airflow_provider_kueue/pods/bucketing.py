"""Sorts a fixed group's pods into roles. As in Kueue, pods of one shape share a pod set."""

import json
import re
from string import digits

from airflow_provider_kueue.inputs.pod_templates import shape_of
from airflow_provider_kueue.kube.names import is_dns_label, slug
from airflow_provider_kueue.kueue import marks
from airflow_provider_kueue.pods.group import GivenRole, Group, main_container
from airflow_provider_kueue.pods.membership import GivenPod

# Leaves room in a DNS label for a suffix that makes the name distinct, and for an index.
_LONGEST_NAME = 50


def roles_by_shape(group: Group, pods: list[GivenPod]) -> list[GivenRole]:
    buckets: dict[tuple[object, ...], list[GivenPod]] = {}
    for pod in pods:
        key = (pod.role,) if pod.role else (_likeness(pod), pod.name == group.lead)
        buckets.setdefault(key, []).append(pod)
    taken = [pod.role for pod in pods if pod.role]
    roles = []
    for alike in buckets.values():
        taken.append(alike[0].role or _distinct(_common_name(alike), taken))
        roles.append(role_of_pods(group, taken[-1], alike))
    return roles


def role_of_pods(group: Group, name: str, pods: list[GivenPod]) -> GivenRole:
    """Each pod keeps its own manifest, and has that manifest's name as its host name."""
    first = pods[0]
    if odd := next((pod for pod in pods if _likeness(pod) != _likeness(first)), None):
        group.findings.refuse(
            odd.path,
            f"has the role {name}, but differs from {first.name or first.path} in its images, "
            f"resources or placement; give it another {marks.ROLE}",
        )
    for pod in pods:
        pod.role = name
        if is_dns_label(pod.name):
            pod.template["spec"].setdefault("hostname", pod.name)
    return GivenRole(
        name=name,
        path=first.path,
        count=len(pods),
        templates=[pod.template for pod in pods],
        replacements=None if first.retriable else 0,
        topology=first.topology,
    )


def could_clash(name: str, other: str) -> bool:
    """Whether pods of two roles might get one name, as they do from `worker` and `worker-1`."""
    shorter, longer = sorted((name, other), key=len)
    return re.fullmatch(re.escape(shorter) + r"(-\d+)?(-r\d+)?", longer) is not None


def _likeness(pod: GivenPod) -> str:
    """All that the pods of one role must have in common."""
    template = pod.template
    gates = template["spec"].get("schedulingGates")
    traits = [shape_of(template), gates, main_container(template), pod.topology, pod.retriable]
    return json.dumps(traits, sort_keys=True, default=repr)


def _common_name(pods: list[GivenPod]) -> str:
    """`worker` for `worker-0` and `worker-1`."""
    stems = {pod.name.rstrip(digits) if len(pods) > 1 else pod.name for pod in pods}
    stem = stems.pop()
    return slug(stem, _LONGEST_NAME) if stem and not stems else "pod"


def _distinct(name: str, taken: list[str]) -> str:
    candidates = (name, *(f"{name}-set{number}" for number in range(2, len(taken) + 3)))
    return next(each for each in candidates if not any(could_clash(each, t) for t in taken))
