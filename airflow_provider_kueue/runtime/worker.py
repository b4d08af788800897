"""What a task does on a worker: it tracks a run, and takes its verdict.

What becomes of the run when the task ends is in `cleanup.py`.
"""

from __future__ import annotations

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, NoReturn, Self, TypeVar

from airflow.sdk import BaseOperator, Context

from airflow_provider_kueue.compat import AirflowSensorTimeout, AirflowTaskTimeout
from airflow_provider_kueue.exceptions import (
    FinalApplicationError,
    FinalInfrastructureError,
    KueueApplicationError,
    KueueInfrastructureError,
    KueueSpecError,
    as_task_errors,
)
from airflow_provider_kueue.kube.errors import ClusterError
from airflow_provider_kueue.kueue.roles import SpecError
from airflow_provider_kueue.lifecycle.cluster import Cluster, ClusterCall
from airflow_provider_kueue.runtime.cleanup import WorkerCleanup
from airflow_provider_kueue.runtime.connection import read_connection
from airflow_provider_kueue.runtime.payloads import RUN_XCOM, TIMED_OUT, TRIGGER_GRACE, TrackRequest
from airflow_provider_kueue.runtime.task_history import TaskHistory
from airflow_provider_kueue.runtime.task_states import ENDED
from airflow_provider_kueue.state.formats import check_format
from airflow_provider_kueue.state.record import CANCELLED_BY_USER, Verdict
from airflow_provider_kueue.state.report import Report
from airflow_provider_kueue.state.result import RunResult

if TYPE_CHECKING:
    from airflow.triggers.base import BaseTrigger

    from airflow_provider_kueue.status.failures import Failure

T = TypeVar("T")


class RunningTask(NamedTuple):
    task: BaseOperator
    context: Context
    trigger: type[BaseTrigger]
    """What the task defers to."""
    has_callbacks: bool


