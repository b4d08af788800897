"""Giving quota back when Kueue asks for it."""

import time

import pytest

from airflow_provider_kueue.kube.objects import format_time
from tests.support.admin import condition, holds
from tests.support.auditor import uses_resources
from tests.support.puppets import driver, make_exit, spawn, wait_until_running, workers
from tests.support.tenant import is_gated, resource_groups
from tests.support.waiting import wait_for


def test_a_preempted_run_keeps_its_place_and_reruns(tenant, submit, shape):
    tenant.set_quota(cpu=2)
    victim = submit(driver(shape(on_term="exit 0")), workers(shape(), 1), id_label="app")
    wait_until_running(tenant, spawn(tenant, victim.name, "worker"))
    first = tenant.get("Pod", victim.driver)["metadata"]
    later = submit(driver(shape("true", cpu="2")))
    later.story.wait_for("Waiting in queue")

    urgent = submit(driver(shape(cpu="2")), priority_class=tenant.create_priority("urgent", 10))
    wait_until_running(tenant, urgent.driver)
    rerun = f"{victim.driver}-2"
    assert is_gated(wait_for(lambda: tenant.get("Pod", rerun)))
    assert f"Workload {urgent.name}" in victim.story.wait_for("WARNING Evicted (Preempted)")
    make_exit(tenant, urgent.driver, 0)
    wait_until_running(tenant, rerun)
    assert not holds(later.workload, "Admitted")
    second = tenant.get("Pod", rerun)["metadata"]
    make_exit(tenant, rerun, 0)

    result = victim.finish().result
    assert (result["outcome"], result["attempts"], result["driver_pod"]) == ("succeeded", 2, rerun)
    assert first["labels"]["app"] != second["labels"]["app"] == result["application_id"]
    assert urgent.finish().result["outcome"] == later.finish().result["outcome"] == "succeeded"
    assert tenant.auditor.peak("cpu") == 2
    tenant.wait_until_clean()


@pytest.mark.parametrize(
    ("policy", "why"),
    [({"on_eviction": "fail"}, "on_eviction is 'fail'"), ({"max_reruns": 0}, "max_reruns is 0")],
)
def test_an_eviction_that_may_not_be_rerun_is_a_failure(tenant, submit, shape, policy, why):
    tenant.set_quota(cpu=1)
    victim = submit(driver(shape(on_term="exit 0")), **policy)
    wait_until_running(tenant, victim.driver)

    urgent = submit(driver(shape("true")), priority_class=tenant.create_priority("urgent", 10))
    verdict = victim.finish().verdict

    assert (verdict.fault, verdict.reason) == ("infrastructure", "Evicted")
    assert why in verdict.message
    assert urgent.finish().result["outcome"] == "succeeded"
    tenant.wait_until_clean()


def test_a_preemptor_that_is_not_ours_is_named(tenant, submit, shape):
    tenant.set_quota(cpu=1)
    victim = submit(driver(shape()))
    wait_until_running(tenant, victim.driver)

    pod_sets = [{"name": "main", "count": 1, "template": shape()}]
    tenant.create(
        "Workload", "foreign", spec={"queueName": "main", "priority": 5, "podSets": pod_sets}
    )

    assert "Workload foreign" in victim.story.wait_for("Evicted (Preempted)")
    wait_for(lambda: holds(tenant.get("Workload", "foreign"), "Admitted"))


@pytest.mark.parametrize(
    ("reason", "kind", "stop", "resume"),
    [
        ("Deactivated", "Workload", {"active": False}, {"active": True}),
        ("LocalQueueStopped", "LocalQueue", {"stopPolicy": "HoldAndDrain"}, {"stopPolicy": "None"}),
        (
            "ClusterQueueStopped",
            "ClusterQueue",
            {"stopPolicy": "HoldAndDrain"},
            {"stopPolicy": "None"},
        ),
    ],
)
def test_a_stopped_run_waits_and_then_reruns(tenant, submit, shape, reason, kind, stop, resume):
    run = submit(driver(shape()), timeouts={"inadmissible": 0.001})
    name = {"Workload": run.name, "LocalQueue": "main", "ClusterQueue": tenant.cluster_queue}[kind]
    wait_until_running(tenant, run.driver)

    tenant.patch(kind, name, spec=stop)
    run.story.wait_for(f"Evicted ({reason})")
    run.story.wait_for("Queued again for attempt 2")
    assert "admission" not in run.workload["status"]
    assert run.workload["status"]["accumulatedPastExecutionTimeSeconds"] >= 0

    tenant.patch(kind, name, spec=resume)
    make_exit(tenant, f"{run.driver}-2", 0)
    assert run.finish().result["outcome"] == "succeeded"


def test_an_eviction_that_found_no_runner_is_honoured_by_the_next(tenant, submit, shape):
    run = submit(driver(shape()))
    wait_until_running(tenant, run.driver)
    run.crash()

    tenant.patch("Workload", run.name, spec={"active": False})
    run.wait_until("Evicted")
    tenant.patch("Workload", run.name, spec={"active": True})
    run.reconcile()

    make_exit(tenant, f"{run.driver}-2", 0)
    assert run.finish().result["attempts"] == 2


