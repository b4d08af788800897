"""Which pods get a seat, and so are ungated. This is what keeps a job inside its quota.

A generated pod, such as an executor, stays gated while its role has no free seat, while it waits
for a growth Workload, or while no runner is reconciling its run.
"""

from collections import Counter

from airflow_provider_kueue.kube.pods import Pod
from airflow_provider_kueue.kube.quantities import describe_requests
from airflow_provider_kueue.kueue import well_known
from airflow_provider_kueue.kueue.placement import Placement, PlacementConflictError, place
from airflow_provider_kueue.kueue.well_known import is_gated, role_of
from airflow_provider_kueue.reconcile.draft import Draft, failed
from airflow_provider_kueue.state.record import Admission, Seat
from airflow_provider_kueue.state.run import RunWorkload


def free_seats(draft: Draft, admission: Admission) -> Counter[str]:
    """By role, in the run's own Workload."""
    free = Counter(admission.counts)
    free.subtract(seat.role for seat in draft.record.seats.values() if not seat.growth)
    free.subtract(reclaimed(draft))
    return free


def reclaimed(draft: Draft) -> Counter[str]:
    """By role, the members that have succeeded and stopped. Their quota is never needed again."""
    members, seats = draft.record.members, draft.record.seats
    return Counter(each.role for each in members if each.succeeded and each.uid not in seats)


def assign_seats(draft: Draft, admission: Admission) -> None:
    record, free = draft.record, free_seats(draft, admission)
    for pod in draft.member_pods():
        if pod and pod.uid not in record.seats and free[role_of(pod)] > 0:
            free[role_of(pod)] -= 1
            take_seat(draft, pod, draft.workload)
    # A seat whose pod is stopping comes free soon: the pod that waits for it is not surplus.
    leaving = Counter(
        each.role for each in record.seats.values() if each.ended_at and not each.growth
    )
    # A pod that came without the gate is running already, so it has the first claim.
    for pod in sorted(waiting_workers(draft), key=is_gated):
        role = _check_role(draft, pod)
        if draft.plan.roles[role].growth and is_gated(pod) and not fits(pod, draft.workload):
            _note_larger(draft, pod)
        elif free[role] > 0:
            free[role] -= 1
            take_seat(draft, pod, draft.workload)
        elif not is_gated(pod):
            draft.delete_pod(pod.uid)
            draft.add_event(
                "warning", f"Deleting {pod.name}: it has neither the gate nor any quota"
            )
        elif draft.plan.roles[role].growth:
            continue
        elif leaving[role] > 0:
            leaving[role] -= 1
        else:
            _handle_surplus(draft, pod, admission.counts[role])


def waiting_workers(draft: Draft) -> list[Pod]:
    """Generated pods without a seat, oldest first."""
    pods = draft.unaccounted_pods()
    return [pod for pod in pods if well_known.INDEX not in pod.labels and pod.deleted_by is None]


def delete_stray_pods(draft: Draft) -> None:
    """A runner that lags can create a member's pod after the run has moved on."""
    for pod in draft.unaccounted_pods():
        if well_known.INDEX in pod.labels:
            draft.delete_pod(pod.uid)


def take_seat(draft: Draft, pod: Pod, workload: RunWorkload) -> None:
    role = role_of(pod)
    _check_size(pod, workload)
    growth = workload.uid if workload.grown_pod else None
    if well_known.GATE not in pod.gates:
        draft.add_event(
            "warning",
            f"{pod.name} came without the scheduling gate {well_known.GATE}. It is counted, but "
            + (
                "only Kueue's webhook held it for quota"
                if is_gated(pod)
                else "it was not held for quota or placed on its flavor's nodes"
            ),
        )
    draft.record.seats[pod.uid] = Seat(
        pod=pod.name, role=role, since=draft.clock.now, growth=growth
    )
    started, plan = draft.record.tally(role).started + 1, draft.plan.roles[role]
    draft.count(role, started=started)
    if plan.generated and not plan.growth and started > workload.assignments[role].count:
        draft.add_event("note", f"The {role} pod {pod.name} replaces one that has ended")


def fits(pod: Pod, workload: RunWorkload) -> bool:
    """Whether the pod requests no more than each pod of its role is reserved."""
    assignment = workload.assignments[role_of(pod)]
    # With a count of zero Kueue reports no usage, so its additions to the template are unknown.
    return not assignment.count or all(
        amount <= assignment.pod_requests.get(name, 0) for name, amount in pod.requests.items()
    )


def _check_size(pod: Pod, workload: RunWorkload) -> None:
    if not fits(pod, workload):
        raise failed(
            "spec",
            "PodExceedsReservation",
            f"{_sizes(pod, workload)}. Set its size in the task rather than in application code",
        )


def _note_larger(draft: Draft, pod: Pod) -> None:
    if not draft.record.tally(role_of(pod)).has_larger:
        draft.count(role_of(pod), has_larger=True)
        sizes = _sizes(pod, draft.workload)
        draft.add_event("warning", f"{sizes}. Each larger pod waits for quota of its own")


def _sizes(pod: Pod, workload: RunWorkload) -> str:
    reserved = workload.assignments[role_of(pod)].pod_requests
    return (
        f"The {role_of(pod)} pod {pod.name} requests {describe_requests(pod.requests)}, "
        f"but each is reserved {describe_requests(reserved)}"
    )


def placement_of(draft: Draft, pod: Pod, workload: RunWorkload) -> Placement:
    role = role_of(pod)
    try:
        return place(pod, workload, role, draft.flavors(workload, role))
    except PlacementConflictError as conflict:
        message = f"The {role} pod {pod.name} can't be placed: {conflict}. Remove it from the job"
        raise failed("spec", "PlacementConflict", message) from None


def _check_role(draft: Draft, pod: Pod) -> str:
    generated = [name for name, role in draft.plan.roles.items() if role.generated]
    if role_of(pod) not in generated:
        raise failed(
            "spec",
            "UnknownRole",
            f"Pod {pod.name} has the role {role_of(pod)!r}, but the run's worker roles are: "
            f"{', '.join(generated) or 'none'}. Set its {well_known.ROLE} label to one of them",
        )
    return role_of(pod)


def _handle_surplus(draft: Draft, pod: Pod, count: int) -> None:
    role = role_of(pod)
    if draft.plan.roles[role].surplus == "delete":
        draft.delete_pod(pod.uid)
        draft.add_event("warning", f"Deleting {pod.name}: the {role} role has only {count} pod(s)")
    elif not draft.record.tally(role).has_surplus:
        draft.count(role, has_surplus=True)
        draft.add_event(
            "warning",
            f"The driver asks for more than the {count} {role} pod(s) reserved. The surplus stays "
            "gated. To get more, raise the count in the task rather than in application code",
        )
