"""Logs a run's progress. It only reads the record, so every runner logs the same lines."""

import re
from collections import Counter
from typing import Protocol

from airflow_provider_kueue.kube.objects import duration
from airflow_provider_kueue.reconcile.admission import explain_wait
from airflow_provider_kueue.reconcile.view import View
from airflow_provider_kueue.state.record import Admission
from airflow_provider_kueue.state.report import Report, Summary
from airflow_provider_kueue.state.run import RunWorkload
from airflow_provider_kueue.state.usage import describe_hours, describe_use

_REPEAT_AFTER = 60
_NUMBER = re.compile(r"[\d.]+\w*")


class Log(Protocol):
    def info(self, message: str, /, *args: object) -> object: ...
    def warning(self, message: str, /, *args: object) -> object: ...


class ProgressLog:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._serial = 0
        self._said: dict[str, tuple[str, float]] = {}
        self._up: dict[str, int] = {}

    def log_changes(self, view: View, now: float) -> None:
        if (workload := view.workload) is None:
            return
        record = workload.record
        for event in record.history:
            # The ending is logged after the driver's last lines, by `log_outcome`.
            if event.serial > self._serial and event.kind != "ended":
                warning = event.kind in ("warning", "evicted")
                (self._log.warning if warning else self._log.info)("%s", event.text)
            self._serial = max(self._serial, event.serial)
        if record.verdict or record.evicting:
            self._up.clear()
        elif record.admission:
            self._log_pods(view, workload, record.admission, now)
        elif (reason := explain_wait(view, workload)) and self._is_new("queue", reason, now):
            self._log.info("Waiting in queue %s: %s", workload.spec["queueName"], reason)

    def log_retry(self, error: Exception, now: float) -> None:
        if self._is_new("error", str(error), now):
            self._log.warning("Will try again: %s", error)

    def log_outcome(self, report: Report) -> None:
        verdict, result = report.verdict, report.result
        if verdict is None:
            return
        times = (
            f"{duration(result['seconds_queued'])} queued, "
            f"{duration(result['seconds_running'])} running"
        )
        if summary := report.summary:
            self._log_usage(summary)
        if not verdict.succeeded:
            self._log.warning("Failed (%s; %s). %s", verdict.reason, times, verdict.message)
            return
        self._log.info("Succeeded (%s). %s", times, verdict.message)
        for role, counts in result["pods"].items():
            if counts["lost"]:
                self._log.warning("The job lost %s %s pod(s) on the way", counts["lost"], role)

    def _log_usage(self, run: Summary) -> None:
        if run.reserved_hours and (reserved := describe_hours(run.reserved_hours)):
            used = describe_use(run.measurement) if run.measurement else ""
            self._log.info("Reserved %s%s", reserved, f". Used {used}" if used else "")

    def _log_pods(
        self, view: View, workload: RunWorkload, admission: Admission, now: float
    ) -> None:
        up = Counter[str]()
        for uid, seat in workload.record.seats.items():
            pod = view.pods.get(uid)
            if pod is None or seat.ended_at:
                continue
            up[seat.role] += pod.running_since is not None
            # One line for a role: its pods tend to be stuck for the same reason.
            reason = pod.start_problem.partition(":")[0]
            if reason and self._is_new(f"{seat.role} {reason}", reason, now):
                self._log.warning(
                    "The %s pod %s can't start yet. %s", seat.role, pod.name, pod.start_problem
                )
        for role, reserved in admission.counts.items():
            if up[role] > self._up.get(role, 0):
                self._log.info("%s %s pod(s) running, %s reserved", up[role], role, reserved)
            self._up[role] = up[role]

    def _is_new(self, topic: str, text: str, now: float) -> bool:
        """Kueue's figures change with every job that ends; log such a change once a minute."""
        said, said_at = self._said.get(topic, ("", 0.0))
        reworded = _NUMBER.sub("", text) != _NUMBER.sub("", said)
        is_new = reworded or (text != said and now - said_at > _REPEAT_AFTER)
        if is_new:
            self._said[topic] = (text, now)
        return is_new
