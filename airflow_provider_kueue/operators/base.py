"""The base classes of the operators and of the run's sensor. The work is in `runtime/worker.py`."""

import time
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypeVar, get_args

from airflow.sdk import BaseOperator, Context, XComArg
from pydantic import ValidationError

from airflow_provider_kueue.config import DEFAULT_CONN_ID
from airflow_provider_kueue.exceptions import KueueSpecError
from airflow_provider_kueue.state.policy import ExecutorLogs, KeepPods, OnEviction, Policy, Timeouts

if TYPE_CHECKING:
    from jinja2 import Environment

    from airflow_provider_kueue.jobs.common.job import Defaults
    from airflow_provider_kueue.kueue.roles import RunSpec
    from airflow_provider_kueue.runtime.operator_worker import OperatorWorker
    from airflow_provider_kueue.runtime.worker import RunningTask, Worker

W = TypeVar("W", bound="Worker")
WaitUntil = Literal["finished", "admitted", "submitted"]


class RunTask(BaseOperator):
    """A task that has a run. It passes each of Airflow's calls on to a `Worker`."""

    ui_color = "#d6e4fb"

    _worker: "Worker | None" = None
    _killed = False
    _has_callbacks = False

    def execute_complete(self, context: Context, event: dict[str, Any]) -> Any:
        with self._new_worker(context) as worker:
            worker.resume(event)
        return worker.return_value

    def execute_overdue(self, context: Context) -> Any:
        with self._new_worker(context) as worker:
            worker.resume_overdue()
        return worker.return_value

    def resume_execution(
        self, next_method: str, next_kwargs: dict[str, Any] | None, context: Context
    ) -> Any:
        # The trigger failed or timed out. `on_kill` is not called.
        if next_method == "__fail__" and self._has_run:
            with self._new_worker(context) as worker:
                timed_out = "timeout" in str((next_kwargs or {}).get("error")).lower()
                if worker.find_run() and timed_out:
                    next_method, next_kwargs = "execute_overdue", {}
                else:
                    worker.cleanup.on_trigger_failed()
        return super().resume_execution(next_method, next_kwargs, context)

    def on_kill(self) -> None:
        self._killed = True
        if self._worker:
            self._worker.kill()

    @property
    def _has_run(self) -> bool:
        """A step in a session has no run of its own."""
        return True

    def _new_worker(self, context: Context) -> "Worker":
        raise NotImplementedError

    def _running(self, context: Context) -> "RunningTask":
        from airflow_provider_kueue.runtime.worker import RunningTask
        from airflow_provider_kueue.triggers.run import KueueRunTrigger

        return RunningTask(self, context, KueueRunTrigger, self._has_callbacks)

    def _use(self, worker: W) -> W:
        self._worker = worker
        if self._killed:
            worker.kill()
        return worker

    def _do_render_template_fields(
        self,
        parent: Any,
        template_fields: Iterable[str],
        context: Context,
        jinja_env: "Environment",
        seen_oids: set[int],
    ) -> None:
        """The first method that Airflow calls on a task that it runs, mapped or not."""
        is_running = getattr(context.get("ti"), "task", None) is self
        if is_running and self._has_run and not self._has_callbacks:
            self._add_callbacks()
        super()._do_render_template_fields(parent, template_fields, context, jinja_env, seen_oids)
        if parent is self:
            self._after_rendering(context)

    def _after_rendering(self, context: Context) -> None:
        pass

    def _add_callbacks(self) -> None:
        """Only a callback learns how Airflow has ended the task, whatever the cause.

        They aren't added as the DAG is parsed, where a cluster policy would take them for the
        user's. They come last, since all callbacks share `[core] task_success_overtime`.
        """
        for name, ours in {
            "on_success_callback": self._on_success,
            "on_failure_callback": self._on_last_try,
            "on_skipped_callback": self._on_last_try,
        }.items():
            theirs = getattr(self, name) or ()
            setattr(self, name, [*([theirs] if callable(theirs) else theirs), ours])
        self._has_callbacks = True

    def _on_success(self, context: Context) -> None:
        if self._worker:
            self._worker.cleanup.on_success()

    def _on_last_try(self, context: Context) -> None:
        if (worker := self._worker) is None:
            worker = self._new_worker(context)
            worker.find_inherited_run()
        worker.cleanup.on_last_try()


