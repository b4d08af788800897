"""The operator and the sensor against the cluster, without a scheduler."""

import pytest
from airflow.sdk import DAG

from airflow_provider_kueue import (
    KueueApplicationError,
    KueueInfrastructureError,
    KueueSparkDriverSensor,
    KueueSpecError,
)
from airflow_provider_kueue.compat import AirflowFailException
from tests.support.admin import holds
from tests.support.puppets import driver, make_exit, wait_until_running
from tests.support.tasks import PuppetOperator, TaskRun
from tests.support.tenant import is_gated
from tests.support.waiting import wait_for

both_ways = pytest.mark.parametrize("deferrable", [True, False], ids=["deferred", "on the worker"])


def operator(pod, **arguments):
    return PuppetOperator(task_id="job", queue_name="main", roles=[driver(pod)], **arguments)


def out_of_memory(shape):
    pod = shape("echo growing; exec tail /dev/zero")
    pod["spec"]["containers"][0]["resources"]["limits"] = {"memory": "16Mi"}
    return pod


@both_ways
def test_a_task_waits_for_quota_and_returns_the_result(tenant, shape, deferrable):
    tenant.set_quota(cpu=0)
    task = TaskRun(operator(shape("echo 42"), deferrable=deferrable)).start()
    task.story.wait_for("Waiting in queue main: needs 1 CPU")
    assert task.deferred == deferrable

    tenant.set_quota(cpu=1)
    result = task.result()

    name = task.workload_name
    assert result.pop("application_id").startswith("test-")
    assert result.pop("seconds_queued") > 0
    assert result.pop("seconds_running") > 0
    assert result == {
        "version": 1,
        "kubernetes_conn_id": "kubernetes_default",
        "namespace": tenant.namespace,
        "workload": name,
        "workload_uid": tenant.auditor.states("Workload")[0]["metadata"]["uid"],
        "driver_pod": f"{name}-driver",
        "outcome": "succeeded",
        "reason": "Succeeded",
        "exit_code": 0,
        "attempts": 1,
        "flavors": {"driver": [tenant.flavor]},
        "pods": {"driver": {"reserved": 1, "started": 1, "lost": 0}},
        "output": None,
        "evictions": 0,
        "reserved_hours": task.xcoms["kueue_history"]["reserved_hours"],
        "peak_memory": {},
        "cores_busy": None,
    }
    told = ["Created Workload", "Waiting in queue", "Admitted by", "[driver] 42", "Succeeded"]
    assert sorted(told, key=str(task.story).index) == told
    tenant.wait_until_clean()


@pytest.mark.parametrize("through_sensor", [False, True], ids=["operator", "sensor"])
@pytest.mark.parametrize(
    ("pod", "account", "last_line"),
    [
        (lambda shape: shape("echo boom; exit 1"), "exited with code 1 (Error)", "boom"),
        (out_of_memory, "exited with code 137 (OOMKilled)", "growing"),
    ],
    ids=["exit 1", "out of memory"],
)
def test_a_failed_driver_fails_the_task(tenant, shape, pod, account, last_line, through_sensor):
    task = TaskRun(operator(pod(shape), wait_until="submitted" if through_sensor else "finished"))
    if through_sensor:
        task = TaskRun(KueueSparkDriverSensor(task_id="wait", run=task.run()))

    with pytest.raises(KueueApplicationError) as failure:
        task.run()

    assert account in str(failure.value)
    assert str(failure.value).endswith(last_line)
    assert isinstance(failure.value, AirflowFailException) == through_sensor
    assert task.xcoms["return_value"]["outcome"] == "failed"
    tenant.wait_until_clean()


def test_awkward_ids_give_valid_and_distinct_runs(tenant, shape):
    def submitted(dag_id, run_id):
        task_id = "Groupe.Tâche_" + "x" * 200
        roles = [driver(shape())]
        task = PuppetOperator(
            task_id=task_id, dag=DAG(dag_id), queue_name="main", roles=roles, wait_until="submitted"
        )
        return TaskRun(task, run_id=run_id).run()["workload"]

    names = {
        submitted(dag_id, run_id)
        for dag_id in ("日次.ETL" + "_" * 200, "日次.etl" + "_" * 200)
        for run_id in ("manual__2027-01-15T00:00:00+00:00", "a,b=c d/é")
    }

    assert len(names) == len(tenant.list("Workload")) == 4


def test_a_bad_spec_is_its_own_kind_of_failure(tenant, shape):
    with pytest.raises(KueueSpecError, match="priorityClassName"):
        TaskRun(operator(shape(priorityClassName="absent"))).run()


def test_wait_until_submitted_leaves_the_driver_gated_for_the_sensor(tenant, shape):
    run = TaskRun(operator(shape("true"), wait_until="submitted")).run()
    assert run["outcome"] == "submitted"
    assert is_gated(tenant.get("Pod", run["driver_pod"]))

    result = TaskRun(KueueSparkDriverSensor(task_id="wait", run=run, mode="poke")).run()

    assert (result["outcome"], result["application_id"]) == ("succeeded", run["application_id"])
    tenant.wait_until_clean()


@both_ways
def test_wait_until_admitted_returns_with_the_driver_ungated(tenant, shape, deferrable):
    run = TaskRun(operator(shape(), wait_until="admitted", deferrable=deferrable)).run()
    assert run["outcome"] == "admitted"

    make_exit(tenant, run["driver_pod"], 0)

    assert TaskRun(KueueSparkDriverSensor(task_id="wait", run=run)).run()["outcome"] == "succeeded"


def test_killing_a_task_releases_everything(tenant, shape):
    task = TaskRun(operator(shape(), deferrable=False)).start()
    wait_until_running(tenant, wait_for(lambda: task.workload_name) + "-driver")

    task.task.on_kill()

    with pytest.raises(KueueInfrastructureError, match="stopped"):
        task.result()
    tenant.wait_until_clean()


def test_a_killed_task_leaves_the_quota_held_until_a_slow_pod_has_stopped(tenant, shape):
    stubborn = shape("while true; do sleep 1; done", on_term="", terminationGracePeriodSeconds=6)
    task = TaskRun(operator(stubborn, deferrable=False)).start()
    wait_until_running(tenant, wait_for(lambda: task.workload_name) + "-driver")

    task.task.on_kill()

    tenant.wait_until_clean()
    assert tenant.auditor.violations() == []


@pytest.mark.parametrize(
    ("keep_pods", "code", "kept"),
    [("always", 0, True), ("on_failure", 1, True), ("on_failure", 0, False)],
)
def test_kept_pods_hold_no_quota(tenant, shape, keep_pods, code, kept):
    task = TaskRun(operator(shape(f"exit {code}"), keep_pods=keep_pods)).start()
    if code:
        with pytest.raises(KueueApplicationError):
            task.result()
    else:
        task.result()

    workload = tenant.get("Workload", task.workload_name)
    assert holds(workload, "Finished") if kept else workload is None
    if kept:
        assert tenant.get("Pod", f"{task.workload_name}-driver")
        tenant.delete("Workload", task.workload_name)
    tenant.wait_until_clean()
