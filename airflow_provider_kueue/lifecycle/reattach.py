"""What a try of a task does with the runs that its earlier tries have left."""

import asyncio
import time
from contextlib import suppress

from airflow_provider_kueue.jobs.common.credentials import secret_name
from airflow_provider_kueue.kube.errors import ClusterError, ForbiddenError, NotFoundError
from airflow_provider_kueue.kube.pacing import retry
from airflow_provider_kueue.kueue import well_known
from airflow_provider_kueue.kueue.roles import RunSpec
from airflow_provider_kueue.lifecycle import reads
from airflow_provider_kueue.lifecycle.cancel import cancel_and_delete
from airflow_provider_kueue.lifecycle.cluster import Cluster
from airflow_provider_kueue.lifecycle.masking import read_secret
from airflow_provider_kueue.lifecycle.progress_log import Log
from airflow_provider_kueue.reconcile.decide import due_verdict
from airflow_provider_kueue.reconcile.view import View
from airflow_provider_kueue.state.job_hash import has_same_variables, is_same_job
from airflow_provider_kueue.state.plan import Origin
from airflow_provider_kueue.state.policy import Policy
from airflow_provider_kueue.state.record import CANCELLED_BY_USER
from airflow_provider_kueue.state.report import Summary
from airflow_provider_kueue.state.run import RunRef, RunWorkload

_TIMEOUT = 120


async def reattach(
    cluster: Cluster,
    spec: RunSpec,
    policy: Policy,
    origin: Origin,
    log: Log,
    replaced: list[Summary],
) -> RunWorkload | None:
    """Return the run of an earlier try that this one can take over, and delete all the others.

    Their summaries are added to `replaced`.
    """
    namespace = spec.namespace
    workloads = await _workloads_of(cluster, namespace, origin)
    pods = await retry(lambda: cluster.pods(namespace, _selector(origin)), _TIMEOUT)
    incomplete = {pod.run for pod in pods if not pod.owners}
    reusable = None
    for workload in (each for each in workloads if _is_own(each, origin)):
        if (
            not reusable
            and workload.name not in incomplete
            and await _can_reattach(cluster, workload, origin, spec, policy)
        ):
            reusable = workload
        elif not _is_kept(workload, origin):
            _log_deletion(workload, origin, log)
            why = "A later try of the task replaced the run"
            report = await cancel_and_delete(cluster, workload.ref, why)
            if report and report.summary:
                replaced.append(report.summary)
    for name in {pod.run for pod in pods} - {workload.name for workload in workloads}:
        await cancel_and_delete(cluster, RunRef(namespace, name), "Its Workload was never created")
    return reusable


async def cancel_all_tries(
    cluster: Cluster, ref: RunRef, origin: Origin, why: str, timeout: float
) -> None:
    """For a try that ends before it has a run: delete what it or an earlier try created."""

    def cancel(run: RunRef) -> asyncio.Task[object]:
        return asyncio.create_task(cancel_and_delete(cluster, run, why, timeout))

    cancellations = [cancel(ref)]
    with suppress(ClusterError, TimeoutError):
        async with asyncio.timeout(timeout):
            for workload in await _workloads_of(cluster, ref.namespace, origin):
                earlier = workload.plan.origin
                if (
                    earlier
                    and earlier.try_number < origin.try_number
                    and not _is_kept(workload, origin)
                ):
                    cancellations.append(cancel(workload.ref))
    await asyncio.wait(cancellations)  # One that fails must not cut the others short.
    await asyncio.gather(*cancellations)


def _selector(origin: Origin) -> str:
    """A try before an upgrade may have left a run whose key has no installation in it."""
    keys = {origin.task_key}
    if origin.try_number > 1:
        keys.add(origin.model_copy(update={"installation": None}).task_key)
    return f"{well_known.TASK} in ({','.join(sorted(keys))})"


def _is_own(workload: RunWorkload, origin: Origin) -> bool:
    """A run that names no installation is another's, unless an earlier try could have made it."""
    maker = workload.plan.origin
    return maker is not None and (
        maker.installation == origin.installation or maker.try_number < origin.try_number
    )


def _log_deletion(workload: RunWorkload, origin: Origin, log: Log) -> None:
    maker = workload.plan.origin
    if maker and maker.try_number >= origin.try_number:
        log.warning(
            "Deleting Workload %s, taken to be from a deleted DAG run with the same id. If another "
            "Airflow uses this namespace, give each its own [kueue] installation",
            workload.name,
        )
    else:
        log.info(
            "Deleting Workload %s of an earlier try, as this try can't take it over", workload.name
        )


async def _workloads_of(cluster: Cluster, namespace: str, origin: Origin) -> list[RunWorkload]:
    return await retry(lambda: cluster.workloads(namespace, _selector(origin)), _TIMEOUT)


async def _can_reattach(
    cluster: Cluster, workload: RunWorkload, origin: Origin, spec: RunSpec, policy: Policy
) -> bool:
    earlier = workload.plan
    retried = earlier.origin is not None and origin.is_retry_of(earlier.origin)
    if retried and (verdict := workload.record.verdict) and verdict.reason == CANCELLED_BY_USER:
        return True  # Only to collect that verdict: a retry must not undo a cancellation.
    if not retried or workload.deleting or not await _has_job(cluster, workload, spec, policy):
        return False
    view = View(workload.ref)
    view.see_workload(workload)
    await retry(lambda: reads.reread(cluster, view), _TIMEOUT)
    verdict = (due_verdict(view, time.time()) or view.workload or workload).record.verdict
    return not view.workload_gone and (verdict is None or verdict.succeeded)


async def _has_job(cluster: Cluster, workload: RunWorkload, spec: RunSpec, policy: Policy) -> bool:
    same = is_same_job(workload.plan, spec, policy)
    if same and not workload.plan.job_hash:
        # It has no Secret, or the first release's roles don't let us read it.
        with suppress(NotFoundError, ForbiddenError):
            secret = await read_secret(cluster.api, spec.namespace, secret_name(workload.name))
            return has_same_variables(secret, spec)
    return same


def _is_kept(workload: RunWorkload, origin: Origin) -> bool:
    """Whether it is over, and stays for debugging. One with this try's name has to make way."""
    plan, verdict = workload.plan, workload.record.verdict
    same_try = plan.origin is not None and plan.origin.try_number == origin.try_number
    over = verdict and workload.holding("Finished") and not same_try
    return bool(verdict and over and plan.policy.keeps_pods(verdict.succeeded))
