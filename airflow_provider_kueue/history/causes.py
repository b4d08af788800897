"""Names the cause of a failure, from its pods' exits and from the error that ends a log."""

from airflow_provider_kueue.kube.pods import EVICTED_FOR_MEMORY, OOM_KILLED
from airflow_provider_kueue.reconcile.pod_exits import HEAP_EXIT
from airflow_provider_kueue.state.report import Summary


def roles_short_of_memory(summary: Summary) -> set[str]:
    """The roles that lost a pod to memory, whatever became of the run."""
    return {
        role.name
        for role in summary.roles
        if role.failures.keys() & {OOM_KILLED, EVICTED_FOR_MEMORY}
        or (role.memory and HEAP_EXIT in role.failures)
    }
