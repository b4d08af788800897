"""Suspending, resuming, changing the priority and moving, by command and by the hook."""

import json
from types import SimpleNamespace

import pytest

from airflow_provider_kueue import KueueHook, KueueSpecError
from airflow_provider_kueue.kueue.roles import Growth, SpecError
from airflow_provider_kueue.kueue.well_known import RECORD
from airflow_provider_kueue.lifecycle.run_actions import Action, act
from tests.support.admin import holds
from tests.support.auditor import uses_resources, version
from tests.support.commands import Command, invoke
from tests.support.puppets import driver, make_exit, spawn, wait_until_running, workers
from tests.support.tasks import PuppetOperator, TaskRun
from tests.support.waiting import wait_for


@pytest.fixture
def hook(tenant):
    return KueueHook()


def me(tenant):
    return f"by system:serviceaccount:{tenant.namespace}:airflow"


def test_a_suspended_job_has_stopped_before_kueue_frees_its_quota(tenant, submit, shape):
    run = submit(driver(shape(on_term="sleep 2; exit 0")), workers(shape(), 1), max_reruns=0)
    wait_until_running(tenant, spawn(tenant, run.name, "worker"))
    with Command("suspend", tenant.kubeconfig, run.name) as unconfirmed:
        assert unconfirmed.finish()[0] == 2
        assert unconfirmed.story.matching("starts again from the beginning. To go on, add --yes")
    run.crash()

    code, output, _ = invoke("suspend", tenant.kubeconfig, run.name, "--yes", "-m", "upgrade")

    assert (code, output.strip()) == (
        0,
        f"Suspended {run.name}. Its pods have stopped, and it holds no quota",
    )
    deactivated = next(it for it in tenant.auditor.states("Workload") if not it["spec"]["active"])
    assert max(map(version, filter(uses_resources, tenant.auditor.states("Pod")))) < version(
        deactivated
    )
    assert not holds(run.workload, "QuotaReserved")
    assert "suspended already" in invoke("suspend", tenant.kubeconfig, run.name)[1]

    run.reconcile()
    assert (
        json.loads(invoke("resume", tenant.kubeconfig, run.name, "-o", "json")[1])["attempt"] == 2
    )
    make_exit(tenant, f"{run.driver}-2", 0)
    report = run.finish()
    assert (report.result["outcome"], report.result["evictions"]) == ("succeeded", 0)
    assert report.summary.lost_hours["cpu"] == 0
    assert run.story.matching(f"Suspended {me(tenant)} with `airflow-kueue suspend`: upgrade")
    assert run.story.matching(f"Resumed {me(tenant)} with `airflow-kueue resume`")


def test_a_run_is_not_resumed_until_its_pods_have_stopped(tenant, submit, shape, hook):
    run = submit(driver(shape(on_term="until [ -e /tmp/go ]; do usleep 50000; done; exit")))
    run.story.wait_for("[driver] started")
    run.call(lambda cluster: act(cluster, run.ref, Action("suspend", "ann", "here", "", True)))
    run.story.wait_for("The run is being suspended")

    with pytest.raises(KueueSpecError, match="are still stopping"):
        hook.resume(run.name)

    tenant.admin.kubectl(
        "exec", "-n", tenant.namespace, run.driver, "--", "touch", "/tmp/go", check=False
    )
    run.story.wait_for("Queued again")
    hook.resume(run.name)
    make_exit(tenant, f"{run.driver}-2", 0)
    assert run.finish().result["outcome"] == "succeeded"


def test_a_waiting_run_is_suspended_moved_and_resumed(tenant, submit, shape, hook):
    tenant.set_quota(cpu=0)
    tenant.create_queue("roomy")
    run = submit(driver(shape("true")))
    (listed,) = hook.list_runs(queue="main", state="queued")

    hook.suspend(listed)
    hook.move(f"{tenant.namespace}/{run.name}", "roomy")
    assert [hook.describe(run.name)[key] for key in ("state", "queue")] == ["suspended", "roomy"]
    hook.resume(run.name)

    assert run.finish().result["attempts"] == 1
    assert run.story.matching(f"Moved from queue main to roomy {me(tenant)} with KueueHook")
    wait_for(lambda: hook.describe(run.name) is None)


