"""What operators and sensors share: tracking a run, reporting its end, and letting it go."""

from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator, Context

if TYPE_CHECKING:
    from airflow_provider_kueue.lifecycle.result import RunResult
    from airflow_provider_kueue.operators.tracker import Tracker


class RunTask(BaseOperator):
    """Airflow's entry points. The work is in `Tracker`, which DAG files don't import."""

    ui_color = "#d6e4fb"

    kubernetes_conn_id: str | None
    deferrable: bool
    _can_rerun_job = True
    _tracker: "Tracker | None" = None
    _killed = False

    def execute_complete(self, context: Context, event: dict[str, Any]) -> "RunResult":
        with self._open_tracker(context) as tracker:
            tracker.recall_order()
            return tracker.conclude_from(event)

    def execute_overdue(self, context: Context) -> "RunResult":
        """No triggerer has enforced the deadline, so the worker does, with the same outcome."""
        with self._open_tracker(context) as tracker:
            tracker.recall_order()
            assert tracker.order
            return tracker.track(tracker.order, deferred=False)

    def resume_execution(
        self, next_method: str, next_kwargs: dict[str, Any] | None, context: Context
    ) -> Any:
        # Airflow's own way to fail a deferred task. It doesn't call on_kill.
        if next_method == "__fail__":
            with self._open_tracker(context) as tracker:
                tracker.recall_order()
                if tracker.order and "timeout" in str((next_kwargs or {}).get("error")).lower():
                    next_method, next_kwargs = "execute_overdue", {}
                else:
                    tracker.give_up("Its trigger failed")
        return super().resume_execution(next_method, next_kwargs, context)

    def on_kill(self) -> None:
        self._killed = True
        if self._tracker:
            self._tracker.kill()

    def _open_tracker(self, context: Context) -> "Tracker":
        from airflow_provider_kueue.operators.tracker import Tracker

        self._tracker = Tracker(self, context, can_rerun_job=self._can_rerun_job)
        if self._killed:
            self._tracker.kill()
        return self._tracker
