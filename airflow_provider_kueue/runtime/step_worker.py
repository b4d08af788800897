"""A step that is a job of its own: its task returns the step's value, and not the run's result."""

from typing import Any

from airflow_provider_kueue.jobs.kinds import VALUE_PREFIX
from airflow_provider_kueue.jobs.spark.steps.program import unpack
from airflow_provider_kueue.kube.errors import NotFoundError, RejectedError
from airflow_provider_kueue.kube.logs import LogReader
from airflow_provider_kueue.kube.objects import Json
from airflow_provider_kueue.kube.pacing import retry
from airflow_provider_kueue.lifecycle.cluster import Cluster
from airflow_provider_kueue.runtime.operator_worker import OperatorWorker
from airflow_provider_kueue.state.formats import check_format
from airflow_provider_kueue.state.record import Verdict
from airflow_provider_kueue.state.report import Report
from airflow_provider_kueue.state.result import RunResult
from airflow_provider_kueue.state.run import RunRef

_TIMEOUT = 120


class StepWorker(OperatorWorker):
    _value: Any = None

    @property
    def return_value(self) -> Any:
        return self._value

    def _take_verdict(self, report: Report) -> RunResult:
        if (verdict := report.verdict) and verdict.succeeded:
            try:
                self._value = self._read_value(report.ref, verdict)
            except ValueError as error:
                # As a failure, the run is deleted, so that a retry runs the step again.
                message = f"The step has run, but its return value was lost: {error}"
                lost = {"fault": "infrastructure", "reason": "ValueLost", "message": message}
                verdict = verdict.model_copy(update=lost | {"pod": None})
                report = report.model_copy(update={"verdict": verdict, "keep_pods": False})
        return super()._take_verdict(report)

    def _read_value(self, ref: RunRef, verdict: Verdict) -> Any:
        """Raises ValueError if it is lost for good."""
        message = verdict.output
        if not (isinstance(message, dict) and "sha256" in message):
            raise ValueError("the driver exited without one, as after os._exit()")
        check_format(message, "the step's return value")
        if "value" in message:
            return unpack(message, [])
        return self._call(lambda it: _read_from_log(it, ref, verdict, message))


async def _read_from_log(cluster: Cluster, ref: RunRef, verdict: Verdict, message: Json) -> Any:
    assert verdict.pod
    assert verdict.container
    reader = LogReader(cluster.api, ref.namespace, verdict.pod, verdict.container, lambda _: None)
    try:
        texts = [line.text.decode(errors="replace") for line in await retry(reader.tail, _TIMEOUT)]
        ours = (text.removeprefix(VALUE_PREFIX) for text in texts if text.startswith(VALUE_PREFIX))
        return unpack(message, list(ours))
    except (NotFoundError, RejectedError, ValueError):
        raise ValueError(
            f"a large one travels in the log of {verdict.pod}, which was deleted or rotated. "
            "Retry the task, or write the value to storage and return its path"
        ) from None
