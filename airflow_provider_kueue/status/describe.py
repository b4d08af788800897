"""Runs with their place in the queue, and the reason that they wait in numbers."""

import time
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from typing import Self, get_args

from airflow_provider_kueue.kube.pods import Pod
from airflow_provider_kueue.kueue import fit, well_known
from airflow_provider_kueue.kueue.fit import Lack, demands_of, describe_lacks, lacks_in_quota
from airflow_provider_kueue.kueue.quota import FlavorResource
from airflow_provider_kueue.kueue.roles import SpecError
from airflow_provider_kueue.lifecycle.cluster import Cluster
from airflow_provider_kueue.state.formats import Frozen, UnreadableError
from airflow_provider_kueue.state.report import State, Summary
from airflow_provider_kueue.state.run import RunRef, RunWorkload
from airflow_provider_kueue.status.estimates import (
    StartEstimate,
    estimate_starts,
    read_start_estimates,
)
from airflow_provider_kueue.status.queues import Queue, read_queues


class Need(Frozen):
    """A resource that a flavor has too little of, in cores, bytes or pieces."""

    flavor: str
    resource: str
    needed: float
    free: float
    capacity: float
    """What would be free if nothing else ran."""

    def __str__(self) -> str:
        amounts = (Decimal(str(each)) for each in (self.needed, self.free, self.capacity))
        needed, free, capacity = amounts
        return describe_lacks(
            [Lack(FlavorResource(self.flavor, self.resource), needed, free, capacity)]
        )


class Description(Summary):
    cluster_queue: str | None = None
    position: int | None = None
    """In the ClusterQueue, where the head is 1. None if it doesn't wait, or Kueue doesn't say."""
    queue_length: int | None = None
    needs: tuple[Need, ...] = ()
    ui_port: int | None = None
    start: StartEstimate | None = None
    """`describe` leaves it to `with_start_estimate`, which reads all of the namespace's runs."""

    @classmethod
    def read(cls, workload: RunWorkload, pods: Sequence[Pod], queue: Queue | None) -> Self:
        run = cls.of(workload, pods)
        admitted_by = (workload.status.get("admission") or {}).get("clusterQueue")
        details = {"cluster_queue": admitted_by or (queue and queue.cluster_queue)}
        details["ui_port"] = workload.plan.ui_port
        if queue and run.state == "queued" and not workload.has_quota:
            details["position"] = queue.positions.get(workload.name)
            details["queue_length"] = queue.length
            details["needs"] = () if queue.inactivity else _needs(workload, queue)
        return run.model_copy(update=details)

    def matches(self, queue: str | None, dag_id: str | None, state: str | None = None) -> bool:
        own = (self.queue, self.origin and self.origin.dag_id, self.state)
        return all(it in (None, has) for it, has in zip((queue, dag_id, state), own, strict=True))

    @property
    def place(self) -> str:
        return f"{self.position} of {self.queue_length}" if self.position else ""

    @property
    def explanation(self) -> str:
        """Our numbers where there are any, and otherwise the words of Kueue or of the verdict."""
        text = "; ".join(map(str, self.needs)) or self.message
        if not text and self.is_waiting:
            ahead = (self.position or 1) - 1
            return f"waits behind {ahead} other(s)" if ahead else "Kueue has not looked at it yet"
        return text


def check_state(state: str | None) -> None:
    if state not in (None, *get_args(State)):
        raise SpecError(f"state: {state!r} is not one of {', '.join(get_args(State))}")


async def describe(cluster: Cluster, ref: RunRef) -> Description | None:
    """None if there is no such run."""
    selector = f"{well_known.RUN}={ref.name}"
    if (workload := await cluster.run(ref)) is None:
        return None
    name = workload.spec["queueName"]
    queues = [] if workload.has_quota else await read_queues(cluster, ref.namespace, name)
    pods = await cluster.pods(ref.namespace, selector)
    return Description.read(workload, pods, queues[0] if queues else None)


async def with_start_estimate(cluster: Cluster, run: Description) -> Description:
    if not run.is_waiting:
        return run
    return _with_start(run, await read_start_estimates(cluster, run.namespace))


def _with_start(run: Description, starts: dict[str, StartEstimate]) -> Description:
    why = "it waits for an admission check" if run.holds_quota else "it is not in a queue"
    unknown = StartEstimate(why_unknown="it is suspended" if run.state == "suspended" else why)
    return run.model_copy(update={"start": starts.get(run.workload, unknown)})


async def describe_all(
    cluster: Cluster, namespace: str, queues: Sequence[Queue]
) -> tuple[list[Description], list[str]]:
    """The runs, those that hold quota first and then by their place; and what can't be read."""
    by_name = {queue.name: queue for queue in queues}
    pods = defaultdict(list)
    for pod in await cluster.pods(namespace, well_known.RUN):
        pods[pod.run].append(pod)
    runs, unreadable = [], []
    workloads = await cluster.workloads(namespace, well_known.RUN)
    starts = estimate_starts(queues, workloads, time.time())
    for workload in (each for each in workloads if not each.grown_pod):
        try:
            queue = by_name.get(workload.spec["queueName"])
            run = Description.read(workload, pods[workload.name], queue)
            runs.append(_with_start(run, starts) if run.is_waiting else run)
        except UnreadableError as error:
            unreadable.append(str(error))
    return sorted(runs, key=_order), unreadable


def _order(run: Description) -> tuple[object, ...]:
    return run.is_over, run.is_waiting, run.position or float("inf"), run.submitted_at


def _needs(workload: RunWorkload, queue: Queue) -> tuple[Need, ...]:
    if queue.quota is None or any(fit.uncovered(demands_of(workload), queue.quota.holder)):
        return ()  # More quota would not help, and Kueue's message says what would.
    return tuple(
        Need(
            flavor=each.key.flavor,
            resource=each.key.resource,
            needed=float(each.needed),
            free=float(each.free or 0),
            capacity=float(each.capacity or 0),
        )
        for each in lacks_in_quota(workload, queue.quota)
    )
