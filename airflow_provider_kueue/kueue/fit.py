"""Whether pod sets fit a ClusterQueue, and by how much they don't.

It only explains. Kueue alone decides, and also knows of nodes, preemption and admission checks.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

from airflow_provider_kueue.kube.objects import Json
from airflow_provider_kueue.kube.quantities import (
    Requests,
    add,
    amount,
    parse_quantity,
    pod_requests,
    resource_name,
)
from airflow_provider_kueue.kueue.quota import FlavorResource, Quota, QuotaHolder
from airflow_provider_kueue.kueue.workloads import Workload

Room = Callable[[FlavorResource], Decimal]
Amounts = Mapping[tuple[str, str], int]
"""By flavor and resource, in thousandths: exact, and quick to add many times."""
Options = Sequence[Sequence[Amounts]]
"""For each pod set and resource group, what it would take of each flavor that suits it."""

_POD_SET = re.compile(r"couldn't assign flavors to pod set (\S+): ")
_SHORT = re.compile(
    r"insufficient (?:unused )?quota for (?P<resource>\S+) in flavor (?P<flavor>\S+), "
    r"(?:(?P<more>\S+) more needed|[^,]*maximum capacity \((?:\S+ > )?(?P<capacity>[^)\s]+)\))"
)
_NONE = Decimal(0)


@dataclass(frozen=True)
class Demand:
    """The least that one pod set can start with."""

    pod_set: Json
    requests: Requests

    @classmethod
    def of(cls, pod_set: Json, summed: Mapping[str, str] | None = None) -> "Demand":
        """`summed` is Kueue's own total, which has the defaults and overheads that it adds."""
        each = pod_requests(pod_set["template"]["spec"])
        if summed and pod_set["count"]:
            each = {name: parse_quantity(it) / pod_set["count"] for name, it in summed.items()}
        count = pod_set.get("minCount") or pod_set["count"]
        totals = {name: amount * count for name, amount in (each | {"pods": Decimal(1)}).items()}
        return cls(pod_set, {name: amount for name, amount in totals.items() if amount})


@dataclass(frozen=True)
class Shortfall:
    key: FlavorResource
    needed: Decimal
    """By all the pod sets that may take the flavor."""
    room: Decimal


def uncovered(demands: Sequence[Demand], queue: QuotaHolder) -> Iterator[str]:
    """Kueue never admits these, unless it is configured to ignore or transform the resource."""
    covered = {"pods", *(key.resource for key in queue.flavor_resources)}
    for demand in demands:
        role = demand.pod_set["name"]
        for resource in sorted(demand.requests.keys() - covered):
            yield f"{role} requests {resource}, which ClusterQueue {queue.name} does not cover"


def mismatches(
    demands: Sequence[Demand], queue: QuotaHolder, flavors: Mapping[str, Json]
) -> Iterator[str]:
    """The pod sets that suit no flavor, whatever its quota. `flavors` holds their specs."""
    for demand in demands:
        role = demand.pod_set["name"]
        for group in queue.groups:
            objections = [
                _objection(demand, each["name"], flavors.get(each["name"], {}))
                for each in group["flavors"]
            ]
            if _share(demand, group) and all(objections):
                yield f"{role} suits no flavor: {'; '.join(objections)}"


def shortfalls(
    demands: Sequence[Demand], queue: QuotaHolder, flavors: Mapping[str, Json], room: Room
) -> Iterator[Shortfall]:
    """Nothing if the pod sets fit, each taking the first flavor with room, as in Kueue."""
    for group in queue.groups:
        shares: dict[str, dict[int, Requests]] = {
            each["name"]: {
                index: _share(demand, group)
                for index, demand in enumerate(demands)
                if not _objection(demand, each["name"], flavors.get(each["name"], {}))
            }
            for each in group["flavors"]
        }
        left_out = _left_out(len(demands), shares, room)
        for flavor, takers in shares.items():
            for resource, needed in add(*takers.values()).items():
                key = FlavorResource(flavor, resource)
                if left_out & takers.keys() and needed > room(key):
                    yield Shortfall(key, needed, room(key))


