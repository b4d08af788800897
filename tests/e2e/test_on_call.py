"""The pages as someone on call uses them, in a browser, under real Airflow."""

import csv
import io
import json
import re
from collections import Counter
from datetime import datetime
from unittest.mock import ANY
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from tests.e2e.browser import allow_actions
from tests.e2e.jobs import shape
from tests.e2e.stage import under_airflow, wait_for
from tests.support import puppets
from tests.support.commands import invoke
from tests.support.puppets import make_exit
from tests.support.runs import Run
from tests.support.tenant import Tenant

pytestmark = [*under_airflow, pytest.mark.slow]


@pytest.fixture(scope="module")
def many(stage):
    allow_actions(stage.tenant)
    run = stage.trigger("many")
    wait_for(lambda: Counter(it.state for it in run.tasks().values()) == {"deferred": 60})
    return run


def refreshed(visitor):
    """Wait until a refresh that starts from now has been applied."""
    for _ in range(2):
        with visitor.page.expect_response(lambda it: "/kueue/" in it.url):
            pass


def test_any_of_sixty_waiting_runs_can_be_found(many, admin_user):
    page, frame = admin_user.page, admin_user.frame
    admin_user.open_queues()
    expect(frame.locator("#paging")).to_contain_text("1 to 50 of 60")

    frame.get_by_role("link", name="Next").click()
    expect(admin_user.row("Place 60")).to_be_visible()
    expect(page).to_have_url(re.compile(r"\?page=2$"))

    frame.get_by_role("searchbox").fill("PART[57]")
    expect(frame.locator("#runs tbody tr")).to_have_count(1)
    page.reload()
    expect(frame.get_by_role("searchbox")).to_have_value("PART[57]")
    expect(frame.locator("#runs tbody tr")).to_contain_text(["many.part[57]"])

    frame.get_by_role("searchbox").fill("")
    for label, wrong, right in [("Queue", "main", "full"), ("State", "running", "queued")]:
        frame.get_by_role("combobox", name=label).select_option(wrong)
        expect(frame.locator("#paging")).to_contain_text("No run matches")
        frame.get_by_role("combobox", name=label).select_option(right)
        expect(frame.locator("#paging")).to_contain_text("of 60")
    frame.locator("[name=dag]").fill("other")
    expect(frame.locator("#paging")).to_contain_text("No run matches")
    frame.locator("[name=dag]").fill("many")
    expect(frame.locator("#paging")).to_contain_text("of 60")
    for order, first in [("ascending", "many.part[0]"), ("descending", "many.part[9]")]:
        frame.get_by_role("link", name="Task").click()
        expect(frame.locator("th[aria-sort]")).to_have_attribute("aria-sort", order)
        expect(frame.locator("#runs tbody tr").first).to_contain_text(first)
    expect(page).to_have_url(re.compile(r"\?queue=full&dag=many&state=queued&sort=-task$"))
    assert admin_user.fetch("?page=-1&sort=%00&q=%3Cb%3E").status == 200


def test_a_refresh_keeps_focus_scroll_selection_and_typed_text(many, admin_user):
    frame = admin_user.frame
    admin_user.open_queues()
    link = frame.locator("#runs tbody a").nth(40)
    link.focus()
    name, age = link.inner_text(), frame.locator("#runs tbody .number").nth(40)
    link.evaluate("it => getSelection().selectAllChildren(it)")
    scrolled = link.evaluate("it => scrollY")

    expect(age).not_to_have_text(age.inner_text())

    expect(link).to_be_focused()
    assert link.evaluate("it => [scrollY, String(getSelection())]") == [scrolled, name]
    assert scrolled > 0

    frame.get_by_role("searchbox").press_sequentially("many pa")
    refreshed(admin_user)
    expect(frame.get_by_role("searchbox")).to_have_value("many pa")
    expect(frame.get_by_role("searchbox")).to_be_focused()


def test_a_refresh_that_hangs_says_so_and_goes_on(many, admin_user):
    held, stale = [], admin_user.frame.locator("#stale")
    admin_user.open_queues()
    expect(admin_user.row("Place 1").first).to_be_visible()

    admin_user.page.route("**/kueue/", lambda route: held.append(route), times=1)
    expect(stale).to_contain_text("This is out of date")
    held[0].abort()

    expect(stale).to_be_hidden()


