"""Drives every run in some namespaces, so that none depends on Airflow being up."""

import asyncio
import logging
from collections.abc import MutableMapping, Sequence
from typing import Any

from airflow_provider_kueue.kube.backoff import persistently
from airflow_provider_kueue.kube.failures import UnavailableError
from airflow_provider_kueue.kube.watching import Listener
from airflow_provider_kueue.kueue import marks
from airflow_provider_kueue.lifecycle.cluster import Cluster
from airflow_provider_kueue.lifecycle.runner import Runner
from airflow_provider_kueue.lifecycle.runs import RunRef, RunWorkload

_RETRY_DELAY = 60


async def control(cluster: Cluster, namespaces: Sequence[str], log: logging.Logger) -> None:
    """Goes on until it is cancelled, or a watch fails for good.

    It removes nothing: a finished Workload carries the verdict that its task has yet to collect.
    """
    controllers = [_Controller(cluster, namespace, log) for namespace in dict.fromkeys(namespaces)]
    try:
        async with asyncio.TaskGroup() as group:
            for controller in controllers:
                group.create_task(controller.run())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


class _Controller:
    def __init__(self, cluster: Cluster, namespace: str, log: logging.Logger) -> None:
        self._cluster = cluster
        self._namespace = namespace
        self._log = log
        self._drives: dict[str, asyncio.Task[None]] = {}
        self._troubles: asyncio.Queue[Exception] = asyncio.Queue()

    async def run(self) -> None:
        workloads, _ = await persistently(lambda: self._cluster.watches(self._namespace))
        listener = Listener(self._take_on, lambda _: None, self._troubles.put_nowait)
        try:
            with workloads.subscribe(None, listener):
                await workloads.listed()
                self._log.info("Driving the runs in namespace %s", self._namespace)
                while isinstance(trouble := await self._troubles.get(), UnavailableError):
                    self._log.warning("Will try again: %s", trouble)
                raise trouble
        finally:
            for drive in self._drives.values():
                drive.cancel()

    def _take_on(self, workload: RunWorkload) -> None:
        is_root = marks.PLAN in workload.annotations
        if is_root and not workload.holding("Finished") and workload.uid not in self._drives:
            self._drives[workload.uid] = asyncio.create_task(self._drive(workload.ref))
            self._drives[workload.uid].add_done_callback(lambda _: self._drives.pop(workload.uid))

    async def _drive(self, ref: RunRef) -> None:
        log = _RunLog(self._log, {"run": f"{ref.namespace}/{ref.name}"})
        while True:
            try:
                await Runner(self._cluster, ref, log, pod_log="never").drive()
                return
            except Exception as error:  # one run's trouble must not stop the others
                log.warning("Leaving the run alone for %ss: %s", _RETRY_DELAY, error)
                await asyncio.sleep(_RETRY_DELAY)


class _RunLog(logging.LoggerAdapter[logging.Logger]):
    def process(
        self, msg: Any, kwargs: MutableMapping[str, Any]
    ) -> tuple[str, MutableMapping[str, Any]]:
        return f"{(self.extra or {})['run']}: {msg}", kwargs
