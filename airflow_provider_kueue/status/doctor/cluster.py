"""Checks of the cluster: versions, permissions and queues."""

import asyncio
import re
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version

from airflow_provider_kueue.kube.access import Account, review
from airflow_provider_kueue.kube.errors import ClusterError, ForbiddenError, UnavailableError
from airflow_provider_kueue.kube.objects import Json, Request, Resource
from airflow_provider_kueue.kube.quantities import amounts
from airflow_provider_kueue.kueue.quota import QuotaHolder
from airflow_provider_kueue.kueue.roles import RunSpec
from airflow_provider_kueue.kueue.workloads import GROUP
from airflow_provider_kueue.lifecycle.cluster import Cluster
from airflow_provider_kueue.status.doctor.checks import RBAC_FIX, Check, failed, ok, warning
from airflow_provider_kueue.status.doctor.job import check_job
from airflow_provider_kueue.status.queues import Queue, read_positions, read_queues
from airflow_provider_kueue.version import __version__

_OLDEST_AIRFLOW = (3, 1, 6)

Grants = Mapping[str, str]
"""Verbs, by `resource.group/subresource` as kubectl writes it."""
_FIX_THE_NAME = f"Check the account's name and namespace. If they are right: {RBAC_FIX}"

TO_RUN: Grants = {
    "pods": "create get list watch patch delete",
    "pods/log": "get",
    "events": "list",
    "configmaps": "create",
    "secrets": "create get",
    "services": "create",
    f"workloads.{GROUP}": "create get list watch patch delete",
    f"workloads.{GROUP}/status": "patch",
    f"workloads.{GROUP}/finalizers": "update",
    f"localqueues.{GROUP}": "get list",
    f"clusterqueues.{GROUP}": "get",
    f"resourceflavors.{GROUP}": "get",
    f"workloadpriorityclasses.{GROUP}": "get",
    "priorityclasses.scheduling.k8s.io": "list",
}
TO_EXPLAIN: Grants = {
    f"localqueues.visibility.{GROUP}/pendingworkloads": "get",
    f"clusterqueues.{GROUP}": "list",
    f"cohorts.{GROUP}": "list",
}
TO_SHARE: Grants = {"pods/portforward": "create get", "services": "get"}
FOR_DRIVER: Grants = {
    "pods": "create get list watch patch delete deletecollection",
    "configmaps": "create deletecollection",
}

_NAME_LABEL = "kubernetes.io/metadata.name"


@dataclass(frozen=True)
class Target:
    namespace: str
    queue_name: str | None
    """None is every queue of the namespace."""
    airflow_account: Account | None
    """None is whoever the credentials belong to."""
    driver_account: Account | None
    """None where no driver creates pods."""
    spec: RunSpec | None


async def run_checks(cluster: Cluster, target: Target) -> AsyncIterator[Check]:
    """In an order where no check reports what an earlier failure has caused."""
    yield _airflow()
    for probe in (_kubernetes, _kueue):
        yield (check := await probe(cluster))
        if check.status == "failed":
            return
    namespace = target.namespace
    yield await _kueue_manager(cluster, namespace)
    yield await _airflow_permissions(cluster, namespace, target.airflow_account)
    if target.driver_account:
        yield await _driver_permissions(cluster, target.driver_account)
    try:
        found = await read_queues(cluster, namespace)
    except ForbiddenError as error:
        yield failed("Queues", str(error), RBAC_FIX)
        return
    wanted = [queue for queue in found if target.queue_name in (None, queue.name)]
    if not wanted:
        yield _missing_queue(namespace, target.queue_name, found)
    for queue in wanted:
        async for check in _check_queue(cluster, queue):
            yield check
        if target.spec:
            async for check in check_job(cluster, target.spec, queue):
                yield check
    if not (target.spec and target.spec.priority_class) and await _has_default_class(cluster):
        yield warning(
            "Priority",
            "The cluster has a WorkloadPriorityClass named default. Kueue may give it to other "
            "jobs that name no class, but never to a run",
            "Set [kueue] priority_class = default in Airflow's configuration, unless it is set",
        )


async def _has_default_class(cluster: Cluster) -> bool:
    path = (await cluster.kueue("workloadpriorityclasses")).path(None, "default")
    try:
        return await cluster.api.find(path) is not None
    except ForbiddenError:
        return False  # The check of the permissions has said so.


