"""What every step of a decision works on: the view, the clock, and a draft of the next record."""

from datetime import timedelta
from typing import Any

from airflow_provider_kueue.kube.objects import Json
from airflow_provider_kueue.kube.pods import Pod
from airflow_provider_kueue.reconcile.actions import Action, Query, ReadFlavor
from airflow_provider_kueue.reconcile.view import View
from airflow_provider_kueue.state.record import EventKind, Fault, Verdict
from airflow_provider_kueue.state.run import RunWorkload

# A lost node never confirms that its pods have stopped. Like Kueue, go by the clock then.
KUBELET_MARGIN = 60


class ReadNeeded(Exception):  # noqa: N818 (it is control flow, not an error)
    """The decision can't be made until the runner has performed this action."""

    def __init__(self, query: Action) -> None:
        self.query = query


class VerdictReached(Exception):  # noqa: N818
    """The run has reached its verdict, so nothing else about it needs deciding."""

    def __init__(self, verdict: Verdict) -> None:
        self.verdict = verdict


def failed(fault: Fault, reason: str, message: str) -> VerdictReached:
    return VerdictReached(Verdict(fault=fault, reason=reason, message=message))


class Clock:
    """The time of a decision. Asking it about a moment still to come schedules the next one."""

    def __init__(self, now: float) -> None:
        self.now = now
        self.wake_at: float | None = None

    def reached(self, moment: float) -> bool:
        if moment > self.now:
            self.wake_at = min(moment, self.wake_at or moment)
        return moment <= self.now

    def exceeded(self, limit: timedelta | None, since: float) -> bool:
        return limit is not None and self.reached(since + limit.total_seconds())

    def stopped(self, pod: Pod | None) -> bool:
        """Whether the pod has ceased to use resources for good."""
        if pod is None or pod.finished:
            return True
        if pod.deleted_by is None:
            return False
        return not pod.scheduled or self.reached(pod.deleted_by + KUBELET_MARGIN)


class Draft:
    def __init__(self, view: View, workload: RunWorkload, clock: Clock) -> None:
        self.view = view
        self.workload = workload
        self.clock = clock
        self.plan = workload.plan
        self.timeouts = workload.plan.policy.timeouts
        self.record = workload.record.draft()

    def ask(self, query: Query) -> Any:
        if query not in self.view.answers:
            raise ReadNeeded(query)
        return self.view.answers[query]

    def flavors(self, workload: RunWorkload, role: str) -> dict[str, Json]:
        admitted_at = workload.admitted.since if workload.admitted else 0
        names = workload.assignments[role].flavors
        return {name: self.ask(ReadFlavor(name, admitted_at)) for name in names}

    def add_event(self, kind: EventKind, text: str) -> None:
        self.record.add_event(kind, text, self.clock.now)

    def count(self, role: str, **changes: object) -> None:
        self.record.tallies[role] = self.record.tally(role).model_copy(update=changes)

    def delete_pod(self, uid: str) -> None:
        """Record that the pod must go. `writes.py` deletes it once the record is stored."""
        if uid not in self.record.dismissed:
            self.record.dismissed.append(uid)

    def close_period(self) -> None:
        self.record.close_period(self.workload.created_at, self.clock.now)

    @property
    def queued_at(self) -> float:
        return self.record.queued_at or self.workload.created_at

    def member_pods(self) -> list[Pod | None]:
        """The pods of the members that still have work to do; None for one not created yet."""
        members = (member for member in self.record.members if not member.succeeded)
        return [self.view.pods.get(member.uid or "") for member in members]

    def unaccounted_pods(self) -> list[Pod]:
        """Live pods that the record doesn't name, oldest first."""
        record = self.record
        named = {*record.seats, *record.dismissed, *(member.uid for member in record.members)}
        pods = (pod for uid, pod in self.view.pods.items() if uid not in named)
        live = [pod for pod in pods if not self.clock.stopped(pod)]
        return sorted(live, key=lambda pod: (pod.created_at, pod.version))