def test_moving_rescues_a_run_although_kueue_keeps_its_old_reason(tenant, submit, shape, hook):
    tenant.set_quota(cpu=1)
    tenant.create_queue("strict", cpu=2, queueingStrategy="StrictFIFO")
    first = {"queue_name": "strict", "priority_class": tenant.create_priority("first", 9)}
    holder = submit(driver(shape(cpu="2")), **first)
    holder.wait_until("Admitted")
    submit(driver(shape("true", cpu="2")), **first).story.wait_for("Waiting in queue")
    run = submit(driver(shape("true", cpu="2")), timeouts={"inadmissible": 8})
    run.story.wait_for("can never be admitted")

    hook.move(run.name, "strict")

    run.story.wait_for("Kueue has not evaluated it")
    assert json.loads(run.workload["metadata"]["annotations"][RECORD])["hopeless_since"] is None
    make_exit(tenant, holder.driver, 0)
    assert run.finish().result["outcome"] == "succeeded"


def test_further_workers_follow_their_runs_priority(tenant, submit, shape, hook):
    high, low = tenant.create_priority("high", 9), tenant.create_priority("low", 1)
    run = submit(driver(shape()), workers(shape(), 0, growth=Growth()), priority_class=high)
    wait_until_running(tenant, spawn(tenant, run.name, "further"))

    hook.set_priority(run.name, low)

    assert [each["spec"]["priority"] for each in tenant.list("Workload")] == [1, 1]


def test_a_higher_priority_passes_the_queue(tenant, submit, shape):
    tenant.set_quota(cpu=1)
    tenant.change_queue(preemption={"withinClusterQueue": "Never"})
    holder = submit(driver(shape()))
    holder.wait_until("Admitted")
    earlier = submit(driver(shape()), priority_class=tenant.create_priority("normal", 5))
    later, high = submit(driver(shape())), tenant.create_priority("high", 9)

    assert invoke("priority", tenant.kubeconfig, later.name, high)[0] == 0
    make_exit(tenant, holder.driver, 0)

    assert later.wait_until("Admitted")["spec"]["priorityClassRef"]["name"] == high
    assert not holds(earlier.workload, "Admitted")


@pytest.mark.parametrize("has_class", [True, False])
def test_a_running_job_keeps_running_with_its_new_priority(tenant, submit, shape, hook, has_class):
    low, high = tenant.create_priority("low", 1), tenant.create_priority("high", 9)
    run = submit(driver(shape()), priority_class=low if has_class else None)
    wait_until_running(tenant, run.driver)

    hook.set_priority(run.name, high)

    spec = run.workload["spec"]
    assert spec["priority"] == 9
    assert spec.get("priorityClassRef", {}).get("name") == (high if has_class else None)
    make_exit(tenant, run.driver, 0)
    assert run.finish().result["attempts"] == 1


def test_what_cannot_be_done_changes_nothing(tenant, submit, shape, hook):
    tenant.set_quota(cpu=3)
    tenant.create_queue("small", cpu=1)
    spare, lower = tenant.create_priority("spare", -1), tenant.create_priority("lower", -2)
    growing = workers(shape(), 0, growth=Growth(priority_class=spare))
    running, ended = submit(driver(shape(cpu="2")), growing), submit(driver(shape("true")))
    running.story.wait_for("The pods are ready")
    ended.reports()
    waiting = submit(driver(shape(cpu="2")))
    waiting.story.wait_for("Waiting in queue")

    def specs():
        return [(it["spec"], it["metadata"]["annotations"]) for it in tenant.list("Workload")]

    before = specs()
    for action, arguments, problem in [
        (hook.move, (waiting.name, "nowhere"), "no LocalQueue nowhere. Use one of: main, small"),
        (hook.move, (waiting.name, "../main"), "is not a name"),
        (hook.move, (waiting.name, "small"), "could never admit .* needs 2 CPU"),
        (hook.move, (running.name, "small"), "holds quota in queue main"),
        (hook.set_priority, (waiting.name, "nope"), "nope"),
        (hook.set_priority, (running.name, lower), "below the run's growth priority class"),
        (hook.suspend, (running.name,), "pass restart=True"),
        (hook.resume, (ended.name,), "has ended"),
        (hook.resume, ("missing",), "has no run missing"),
        (hook.cancel, ("missing",), "no run missing"),
        (hook.cancel, ({"workload": "a b"},), "names no run"),
        (lambda: hook.list_runs(state="waiting"), (), "is not one of queued"),
    ]:
        with pytest.raises(KueueSpecError, match=problem):
            action(*arguments)
    assert specs() == before


