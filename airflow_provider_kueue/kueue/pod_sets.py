"""From roles to a Workload's pod sets, and the checks that Kueue would otherwise make later."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal

from airflow_provider_kueue.kube.names import (
    is_dns_label,
    is_dns_subdomain,
    is_label_value,
    namespace_problem,
)
from airflow_provider_kueue.kube.objects import Json
from airflow_provider_kueue.kube.quantities import format_quantity, pod_requests, requested
from airflow_provider_kueue.kueue.roles import Role, RunSpec, SpecError
from airflow_provider_kueue.kueue.workloads import GROUP

# As of Kueue 0.19. An earlier release allows fewer, and its schema refuses the rest.
MOST_POD_SETS = 18
# The record has an entry for each, and must fit in the 256 KiB that annotations may take.
MOST_PODS = 4096

_CONTAINERS = ("initContainers", "containers")

_REFERENCE = re.compile(r"\$\$|\$\(([^)]*)\)")


@dataclass(frozen=True)
class Priority:
    """Kueue resolves nothing itself: a Workload must carry both the class and its value."""

    value: int = 0
    name: str | None = None
    of_pods: bool = False
    """The class is a PriorityClass rather than a WorkloadPriorityClass."""

    def fields(self, api_version: str) -> Json:
        if self.name is None:
            return {"priority": self.value}
        group, kind = (
            ("scheduling.k8s.io", "PriorityClass")
            if self.of_pods
            else (GROUP, "WorkloadPriorityClass")
        )
        if api_version.endswith("v1beta1"):
            source = f"{group}/{kind.lower()}"
            return {
                "priority": self.value,
                "priorityClassName": self.name,
                "priorityClassSource": source,
            }
        reference = {"group": group, "kind": kind, "name": self.name}
        return {"priority": self.value, "priorityClassRef": reference}


def pod_set(role: Role, template: Json, admitted: Sequence[Json] = ()) -> Json:
    """`admitted` has the specs of the role's pods as the API server returned them."""
    spec = with_injected_requests(without_repeats(template["spec"]), admitted)
    for key in ("containers", "initContainers"):
        if spec.get(key):
            spec[key] = [_with_requests(container) for container in spec[key]]
    result = {"name": role.name, "count": role.count, "template": template | {"spec": spec}}
    if role.min_count is not None and role.min_count < role.count:
        result["minCount"] = role.min_count
    if role.topology:
        result["topologyRequest"] = role.topology.model_dump(exclude_defaults=True)
    return result


def _with_requests(container: Json) -> Json:
    """The API server fills missing requests from limits before any LimitRange; Kueue, after."""
    requests = requested(container.get("resources"))
    if not requests:
        return container
    return container | {"resources": container["resources"] | {"requests": requests}}


def check(spec: RunSpec) -> None:
    if problems := list(_problems(spec)):
        raise SpecError(*problems)


def _problems(spec: RunSpec) -> Iterator[str]:
    if problem := namespace_problem(spec.namespace):
        yield f"namespace: {problem}"
    if not (is_dns_subdomain(spec.queue_name) and is_label_value(spec.queue_name)):
        yield f"queue_name: {spec.queue_name!r} is not a LocalQueue's name, such as analytics"
    growth_classes = (role.growth.priority_class for role in spec.roles if role.growth)
    for name in (spec.priority_class, *growth_classes):
        if name is not None and not is_dns_subdomain(name):
            yield f"priority_class: {name!r} is not a WorkloadPriorityClass's name, such as nightly"
    names = [role.name for role in spec.roles]
    if len(names) > MOST_POD_SETS:
        yield (
            f"roles: there are {len(names)}, but a Workload has at most {MOST_POD_SETS} pod sets. "
            "Give pods that are alike one role"
        )
    # A pod that we create has two entries.
    if (size := sum(role.count * (1 if role.generated else 2) for role in spec.roles)) > MOST_PODS:
        yield (
            f"roles: a run holds {MOST_PODS} pods at most, counting twice those that no driver "
            f"generates, and this one comes to {size}. Use fewer and larger pods"
        )
    if sum(role.min_count is not None for role in spec.roles) > 1:
        yield "roles: Kueue admits only one role partially. Give a minimum to just one"
    for role in spec.roles:
        if not is_dns_label(role.name):
            yield f"roles: {role.name!r} must be lower-case letters, digits and dashes, up to 63"
        if role.min_count is not None and not 1 <= role.min_count <= role.count:
            yield f"{role.name}: the minimum is {role.min_count}; make it 1 to {role.count}"
        if role.growth and role.topology and role.topology.required:
            yield (
                f"{role.name}: pods added later can't be held to a required topology. "
                "Make it preferred, or reserve the maximum up front"
            )
    for name in {name for name in names if names.count(name) > 1}:
        yield f"roles: two are named {name}. Rename one"


