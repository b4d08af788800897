"""Cancelling a run, which ends it early, and deleting its objects."""

import asyncio
import logging
import time
from contextlib import suppress

from airflow_provider_kueue.kube.errors import ClusterError, ConflictError, NotFoundError
from airflow_provider_kueue.kube.objects import Json, Request
from airflow_provider_kueue.kube.pacing import retry
from airflow_provider_kueue.lifecycle.cluster import Cluster
from airflow_provider_kueue.lifecycle.runner import Runner
from airflow_provider_kueue.state.record import CANCELLED, Verdict
from airflow_provider_kueue.state.report import Report
from airflow_provider_kueue.state.run import RunRef, RunWorkload

_DELETE_TIMEOUT = 60
_FAILED_SUBMISSION_TIMEOUT = 10

# The run's progress belongs in its own task's log, not in that of whoever cancels it.
_silent = logging.Logger(__name__)
_silent.disabled = True


def _cancelled(message: str, reason: str = CANCELLED) -> Verdict:
    return Verdict(fault="infrastructure", reason=reason, message=message)


def silent_runner(cluster: Cluster, ref: RunRef) -> Runner:
    return Runner(cluster, ref, _silent, pod_log="never")


async def cancel_run(cluster: Cluster, ref: RunRef, why: str, reason: str = CANCELLED) -> Report:
    """Stop the pods and give the quota back. The objects stay, with the verdict on them."""
    return await finish_run(cluster, ref, _cancelled(why, reason))


async def finish_run(cluster: Cluster, ref: RunRef, verdict: Verdict) -> Report:
    """With this verdict, unless the run has one."""
    runner = silent_runner(cluster, ref)
    runner.finish_with(verdict)
    return await runner.reconcile()


async def cancel_and_delete(
    cluster: Cluster, ref: RunRef, why: str, timeout: float | None = None
) -> Report | None:
    """Cancel the run and delete it. Kubernetes completes this if the process dies on the way.

    If the pods take longer than `timeout` to stop, or can't be watched, the report is of the run
    as it was last seen.
    """
    workload, runner = await start_deletion(cluster, ref), silent_runner(cluster, ref)
    runner.finish_with(_cancelled(why))
    try:
        async with asyncio.timeout(timeout):
            report = await runner.reconcile()
    except (TimeoutError, ClusterError):
        if workload is None:
            return None
        report = runner.report()
    else:
        # Kubernetes would wait for ever for a pod on a lost node.
        with suppress(ClusterError):
            await delete_run(cluster, report.ref)
    if workload and (report.verdict is None or report.verdict.reason == "WorkloadDeleted"):
        verdict = _cancelled(why).model_copy(update={"at": time.time()})
        return Report.of(workload.ref, workload, gone=True, gone_with=verdict)
    return report


async def start_deletion(
    cluster: Cluster, ref: RunRef, timeout: float = _DELETE_TIMEOUT
) -> RunWorkload | None:
    """Delete the Workload in the foreground: it keeps its quota until its pods have gone.

    Returns its last state, if it was still there.
    """
    try:
        async with asyncio.timeout(timeout):
            answer = await _delete(cluster, ref, "Foreground")
    except (TimeoutError, ClusterError) as error:
        cause = str(error) or f"the cluster could not be reached for {timeout:.0f}s"
        raise ClusterError(
            f"Workload {ref.name} was not deleted, so its job may run on and keep its quota: "
            f"{cause}. To delete it, run: kubectl delete workloads.kueue.x-k8s.io {ref.name} "
            f"-n {ref.namespace} --cascade=foreground"
        ) from error
    return RunWorkload(answer) if answer.get("kind") == "Workload" else None


async def delete_failed_submission(cluster: Cluster, ref: RunRef) -> None:
    """Undo a failed submission, as far as the cluster allows. The next try deletes the rest."""
    with suppress(ClusterError, TimeoutError):
        async with asyncio.timeout(2 * _FAILED_SUBMISSION_TIMEOUT):
            await cancel_and_delete(
                cluster, ref, "Its submission failed", _FAILED_SUBMISSION_TIMEOUT
            )


async def delete_run(cluster: Cluster, ref: RunRef) -> None:
    """Delete the Workload of a run that is over; garbage collection takes all that it owns."""
    await _delete(cluster, ref, "Background")


async def _delete(cluster: Cluster, ref: RunRef, propagation: str) -> Json:
    options: Json = {"propagationPolicy": propagation}
    if ref.uid:
        options["preconditions"] = {"uid": ref.uid}

    async def attempt() -> Json:
        path = (await cluster.kueue("workloads")).path(ref.namespace, ref.name)
        try:
            return await cluster.api.send(Request("DELETE", path, options))
        except (NotFoundError, ConflictError):
            return {}

    return await retry(attempt, _DELETE_TIMEOUT)
