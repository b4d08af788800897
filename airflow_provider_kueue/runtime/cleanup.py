"""What happens to a run when its task ends, for every way in which a task can end.

The rule: a run stays only if a later try or a sensor will take it over, or if `keep_pods` keeps it.
Otherwise it is cancelled and deleted. Who does that depends on where the task is when it ends:

- On a worker, `WorkerCleanup` has a method for each ending.
- Deferred, and then cleared or marked: `on_trigger_killed`.
- Waiting for a retry, a pool slot or a poke, or with its last worker killed: `sweep_ended_tasks`.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

from airflow.sdk.execution_time.xcom import XCom
from asgiref.sync import sync_to_async

from airflow_provider_kueue import compat
from airflow_provider_kueue.kube.credentials import ClusterConfig
from airflow_provider_kueue.kube.errors import ClusterError
from airflow_provider_kueue.kube.names import label_value
from airflow_provider_kueue.kube.pacing import retry
from airflow_provider_kueue.kueue import well_known
from airflow_provider_kueue.kueue.roles import SpecError
from airflow_provider_kueue.lifecycle.cancel import cancel_and_delete, delete_run
from airflow_provider_kueue.lifecycle.cluster import Cluster, ClusterCall
from airflow_provider_kueue.lifecycle.progress_log import Log
from airflow_provider_kueue.lifecycle.reattach import cancel_all_tries
from airflow_provider_kueue.lifecycle.sweep import Sweep, SweepAction
from airflow_provider_kueue.runtime.connection import KubernetesConnection, connect
from airflow_provider_kueue.runtime.metrics import emit_run_metrics
from airflow_provider_kueue.runtime.payloads import (
    HISTORY_XCOM,
    RUN_XCOM,
    TRIGGER_ENDED_XCOM,
    TrackRequest,
)
from airflow_provider_kueue.runtime.task_history import TaskHistory, documents_of
from airflow_provider_kueue.runtime.task_states import ENDED, Task, origin_of, read_states, state_of
from airflow_provider_kueue.state.formats import UnreadableError
from airflow_provider_kueue.state.report import Report, Summary
from airflow_provider_kueue.state.run import RunWorkload

T = TypeVar("T")

# How long each caller waits for the pods to stop. After that Kubernetes completes the deletion.
_WAIT_ON_WORKER = 60
_WAIT_WHEN_KILLED = 2  # Airflow sends SIGKILL five seconds after SIGTERM.
_WAIT_IN_TRIGGERER = 20
_WAIT_IN_SWEEP = 120
# Airflow gives all of a task's callbacks twenty seconds.
_CALLBACK_TIMEOUT = 12
_DELAYS_AFTER_CLEAR = (2, 4, 8, 16, 32, 64, 128)
_pushing: set[asyncio.Task[None]] = set()
_NEVER_RETRIED = (
    compat.AirflowFailException,
    compat.AirflowSensorTimeout,
    compat.AirflowSkipException,
)


class WorkerCleanup:
    """Knows which run is the task's, and deals with it when the task ends on a worker."""

    def __init__(
        self,
        ti: Any,
        log: Log,
        connection: Callable[[str | None], KubernetesConnection],
        history: TaskHistory,
        *,
        has_callbacks: bool,
    ) -> None:
        """A task has no callbacks when another task calls its `execute`."""
        self._ti = ti
        self._log = log
        self._connection = connection
        self._history = history
        self._has_callbacks = has_callbacks
        self._run: TrackRequest | None = None
        self._cancelled: TrackRequest | None = None
        self._to_delete_after_success: TrackRequest | None = None
        self._unreported: Report | None = None

    @property
    def run(self) -> TrackRequest | None:
        return self._run

    def own(self, run: TrackRequest | None) -> None:
        """Make this the run to clean up. Without a UID, it stands for the runs of all tries."""
        self._run = run

    def on_verdict(self, report: Report) -> None:
        """The job has ended by itself, or was ended from outside."""
        assert self._run
        assert report.verdict
        run, self._unreported = self._run.about(report.ref), report
        if report.keep_pods:
            self._log.info(
                "Keeping the pods. Delete them with: kubectl delete workload -n %s %s",
                *(run.namespace, run.workload),
            )
        elif report.verdict.succeeded and self._has_callbacks:
            # Until Airflow has stored the success, only the Workload can tell a retry about it.
            self._to_delete_after_success = run
        else:
            self._call(run, lambda cluster: delete_run(cluster, run.ref))
        self._run = None

    def on_error(self, error: BaseException) -> None:
        """The task's code has raised."""
        if isinstance(error, compat.TaskDeferred | compat.AirflowRescheduleException):
            return
        if isinstance(error, SpecError):
            self._cancel("Its task can't run as it is written")
        elif isinstance(error, compat.AirflowTaskTimeout):
            self._cancel("The task's execution_timeout has passed")
        elif isinstance(error, _NEVER_RETRIED):
            self._cancel(f"Its task ended with {type(error).__name__}")
        elif isinstance(error, ClusterError):
            self._cancel_unless_retried("Its task lost track of it")
        else:
            self._cancel_unless_retried(f"Its task failed with {type(error).__name__}")

    def on_trigger_failed(self) -> None:
        self._cancel_unless_retried("Its trigger failed")

    def on_sensor_gave_up(self) -> None:
        """Airflow retries neither a sensor that timed out nor one that skipped."""
        self._cancel("Its sensor gave up")
        self.report_end()

    def on_kill(self) -> None:
        """The task was cleared or marked, or its worker got SIGTERM."""
        # Airflow also kills a task that has succeeded, if its callbacks are slow.
        if getattr(self._ti, "state", None) != "success":
            self._cancel("Its task was stopped", _WAIT_WHEN_KILLED)

    def on_success(self) -> None:
        """The success callback. Airflow calls it even if it could not store the success."""
        if not (self._to_delete_after_success or self._run):
            return
        state = self.stored_state()
        if state == "success":
            self._run = None  # A sensor takes it over.
        if state in ENDED:
            self.on_last_try()
        elif self._to_delete_after_success:
            self._log.warning(
                "Airflow has not confirmed the task's success, so Workload %s stays for a retry "
                "or for `airflow-kueue sweep`",
                self._to_delete_after_success.workload,
            )

    def on_last_try(self) -> None:
        """The failure or skip callback, which Airflow calls only when no retry follows."""
        if run := self._to_delete_after_success:
            self._call(run, lambda cluster: delete_run(cluster, run.ref), _CALLBACK_TIMEOUT)
        self._cancel("Its task has ended, with no retry", _CALLBACK_TIMEOUT / 3, _CALLBACK_TIMEOUT)
        self.report_end()

    def late_success(self) -> Report | None:
        """The report of a job that had already succeeded when it was cancelled."""
        report = self._unreported
        return report if report and report.result["outcome"] == "succeeded" else None

    def report_end(self) -> None:
        """Emit the metrics and keep the history. Not safe in a signal handler, unlike `on_kill`."""
        report, self._unreported = self._unreported, None
        if report is None:
            return
        try:
            if report.summary:
                self._history.keep(report.summary)
            emit_run_metrics(report, self._ti.dag_id, self._ti.task_id)
        except Exception as error:  # It must not change the task's verdict.
            self._log.warning("The run's history could not be kept: %r", error)

    def stored_state(self) -> str | None:
        """The task's state in Airflow's database. None also if Airflow can't be asked."""
        if self._has_callbacks:
            with suppress(Exception):
                task = Task.of(self._ti)
                return read_states([task]).get(task)
        return None

    def _cancel_unless_retried(self, why: str) -> None:
        """A retry reattaches to the run. If a `retry_policy` refuses it, `on_last_try` follows."""
        if self._ti.try_number > self._ti.max_tries:
            self._cancel(why)

    def _cancel(
        self, why: str, wait: float = _WAIT_ON_WORKER, timeout: float | None = None
    ) -> None:
        if (run := self._run) is None or run is self._cancelled:
            return
        self._cancelled, ref = run, run.ref
        if ref.uid is None:
            origin = origin_of(self._ti)
            self._call(run, lambda it: cancel_all_tries(it, ref, origin, why, wait), timeout)
        else:
            report = self._call(run, lambda it: cancel_and_delete(it, ref, why, wait), timeout)
            self._unreported = report

    def _call(
        self,
        run: TrackRequest,
        work: Callable[[Cluster], Awaitable[T]],
        timeout: float | None = None,
    ) -> T | None:
        """A kill doesn't interrupt this, and its failure never changes the task's verdict."""
        try:
            config = self._connection(run.kubernetes_conn_id).config
            return ClusterCall(config, lambda it: asyncio.wait_for(work(it), timeout)).result()
        except Exception as error:
            why = str(error) or type(error).__name__
            self._log.warning("The run's objects are left for `airflow-kueue sweep`: %s", why)
            return None


