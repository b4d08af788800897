"""Pods beyond the reservation. Each waits, gated, for a Workload of its own to be admitted."""

from collections import Counter
from collections.abc import Iterator

from airflow_provider_kueue.kube.names import digest
from airflow_provider_kueue.kube.objects import Json
from airflow_provider_kueue.kube.pods import Pod
from airflow_provider_kueue.kube.quantities import format_quantity
from airflow_provider_kueue.kueue import well_known
from airflow_provider_kueue.kueue.pending import waiting_reason
from airflow_provider_kueue.kueue.pod_sets import MOST_PODS
from airflow_provider_kueue.kueue.well_known import is_gated, role_of
from airflow_provider_kueue.kueue.workloads import pods_ready_patch
from airflow_provider_kueue.reconcile import pod_quota
from airflow_provider_kueue.reconcile.actions import (
    CreateWorkload,
    DeleteWorkload,
    Write,
    WriteStatus,
)
from airflow_provider_kueue.reconcile.draft import Draft
from airflow_provider_kueue.state.plan import GrowthPlan
from airflow_provider_kueue.state.record import MOST_PLAIN_SEATS, Admission
from airflow_provider_kueue.state.run import RunWorkload

# In a StrictFIFO queue a pending request holds up every job behind it, so it is withdrawn after
# REQUEST_TIMEOUT seconds and made again after PAUSE.
REQUEST_TIMEOUT = 20
PAUSE = 30
_MOST_PENDING = 50
# What a packed record may grow by as its pods are stopped.
_BYTES_TO_STOP = 32 * 1024


def assign_growth_seats(draft: Draft, admission: Admission) -> None:
    record = draft.record
    _delete_evicted_pods(draft)
    waiting = {pod.uid: pod for pod in pod_quota.waiting_workers(draft)}
    for growth in draft.view.growths.values():
        pod = waiting.get(growth.grown_pod or "")
        if pod and growth.admitted:
            pod_quota.take_seat(draft, pod, growth)
            draft.add_event(
                "note", f"Kueue granted quota for one more {role_of(pod)} pod, {pod.name}"
            )
        elif (
            pod
            and not growth.has_quota
            and draft.clock.reached(growth.created_at + REQUEST_TIMEOUT)
        ):
            if not record.growth_paused_until:
                reason = waiting_reason(growth) or "it has given no reason"
                draft.add_event(
                    "note",
                    f"Kueue has no quota for more pods now, and will be asked again: {reason}",
                )
            if draft.clock.reached(record.growth_paused_until):
                record.growth_paused_until = draft.clock.now + PAUSE
    _move_into_reservation(draft, admission)


def request_growth(draft: Draft) -> Iterator[Write]:
    """Ask for quota for the pods that wait, and keep Kueue told of those that have it."""
    view, record = draft.view, draft.record
    for uid, seat in record.seats.items():
        growth, pod = view.growths.get(seat.growth or ""), view.pods.get(uid)
        if (
            growth
            and pod
            and pod.ready
            and (status := pods_ready_patch(growth, True, draft.clock.now))
        ):
            yield WriteStatus(growth, status)
    pending = [growth for growth in view.growths.values() if not growth.has_quota]
    if not draft.clock.reached(record.growth_paused_until):
        yield from (DeleteWorkload(growth) for growth in pending if _is_needed(draft, growth))
        return
    asked = {growth.grown_pod for growth in view.growths.values()}
    sizes = Counter(seat.role for seat in record.seats.values())
    room = min(_MOST_PENDING, _room_in_record(draft)) - len(pending)
    for pod in pod_quota.waiting_workers(draft):
        role = role_of(pod)
        plan = draft.plan.roles[role].growth
        sizes[role] += 1
        if not plan or pod.uid in asked or not is_gated(pod):
            continue
        if room > 0 and (plan.max_count is None or sizes[role] <= plan.max_count):
            room -= 1
            yield CreateWorkload(_growth_workload(draft.workload, role, plan, pod))


def delete_unneeded_growth(draft: Draft) -> Iterator[Write]:
    for growth in draft.view.growths.values():
        if not _is_needed(draft, growth):
            yield DeleteWorkload(growth)


