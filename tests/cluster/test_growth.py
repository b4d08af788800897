"""Fewer workers than asked for, and more than were reserved."""

import pytest

from airflow_provider_kueue.kueue.roles import Growth, SpecError
from airflow_provider_kueue.reconcile import growth
from tests.support.admin import holds
from tests.support.puppets import driver, make_exit, spawn, wait_until_running, workers
from tests.support.tenant import is_gated, is_running
from tests.support.waiting import wait_for


def extras(tenant):
    return tenant.list("Workload", "airflow-kueue/growth-for")


def test_partial_admission_starts_with_what_fits_and_tells_the_driver(tenant, submit, shape):
    tenant.set_quota(cpu=31)
    run = submit(
        driver(shape()), workers(shape(), 100, min_count=10), timeouts={"inadmissible": 0.001}
    )
    wait_until_running(tenant, run.driver)

    assert (
        tenant.get("Pod", run.driver)["metadata"]["annotations"]["count.airflow-kueue/worker"]
        == "30"
    )
    assert run.story.matching("30 of 100 x worker")


def test_a_job_whose_minimum_would_fit_waits_although_its_full_size_never_could(
    tenant, submit, shape
):
    tenant.set_quota(cpu=4)
    blocker = submit(driver(shape(cpu="2")))
    blocker.wait_until("Admitted")
    run = submit(
        driver(shape("true")), workers(shape(), 100, min_count=3), timeouts={"inadmissible": 0.001}
    )
    run.story.wait_for("maximum capacity")

    make_exit(tenant, blocker.driver, 0)

    assert run.finish().result["pods"]["worker"]["reserved"] == 3


def test_growth_has_its_own_quota_which_goes_back_with_the_pod(tenant, submit, shape):
    spare = tenant.create_priority("spare", -10)
    run = submit(
        driver(shape()), workers(shape(), 1, growth=Growth(max_count=3, priority_class=spare))
    )
    wait_until_running(tenant, *(spawn(tenant, run.name, name) for name in ("a", "b", "c")))
    spawn(tenant, run.name, "beyond-the-maximum")

    wait_for(lambda: all(holds(each, "PodsReady") for each in extras(tenant)))
    assert [each["spec"]["priority"] for each in extras(tenant)] == [-10, -10]
    tenant.delete("Pod", "beyond-the-maximum")

    make_exit(tenant, "c", 0)
    wait_for(lambda: len(extras(tenant)) == 1)
    assert tenant.get("Pod", "c"), "quota goes back when the pod ends, not when it is deleted"

    make_exit(tenant, run.driver, 0)
    (report,) = run.reports()
    assert report.result["pods"]["worker"] == {"reserved": 1, "started": 3, "lost": 0}
    assert extras(tenant) == []


def test_a_grown_pod_takes_a_reserved_seat_that_comes_free(tenant, submit, shape):
    run = submit(driver(shape()), workers(shape(), 1, growth=Growth()))
    wait_until_running(tenant, *(spawn(tenant, run.name, name) for name in ("reserved", "grown")))

    make_exit(tenant, "reserved", 0)

    wait_for(lambda: not extras(tenant))
    assert is_running(tenant.get("Pod", "grown"))


def test_a_run_can_start_with_no_workers_at_all(tenant, submit, shape):
    run = submit(driver(shape()), workers(shape(), 0, growth=Growth()))
    run.wait_until("PodsReady")

    wait_until_running(tenant, spawn(tenant, run.name, "grown"))

    assert len(extras(tenant)) == 1


def test_growth_has_the_runs_labels_and_provisioning_annotations(tenant, submit, shape):
    annotations = {"provreq.kueue.x-k8s.io/maxRunDurationSeconds": "600"}
    roles = driver(shape()), workers(shape(), 0, growth=Growth())
    run = submit(*roles, labels={"team": "sales"}, annotations=annotations)

    wait_until_running(tenant, spawn(tenant, run.name, "grown"))

    [grown] = (each["metadata"] for each in extras(tenant))
    assert (grown["labels"]["team"], grown["annotations"]) == ("sales", annotations)


def test_preempting_growth_takes_only_its_pods(tenant, submit, shape):
    tenant.set_quota(cpu=3)
    spare = tenant.create_priority("spare", -10)
    run = submit(driver(shape()), workers(shape(), 1, growth=Growth(priority_class=spare)))
    wait_until_running(tenant, *(spawn(tenant, run.name, name) for name in ("reserved", "grown")))

    other = submit(driver(shape("true")))

    assert other.finish().result["outcome"] == "succeeded"
    assert "Preempted" in run.story.wait_for("Deleting grown")
    assert is_running(tenant.get("Pod", "reserved"))
    make_exit(tenant, run.driver, 0)
    assert run.finish().result["attempts"] == 1
    assert tenant.auditor.peak("cpu") == 3


def test_growth_that_does_not_fit_stops_blocking_a_strict_queue(tenant, submit, shape, monkeypatch):
    monkeypatch.setattr(growth, "REQUEST_TIMEOUT", 2)
    monkeypatch.setattr(growth, "PAUSE", 4)
    tenant.set_quota(cpu=4)
    tenant.change_queue(queueingStrategy="StrictFIFO")
    wide = shape(cpu="2")
    run = submit(driver(shape()), workers(wide, 1, growth=Growth()))
    for name in ("reserved", "grown"):
        spawn(tenant, run.name, name, wide)
    wait_for(lambda: extras(tenant))

    # At the same priority, Kueue may put it first if both were created in the same second.
    behind = submit(driver(shape("true")), priority_class=tenant.create_priority("later", -1))

    assert behind.finish().result["outcome"] == "succeeded"
    assert is_gated(tenant.get("Pod", "grown"))
    assert len(run.story.matching("no quota for more pods now")) == 1
    tenant.set_quota(cpu=5)
    wait_until_running(tenant, "grown")


def test_an_eviction_takes_the_growth_too(tenant, submit, shape):
    run = submit(driver(shape()), workers(shape(), 0, growth=Growth()))
    wait_until_running(tenant, spawn(tenant, run.name, "grown"))

    tenant.patch("Workload", run.name, spec={"active": False})

    run.story.wait_for("Queued again")
    wait_for(lambda: not extras(tenant))


def test_growth_may_not_outrank_its_job(tenant, submit, shape):
    outranking = Growth(priority_class=tenant.create_priority("high", 10))

    with pytest.raises(SpecError, match="above the job's"):
        submit(driver(shape()), workers(shape(), 1, growth=outranking))


def test_a_larger_worker_waits_for_quota_of_its_own_size(tenant, submit, shape):
    tenant.set_quota(cpu=4)
    run = submit(driver(shape()), workers(shape(), 1, growth=Growth()))
    wait_until_running(tenant, spawn(tenant, run.name, "usual"))

    spawn(tenant, run.name, "large", shape(cpu="2500m"))

    wait_for(lambda: any("insufficient" in str(each.get("status")) for each in extras(tenant)))
    assert is_gated(tenant.get("Pod", "large"))
    tenant.set_quota(cpu="4500m")
    wait_until_running(tenant, "large")
    make_exit(tenant, run.driver, 0)
    assert run.finish().result["outcome"] == "succeeded"
