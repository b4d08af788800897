"""Whether enough pods are up, and how long they may take to come up."""

from collections import Counter
from datetime import timedelta

from airflow_provider_kueue.kube.pods import Pod
from airflow_provider_kueue.lifecycle.actions import ExplainPod
from airflow_provider_kueue.lifecycle.record import Admission, Seat
from airflow_provider_kueue.lifecycle.rules.draft import Concluded, Draft, failed, is_held
from airflow_provider_kueue.lifecycle.wording import duration

_UNGATING_TIME = 60
_NEVER_STARTS = ("InvalidImageName", "ErrImageNeverPull")


def pods_are_ready(draft: Draft, admission: Admission) -> bool:
    """Workers that the driver has let go, or never asked for, don't count against it."""
    if not all(pod and pod.ready for pod in draft.member_pods()):
        return False
    ready, starting = Counter[str](), set()
    for seat, pod in _working(draft):
        if pod.ready:
            ready[seat.role] += 1
        elif not seat.growth:
            starting.add(seat.role)
    if any(ready[role] < _needed(draft, admission, role) for role in starting):
        return False
    return admission.was_ready or not _awaits_first_worker(draft, admission)


def note_readiness(draft: Draft, admission: Admission) -> None:
    if not admission.was_ready and pods_are_ready(draft, admission):
        draft.record.admission = admission.model_copy(update={"was_ready": True})
        took = duration(draft.clock.now - admission.started_at)
        draft.tell("ready", f"The pods are ready, {took} after admission")


def limit_startup(draft: Draft, admission: Admission) -> None:
    timeouts, members = draft.timeouts, draft.member_pods()
    # Only a refusal makes this last: a pod that is merely missing is created in the same breath.
    if draft.view.refusal and None in members:
        since = max([admission.started_at, *(event.at for event in draft.record.history[-1:])])
        if draft.clock.exceeded(timeouts.startup, since):
            raise _too_slow(
                "startup", timeouts.startup, "A pod could not be created", draft.view.refusal
            )
    running = {seat.role for seat, pod in _working(draft) if pod.running_since}
    for seat, pod in _working(draft):
        if is_held(pod):
            # The time that its seat went unused for want of a runner is not the pod's fault.
            if draft.clock.now - seat.since > _UNGATING_TIME:
                draft.record.seats[pod.uid] = seat.model_copy(update={"since": draft.clock.now})
        elif not pod.running_since:
            # Once under way, a job that has some workers is better off slow than failed.
            dispensable = admission.was_ready and seat.role in running
            _limit_pod(draft, seat, pod, dispensable)
    starts = [pod.running_since if pod else None for pod in members]
    if all(starts) and _awaits_first_worker(draft, admission):  # noqa: SIM102
        if draft.clock.exceeded(timeouts.worker_startup, max(start or 0 for start in starts)):
            advice = "see its log, and check that its service account may create pods"
            raise _too_slow(
                "worker_startup", timeouts.worker_startup, "The driver created no pods", advice
            )


def _limit_pod(draft: Draft, seat: Seat, pod: Pod, dispensable: bool) -> None:
    subject = f"The {seat.role} pod {pod.name}"
    if pod.obstacle.startswith(_NEVER_STARTS):
        raise failed(
            "spec", pod.obstacle.partition(":")[0], f"{subject} can't start. {pod.obstacle}"
        )
    generated = draft.plan.roles[seat.role].generated
    name = "worker_startup" if generated else "startup"
    limit: timedelta | None = getattr(draft.timeouts, name)
    may_take_its_time = generated and dispensable and not seat.growth
    if may_take_its_time or not draft.clock.exceeded(limit, seat.since):
        return
    gates = f"it is held by the scheduling gate {', '.join(pod.gates)}" if pod.gates else ""
    cause = pod.obstacle or gates or draft.ask(ExplainPod(pod.uid)) or "the cluster gives no reason"
    if seat.growth and dispensable:
        draft.dismiss(pod.uid)
        draft.tell("warning", f"{subject} has not started, so its quota goes back: {cause}")
    else:
        raise _too_slow(name, limit, f"{subject} did not start", cause)


def _too_slow(name: str, limit: timedelta | None, what: str, cause: str) -> Concluded:
    message = f"{what} within timeouts.{name} ({duration(limit)}): {cause}"
    return failed("infrastructure", "StartupTimeout", message)


def _working(draft: Draft) -> list[tuple[Seat, Pod]]:
    """The seated pods that have neither ended nor been dismissed."""
    record = draft.record
    leaving = set(record.dismissed)
    seats = ((uid, seat) for uid, seat in record.seats.items() if not seat.ended_at)
    return [(seat, draft.view.pods[uid]) for uid, seat in seats if uid not in leaving]


def _needed(draft: Draft, admission: Admission, role: str) -> int:
    ready_count = draft.plan.roles[role].ready_count
    return (
        admission.counts[role] if ready_count is None else min(ready_count, admission.counts[role])
    )


def _awaits_first_worker(draft: Draft, admission: Admission) -> bool:
    generated = [name for name, role in draft.plan.roles.items() if role.generated]
    expected = any(_needed(draft, admission, role) for role in generated)
    return expected and not any(draft.record.tally(role).started for role in generated)