def test_names_stay_readable_on_a_phone(many, admin_user):
    admin_user.open_queues()
    admin_user.page.set_viewport_size({"width": 390, "height": 800})
    row = admin_user.frame.locator("#runs tbody tr").first

    assert row.get_by_role("link").bounding_box()["height"] < 25
    boxes = [cell.bounding_box() for cell in row.locator("td").all()]
    overlaps = [
        (a, b)
        for number, a in enumerate(boxes)
        for b in boxes[:number]
        if all(
            a[at] < b[at] + b[size] and b[at] < a[at] + a[size]
            for at, size in (("x", "width"), ("y", "height"))
        )
    ]
    admin_user.page.set_viewport_size({"width": 1440, "height": 900})
    assert overlaps == []


def test_a_task_acts_through_the_hook(many, stage):
    janitor = stage.trigger("janitor")
    assert janitor.ending("cancel_waiting") == ("success", 1)
    task = f"part[{janitor.xcom('cancel_waiting')}]"

    assert many.ending(task) == ("failed", 1)
    assert "Cancelled by task janitor.cancel_waiting with KueueHook: not needed" in many.story(task)
    many.fail()


def test_each_action_from_the_page_or_the_tab(many, stage, visit):
    tenant, run, editor = stage.tenant, stage.trigger("payroll_run"), visit("payroll")
    frame, high = editor.frame, tenant.create_priority("high", 7)
    run.wait_for_line("running", "The pods are ready")
    editor.open_queues()
    running, waiting = editor.row("payroll_run.running"), editor.row("payroll_run.waiting")

    editor.act(waiting, "Priority", choice=high)
    editor.act(waiting, "Move", choice="main")
    expect(waiting).to_contain_text("1 of 1 pods up")
    running.get_by_role("button", name="Suspend").click()
    expect(frame.get_by_role("dialog")).to_contain_text("starts again from the beginning")
    editor.screenshot("dialog")
    frame.get_by_role("button", name="Back").click()
    editor.act(running, "Suspend", why="<b>maintenance")
    expect(running.locator(".state")).to_have_text("Suspended")

    editor.open_tab(run, "running")
    editor.act(frame.locator("#headline"), "Resume")
    expect(frame.locator("h1")).to_contain_text(re.compile(r"Running\s+Try 1, attempt 2"))
    assert "is not retried" in editor.act(frame.locator("#headline"), "Cancel", why="wrong day")
    expect(frame.locator("h1 .state")).to_have_text("Cancelled")

    assert run.ending("running") == ("failed", 1)
    who = "by payroll in Airflow's UI"
    for told in (
        f"Suspended {who}: <b>maintenance",
        f"Resumed {who}",
        f"Cancelled {who}: wrong day",
    ):
        expect(frame.locator("#history")).to_contain_text(told)
        assert told in run.story("running")
    run.wait_for_line("waiting", f"Given priority class {high} (7) {who}")
    run.wait_for_line("waiting", f"Moved from queue full to main {who}")
    run.fail()


def test_rows_add_up_and_others_are_named_for_admins(stage, admin, admin_user, visit, tmp_path):
    tenant, second = stage.tenant, Tenant(admin, tmp_path)
    stage.connect("second", second)
    group, far = stage.trigger("payroll_group"), stage.trigger("elsewhere")
    labels = {"kueue.x-k8s.io/queue-name": "main"}
    job = {
        "metadata": {"name": "nightly-export", "labels": labels},
        "spec": {"suspend": True, "template": shape()},
    }
    jobs = f"/apis/batch/v1/namespaces/{tenant.namespace}/jobs"
    admin.request("POST", jobs, job)
    try:
        admin_user.open_queues()
        row = admin_user.row("payroll_group.group")
        expect(row).to_contain_text(re.compile(r"0.01 CPU.*1 of 1 pods up, 2 succeeded", re.DOTALL))
        expect(admin_user.row("Job nightly-export")).to_contain_text("Running")
        expect(admin_user.row("elsewhere.far")).to_contain_text(second.namespace)
        card = admin_user.frame.locator(f"[id$='{tenant.namespace}/main']")
        expect(card.locator(".listed")).to_contain_text("2 holding quota (0.02 CPU")
        expect(card.locator(".quota").first).to_contain_text("0.02 of 16")
        admin_user.check_every_look("two-namespaces")

        for_editor = visit("payroll").fetch("").text()
        assert not re.search(f"nightly-export|elsewhere|{second.namespace}", for_editor)
        assert "may not read: 1 holding quota (0.01 CPU" in for_editor
    finally:
        admin.request("DELETE", f"{jobs}/nightly-export", propagationPolicy="Background")
        group.fail()
        far.fail()
        second.close()


