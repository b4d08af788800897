"""Puts what a run's pods print into the task's log."""

import asyncio
from typing import Literal

from airflow_provider_kueue.lifecycle.cluster import Cluster
from airflow_provider_kueue.lifecycle.log_copy import LogCopy, LogSource
from airflow_provider_kueue.lifecycle.masking import RunMasks
from airflow_provider_kueue.lifecycle.progress_log import Log
from airflow_provider_kueue.lifecycle.worker_logs import WorkerLogs
from airflow_provider_kueue.reconcile.view import View
from airflow_provider_kueue.state.run import RunWorkload

PodLogMode = Literal["live", "at_end", "never"]


class PodLogs:
    """An error in reading a log never affects the run."""

    def __init__(
        self,
        cluster: Cluster,
        log: Log,
        pod_log: PodLogMode = "live",
        *,
        log_is_masked: bool = False,
    ) -> None:
        """`log_is_masked`: Airflow masks the run's confidential values in this log by itself."""
        self._cluster = cluster
        self._log = log
        self._pod_log = pod_log
        self._log_is_masked = log_is_masked
        self._masks: RunMasks | None = None
        self._copy: LogCopy | None = None
        self._pod_uid = self._container = ""
        self._copying: set[asyncio.Task[None]] = set()
        self._workers: WorkerLogs | None = None

    def follow(self, view: View) -> None:
        """Copy the log of the run's main pod, from the moment that it runs."""
        if view.workload is None or self._pod_log == "never":
            return
        self._update_workers(view, view.workload)
        if self._pod_log == "live":
            self._follow_main_pod(view, view.workload)
            pod = view.pods.get(self._pod_uid)
            if self._copy and pod and self._container in pod.exits:
                self._copy.finish()  # Beside the run's last writes, rather than after them.

    async def drain(self, view: View) -> None:
        """Wait for the end of the log, but not for all that comes before it."""
        if view.workload is None or self._pod_log == "never":
            return
        self._follow_main_pod(view, view.workload)
        if self._copy:
            self._copy.finish()
        if self._copying:
            await asyncio.wait(self._copying)
        if self._workers:
            verdict = view.workload.record.verdict
            has_failed = verdict is not None and not (verdict.succeeded or verdict.cancelled)
            await self._workers.drain(has_failed=has_failed)

    def stop(self) -> None:
        for task in self._copying:
            task.cancel()
        if self._workers:
            self._workers.stop()

    def _follow_main_pod(self, view: View, workload: RunWorkload) -> None:
        """After a rerun or a replacement, the main pod is a new one."""
        member = workload.main_member
        pod = view.pods.get(member.uid or "")
        if pod is None or pod.running_since is None or pod.uid == self._pod_uid:
            return
        if self._copy:
            self._copy.finish()
        self._pod_uid = pod.uid
        self._container = pod.main_container(workload.plan.roles[member.role].container)
        source = LogSource(view.ref.namespace, pod.name, self._container, member.hostname)
        self._copy = LogCopy(self._cluster, source, self._masks_of(view), self._log, self._see_line)
        task = asyncio.create_task(self._copy.run())
        self._copying.add(task)
        task.add_done_callback(self._copying.discard)

    def _update_workers(self, view: View, workload: RunWorkload) -> None:
        if self._workers is None and workload.record.seats:
            masks, is_live = self._masks_of(view), self._pod_log == "live"
            self._workers = WorkerLogs(self._cluster, view, masks, self._log, is_live=is_live)
        if self._workers:
            self._workers.update(workload)

    def _see_line(self, line: bytes) -> None:
        if self._workers:
            self._workers.see_driver_line(line)

    def _masks_of(self, view: View) -> RunMasks:
        if self._masks is None:
            self._masks = RunMasks(self._cluster.api, view.ref, is_masked=self._log_is_masked)
        return self._masks
