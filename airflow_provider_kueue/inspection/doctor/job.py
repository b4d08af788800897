"""Whether the cluster would take a job, and whether its queue could ever admit it."""

from airflow_provider_kueue.errors import SpecError
from airflow_provider_kueue.inspection.amounts import amount, amounts, resource_name
from airflow_provider_kueue.inspection.doctor import permissions
from airflow_provider_kueue.inspection.doctor.checks import Check, failed, ok, warning
from airflow_provider_kueue.inspection.queues import Queue
from airflow_provider_kueue.kube.failures import ClusterError, QuotaExceededError
from airflow_provider_kueue.kube.objects import PODS, Request
from airflow_provider_kueue.kube.quantities import add
from airflow_provider_kueue.kueue import marks, pod_sets
from airflow_provider_kueue.kueue.fit import Demand, Shortfall, mismatches, shortfalls
from airflow_provider_kueue.kueue.roles import RunSpec
from airflow_provider_kueue.lifecycle import manifests, preflight
from airflow_provider_kueue.lifecycle.cluster import Cluster


async def acceptance(cluster: Cluster, spec: RunSpec) -> Check:
    """A dry run meets the admission controllers: pod security, accounts, limits and quotas."""
    subject = "The job's pods"
    pods = (each for each in manifests.render(spec) if each["kind"] == "Pod")
    one_of_each = {pod["metadata"]["labels"][marks.ROLE]: pod for pod in pods}
    query = {"dryRun": "All", "fieldValidation": "Strict"}
    try:
        await preflight.check(cluster, spec)
        for pod in one_of_each.values():
            await cluster.api.send(Request("POST", PODS.path(spec.namespace), pod, query))
    except QuotaExceededError as error:
        return warning(subject, str(error), "Raise the namespace's ResourceQuota, or wait")
    except (ClusterError, SpecError) as error:
        return failed(subject, str(error), "Change the job, or create what it refers to")
    return ok(subject, f"The cluster accepts its {', '.join(one_of_each)} pod")


def fit(spec: RunSpec, queue: Queue) -> Check:
    subject, holder = "The job's size", queue.holder
    if holder is None:
        return warning(subject, "There is no ClusterQueue to compare it with", "Mend the queue")
    demands = [Demand.of(pod_sets.pod_set(role, role.template)) for role in spec.roles]
    if problems := list(mismatches(demands, holder, queue.flavors)):
        fix = f"Change the job, or ClusterQueue {holder.name} and its flavors"
        return failed(subject, f"It can never fit: {'; '.join(problems)}", fix)
    ever = _worded(list(shortfalls(demands, holder, queue.flavors, holder.capacity)), "at most")
    if ever and not queue.knows_its_room:
        finding = f"It must borrow, and cohort {holder.cohort_name} may not be read: it {ever}"
        return warning(subject, finding, permissions.FIX)
    if ever:
        fix = f"Ask for fewer or smaller pods, or raise the quota of ClusterQueue {holder.name}"
        return failed(subject, f"It can never fit: it {ever}", fix)
    if now := _worded(list(shortfalls(demands, holder, queue.flavors, holder.free)), "free"):
        return ok(subject, f"It fits, once there is room: it {now}")
    total = add(*(demand.requests for demand in demands))
    needs = amounts({name: float(total[name]) for name in sorted(total) if name != "pods"})
    return ok(subject, f"It fits now: it needs {needs}")


def _worded(lacking: list[Shortfall], room: str) -> str:
    return "; ".join(
        f"needs {amount(each.pool.resource, each.needed)} {resource_name(each.pool.resource)}, "
        f"{amount(each.pool.resource, each.room)} {room} in flavor {each.pool.flavor}"
        for each in lacking
    )
