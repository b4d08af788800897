"""What must be true of the cluster before a run creates anything."""

from contextlib import suppress
from dataclasses import dataclass, replace

from airflow_provider_kueue.kube.access import Account, review
from airflow_provider_kueue.kube.errors import (
    ClusterError,
    ForbiddenError,
    QuotaExceededError,
    RejectedError,
)
from airflow_provider_kueue.kube.objects import PRIORITY_CLASSES, Json, Request, resource_of
from airflow_provider_kueue.kueue.pod_sets import Priority
from airflow_provider_kueue.kueue.quota import QuotaHolder
from airflow_provider_kueue.kueue.roles import Role, RunSpec, SpecError
from airflow_provider_kueue.lifecycle.cluster import Cluster
from airflow_provider_kueue.reconcile import manifests

Refusal = QuotaExceededError | RejectedError


@dataclass(frozen=True)
class ClusterFacts:
    """What a run's Workload depends on in the cluster."""

    priority: Priority
    growth_priorities: dict[str, Priority]
    """By class name."""
    cluster_queue: QuotaHolder | None
    """None if it doesn't exist, or may not be read."""


async def check(cluster: Cluster, spec: RunSpec) -> ClusterFacts:
    await cluster.check_kubernetes()
    cluster_queue = await check_queue(cluster, spec.namespace, spec.queue_name)
    of_run = await _priority_of(cluster, spec)
    of_growth = {}
    for role in spec.roles:
        if role.growth and (name := role.growth.priority_class):
            of_growth[name] = await workload_priority(cluster, name)
            if of_growth[name].value > of_run.value:
                raise SpecError(
                    f"{role.name}: the growth priority class {name} ({of_growth[name].value}) is "
                    f"above the job's ({of_run.value}) and could preempt it. Choose a lower one"
                )
    return ClusterFacts(of_run, of_growth, cluster_queue)


async def check_driver_account(cluster: Cluster, spec: RunSpec) -> None:
    """Refuse a job whose workers nobody may create. Anything but a clear no lets it through."""
    workers = [role.name for role in spec.roles if role.generated]
    created = [role for role in spec.roles if not role.generated]
    drivers = [role for role in created if role.lead] or created
    accounts = list(dict.fromkeys(map(_account_of, drivers)))
    if not workers or None in accounts:
        return
    for name in filter(None, accounts):
        request = review(spec.namespace, Account(spec.namespace, name), "create", "pods")
        try:
            status = (await cluster.api.send(request))["status"]
        except ClusterError:
            return
        if status["allowed"] or status.get("evaluationError"):
            return
    raise SpecError(
        f"{drivers[0].name}: its service account {accounts[0]} may not create pods in namespace "
        f"{spec.namespace}, so no {workers[0]} pod would start. Give it an account that may, such "
        "as spark-driver of deploy/rbac.yaml, with `service_account` or `serviceAccountName`"
    )


def without_empty_roles(spec: RunSpec, queue: QuotaHolder | None) -> RunSpec:
    """Where the queue has admission checks, reserve one pod for a role that starts with none.

    Some releases of Kueue copy a count of 0 into a ProvisioningRequest, which is then refused, and
    the Workload holds its quota for ever. We may not read what kind a check is.
    """
    if not (queue and queue.has_admission_checks):
        return spec
    roles = (role if role.count else replace(role, count=1) for role in spec.roles)
    return replace(spec, roles=tuple(roles))


def _account_of(role: Role) -> str | None:
    """None if the pod uses other credentials than its service account's."""
    pod = role.template["spec"]
    variables = {it["name"] for each in pod["containers"] for it in each.get("env") or ()}
    has_no_token = pod.get("automountServiceAccountToken") is False
    if role.own_credentials or has_no_token or "KUBECONFIG" in variables:
        return None
    return str(pod.get("serviceAccountName") or pod.get("serviceAccount") or "default")


async def check_queue(cluster: Cluster, namespace: str, name: str) -> QuotaHolder | None:
    """Returns the ClusterQueue."""
    queues = await cluster.kueue("localqueues")
    local = await cluster.api.find(queues.path(namespace, name))
    if local is None:
        names = [
            each["metadata"]["name"] for each in await cluster.api.items(queues.path(namespace))
        ]
        raise SpecError(
            f"queue_name: namespace {namespace} has no LocalQueue {name}. "
            + (
                f"Use one of: {', '.join(names)}"
                if names
                else "It has none: see deploy/queues.yaml"
            )
        )
    path = (await cluster.kueue("clusterqueues")).path(None, local["spec"]["clusterQueue"])
    with suppress(ForbiddenError):
        if found := await cluster.api.find(path):
            return QuotaHolder(found)
    return None


async def _priority_of(cluster: Cluster, spec: RunSpec) -> Priority:
    """Kueue's order: WorkloadPriorityClass, the first pod set's PriorityClass, the default, 0."""
    if spec.priority_class:
        return await workload_priority(cluster, spec.priority_class)
    names = (role.template["spec"].get("priorityClassName") for role in spec.roles)
    wanted = next(filter(None, names), None)
    classes = [
        Priority(each.get("value", 0), each["metadata"]["name"], of_pods=True)
        for each in await cluster.api.items(PRIORITY_CLASSES.path())
        if (each["metadata"]["name"] == wanted if wanted else each.get("globalDefault"))
    ]
    if wanted and not classes:
        raise SpecError(
            f"priorityClassName: the cluster has no PriorityClass {wanted}. "
            "`kubectl get priorityclasses` lists them"
        )
    return min(classes, key=lambda each: each.value, default=Priority())


async def workload_priority(cluster: Cluster, name: str) -> Priority:
    found = await cluster.api.find(
        (await cluster.kueue("workloadpriorityclasses")).path(None, name)
    )
    if found is None:
        raise SpecError(
            f"priority_class: the cluster has no WorkloadPriorityClass {name}. "
            "`kubectl get workloadpriorityclasses` lists them"
        )
    return Priority(found["value"], name)


def creation(manifest: Json, *, dry_run: bool = False) -> Request:
    # Strict, or the API server would drop a misspelt field of a pod template in silence. Kueue's
    # schema may lag behind the cluster's, so a Workload is let off.
    query = {} if manifest["kind"] == "Workload" else {"fieldValidation": "Strict"}
    if dry_run:
        query["dryRun"] = "All"
    path = resource_of(manifest).path(manifest["metadata"]["namespace"])
    return Request("POST", path, manifest, query or None)


async def try_generated_pod(cluster: Cluster, spec: RunSpec, role: Role) -> Json | Refusal:
    """The spec of one of the role's pods as the server would store it, or why it wouldn't.

    A refusal is no proof that the real pod will be refused: that one comes later, from another
    account, and with more fields. Only a field that the server doesn't know is the job's fault.
    """
    try:
        pod = await cluster.api.send(creation(manifests.sample_pod(spec, role), dry_run=True))
    except (QuotaExceededError, RejectedError) as error:
        if "strict decoding error" in str(error):
            raise SpecError(f"the cluster refuses the job's {role.name} pods: {error}") from None
        return error
    admitted: Json = pod["spec"]
    return admitted
