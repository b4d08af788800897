"""Whether the cluster would take a job, and whether its queue could ever admit it."""

from collections.abc import AsyncIterator, Sequence

from airflow_provider_kueue.jobs.kinds import kind_named
from airflow_provider_kueue.kube.errors import ClusterError, QuotaExceededError
from airflow_provider_kueue.kube.objects import Json
from airflow_provider_kueue.kube.quantities import add, amounts
from airflow_provider_kueue.kueue import pod_sets, well_known
from airflow_provider_kueue.kueue.fit import (
    Demand,
    Lack,
    describe_lacks,
    mismatches,
    shortfalls,
    uncovered,
)
from airflow_provider_kueue.kueue.roles import RunSpec, SpecError
from airflow_provider_kueue.lifecycle import preflight
from airflow_provider_kueue.lifecycle.cluster import Cluster
from airflow_provider_kueue.lifecycle.preflight import creation
from airflow_provider_kueue.reconcile import manifests
from airflow_provider_kueue.state.policy import Policy
from airflow_provider_kueue.state.record import Record
from airflow_provider_kueue.status.doctor.checks import RBAC_FIX, Check, failed, ok, warning
from airflow_provider_kueue.status.queues import Queue


async def check_job(cluster: Cluster, spec: RunSpec, queue: Queue) -> AsyncIterator[Check]:
    """A dry run meets the admission controllers: pod security, accounts, limits and quotas. Its
    answer has what webhooks add, which counts towards the job's size."""
    spec = preflight.without_empty_roles(spec, queue.holder)
    admitted: dict[str, list[Json]] = {}
    try:
        setting = await preflight.check(cluster, spec)
    except (ClusterError, SpecError) as error:
        yield _refused("The job's pods", error)
    else:
        plan = manifests.plan_for(spec, Policy(), None, setting.growth_priorities)
        members = manifests.members_of(spec)
        pods = manifests.first_pods(spec, plan, members)
        pods += [manifests.sample_pod(spec, role) for role in spec.roles if role.generated]
        check, admitted = await _try_pods(cluster, pods)
        yield check
        version = (await cluster.kueue("workloads")).api_version
        record = Record(members=members)
        workload = manifests.workload(spec, plan, record, setting.priority, version, admitted)
        yield await _try_workload(cluster, workload)
    demands = [
        Demand.of(pod_sets.pod_set(role, role.template, admitted.get(role.name, ())))
        for role in spec.roles
    ]
    if queue.holder and (problems := list(uncovered(demands, queue.holder))):
        yield warning(
            "The job's resources",
            f"It can never be admitted unless Kueue ignores this: {'; '.join(problems)}",
            "Add the resource to the ClusterQueue, unless Kueue's configuration has it in "
            "resources.excludeResourcePrefixes or resources.transformations, or sets "
            "resources.quotaCheckStrategy to IgnoreUndeclared",
        )
    yield _size(demands, queue)
    if kind_named(spec.kind).has_spark_ui and not spec.ui_port:
        yield warning(
            "The job's Spark UI",
            "It is off or on a random port, so the job's progress and use are not measured, and "
            "autosize has nothing to go by",
            "Remove spark.ui.enabled=false or spark.ui.port=0",
        )


async def _try_pods(cluster: Cluster, pods: list[Json]) -> tuple[Check, dict[str, list[Json]]]:
    """Also returns, by role, the spec that the API server would store."""
    subject, admitted, refusals = "The job's pods", {}, []
    for role, pod in {pod["metadata"]["labels"][well_known.ROLE]: pod for pod in pods}.items():
        try:
            admitted[role] = [(await cluster.api.send(creation(pod, dry_run=True)))["spec"]]
        except ClusterError as error:
            refusals.append(_refused(subject, error, f"Its {role} pod: "))
    accepted = ok(subject, f"The cluster accepts its {', '.join(admitted)} pod")
    return max(refusals, key=lambda check: check.status == "failed", default=accepted), admitted


async def _try_workload(cluster: Cluster, workload: Json) -> Check:
    subject = "The job's Workload"
    try:
        await cluster.api.send(creation(workload, dry_run=True))
    except ClusterError as error:
        return _refused(subject, error)
    return ok(subject, "The cluster accepts it")


def _refused(subject: str, error: Exception, what: str = "") -> Check:
    if isinstance(error, QuotaExceededError):
        return warning(subject, f"{what}{error}", "Raise the namespace's ResourceQuota, or wait")
    return failed(subject, f"{what}{error}", "Change the job, or create what it refers to")


def _size(demands: Sequence[Demand], queue: Queue) -> Check:
    subject, holder = "The job's size", queue.holder
    if holder is None:
        return warning(subject, "There is no ClusterQueue to compare it with", "Fix the queue")
    if problems := list(mismatches(demands, holder, queue.flavors)):
        fix = f"Change the job, or ClusterQueue {holder.name} and its flavors"
        return failed(subject, f"It can never fit: {'; '.join(problems)}", fix)
    too_large = shortfalls(demands, holder, queue.flavors, holder.capacity)
    ever = describe_lacks(Lack(it.key, it.needed, capacity=it.room) for it in too_large)
    if ever and not queue.knows_its_room:
        finding = f"It must borrow, and cohort {holder.cohort_name} may not be read: it {ever}"
        return warning(subject, finding, RBAC_FIX)
    if ever:
        fix = f"Ask for fewer or smaller pods, or raise the quota of ClusterQueue {holder.name}"
        return failed(subject, f"It can never fit: it {ever}", fix)
    short = shortfalls(demands, holder, queue.flavors, holder.free)
    if now := describe_lacks(Lack(it.key, it.needed, free=it.room) for it in short):
        return ok(subject, f"It fits, once there is room: it {now}")
    total = add(*(demand.requests for demand in demands))
    needs = amounts({name: float(total[name]) for name in sorted(total) if name != "pods"})
    return ok(subject, f"It fits now: it needs {needs}")
