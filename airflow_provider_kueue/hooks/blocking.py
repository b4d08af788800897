"""Runs the asynchronous core on a worker."""

import asyncio
import contextvars
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Generic, TypeVar

from airflow_provider_kueue.kube.credentials import ClusterConfig
from airflow_provider_kueue.lifecycle.cluster import Cluster

T = TypeVar("T")

_CANCEL_PATIENCE = 1.0


class ClusterCall(Generic[T]):
    """One piece of work with the cluster, on a thread of its own.

    Airflow stops a task from a signal handler. On the event loop's thread, that would strike
    whichever coroutine happened to be running.
    """

    def __init__(self, config: ClusterConfig, work: Callable[[Cluster], Awaitable[T]]) -> None:
        self._config = config
        self._work = work
        self._outcome: Future[T] = Future()
        self._started: Future[asyncio.Task[T]] = Future()
        context = contextvars.copy_context()
        threading.Thread(target=context.run, args=[self._run], daemon=True).start()

    def result(self) -> T:
        """Raises asyncio.CancelledError if the call was cancelled."""
        try:
            # In steps, since a signal that reaches another thread doesn't end an endless wait.
            while not self._outcome.done():
                wait([self._outcome], 0.5)
        finally:
            self.cancel()
        return self._outcome.result()

    def cancel(self) -> None:
        """Safe from any thread, and from a signal handler that has interrupted `result`."""
        task = self._started.result()
        with suppress(RuntimeError):  # the loop has closed
            task.get_loop().call_soon_threadsafe(task.cancel)
        wait([self._outcome], _CANCEL_PATIENCE)

    def _run(self) -> None:
        try:
            self._outcome.set_result(asyncio.run(self._main()))
        except BaseException as error:
            self._outcome.set_exception(error)

    async def _main(self) -> T:
        task = asyncio.create_task(self._connected())
        self._started.set_result(task)
        return await task

    async def _connected(self) -> T:
        async with Cluster.connect(self._config) as cluster:
            return await self._work(cluster)
