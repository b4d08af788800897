"""Copies the driver's log into the task's log while the run goes on."""

import asyncio
from contextlib import suppress

from airflow_provider_kueue.kube.failures import ClusterError, ForbiddenError, NotFoundError
from airflow_provider_kueue.kube.logs import LogReader
from airflow_provider_kueue.lifecycle.cluster import Cluster
from airflow_provider_kueue.lifecycle.narrator import Log
from airflow_provider_kueue.lifecycle.view import View

_RECONNECT_DELAY = 1.0
_LONGEST_RECONNECT_DELAY = 30.0
_DRAIN_PATIENCE = 120


class Follower:
    """A log is a courtesy: no trouble with it ever reaches the run."""

    def __init__(self, cluster: Cluster, log: Log) -> None:
        self._cluster = cluster
        self._log = log
        self._pod_uid: str | None = None
        self._reader: LogReader | None = None
        self._task: asyncio.Task[None] | None = None
        self._container = ""
        self._is_finishing = False

    def follow(self, view: View) -> None:
        """Keep up with whichever pod speaks for the run, from the moment that it runs."""
        if self._aim(view) and self._reader:
            self.stop()
            self._task = asyncio.create_task(self._keep_reading(self._reader))
        pod = view.pods.get(self._pod_uid or "")
        if pod and self._container in pod.exits:
            self._finish()  # Beside the run's last writes, rather than after them.

    async def drain(self, view: View) -> None:
        """Wait for what is left of the log."""
        self._aim(view)
        self._finish()
        if self._task:
            await self._task

    def stop(self) -> None:
        if self._task:
            self._task.cancel()
            self._task = None

    def _finish(self) -> None:
        """One more request is quicker than waiting for the kubelet to close a followed log."""
        if self._reader and not self._is_finishing:
            self.stop()
            self._is_finishing = True
            self._task = asyncio.create_task(self._read_the_rest(self._reader))

    def _aim(self, view: View) -> bool:
        """Make a reader for the pod that now speaks for the run, if that is a new one."""
        if view.workload is None:
            return False
        member = view.workload.spokesman
        pod = view.pods.get(member.uid or "")
        if pod is None or pod.running_since is None or pod.uid == self._pod_uid:
            return False
        container = pod.main_container(view.workload.plan.roles[member.role].container)

        def emit(line: str) -> None:
            self._log.info("[%s] %s", member.hostname, line)

        self._pod_uid, self._container, self._is_finishing = pod.uid, container, False
        api, turnstile = self._cluster.api, self._cluster.log_turnstile
        self._reader = LogReader(api, view.ref.namespace, pod.name, container, emit, turnstile)
        return True

    async def _read_the_rest(self, reader: LogReader) -> None:
        try:
            async with asyncio.timeout(_DRAIN_PATIENCE):
                with suppress(NotFoundError):
                    await reader.read(follow=False)
        except (ClusterError, TimeoutError) as error:
            self._log.warning(
                "The end of the pod's log is missing: %s", str(error) or "it is too long"
            )

    async def _keep_reading(self, reader: LogReader) -> None:
        delay = _RECONNECT_DELAY
        while True:
            try:
                await reader.read(follow=True)
                delay = _RECONNECT_DELAY
            except NotFoundError:
                return
            except ForbiddenError as error:
                self._log.warning("Can't follow the pod's log: %s", error)
                self._reader = None
                return
            except ClusterError:
                delay = min(delay * 2, _LONGEST_RECONNECT_DELAY)
            await asyncio.sleep(delay)
