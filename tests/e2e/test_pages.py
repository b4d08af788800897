"""The Kueue page and the task's tab, in a browser, under real Airflow with real logins.

The tests follow one story in order: jobs run and wait, one is evicted, and then they end.
"""

import json
import re
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from airflow_provider_kueue.kueue.well_known import RECORD
from airflow_provider_kueue.state.plan import Origin
from tests.e2e.browser import allow_actions
from tests.e2e.jobs import shape
from tests.e2e.stage import under_airflow, wait_for
from tests.support import puppets
from tests.support.commands import Command
from tests.support.runs import Run

pytestmark = under_airflow

MARKUP = "<img src=x onerror=alert(1)><b>bold"
OURS = {"X-Requested-With": "airflow-kueue"}
WHITE, NAVY = "rgb(255, 255, 255)", "rgb(14, 21, 38)"


@pytest.fixture(scope="module")
def jobs(stage):
    """`main` has 6 CPUs and may borrow 2. Two jobs take 7, and two of 6 each wait."""
    tenant = stage.tenant
    tenant.create_queue("lender", cpu=2, cohortName=tenant.namespace)
    tenant.change_queue(cohortName=tenant.namespace)
    tenant.set_quota(cpu=6, memory="16Gi")
    close, payroll = stage.trigger("finance_close"), stage.trigger("payroll")
    driver = close.running_driver("ledger")
    puppets.spawn_under(tenant, tenant.get("Pod", driver), "worker-1")
    puppets.spawn_under(tenant, tenant.get("Pod", driver), "worker-2")
    close.wait_for_line("ledger", "The pods are ready")
    payroll.wait_for_line("wait", "The pods are ready")
    reports = stage.trigger("finance_reports")
    for task in ("report[0]", "report[1]"):
        reports.wait_for_line(task, "Waiting in queue")
    return SimpleNamespace(close=close, payroll=payroll, reports=reports)


def tab_path(run, task, index=-1):
    return f"task/{run.dag_id}/{task}/{index}/{run.run_id}"


def test_the_page_shows_quota_borrowing_and_who_runs_and_waits(jobs, admin_user):
    admin_user.page.get_by_role("link", name="Kueue").click()

    card = admin_user.frame.locator("[data-queue=main]")
    cpu = card.locator(".quota", has_text="CPU")
    expect(cpu).to_contain_text("7 of 6, 1 borrowed, 1 free with the cohort")
    expect(cpu.locator("rect.borrowed")).to_have_attribute("width", "14.29%")
    expect(card.locator(".listed")).to_contain_text(
        re.compile(r"2 holding quota \(7 CPU.*2 waiting")
    )
    waiting = admin_user.row("finance_reports")
    expect(admin_user.row("finance_close.ledger")).to_contain_text("3 of 3 pods up")
    expect(admin_user.row("payroll.salaries")).to_contain_text("1 of 1 pods up")
    expect(waiting).to_contain_text(["Place 1", "Place 2"])
    expect(waiting.first).to_contain_text("Needs 6 CPU, 1 free")
    expect(admin_user.frame.locator("body")).to_have_css("background-color", WHITE)
    admin_user.check_every_look("queues")


def test_a_waiting_task_is_a_click_away_and_says_why_it_waits(jobs, admin_user):
    admin_user.open_queues()
    admin_user.frame.get_by_role("link", name="finance_reports.report[1]").click()

    expect(admin_user.page).to_have_url(re.compile("/tasks/report/mapped/1/plugin/kueue-run$"))
    frame = admin_user.frame
    expect(frame.locator("h1")).to_contain_text(re.compile(r"Queued\s+Place [12] of 2"))
    expect(frame.locator("#why")).to_contain_text("Needs 6 CPU, 1 free")
    expect(frame.locator("#roles tr", has_text="executor")).to_contain_text("Waiting for 2")
    expect(frame.locator("#start")).to_contain_text("no earlier run to go by")
    admin_user.screenshot("waiting")


def test_a_deferred_spark_task_has_its_links_and_its_lineage_parent(jobs, stage):
    run = jobs.reports
    path = f"/dags/{run.dag_id}/dagRuns/{run.run_id}/taskInstances/report/links"
    (name,) = run.runs("report[0]")

    links = stage.airflow.api.request("GET", path, map_index=0)["extra_links"]

    assert links["Spark UI"] == f"/spark-ui/{stage.tenant.namespace}/{name}-driver"
    assert re.fullmatch(r"/spark-history/spark-\w{32}", links["Spark history"])
    properties = stage.tenant.get("ConfigMap", f"{name}-conf")["data"]["spark.properties"]
    assert "spark.openlineage.parentJobName=finance_reports.report\n" in properties
    assert re.search(r"spark.openlineage.parentRunId=[-0-9a-f]{36}\n", properties)


