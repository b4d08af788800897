"""The controller's Prometheus metrics. They come from its watches, and cost no request."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import get_args

from prometheus_client import CollectorRegistry, Histogram, Metric, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from airflow_provider_kueue.kube.errors import UnavailableError
from airflow_provider_kueue.kube.pacing import retry
from airflow_provider_kueue.kube.pods import Pod
from airflow_provider_kueue.kube.watch import Listener, Watch
from airflow_provider_kueue.kueue import well_known
from airflow_provider_kueue.lifecycle.cluster import Cluster
from airflow_provider_kueue.reconcile.due import due_steps
from airflow_provider_kueue.reconcile.view import View
from airflow_provider_kueue.state.report import State, state_of
from airflow_provider_kueue.state.run import RunWorkload
from airflow_provider_kueue.status.reactions import Reactions, Step, due_step

UNMANAGED_AFTER = 60

_PREFIX = "airflow_kueue_"
_BUCKETS = (0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
_QUEUE = ("namespace", "queue")
_GAUGES = {
    "watching": ("1 if the namespace's pods and Workloads can be seen", ("namespace",)),
    "runs": ("Runs in each state", (*_QUEUE, "state")),
    "oldest_wait_seconds": ("How long the oldest queued run has waited", _QUEUE),
    "unmanaged_runs": ("Runs with a step that has been due for over a minute", _QUEUE),
    "idle_quota": ("Quota of runs with no running pod, in cores or bytes", (*_QUEUE, "resource")),
    "oldest_idle_seconds": ("The longest that a run has held quota with no running pod", _QUEUE),
}

_Samples = dict[tuple[str, ...], float]
"""By a gauge's name, followed by the values of its labels."""


class Metrics(Collector):
    def __init__(self, cluster: Cluster, namespaces: Sequence[str]) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        reaction_seconds = Histogram(
            f"{_PREFIX}reaction_seconds",
            "How long a step was due before any runner took it",
            ("namespace", "step"),
            buckets=_BUCKETS,
            registry=self.registry,
        )
        self._namespaces = [_Namespace(cluster, name, reaction_seconds) for name in namespaces]
        self._samples: _Samples = {}
        self.registry.register(self)

    @property
    def unseen_namespaces(self) -> list[str]:
        return [each.name for each in self._namespaces if not each.is_watched]

    async def follow(self) -> None:
        """Goes on until it is cancelled, or a watch fails for good."""
        await asyncio.gather(*(each.follow() for each in self._namespaces))

    async def refresh(self) -> None:
        """Call it before each collection, which could not let other tasks run."""
        samples: _Samples = {}
        for namespace in self._namespaces:
            samples |= await namespace.sample()
        self._samples = samples

    def collect(self) -> Iterator[Metric]:
        gauges = {
            name: GaugeMetricFamily(_PREFIX + name, text, labels=labels)
            for name, (text, labels) in _GAUGES.items()
        }
        for (name, *labels), value in self._samples.items():
            gauges[name].add_metric(labels, value)
        yield from gauges.values()


