"""Reconciles every run in some namespaces, so that none depends on Airflow being up."""

import asyncio
import logging
from collections.abc import Coroutine, MutableMapping, Sequence
from typing import Any

from airflow_provider_kueue.kube.errors import UnavailableError
from airflow_provider_kueue.kube.pacing import retry
from airflow_provider_kueue.kube.watch import Listener
from airflow_provider_kueue.kueue import well_known
from airflow_provider_kueue.lifecycle.cluster import Cluster
from airflow_provider_kueue.lifecycle.runner import Runner
from airflow_provider_kueue.state.run import RunRef, RunWorkload

_RETRY_DELAY = 60


async def control(
    cluster: Cluster,
    namespaces: Sequence[str],
    log: logging.Logger,
    beside: Sequence[Coroutine[None, None, None]] = (),
) -> None:
    """Goes on until it is cancelled, a watch fails for good, or what runs `beside` it fails.

    It deletes nothing: a finished Workload carries the verdict that its task has yet to collect.
    """
    controllers = [_Controller(cluster, namespace, log) for namespace in dict.fromkeys(namespaces)]
    try:
        async with asyncio.TaskGroup() as group:
            for work in (*beside, *(controller.run() for controller in controllers)):
                group.create_task(work)
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


class _Controller:
    def __init__(self, cluster: Cluster, namespace: str, log: logging.Logger) -> None:
        self._cluster = cluster
        self._namespace = namespace
        self._log = log
        self._runners: dict[str, asyncio.Task[None]] = {}
        self._errors: asyncio.Queue[Exception] = asyncio.Queue()

    async def run(self) -> None:
        workloads, _ = await retry(lambda: self._cluster.watches(self._namespace))
        listener = Listener(self._start_runner, lambda _: None, self._errors.put_nowait)
        try:
            with workloads.subscribe(None, listener):
                await workloads.listed()
                self._log.info("Managing the runs in namespace %s", self._namespace)
                while isinstance(error := await self._errors.get(), UnavailableError):
                    self._log.warning("Will try again: %s", error)
                raise error
        finally:
            for reconcile in self._runners.values():
                reconcile.cancel()

    def _start_runner(self, workload: RunWorkload) -> None:
        is_root = well_known.PLAN in workload.annotations
        if is_root and not workload.holding("Finished") and workload.uid not in self._runners:
            self._runners[workload.uid] = asyncio.create_task(self._reconcile(workload.ref))
            self._runners[workload.uid].add_done_callback(lambda _: self._runners.pop(workload.uid))

    async def _reconcile(self, ref: RunRef) -> None:
        log = _RunLog(self._log, {"run": f"{ref.namespace}/{ref.name}"})
        while True:
            try:
                await Runner(self._cluster, ref, log, pod_log="never").reconcile()
                return
            except Exception as error:  # one run's error must not stop the others
                log.warning("Leaving the run alone for %ss: %s", _RETRY_DELAY, error)
                await asyncio.sleep(_RETRY_DELAY)


class _RunLog(logging.LoggerAdapter[logging.Logger]):
    def process(
        self, msg: Any, kwargs: MutableMapping[str, Any]
    ) -> tuple[str, MutableMapping[str, Any]]:
        return f"{(self.extra or {})['run']}: {msg}", kwargs
