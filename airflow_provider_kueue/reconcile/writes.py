"""The writes that make the cluster match a record that is already stored."""

from collections.abc import Iterable, Iterator

from airflow_provider_kueue.kube.objects import Json
from airflow_provider_kueue.kube.pods import STOP_NOW, Pod
from airflow_provider_kueue.kueue import well_known
from airflow_provider_kueue.kueue.placement import ungating
from airflow_provider_kueue.kueue.well_known import is_gated, role_of
from airflow_provider_kueue.kueue.workloads import (
    LONGEST_CONDITION,
    finished_patch,
    pods_ready_patch,
    quota_release_patch,
    reclaimable_pods_patch,
)
from airflow_provider_kueue.reconcile import (
    growth,
    manifests,
    pod_quota,
    readiness,
    sharing,
    time_limit,
)
from airflow_provider_kueue.reconcile.actions import (
    CreatePod,
    Deactivate,
    DeletePod,
    PatchPod,
    Write,
    WriteStatus,
)
from airflow_provider_kueue.reconcile.draft import KUBELET_MARGIN, Draft
from airflow_provider_kueue.state.record import Admission, Seat, Verdict
from airflow_provider_kueue.state.run import RunWorkload


def drop_finalizers(pods: Iterable[Pod]) -> list[Write]:
    """Kueue up to 0.15 puts its finalizer on our pods, and would never take it off."""
    writes: list[Write] = []
    for pod in pods:
        if well_known.KUEUE_FINALIZER in pod.finalizers:
            others = [each for each in pod.finalizers if each != well_known.KUEUE_FINALIZER]
            writes.append(PatchPod(pod, {"metadata": {"finalizers": others}}))
    return writes


def before_verdict(draft: Draft) -> Iterator[Write]:
    record, workload, pods = draft.record, draft.workload, draft.view.pods
    leaving = dict.fromkeys([*record.dismissed, *(record.seats if record.evicting else ())])
    yield from (DeletePod(pods[uid]) for uid in leaving if pods[uid].deleted_by is None)
    yield from _delete_ended(draft)
    yield from growth.delete_unneeded_growth(draft)
    if not record.evicting:
        for member in record.members:
            if member.uid is None:
                template = workload.pod_set(member.role)["template"]
                yield CreatePod(
                    manifests.member_pod(
                        template, draft.plan, member, workload.name, workload.namespace, workload
                    )
                )
    if record.admission and not record.evicting:
        yield from _while_admitted(draft, record.admission)
    elif workload.suspending and not leaving:
        yield Deactivate(workload)
    elif workload.has_quota and workload.holding("Evicted") and not (record.evicting and leaving):
        yield WriteStatus(workload, quota_release_patch(workload, draft.clock.now))


def after_verdict(draft: Draft, verdict: Verdict) -> Iterator[Write]:
    """Stop what is left, and only then give the quota back."""
    keep = draft.plan.policy.keeps_pods(verdict.succeeded)
    live = [pod for pod in draft.view.pods.values() if not draft.clock.stopped(pod)]
    for pod in live:
        yield from _stop(draft, pod, verdict.at, keep)
    yield from growth.delete_unneeded_growth(draft)
    yield from sharing.mark_last_use(draft, verdict)
    if not live and not draft.workload.holding("Finished"):
        status = finished_patch(draft.workload, verdict.succeeded, verdict.message, draft.clock.now)
        yield WriteStatus(draft.workload, status)


def finished_with_record(draft: Draft) -> Json | None:
    """When a job has exited and no pod is left, one write stores the verdict and frees the quota.

    Only for an exit, which a runner of an earlier release works out again from the pod.
    """
    verdict, workload = draft.record.verdict, draft.workload
    if verdict is None or verdict.exit_code is None or not workload.admitted:
        return None
    # No controller comes back to a finished run, so nothing else may be left to write.
    if draft.view.growths or draft.plan.runs_on or not draft.plan.reads_all_records:
        return None
    if not all(map(draft.clock.stopped, draft.view.pods.values())):
        return None
    record = draft.record.model_dump_json()
    if len(record.encode()) > LONGEST_CONDITION:
        return None
    return finished_patch(workload, verdict.succeeded, verdict.message, draft.clock.now, record)