def test_an_open_tab_follows_a_retry_and_a_clear(stage, admin_user):
    run, frame = stage.trigger("flaky"), admin_user.frame
    run.wait_for_state("job", "deferred")
    admin_user.open_tab(run, "later")
    expect(frame.locator("#notice")).to_have_text("This task has not started yet.")
    admin_user.open_tab(run, "job")

    for number, code, ending in [(1, 3, None), (2, 4, "Failed"), (3, 0, "Succeeded")]:
        expect(frame.locator("h1")).to_contain_text(re.compile(rf"Running\s+Try {number}"))
        make_exit(stage.tenant, run.running_driver("job"), code)
        if ending:
            expect(frame.locator("h1")).to_contain_text(re.compile(rf"{ending}\s+Try {number}"))
        if ending == "Failed":
            run.ending("job")
            run.clear("job")

    tries = frame.locator("#tries a")
    expect(tries).to_have_text(["Try 1 Failed", "Try 2 Failed", "Try 3 Succeeded"])
    tries.first.click()
    expect(frame.locator("#why")).to_contain_text("exited with code 3")
    run.fail()


def test_a_task_that_is_marked_or_cleared_says_what_is_true(stage, admin_user):
    run, frame = stage.trigger("interrupted"), admin_user.frame
    for task in ("marked_failed", "cleared", "marked_success"):
        run.wait_for_line(task, "[driver] started")
    admin_user.open_tab(run, "cleared")
    run.mark("marked_failed", "failed")
    run.mark("marked_success", "success")
    run.clear("cleared")

    expect(frame.locator("#notice")).to_contain_text("Waiting for try 1's pods to stop")
    page = admin_user.fetch("").text()
    assert "interrupted.cleared" in page
    assert "Not listed" not in page
    expect(frame.locator("#tries a")).to_have_text(["Try 1 Cancelled", "Try 2 Running"])

    run.wait_until_released(*run.runs("marked_failed"))
    for task, state in (("marked_failed", "failed"), ("marked_success", "success")):
        admin_user.open_tab(run, task)
        expect(frame.locator("h1 .state")).to_have_text("Cancelled")
        expect(frame.locator("#why")).to_have_text(f"The task was marked {state}")

    admin_user.page.evaluate("localStorage.setItem('timezone', JSON.stringify('Asia/Kolkata'))")
    time = frame.locator("#history time").first
    there = datetime.fromisoformat(time.get_attribute("datetime")).astimezone(
        ZoneInfo("Asia/Kolkata")
    )
    expect(time).to_contain_text(f"{there:%Y-%m-%d %H:%M:%S}")
    admin_user.page.evaluate("localStorage.removeItem('timezone')")

    invoke("cancel", stage.tenant.kubeconfig, run.runs("cleared")[-1])
    assert run.ending("cleared") == ("failed", 2)
    assert run.state_store("cleared")["kueue_history.1"]["reason"] == "Cancelled"


def test_a_spark_run_shows_its_progress_its_use_and_advice(stage, admin_user):
    run, frame = stage.trigger("lakehouse"), admin_user.frame
    run.wait_for_line("aggregate", "Progress: ")
    admin_user.open_tab(run, "aggregate")

    expect(frame.locator("#progress")).to_contain_text(re.compile(r"\d+ of \d+ tasks done"))
    admin_user.screenshot("spark-running")
    assert run.ending("aggregate") == ("success", 1)

    expect(frame.locator(".advice")).to_contain_text("The executor is far too large")
    expect(frame.locator("#usage .quota", has_text="each executor")).to_contain_text("of 8.4Gi")
    admin_user.check_every_look("spark")
    admin_user.open_usage()
    expect(frame.locator("#oversized tr", has_text="lakehouse.aggregate")).to_contain_text(
        'Use executor={"memory"'
    )


