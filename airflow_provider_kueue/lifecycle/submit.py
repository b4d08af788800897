"""Creating a run. The process may die after any write here without holding quota for nothing.

The gated pods come first: they hold no quota, and creating them lets the API server refuse a bad
spec before it waits in a queue. Then come the Workload and what it owns. Last, the Workload is made
the pods' owner; until then no runner starts them.
"""

import asyncio
from collections.abc import Awaitable, Iterable, Mapping
from functools import partial
from typing import TypeVar

from airflow_provider_kueue.kube.errors import (
    ClusterError,
    ConflictError,
    NotFoundError,
    QuotaExceededError,
    RejectedError,
    UnavailableError,
)
from airflow_provider_kueue.kube.objects import PODS, Json, Request
from airflow_provider_kueue.kube.pacing import retry
from airflow_provider_kueue.kube.quantities import describe_requests, parse_quantity, pod_requests
from airflow_provider_kueue.kueue import pod_sets, well_known
from airflow_provider_kueue.kueue.pod_sets import with_sidecars_of
from airflow_provider_kueue.kueue.roles import RunSpec, SpecError
from airflow_provider_kueue.kueue.workloads import Workload
from airflow_provider_kueue.lifecycle import preflight
from airflow_provider_kueue.lifecycle.cancel import delete_failed_submission
from airflow_provider_kueue.lifecycle.cluster import Cluster
from airflow_provider_kueue.lifecycle.preflight import Refusal, creation, try_generated_pod
from airflow_provider_kueue.lifecycle.progress_log import Log
from airflow_provider_kueue.lifecycle.reattach import reattach
from airflow_provider_kueue.lifecycle.shared_runs import cluster_of
from airflow_provider_kueue.reconcile import manifests
from airflow_provider_kueue.state.plan import Origin, Plan
from airflow_provider_kueue.state.policy import Policy
from airflow_provider_kueue.state.record import Record
from airflow_provider_kueue.state.report import Summary
from airflow_provider_kueue.state.run import RunRef, RunWorkload

T = TypeVar("T")

_TIMEOUT = 120


async def submit(
    cluster: Cluster,
    spec: RunSpec,
    policy: Policy,
    log: Log,
    origin: Origin | None = None,
    replaced: list[Summary] | None = None,
) -> RunWorkload:
    """Create the run, or take over the one that an earlier try of the task left in good health.

    Raises SpecError if the job is at fault, and QuotaExceededError if it is worth submitting
    again later. Either way nothing is left behind. For `replaced`, see `reattach`.
    """
    replaced = [] if replaced is None else replaced
    pod_sets.check(spec)
    setting = await retry(lambda: preflight.check(cluster, spec), _TIMEOUT)
    plan = manifests.plan_for(spec, policy, origin, setting.growth_priorities)
    # A try's first run has dealt with the earlier tries.
    if (
        origin
        and not origin.is_second_run
        and (earlier := await reattach(cluster, spec, policy, origin, log, replaced))
    ):
        log.info("Reattached to Workload %s, which an earlier try left", earlier.name)
        return earlier
    await preflight.check_driver_account(cluster, spec)
    tried = {
        role.name: await retry(partial(try_generated_pod, cluster, spec, role), _TIMEOUT)
        for role in spec.roles
        if role.generated
    }
    if setting.cluster_queue:
        plan = plan.model_copy(update={"sole_flavors": setting.cluster_queue.sole_flavors})
    if shared := await retry(partial(cluster_of, cluster, spec), _TIMEOUT):
        plan = plan.model_copy(update={"runs_on": shared})
    reserved = preflight.without_empty_roles(spec, setting.cluster_queue)
    try:
        workload = await _create_all(cluster, reserved, plan, setting.priority, tried, log)
    except ClusterError as error:
        await delete_failed_submission(cluster, RunRef(spec.namespace, spec.name))
        if isinstance(error, RejectedError | NotFoundError):
            raise SpecError(f"the cluster refuses the job: {error}") from None
        raise
    log.info(
        "Created Workload %s in queue %s of namespace %s. It asks for %s",
        *(workload.name, spec.queue_name, spec.namespace, _describe_request(workload)),
    )
    _explain_additions(spec, workload, log)
    return workload


async def _create_all(
    cluster: Cluster,
    spec: RunSpec,
    plan: Plan,
    priority: pod_sets.Priority,
    tried: Mapping[str, Json | Refusal],
    log: Log,
) -> RunWorkload:
    members = manifests.members_of(spec)
    pods = await _all(_create(cluster, pod) for pod in manifests.first_pods(spec, plan, members))
    seen = [
        member.model_copy(update={"uid": pod["metadata"]["uid"]})
        for member, pod in zip(members, pods, strict=True)
    ]
    version = (await cluster.kueue("workloads")).api_version
    admitted = _admitted_specs(spec, pods, tried, log)
    manifest = manifests.workload(spec, plan, Record(members=seen), priority, version, admitted)
    workload = RunWorkload(await _create(cluster, manifest))
    await _all(_attach(cluster, each) for each in manifests.attachments(spec, workload))
    await _all(_add_alias(cluster, each, log) for each in manifests.aliases(spec, workload))
    await _all(_set_owner(cluster, workload, pod) for pod in pods)
    return workload