def _room_in_record(draft: Draft) -> int:
    """For how many more seats. Pods with long random names fill it before there are MOST_PODS."""
    record, workload = draft.record, draft.workload
    spare = workload.room_for(well_known.RECORD) - len(workload.annotations[well_known.RECORD])
    if len(record.seats) > MOST_PLAIN_SEATS and spare < _BYTES_TO_STOP:
        return 0
    most = MOST_PODS if draft.plan.reads_all_records else MOST_PLAIN_SEATS
    return most - len(record.seats) - len(record.members)


def _is_needed(draft: Draft, growth: RunWorkload) -> bool:
    seat = draft.record.seats.get(growth.grown_pod or "")
    if seat and seat.growth != growth.uid:
        return False
    return not draft.clock.stopped(draft.view.pods.get(growth.grown_pod or ""))


def _delete_evicted_pods(draft: Draft) -> None:
    """An evicted growth Workload takes only its own pod with it. The driver may create another."""
    view, record = draft.view, draft.record
    reasons = {
        growth.grown_pod: f"{eviction.reason}: {eviction.message}"
        for growth in view.growths.values()
        if (eviction := growth.holding("Evicted")) and _is_needed(draft, growth)
    }
    for uid, seat in record.seats.items():
        growth = view.growths.get(seat.growth or "")
        if seat.growth and not seat.ended_at and not (growth and growth.admitted):
            reasons.setdefault(uid, "its Workload is no longer admitted")
    dismissed = set(record.dismissed)
    for grown, reason in reasons.items():
        if grown and grown not in dismissed:
            draft.delete_pod(grown)
            name = view.pods[grown].name
            draft.add_event("warning", f"Deleting {name}. The job continues without it. {reason}")


def _move_into_reservation(draft: Draft, admission: Admission) -> None:
    """A pod on extra quota takes a reserved seat that has come free, if that is the same quota."""
    record, free = draft.record, pod_quota.free_seats(draft, admission)
    for uid, seat in record.seats.items():
        growth = draft.view.growths.get(seat.growth or "")
        if not growth or free[seat.role] <= 0 or seat.ended_at or uid in record.dismissed:
            continue
        ours, its = draft.workload.assignments[seat.role], growth.assignments[seat.role]
        tied_to_nodes = its.has_topology or growth.status.get("admissionChecks")
        fits = pod_quota.fits(draft.view.pods[uid], draft.workload)
        if fits and ours.flavors == its.flavors and not tied_to_nodes:
            free[seat.role] -= 1
            record.seats[uid] = seat.model_copy(update={"growth": None})


def _growth_workload(root: RunWorkload, role: str, growth: GrowthPlan, pod: Pod) -> Json:
    """Asks for quota for one more pod of the role, whatever that pod's size."""
    inherited = (
        "queueName",
        "priority",
        "priorityClassRef",
        "priorityClassName",
        "priorityClassSource",
    )
    fields = {key: root.spec[key] for key in inherited if key in root.spec}
    if growth.priority:
        fields |= growth.priority.fields(root.api_version)
    one_pod = {key: value for key, value in root.pod_set(role).items() if key != "minCount"}
    reserved = root.assignments[role].pod_requests
    if any(amount != reserved.get(name) for name, amount in pod.requests.items()):
        one_pod["template"] = _sized_like(pod, one_pod["template"])
    labels = {key: it for key, it in root.labels.items() if not well_known.is_reserved(key)}
    provisioning = well_known.PROVISIONING_PREFIX
    metadata = {
        "name": f"{root.name}-{digest(pod.uid, length=10)}",
        "namespace": root.namespace,
        "labels": labels | {well_known.RUN: root.run, well_known.GROWTH_FOR: pod.uid},
        "annotations": {k: it for k, it in root.annotations.items() if k.startswith(provisioning)},
        "ownerReferences": [root.owner_reference()],
    }
    spec = fields | {"podSets": [one_pod | {"count": 1}]}
    return {"apiVersion": root.api_version, "kind": "Workload", "metadata": metadata, "spec": spec}


def _sized_like(pod: Pod, template: Json) -> Json:
    """The template with one container, which requests all that the pod does."""
    # The pod's requests include whatever these would add.
    counted = ("initContainers", "overhead", "runtimeClassName", "resources")
    spec = {key: value for key, value in template["spec"].items() if key not in counted}
    amounts = {name: format_quantity(name, amount) for name, amount in pod.requests.items()}
    container = spec["containers"][0]
    resources = (container.get("resources") or {}) | {"requests": amounts, "limits": amounts}
    return template | {"spec": spec | {"containers": [container | {"resources": resources}]}}
