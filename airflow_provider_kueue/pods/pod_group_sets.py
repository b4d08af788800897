"""Reads a driver's `pod-group-sets` annotation: the roles of its group, as a list of pod sets."""

import re
from contextlib import suppress
from typing import Any

from airflow_provider_kueue.inputs.documents import read_documents
from airflow_provider_kueue.inputs.findings import child, closest
from airflow_provider_kueue.inputs.models import Arguments, Number, Text, validated
from airflow_provider_kueue.inputs.pod_templates import read_pod_template, shape_of
from airflow_provider_kueue.inputs.scalars import is_unset, to_count, to_text
from airflow_provider_kueue.kube.objects import Json
from airflow_provider_kueue.kueue import marks
from airflow_provider_kueue.kueue.roles import Topology
from airflow_provider_kueue.pods.bucketing import role_of_pods
from airflow_provider_kueue.pods.group import GivenRole, Group
from airflow_provider_kueue.pods.membership import SETS, GivenPod

_DRIVER = "driver"
_EXPECTED = "expected a list of pod sets, such as [{name: worker, count: 2}]"


class _PodSet(Arguments):
    name: Text = ""
    count: Number = 1
    template: Any = None
    topologyRequest: Topology | None = None  # noqa: N815 (Kueue's spelling)


def roles_from_sets(group: Group, driver: GivenPod, pods: list[GivenPod]) -> list[GivenRole]:
    """A set whose pods are among the manifests is created; the driver generates any other."""
    declared = _declared_roles(group, driver)
    group.findings.raise_problems()
    driver.role = driver.role or _drivers_set(declared)
    names = [role.name for role in declared]
    if driver.role not in names:  # The annotation may list only the roles that are to come.
        declared.insert(0, GivenRole(name=driver.role, path=driver.path, templates=[]))
    for pod in pods:
        if pod is not driver and pod.role not in (*names, driver.role):
            group.findings.refuse(pod.path, _unknown_role(pod.role, names))
    group.lead = group.lead or driver.role
    return [
        _filled(group, role, [pod for pod in pods if pod.role == role.name], driver)
        for role in declared
    ]


def _declared_roles(group: Group, driver: GivenPod) -> list[GivenRole]:
    path = driver.annotation(SETS)
    with group.findings.at(path):
        documents = _parse(driver.sets or "")
        if len(documents) != 1 or not isinstance(documents[0], list) or not documents[0]:
            raise ValueError(_EXPECTED)
        return [_declared(group, each, child(path, at)) for at, each in enumerate(documents[0])]
    return []


def _parse(text: str) -> list[Any]:
    try:
        return read_documents(text)
    except ValueError:
        with suppress(ValueError):
            if re.fullmatch(r"\s*\[\n.*\n\s*\]\s*", text, re.DOTALL):
                return read_documents(_without_brackets(text))
        raise


def _without_brackets(text: str) -> str:
    """The KEP's own example indents a template inside brackets, which YAML doesn't allow."""
    text = re.sub(r"(?m)^( *)\{$", r"\1-", text)
    return re.sub(r"(?m)^ *[][}],?$|,$", "", text)


def _declared(group: Group, given: object, path: str) -> GivenRole:
    if isinstance(given, dict):
        given = {key: value for key, value in given.items() if not is_unset(value)}
    pod_set = validated(_PodSet, given, path, group.findings)
    role = GivenRole(name=pod_set.name, path=path, templates=[], generated=True)
    with group.findings.at(f"{path}.count"):
        role.count = to_count(to_text(pod_set.count))
    if pod_set.template:
        place = f"{path}.template"
        if isinstance(pod_set.template, dict):
            _nest_requests(group, pod_set.template, place)
            template = read_pod_template(pod_set.template, place, group.read_file, group.findings)
            role.templates = [group.adopt(template, place, role.name)]
        else:
            group.findings.refuse(place, "expected a mapping with a spec, or nothing")
    role.topology = pod_set.topologyRequest or group.queueing.topologies.get(role.name)
    return role


def _nest_requests(group: Group, template: Json, path: str) -> None:
    """The KEP's example also puts `requests` directly in a container."""
    spec = template.get("spec")
    containers = spec.get("containers") if isinstance(spec, dict) else None
    for container in containers if isinstance(containers, list) else ():
        if isinstance(container, dict) and "requests" in container and "resources" not in container:
            container["resources"] = {"requests": container.pop("requests")}
            group.findings.warn(path, "a container's requests belong under resources; read as such")


def _drivers_set(declared: list[GivenRole]) -> str:
    """The set named `driver`, or else a first set that is one pod of the driver's own shape."""
    first = declared[0]
    is_its_own = len(declared) > 1 and first.count == 1 and not first.templates
    named = any(role.name == _DRIVER for role in declared)
    return first.name if is_its_own and not named else _DRIVER


def _unknown_role(role: str | None, names: list[str]) -> str:
    problem = f"has the unknown role {role!r}" if role else "has no role"
    meant = closest(role or "", names) or f"one of {', '.join(names)}"
    return f"{problem}; set its label {marks.ROLE} to {meant}, as in the driver's {SETS}"


def _filled(group: Group, role: GivenRole, pods: list[GivenPod], driver: GivenPod) -> GivenRole:
    if not pods:
        template = role.templates[0] if role.templates else group.adopt({}, role.path, role.name)
        # Only the shape: with the driver's command, each worker would be a driver too.
        role.templates = [template if template["spec"] else template | shape_of(driver.template)]
        return role
    if len(pods) != role.count:
        group.findings.refuse(
            f"{role.path}.count",
            f"is {role.count}, but {len(pods)} pod(s) of the role {role.name} are given; give as "
            "many as the count, or none if the driver creates them",
        )
    if role.templates:
        group.findings.warn(f"{role.path}.template", "ignored: the role's own pods are given")
    created = role_of_pods(group, role.name, pods)
    created.topology = role.topology or created.topology
    return created