class _Namespace:
    def __init__(self, cluster: Cluster, name: str, reaction_seconds: Histogram) -> None:
        self.name = name
        self._cluster = cluster
        self._watches: tuple[Watch[RunWorkload], Watch[Pod]] | None = None
        self._roots: dict[str, RunWorkload] = {}
        self._reactions = Reactions()
        self._histograms = {step: reaction_seconds.labels(name, step) for step in get_args(Step)}
        self._idle_since: dict[str, float] = {}
        # A queue that has had runs goes on to show zeros, rather than a gap.
        self._queues: set[str] = set()

    @property
    def is_watched(self) -> bool:
        return self._watches is not None and all(each.is_current for each in self._watches)

    async def follow(self) -> None:
        self._watches = workloads, pods = await retry(lambda: self._cluster.watches(self.name))

        def see_pod(pod: Pod) -> None:
            self._time_reactions(pod.run)

        errors = asyncio.Queue[Exception]()
        with pods.subscribe(None, Listener(see_pod, see_pod, errors.put_nowait)):
            # Until then, every driver would seem to have gone.
            await pods.listed()
            listener = Listener(self._see_workload, self._lose_workload, errors.put_nowait)
            with workloads.subscribe(None, listener):
                while isinstance(error := await errors.get(), UnavailableError):
                    pass  # The watch keeps trying.
                raise error

    async def sample(self) -> _Samples:
        """While the namespace can't be seen, old figures would mislead, so there are none."""
        samples: _Samples = defaultdict(float, {("watching", self.name): self.is_watched})
        if not self.is_watched:
            return samples
        for run in list(self._roots):
            await self._cluster.log_throttle.enter()
            if not (workload := self._roots.get(run)):
                continue
            labels = (self.name, _queue_of(workload))
            try:
                self._sample_run(workload, labels, samples)
            except Exception:  # One odd run must not cost the others their figures.
                samples["runs", *labels, "unreadable"] += 1
        for queue in self._queues:
            for key in _always_shown(self.name, queue):
                samples.setdefault(key, 0)
        return samples

    def _sample_run(self, workload: RunWorkload, labels: tuple[str, str], into: _Samples) -> None:
        now, state = time.time(), state_of(workload)

        def note_age(gauge: str, since: float) -> None:
            into[gauge, *labels] = max(into[gauge, *labels], now - since)

        _ = workload.plan  # Before anything is counted, as it may be unreadable too.
        into["runs", *labels, state] += 1
        if state == "queued":
            note_age("oldest_wait_seconds", workload.record.queued_at or workload.created_at)
        if not workload.has_quota or workload.holding("Finished"):
            self._idle_since.pop(workload.name, None)
            return
        view = self._view_of(workload)
        due = [since for since, _ in due_steps(view, workload, now)]
        due += filter(None, [self._reactions.due_since(workload.name)])
        into["unmanaged_runs", *labels] += now - min(due, default=now) > UNMANAGED_AFTER
        if any(pod.running_since and not pod.finished for pod in view.pods.values()):
            self._idle_since.pop(workload.name, None)
            return
        note_age("oldest_idle_seconds", self._idle_since.setdefault(workload.name, now))
        for holder in (workload, *view.growths.values()):
            for resource, amount in holder.reserved_amounts.items():
                into["idle_quota", *labels, resource] += amount

    def _view_of(self, workload: RunWorkload) -> View:
        assert self._watches
        (workloads, pods), run = self._watches, workload.name
        return View.of(workload, workloads.of_run(run).values(), pods.of_run(run).values())

    def _see_workload(self, workload: RunWorkload) -> None:
        if well_known.PLAN in workload.annotations:
            self._roots[workload.name] = workload
            self._queues.add(_queue_of(workload))
            self._time_reactions(workload.name)

    def _lose_workload(self, workload: RunWorkload) -> None:
        if self._roots.pop(workload.name, None):
            self._idle_since.pop(workload.name, None)
            self._time_reactions(workload.name)

    def _time_reactions(self, run: str) -> None:
        assert self._watches
        workload, pods = self._roots.get(run), self._watches[1]
        try:
            step = due_step(workload, pods.of_run(run)) if workload else None
        except Exception:  # It is counted as unreadable.
            step = None
        if taken := self._reactions.see(run, step, time.time()):
            self._histograms[taken[0]].observe(taken[1])


def _queue_of(workload: RunWorkload) -> str:
    return str(workload.spec.get("queueName", ""))


def _always_shown(*labels: str) -> Iterator[tuple[str, ...]]:
    yield from (("runs", *labels, state) for state in (*get_args(State), "unreadable"))
    yield from (("idle_quota", *labels, resource) for resource in ("cpu", "memory"))
    yield from ((name, *labels) for name, (_, names) in _GAUGES.items() if names == _QUEUE)
