"""What is said about a run: a `Summary` for people, and a `Report` from a runner to its task."""

import time
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Literal, Self

from pydantic import Field

from airflow_provider_kueue.kube.pods import Pod
from airflow_provider_kueue.kube.quantities import pod_requests
from airflow_provider_kueue.kueue.pending import waiting_reason
from airflow_provider_kueue.kueue.roles import Memory
from airflow_provider_kueue.kueue.well_known import is_reserved, role_of
from airflow_provider_kueue.state.formats import FORMAT, Frozen
from airflow_provider_kueue.state.plan import Origin
from airflow_provider_kueue.state.record import CANCELLED, CANCELLED_BY_USER, Event, Verdict
from airflow_provider_kueue.state.result import Outcome, PodCounts, ReservedHours, RunResult
from airflow_provider_kueue.state.run import RunRef, RunWorkload
from airflow_provider_kueue.state.usage import Measurement, Progress

State = Literal[
    "queued", "suspended", "starting", "running", "evicting", "stopping", "succeeded", "failed"
]

# A runner reacts within a second, and most pods stop within their default grace period.
_SECONDS_TO_REACT, _SECONDS_TO_STOP = 30, 120


class RoleSummary(Frozen):
    name: str
    container: str
    """The one whose exit counts."""
    requests: dict[str, float]
    """Of each pod, in cores, bytes or pieces."""
    flavors: list[str]
    asked: int
    reserved: int
    """Growth included, and less what has gone back. For a run that is over, what it had."""
    running: int
    gated: int
    started: int
    failed: int
    succeeded: int = 0
    """The pods that we create, and that have done their work."""
    failures: dict[str, int] = Field(default_factory=dict)
    """As in `Tally`."""
    memory: Memory | None = None
    declared_memory: Memory | None = None
    """As in `RoleRules`."""


class Cause(Frozen):
    """Why a run failed, as far as its pods' exits and logs say."""

    kind: str
    """One word for programs, such as `HeapExhausted`."""
    text: str
    """One line that names the cause, and the setting to change."""
    role: str | None = None
    is_lack_of_memory: bool = False


class Summary(Frozen):
    """It is kept as an XCom once the run has gone, and printed by the command line."""

    version: int = FORMAT
    namespace: str
    workload: str
    workload_uid: str
    queue: str
    priority: int
    origin: Origin | None
    state: State
    reason: str | None
    """The verdict's, once there is one."""
    message: str
    attempt: int
    driver_pod: str
    application_id: str
    submitted_at: float
    roles: list[RoleSummary]
    history: list[Event]
    # A history from an earlier release has none of the rest.
    evictions: int | None = None
    seconds_queued: float | None = None
    seconds_running: float | None = None
    """These two leave out a wait or an admission that still lasts."""
    seconds_held: float | None = None
    """For how long the last attempt has held quota, until its pods had stopped."""
    reserved_hours: ReservedHours | None = None
    lost_hours: ReservedHours | None = None
    """The part of that in attempts that Kueue evicted."""
    labels: dict[str, str] = Field(default_factory=dict)
    """The user's labels of the Workload."""
    measurement: Measurement | None = None
    # The task adds these when it takes the verdict.
    cause: Cause | None = None
    advice: list[str] = Field(default_factory=list)
    first_run: "Summary | None" = None
    """The run that this one followed in the same try, as `autosize` had made that too small."""

    @classmethod
    def of(
        cls,
        workload: RunWorkload,
        pods: Sequence[Pod] = (),
        verdict: Verdict | None = None,
        measurement: Measurement | None = None,
    ) -> Self:
        """`verdict` is for a run that is over, whose Workload may have gone without one.

        `measurement` is one that is newer than the Workload's.
        """
        record, now = workload.record, time.time()
        history = list(record.history)
        if verdict and not record.verdict:
            record = record.draft()
            record.close_period(workload.created_at, verdict.at)
            serial = history[-1].serial + 1 if history else 1
            history.append(Event(serial=serial, at=verdict.at, kind="ended", text=verdict.message))
        finished = workload.holding("Finished")
        over = bool(verdict or finished)
        admission, until = record.admission, finished.began(now) if finished else now
        verdict = verdict or record.verdict
        is_evicted = bool(verdict and verdict.reason == "Evicted" and not record.is_suspension)
        state, message = _ending(verdict, over) if verdict else _progress(workload, pods)
        return cls(
            namespace=workload.namespace,
            workload=workload.name,
            workload_uid=workload.uid,
            queue=workload.spec["queueName"],
            priority=workload.spec.get("priority") or 0,
            origin=workload.plan.origin,
            state=state,
            reason=verdict.reason if verdict else None,
            message=message,
            attempt=record.attempt,
            driver_pod=workload.main_member.pod_name(workload.name),
            application_id=workload.plan.application_id(workload.uid, record.attempt),
            submitted_at=workload.created_at,
            roles=_roles(workload, pods, over=over),
            history=history,
            evictions=record.reruns + is_evicted,
            seconds_queued=round(record.seconds_queued, 1),
            seconds_running=round(record.seconds_running, 1),
            seconds_held=round(max(0, until - admission.started_at), 1) if admission else None,
            reserved_hours=record.reservation.hours(until),
            lost_hours=record.reservation.lost_hours(until, is_evicted=is_evicted),
            labels={key: it for key, it in workload.labels.items() if not is_reserved(key)},
            measurement=measurement or workload.measurement,
        )

    @property
    def ref(self) -> RunRef:
        return RunRef(self.namespace, self.workload, self.workload_uid)

    @property
    def is_waiting(self) -> bool:
        return self.state in ("queued", "suspended")

    @property
    def is_over(self) -> bool:
        return self.state in ("succeeded", "failed")

    @property
    def is_cancelled(self) -> bool:
        return self.reason in (CANCELLED, CANCELLED_BY_USER)

    @property
    def ended_at(self) -> float:
        """When it got its verdict, if it is over."""
        return self.history[-1].at if self.history else self.submitted_at

    @property
    def try_hours(self) -> ReservedHours | None:
        """What the whole try has reserved."""
        own, first = self.reserved_hours, self.first_run and self.first_run.reserved_hours
        if not (own and first):
            return own
        return ReservedHours(
            cpu=round(own["cpu"] + first["cpu"], 6),
            memory=round(own["memory"] + first["memory"], 6),
            gpu=round(own["gpu"] + first["gpu"], 6),
        )

    @property
    def progress(self) -> Progress | None:
        """Of the present attempt."""
        measured = self.measurement
        return measured.progress if measured and measured.attempt == self.attempt else None

    @property
    def pods_reserved(self) -> int:
        return sum(role.reserved for role in self.roles)

    @property
    def pods_running(self) -> int:
        return sum(role.running for role in self.roles)

    @property
    def holds_quota(self) -> bool:
        return bool(self.pods_reserved) and not self.is_over

    @property
    def requests(self) -> dict[str, float]:
        """What it has reserved in all, or asks for if that is nothing."""
        total: dict[str, float] = {}
        for role in self.roles:
            count = role.reserved if self.pods_reserved else role.asked
            for name, amount in role.requests.items():
                total[name] = total.get(name, 0) + amount * count
        return total


