"""A run that `autosize` has made too small, on tiny pods. Real Spark does it in tests/e2e."""

from dataclasses import replace
from datetime import timedelta

import pytest
from airflow.sdk import DAG

from airflow_provider_kueue import KueueApplicationError
from airflow_provider_kueue.kueue.roles import Memory
from airflow_provider_kueue.state.recent import MemoryUse, RecentRuns, Success
from airflow_provider_kueue.state.usage import Peaks
from tests.support.puppets import driver
from tests.support.tasks import PuppetOperator, TaskRun
from tests.support.waiting import wait_for

DECLARED = Memory(heap=4096, overhead=1024)
HEAP_EXHAUSTED = "exit 52"


class Autosized(PuppetOperator):
    """Its roles are the reduced driver and the declared one."""

    _is_autosized = True

    def _build_spec(self, context, *, name, defaults):
        spec = super()._build_spec(context, name=name, defaults=defaults)
        small, whole = spec.roles
        if reduction := defaults.reductions.get("driver"):
            role = replace(small, memory=reduction.reserved, declared_memory=DECLARED)
            return replace(spec, roles=(role,))
        return replace(spec, roles=(replace(whole, memory=DECLARED),))


@pytest.fixture
def autosized(tenant, shape):
    def autosized(when_reduced, when_declared, *, try_number=1, **arguments):
        roles = [driver(shape(when_reduced)), driver(shape(when_declared))]
        task = Autosized(task_id="job", roles=roles, queue_name="main", dag=DAG("d"), **arguments)
        run = TaskRun(task, try_number=try_number)
        use = MemoryUse(declared=DECLARED, reserved=DECLARED, peaks=Peaks(heap=1, resident=1))
        earlier = [Success(ended_at=at, seconds=60, memory={"driver": use}) for at in (1, 2)]
        run.xcoms["kueue_recent"] = RecentRuns(successes=earlier).model_dump(mode="json")
        return run

    return autosized


@pytest.mark.parametrize("deferrable", [True, False])
def test_it_runs_again_in_the_same_try_and_that_is_remembered(tenant, autosized, deferrable):
    limit = timedelta(hours=1)
    run = autosized(HEAP_EXHAUSTED, "true", deferrable=deferrable, execution_timeout=limit)

    result = run.run()

    assert run.story.matching("each driver gets 1.38Gi (1024m heap, 384m overhead) in place of 5Gi")
    assert run.story.matching("the job runs again at its declared size")
    history = run.xcoms["kueue_history"]
    first = history["first_run"]
    assert (first["state"], history["state"], result["outcome"]) == ("failed", *["succeeded"] * 2)
    assert first["workload"] != history["workload"] == result["workload"]
    both = first["reserved_hours"]["cpu"] + history["reserved_hours"]["cpu"]
    assert result["reserved_hours"]["cpu"] == pytest.approx(both)
    recent = RecentRuns(**run.xcoms["kueue_recent_undated"])
    assert [it.least for it in recent.shortages] == [Memory(heap=2048, overhead=768)]
    assert len(recent.successes) == 3
    deadlines = [arguments["deadline"] for _, arguments in run.triggers]
    assert deadlines == pytest.approx(deadlines[:1] * 2 if deferrable else [], abs=0.01)
    tenant.wait_until_clean()


@pytest.mark.parametrize(
    ("when_reduced", "when_declared", "options", "code", "runs"),
    [
        pytest.param(HEAP_EXHAUSTED, HEAP_EXHAUSTED, {}, 52, 2, id="there is no third run"),
        pytest.param("exit 3", "true", {}, 3, 1, id="another failure gets none"),
        pytest.param("true", "exit 4", {"try_number": 2}, 4, 1, id="a retry is not reduced"),
    ],
)
def test_a_failure_stands(tenant, autosized, when_reduced, when_declared, options, code, runs):
    with pytest.raises(KueueApplicationError, match=f"exited with code {code}"):
        autosized(when_reduced, when_declared, **options).run()

    assert len({it["metadata"]["uid"] for it in tenant.auditor.states("Workload")}) == runs
    tenant.wait_until_clean()


def test_killing_the_task_cancels_the_second_run(tenant, autosized):
    run = autosized(HEAP_EXHAUSTED, "echo second; sleep 600 & wait", deferrable=False).start()
    run.story.wait_for("[driver] second")

    run.task.on_kill()

    wait_for(run._outcome.done)
    tenant.wait_until_clean()


def test_a_history_that_is_damaged_changes_no_verdict(autosized):
    run = autosized("exit 1", "true")
    run.xcoms["kueue_recent"] = {"version": 1, "successes": "many"}

    assert run.run()["outcome"] == "succeeded"
    assert run.story.matching("WARNING The task's earlier runs can't be read")


def test_a_history_that_could_not_be_read_is_not_replaced(autosized):
    run = autosized("exit 1", "true")
    ti = run.context["ti"]
    pull = ti.xcom_pull
    ti.xcom_pull = lambda *it, key, **_: 1 / 0 if key == "kueue_recent" else pull(*it, key=key)

    assert run.run()["outcome"] == "succeeded"
    assert "kueue_recent_undated" not in run.xcoms
