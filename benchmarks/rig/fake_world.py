"""The inside of `FakeCluster`: what Kueue, the kubelets and the drivers would do."""

import asyncio
import gc
import time
from collections.abc import Iterable
from dataclasses import replace
from functools import cache

from aiohttp import web

from airflow_provider_kueue.kube.objects import Json
from airflow_provider_kueue.kueue import well_known
from airflow_provider_kueue.kueue.roles import RunSpec
from airflow_provider_kueue.state.policy import Policy
from benchmarks.rig import jobs, kubelet
from benchmarks.rig.fake_api import FakeApi
from benchmarks.rig.fake_cluster import NAMESPACE
from benchmarks.rig.remote import serve
from tests.support.admin import holds
from tests.support.world import World

_NO_QUOTA = "couldn't assign flavors to pod set driver: insufficient unused quota for cpu"


@cache
def _spec(executors: int) -> RunSpec:
    """Its drivers have no API to sample, and trying would keep the process from coming to rest."""
    return replace(jobs.spark_job(NAMESPACE, 0, executors), ui_port=None)


class FakeWorld:
    def __init__(self) -> None:
        # No full collections: their pauses here would be put down to the triggerer.
        gc.set_threshold(*gc.get_threshold()[:2], 10**9)
        self._world = World()
        self._api = FakeApi(self._world, self._react, self._serve_log)
        self._executors: dict[str, int] = {}
        self._ready: set[str] = set()
        self._exit_at_once = False
        self._replaced = 0

    async def listen(self) -> str:
        return await self._api.listen()

    async def submit(self, names: Iterable[str], executors: int) -> None:
        """Queue Spark jobs. Once its driver runs, each gets that many executors, if any."""
        for name in names:
            self._world.now = time.time()
            self._executors[name] = executors
            self._world.submit(replace(_spec(max(executors, 1)), name=name), Policy())
            self._world.set_conditions(name, message=_NO_QUOTA, QuotaReserved=None)
        self._api.publish()

    async def admit(self, names: Iterable[str], exit_at_once: bool = False) -> None:
        """All in the same instant."""
        self._exit_at_once = exit_at_once
        for name in names:
            self._world.now = time.time() - 1
            self._world.admit(name)
        self._api.publish()

    async def count_ready(self) -> int:
        return len(self._ready)

    async def touch_executors(self, names: list[str], events: int, interval: float) -> None:
        """Change an annotation of one executor at a time, going round the jobs."""
        for number in range(events):
            name = names[number % len(names)]
            pod = f"{name}-exec-{number // len(names) % self._executors[name]}"
            self._world.patch("pods", pod, {"metadata": {"annotations": {"touch": str(number)}}})
            self._api.publish()
            await asyncio.sleep(interval)

    async def replace_executors(self, names: list[str], count: int, interval: float) -> None:
        """Each is five pod events: an exit, a deletion, a creation, an ungating and a start."""
        for _ in range(count):
            name = names[self._replaced % len(names)]
            number, self._replaced = self._replaced // len(names), self._replaced + 1
            old, new = (f"{name}-exec-{it}" for it in (number, number + self._executors[name]))
            self._report(old, kubelet.succeeded(self._world.pods[old]))
            self._world.delete("pods", old)
            self._world.spawn(name, _spec(1).roles[1].template, new, "executor")
            self._api.publish()
            await asyncio.sleep(interval)

    async def count_gated(self, names: list[str]) -> int:
        pods, runs = self._world.pods.values(), set(names)
        gated = (pod for pod in pods if pod["spec"].get("schedulingGates"))
        return sum(pod["metadata"]["labels"][well_known.RUN] in runs for pod in gated)

    async def remove(self, names: Iterable[str]) -> None:
        for name in names:
            self._world.delete("workloads", name)
            self._world.delete("pods", f"{name}-driver")
        self._api.publish()

    def _react(self, kind: str, item: Json) -> None:
        name, run = item["metadata"]["name"], item["metadata"]["labels"][well_known.RUN]
        if kind == "workloads":
            if holds(item, "PodsReady"):
                self._ready.add(name)
        elif not item["spec"].get("schedulingGates") and "status" not in item:
            self._report(name, kubelet.running(item))
            if name == f"{run}-driver":
                self._run_driver(run, item)

    def _run_driver(self, run: str, pod: Json) -> None:
        template = _spec(1).roles[1].template
        for number in range(self._executors[run]):
            self._world.spawn(run, template, f"{run}-exec-{number}", "executor")
        if self._exit_at_once:
            self._report(f"{run}-driver", kubelet.succeeded(pod))

    def _report(self, pod: str, status: Json) -> None:
        self._world.patch("pods", pod, {"spec": {"nodeName": "node"}, "status": status})

    async def _serve_log(self, request: web.Request) -> web.StreamResponse:
        response = web.StreamResponse()
        await response.prepare(request)
        if request.query.get("follow") == "true":
            await asyncio.Event().wait()
        return response


if __name__ == "__main__":
    serve(FakeWorld)