def state_of(workload: RunWorkload) -> State:
    verdict, over = workload.record.verdict, bool(workload.holding("Finished"))
    return (_ending(verdict, over) if verdict else _progress(workload, ()))[0]


def _ending(verdict: Verdict, over: bool) -> tuple[State, str]:
    if not over:
        return "stopping", verdict.message
    return "succeeded" if verdict.succeeded else "failed", verdict.message


def _progress(workload: RunWorkload, pods: Sequence[Pod]) -> tuple[State, str]:
    record, evicted = workload.record, workload.holding("Evicted")
    if record.evicting or (record.admission and (workload.suspending or not workload.admitted)):
        cause = evicted.message if evicted else "The Workload has lost its admission"
        cause = "The run is being suspended" if workload.suspending else cause
        since = max(evicted.since if evicted else 0, record.history[-1].at if record.history else 0)
        if record.evicting:
            return "evicting", f"{cause}. Its pods are stopping{_if_late(since, _SECONDS_TO_STOP)}"
        return (
            "evicting",
            f"{cause}. Its pods are to be stopped{_if_late(since, _SECONDS_TO_REACT)}",
        )
    if not workload.admitted:
        return "queued" if workload.active else "suspended", waiting_reason(workload)
    if not record.admission:
        late = _if_late(workload.admitted.since, _SECONDS_TO_REACT)
        return "starting", f"Kueue has admitted it, and its pods are still gated{late}"
    stuck = (
        f"{pod.name} can't start yet. {pod.start_problem}" for pod in pods if pod.start_problem
    )
    return "running" if record.admission.was_ready else "starting", next(stuck, "")


def _if_late(since: float, limit: float) -> str:
    return ". Check that a triggerer is running" if time.time() > since + limit else ""