def with_injected_requests(declared: Json, admitted: Sequence[Json]) -> Json:
    """The declared pod spec, changed to request as much as each spec that the server returned.

    What webhooks added becomes the `overhead`, which Kueue counts. Their containers stay out, so
    that a new pod made from the pod set gets them only once.
    """
    if not admitted:
        return declared
    spec = without_overhead(declared)
    for field in _CONTAINERS:
        if spec.get(field):
            returned = {each["name"]: each for each in admitted[0].get(field) or ()}
            spec[field] = [_with_defaults(it, returned.get(it["name"], {})) for it in spec[field]]
    own = pod_requests(spec)
    added: dict[str, Decimal] = {}
    for pod in admitted:
        for name, amount in pod_requests(pod).items():
            added[name] = max(added.get(name, Decimal(0)), amount - own.get(name, 0))
    overhead = {name: format_quantity(name, added[name]) for name in sorted(added) if added[name]}
    return spec | {"overhead": overhead} if overhead else spec


def without_overhead(spec: Json) -> Json:
    """The API server sets a pod's overhead from its RuntimeClass, and refuses any other."""
    return {field: value for field, value in spec.items() if field != "overhead"}


def with_sidecars_of(spec: Json, declared: Json, admitted: Json) -> Json:
    """The spec, with the containers that were injected into another pod."""
    spec = dict(spec)
    for field in _CONTAINERS:
        own = spec.get(field) or []
        known = {each["name"] for each in (*own, *(declared.get(field) or ()))}
        spec[field] = own + [it for it in admitted.get(field) or () if it["name"] not in known]
    return spec


def _with_defaults(container: Json, admitted: Json) -> Json:
    """Kueue fills missing requests from a LimitRange, so as overhead they would count twice."""
    resources, given = container.get("resources") or {}, admitted.get("resources") or {}
    missing = requested(given).keys() - requested(resources).keys()
    for part in ("requests", "limits"):
        if defaults := {key: it for key, it in (given.get(part) or {}).items() if key in missing}:
            resources = resources | {part: (resources.get(part) or {}) | defaults}
    return container | {"resources": resources} if missing else container


def without_repeats(spec: Json) -> Json:
    """The same pod spec, with one entry for each variable, port, host alias and pull secret.

    A pod may repeat these, but a Workload's schema refuses that.
    """
    spec = dict(spec)
    for field in ("initContainers", "containers"):
        if spec.get(field):
            spec[field] = [_container_without_repeats(each) for each in spec[field]]
    if aliases := spec.get("hostAliases"):
        spec["hostAliases"] = _host_aliases(aliases)
    if secrets := spec.get("imagePullSecrets"):
        spec["imagePullSecrets"] = list({each.get("name"): each for each in secrets}.values())
    return spec


def _container_without_repeats(container: Json) -> Json:
    rules = {"env": _variables, "ports": _ports}
    return container | {key: rules[key](container[key]) for key in rules if container.get(key)}


def _variables(env: Sequence[Json]) -> list[Json]:
    """The last entry of a name wins. An earlier one stays, under another name, only if a later
    value refers to it, as in `PATH=$(PATH):/opt/bin`."""
    last = {each.get("name"): index for index, each in enumerate(env)}
    current: dict[str, str] = {}
    needed = set(last)

    def redirect(reference: re.Match[str]) -> str:
        if reference[1] not in current:
            return reference[0]
        needed.add(current[reference[1]])
        return f"$({current[reference[1]]})"

    entries = []
    for index, entry in enumerate(env):
        if entry.get("value"):
            entry = entry | {"value": _REFERENCE.sub(redirect, entry["value"])}
        name = entry["name"]
        current[name] = name if last[name] == index else f"{name}_OVERRIDDEN_{index}"
        entries.append(entry | {"name": current[name]})
    return [each for each in entries if each["name"] in needed]


def _ports(ports: Sequence[Json]) -> list[Json]:
    """Entries that disagree, such as two names for one port, are left for the server to refuse."""
    result: list[Json] = []
    for port in ports:
        for index, known in enumerate(result):
            same_protocol = known.get("protocol", "TCP") == port.get("protocol", "TCP")
            if same_protocol and known | port == port | known:
                result[index] = known | port
                break
        else:
            result.append(port)
    return result


def _host_aliases(aliases: Sequence[Json]) -> list[Json]:
    names: dict[str, list[str]] = {}
    for alias in aliases:
        names.setdefault(alias["ip"], []).extend(alias.get("hostnames") or ())
    return [{"ip": ip, "hostnames": list(dict.fromkeys(each))} for ip, each in names.items()]