async def on_trigger_killed(arguments: dict[str, Any], instance: Any, log: Log) -> None:
    """Cancel the run of a deferred task that was cleared or marked.

    Airflow also kills a trigger that has only moved to another triggerer, so the task's state
    decides.
    """
    run, task = TrackRequest(**arguments), Task.of(instance)
    state = await state_of(task)
    why = await _why_cancel_deferred(run, task, state)
    if why is None:
        log.info("The task is %s, so Workload %s is left alone", state, run.workload)
        return
    log.warning("%s. Deleting Workload %s", why, run.workload)
    async with connect(run.kubernetes_conn_id) as cluster:
        report = await cancel_and_delete(cluster, run.ref, why, _WAIT_IN_TRIGGERER)
    if report:  # No worker will resume the task and report this.
        emit_run_metrics(report, task.dag_id, task.task_id)
        if report.summary:
            await _keep_history(task, report.summary, instance.try_number, has_ended=state in ENDED)


async def _keep_history(task: Task, run: Summary, try_number: int, *, has_ended: bool) -> None:
    """A trigger can write only XComs, which Airflow deletes as the task's next try starts."""
    if run.origin and run.origin.is_second_run:
        with suppress(Exception):
            run = run.model_copy(update={"first_run": Summary(**await _pull(task, HISTORY_XCOM))})
    documents = documents_of(run, try_number)
    if has_ended:
        await _push(task, HISTORY_XCOM, run.model_dump(mode="json"))
    for key, document in documents.items():
        await _push(task, key, document)
    if not has_ended:
        _pushing.add(pushing := asyncio.create_task(_push_once_deleted(task, documents)))
        pushing.add_done_callback(_pushing.discard)