def _admitted_specs(
    spec: RunSpec, pods: list[Json], tried: Mapping[str, Json | Refusal], log: Log
) -> dict[str, list[Json]]:
    """By role, its pods' specs after admission. Without a dry run's answer, the best guess is that
    a generated pod gets the sidecars that the first created pod got."""
    admitted: dict[str, list[Json]] = {role.name: [] for role in spec.roles}
    for pod in pods:
        admitted[pod["metadata"]["labels"][well_known.ROLE]].append(pod["spec"])
    first = next(role for role in spec.roles if not role.generated)
    for role in (role for role in spec.roles if role.generated):
        answer, declared = tried[role.name], role.template["spec"]
        if isinstance(answer, dict):
            admitted[role.name].append(answer)
            continue
        guess = with_sidecars_of(declared, first.template["spec"], pods[0]["spec"])
        advice = "The job goes on, but its real pods may be refused too"
        if pod_requests(guess) != pod_requests(declared):
            admitted[role.name].append(guess)
            advice = f"Reserving for each the sidecars that the {first.name} pod was given"
        elif isinstance(answer, QuotaExceededError):
            continue  # The room may well be there by the time that the job starts.
        log.warning("A dry run of one %s pod was refused: %s. %s", role.name, answer, advice)
    return admitted


def _explain_additions(spec: RunSpec, workload: RunWorkload, log: Log) -> None:
    """Say why the Workload asks for more than the job does."""
    for role, pod_set in zip(spec.roles, workload.pod_sets(), strict=True):
        if overhead := pod_set["template"]["spec"].get("overhead"):
            added = describe_requests({name: parse_quantity(it) for name, it in overhead.items()})
            log.info("That includes %s which the cluster adds to each %s pod", added, role.name)
        if pod_set["count"] > role.count:
            log.info(
                "One %s pod is reserved although the job starts with none: an admission check of "
                "the queue might never pass an empty pod set",
                role.name,
            )


async def _create(cluster: Cluster, manifest: Json) -> Json:
    """If an attempt's answer is lost, the next finds the object there already."""
    request = creation(manifest)

    async def attempt() -> Json:
        try:
            return await cluster.api.send(request)
        except ConflictError:
            found = await cluster.api.find(f"{request.path}/{manifest['metadata']['name']}")
            if found is None or "deletionTimestamp" in found["metadata"]:
                raise UnavailableError(
                    f"an earlier {manifest['kind']} still has the name"
                ) from None
            return found

    return await retry(attempt, _TIMEOUT)


async def _attach(cluster: Cluster, manifest: Json) -> None:
    """We may not be allowed to read these, so one that exists can't be inspected."""
    perhaps_created = False

    async def attempt() -> None:
        nonlocal perhaps_created
        try:
            await cluster.api.send(creation(manifest))
        except UnavailableError:
            perhaps_created = True
            raise
        except ConflictError as error:
            if not perhaps_created:
                # It belongs to a deleted run of the same name, and garbage collection is behind.
                raise UnavailableError(str(error)) from None

    await retry(attempt, _TIMEOUT)


async def _add_alias(cluster: Cluster, service: Json, log: Log) -> None:
    """Two DAG runs may have the same manifest, and neither should fail for that."""
    try:
        await retry(lambda: cluster.api.send(creation(service)), _TIMEOUT)
    except ConflictError:
        name = service["metadata"]["name"]
        log.warning("A Service named %s exists already, so that name leads elsewhere", name)


async def _set_owner(cluster: Cluster, workload: RunWorkload, pod: Json) -> None:
    metadata = {"uid": pod["metadata"]["uid"], "ownerReferences": [workload.owner_reference()]}
    path = PODS.path(workload.namespace, pod["metadata"]["name"])
    request = Request("PATCH", path, {"metadata": metadata})
    try:
        await retry(lambda: cluster.api.send(request), _TIMEOUT)
    except NotFoundError:
        raise ClusterError(
            f"pod {pod['metadata']['name']} was deleted as it was submitted"
        ) from None


async def _all(steps: Iterable[Awaitable[T]]) -> list[T]:
    """Lets every step end before raising, so that none creates anything after the clean-up."""
    results = []
    for outcome in await asyncio.gather(*steps, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
        results.append(outcome)
    return results


def _describe_request(workload: Workload) -> str:
    asked = []
    for pod_set in workload.pod_sets():
        each = describe_requests(pod_requests(pod_set["template"]["spec"]))
        asked.append(f"{pod_set['count']} x {pod_set['name']} ({each})")
    return "; ".join(asked)
