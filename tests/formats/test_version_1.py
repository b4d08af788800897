"""What a release stored must open in every later one. The files in v1/ are never edited."""

import json
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest

from airflow_provider_kueue import (
    KueueApplicationError,
    KueueInfrastructureError,
    KueueSparkDriverSensor,
    KueueWorkloadSensor,
)
from airflow_provider_kueue.inspection.descriptions import Description
from airflow_provider_kueue.lifecycle import manifests
from airflow_provider_kueue.lifecycle.phases import phases_of
from airflow_provider_kueue.lifecycle.policy import Policy
from airflow_provider_kueue.lifecycle.report import Report
from airflow_provider_kueue.lifecycle.runs import RunWorkload
from airflow_provider_kueue.lifecycle.summary import Summary
from airflow_provider_kueue.operators.tracker import Tracker
from airflow_provider_kueue.triggers.inquiry import Inquiry, Standing
from airflow_provider_kueue.triggers.order import Order
from tests.spark.jobs import translated
from tests.support.admin import holds
from tests.support.stepping import SteppedRunner
from tests.support.tasks import TaskDeferred, TaskRun
from tests.support.world import World, is_live


def stored(name):
    return json.loads((Path(__file__).with_name("v1") / f"{name}.json").read_text())


def revived(trigger):
    module, _, name = trigger["classpath"].rpartition(".")
    return getattr(import_module(module), name)(**trigger["kwargs"])


def test_a_run_in_flight_is_left_undisturbed_and_finishes():
    snapshot, world = stored("run_in_flight"), World()
    world.now, world.version = snapshot["now"], 1000
    for kind, objects in world.objects.items():
        objects.update({item["metadata"]["name"]: item for item in snapshot[kind]})
    order = Order(**revived(stored("trigger")).order)
    runner = SteppedRunner(world, order.ref)

    runner.settle()
    assert world.version == 1000
    assert Report.of(order.ref, runner.view.workload).result | {
        "kubernetes_conn_id": order.kubernetes_conn_id
    } == stored("result") | {"output": None}

    world.exit("run-driver-2", 0)
    runner.settle()
    for name in [name for name, pod in world.pods.items() if is_live(pod)]:
        world.exit(name, 143)

    assert runner.settle().over
    assert list(world.workloads) == ["run"]
    assert holds(world.workloads["run"], "Finished")
    assert RunWorkload(world.workloads["run"]).record.verdict.succeeded


def test_a_sensor_takes_over_from_a_stored_result():
    task = TaskRun(KueueSparkDriverSensor(task_id="wait", run=stored("result")))

    with pytest.raises(TaskDeferred) as deferral:
        task.task.execute(task.context)

    assert Order(**deferral.value.trigger.order).ref == Order(**stored("trigger")["kwargs"]).ref


@pytest.fixture
def resumed(monkeypatch):
    """Resumes a task that an earlier release deferred. No cluster is involved."""
    monkeypatch.setattr(Tracker, "_start", lambda self, work: SimpleNamespace(result=list))
    task = TaskRun(KueueSparkDriverSensor(task_id="wait", run=stored("result")))
    task.xcoms["kueue_run"] = stored("trigger")["kwargs"]
    return lambda event: task.task.resume_execution(
        "execute_complete", {"event": event}, task.context
    )


def test_a_stored_event_gives_the_task_its_verdict(resumed):
    with pytest.raises(KueueApplicationError, match="run-driver-2 exited with code 3"):
        resumed(stored("event"))


def test_an_event_from_a_later_release_asks_for_an_upgrade(resumed):
    with pytest.raises(KueueInfrastructureError, match=r"format version 2.*Upgrade"):
        resumed(stored("event") | {"version": 2})


async def test_a_trigger_from_a_later_release_asks_for_an_upgrade():
    later = stored("trigger")
    later["kwargs"] |= {"version": 2, "novelty": True}

    event = await anext(revived(later).run())

    assert "format version 2" in event.payload["error"]


def test_a_retry_knows_the_job_that_an_earlier_release_submitted():
    assert (
        manifests.plan_for(translated().spec, Policy(), None, {}).fingerprint == "f8c19d3b3b1e99b1"
    )


def test_a_stored_history_still_shows():
    run = Description(**stored("history"))

    assert Summary(**dict(run)).model_dump(mode="json") == stored("history")
    assert [phase.state for phase in phases_of(run, 0)] == [
        *("queued", "starting", "evicting"),
        *("queued", "starting", "running"),
    ]


def test_a_deferred_workload_sensor_resumes():
    trigger = stored("workload_trigger")
    sensor = KueueWorkloadSensor(task_id="wait", workload="Job/nightly", until="admitted")

    assert Inquiry(**revived(trigger).inquiry).is_settled_by(Standing(**trigger["event"]))
    assert sensor.execute_complete({}, trigger["event"]) == trigger["event"]