def _left_out(count: int, shares: Mapping[str, Mapping[int, Requests]], room: Room) -> set[int]:
    taken: dict[str, Requests] = {}
    left_out = set()
    for index in range(count):
        for flavor in (name for name, takers in shares.items() if index in takers):
            total = add(taken.get(flavor, {}), shares[flavor][index])
            if all(amount <= room(FlavorResource(flavor, name)) for name, amount in total.items()):
                taken[flavor] = total
                break
        else:
            left_out.add(index)
    return left_out


def _share(demand: Demand, group: Json) -> Requests:
    return {name: it for name, it in demand.requests.items() if name in group["coveredResources"]}


def _objection(demand: Demand, name: str, flavor: Json) -> str:
    spec, labels = demand.pod_set["template"]["spec"], flavor.get("nodeLabels") or {}
    tolerations = [*(spec.get("tolerations") or ()), *(flavor.get("tolerations") or ())]
    for taint in flavor.get("nodeTaints") or ():
        if taint["effect"] != "PreferNoSchedule" and not _is_tolerated(taint, tolerations):
            return f"it doesn't tolerate the taint {taint['key']} of {name}"
    for key, value in (spec.get("nodeSelector") or {}).items():
        if labels.get(key, value) != value:
            return f"it selects {key}={value}, and {name} has {key}={labels[key]}"
    if not _has_affinity(spec, labels):
        return f"its node affinity rules out {name}"
    if demand.pod_set.get("topologyRequest") and not flavor.get("topologyName"):
        return f"it asks for a topology, and {name} has none"
    return ""


def _is_tolerated(taint: Json, tolerations: Sequence[Json]) -> bool:
    return any(
        each.get("key", "") in ("", taint["key"])
        and each.get("effect", "") in ("", taint["effect"])
        and (each.get("operator") == "Exists" or each.get("value", "") == taint.get("value", ""))
        for each in tolerations
    )


def _has_affinity(spec: Json, labels: Mapping[str, str]) -> bool:
    """Keys that the flavor doesn't set are left to the scheduler."""
    affinity = (spec.get("affinity") or {}).get("nodeAffinity") or {}
    required = affinity.get("requiredDuringSchedulingIgnoredDuringExecution") or {}

    def allows(rule: Json) -> bool:
        listed = labels[rule["key"]] in (rule.get("values") or ())
        outcomes = {"In": listed, "NotIn": not listed, "DoesNotExist": False}
        return outcomes.get(rule["operator"], True)

    return any(
        all(allows(rule) for rule in term.get("matchExpressions") or () if rule["key"] in labels)
        for term in required.get("nodeSelectorTerms") or [{}]
    )


@dataclass(frozen=True)
class Lack:
    """Too little of one resource in one flavor. An amount that is None is not known."""

    key: FlavorResource
    needed: Decimal
    free: Decimal | None = None
    capacity: Decimal | None = None
    """What would be free if nothing else ran."""
    role: str | None = None
    """Set where the amounts are of one pod set, and not of the whole Workload."""


def demands_of(workload: Workload, *, least: bool = True) -> list[Demand]:
    sums = {it["name"]: it.get("resources") for it in workload.status.get("resourceRequests") or ()}
    pod_sets = (each if least else each | {"minCount": None} for each in workload.pod_sets())
    return [Demand.of(each, sums.get(each["name"])) for each in pod_sets]


def lacks_in_message(workload: Workload, message: str, sole_flavors: Collection[str]) -> list[Lack]:
    """Kueue reports what one pod set lacks once the earlier ones have taken their share.

    They took it from the same flavor if that is alone in its resource group, so for one of the
    `sole_flavors` the figures can be given for the whole Workload.
    """
    least, full = demands_of(workload), demands_of(workload, least=False)
    order = {demand.pod_set["name"]: index for index, demand in enumerate(full)}
    lacks: dict[tuple[FlavorResource, str | None], Lack] = {}
    _, *parts = _POD_SET.split(message)
    for role, reasons in zip(parts[::2], parts[1::2], strict=True):
        for short in _SHORT.finditer(reasons) if role in order else ():
            key, index = FlavorResource(short["flavor"], short["resource"]), order[role]
            whole = len(full) == 1 or key.flavor in sole_flavors
            needed = _total(least if whole else [least[index]], key)
            counted = _total(full[0 if whole else index : index + 1], key)
            free = max(_NONE, counted - parse_quantity(short["more"])) if short["more"] else None
            capacity = None if short["more"] else parse_quantity(short["capacity"])
            if needed > (free or capacity or _NONE):
                lack = Lack(key, needed, free, capacity, None if whole else role)
                lacks.setdefault((key, lack.role), lack)
    return list(lacks.values())


