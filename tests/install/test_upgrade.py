"""Tasks that a release has deferred finish under the working tree, with that release's roles."""

from pathlib import Path

import pytest

from sandbox.airflow import Airflow, TaskInstance
from sandbox.commands import run
from sandbox.errors import SandboxError
from sandbox.state import REPOSITORY
from tests.install.installing import create_environment, install
from tests.support import waiting
from tests.support.admin import holds
from tests.support.tenant import Tenant, is_running

# To pin another release, add its commit.
RELEASES = {
    "format 1": "b6e8253ac0c4a8521b353b92810a59e70d9831f5",
    "shared runs": "f73feebdc41ff981ce4bd456896ba3e2a6e7c2cd",
    "packed records": "67422bee27b2db4bd9864ac57d52929e6f6528ac",
}

DAG_FILE = Path(__file__).with_name("dags") / "upgrade.py"
EXIT_CODES = {"running": 0, "failing": 3, "retried": 0, "sensor": 0}
QUEUED = ("queued", "spark")
RETRIED = ("retried", "spark")
DEFERRED = (*EXIT_CODES, *QUEUED)

pytestmark = [pytest.mark.xdist_group("upgrade"), pytest.mark.timeout(1200)]


_FIRST, *_LATER = RELEASES


@pytest.fixture(params=[_FIRST, *(pytest.param(it, marks=pytest.mark.slow) for it in _LATER)])
def release(request, tmp_path):
    """The files of a released commit."""
    archive, folder = tmp_path / "release.tar", tmp_path / "release"
    try:
        run("git", "archive", "--output", archive, RELEASES[request.param], cwd=REPOSITORY)
    except SandboxError as error:
        error.add_note("In a shallow clone, run `git fetch --unshallow`.")
        raise
    folder.mkdir()
    run("tar", "-xf", archive, "-C", folder)
    return folder


@pytest.fixture
def tenant(admin, release, tmp_path, monkeypatch):
    """Has the release's RBAC roles, and a queue `busy` whose quota the Workload `other` holds."""
    monkeypatch.setattr("tests.support.tenant.DEPLOY", release / "deploy")
    tenant = Tenant(admin, tmp_path)
    try:
        tenant.create_queue("busy", cpu=4)
        container = {"name": "main", "image": "none", "resources": {"requests": {"cpu": "4"}}}
        pod_set = {"count": 1, "template": {"spec": {"containers": [container]}}}
        tenant.create("Workload", "other", spec={"queueName": "busy", "podSets": [pod_set]})
        waiting.wait_for(lambda: holds(tenant.get("Workload", "other"), "Admitted"))
        yield tenant
        assert tenant.auditor.violations() == []
    finally:
        tenant.close()


@pytest.fixture
def python(release, tmp_path):
    return create_environment(tmp_path / "venv", release)


@pytest.fixture
def airflow(python, tenant, tmp_path):
    env = {"AIRFLOW_VAR_BUCKET": "bucket-one"}
    with Airflow(tmp_path / "airflow", DAG_FILE, python=python, env=env) as airflow:
        for conn_id in ("kubernetes_default", "first_try"):
            airflow.api.add_kubernetes_connection(conn_id, kube_config_path=str(tenant.kubeconfig))
        yield airflow


def test_deferred_tasks_finish_after_an_upgrade(airflow, python, wheel, tenant):
    images = {"tiny_image": tenant.images.tiny, "spark_image": tenant.images.spark}
    dag_run = airflow.api.trigger("upgrade", images)
    wait_until_deferred(dag_run, DEFERRED, try_number=1)
    workloads = {task: dag_run.xcom(task, "kueue_run")["workload"] for task in DEFERRED}
    drivers = {task: running_pod(tenant, workloads[task]) for task in EXIT_CODES}
    for task in QUEUED:
        assert not holds(tenant.get("Workload", workloads[task]), "QuotaReserved")
    jobs = jobs_seen(tenant)

    airflow.stop("triggerer")
    airflow.api.request("DELETE", "/connections/first_try")
    for component in ("scheduler", "dag-processor", "api-server"):
        airflow.kill(component)
    install(python, wheel)
    for component in ("api-server", "dag-processor", "scheduler", "triggerer"):
        airflow.start(component)

    wait_until_deferred(dag_run, RETRIED, try_number=2)
    assert jobs_seen(tenant) == jobs, logs_of(dag_run, RETRIED)
    tenant.delete("Workload", "other")
    for task, code in EXIT_CODES.items():
        cue = ["sh", "-c", f"echo {code} >/tmp/code"]
        # The container may end before this command has reported back.
        tenant.admin.kubectl("exec", "-n", tenant.namespace, drivers[task], "--", *cue, check=False)
    wait_for(dag_run, DEFERRED, lambda task: task.ended)

    assert dag_run.tasks() == {
        "queued": TaskInstance("success", 1),
        "running": TaskInstance("success", 1),
        "failing": TaskInstance("failed", 1),
        "retried": TaskInstance("success", 2),
        "submit": TaskInstance("success", 1),
        "sensor": TaskInstance("success", 1),
        "spark": TaskInstance("success", 2),
    }, logs_of(dag_run, DEFERRED)
    for task in DEFERRED:
        result = dag_run.xcom(task)
        assert (result["workload"], result["attempts"]) == (workloads[task], 1)
        assert result["exit_code"] == EXIT_CODES.get(task, 0)
    assert "The sum is 500500" in logs_of(dag_run, ["spark"])
    assert jobs_seen(tenant) == jobs
    tenant.wait_until_clean()


def wait_until_deferred(dag_run, tasks, try_number):
    """Stops waiting for a task that has ended instead."""
    wanted = TaskInstance("deferred", try_number)
    wait_for(dag_run, tasks, lambda task: task == wanted or task.ended)
    found = dag_run.tasks()
    assert [name for name in tasks if found[name].ended] == [], logs_of(dag_run, tasks)


def wait_for(dag_run, tasks, condition):
    def behind():
        found = dag_run.tasks()
        return [name for name in tasks if name not in found or not condition(found[name])]

    waiting.wait_for(
        lambda: not behind(), timeout=400, interval=1, explain=lambda: logs_of(dag_run, behind())
    )


def running_pod(tenant, workload):
    (pod,) = waiting.wait_for(lambda: list(filter(is_running, tenant.pods(run=workload))))
    return pod["metadata"]["name"]


def jobs_seen(tenant):
    """Every Workload and driver that there has been. A name can be used again, but not a UID."""
    return {
        (kind, each["metadata"]["name"], each["metadata"]["uid"])
        for kind in ("Workload", "Pod")
        for each in tenant.auditor.states(kind)
        if each["metadata"].get("labels", {}).get("spark-role") != "executor"
    }


def logs_of(dag_run, tasks):
    return "\n".join(
        f"{name}, try {number}: {line.text}"
        for name, task in dag_run.tasks().items()
        if name in tasks
        for number in range(1, task.try_number + 1)
        for line in dag_run.log(name, number)
    )
