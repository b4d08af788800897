"""What a release stored must open in every later one. The files in v1/ are never edited."""

import json
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from importlib import import_module
from pathlib import Path
from uuid import UUID

import pytest

from airflow_provider_kueue import (
    KueueApplicationError,
    KueueInfrastructureError,
    KueueSparkDriverSensor,
    KueueWorkloadSensor,
)
from airflow_provider_kueue.history import sizing
from airflow_provider_kueue.history.phases import phases_of
from airflow_provider_kueue.jobs.spark.steps.program import unpack
from airflow_provider_kueue.reconcile import manifests
from airflow_provider_kueue.runtime.cleanup import WorkerCleanup
from airflow_provider_kueue.runtime.payloads import TrackRequest
from airflow_provider_kueue.runtime.worker import Worker
from airflow_provider_kueue.runtime.workload_watch import WorkloadQuery, WorkloadStatus
from airflow_provider_kueue.state.policy import Policy
from airflow_provider_kueue.state.recent import RecentRuns
from airflow_provider_kueue.state.report import Report, Summary
from airflow_provider_kueue.state.run import RunWorkload
from airflow_provider_kueue.state.run_usage import RunUsage
from airflow_provider_kueue.status.describe import Description
from airflow_provider_kueue.status.failures import Failure
from tests.jobs.spark.jobs import translated
from tests.support.admin import holds
from tests.support.stepping import SteppedRunner
from tests.support.tasks import TaskDeferred, TaskRun
from tests.support.world import World, is_live


def stored(name):
    return json.loads((Path(__file__).with_name("v1") / f"{name}.json").read_text())


def revived(trigger):
    module, _, name = trigger["classpath"].rpartition(".")
    return getattr(import_module(module), name)(**trigger["kwargs"])


def world_of(name):
    snapshot, world = stored(name), World()
    world.now, world.version = snapshot["now"], 1000
    for kind, objects in world.objects.items():
        objects.update({item["metadata"]["name"]: item for item in snapshot[kind]})
    return world


def test_a_run_in_flight_is_left_undisturbed_and_finishes():
    world = world_of("run_in_flight")
    order = TrackRequest(**revived(stored("trigger")).arguments)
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

    assert (
        TrackRequest(**deferral.value.trigger.arguments).ref
        == TrackRequest(**stored("trigger")["kwargs"]).ref
    )


@pytest.fixture
def resumed(monkeypatch):
    """Resumes a task that an earlier release deferred. No cluster is involved."""
    monkeypatch.setattr(Worker, "_explain", lambda _, report, verdict: Failure(verdict.message))
    monkeypatch.setattr(WorkerCleanup, "_call", lambda *_: None)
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

    assert run.model_dump(mode="json", exclude_unset=True) == stored("history")
    assert [phase.state for phase in phases_of(run, 0)] == [
        *("queued", "starting", "evicting"),
        *("queued", "starting", "running"),
    ]


def test_a_deferred_workload_sensor_resumes():
    trigger = stored("workload_trigger")
    sensor = KueueWorkloadSensor(task_id="wait", workload="Job/nightly", until="admitted")

    assert WorkloadQuery(**revived(trigger).arguments).is_answered_by(
        WorkloadStatus(**trigger["event"])
    )
    assert sensor.execute_complete({}, trigger["event"]) == trigger["event"]


def test_a_shared_run_keeps_its_idle_time():
    world = world_of("shared_run")
    runner = SteppedRunner(world, RunWorkload(world.workloads["run"]).ref)

    world.now += 99
    runner.settle()
    assert RunWorkload(world.workloads["run"]).is_ready

    world.now += 1
    runner.settle()
    assert RunWorkload(world.workloads["run"]).record.verdict.reason == "IdleTimeout"


def test_a_task_that_waits_for_a_shared_run_still_names_it():
    request = TrackRequest(**revived(stored("ready_trigger")).arguments)

    assert (request.namespace, request.workload) == ("ns", "run")


def test_a_step_returns_what_a_driver_of_an_earlier_release_wrote():
    assert unpack(stored("step_value"), []) == [
        *(b"\0", date(2026, 1, 31), datetime(2026, 1, 31, 12, tzinfo=UTC), time(12)),
        *(timedelta(1, 2, 3), Decimal("1.10"), UUID(int=1), {1: (2,)}, {3}, {"a": None}),
    ]


def test_a_stored_history_with_a_measurement_and_a_first_run_opens_whole():
    run = Summary(**stored("measured_history"))

    assert run.model_dump(mode="json", exclude_unset=True) == stored("measured_history")
    assert run.try_hours["cpu"] > run.reserved_hours["cpu"] > 0
    assert run.first_run.cause.is_lack_of_memory
    assert run.measurement.peak_memory.keys() == {"driver", "executor"}


def test_stored_recent_runs_still_size_a_task():
    recent = RecentRuns(**stored("recent"))

    assert recent.model_dump(mode="json", exclude_unset=True) == stored("recent")
    reduction = sizing.reductions(recent)["executor"]
    assert recent.shortages[0].least.heap <= reduction.reserved.heap < reduction.declared.heap


def test_a_stored_line_of_the_usage_page_still_counts():
    (line,) = stored("usage")

    assert RunUsage(**line).model_dump(mode="json", exclude_unset=True) == line
