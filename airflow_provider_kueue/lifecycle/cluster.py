"""The connection to a cluster, which an event loop's runs share, and calls to it from a thread."""

import asyncio
import contextvars
import re
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future, wait
from contextlib import asynccontextmanager, suppress
from typing import ClassVar, Generic, TypeVar

from airflow_provider_kueue.kube.api import Api, Reconfigure
from airflow_provider_kueue.kube.credentials import ClusterConfig
from airflow_provider_kueue.kube.errors import ClusterError
from airflow_provider_kueue.kube.objects import PODS, Request, Resource
from airflow_provider_kueue.kube.pacing import LoopThrottle, RateLimit
from airflow_provider_kueue.kube.pods import Pod
from airflow_provider_kueue.kube.watch import Watch
from airflow_provider_kueue.kueue import well_known
from airflow_provider_kueue.kueue.well_known import parse_pod
from airflow_provider_kueue.kueue.workloads import API_VERSIONS, GROUP
from airflow_provider_kueue.state.run import RunRef, RunWorkload

_OLDEST_KUBERNETES = (1, 30)

T = TypeVar("T")

_CANCEL_TIMEOUT = 1.0
_SAMPLES_PER_SECOND = 10


class Cluster:
    _shared: ClassVar[dict[tuple[asyncio.AbstractEventLoop, ClusterConfig], "Cluster"]] = {}

    def __init__(self, api: Api, log_rate: RateLimit | None = None) -> None:
        self.api = api
        self.log_rate = log_rate or RateLimit()
        """How many bytes a second all runs together may write to their logs."""
        self.sample_rate = RateLimit(_SAMPLES_PER_SECOND)
        """How often all runs together may be measured."""
        # One each, so that no decision queues behind the logs.
        self.decision_throttle, self.log_throttle = LoopThrottle(), LoopThrottle()
        self._users = 0
        self._kueue_version: str | None = None
        self._discovering = asyncio.Lock()
        self._watches: dict[str, tuple[Watch[RunWorkload], Watch[Pod]]] = {}

    @classmethod
    @asynccontextmanager
    async def connect(
        cls,
        config: ClusterConfig,
        reconfigure: Reconfigure | None = None,
        *,
        log_rate: RateLimit | None = None,
    ) -> AsyncIterator["Cluster"]:
        key = (asyncio.get_running_loop(), config)
        if key not in cls._shared:
            cls._shared[key] = cls(Api(config, reconfigure), log_rate)
        cluster = cls._shared[key]
        cluster._users += 1
        try:
            yield cluster
        finally:
            cluster._users -= 1
            if not cluster._users:
                del cls._shared[key]
                await cluster.api.close()

    async def kueue(self, plural: str) -> Resource:
        """One of Kueue's resources, in the newest API version that both sides know."""
        async with self._discovering:
            self._kueue_version = self._kueue_version or await self._discover_kueue()
        return Resource(self._kueue_version, plural)

    async def watches(self, namespace: str) -> tuple[Watch[RunWorkload], Watch[Pod]]:
        workloads = await self.kueue("workloads")
        if namespace not in self._watches:
            self._watches[namespace] = (
                Watch(self.api, workloads.path(namespace), well_known.RUN, RunWorkload),
                Watch(self.api, PODS.path(namespace), well_known.RUN, parse_pod),
            )
        return self._watches[namespace]

    async def workload(self, namespace: str, name: str) -> RunWorkload | None:
        found = await self.api.find((await self.kueue("workloads")).path(namespace, name))
        return RunWorkload(found) if found else None

    async def run(self, ref: RunRef) -> RunWorkload | None:
        """The run's own Workload. None if it has gone, or the name is another Workload's."""
        found = await self.workload(ref.namespace, ref.name)
        return found if found and found.run == ref.name and ref.uid in (None, found.uid) else None

    async def workloads(self, namespace: str | None, selector: str) -> list[RunWorkload]:
        path = (await self.kueue("workloads")).path(namespace)
        return [RunWorkload(raw) for raw in await self.api.items(path, labelSelector=selector)]

    async def pods(self, namespace: str, selector: str) -> list[Pod]:
        path = PODS.path(namespace)
        return [parse_pod(raw) for raw in await self.api.items(path, labelSelector=selector)]

    async def user(self) -> str:
        """Whom the API server takes us for."""
        reviews = Resource("authentication.k8s.io/v1", "selfsubjectreviews")
        body = {"apiVersion": reviews.api_version, "kind": "SelfSubjectReview"}
        answer = await self.api.send(Request("POST", reviews.path(), body))
        return str(answer["status"]["userInfo"]["username"])

    async def check_kubernetes(self) -> str:
        """An API server that doesn't know scheduling gates drops them, and runs the pod at once.

        Returns its version.
        """
        found: str = (await self.api.send(Request("GET", "/version")))["gitVersion"]
        if tuple(map(int, re.findall(r"\d+", found)[:2])) < _OLDEST_KUBERNETES:
            raise ClusterError(
                f"the cluster runs Kubernetes {found}, but scheduling gates need 1.30 or later"
            )
        return found

    async def _discover_kueue(self) -> str:
        group = await self.api.find(f"/apis/{GROUP}")
        if group is None:
            server = (await self.api.credentials()).server
            raise ClusterError(
                f"Kueue is not installed: {server} has no API group {GROUP}. "
                "Install Kueue, or connect to the cluster that has it"
            )
        served = [version["groupVersion"] for version in group["versions"]]
        for version in API_VERSIONS:
            if version in served:
                return version
        raise ClusterError(
            f"Kueue serves {', '.join(served)}, but this release supports {', '.join(API_VERSIONS)}"
        )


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
        wait([self._outcome], _CANCEL_TIMEOUT)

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
