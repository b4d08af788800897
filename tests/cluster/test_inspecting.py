"""`list`, `describe`, `logs` and `cancel`, with the credentials that Airflow has."""

import json
import re

import pytest

from airflow_provider_kueue import KueueInfrastructureError
from airflow_provider_kueue.compat import AirflowFailException
from airflow_provider_kueue.state.plan import Origin
from tests.support.commands import Command, invoke
from tests.support.puppets import driver, make_exit, spawn, wait_until_running, workers
from tests.support.tasks import PuppetOperator, TaskRun
from tests.support.waiting import wait_for


@pytest.fixture
def cli(tenant):
    def cli(verb, *arguments):
        code, output, errors = invoke(verb, tenant.kubeconfig, *arguments)
        assert code == 0, errors
        return json.loads(output) if "json" in arguments else output

    return cli


def test_waiting_runs_have_their_place_and_their_reason_in_numbers(tenant, submit, shape, cli):
    tenant.set_quota(cpu=42)
    tenant.change_queue(preemption={"withinClusterQueue": "Never"})
    holder = submit(driver(shape()), workers(shape(), 25), name="holder")
    spawn(tenant, holder.name, "worker")
    holder.story.wait_for("The pods are ready")
    origin = Origin(dag_id="etl", task_id="rollup", run_id="manual\x1b[2J", map_index=3)
    big = (driver(shape(cpu="2")), workers(shape(cpu="2"), 20))
    submit(*big, name="first", origin=origin)
    submit(*big, name="urgent", priority_class=tenant.create_priority("urgent", 9))

    wait_for(lambda: re.search(r"Place: +2 of 2\n.*\nKueue says", cli("describe", "first")))

    text = cli("describe", "first")
    assert re.search(rf"Why: +needs 42 CPU, 16 free in flavor {tenant.flavor}\n", text)
    assert "etl.rollup[3] in manual [2J, try 1" in text
    assert cli("describe", "first", "-o", "json")["needs"] == [
        {"flavor": tenant.flavor, "resource": "cpu", "needed": 42, "free": 16, "capacity": 42}
    ]
    assert re.search(r"worker +25 +25 +1 +0 +1 CPU, 16Mi memory", cli("describe", "holder"))
    rows = [re.split(r"\s{2,}", line)[1:7] for line in cli("list").splitlines()[1:]]
    assert rows == [
        ["holder", "main", "running", "-", "2/26", "26 CPU, 416Mi memory"],
        ["urgent", "main", "queued", "1 of 2", "-", "42 CPU, 336Mi memory"],
        ["first", "main", "queued", "2 of 2", "-", "42 CPU, 336Mi memory"],
    ]
    assert [each["workload"] for each in cli("list", "--dag", "etl", "-o", "json")] == ["first"]
    code, output, errors = invoke("list", tenant.kubeconfig, "--queue", "other")
    assert (code, output) == (0, "")
    assert re.search("has no LocalQueue other\nNone of the 3 runs match", errors)
    assert cli("describe", f"{tenant.namespace}/first").startswith("Run: ")
    assert "Did you mean first?" in invoke("describe", tenant.kubeconfig, "first-driver")[2]


def test_the_viewer_sees_all_and_changes_nothing(tenant, submit, shape, cli, tmp_path):
    tenant.install("viewer.yaml")
    viewer = tmp_path / "viewer"
    viewer.write_text(json.dumps(tenant.kubeconfig_for({"token": tenant.token("airflow-viewer")})))
    tenant.set_quota(cpu=0)
    run = submit(driver(shape()))
    wait_for(lambda: re.search(r"Place: +1 of 1\n.*\nKueue says", cli("describe", run.name)))

    assert invoke("describe", viewer, run.name) == (0, cli("describe", run.name), "")
    assert "1 of 1" in invoke("list", viewer)[1]
    code, _, errors = invoke("cancel", viewer, run.name)
    assert (code, "cannot " in errors) == (1, True)


def test_the_roles_of_an_earlier_release_still_get_an_answer(tenant, submit, shape, cli):
    for kind, name in (("Role", "airflow-kueue"), ("ClusterRole", tenant.unique("airflow-kueue"))):
        newer = {"cohorts", "localqueues/pendingworkloads"}
        rules = [it for it in tenant.get(kind, name)["rules"] if not newer & {*it["resources"]}]
        tenant.patch(kind, name, rules=rules)
    tenant.change_queue(cohortName=tenant.namespace)
    tenant.set_quota(cpu=0)
    run = submit(driver(shape()))
    run.story.wait_for("Waiting in queue")

    text = cli("describe", run.name)

    assert re.search(r"Why: +couldn't assign flavors", text)
    assert "Place" not in text


