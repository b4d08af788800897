"""The one decision: from what the cluster shows and the time, what to do next. No I/O.

It has two steps. First the record is brought up to date, and if that changes it, storing it is the
only write. Then, on a record that is stored and current, the cluster is made to match.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from airflow_provider_kueue.reconcile import (
    admission,
    eviction,
    growth,
    pod_exits,
    pod_quota,
    readiness,
    reservation,
    sharing,
    time_limit,
    writes,
)
from airflow_provider_kueue.reconcile.actions import (
    Action,
    DeletePod,
    ReadFlavor,
    Reread,
    WriteRecord,
)
from airflow_provider_kueue.reconcile.draft import Clock, Draft, ReadNeeded, VerdictReached
from airflow_provider_kueue.reconcile.view import View
from airflow_provider_kueue.state.record import Verdict

_LONGEST_VERDICT = 3000
# So that an eviction doesn't wait until thousands of pods have been ungated.
_MOST_ACTIONS = 500


@dataclass(frozen=True)
class Decision:
    actions: Sequence[Action] = ()
    """Independent of each other, so they may be applied at the same time."""
    wake_at: float | None = None
    """When to decide again if nothing changes before then."""
    over: bool = False
    """The run has a verdict, nothing of it runs, and it holds no quota."""


def decide(view: View, now: float) -> Decision:
    clock = Clock(now)
    if view.outdated:
        return Decision([Reread()])
    if finalizers := writes.drop_finalizers(view.pods.values()):
        return Decision(finalizers)
    if view.workload_gone:
        return _delete_orphaned_pods(view, clock)
    if view.workload is None or not all(map(view.knows, view.named_uids())):
        return Decision([Reread()])
    try:
        return _decide(Draft(view, view.workload, clock))
    except ReadNeeded as needed:
        return Decision([needed.query])


def due_verdict(view: View, now: float) -> WriteRecord | None:
    """The write that would give the run its verdict, if it has ended and no runner has said so."""
    writes = (action for action in decide(view, now).actions if isinstance(action, WriteRecord))
    return next((write for write in writes if write.record.verdict), None)


def finishing_write(view: View, now: float) -> WriteRecord | None:
    """For a view that is complete, and has a requested verdict. None if the Workload has gone."""
    if view.workload is None or view.workload_gone:
        return None
    actions = _decide(Draft(view, view.workload, Clock(now))).actions
    return next((action for action in actions if isinstance(action, WriteRecord)), None)


def _decide(draft: Draft) -> Decision:
    if verdict := draft.record.verdict:
        actions = list(islice(writes.after_verdict(draft, verdict), _MOST_ACTIONS))
        stopped = all(map(draft.clock.stopped, draft.view.pods.values()))
        return Decision(actions, draft.clock.wake_at, over=stopped and not actions)
    try:
        _update_record(draft)
        if draft.record == draft.workload.record:
            actions = list(islice(writes.before_verdict(draft), _MOST_ACTIONS))
            return Decision(actions, draft.clock.wake_at)
    except VerdictReached as reached:
        _finish(draft, reached.verdict)
    reservation.update(draft)
    write = WriteRecord(draft.workload, draft.record, writes.finished_with_record(draft))
    return Decision([write, *_unread_flavors(draft)])


def _unread_flavors(draft: Draft) -> list[ReadFlavor]:
    """Ungating needs them next, so they are read while the record is stored."""
    record, workload = draft.record, draft.workload
    if record.verdict or not (record.admission and workload.admitted):
        return []
    names = {name for flavors in record.admission.flavors.values() for name in flavors}
    queries = (ReadFlavor(name, workload.admitted.since) for name in sorted(names))
    return [query for query in queries if query not in draft.view.answers]


def _update_record(draft: Draft) -> None:
    """The first step to reach a verdict wins, so a job's own exit comes before any other cause."""
    record = draft.record
    pod_exits.free_ended_seats(draft)
    if not record.evicting:
        pod_exits.check_members(draft)
    if draft.view.requested_verdict and draft.clock.reached(draft.view.requested_verdict.at):
        raise VerdictReached(draft.view.requested_verdict)
    eviction.finish_if_workload_ended(draft)
    if record.admission and not record.evicting:
        eviction.notice_eviction(draft, record.admission)
    if record.evicting:
        eviction.stop_and_requeue(draft)
        return
    sharing.finish_with_shared_run(draft)
    pod_quota.delete_stray_pods(draft)
    if not record.admission:
        admission.await_admission(draft)
    if record.admission:
        time_limit.enforce(draft)
        pod_quota.assign_seats(draft, record.admission)
        growth.assign_growth_seats(draft, record.admission)
        readiness.limit_startup(draft, record.admission)
        readiness.note_readiness(draft, record.admission)
        sharing.finish_if_idle(draft, record.admission)


def _finish(draft: Draft, verdict: Verdict) -> None:
    pod_exits.end_all_seats(draft)
    draft.close_period()
    changes = {"at": draft.clock.now, "message": verdict.message[:_LONGEST_VERDICT]}
    draft.record.verdict = verdict.model_copy(update=changes)
    draft.add_event("ended", verdict.message)


def _delete_orphaned_pods(view: View, clock: Clock) -> Decision:
    """The Workload has gone, and its quota with it, so whatever it leaves must go at once."""
    pods = [] if view.superseded else list(view.pods.values())
    actions = [DeletePod(pod) for pod in pods if pod.deleted_by is None]
    stopped = all(map(clock.stopped, pods))
    return Decision(actions, clock.wake_at, over=stopped and not actions)
