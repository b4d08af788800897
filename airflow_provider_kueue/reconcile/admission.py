"""A run that waits in its queue: why it waits, how long it may, and its admission."""

from airflow_provider_kueue.kube.objects import duration
from airflow_provider_kueue.kube.quantities import describe_requests
from airflow_provider_kueue.kueue import fit, pending
from airflow_provider_kueue.kueue.fit import describe_lacks
from airflow_provider_kueue.kueue.quota import Quota
from airflow_provider_kueue.kueue.well_known import is_gated
from airflow_provider_kueue.reconcile.actions import ListQueueFlavors, ReadQuota
from airflow_provider_kueue.reconcile.draft import Draft, failed
from airflow_provider_kueue.reconcile.view import View
from airflow_provider_kueue.state.record import Admission
from airflow_provider_kueue.state.run import RunWorkload

# Far longer than a live submission takes to create everything.
SUBMISSION_TIMEOUT = 300

# Kueue gives its reason well within this time, unless it has skipped the Workload.
EVALUATION_SECONDS = 10
_SKIPPED = (
    "Kueue has not evaluated it: it skips a Workload that is shaped like one that didn't fit, or "
    "that is behind the head of a StrictFIFO queue"
)


def await_admission(draft: Draft) -> None:
    for pod in filter(None, draft.member_pods()):
        if not is_gated(pod) and not draft.workload.admitted:
            message = f"Something removed the scheduling gate of {pod.name} before it had quota"
            raise failed("infrastructure", "GateRemoved", message)
    if not _is_submitted(draft):
        if draft.clock.reached(draft.workload.created_at + SUBMISSION_TIMEOUT):
            message = "The process that was submitting the run stopped halfway"
            raise failed("infrastructure", "SubmissionIncomplete", message)
    elif draft.workload.admitted:
        _admit(draft, draft.workload.admitted.since)
    else:
        _limit_the_wait(draft)


def _is_submitted(draft: Draft) -> bool:
    """Making the Workload own the first pods is a submission's last step."""
    return all(pod is None or pod.owners for pod in draft.member_pods())


def _admit(draft: Draft, granted_at: float) -> None:
    record, assignments = draft.record, draft.workload.assignments
    waited = duration(draft.clock.now - draft.queued_at)
    draft.close_period()
    record.hopeless_since = record.outdated_reason = None
    record.admission = Admission(
        granted_at=granted_at,
        started_at=draft.clock.now,
        counts={role: assignment.count for role, assignment in assignments.items()},
        flavors={role: assignment.flavors for role, assignment in assignments.items()},
    )
    shares = []
    for role, assignment in assignments.items():
        asked = draft.workload.pod_set(role)["count"]
        count = f"{assignment.count} of {asked}" if assignment.count < asked else assignment.count
        flavors = f" on flavor {', '.join(assignment.flavors)}" if assignment.flavors else ""
        shares.append(f"{count} x {role} ({describe_requests(assignment.pod_requests)}){flavors}")
    queue = draft.workload.status["admission"]["clusterQueue"]
    text = f"Admitted by ClusterQueue {queue} after {waited} in the queue"
    draft.add_event("admitted", f"{text}. Reserved: {'; '.join(shares)}")


def _limit_the_wait(draft: Draft) -> None:
    record, timeouts, workload = draft.record, draft.timeouts, draft.workload
    out_of_time = draft.clock.exceeded(timeouts.queue, draft.queued_at)
    if not _is_unevaluated(workload):
        flavors = ListQueueFlavors(workload.spec["queueName"], pending.waiting_reason(workload))
        inadmissible: bool | None = pending.is_inadmissible(
            workload, lambda: draft.ask(flavors) or ()
        )
    else:
        inadmissible = None if out_of_time else _never_fits(draft)
    if inadmissible:
        advice = f"{_full_reason(draft)}. Change the job, or have an admin change the queue"
        if record.hopeless_since is None:
            record.hopeless_since = draft.clock.now
            draft.add_event("warning", f"As things stand this job can never be admitted: {advice}")
        if draft.clock.exceeded(timeouts.inadmissible, record.hopeless_since):
            raise failed("spec", "Inadmissible", f"The job can never be admitted: {advice}")
    elif inadmissible is not None:
        record.hopeless_since = None
    if out_of_time:
        limit = duration(timeouts.queue)
        message = f"Not admitted within timeouts.queue ({limit}): {_full_reason(draft)}"
        raise failed("infrastructure", "QueueTimeout", message)


def explain_wait(view: View, workload: RunWorkload) -> str:
    """In numbers where quota is short, and otherwise in Kueue's words. Empty if it is too early."""
    if _is_unevaluated(workload):
        asked = [each for each in view.answers if isinstance(each, ReadQuota)]
        if not asked or asked[-1].version != workload.version:
            return ""
        quota = view.answers[asked[-1]]
        return ". ".join(filter(None, [quota and _by_quota(workload, quota), _SKIPPED]))
    reason = pending.waiting_reason(workload)
    if pending.is_preempting(reason):
        return reason
    return (
        describe_lacks(fit.lacks_in_message(workload, reason, workload.plan.sole_flavors)) or reason
    )


def _is_unevaluated(workload: RunWorkload) -> bool:
    is_outdated = (
        workload.is_queued and pending.waiting_reason(workload) == workload.record.outdated_reason
    )
    return is_outdated or pending.is_unevaluated(workload)


def _never_fits(draft: Draft) -> bool | None:
    """Our own answer, where Kueue gives none. None if we can't tell either.

    The quota is read again before the run fails, as nothing tells us of a change to the queue.
    """
    workload, since = draft.workload, draft.record.hopeless_since
    if not draft.clock.reached(draft.queued_at + EVALUATION_SECONDS):
        return None
    final = since is not None and draft.clock.exceeded(draft.timeouts.inadmissible, since)
    quota = draft.ask(ReadQuota(workload.spec["queueName"], workload.version, final))
    return fit.never_fits(workload, quota) if quota else None


def _by_quota(workload: RunWorkload, quota: Quota) -> str:
    mismatches = fit.mismatches(fit.demands_of(workload), quota.holder, quota.flavors)
    return "; ".join(mismatches) or describe_lacks(fit.lacks_in_quota(workload, quota))


def _full_reason(draft: Draft) -> str:
    """For a verdict, which outlasts the Workload and so quotes Kueue as well."""
    ours, kueues = explain_wait(draft.view, draft.workload), pending.waiting_reason(draft.workload)
    if ours and kueues and ours != kueues:
        return f"{ours} (Kueue says: {kueues})"
    return ours or kueues or "Kueue has given no reason"