@pytest.mark.parametrize(
    ("also", "reason"),
    [([], "AdmissionLost"), ([("Evicted", "True", "Preempted")], "Preempted")],
    ids=["pending", "pending after a preemption"],
)
def test_a_run_whose_admission_kueue_overwrites_stops_and_reruns(
    tenant, submit, shape, also, reason
):
    """Kueue's scheduler writes without a resourceVersion, so an outdated status can land late."""
    run = submit(driver(shape(on_term="exit 0")), workers(shape(), 1))
    worker = spawn(tenant, run.name, "worker")
    wait_until_running(tenant, worker)
    tenant.auditor.excused |= {run.driver, worker}
    tenant.change_queue(stopPolicy="Hold")
    wait_for(lambda: not holds(tenant.get("ClusterQueue", tenant.cluster_queue), "Active"))

    pending = [("QuotaReserved", "False", "Pending"), ("Admitted", "False", "NoReservation")]
    now = {"message": "", "lastTransitionTime": format_time(time.time())}
    conditions = [
        {"type": kind, "status": status, "reason": why} | now
        for kind, status, why in pending + also
    ]
    tenant.patch(
        "Workload", run.name, "status", status={"admission": None, "conditions": conditions}
    )

    run.story.wait_for(f"Evicted ({reason})")
    run.story.wait_for("Queued again for attempt 2")
    assert not any(map(uses_resources, tenant.pods()))
    tenant.change_queue(stopPolicy="None")
    make_exit(tenant, f"{run.driver}-2", 0)
    result = run.finish().result
    assert (result["outcome"], result["attempts"]) == ("succeeded", 2)
    tenant.wait_until_clean()


def test_a_run_submitted_suspended_starts_when_it_is_activated(tenant, submit, shape):
    run = submit(driver(shape("true")), suspended=True, on_eviction="fail")
    run.story.wait_for("set its spec.active to true")

    tenant.patch("Workload", run.name, spec={"active": True})

    result = run.finish().result
    assert (result["outcome"], result["attempts"]) == ("succeeded", 1)


def test_suspending_a_run_spends_none_of_its_reruns(tenant, submit, shape):
    run = submit(driver(shape()), max_reruns=0)
    wait_until_running(tenant, run.driver)

    tenant.patch("Workload", run.name, spec={"active": False})
    run.story.wait_for("Queued again")
    tenant.patch("Workload", run.name, spec={"active": True})

    make_exit(tenant, f"{run.driver}-2", 0)
    report = run.finish()
    assert (report.result["outcome"], report.evictions) == ("succeeded", 0)


@pytest.mark.parametrize("propagation", ["Background", "Foreground", "Orphan"])
def test_deleting_the_workload_fails_the_run(tenant, submit, shape, propagation):
    run = submit(driver(shape(on_term="exit 0")), workers(shape(), 1))
    wait_until_running(tenant, spawn(tenant, run.name, "worker"))
    tenant.auditor.excused.add(run.name)

    tenant.delete("Workload", run.name, propagationPolicy=propagation)

    assert run.finish().verdict.reason == "WorkloadDeleted"
    tenant.wait_until_clean()


def test_borrowed_quota_is_reclaimed_by_its_owner(tenant, submit, shape):
    cohort = tenant.unique("cohort")
    quota = resource_groups({tenant.flavor: {"cpu": 1, "memory": "1Gi"}})
    tenant.change_queue(cohortName=cohort, resourceGroups=quota)
    tenant.create_queue(
        "lender", cpu=1, cohortName=cohort, preemption={"reclaimWithinCohort": "Any"}
    )
    borrower = submit(driver(shape(cpu="2")))
    wait_until_running(tenant, borrower.driver)

    owner = submit(driver(shape("true")), queue_name="lender")

    assert "reclamation within the cohort" in borrower.story.wait_for("Evicted (Preempted)")
    assert owner.finish().result["outcome"] == "succeeded"
    make_exit(tenant, f"{borrower.driver}-2", 0)
    assert borrower.finish().result["outcome"] == "succeeded"


def test_priority_is_resolved_as_kueue_resolves_it(tenant, submit, shape):
    tenant.set_quota(cpu=0)
    of_workload = tenant.create_priority("workload", 30)
    of_pods = tenant.create("PriorityClass", tenant.unique("pods"), value=20)["metadata"]["name"]
    pod = shape(priorityClassName=of_pods)

    def resolved(*roles, **spec):
        found = submit(*roles, reconcile=False, **spec).workload["spec"]
        return found["priority"], found.get("priorityClassRef", {}).get("kind")

    assert resolved(driver(pod), priority_class=of_workload) == (30, "WorkloadPriorityClass")
    assert resolved(driver(pod)) == (20, "PriorityClass")
    assert resolved(driver(shape()), workers(pod, 1)) == (20, "PriorityClass")
    assert resolved(driver(shape())) == (0, None)


@pytest.mark.exclusive
def test_the_default_priority_class_counts_when_none_is_named(tenant, submit, shape):
    tenant.create("PriorityClass", tenant.unique("default"), value=7, globalDefault=True)

    run = submit(driver(shape("true")))

    assert run.workload["spec"]["priority"] == 7
    assert condition(run.wait_until("Finished"), "Finished")["reason"] == "Succeeded"