def _roles(workload: RunWorkload, pods: Sequence[Pod], *, over: bool) -> list[RoleSummary]:
    record, assignments = workload.record, workload.assignments
    returned = Counter({} if over else workload.reclaimed)
    succeeded = Counter(member.role for member in record.members if member.succeeded)
    live = [pod for pod in pods if not pod.finished]
    running = Counter(role_of(pod) for pod in live if pod.running_since)
    gated = Counter(role_of(pod) for pod in live if pod.gates)
    grown = Counter(seat.role for seat in record.seats.values() if seat.growth)
    roles = []
    for pod_set in workload.pod_sets():
        name = pod_set["name"]
        assignment, tally = assignments.get(name), record.tally(name)
        each = assignment.pod_requests if assignment else pod_requests(pod_set["template"]["spec"])
        roles.append(
            RoleSummary(
                name=name,
                container=workload.plan.roles[name].container,
                requests={resource: float(each[resource]) for resource in sorted(each)},
                flavors=list(assignment.flavors) if assignment else [],
                asked=pod_set["count"],
                reserved=(assignment.count if assignment else 0) + grown[name] - returned[name],
                running=running[name],
                gated=gated[name],
                started=record.started(name, pods),
                failed=tally.failed,
                succeeded=succeeded[name],
                failures=tally.failures,
                memory=workload.plan.roles[name].memory,
                declared_memory=workload.plan.roles[name].declared_memory,
            )
        )
    return roles


class Report(Frozen):
    result: RunResult
    verdict: Verdict | None
    keep_pods: bool = False
    summary: Summary | None = None
    """Of a run that has its verdict."""
    evictions: int | None = None
    """The reruns that count against `max_reruns`. None if unknown."""

    @property
    def ref(self) -> RunRef:
        return ref_of(self.result)

    @classmethod
    def of(
        cls,
        ref: RunRef,
        workload: RunWorkload | None,
        pods: Collection[Pod] = (),
        *,
        gone: bool = False,
        gone_with: Verdict | None = None,
        measurement: Measurement | None = None,
    ) -> Self:
        """`workload` is the last state seen of it. `gone_with` is the verdict if that has none."""
        verdict = (workload.record.verdict if workload else None) or gone_with
        if gone and not verdict:
            message = f"Workload {ref.name} was deleted from namespace {ref.namespace}"
            verdict = Verdict(
                fault="infrastructure", reason="WorkloadDeleted", message=message, at=time.time()
            )
        result = RunResult(
            version=FORMAT,
            kubernetes_conn_id=None,
            namespace=ref.namespace,
            workload=ref.name,
            workload_uid=ref.uid,
            driver_pod=None,
            application_id=None,
            outcome=_outcome(workload, verdict),
            reason=verdict.reason if verdict else None,
            exit_code=verdict.exit_code if verdict else None,
            attempts=0,
            seconds_queued=0,
            seconds_running=0,
            flavors={},
            pods={},
            output=verdict.output if verdict else None,
        )
        if workload is None:
            return cls(result=result, verdict=verdict)
        summary = Summary.of(workload, verdict=verdict, measurement=measurement)
        _fill_in(result, workload, summary, pods)
        keep = bool(verdict and not gone and workload.plan.policy.keeps_pods(verdict.succeeded))
        return cls(
            result=result,
            verdict=verdict,
            keep_pods=keep,
            summary=summary if verdict else None,
            evictions=workload.record.reruns,
        )


def ref_of(result: RunResult) -> RunRef:
    return RunRef(result["namespace"], result["workload"], result["workload_uid"])


def _outcome(workload: RunWorkload | None, verdict: Verdict | None) -> Outcome:
    if verdict:
        return "succeeded" if verdict.succeeded else "failed"
    return "admitted" if workload and workload.record.admission else "submitted"


def _fill_in(
    result: RunResult, workload: RunWorkload, summary: Summary, pods: Collection[Pod]
) -> None:
    plan, record, measured = workload.plan, workload.record, summary.measurement
    result["driver_pod"] = summary.driver_pod
    result["application_id"] = summary.application_id
    result["attempts"] = record.attempt
    result["seconds_queued"] = summary.seconds_queued or 0.0
    result["seconds_running"] = summary.seconds_running or 0.0
    if summary.is_over and summary.reserved_hours:
        result["evictions"] = summary.evictions or 0
        result["reserved_hours"] = summary.reserved_hours
        result["peak_memory"] = measured.peak_memory if measured else {}
        result["cores_busy"] = measured.cores_busy if measured else None
    if not record.admission:
        return
    for name, role in plan.roles.items():
        tally, reserved = record.tally(name), record.admission.counts[name]
        # Spark deletes its executors when it is done with them. A deletion is a loss only if a
        # replacement follows, and under dynamic allocation not even then.
        replaced = tally.started - reserved if role.surplus == "hold" and not role.growth else 0
        result["flavors"][name] = list(record.admission.flavors[name])
        result["pods"][name] = PodCounts(
            reserved=reserved, started=record.started(name, pods), lost=max(tally.failed, replaced)
        )
