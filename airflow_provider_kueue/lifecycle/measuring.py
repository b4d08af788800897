"""Samples a running Spark job's progress and use. It runs beside the runner, which never waits for
it, so nothing here can change a verdict or delay the return of quota."""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress

from airflow_provider_kueue.jobs.kinds import kind_named
from airflow_provider_kueue.kube.errors import ClusterError, ForbiddenError
from airflow_provider_kueue.kube.objects import Request
from airflow_provider_kueue.kube.pods import Pod
from airflow_provider_kueue.kueue import well_known
from airflow_provider_kueue.lifecycle.cluster import Cluster
from airflow_provider_kueue.lifecycle.progress_log import Log
from airflow_provider_kueue.lifecycle.spark_api import Sample, read_sample
from airflow_provider_kueue.reconcile.view import View
from airflow_provider_kueue.state.run import RunWorkload
from airflow_provider_kueue.state.usage import Measurement, Peaks, Progress

# The interval is a tenth of the driver's age, within these limits.
_SHORTEST_INTERVAL, _LONGEST_INTERVAL = 2.0, 30.0
# Large answers lengthen it further.
_BYTES_PER_SECOND = 20_000
_STORE_INTERVAL = 10
_LOG_INTERVAL = 30
# An application may do much else before it starts Spark.
_WARN_AFTER = 300


def interval(age: float, size: int = 0) -> float:
    return max(_SHORTEST_INTERVAL, min(_LONGEST_INTERVAL, age / 10), size / _BYTES_PER_SECOND)


def with_sample(
    earlier: Measurement | None, sample: Sample, attempt: int, now: float, seconds: float
) -> Measurement:
    """The sample stands for the `seconds` before it.

    Spark adds a task's time to its totals only when the task ends, so they miss the longest ones.
    """
    earlier = earlier or Measurement(attempt=attempt, at=now)
    peaks = {role: it.merged(earlier.peaks.get(role, Peaks())) for role, it in sample.peaks.items()}
    return Measurement(
        attempt=attempt,
        at=round(now, 1),
        progress=sample.progress,
        peaks=earlier.peaks | peaks,
        slot_seconds=round(earlier.slot_seconds + sample.slots * seconds, 1),
        task_seconds=round(earlier.task_seconds + sample.busy_slots * seconds, 1),
        gc_share=round(sample.gc_share, 3),
    )


class Measuring:
    def __init__(
        self, cluster: Cluster, log: Log, show_progress: Callable[[Progress], None] | None = None
    ) -> None:
        """`show_progress` is given each sample's, in place of the log."""
        self.latest: Measurement | None = None
        self._cluster = cluster
        self._log = log
        self._show_progress = show_progress or self._log_progress
        self._logged: tuple[Progress | None, float] = (None, -math.inf)
        self._stored_at = -math.inf
        self._driver_uid: str | None = None
        self._task: asyncio.Task[None] | None = None

    def follow(self, view: View) -> None:
        """Sample the driver for as long as it runs. After a rerun, the driver is a new one."""
        driver = _running_driver(view)
        if self._driver_uid != (driver.uid if driver else None):
            self.stop()
            if driver and view.workload:
                self._driver_uid = driver.uid
                self._task = asyncio.create_task(self._keep_sampling(view.workload, driver))

    def stop(self) -> None:
        if self._task:
            self._task.cancel()
        self._task = self._driver_uid = None

    async def _keep_sampling(self, workload: RunWorkload, driver: Pod) -> None:
        assert workload.plan.ui_port
        where = (self._cluster.api, workload.namespace, driver.name, workload.plan.ui_port)
        started, size, needs_no_warning = driver.running_since or 0, 0, False
        self.latest = self.latest or workload.measurement
        while True:
            since = time.monotonic()
            await asyncio.sleep(interval(time.time() - started, size))
            await asyncio.sleep(self._cluster.sample_rate.reserve(1))
            try:
                sample = await read_sample(*where)
            except ForbiddenError as error:
                self._log.warning("The job's progress and use are not measured: %s", error)
                return
            except ClusterError as error:
                if not needs_no_warning and time.time() > started + _WARN_AFTER:
                    needs_no_warning = True
                    self._log.warning("The job's progress and use can't be read so far: %s", error)
                continue
            size, needs_no_warning, attempt = sample.size, True, workload.record.attempt
            seconds = time.monotonic() - since
            self.latest = with_sample(self.latest, sample, attempt, time.time(), seconds)
            if sample.progress:
                self._show_progress(sample.progress)
            await self._store(workload, self.latest)

    async def _store(self, workload: RunWorkload, measurement: Measurement) -> None:
        """For `describe`, and for whichever runner takes the run over."""
        if measurement.at < self._stored_at + _STORE_INTERVAL:
            return
        self._stored_at = measurement.at
        annotations = {well_known.MEASUREMENT: measurement.model_dump_json()}
        patch = {"metadata": {"uid": workload.uid, "annotations": annotations}}
        with suppress(ClusterError):
            await self._cluster.api.send(Request("PATCH", workload.path(), patch))

    def _log_progress(self, progress: Progress) -> None:
        logged, logged_at = self._logged
        if progress != logged and time.monotonic() >= logged_at + _LOG_INTERVAL:
            self._logged = (progress, time.monotonic())
            self._log.info("Progress: %s", progress)


def _running_driver(view: View) -> Pod | None:
    """None too if it has no API to sample, or is about to be stopped."""
    workload = view.workload
    if workload is None or not workload.admitted or workload.has_ended or view.workload_gone:
        return None
    plan, member = workload.plan, workload.main_member
    if not (plan.ui_port and kind_named(plan.kind).has_spark_ui):
        return None
    pod = view.pods.get(member.uid or "")
    is_running = (
        pod and pod.running_since and not view.ending(pod.uid, plan.roles[member.role].container)
    )
    return pod if is_running else None