def _airflow() -> Check:
    fix = f"Install apache-airflow {'.'.join(map(str, _OLDEST_AIRFLOW))} or later"
    try:
        found = version("apache-airflow")
    except PackageNotFoundError:
        return warning("Airflow", "It is not installed here, so only `run` can submit jobs", fix)
    if tuple(map(int, re.findall(r"\d+", found)[:3])) < _OLDEST_AIRFLOW:
        return failed("Airflow", f"{found} is too old", fix)
    return ok("Airflow", f"{found}, with airflow-provider-kueue {__version__}")


async def _kubernetes(cluster: Cluster) -> Check:
    try:
        server = (await cluster.api.credentials()).server
        await cluster.api.send(Request("GET", "/api"))  # Unlike /version, it needs credentials.
    except ClusterError as error:
        fix = "Check --kubeconfig and --context, and that this machine can reach the cluster"
        return failed("Kubernetes", str(error), fix)
    try:
        return ok("Kubernetes", f"{await cluster.check_kubernetes()} at {server}")
    except ClusterError as error:
        return failed("Kubernetes", str(error), "Upgrade the cluster")


async def _kueue(cluster: Cluster) -> Check:
    try:
        return ok("Kueue", f"It serves {(await cluster.kueue('workloads')).api_version}")
    except ClusterError as error:
        return failed("Kueue", str(error), "See https://kueue.sigs.k8s.io/docs/installation/")


async def _kueue_manager(cluster: Cluster, namespace: str) -> Check:
    """Its CRDs are served even while it is down, but a new Workload must pass its webhook."""
    subject, workloads = "Kueue's manager", await cluster.kueue("workloads")
    pod = {"spec": {"containers": [{"name": "probe", "image": "probe"}]}}
    probe = {
        "apiVersion": workloads.api_version,
        "kind": "Workload",
        "metadata": {"generateName": "doctor-"},
        "spec": {"podSets": [{"count": 1, "template": pod}]},
    }
    try:
        await cluster.api.send(Request("POST", workloads.path(namespace), probe, {"dryRun": "All"}))
    except UnavailableError as error:
        fix = "Start it: `kubectl -n kueue-system describe pods` says why it isn't ready"
        return failed(subject, str(error), fix)
    except ClusterError as error:
        fix = f"Check that namespace {namespace} exists, and that Workloads may be created there"
        return warning(subject, f"It could not be tried: {error}", fix)
    return ok(subject, "Its webhook accepts Workloads")


async def _airflow_permissions(cluster: Cluster, namespace: str, account: Account | None) -> Check:
    subject, who = "Airflow's permissions", account or await cluster.user()
    try:
        needed = await _denied(cluster, namespace, account, TO_RUN)
        wanted = await _denied(cluster, namespace, account, TO_EXPLAIN)
        for_sharing = await _denied(cluster, namespace, account, TO_SHARE)
    except ForbiddenError:
        fix = "Use an admin's kubeconfig; or Airflow's own, without --airflow-account"
        return warning(subject, f"These credentials may not ask what {who} may do", fix)
    if len(needed) == len(TO_RUN):
        return failed(subject, f"{who} may do nothing in namespace {namespace}", _FIX_THE_NAME)
    if needed:
        return failed(
            subject, f"{who} may not {', '.join(needed + for_sharing + wanted)}", RBAC_FIX
        )
    if for_sharing:
        finding = f"{who} may not {', '.join(for_sharing + wanted)}"
        lacks = ["tasks can't use a session or a cluster"]
        if any("portforward" in each for each in for_sharing):
            lacks.append("jobs' progress and use are not measured")
        return warning(subject, f"{finding}, so {', and '.join(lacks)}", RBAC_FIX)
    if wanted:
        finding = f"{who} may not {', '.join(wanted)}, so a wait is explained less well"
        return warning(subject, finding, RBAC_FIX)
    return ok(subject, f"{who} may do all that is needed in namespace {namespace}")


async def _driver_permissions(cluster: Cluster, account: Account) -> Check:
    subject = "The driver's permissions"
    try:
        denied = await _denied(cluster, account.namespace, account, FOR_DRIVER)
    except ForbiddenError:
        fix = f"Use an admin's kubeconfig. Or: {RBAC_FIX}"
        return warning(subject, f"These credentials may not ask what {account} may do", fix)
    if denied:
        fix = f"{RBAC_FIX}, and give the job that service account, such as spark-driver"
        return failed(subject, f"{account} may not {', '.join(denied)}", fix)
    return ok(subject, f"{account} may manage its executors")


async def _denied(
    cluster: Cluster, namespace: str, account: Account | None, grants: Grants
) -> list[str]:
    wanted = [(verb, name) for name, verbs in grants.items() for verb in verbs.split()]
    reviews = (review(namespace, account, verb, name) for verb, name in wanted)
    answers = await asyncio.gather(*map(cluster.api.send, reviews))
    verbs = defaultdict(list)
    for (verb, name), answer in zip(wanted, answers, strict=True):
        if not answer["status"]["allowed"]:
            verbs[name].append(verb)
    return [f"{'/'.join(each)} {name}" for name, each in verbs.items()]


