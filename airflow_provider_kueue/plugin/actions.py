"""The pages' buttons: a form that says what an action will do, and then the action."""

from dataclasses import dataclass

from airflow_provider_kueue.config import installation
from airflow_provider_kueue.kueue.roles import SpecError
from airflow_provider_kueue.lifecycle import run_actions
from airflow_provider_kueue.lifecycle.cluster import Cluster
from airflow_provider_kueue.lifecycle.run_actions import Action, ActionName
from airflow_provider_kueue.plugin import snapshots, sources
from airflow_provider_kueue.plugin.task_tab import track_request
from airflow_provider_kueue.plugin.users import Access
from airflow_provider_kueue.runtime.payloads import TrackRequest
from airflow_provider_kueue.state.run import RunWorkload

MAY_NOT_EDIT = "You may not edit this task."


class RefusedError(Exception):
    """The user, or the API server, lacks the permission."""


@dataclass(frozen=True)
class Form:
    action: ActionName
    workload: RunWorkload
    warning: str
    choices: dict[str, str]
    """The priority classes or the queues, each with its label."""


def form(access: Access, task: sources.TaskKey, action: ActionName, uid: str) -> Form:
    request = _request(task, uid)

    async def read(cluster: Cluster) -> Form:
        workload = await _allowed_workload(cluster, access, request)
        warning = run_actions.suspension_warning(workload) if action == "suspend" else ""
        return Form(action, workload, warning, await _choices(cluster, workload, action))

    return sources.read_cluster(request.kubernetes_conn_id, read)


def perform(access: Access, task: sources.TaskKey, action: Action, uid: str) -> str:
    request = _request(task, uid)

    async def act(cluster: Cluster) -> str:
        workload = await _allowed_workload(cluster, access, request)
        return await run_actions.act(cluster, workload.ref, action)

    done = sources.read_cluster(request.kubernetes_conn_id, act)
    source = snapshots.Source(request.kubernetes_conn_id, request.namespace)
    snapshots.shared_snapshot(source).expire()
    return done


def _request(task: sources.TaskKey, uid: str) -> TrackRequest:
    request = track_request(task)
    if request is None or request.workload_uid != uid:
        raise SpecError("the task no longer has the run that the page showed. Look at it again")
    return request


async def _allowed_workload(cluster: Cluster, access: Access, request: TrackRequest) -> RunWorkload:
    """A sensor can be handed any run, so the run's own DAG counts too."""
    if not await snapshots.may_act(cluster, request.namespace):
        raise RefusedError("Airflow's API server lacks the role of deploy/actions.yaml.")
    workload = await cluster.workload(request.namespace, request.workload)
    if workload is None or workload.uid != request.workload_uid:
        raise SpecError(f"Workload {request.workload} has gone")
    origin = workload.plan.origin
    is_ours = origin and origin.installation in (None, installation())
    if not (access.may_edit_tasks(origin.dag_id) if origin and is_ours else access.is_admin):
        raise RefusedError(MAY_NOT_EDIT)
    return workload


async def _choices(cluster: Cluster, workload: RunWorkload, action: ActionName) -> dict[str, str]:
    if action == "priority":
        classes = await cluster.api.items((await cluster.kueue("workloadpriorityclasses")).path())
        values = sorted(((it["value"], it["metadata"]["name"]) for it in classes), reverse=True)
        return {name: f"{name} ({value})" for value, name in values}
    if action == "move":
        path = (await cluster.kueue("localqueues")).path(workload.namespace)
        names = (it["metadata"]["name"] for it in await cluster.api.items(path))
        return {name: name for name in names if name != workload.spec["queueName"]}
    return {}