def test_the_usage_of_a_known_set_of_runs(stage, admin_user, visit):
    tenant, frame = stage.tenant, admin_user.frame
    tenant.create_queue("accounts", cpu=4)
    run, tasks = stage.trigger("payroll_accounts"), ("preempted", "failed", "cancelled", "marked")
    for task in tasks:
        run.wait_for_line(task, "The pods are ready")
    names = {task: run.runs(task)[0] for task in tasks}
    wait_for(lambda: tenant.auditor.reserved_hours(names["failed"])["cpu"] > 30 / 3600)
    make_exit(tenant, run.running_driver("failed"), 1)
    assert invoke("cancel", tenant.kubeconfig, names["cancelled"])[0] == 0
    run.mark("marked", "failed")
    run.wait_until_released(names["failed"], names["cancelled"], names["marked"])
    admin_user.open_tab(run, "preempted")
    large = puppets.run_spec(
        tenant.namespace,
        puppets.driver(puppets.template(tenant.images.tiny, cpu="4")),
        queue_name="accounts",
        priority_class=tenant.create_priority("urgent", 9),
    )
    urgent = Run(tenant, large).reconcile()
    expect(frame.locator("#why")).to_contain_text("Its pods are stopping")
    expect(frame.locator("main")).not_to_contain_text("triggerer")
    run.wait_for_line("preempted", "Queued again")
    lost = tenant.auditor.reserved_hours(names["preempted"])["cpu"]
    make_exit(tenant, urgent.driver, 0)
    make_exit(tenant, run.running_driver("preempted"), 0)
    assert run.ending("preempted") == ("success", 1)

    def by(grouping, visitor=admin_user):
        groups = json.loads(visitor.fetch(f"usage.json?by={grouping}").text())["groups"]
        return {group["name"]: group for group in groups}

    ours = wait_for(lambda: (it := by("dag").get(run.dag_id)) and it["runs"] == 4 and it)
    replayed = {task: tenant.auditor.reserved_hours(name) for task, name in names.items()}
    histories = [run.xcom(task, "kueue_history") for task in tasks]
    print(ours, replayed, lost)
    assert (ours["failed"], ours["cancelled"], ours["evictions"]) == (1, 2, 1)
    assert ours["reserved_cpu"] == pytest.approx(
        sum(it["reserved_hours"]["cpu"] for it in histories)
    )
    assert ours["reserved_cpu"] == pytest.approx(
        sum(it["cpu"] for it in replayed.values()), rel=0.02
    )
    assert ours["reserved_memory"] == pytest.approx(ours["reserved_cpu"], rel=0.001)
    assert ours["lost_cpu"] == pytest.approx(lost, rel=0.02)
    assert ours["median_wait"] < ours["p95_wait"]
    green = replayed["cancelled"]["cpu"] + replayed["marked"]["cpu"]
    assert by("label:team")["green"]["reserved_cpu"] == pytest.approx(green, rel=0.04)
    assert by("queue")[f"{tenant.namespace}/accounts"] == ours | {"name": ANY}
    assert all(name.startswith("payroll") for name in by("dag", visit("payroll")))
    assert run.dag_id not in by("dag", visit("finance"))

    admin_user.open_usage()
    frame.get_by_role("combobox", name="By").select_option("owner")
    row = frame.locator("#groups tr", has_text="<b>Zoë")
    expect(row.locator("td").nth(2)).to_have_text(f"{ours['reserved_cpu']:.3g}")
    expect(frame.locator("b")).to_have_count(0)
    admin_user.check_every_look("usage")
    with admin_user.page.expect_download() as download:
        frame.get_by_role("link", name="CSV").click()
    lines = csv.DictReader(io.StringIO(download.value.path().read_text("utf-8-sig")))
    (line,) = (each for each in lines if "Zoë" in each["name"])
    assert (line["name"], line["runs"]) == ("'=cmd|' /C calc'!A0 <b>Zoë", "4")
    assert "is not a day" in admin_user.fetch("usage?first=yesterday").text()
    assert "No run" in admin_user.fetch("usage?first=2020-01-01&last=2020-01-31").text()
