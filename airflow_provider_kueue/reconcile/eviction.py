"""A run that loses its admission: it is evicted and queued again, or its Workload is ended."""

import re

from airflow_provider_kueue.kueue.well_known import role_of
from airflow_provider_kueue.kueue.workloads import Workload
from airflow_provider_kueue.reconcile.actions import NameWorkload
from airflow_provider_kueue.reconcile.draft import Draft, failed
from airflow_provider_kueue.state.record import Admission

_BY_KUEUE = "DeactivatedDueTo"
_BY_A_PERSON = "Deactivated"
# A driver may have created any number of pods that wait for a seat, and the record must stay small.
_MOST_DELETIONS = 250
_PREEMPTOR = re.compile(r"a workload \(UID: ([-0-9a-f]+)")


def finish_if_workload_ended(draft: Draft) -> None:
    """Finish the run if someone else has ended its Workload."""
    workload = draft.workload
    if workload.deleting:
        raise failed("infrastructure", "WorkloadDeleted", f"Workload {workload.name} was deleted")
    if finished := workload.holding("Finished"):
        message = f"Someone else finished the Workload ({finished.reason}: {finished.message})"
        raise failed("infrastructure", "WorkloadFinished", message)
    reason, message = _eviction(workload)
    if not workload.active and reason.startswith(_BY_KUEUE):
        cause = reason.removeprefix(_BY_KUEUE)
        overran = cause == "MaximumExecutionTimeExceeded"
        raise failed(
            "application" if overran else "infrastructure",
            cause,
            f"Kueue deactivated the Workload ({cause}): {message}{_stuck_pod(draft)}",
        )


def notice_eviction(draft: Draft, admission: Admission) -> None:
    """Also catches an eviction that came and went while no runner was looking."""
    admitted = draft.workload.admitted
    if admitted and admitted.since == admission.granted_at and not draft.workload.suspending:
        return
    reason, message = _eviction(draft.workload)
    if (preemptor := _PREEMPTOR.search(message)) and (
        name := draft.ask(NameWorkload(preemptor[1]))
    ):
        message = message.replace("a workload", f"Workload {name}", 1)
    record, policy, suspended = draft.record, draft.plan.policy, reason == _BY_A_PERSON
    text = f"Evicted ({reason}): {message}"
    if reason == "PodsReadyTimeout":
        text += _stuck_pod(draft)
    record.is_suspension = suspended
    if policy.on_eviction == "fail":
        raise failed("infrastructure", "Evicted", f"{text}. It is not rerun: on_eviction is 'fail'")
    if not suspended and record.reruns >= policy.max_reruns:
        limit = f"It is not rerun: max_reruns is {policy.max_reruns}"
        raise failed("infrastructure", "Evicted", f"{text}. {limit}")
    record.evicting = True
    record.suspensions += suspended
    draft.add_event("evicted", f"{text}. Stopping the pods")


def stop_and_requeue(draft: Draft) -> None:
    """Once every pod has stopped and the quota is back, begin the next attempt."""
    record, workload = draft.record, draft.workload
    for uid, pod in draft.view.pods.items():
        if len(record.dismissed) >= _MOST_DELETIONS:
            break
        if uid not in record.seats and not draft.clock.stopped(pod):
            draft.delete_pod(uid)
    if record.seats or record.dismissed or workload.suspending:
        return
    if workload.has_quota and not workload.admitted and _is_evicted(workload):
        return
    draft.close_period()
    record.attempt += 1
    record.members = [member.successor() for member in record.members]
    record.admission, record.evicting, record.tallies = None, False, {}
    record.queued_at = draft.clock.now
    draft.add_event("requeued", f"The pods have stopped. Queued again for attempt {record.attempt}")


def _stuck_pod(draft: Draft) -> str:
    """Kueue says only that the pods were not ready in time."""
    pod = next((pod for pod in draft.view.pods.values() if pod.start_problem), None)
    return f". The {role_of(pod)} pod {pod.name} can't start ({pod.start_problem})" if pod else ""


def _is_evicted(workload: Workload) -> bool:
    return bool(workload.holding("Evicted")) or not workload.active


def _eviction(workload: Workload) -> tuple[str, str]:
    """Kueue's reason and message. It deactivates first, and sets Evicted a moment later."""
    if not workload.active and (target := workload.holding("DeactivationTarget")):
        return _BY_KUEUE + target.reason, target.message
    if evicted := workload.holding("Evicted"):
        return evicted.reason, evicted.message
    if not workload.active:
        return _BY_A_PERSON, "The workload is deactivated"
    if workload.suspending:
        return _BY_A_PERSON, "The run is being suspended"
    return "AdmissionLost", "The Workload no longer has the admission that its pods started on"
