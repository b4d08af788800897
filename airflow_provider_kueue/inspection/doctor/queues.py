"""Whether a queue can admit anything, and whether its flavors lead to nodes."""

from collections.abc import AsyncIterator, Sequence
from contextlib import suppress

from airflow_provider_kueue.inspection.amounts import amounts
from airflow_provider_kueue.inspection.doctor import permissions
from airflow_provider_kueue.inspection.doctor.checks import Check, failed, ok, warning
from airflow_provider_kueue.inspection.queues import Queue, read_positions
from airflow_provider_kueue.kube.failures import ClusterError, ForbiddenError
from airflow_provider_kueue.kube.objects import Json, Request, Resource
from airflow_provider_kueue.kueue.quota import Holder
from airflow_provider_kueue.lifecycle.cluster import Cluster

_NAME_LABEL = "kubernetes.io/metadata.name"


def missing(namespace: str, name: str | None, others: Sequence[Queue]) -> Check:
    finding = f"Namespace {namespace} has no LocalQueue {name or ''}".rstrip()
    names = ", ".join(queue.name for queue in others)
    return failed("Queues", finding, f"Use {names}" if names else "Apply deploy/queues.yaml")


async def examine(cluster: Cluster, queue: Queue) -> AsyncIterator[Check]:
    yield await _standing(cluster, queue)
    if queue.holder is None:
        return
    for flavor in queue.holder.flavor_names:
        yield await _flavor(cluster, flavor, queue.flavors.get(flavor), queue.holder)
    if not queue.inactivity:
        yield await _positions(cluster, queue)


async def _standing(cluster: Cluster, queue: Queue) -> Check:
    subject, name = f"Queue {queue.name}", queue.cluster_queue
    namespace = queue.local["metadata"]["namespace"]
    if queue.holder is None:
        finding = f"Its ClusterQueue {name} does not exist, or may not be read"
        return failed(subject, finding, f"Create it as deploy/queues.yaml does. {permissions.FIX}")
    for kind, spec in (("LocalQueue", queue.local["spec"]), ("ClusterQueue", queue.holder.spec)):
        if spec.get("stopPolicy", "None") != "None":
            return failed(subject, f"The {kind} is stopped", "Set its spec.stopPolicy to None")
    if queue.inactivity:
        return failed(subject, queue.inactivity, f"Create what ClusterQueue {name} refers to")
    if await _shuts_out(cluster, queue.holder.spec.get("namespaceSelector"), namespace):
        finding = f"ClusterQueue {name} does not admit namespace {namespace}"
        return failed(subject, finding, "Change its namespaceSelector, or label the namespace")
    cohort = f", in cohort {queue.holder.cohort_name}" if queue.holder.cohort_name else ""
    return ok(subject, f"It is active, behind ClusterQueue {name}{cohort}")


async def _shuts_out(cluster: Cluster, selector: Json | None, namespace: str) -> bool:
    """An account that may not read the namespace still knows one of its labels."""
    if selector is None:
        return True
    try:
        path = Resource("v1", "namespaces").path()
        admitted = await cluster.api.items(path, labelSelector=_as_text(selector))
    except ForbiddenError:
        return bool((selector.get("matchLabels") or {}).get(_NAME_LABEL, namespace) != namespace)
    return all(each["metadata"]["name"] != namespace for each in admitted)


async def _flavor(cluster: Cluster, name: str, spec: Json | None, holder: Holder) -> Check:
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
    quota = {it.resource: float(holder.nominal(it)) for it in holder.pools if it.flavor == name}
    return ok(subject, f"{holder.name} has {amounts(quota)}")


async def _positions(cluster: Cluster, queue: Queue) -> Check:
    subject = f"Places in queue {queue.name}"
    try:
        return ok(subject, f"{len(await read_positions(cluster, queue.local))} Workload(s) wait")
    except ForbiddenError:
        return warning(subject, "Kueue's visibility API may not be read", permissions.FIX)
    except ClusterError as error:
        fix = "Turn on Kueue's VisibilityOnDemand feature, to see places in the queue"
        return warning(subject, f"Kueue's visibility API does not answer: {error}", fix)


def _as_text(selector: Json) -> str:
    forms = {"In": "{} in ({})", "NotIn": "{} notin ({})", "Exists": "{}", "DoesNotExist": "!{}"}
    terms = [f"{key}={value}" for key, value in (selector.get("matchLabels") or {}).items()]
    for rule in selector.get("matchExpressions") or ():
        terms.append(forms[rule["operator"]].format(rule["key"], ",".join(rule.get("values", ()))))
    return ",".join(terms)