def _missing_queue(namespace: str, name: str | None, others: Sequence[Queue]) -> Check:
    finding = f"Namespace {namespace} has no LocalQueue {name or ''}".rstrip()
    names = ", ".join(queue.name for queue in others)
    return failed("Queues", finding, f"Use {names}" if names else "Apply deploy/queues.yaml")


async def _check_queue(cluster: Cluster, queue: Queue) -> AsyncIterator[Check]:
    yield await _queue_state(cluster, queue)
    if queue.holder is None:
        return
    for flavor in queue.holder.flavor_names:
        yield await _flavor(cluster, flavor, queue.flavors.get(flavor), queue.holder)
    if not queue.inactivity:
        yield await _positions(cluster, queue)


async def _queue_state(cluster: Cluster, queue: Queue) -> Check:
    subject, name = f"Queue {queue.name}", queue.cluster_queue
    namespace = queue.local["metadata"]["namespace"]
    if queue.holder is None:
        finding = f"Its ClusterQueue {name} does not exist, or may not be read"
        return failed(subject, finding, f"Create it as deploy/queues.yaml does. {RBAC_FIX}")
    for kind, spec in (("LocalQueue", queue.local["spec"]), ("ClusterQueue", queue.holder.spec)):
        if spec.get("stopPolicy", "None") != "None":
            return failed(subject, f"The {kind} is stopped", "Set its spec.stopPolicy to None")
    if queue.inactivity:
        return failed(subject, queue.inactivity, f"Create what ClusterQueue {name} refers to")
    if await _excludes(cluster, queue.holder.spec.get("namespaceSelector"), namespace):
        finding = f"ClusterQueue {name} does not admit namespace {namespace}"
        return failed(subject, finding, "Change its namespaceSelector, or label the namespace")
    cohort = f", in cohort {queue.holder.cohort_name}" if queue.holder.cohort_name else ""
    return ok(subject, f"It is active, behind ClusterQueue {name}{cohort}")


async def _excludes(cluster: Cluster, selector: Json | None, namespace: str) -> bool:
    """An account that may not read the namespace still knows one of its labels."""
    if selector is None:
        return True
    try:
        path = Resource("v1", "namespaces").path()
        admitted = await cluster.api.items(path, labelSelector=_as_text(selector))
    except ForbiddenError:
        return bool((selector.get("matchLabels") or {}).get(_NAME_LABEL, namespace) != namespace)
    return all(each["metadata"]["name"] != namespace for each in admitted)


async def _flavor(cluster: Cluster, name: str, spec: Json | None, holder: QuotaHolder) -> Check:
    subject = f"Flavor {name}"
    if spec is None:
        return failed(subject, "It does not exist, or may not be read", "Create the ResourceFlavor")
    if labels := _as_text({"matchLabels": spec.get("nodeLabels")}):
        with suppress(ForbiddenError):
            query = {"labelSelector": labels, "limit": "1"}
            nodes = await cluster.api.send(Request("GET", "/api/v1/nodes", query=query))
            if not nodes["items"]:
                fix = "Correct its nodeLabels, unless an autoscaler adds such nodes on demand"
                return warning(subject, f"No node has the labels {labels}", fix)
    quota = {
        it.resource: float(holder.nominal(it))
        for it in holder.flavor_resources
        if it.flavor == name
    }
    return ok(subject, f"{holder.name} has {amounts(quota)}")


async def _positions(cluster: Cluster, queue: Queue) -> Check:
    subject = f"Places in queue {queue.name}"
    try:
        return ok(subject, f"{len(await read_positions(cluster, queue.local))} Workload(s) wait")
    except ForbiddenError:
        return warning(subject, "Kueue's visibility API may not be read", RBAC_FIX)
    except ClusterError as error:
        fix = "Turn on Kueue's VisibilityOnDemand feature, to see places in the queue"
        return warning(subject, f"Kueue's visibility API does not answer: {error}", fix)


def _as_text(selector: Json) -> str:
    forms = {"In": "{} in ({})", "NotIn": "{} notin ({})", "Exists": "{}", "DoesNotExist": "!{}"}
    terms = [f"{key}={value}" for key, value in (selector.get("matchLabels") or {}).items()]
    for rule in selector.get("matchExpressions") or ():
        terms.append(forms[rule["operator"]].format(rule["key"], ",".join(rule.get("values", ()))))
    return ",".join(terms)