def test_both_pages_refuse_someone_who_has_not_logged_in(jobs, visit):
    stranger = visit()

    for path in ("", tab_path(jobs.close, "ledger"), "static/pages.css"):
        answer = stranger.fetch(path)
        assert answer.status == 401
        assert "Log in to Airflow" in answer.text()
        assert "finance" not in answer.text()


def test_a_run_shows_only_to_someone_who_may_read_its_dag(jobs, stage, visit):
    clerk = visit("finance")

    clerk.open_queues()

    expect(clerk.row("finance_close.ledger")).to_be_visible()
    expect(clerk.frame.locator(".unlisted")).to_contain_text("1 holding quota (1 CPU")
    assert not re.search("payroll|salaries", clerk.fetch("").text())
    assert clerk.fetch(tab_path(jobs.close, "ledger")).status == 200
    assert clerk.fetch(tab_path(jobs.payroll, "salaries")).status == 403


def test_another_installations_run_is_no_task_of_ours(jobs, stage, admin_user, visit):
    theirs = Origin(dag_id="payroll", task_id="elsewhere", run_id="r", installation="staging")
    spec = puppets.run_spec(stage.tenant.namespace, puppets.driver(shape()), queue_name="full")
    run = Run(stage.tenant, spec, origin=theirs)

    admin_user.open_queues()

    expect(admin_user.row(run.name)).to_contain_text("Not from this Airflow")
    assert run.name not in visit("payroll").fetch("").text()
    assert "elsewhere" not in admin_user.fetch("").text()
    stage.tenant.delete("Workload", run.name)


def test_an_action_needs_the_role_the_permission_and_our_own_page(jobs, stage, admin_user, visit):
    run, tenant = jobs.close, stage.tenant
    uid = run.xcom("ledger", "kueue_run")["workload_uid"]

    def refusal(visitor, headers=OURS, dag_run=run, task="ledger", uid=uid, action="cancel"):
        path = tab_path(dag_run, task).replace("task", f"action/{action}", 1)
        url = f"{visitor.url}/kueue/{path}?uid={uid}"
        answer = visitor.context.request.post(url, data={"argument": "nowhere"}, headers=headers)
        return f"{answer.status} {answer.text()}"

    assert re.match(r"403 .*deploy/actions.yaml", refusal(admin_user), re.DOTALL)
    assert "data-action" not in admin_user.fetch(tab_path(run, "ledger")).text()
    allow_actions(tenant)
    wait_for(lambda: "data-action" in admin_user.fetch(tab_path(run, "ledger")).text())

    viewer, editor = visit("finance"), visit("payroll")
    assert (
        "data-action" not in viewer.fetch(tab_path(run, "ledger")).text() + viewer.fetch("").text()
    )
    assert re.match(r"403 .*may not edit this task", refusal(viewer), re.DOTALL)
    assert refusal(editor).startswith("403")
    assert refusal(visit()).startswith("401")
    for headers in ({}, OURS | {"Sec-Fetch-Site": "cross-site"}):
        assert re.match(r"403 .*must come from", refusal(admin_user, headers), re.DOTALL)
    assert re.match(r"422 .*no longer has the run", refusal(admin_user, uid="old"), re.DOTALL)
    assert re.match(
        r"422 .*is running. Suspending", refusal(admin_user, action="suspend"), re.DOTALL
    )
    assert re.match(r"422 .*nowhere", refusal(admin_user, action="priority"), re.DOTALL)
    (name,) = run.runs("ledger")
    record = json.loads(tenant.get("Workload", name)["metadata"]["annotations"][RECORD])
    assert [event["kind"] for event in record["history"]] == ["admitted", "ready"]


def test_a_cluster_out_of_reach_is_said_plainly(jobs, stage, admin_user, unused_tcp_port):
    nowhere = stage.tenant.kubeconfig_for(
        {"token": "t"}, server=f"https://127.0.0.1:{unused_tcp_port}"
    )
    try:
        stage.airflow.api.add_kubernetes_connection(
            "kubernetes_default", kube_config=json.dumps(nowhere)
        )

        admin_user.open_tab(jobs.close, "ledger")
        expect(admin_user.frame.get_by_role("alert")).to_contain_text(
            "The cluster can't be reached"
        )
        admin_user.open_queues()
        expect(admin_user.frame.get_by_role("alert")).to_contain_text(
            "The cluster can't be reached"
        )
    finally:
        stage.connect("kubernetes_default", stage.tenant)

    expect(admin_user.frame.locator("[data-queue=main]")).to_be_visible()


