"""The real runner on the in-memory world, which a test moves one small step at a time.

Only what lies outside the process is replaced: the clock, the requests and the watches.
"""

import asyncio
import logging
from contextlib import contextmanager
from dataclasses import dataclass
from types import SimpleNamespace

from airflow_provider_kueue.kube.api import Api
from airflow_provider_kueue.kube.errors import ClusterError, UnavailableError
from airflow_provider_kueue.kube.objects import Request, Resource
from airflow_provider_kueue.kueue.well_known import parse_pod
from airflow_provider_kueue.lifecycle import feed
from airflow_provider_kueue.lifecycle import runner as runner_module
from airflow_provider_kueue.lifecycle.cluster import Cluster
from airflow_provider_kueue.lifecycle.runner import Runner
from airflow_provider_kueue.state.run import RunWorkload
from tests.support.admin import KUEUE

SILENT = logging.Logger("stepped", logging.CRITICAL)


class WorldLoop(asyncio.SelectorEventLoop):
    """An event loop whose time is the world's, and which runs only when it is told to."""

    def __init__(self, world):
        self._world, self._start = world, world.now
        self._busy = False
        self._timers = []
        super().__init__()
        self._errors = []
        self.set_exception_handler(lambda _, context: self._errors.append(context))

    def time(self):
        return self._world.now - self._start

    def call_soon(self, *arguments, **options):
        self._busy = True
        return super().call_soon(*arguments, **options)

    def call_at(self, *arguments, **options):
        self._busy = True
        self._timers.append(super().call_at(*arguments, **options))
        return self._timers[-1]

    def run_until_idle(self):
        real = runner_module.time
        runner_module.time = feed.time = SimpleNamespace(time=lambda: self._world.now)
        try:
            for _ in range(100_000):
                self._busy = False
                self.stop()
                self.run_forever()
                assert self._errors == []
                if not self._busy:
                    return
        finally:
            runner_module.time = feed.time = real
        raise AssertionError("the runner spins without waiting for anything")

    def next_timer(self):
        times = (each.when() for each in self._timers if not each.cancelled())
        return min((self._start + when for when in times if when > self.time()), default=None)


@dataclass
class Exchange:
    request: Request
    future: asyncio.Future
    outcome: object = None
    """The answer or the error, once the request has reached the world."""


class HeldApi(Api):
    """Each request waits until the test lets it through."""

    def __init__(self):
        self.exchanges = []

    async def send(self, request):
        self.exchanges.append(Exchange(request, asyncio.get_running_loop().create_future()))
        return await self.exchanges[-1].future


class HeldWatch:
    def __init__(self, events, parse):
        self._events, self._parse = events, parse
        self._heard = 0
        self.listener = None

    @contextmanager
    def subscribe(self, run, listener):
        self.listener = listener
        yield

    async def listed(self):
        pass

    def get(self, uid):
        return None

    def deliver(self, most, loop):
        events = self._events[self._heard :][:most]
        self._heard += len(events)
        for deleted, raw in events:
            listen = self.listener.deleted if deleted else self.listener.changed
            loop.call_soon(listen, self._parse(raw))
        return bool(events)


class HeldCluster(Cluster):
    def __init__(self, world):
        super().__init__(HeldApi())
        self.held = {
            "workloads": HeldWatch(world.events["workloads"], RunWorkload),
            "pods": HeldWatch(world.events["pods"], parse_pod),
        }

    async def kueue(self, plural):
        return Resource(KUEUE, plural)

    async def watches(self, namespace):
        return self.held["workloads"], self.held["pods"]


class SteppedRunner:
    alive = set()  # noqa: RUF012

    def __init__(self, world, ref, log=SILENT, **options):
        self.world = world
        self._cluster, self._loop = HeldCluster(world), WorldLoop(world)
        self.runner = Runner(self._cluster, ref, log, pod_log="never", **options)
        self.view = self.runner._view
        self.steps = self._cluster.api.exchanges
        """The requests that are on their way there or back."""
        self._is_cut_off = False
        self._reconcile = self._loop.create_task(self.runner.reconcile())
        self.alive.add(self)
        self.run()

    @property
    def over(self):
        return self._reconcile.done()

    @property
    def report(self):
        return self._reconcile.result()

    @property
    def wake_at(self):
        return self._loop.next_timer()

    def crash(self):
        self.alive.remove(self)
        self._reconcile.cancel()
        self._loop.run_until_idle()
        self._loop.close()

    def run(self):
        """Let the runner go on until it waits. What it raises is raised here."""
        self._loop.run_until_idle()
        if self.over:
            self._reconcile.result()

    def hear(self, kind, most=None):
        """Deliver the next events of one watch. Returns whether there were any."""
        return self._cluster.held[kind].deliver(most, self._loop)

    def step(self, index=0):
        """Take a request to the world, or its answer back to the runner."""
        exchange = self.steps[index]
        if exchange.outcome is not None:
            return self._answer(index, exchange.outcome)
        try:
            exchange.outcome = self.world.send(exchange.request)
        except ClusterError as error:
            exchange.outcome = error

    def fail(self, index=0):
        """Lose a request, or its answer if it has reached the world."""
        self._answer(index, UnavailableError("the connection was lost"))

    def cut_off(self):
        """From now on every request and both watches fail."""
        self._is_cut_off = True
        for watch in self._cluster.held.values():
            self._loop.call_soon(watch.listener.on_error, UnavailableError("no connection"))
        self.settle()

    def reconnect(self):
        self._is_cut_off = False
        for watch in self._cluster.held.values():
            self._loop.call_soon(watch.listener.recovered)
        self.settle()

    def settle(self):
        """Deliver every event and request at once, until the runner waits for something else."""
        for _ in range(500):
            heard = not self._is_cut_off and self.hear("workloads") | self.hear("pods")
            self.run()
            if not (heard or self.steps):
                return self
            while self.steps:
                (self.fail if self._is_cut_off else self.step)()
        raise AssertionError(f"the runner never rests: {self.steps}")

    def _answer(self, index, outcome):
        future = self.steps.pop(index).future
        (future.set_exception if isinstance(outcome, Exception) else future.set_result)(outcome)
