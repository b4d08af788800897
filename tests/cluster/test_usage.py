"""The quota that a run is said to have reserved, and what it does without a measurement."""

from dataclasses import replace

import pytest

from airflow_provider_kueue.kueue.roles import Growth, Role
from airflow_provider_kueue.lifecycle import measuring
from airflow_provider_kueue.lifecycle.cancel import cancel_and_delete
from tests.support import puppets
from tests.support.commands import invoke
from tests.support.puppets import driver, make_exit, spawn, wait_until_running, workers
from tests.support.runs import Run
from tests.support.waiting import wait_for

GPU = "example.com/gpu"


def admitted_in_sight(tenant, submit, *roles):
    """Kueue's times are whole seconds, which over so short a run would be most of the tolerance."""
    tenant.change_queue(stopPolicy="Hold")
    run = submit(*roles)
    run.story.wait_for("Waiting in queue")
    tenant.change_queue(stopPolicy="None")
    return run


def hold(tenant, run, cpu_seconds):
    """Until the run has reserved this much more."""

    def so_far():
        return tenant.auditor.reserved_hours(run.name)["cpu"] * 3600

    goal = so_far() + cpu_seconds
    wait_for(lambda: so_far() > goal, interval=0.5)


def assert_agrees_with_the_auditor(tenant, run, report):
    replayed = tenant.auditor.reserved_hours(run.name)
    expected = {"cpu": replayed["cpu"], "memory": replayed["memory"] / 2**30, "gpu": replayed[GPU]}
    print(report.result["reserved_hours"], expected)
    assert report.result["reserved_hours"] == pytest.approx(expected, rel=0.02)
    assert report.summary.reserved_hours == report.result["reserved_hours"]


def test_reserved_hours_cover_growth_and_a_preempted_attempt(tenant, submit, shape):
    tenant.set_flavors({tenant.flavor: {"cpu": 4, "memory": "1Gi", GPU: 2}})
    large = shape()
    large["spec"]["containers"][0]["resources"]["requests"]["memory"] = "256Mi"
    with_gpu = shape(cpu="0")
    with_gpu["spec"]["containers"][0]["resources"]["limits"] = {GPU: "2"}
    unused = Role(name="unused", template=with_gpu, container="main", generated=True, ready_count=0)
    run = admitted_in_sight(
        tenant, submit, driver(large), workers(shape(), 1, growth=Growth()), unused
    )
    wait_until_running(tenant, *(spawn(tenant, run.name, name) for name in "abc"))
    hold(tenant, run, 60)
    make_exit(tenant, "c", 0)
    hold(tenant, run, 15)

    urgent = tenant.create_priority("urgent", 10)
    submit(driver(shape("sleep 4", cpu="4")), priority_class=urgent).finish()
    hold(tenant, run, 30)
    make_exit(tenant, f"{run.driver}-2", 0)
    (report,) = run.reports()

    assert report.result["evictions"] == 1
    assert_agrees_with_the_auditor(tenant, run, report)
    assert run.story.matching("CPU-hours")[0].endswith("GPU-hours")


def test_reserved_hours_of_a_cancelled_group_leave_out_what_it_gave_back(tenant, submit, shape):
    large = shape()
    large["spec"]["containers"][0]["resources"]["requests"]["memory"] = "256Mi"
    run = admitted_in_sight(
        tenant, submit, Role(name="member", count=2, template=large, container="main")
    )
    hold(tenant, run, 20)
    make_exit(tenant, f"{run.name}-member-0", 0)
    hold(tenant, run, 25)

    report = run.call(lambda cluster: cancel_and_delete(cluster, run.ref, "Not wanted"))

    assert report.verdict.cancelled
    assert_agrees_with_the_auditor(tenant, run, report)


@pytest.mark.parametrize(
    ("server", "problem"),
    [
        ("true", "can't be read so far: "),
        ("printf 'HTTP/1.0 200 OK\\r\\n\\r\\n<html>'", "does not answer as Spark's API does"),
        ("printf 'HTTP/1.0 302 Found\\r\\nLocation: /login\\r\\n\\r\\n'", "API answered 302"),
        (None, 'cannot get resource "pods/portforward"'),
    ],
    ids=["silent", "not JSON", "behind a login", "earlier roles"],
)
def test_a_job_that_cannot_be_measured_runs_as_before(tenant, shape, monkeypatch, server, problem):
    monkeypatch.setattr(measuring, "_WARN_AFTER", 0)
    if server is None:
        rules = tenant.get("Role", "airflow-kueue")["rules"]
        kept = [rule for rule in rules if "pods/portforward" not in rule["resources"]]
        tenant.patch("Role", "airflow-kueue", rules=kept)
        assert "progress and use are not measured" in invoke("doctor", tenant.kubeconfig)[1]
    template = shape(f'nc -ll -p 4040 -e sh -c "read -r _; $ANSWER; sleep 1" & {puppets.OBEY}')
    template["spec"]["containers"][0]["env"] = [{"name": "ANSWER", "value": server or ""}]
    spec = puppets.run_spec(tenant.namespace, driver(template), ui_port=4040)
    run = Run(tenant, replace(spec, kind="spark")).reconcile()

    assert problem in run.story.wait_for("WARNING The job's progress and use")
    make_exit(tenant, run.driver, 0)

    result = run.finish().result
    assert (result["outcome"], result["peak_memory"], result["cores_busy"]) == (
        "succeeded",
        {},
        None,
    )
    assert len(run.story.matching("WARNING")) == 1
