"""What an operator does on a worker: it sizes its job and submits it."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import TYPE_CHECKING

from airflow_provider_kueue.config import option
from airflow_provider_kueue.history import sizing
from airflow_provider_kueue.kube.errors import ClusterError, QuotaExceededError
from airflow_provider_kueue.kube.names import is_dns_label, is_dns_subdomain
from airflow_provider_kueue.kube.objects import duration
from airflow_provider_kueue.kueue import pod_sets
from airflow_provider_kueue.kueue.roles import RunSpec, SpecError
from airflow_provider_kueue.lifecycle.submit import submit
from airflow_provider_kueue.lifecycle.uploads import upload_all
from airflow_provider_kueue.runtime.payloads import SUBMITTING_XCOM, TrackRequest
from airflow_provider_kueue.runtime.storage import open_storage
from airflow_provider_kueue.runtime.task_states import origin_of
from airflow_provider_kueue.runtime.worker import RunningTask, Worker
from airflow_provider_kueue.state.plan import Origin
from airflow_provider_kueue.state.policy import Policy
from airflow_provider_kueue.state.report import Report, Summary
from airflow_provider_kueue.state.result import RunResult

if TYPE_CHECKING:
    from airflow_provider_kueue.status.failures import Failure

_RESOURCE_QUOTA_INTERVAL = timedelta(seconds=15)


@dataclass(frozen=True, kw_only=True)
class Submission:
    """An operator's arguments."""

    build_spec: Callable[..., RunSpec]
    autosize: bool
    is_backfill: bool
    conn_id: str | None
    namespace: str | None
    policy: Policy
    wait_until: str
    deferrable: bool
    sensors: list[str]


class OperatorWorker(Worker):
    _has_job = True

    def __init__(self, running: RunningTask, submission: Submission) -> None:
        super().__init__(running)
        self._submission = submission

    def submit(self, started_at: float, *, is_second_run: bool = False) -> RunResult:
        given, origin = self._submission, origin_of(self._ti)
        if origin.try_number > 1:
            self._infer_run()  # From here on, a failure cancels what earlier tries left.
        # A second run comes here anew after it has waited for room in a ResourceQuota.
        if is_second_run or (given.autosize and self._history.first_run()):
            origin = origin.model_copy(update={"is_second_run": True})
        spec = self._build_spec(origin)
        upload_all(spec.uploads, open_storage, self._log)

        limit = self._task.execution_timeout
        run = TrackRequest(
            kubernetes_conn_id=given.conn_id,
            namespace=spec.namespace,
            workload=origin.run_name,
            until="finished" if given.wait_until == "finished" else "admitted",
            deadline=started_at + limit.total_seconds() if limit else None,
            sensors=given.sensors,
        )
        self.cleanup.own(run)
        if origin.try_number > 1:
            self._ti.xcom_push(SUBMITTING_XCOM, run.model_dump())
        replaced: list[Summary] = []
        while True:
            try:
                workload = self._call(
                    lambda it: submit(it, spec, given.policy, self._log, origin, replaced)
                )
                break
            except QuotaExceededError as error:
                self._wait_for_resource_quota(error, started_at)
            except SpecError:
                if origin.try_number == 1:
                    self.cleanup.own(None)  # A refused submission leaves nothing behind.
                raise
            finally:
                while replaced:
                    self._history.keep_replaced(replaced.pop())

        run = run.about(workload.ref)
        self.cleanup.own(run)
        report = Report.of(workload.ref, workload)
        self._result = report.result
        if given.wait_until != "submitted":
            return self._track(run, deferred=given.deferrable)
        self._save_run_xcom(run)
        return self._take_verdict(report)

    def _build_spec(self, origin: Origin) -> RunSpec:
        given = self._submission
        # The task that takes the verdict is the one that keeps the history.
        is_handed_over = given.wait_until != "finished"
        recent = self._history.recent_runs(
            next(iter(given.sensors), None) if is_handed_over else None
        )
        is_first = origin.try_number == 1 and not origin.is_second_run
        reductions = sizing.reductions(recent) if given.autosize and is_first else {}
        defaults = self._connection(given.conn_id).defaults(given.namespace)
        spec = given.build_spec(
            name=origin.run_name, defaults=replace(defaults, reductions=reductions)
        )
        if given.is_backfill and (lower := option("backfill_priority_class")):
            spec = self._for_backfill(spec, lower)
        pod_sets.check(spec)
        for warning in spec.warnings:
            self._log.warning("%s", warning)
        if given.autosize and not origin.is_second_run:
            self._log.info(
                "autosize: %s", sizing.describe_choice(spec, recent, is_retry=not is_first)
            )
        return replace(spec, usual_seconds=recent.usual_seconds)

    def _for_backfill(self, spec: RunSpec, priority_class: str) -> RunSpec:
        """Further executors get it too, as with a higher one they could preempt their own job."""
        if not is_dns_subdomain(priority_class):
            raise SpecError(f"[kueue] backfill_priority_class: {priority_class!r} is not a name")
        self._log.info("This is a backfill, so its priority class is %s", priority_class)
        roles = (
            replace(role, growth=replace(role.growth, priority_class=None)) if role.growth else role
            for role in spec.roles
        )
        return replace(spec, priority_class=priority_class, roles=tuple(roles))

    def _run_again(self, run: TrackRequest, report: Report, failure: "Failure") -> RunResult | None:
        summary, verdict = report.summary, report.verdict
        if not (summary and verdict and sizing.failed_for_its_reduction(summary, verdict)):
            return None
        self._log.warning("%s", failure)
        self._log.warning(
            "autosize had reduced this run, so the job runs again at its declared size. That "
            "spends no retry, and later runs will get more"
        )
        self.cleanup.report_end()
        limit = self._task.execution_timeout
        started_at = run.deadline - limit.total_seconds() if run.deadline and limit else time.time()
        return self.submit(started_at, is_second_run=True)

    def _infer_run(self) -> None:
        conn_id, name = self._submission.conn_id, origin_of(self._ti).run_name
        namespace = self._connection(conn_id).defaults(self._submission.namespace).namespace
        if is_dns_label(namespace):
            run = TrackRequest(kubernetes_conn_id=conn_id, namespace=namespace, workload=name)
            self.cleanup.own(run)

    def _wait_for_resource_quota(self, error: QuotaExceededError, started_at: float) -> None:
        """Nothing exists yet, so the wait holds no quota. Deferred, it holds no worker either."""
        first_run = self._history.first_run() if self._submission.autosize else None
        since = first_run.ended_at if first_run else started_at
        limits = {
            "timeouts.startup": (self._submission.policy.timeouts.startup, since),
            "execution_timeout": (self._task.execution_timeout, started_at),
        }
        pause = _RESOURCE_QUOTA_INTERVAL
        for name, (limit, start) in limits.items():
            if limit is not None:
                pause = min(pause, limit - timedelta(seconds=time.time() - start))
                if pause <= timedelta(0):
                    raise ClusterError(
                        f"The namespace had no room within {name} ({duration(limit)}): {error}"
                    )
        self._log.warning("Waiting for room in the namespace's ResourceQuota: %s", error)
        if self._submission.deferrable:
            from airflow.providers.standard.triggers.temporal import TimeDeltaTrigger

            trigger, resume = TimeDeltaTrigger(pause), {"started_at": started_at}
            self._task.defer(trigger=trigger, method_name="submit_again", kwargs=resume)
        time.sleep(pause.total_seconds())