def _while_admitted(draft: Draft, admission: Admission) -> Iterator[Write]:
    record, workload = draft.record, draft.workload
    dismissed = set(record.dismissed)
    for uid, seat in record.seats.items():
        pod = draft.view.pods[uid]
        if uid in dismissed:
            continue
        if seat.ended_at:
            yield from _stop(draft, pod, seat.ended_at, keep=False)
        elif is_gated(pod):
            yield _ungate(draft, pod, seat, admission)
    yield from growth.request_growth(draft)
    ready = pods_ready_patch(workload, readiness.pods_are_ready(draft, admission), draft.clock.now)
    reclaimable = reclaimable_pods_patch(workload, pod_quota.reclaimed(draft))
    if ready or reclaimable:
        yield WriteStatus(workload, (ready or {}) | (reclaimable or {}))


def _ungate(draft: Draft, pod: Pod, seat: Seat, admission: Admission) -> PatchPod:
    workload = draft.view.growths[seat.growth] if seat.growth else draft.workload
    placement = pod_quota.placement_of(draft, pod, workload)
    patch = ungating(pod, placement, workload.assignments[seat.role].has_topology)
    metadata, plan, attempt = patch["metadata"], draft.plan, draft.record.attempt
    if not plan.roles[seat.role].generated:
        metadata["annotations"][well_known.ATTEMPT] = str(attempt)
        for role, count in admission.counts.items():
            metadata["annotations"][well_known.granted_count(role)] = str(count)
        if plan.id_label:
            metadata["labels"][plan.id_label] = plan.application_id(draft.workload.uid, attempt)
    metadata["ownerReferences"] = _owners(draft, pod, workload)
    patch["spec"] |= time_limit.kubelet_deadline(draft, pod)
    return PatchPod(pod, patch)


def _owners(draft: Draft, pod: Pod, workload: RunWorkload) -> list[Json]:
    """A Workload that is deleted in the foreground keeps its quota until its own pods have gone.

    It doesn't wait for a pod that still has another owner, so it takes the driver's place.
    """
    workloads = {each.uid: each.owner_reference() for each in (draft.workload, workload)}
    members = {member.uid for member in draft.record.members}
    # `kubectl drain` refuses a pod that has no controller.
    if any(owner["uid"] in members and owner.get("controller") for owner in pod.owners):
        workloads[draft.workload.uid]["controller"] = True
    others = [owner for owner in pod.owners if owner["uid"] not in members | workloads.keys()]
    return [*others, *workloads.values()]


def _delete_ended(draft: Draft) -> Iterator[Write]:
    """Where a driver leaves its ended pods, keep a few: those that failed, and then the latest."""
    for name, role in draft.plan.roles.items():
        if role.keep_ended is None:
            continue
        ended = [
            (not ending.succeeded, pod.created_at, pod.uid)
            for pod in draft.view.pods.values()
            if pod.finished and pod.deleted_by is None and role_of(pod) == name
            if pod.uid not in draft.record.seats and (ending := pod.ending(role.container))
        ]
        for *_, uid in sorted(ended, reverse=True)[role.keep_ended :]:
            yield DeletePod(draft.view.pods[uid])


def _stop(draft: Draft, pod: Pod, since: float, keep: bool) -> Iterator[Write]:
    """Where the pod's log is still wanted, have the kubelet stop it instead of deleting it."""
    if pod.deleted_by is not None:
        return
    role = draft.plan.roles.get(role_of(pod))
    wanted = role and (keep or pod.ending(role.container)) and pod.running_since
    if not wanted or draft.clock.reached(since + pod.grace_seconds + KUBELET_MARGIN):
        yield DeletePod(pod)
    elif not pod.is_stopping and len(pod.exits) < len(pod.containers):
        yield PatchPod(pod, {"spec": {"activeDeadlineSeconds": STOP_NOW}})
