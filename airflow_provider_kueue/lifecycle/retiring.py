"""Ending a run early, and removing one that is over."""

import asyncio
import logging
from contextlib import suppress

from airflow_provider_kueue.kube.backoff import persistently
from airflow_provider_kueue.kube.failures import ClusterError, ConflictError, NotFoundError
from airflow_provider_kueue.kube.objects import Json, Request
from airflow_provider_kueue.lifecycle.cluster import Cluster
from airflow_provider_kueue.lifecycle.record import CANCELLED, Verdict
from airflow_provider_kueue.lifecycle.report import Report
from airflow_provider_kueue.lifecycle.runner import Runner
from airflow_provider_kueue.lifecycle.runs import RunRef

_REMOVAL_PATIENCE = 60
_DISCARD_PATIENCE = 10

# Whoever ends a run early says so in one line; its story is for the task that owns it.
_unheard = logging.Logger(__name__)
_unheard.disabled = True


def cancellation(message: str, reason: str = CANCELLED) -> Verdict:
    return Verdict(fault="infrastructure", reason=reason, message=message)


async def cancel(cluster: Cluster, ref: RunRef, why: str, reason: str = CANCELLED) -> Report:
    """Stop the pods and give the quota back. The objects stay, with the verdict on them."""
    runner = Runner(cluster, ref, _unheard, pod_log="never")
    runner.impose(cancellation(why, reason))
    return await runner.drive()


async def retire(
    cluster: Cluster, ref: RunRef, why: str, patience: float | None = None
) -> Report | None:
    """Cancel the run and remove it.

    If that takes longer than `patience`, or can't be done, Kubernetes is left to finish the job,
    and there is no report.
    """
    try:
        async with asyncio.timeout(patience):
            report = await cancel(cluster, ref, why)
    except (TimeoutError, ClusterError):
        await remove(cluster, ref, pods_first=True)
        return None
    await remove(cluster, report.ref)
    return report


async def discard(cluster: Cluster, ref: RunRef) -> None:
    """Undo a failed submission, as far as the cluster allows. The next try clears up the rest."""
    with suppress(ClusterError, TimeoutError):
        async with asyncio.timeout(2 * _DISCARD_PATIENCE):
            await retire(cluster, ref, "Its submission failed", _DISCARD_PATIENCE)


async def remove(cluster: Cluster, ref: RunRef, *, pods_first: bool = False) -> None:
    """Delete the Workload; garbage collection takes all that it owns.

    With `pods_first` the Workload, and so its quota, stays until the pods that it owns have gone.
    """
    options: Json = {"propagationPolicy": "Foreground" if pods_first else "Background"}
    if ref.uid:
        options["preconditions"] = {"uid": ref.uid}

    async def attempt() -> None:
        path = (await cluster.kueue("workloads")).path(ref.namespace, ref.name)
        with suppress(NotFoundError, ConflictError):
            await cluster.api.send(Request("DELETE", path, options))

    await persistently(attempt, _REMOVAL_PATIENCE)