def test_a_cancelled_or_marked_task_keeps_its_history(jobs, stage, admin_user):
    run, tenant = jobs.reports, stage.tenant
    (name,) = run.runs("report[0]")

    with Command("cancel", tenant.kubeconfig, name, "--message", MARKUP) as command:
        assert command.finish()[0] == 0
    run.mark("report[1]", "failed")

    assert run.ending("report[0]") == ("failed", 1)
    run.wait_until_released(name, *run.runs("report[1]"))
    admin_user.open_tab(run, "report[0]")
    expect(admin_user.frame.locator("#why")).to_contain_text(MARKUP)
    expect(admin_user.frame.locator("img, b")).to_have_count(0)
    admin_user.open_tab(run, "report[1]")
    expect(admin_user.frame.locator("#why")).to_have_text("The task was marked failed")


def test_the_tab_follows_an_eviction_and_outlasts_the_pods(jobs, stage, statsd, admin_user, visit):
    run, tenant, frame = jobs.close, stage.tenant, admin_user.frame
    (name,) = run.runs("ledger")
    admin_user.set_theme("dark")
    admin_user.open_tab(run, "ledger")
    expect(frame.locator("#roles tr", has_text="worker")).to_contain_text("2 of 2")
    expect(frame.locator("body")).to_have_css("background-color", NAVY)

    merger = stage.trigger("merger", priority=tenant.create_priority("urgent", 9))
    expect(frame.locator(".state")).to_have_text("Queued")
    puppets.make_exit(tenant, merger.running_driver("secret_deal"), 0)
    assert merger.ending("secret_deal") == ("success", 1)
    for worker in ("worker-3", "worker-4"):
        puppets.spawn(tenant, name, worker)
    expect(frame.locator("h1")).to_contain_text(re.compile(r"Running\s+Try 1, attempt 2"))
    admin_user.screenshot("running")
    statsd.clear()
    puppets.make_exit(tenant, f"{name}-driver-2", 0)
    assert run.ending("ledger") == ("success", 1)
    run.wait_until_released(name)

    admin_user.open_tab(run, "ledger")
    expect(frame.locator(".state")).to_have_text("Succeeded")
    stretches = {"queued": 2, "starting": 2, "running": 2, "evicting": 1, "succeeded": 1}
    assert {it: frame.locator(f"#timeline rect.{it}").count() for it in stretches} == stretches
    expect(frame.locator("#history")).to_contain_text("accommodate Workload secret-deal-merger")
    assert "secret-deal-merger" in run.story("ledger")
    for_clerk = visit("finance").fetch(tab_path(run, "ledger")).text()
    assert ("to accommodate another Workload due" in for_clerk, "merger" in for_clerk) == (
        True,
        False,
    )
    admin_user.screenshot("finished")
    wait_for(lambda: len(statsd.values("kueue.time_to_start")) == 2)
    assert statsd.values("kueue.runs.succeeded") == statsd.values("kueue.evictions") == [1]
    assert len(statsd.values("kueue.time_queued")) == 2


def test_a_task_that_handed_its_run_over_shows_the_sensors_history(jobs, stage, admin_user):
    run = jobs.payroll
    puppets.make_exit(stage.tenant, run.running_driver("salaries"), 3)
    assert run.ending("wait") == ("failed", 1)
    run.wait_until_released(*run.runs("salaries"))

    admin_user.open_tab(run, "salaries")

    expect(admin_user.frame.locator("#why")).to_contain_text("exited with code 3")


@pytest.fixture(scope="module")
def payroll(jobs, stage):
    run = stage.trigger("payroll", run_name=MARKUP)
    assert run.ending("salaries") == ("success", 1)
    return run


def test_markup_in_a_jobs_name_stays_text(payroll, admin_user):
    frame = admin_user.frame
    admin_user.open_queues()

    expect(frame.locator("#runs")).to_contain_text(payroll.run_id)
    expect(frame.locator("img, b")).to_have_count(0)
    frame.get_by_role("link", name="payroll.salaries").click()
    expect(frame.locator("dl")).to_contain_text("salaries-payroll-")


def test_a_sensor_is_no_way_to_see_another_dags_run(payroll, stage, visit, admin_user):
    run = stage.trigger("finance_snooping", run=payroll.xcom("salaries"))
    run.wait_for_state("wait", "deferred")

    clerk = visit("finance")

    assert clerk.fetch(tab_path(run, "wait")).status == 403
    assert "salaries" in admin_user.fetch(tab_path(run, "wait")).text()
    assert "t use Kueue" in clerk.fetch(tab_path(run, "plain")).text()