async def _push_once_deleted(task: Task, documents: dict[str, Any]) -> None:
    """After a clear, the next try usually starts within seconds."""
    with suppress(Exception):
        for delay in _DELAYS_AFTER_CLEAR:
            await asyncio.sleep(delay)
            if await _pull(task, next(iter(documents))) is None:
                for key, document in documents.items():
                    await _push(task, key, document)


async def on_trigger_ended_early(task: Task) -> None:
    """Record that a trigger ended before its run, so that no other copy takes that for a clear."""
    await _push(task, TRIGGER_ENDED_XCOM, True)


async def _why_cancel_deferred(run: TrackRequest, task: Task, state: str | None) -> str | None:
    if state == "success" and run.until == "admitted" and await _has_trigger_ended(task):
        return None  # Another copy of the trigger fired, and a sensor takes the run over.
    if state in ENDED:
        return f"The task was marked {state}"
    if state is None or (state in ("scheduled", "queued") and not await _resumes(run, task)):
        return "The task was cleared"
    return None  # The try that is running, or the next one, deals with the run.


async def _resumes(run: TrackRequest, task: Task) -> bool:
    """Whether a task that is on its way to a worker continues this try, rather than a new one.

    Airflow tells a trigger neither the task's try nor its `max_tries`. But a task leaves `deferred`
    only when it is cleared, its deadline passes or a trigger ends, and we can see the last two.
    """
    if (run.deadline and run.deadline <= time.time()) or await _has_trigger_ended(task):
        return True
    selector = f"{well_known.RUN}={run.workload}"
    async with connect(run.kubernetes_conn_id) as cluster:
        found = await retry(lambda: cluster.workloads(run.namespace, selector))
    ours = (each for each in found if each.uid == run.workload_uid)
    return all(each.record.verdict and each.holding("Finished") for each in ours)


async def _has_trigger_ended(task: Task) -> bool:
    return bool(await _pull(task, TRIGGER_ENDED_XCOM))


async def _pull(task: Task, key: str) -> Any:
    return await sync_to_async(XCom.get_one)(key=key, **task._asdict())


async def _push(task: Task, key: str, value: object) -> None:
    with suppress(Exception):
        await sync_to_async(XCom.set)(key, value, **task._asdict())


def sweep_ended_tasks(
    config: ClusterConfig, namespace: str, installation: str, *, dry_run: bool
) -> Sweep:
    """Delete the runs of tasks that ended while no worker or trigger was running them."""
    selector = f"{well_known.INSTALLATION}={label_value(installation)}"
    # The runs are listed first, so none can be of a later try than the state that is read.
    workloads = ClusterCall(
        config, lambda it: retry(lambda: it.workloads(namespace, selector), _WAIT_IN_SWEEP)
    ).result()
    unwanted: dict[RunWorkload, str] = {}
    result = Sweep([], [])
    for workload in workloads:
        try:
            if why := _why_sweep(workload):
                unwanted[workload] = why
        except UnreadableError:
            pass  # It belongs to a later release.
        except Exception as error:
            result.failures.append(f"could not ask Airflow about {workload.name}: {error!r}")

    async def delete(cluster: Cluster, workload: RunWorkload, why: str) -> None:
        action = SweepAction("remove", workload, why)
        try:
            if not dry_run:
                await cancel_and_delete(cluster, workload.ref, why.capitalize(), _WAIT_IN_SWEEP)
        except Exception as error:
            result.failures.append(f"could not {action}: {error}")
        else:
            result.done.append(action)

    ClusterCall(
        config, lambda it: asyncio.gather(*(delete(it, *each) for each in unwanted.items()))
    ).result()
    return result


def _why_sweep(workload: RunWorkload) -> str | None:
    plan, verdict = workload.plan, workload.record.verdict
    is_kept = verdict and plan.policy.keeps_pods(verdict.succeeded)
    if plan.origin is None or workload.deleting or is_kept:
        return None
    task = Task.of(plan.origin)
    # A task that Airflow doesn't know may be in another installation that has the same id.
    state = read_states([task]).get(task, "unknown")
    if state is None:
        return "its task was cleared"
    if state == "success":
        if (stored := XCom.get_one(key=RUN_XCOM, **task._asdict())) is None:
            return None
        if (run := TrackRequest.from_xcom(stored)).until != "finished":
            # A finished run holds no quota, and a sensor that is cleared can still collect it.
            return "its sensor has ended" if not verdict and _sensors_ended(task, run) else None
    return f"its task has ended ({state})" if state in ENDED else None


def _sensors_ended(task: Task, run: TrackRequest) -> bool:
    sensors = [task._replace(task_id=each) for each in run.sensors]
    states = read_states(sensors) if sensors else {}
    return bool(sensors) and all(states.get(each) in ENDED for each in sensors)