def lacks_in_quota(workload: Workload, quota: Quota) -> list[Lack]:
    """Nothing if more quota would not help."""
    demands, queue = demands_of(workload), quota.holder
    if not quota.knows_its_room or any(mismatches(demands, queue, quota.flavors)):
        return []
    return [
        Lack(each.key, each.needed, each.room, queue.capacity(each.key))
        for each in shortfalls(demands, queue, quota.flavors, queue.free)
    ]


def never_fits(workload: Workload, quota: Quota, beside: Workload | None = None) -> bool:
    """Whether the Workload is too large even for an idle queue, or suits none of its flavors.

    `beside` is a Workload of the same queue that keeps its quota for as long as this one waits.

    In doubt it is not. Pod sets are added up only where they have no choice of flavor, and a quota
    of zero is how admins pause a queue.
    """
    demands, queue = [*(demands_of(beside) if beside else ()), *demands_of(workload)], quota.holder
    if quota.flavors.keys() != set(queue.flavor_names):
        return False
    if any(mismatches(demands, queue, quota.flavors)):
        return True

    def too_large() -> Iterator[bool]:
        for some in (demands, *([each] for each in demands)):
            found = list(shortfalls(some, queue, quota.flavors, queue.capacity))
            if some is demands:
                found = [each for each in found if each.key.flavor in queue.sole_flavors]
            yield bool(found) and all(each.room for each in found)

    return quota.knows_its_room and any(too_large())


def options_of(workload: Workload, quota: Quota) -> Options:
    return [
        [
            {(name, resource): _thousandths(it) for resource, it in share.items()}
            for name in (flavor["name"] for flavor in group["flavors"])
            if not _objection(demand, name, quota.flavors.get(name, {}))
        ]
        for demand in demands_of(workload)
        for group in quota.holder.groups
        if (share := _share(demand, group))
    ]


def reserved_by(workload: Workload) -> Amounts:
    """Less the quota of the pods that it has reclaimed."""
    reclaimed, amounts = workload.reclaimed, Counter[tuple[str, str]]()
    for each in workload.status["admission"]["podSetAssignments"]:
        count = each.get("count") or 1
        share = Decimal(count - reclaimed.get(each["name"], 0)) / count
        for resource, flavor in (each.get("flavors") or {}).items():
            total = parse_quantity((each.get("resourceUsage") or {}).get(resource, 0))
            amounts[flavor, resource] += _thousandths(total * share)
    return amounts


def room_in(queue: QuotaHolder, room: Room) -> Amounts:
    return {(key.flavor, key.resource): _thousandths(room(key)) for key in queue.flavor_resources}


def _thousandths(amount: Decimal) -> int:
    return round(amount * 1000)


def _total(demands: list[Demand], key: FlavorResource) -> Decimal:
    return sum((demand.requests.get(key.resource, _NONE) for demand in demands), _NONE)


def describe_lacks(lacks: Iterable[Lack]) -> str:
    """Such as "needs 2 CPU, 1 free in flavor spot"."""
    return "; ".join(map(_describe_lack, lacks))


def _describe_lack(lack: Lack) -> str:
    resource, room = lack.key.resource, []
    if lack.free is not None:
        room.append(f"{amount(resource, lack.free)} free")
    if lack.capacity is not None and lack.needed > lack.capacity:
        room.append(f"{amount(resource, lack.capacity)} at most")
    needs = f"{lack.role or ''} needs {amount(resource, lack.needed)} {resource_name(resource)}"
    return f"{needs.lstrip()}, {' and '.join(room)} in flavor {lack.key.flavor}"
