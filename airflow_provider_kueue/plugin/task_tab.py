"""What a task's tab shows: each try's run, from the cluster or else from the task's history."""

from dataclasses import dataclass, field

from pydantic import ValidationError

from airflow_provider_kueue.kube.names import is_dns_label, label_value
from airflow_provider_kueue.kube.objects import Json
from airflow_provider_kueue.kueue import well_known
from airflow_provider_kueue.lifecycle.cluster import Cluster
from airflow_provider_kueue.plugin import snapshots, sources
from airflow_provider_kueue.plugin.sources import Instance, TaskKey
from airflow_provider_kueue.runtime.payloads import (
    HISTORY_XCOM,
    RUN_XCOM,
    SUBMITTING_XCOM,
    TrackRequest,
)
from airflow_provider_kueue.state.formats import UnreadableError, check_format
from airflow_provider_kueue.status.describe import Description, describe

_BEFORE_A_TRY = (None, "scheduled", "queued", "up_for_retry", "restarting")


@dataclass
class Tab:
    tries: dict[int, Description | None] = field(default_factory=dict)
    """By number, up to the latest. None where a try has left no history."""
    shown: int = 0
    notice: str = ""
    error: str = ""
    may_act: bool = False
    """The run that is shown is in the cluster, and the API server has the role to act on it."""

    @property
    def run(self) -> Description | None:
        return self.tries.get(self.shown)


def read(task: TaskKey, wanted: int | None = None) -> Tab:
    if (instance := sources.instance_of(task)) is None:
        return Tab(notice="Airflow has no such task in this DAG run.")
    tab = Tab(dict.fromkeys(range(1, instance.try_number + 1)), instance.try_number)
    try:
        for number, stored in sources.histories_of_tries(task).items():
            tab.tries[number] = _description(stored)
        _read_latest(tab, task, instance)
    except (UnreadableError, ValidationError) as error:
        tab.error = f"What the task has stored can't be read: {error}"
    except sources.CLUSTER_ERRORS as error:
        tab.error = sources.describe_error(error)
    if wanted in tab.tries and wanted != tab.shown:
        assert wanted
        tab.shown, tab.may_act = wanted, False
        tab.notice = (
            "" if tab.run else f"Try {wanted} has left no history. Its log says what it did."
        )
    return tab


def track_request(task: TaskKey, key: str = RUN_XCOM) -> TrackRequest | None:
    if (stored := sources.read_xcom(task, key)) is None:
        return None
    request = TrackRequest.from_xcom(stored)
    if not (is_dns_label(request.namespace) and is_dns_label(request.workload)):
        raise UnreadableError(f"the XCom {key} names no Workload")
    return request


def _read_latest(tab: Tab, task: TaskKey, instance: Instance) -> None:
    """Until a try starts, the task's XComs are those of the try before."""
    is_scheduled = instance.state in ("scheduled", "queued")
    is_due = instance.state in _BEFORE_A_TRY and not (instance.is_resuming and is_scheduled)
    next_try = instance.try_number + (not is_scheduled)
    tab.shown = next_try - 1 if is_due else instance.try_number
    if request := track_request(task):
        if history := sources.history_of(task, request.workload_uid or ""):
            tab.tries[tab.shown] = _description(history)
        elif not (tab.run and tab.run.workload_uid == request.workload_uid):
            tab.tries[tab.shown], tab.may_act = _read_run(request)
    if is_due:
        tab.notice = _before_a_try(task, next_try, tab.run)
    elif request and not tab.run:
        gone = f"Workload {request.workload} has gone from namespace {request.namespace}."
        tab.notice = f"{gone} The task's log has what happened to it."
    elif not tab.run:
        tab.notice = _without_a_run(task, instance)


def _read_run(request: TrackRequest) -> tuple[Description | None, bool]:
    """The start estimate takes all of the namespace's runs, so it is from the shared reading."""

    async def read(cluster: Cluster) -> tuple[Description | None, bool]:
        run = await describe(cluster, request.ref)
        return run, bool(run) and await snapshots.may_act(cluster, request.namespace)

    run, may_act = sources.read_cluster(request.kubernetes_conn_id, read)
    if run and run.is_waiting:
        source = snapshots.Source(request.kubernetes_conn_id, request.namespace)
        runs = (entry.run for entry in snapshots.shared_snapshot(source).get().entries)
        same = next((it for it in runs if it and it.workload_uid == run.workload_uid), None)
        if same and same.state == run.state:
            run = run.model_copy(update={"start": same.start})
    return run, may_act


def _before_a_try(task: TaskKey, number: int, earlier: Description | None) -> str:
    if number == 1:
        is_ours = sources.has_runs(task)
        return "This task has not started yet." if is_ours else "This task doesn't use Kueue."
    if earlier and earlier.state == "stopping":
        return f"Try {number} has not started yet. Waiting for try {number - 1}'s pods to stop."
    return f"Try {number} has not started yet."


def _without_a_run(task: TaskKey, instance: Instance) -> str:
    if not sources.has_runs(task):
        return "This task doesn't use Kueue."
    if instance.state in ("skipped", "upstream_failed", "removed") or not instance.try_number:
        return "This task did not run."
    if instance.state == "success":
        return "This task had no run of its own: it was marked successful, or worked in a session."
    if instance.state == "failed":
        return "This try ended before it had a run of its own. Its log says why."
    if number := _try_that_is_stopping(task):
        return f"Waiting for try {number}'s pods to stop."
    return "This try has no run of its own so far. Its log says what it is doing."


def _try_that_is_stopping(task: TaskKey) -> int | None:
    if (request := track_request(task, SUBMITTING_XCOM)) is None:
        return None
    labels = {well_known.DAG_ID: task.dag_id, well_known.TASK_ID: task.task_id}
    selector = ",".join(f"{key}={label_value(value)}" for key, value in labels.items())
    workloads = sources.read_cluster(
        request.kubernetes_conn_id, lambda cluster: cluster.workloads(request.namespace, selector)
    )
    for origin in (
        it.plan.origin for it in workloads if it.has_ended and not it.holding("Finished")
    ):
        if origin and (origin.run_id, origin.map_index) == (task.run_id, task.map_index):
            return origin.try_number
    return None


def _description(stored: Json) -> Description:
    check_format(stored, f"the XCom {HISTORY_XCOM}")
    return Description(**stored)