def test_a_run_that_nobody_drives_says_so(tenant, submit, shape, cli):
    run = submit(driver(shape()), reconcile=False)
    run.wait_until("Admitted")

    assert "its pods are still gated" in cli("describe", run.name)
    wait_for(lambda: "Check that a triggerer is running" in cli("describe", run.name), interval=5)


def test_logs_waits_for_the_driver_and_follows_it_through_a_rerun(tenant, submit, shape, cli):
    tenant.set_quota(cpu=0)
    run = submit(driver(shape()), workers(shape("echo working; sleep 600 & wait"), 1))
    code, _, errors = invoke("logs", tenant.kubeconfig, run.name)
    assert code == 1
    assert "has no log. The run is queued" in errors

    with Command("logs", tenant.kubeconfig, run.name, "--follow") as following:
        following.story.wait_for("Waiting. The run is queued")
        tenant.set_quota(cpu=2)
        spawn(tenant, run.name, "helper", shape("echo working; sleep 600 & wait"))
        wait_until_running(tenant, "helper")
        wait_for(lambda: cli("logs", run.name, "--pod", "helper"))
        line = cli("logs", run.name, "--pod", "helper", "-o", "json")
        wait_for(lambda: following.process.stdout.readline() == "started\n")
        tenant.patch("Workload", run.name, spec={"active": False})
        following.story.wait_for("Waiting. The run is suspended")
        tenant.patch("Workload", run.name, spec={"active": True})
        make_exit(tenant, f"{run.driver}-2", 0)

        assert following.finish() == (0, "started\n")
        assert following.story.matching("The run has ended (Succeeded)")
    assert line == {"pod": "helper", "line": "working"}


@pytest.mark.parametrize("quota", [0, 1], ids=["queued", "running"])
def test_cancel_frees_the_quota_and_fails_the_task_for_good(tenant, shape, cli, quota):
    tenant.set_quota(cpu=quota)
    operator = PuppetOperator(task_id="job", queue_name="main", roles=[driver(shape())])
    task = TaskRun(operator, max_tries=3).start()
    task.story.wait_for("[driver] started" if quota else "Waiting in queue")

    assert cli("cancel", task.workload_name, "-m", "wrong day").startswith("Cancelled ")

    with pytest.raises(KueueInfrastructureError, match="cancel`: wrong day") as raised:
        task.result()
    assert isinstance(raised.value, AirflowFailException)
    assert task.xcoms["kueue_history"]["reason"] == "CancelledByUser"
    tenant.wait_until_clean()


def test_a_retry_does_not_undo_a_cancellation(tenant, shape, cli):
    def try_number(number, **arguments):
        roles = [driver(shape())]
        task = PuppetOperator(task_id="job", queue_name="main", roles=roles, **arguments)
        return TaskRun(task, try_number=number, max_tries=3)

    left = try_number(1, wait_until="submitted").run()
    cli("cancel", left["workload"])

    with pytest.raises(AirflowFailException, match="Cancelled by"):
        try_number(2).run()
    assert {it["metadata"]["name"] for it in tenant.auditor.states("Workload")} == {
        left["workload"]
    }


def test_cancel_leaves_a_verdict_alone(tenant, submit, shape, cli):
    run = submit(driver(shape("true")))
    run.reports()

    assert cli("cancel", run.name) == f"{run.name} had already succeeded (Succeeded)\n"


@pytest.mark.parametrize("verb", ["describe", "logs", "cancel"])
def test_a_name_that_is_not_one_of_our_runs_is_refused(tenant, shape, verb):
    pod_sets = [{"name": "main", "count": 1, "template": shape()}]
    tenant.create("Workload", "theirs", spec={"queueName": "none", "podSets": pod_sets})

    for name in ("theirs", "missing", "Pods?x"):
        code, _, errors = invoke(verb, tenant.kubeconfig, name)

        assert code == 2
        assert f"has no run {name!r}. `airflow-kueue list" in errors


@pytest.mark.parametrize(
    ("message", "output", "warnings"), [('{"rows": 3}', {"rows": 3}, 0), ("done", None, 1)]
)
def test_the_drivers_termination_message_is_its_output(submit, shape, message, output, warnings):
    run = submit(driver(shape(f"echo '{message}' >/dev/termination-log")))

    result = run.finish().result

    assert (result["outcome"], result["output"]) == ("succeeded", output)
    assert len(run.story.matching("not returned as output: it is not JSON")) == warnings