class Worker(ABC):
    """Use it as a context manager: on the way out it cleans up, and raises the task's errors."""

    _has_job: ClassVar[bool]
    """Whether the task defines the job. If so, a retry can rerun it, and Airflow has its masks."""

    def __init__(self, running: RunningTask) -> None:
        task, context, trigger, has_callbacks = running
        self._task = task
        self._ti = context["ti"]
        self._log = task.log
        self._trigger = trigger
        self._connection = cache(read_connection)
        self._current_call: ClusterCall[Any] | None = None
        self._killed = False
        self._result: RunResult | None = None
        self._history = TaskHistory(context, task.log)
        self.cleanup = WorkerCleanup(
            self._ti, task.log, self._connection, self._history, has_callbacks=has_callbacks
        )

    @property
    def result(self) -> RunResult | None:
        """The latest that is known of the run."""
        return self._result

    @property
    def return_value(self) -> Any:
        """What the task returns, once the run has reached its goal."""
        return self._result

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            if isinstance(error, asyncio.CancelledError):
                self.kill()  # The signal may have come before the task knew which run is its own.
                raise KueueInfrastructureError(
                    "The task was stopped, and its run cancelled"
                ) from None
            if error:
                self.cleanup.on_error(error)
        finally:
            self.cleanup.report_end()
        if isinstance(error, SpecError | ClusterError):
            with as_task_errors():
                raise error

    def kill(self) -> None:
        self._killed = True
        if self._current_call:
            self._current_call.cancel()
        self.cleanup.on_kill()

    def resume(self, event: dict[str, Any]) -> RunResult:
        """Continue after the trigger has fired."""
        self.find_run()
        check_format(event, "the trigger's event")
        if "error" in event:
            raise ClusterError(event["error"])
        report = Report(**event["report"])
        if self.cleanup.run is None:
            raise ClusterError(
                f"the XCom {RUN_XCOM}, which says how to reach Workload {report.ref.name}, "
                "is missing. Don't delete the XComs of a deferred task"
            )
        self.cleanup.own(self.cleanup.run.about(report.ref))
        return self._take_verdict(report)

    def resume_overdue(self) -> RunResult:
        """No triggerer has enforced the deadline, so the worker does, with the same outcome."""
        self._load_run_xcom()
        assert self.cleanup.run
        return self._track(self.cleanup.run, deferred=False)

    def find_run(self) -> bool:
        """Find the run of a task that resumes. Returns whether its XCom named it."""
        if not (loaded := self._load_run_xcom()):
            self._infer_run()
        return loaded

    def find_inherited_run(self) -> None:
        """For a try that ended before `execute`, as in a template: find any run that it has."""
        if not self._load_run_xcom() and (self._ti.try_number > 1 or not self._has_job):
            self._infer_run()

    @abstractmethod
    def _infer_run(self) -> None:
        """Tell `cleanup` which run is the task's, as far as the task's arguments say."""

    def _load_run_xcom(self) -> bool:
        ti = self._ti
        try:
            if stored := ti.xcom_pull(ti.task_id, key=RUN_XCOM, map_indexes=ti.map_index):
                self.cleanup.own(TrackRequest.from_xcom(stored))
        except ClusterError:
            raise
        except Exception as error:  # It is damaged, or its backend is down.
            self._log.warning("The XCom %s can't be read: %r", RUN_XCOM, error)
        return self.cleanup.run is not None

    def _save_run_xcom(self, run: TrackRequest) -> None:
        self.cleanup.own(run)
        self._ti.xcom_push(RUN_XCOM, run.model_dump())

    def _track(self, run: TrackRequest, *, deferred: bool) -> RunResult:
        self._save_run_xcom(run)
        if deferred:
            self._defer(run)
        try:
            report = self._call(lambda it: run.execute(it, self._log, log_is_masked=self._has_job))
        except asyncio.CancelledError:
            # If the kill came just after the job had succeeded, a retry would run the job again.
            if (success := self.cleanup.late_success()) is None:
                raise
            report = success
        return self._take_verdict(report)

    def _defer(self, run: TrackRequest) -> NoReturn:
        # Airflow would refuse to defer such a task, so no trigger would ever cancel the run.
        if self.cleanup.stored_state() in (*ENDED, "restarting") or self._killed:
            raise asyncio.CancelledError
        timeout = None
        if run.deadline is not None:
            timeout = timedelta(seconds=max(0, run.deadline - time.time()) + TRIGGER_GRACE)
        trigger = self._trigger(**run.model_dump())
        self._task.defer(trigger=trigger, method_name="execute_complete", timeout=timeout)

    def _call(self, work: Callable[[Cluster], Awaitable[T]]) -> T:
        if self._killed:  # Airflow lets a task run on after `on_kill`, long enough to submit a job.
            raise asyncio.CancelledError
        assert self.cleanup.run
        call = ClusterCall(self._connection(self.cleanup.run.kubernetes_conn_id).config, work)
        self._current_call = call
        return call.result()

    def _take_verdict(self, report: Report) -> RunResult:
        """Return the run's result, or raise if it has failed."""
        assert self.cleanup.run
        run, verdict = self.cleanup.run, report.verdict
        result: RunResult = report.result | {"kubernetes_conn_id": run.kubernetes_conn_id}
        self._result = result
        if verdict is None:
            return result
        failure = None if verdict.succeeded else self._explain(report, verdict)
        if report.summary:
            summary = self._history.complete(report.summary, failure.cause if failure else None)
            report = report.model_copy(update={"summary": summary})
            if hours := summary.try_hours:
                result["reserved_hours"] = hours
        self.cleanup.on_verdict(report)
        if failure is None:
            return result
        if second := self._run_again(run, report, failure):
            return second
        if self._task.do_xcom_push and self.return_value is result:
            self._ti.xcom_push("return_value", result)
        raise self._error_for(verdict, failure)

    def _explain(self, report: Report, verdict: Verdict) -> Failure:
        # Not above: every submission would pay for importing the rules.
        from airflow_provider_kueue.status.failures import Failure, explain_failure

        with suppress(Exception):  # No fault of the explanation may replace the verdict.
            return self._call(lambda it: explain_failure(it.api, report, is_masked=self._has_job))
        return Failure(verdict.message)

    def _run_again(self, run: TrackRequest, report: Report, failure: Failure) -> RunResult | None:
        """The result of a second run, if the failure calls for one."""
        return None

    def _error_for(self, verdict: Verdict, failure: Failure) -> BaseException:
        if verdict.reason == TIMED_OUT["execution_timeout"]:
            return AirflowTaskTimeout(verdict.message)
        if verdict.reason == TIMED_OUT["timeout"]:
            return AirflowSensorTimeout(verdict.message)
        if verdict.fault == "spec":
            return KueueSpecError(str(failure))
        if verdict.reason == CANCELLED_BY_USER:
            return FinalInfrastructureError(verdict.message)
        application = verdict.fault == "application"
        if self._has_job:
            kind = KueueApplicationError if application else KueueInfrastructureError
            return kind(str(failure))
        headline = f"{failure.headline}. To run the job again, clear the task that submits it"
        final = FinalApplicationError if application else FinalInfrastructureError
        return final(str(replace(failure, headline=headline)))
