"""What must be true of the cluster before a run creates anything."""

from dataclasses import dataclass

from airflow_provider_kueue.errors import SpecError
from airflow_provider_kueue.kube.objects import PRIORITY_CLASSES
from airflow_provider_kueue.kueue.pod_sets import Priority
from airflow_provider_kueue.kueue.roles import RunSpec
from airflow_provider_kueue.lifecycle.cluster import Cluster


@dataclass(frozen=True)
class Priorities:
    of_run: Priority
    of_growth: dict[str, Priority]
    """By class name."""


async def check(cluster: Cluster, spec: RunSpec) -> Priorities:
    await cluster.check_kubernetes()
    await _check_queue(cluster, spec)
    of_run = await _priority_of(cluster, spec)
    of_growth = {}
    for role in spec.roles:
        if role.growth and (name := role.growth.priority_class):
            of_growth[name] = await _workload_priority(cluster, name)
            if of_growth[name].value > of_run.value:
                raise SpecError(
                    f"{role.name}: the growth priority class {name} ({of_growth[name].value}) is "
                    f"above the job's ({of_run.value}) and could preempt it. Choose a lower one"
                )
    return Priorities(of_run, of_growth)


async def _check_queue(cluster: Cluster, spec: RunSpec) -> None:
    queues = await cluster.kueue("localqueues")
    if await cluster.api.find(queues.path(spec.namespace, spec.queue_name)) is None:
        names = [
            each["metadata"]["name"]
            for each in await cluster.api.items(queues.path(spec.namespace))
        ]
        raise SpecError(
            f"queue_name: namespace {spec.namespace} has no LocalQueue {spec.queue_name}. "
            + (
                f"Use one of: {', '.join(names)}"
                if names
                else "It has none: see deploy/queues.yaml"
            )
        )


async def _priority_of(cluster: Cluster, spec: RunSpec) -> Priority:
    """Kueue's order: WorkloadPriorityClass, the first pod set's PriorityClass, the default, 0."""
    if spec.priority_class:
        return await _workload_priority(cluster, spec.priority_class)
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


async def _workload_priority(cluster: Cluster, name: str) -> Priority:
    found = await cluster.api.find(
        (await cluster.kueue("workloadpriorityclasses")).path(None, name)
    )
    if found is None:
        raise SpecError(
            f"priority_class: the cluster has no WorkloadPriorityClass {name}. "
            "`kubectl get workloadpriorityclasses` lists them"
        )
    return Priority(found["value"], name)
