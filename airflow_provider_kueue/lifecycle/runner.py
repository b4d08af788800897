"""Applies decisions to the cluster. Operator, sensor, trigger, CLI and controller all use this."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import Any

from airflow_provider_kueue.kube.errors import (
    ConflictError,
    NotFoundError,
    QuotaExceededError,
    RejectedError,
    UnavailableError,
)
from airflow_provider_kueue.kube.pacing import Backoff, retry
from airflow_provider_kueue.kube.watch import Watch
from airflow_provider_kueue.lifecycle import reads
from airflow_provider_kueue.lifecycle.cluster import Cluster
from airflow_provider_kueue.lifecycle.feed import Feed, Item, Update
from airflow_provider_kueue.lifecycle.measuring import Measuring
from airflow_provider_kueue.lifecycle.pod_logs import PodLogMode, PodLogs
from airflow_provider_kueue.lifecycle.progress_log import Log, ProgressLog
from airflow_provider_kueue.reconcile.actions import Action, Query, Reread, Write, WriteRecord
from airflow_provider_kueue.reconcile.decide import decide
from airflow_provider_kueue.reconcile.view import Channel, View
from airflow_provider_kueue.state.record import Record, Verdict
from airflow_provider_kueue.state.report import Report
from airflow_provider_kueue.state.run import RunRef, RunWorkload
from airflow_provider_kueue.state.usage import Progress

Goal = Callable[[View], bool]
"""How far a runner takes a run. A run that is over has reached every goal."""

_QUOTA_RETRY_DELAY = 3.0
_CONFLICTS_BEFORE_PAUSING = 5
# Half of the connection's, so that other runs' requests don't queue behind all of a large gang's.
_CONCURRENT_ACTIONS = 16


def until_finished(view: View) -> bool:
    return False


def until_admitted(view: View) -> bool:
    """Our own pods have been ungated."""
    record = view.workload.record if view.workload and not view.workload_gone else None
    if record is None or record.verdict or record.evicting or not record.admission:
        return False
    return all(member.succeeded or member.uid in record.seats for member in record.members)


def until_stable(view: View) -> bool:
    """It waits in the queue or has finished starting, so it can be left alone for a while."""
    record = view.workload.record if view.workload and not view.workload_gone else None
    if record is None or record.verdict or record.evicting:
        return False
    return record.admission is None or record.admission.was_ready


class Runner:
    """Reconciles one run. Several may do so at once, and any may stop at any moment."""

    def __init__(
        self,
        cluster: Cluster,
        ref: RunRef,
        log: Log,
        *,
        pod_log: PodLogMode = "live",
        log_is_masked: bool = False,
        before_start: Callable[[], Awaitable[None]] | None = None,
        while_queued: Callable[[RunRef], Coroutine[None, None, None]] | None = None,
        show_progress: Callable[[Progress], None] | None = None,
    ) -> None:
        """`before_start` is awaited before each admission is acted on. It may raise.

        `while_queued` runs beside each wait for quota. A runner that follows the pod's log also
        measures the job; for `show_progress`, see `Measuring`.
        """
        self._cluster = cluster
        self._view = View(ref)
        self._progress = ProgressLog(log)
        self._pod_logs = PodLogs(cluster, log, pod_log, log_is_masked=log_is_masked)
        self._measuring = Measuring(cluster, log, show_progress) if pod_log == "live" else None
        self._while_queued = while_queued
        self._waiting: asyncio.Task[None] | None = None
        self._before_start = before_start
        self._may_start = False
        self._changed = asyncio.Event()
        self._feeds: list[Feed[Any]] = []
        self._backoff = Backoff()
        self._conflicts = 0
        self._subscriptions = ExitStack()
        self._watches_shared_run = False

    def finish_with(self, verdict: Verdict, *, at: float = 0) -> None:
        """End the run with this verdict, now or at a later time, unless it has one by then."""
        self._view.requested_verdict = verdict.model_copy(update={"at": at})
        self._changed.set()

    async def reconcile(self, goal: Goal = until_finished, timeout: float | None = None) -> Report:
        """Go on until the run reaches the goal or is over. Past `timeout`, raise TimeoutError."""
        view = self._view
        workloads, pods = await retry(lambda: self._cluster.watches(view.ref.namespace))
        with self._subscriptions:
            self._subscribe(workloads, view.ref.name, View.see_workload, View.lose_workload)
            self._subscribe(pods, view.ref.name, View.see_pod, View.lose_pod, "pod watch")
            try:
                async with asyncio.timeout(timeout):
                    await workloads.listed()
                    await pods.listed()
                    await self._loop(goal, workloads)
                report = self.report()
                if report.verdict:
                    await self._pod_logs.drain(view)
            finally:
                self._pod_logs.stop()
                self._follow_wait(is_queued=False)
                if self._measuring:
                    self._measuring.stop()
        self._progress.log_outcome(report)
        return report

    def report(self) -> Report:
        """The run as it was last seen."""
        view, measured = self._view, self._measuring.latest if self._measuring else None
        pods = view.pods.values()
        return Report.of(
            view.ref, view.workload, pods, gone=view.workload_gone, measurement=measured
        )

    async def _loop(self, goal: Goal, workloads: Watch[RunWorkload]) -> None:
        view = self._view
        while True:
            await self._cluster.decision_throttle.enter()
            self._watch_shared_run(workloads)
            self._changed.clear()
            now = time.time()
            for feed in self._feeds:
                error, feed.error = feed.error, None
                if isinstance(error, UnavailableError):
                    self._progress.log_retry(error, now)
                elif error:
                    raise error
            self._progress.log_changes(view, now)
            self._pod_logs.follow(view)
            self._follow_wait(is_queued=bool(view.workload and view.workload.is_queued))
            if self._measuring:
                self._measuring.follow(view)
            decision = decide(view, now)
            # A pod that seems too slow may have started, in an event that is held back.
            if (
                any(record.verdict for record in _records(decision.actions))
                and self._deliver_events()
            ):
                decision = decide(view, now)
            if self._before_start and not self._may_start and self._admits(decision.actions):
                await self._before_start()
                self._may_start = True
                continue
            if decision.actions:
                await asyncio.sleep(await self._apply(decision.actions))
                continue
            self._backoff.reset()
            self._may_start = False
            view.forget_settled()
            if decision.over or goal(view):
                return
            with suppress(TimeoutError):
                async with asyncio.timeout(decision.wake_at and decision.wake_at - now):
                    await self._changed.wait()

    def _deliver_events(self) -> bool:
        """Returns whether any had been held back."""
        return sum(feed.deliver() for feed in self._feeds) > 0

    def _subscribe(
        self,
        watch: Watch[Item],
        run: str,
        see: Update[Item],
        lose: Update[Item],
        channel: Channel = "workload watch",
    ) -> None:
        self._feeds.append(Feed(self._view, self._changed, channel, see, lose))
        self._subscriptions.enter_context(watch.subscribe(run, self._feeds[-1]))

    def _follow_wait(self, *, is_queued: bool) -> None:
        if is_queued and self._while_queued and not self._waiting:
            self._waiting = asyncio.create_task(self._while_queued(self._view.ref))
        elif self._waiting and not is_queued:
            self._waiting.cancel()
            self._waiting = None

    def _watch_shared_run(self, workloads: Watch[RunWorkload]) -> None:
        """Only the run's own Workload says whether there is one."""
        view = self._view
        if not self._watches_shared_run and view.workload and view.workload.plan.runs_on:
            name = view.workload.plan.runs_on.name
            self._subscribe(workloads, name, View.see_shared_run, View.lose_shared_run)
            self._watches_shared_run = True

    def _admits(self, actions: Sequence[Action]) -> bool:
        """Whether they record an admission, after which any runner ungates the pods."""
        workload = self._view.workload
        if workload is None or workload.record.admission:
            return False
        return any(record.admission and not record.verdict for record in _records(actions))

    async def _apply(self, actions: Sequence[Action]) -> float:
        """Returns how many seconds to leave the cluster alone."""
        view, slots = self._view, asyncio.Semaphore(_CONCURRENT_ACTIONS)

        async def perform(action: Action) -> None:
            async with slots:
                await self._perform(action)

        outcomes = await asyncio.gather(*map(perform, actions), return_exceptions=True)
        errors = [outcome for outcome in outcomes if outcome is not None]
        if not errors and isinstance(actions[0], Write):
            self._backoff.reset()
            self._conflicts, view.refusal = 0, ""
            view.outages.worked("requests", time.time())
        delays = [self._recover(error) for error in {type(each): each for each in errors}.values()]
        return max(delays, default=0)

    def _recover(self, error: BaseException) -> float:
        view = self._view
        if isinstance(error, ConflictError | NotFoundError):
            # Someone else was quicker. Look again, unless a watch has just brought a change.
            self._conflicts += 1
            self._deliver_events()
            view.outdated = not self._changed.is_set()
            if self._conflicts < _CONFLICTS_BEFORE_PAUSING:
                return 0
            return self._backoff.after(UnavailableError(str(error)))
        if isinstance(error, UnavailableError):
            self._progress.log_retry(error, time.time())
            self._may_start = False
            if isinstance(error, QuotaExceededError):
                view.refusal = str(error)
                return _QUOTA_RETRY_DELAY
            view.outages.failed("requests", time.time())
            return self._backoff.after(error)
        if isinstance(error, RejectedError) and not (
            view.requested_verdict and view.requested_verdict.reason == "Refused"
        ):
            message = f"The cluster refused a change to the run: {error}"
            self.finish_with(Verdict(fault="infrastructure", reason="Refused", message=message))
            return 0
        raise error

    async def _perform(self, action: Action) -> None:
        view = self._view
        if isinstance(action, Reread):
            # What another runner's record names is usually among the events that are held back.
            if not self._deliver_events() or view.outdated:
                await reads.reread(self._cluster, view)
        elif isinstance(action, Query):
            view.answers[action] = await reads.answer(self._cluster, view.ref.namespace, action)
        else:
            view.see_written(
                action, await self._cluster.api.send(action.request(view.ref.namespace))
            )


def _records(actions: Sequence[Action]) -> Iterator[Record]:
    return (action.record for action in actions if isinstance(action, WriteRecord))
