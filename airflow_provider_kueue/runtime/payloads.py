"""What a task stores in Airflow about its run: its XComs, and the arguments of its trigger."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Literal, Self

from pydantic import Field

from airflow_provider_kueue.lifecycle.cluster import Cluster
from airflow_provider_kueue.lifecycle.pod_logs import PodLogMode
from airflow_provider_kueue.lifecycle.progress_log import Log
from airflow_provider_kueue.lifecycle.runner import Runner, until_admitted, until_finished
from airflow_provider_kueue.state.formats import FORMAT, Frozen, check_format
from airflow_provider_kueue.state.record import Verdict
from airflow_provider_kueue.state.report import Report
from airflow_provider_kueue.state.run import RunRef
from airflow_provider_kueue.status.wait_log import log_wait

# The `TrackRequest`. Airflow drops a deferral's own arguments when it fails the trigger.
RUN_XCOM = "kueue_run"
# The `TrackRequest` of a try that may have to wait for an earlier try's pods, for the task's tab.
SUBMITTING_XCOM = "kueue_submitting"
# The run's summary, for the task's tab once the run has gone.
HISTORY_XCOM = "kueue_history"
# With a dot and the try's number: the try's lines on the Usage page.
USAGE_XCOM = "kueue_usage"
# Set by a trigger that ends while its run goes on, for other copies of it to see.
TRIGGER_ENDED_XCOM = "kueue_trigger_ended"

Limit = Literal["execution_timeout", "timeout"]
TIMED_OUT: dict[Limit, str] = {"execution_timeout": "TaskTimeout", "timeout": "SensorTimeout"}
# Our triggers keep their own deadlines. Airflow's timeout, this much later, is for when none runs.
TRIGGER_GRACE = 15


class TrackRequest(Frozen):
    """Which run a task waits for, how far, and until when."""

    version: int = FORMAT
    kubernetes_conn_id: str | None
    namespace: str
    workload: str
    workload_uid: str | None = None
    until: Literal["admitted", "finished"] = "finished"
    deadline: float | None = None
    """In seconds since the epoch, so that no restart or further deferral resets it."""
    limit: Limit = "execution_timeout"
    """The task's argument that set the deadline."""
    sensors: list[str] = Field(default_factory=list)
    """The ids of the tasks that are to take the run over, as far as the DAG shows them."""

    @classmethod
    def from_xcom(cls, stored: dict[str, Any]) -> Self:
        check_format(stored, f"the XCom {RUN_XCOM}")
        return cls(**stored)

    @property
    def ref(self) -> RunRef:
        return RunRef(self.namespace, self.workload, self.workload_uid)

    def about(self, run: RunRef) -> Self:
        where = {"namespace": run.namespace, "workload": run.name, "workload_uid": run.uid}
        return self.model_copy(update=where)

    async def execute(
        self,
        cluster: Cluster,
        log: Log,
        *,
        before_start: Callable[[], Awaitable[None]] | None = None,
        log_is_masked: bool = False,
    ) -> Report:
        """Reconcile the run, on a worker or in the triggerer."""
        finishing = self.until == "finished"
        pod_log: PodLogMode = "live" if finishing else "at_end"
        runner = Runner(
            cluster,
            self.ref,
            log,
            pod_log=pod_log,
            before_start=before_start,
            while_queued=partial(log_wait, cluster, log),
            log_is_masked=log_is_masked,
        )
        if self.deadline is not None:
            message = f"The task's {self.limit} has passed"
            verdict = Verdict(fault="infrastructure", reason=TIMED_OUT[self.limit], message=message)
            runner.finish_with(verdict, at=self.deadline)
        return await runner.reconcile(until_finished if finishing else until_admitted)