@pytest.mark.parametrize("name", ["cancel", "suspend", "move"])
def test_a_run_that_is_deleted_during_an_action_is_reported_as_gone(tenant, submit, shape, name):
    tenant.set_quota(cpu=0)
    tenant.create_queue("roomy")
    run = submit(driver(shape()))
    run.story.wait_for("Waiting in queue")
    run.crash()

    async def act_too_late(cluster):
        send = cluster.api.send

        async def send_after_deletion(request):
            if request.method == "PATCH":
                tenant.delete("Workload", run.name)
            return await send(request)

        cluster.api.send = send_after_deletion
        await act(cluster, run.ref, Action(name, "ann", "here", "roomy"))

    with pytest.raises(SpecError, match=f"has no run {run.name}"):
        run.call(act_too_late)


def test_cancelling_with_one_write_keeps_a_verdict_that_is_due(tenant, submit, shape):
    run = submit(driver(shape()))
    wait_until_running(tenant, run.driver)
    run.crash()
    make_exit(tenant, run.driver, 0)
    wait_for(lambda: not uses_resources(tenant.get("Pod", run.driver)))

    done = run.call(lambda cluster: act(cluster, run.ref, Action("cancel", "ann", "here")))

    assert done == f"{run.name} had already succeeded (Succeeded)"


@pytest.mark.parametrize(("run_type", "priority"), [("backfill", -5), ("scheduled", 5)])
def test_a_backfill_gets_its_own_priority(tenant, shape, monkeypatch, run_type, priority):
    low, normal = tenant.create_priority("low", -5), tenant.create_priority("normal", 5)
    monkeypatch.setenv("AIRFLOW__KUEUE__BACKFILL_PRIORITY_CLASS", low)
    roles = [driver(shape()), workers(shape(), 0, growth=Growth(priority_class=normal))]
    arguments = {"queue_name": "main", "priority_class": normal, "wait_until": "submitted"}
    task = TaskRun(PuppetOperator(task_id="job", roles=roles, **arguments))
    task.context["dag_run"] = SimpleNamespace(run_type=run_type)

    assert tenant.get("Workload", task.run()["workload"])["spec"]["priority"] == priority


def test_list_in_all_namespaces_needs_the_right_to(tenant, sandbox, submit, shape):
    run = submit(driver(shape()), reconcile=False)

    code, table, _ = invoke("list", sandbox.kubeconfig, "-A", "--queue", "main")
    assert (code, f"{tenant.namespace} {run.name}" in " ".join(table.split())) == (0, True)
    code, _, errors = invoke("list", tenant.kubeconfig, "-A")
    assert (code, "Name them with -n" in errors) == (1, True)


def test_logs_can_start_near_the_end(tenant, submit, shape):
    run = submit(driver(shape("seq 900; until [ -e /tmp/go ]; do usleep 50000; done; echo end")))
    run.story.wait_for("[driver] 900")

    assert invoke("logs", tenant.kubeconfig, run.name, "--tail", "2") == (0, "899\n900\n", "")
    assert invoke("logs", tenant.kubeconfig, run.name, "--tail", "0") == (0, "", "")
    assert invoke("logs", tenant.kubeconfig, run.name, "--tail", "-1")[0] == 2
    with Command("logs", tenant.kubeconfig, run.name, "--tail", "1", "-f") as following:
        assert following.process.stdout.readline() == "900\n"
        tenant.admin.kubectl(
            "exec", "-n", tenant.namespace, run.driver, "--", "touch", "/tmp/go", check=False
        )
        assert following.finish() == (0, "end\n")
