"""What a run waits for a runner to do. The sweep and the metrics tell neglect by it."""

from collections.abc import Iterator

from airflow_provider_kueue.kube.pods import Pod
from airflow_provider_kueue.kueue.well_known import is_gated, role_of
from airflow_provider_kueue.reconcile.draft import Clock, Draft
from airflow_provider_kueue.reconcile.pod_quota import fits, free_seats, waiting_workers
from airflow_provider_kueue.reconcile.view import View
from airflow_provider_kueue.state.run import RunWorkload


def due_steps(view: View, root: RunWorkload, now: float) -> Iterator[tuple[float, str]]:
    """What any runner would have acted on at once, and when it happened."""
    record, clock = root.record, Clock(now)

    def is_stopping(pod: Pod | None) -> bool:
        return bool(pod and (pod.deleted_by or pod.is_stopping) and not clock.stopped(pod))

    if root.admitted and not record.admission:
        yield root.admitted.since, "it was admitted"
    is_honoured = (record.evicting or record.verdict) and any(map(is_stopping, view.pods.values()))
    if root.has_quota and (evicted := root.holding("Evicted")) and not is_honoured:
        yield evicted.since, "it was evicted"
    if root.admitted and record.admission:
        # By the seats as stored: one that has only just come free is not yet overdue.
        draft = Draft(view, root, clock)
        free = free_seats(draft, record.admission)
        served = {seat.role for seat in record.seats.values()}
        for pod in waiting_workers(draft):
            role = root.plan.roles.get(role_of(pod))
            if free[role_of(pod)] > 0 and fits(pod, root):
                yield pod.created_at, f"pod {pod.name} asked for its quota"
            elif role and role.growth and role_of(pod) not in served and not view.growths:
                # With no worker at all, the driver would hold its quota for ever.
                since = max(pod.created_at, record.growth_paused_until)
                yield since, f"pod {pod.name} asked for more quota"
        for uid, seat in record.seats.items():
            if uid in view.pods and is_gated(view.pods[uid]):
                yield seat.since, f"pod {seat.pod} was given its quota"
    for growth in view.growths.values():
        grown = view.pods.get(growth.grown_pod or "")
        if growth.admitted and grown and is_gated(grown):
            yield growth.admitted.since, f"pod {grown.name} was given its quota"
        if growth.has_quota and (evicted := growth.holding("Evicted")) and not is_stopping(grown):
            yield evicted.since, f"its Workload {growth.name} was evicted"
