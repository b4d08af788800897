"""Airflow as it is deployed: on PostgreSQL, with two schedulers and two triggerers."""

import json

import pytest

from airflow_provider_kueue.kueue import well_known
from tests.e2e.jobs import shape
from tests.e2e.stage import Scene, under_airflow, wait_for
from tests.support.admin import holds
from tests.support.puppets import make_exit, spawn, wait_until_running
from tests.support.tenant import resource_groups

pytestmark = [*under_airflow, pytest.mark.deployed]

TASKS = [f"job_{number}" for number in range(6)]


@pytest.mark.parametrize("victims", [("scheduler", "triggerer"), ("scheduler:2", "triggerer:2")])
def test_jobs_run_once_though_a_scheduler_and_a_triggerer_die(airflow, stage, victims):
    run, tenant = stage.trigger("replicas"), stage.tenant
    drivers = [run.running_driver(task) for task in TASKS]
    for task in TASKS:
        run.wait_for_state(task, "deferred")

    for name in victims:
        airflow.kill(name)
    try:
        names = [driver.removesuffix("-driver") for driver in drivers]
        wait_until_running(tenant, *(spawn(tenant, it, f"{it}-worker", shape()) for it in names))
        for number, driver in enumerate(drivers):
            make_exit(tenant, driver, number % 2)

        assert [run.ending(task) for task in TASKS] == [("success", 1), ("failed", 1)] * 3
        assert [run.runs(task) for task in TASKS] == [[name] for name in names]
        run.wait_until_released(*names)
    finally:
        for name in victims:
            airflow.start(name)


def test_a_real_backfill_waits_behind_todays_run(airflow, stage):
    tenant = stage.tenant
    tenant.create("WorkloadPriorityClass", "backfill", value=-100)
    airflow.api.wait_for_dag("nightly")
    days = {"from_date": "2021-01-01T00:00:00Z", "to_date": "2021-01-03T00:00:00Z"}
    airflow.api.request("POST", "/backfills", {"dag_id": "nightly", "max_active_runs": 3, **days})

    def queued():
        return tenant.list("Workload", f"{well_known.DAG_ID}=nightly")

    wait_for(lambda: len(queued()) == 3)
    today = stage.trigger("nightly")
    today.wait_for_state("job", "deferred")
    assert sorted(each["spec"]["priority"] for each in queued()) == [-100, -100, -100, 0]
    plans = [json.loads(each["metadata"]["annotations"][well_known.PLAN]) for each in queued()]

    room_for_one = resource_groups({tenant.flavor: {"cpu": "10m", "memory": "1Gi"}})
    tenant.patch("ClusterQueue", tenant.unique("full"), spec={"resourceGroups": room_for_one})

    runs = [Scene(airflow, "nightly", plan["origin"]["run_id"], tenant) for plan in plans]
    assert [run.ending("job") for run in runs] == [("success", 1)] * 4
    states = tenant.auditor.states("Workload")
    admitted = [it for it in states if holds(it, "Admitted") and it["spec"]["queueName"] == "full"]
    assert [admitted[0]["metadata"]["name"]] == today.runs("job")