class RunOperator(RunTask):
    """Submits a run to Kueue and tracks it.

    :param queue_name: The LocalQueue. (``queue`` is Airflow's own argument.)
    :param namespace: Like the queue and the priority, it defaults to the manifest's, the
        connection's, and then that of the ``[kueue]`` configuration.
    :param priority_class: A WorkloadPriorityClass.
    :param kubernetes_conn_id: A connection of type ``kubernetes``.
    :param deferrable: Wait in the triggerer instead of holding a worker.
    :param wait_until: ``finished``; or ``admitted`` or ``submitted``, to hand the run to a sensor.
    :param timeouts: Limits for the queue, start-up and run time: a ``Timeouts`` or a dict.
    :param on_eviction: ``requeue`` to run again from the start, or ``fail``.
    :param max_reruns: How many evictions are followed by a rerun.
    :param keep_pods: Keep finished pods for debugging: ``never``, ``on_failure`` or ``always``.
    :param executor_logs: Whose last lines go into the task's log: those of executors or workers
        that fail (``on_failure``), of all (``always``), or of none (``never``).
    """

    template_fields: Sequence[str] = (
        "queue_name",
        "namespace",
        "priority_class",
        "kubernetes_conn_id",
    )

    def __init__(
        self,
        *,
        queue_name: str | None = None,
        namespace: str | None = None,
        priority_class: str | None = None,
        kubernetes_conn_id: str | None = DEFAULT_CONN_ID,
        deferrable: bool = True,
        wait_until: WaitUntil = "finished",
        timeouts: Timeouts | Mapping[str, Any] | None = None,
        on_eviction: OnEviction = "requeue",
        max_reruns: int = 5,
        keep_pods: KeepPods = "never",
        executor_logs: ExecutorLogs = "on_failure",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.queue_name = queue_name
        self.namespace = namespace
        self.priority_class = priority_class
        self.kubernetes_conn_id = kubernetes_conn_id
        self.deferrable = deferrable
        self.wait_until = wait_until
        self.timeouts = timeouts
        self.on_eviction = on_eviction
        self.max_reruns = max_reruns
        self.keep_pods = keep_pods
        self.executor_logs = executor_logs
        self._policy()  # None of it is templated, so a mistake can show as the DAG is parsed.

    def execute(self, context: Context) -> Any:
        return self.submit_again(context)

    def submit_again(
        self, context: Context, event: object = None, started_at: float | None = None
    ) -> Any:
        """Also where the task resumes after waiting for a shared run or a ResourceQuota."""
        with self._new_worker(context) as worker:
            worker.submit(started_at or time.time())
        return worker.return_value

    @property
    def _is_autosized(self) -> bool:
        return False

    def _worker_class(self) -> "type[OperatorWorker]":
        from airflow_provider_kueue.runtime.operator_worker import OperatorWorker

        return OperatorWorker

    def _new_worker(self, context: Context) -> "OperatorWorker":
        from airflow_provider_kueue.runtime.operator_worker import Submission

        submission = Submission(
            build_spec=partial(self._build_spec, context),
            autosize=self._is_autosized,
            is_backfill=getattr(context.get("dag_run"), "run_type", None) == "backfill",
            conn_id=self.kubernetes_conn_id,
            namespace=self.namespace,
            policy=self._policy(),
            wait_until=self.wait_until,
            deferrable=self.deferrable,
            sensors=self._sensor_ids(),
        )
        return self._use(self._worker_class()(self._running(context), submission))

    def _sensor_ids(self) -> list[str]:
        """The tasks that take this one's run over."""

        def takes_over(other: object) -> bool:
            run = getattr(other, "run", None) if isinstance(other, RunTask) else None
            sources = XComArg.iter_xcom_references(run)
            return any(source.task_id == self.task_id for source, _ in sources)

        downstream = self.downstream_list if self.get_dag() else ()
        return sorted(each.task_id for each in downstream if takes_over(each))

    def _build_spec(self, context: Context, *, name: str, defaults: "Defaults") -> "RunSpec":
        raise NotImplementedError

    def _policy(self) -> Policy:
        if self.wait_until not in get_args(WaitUntil):
            raise KueueSpecError(
                f"wait_until: {self.wait_until!r} is not one of {', '.join(get_args(WaitUntil))}"
            )
        choices = {name: getattr(self, name) for name in Policy.model_fields}
        try:
            return Policy(**(choices | {"timeouts": self.timeouts or {}}))
        except ValidationError as error:
            problems = (
                f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()
            )
            known = f"timeouts has {', '.join(Timeouts.model_fields)}"
            raise KueueSpecError(
                "; ".join(problems).replace("Extra inputs are not permitted", known)
            ) from None
