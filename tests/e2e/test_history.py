"""What a real Airflow keeps of each try, and hands on to later DAG runs."""

import json
from importlib.metadata import version

import pytest
from kubernetes.utils import parse_quantity

from airflow_provider_kueue.kueue import well_known
from tests.e2e.stage import under_airflow
from tests.support.admin import holds

pytestmark = under_airflow

HAS_STATE_STORE = not version("apache-airflow").startswith(("3.1.", "3.2."))


def test_each_try_keeps_its_summary_through_a_retry_and_a_clear(stage):
    run = stage.trigger("tries")
    assert run.ending("failing") == ("failed", 2)
    run.clear("failing")
    run.wait_for_state("failing", "failed", try_number=4)

    last = run.xcom("failing", "kueue_history")
    assert (last["origin"]["try_number"], last["state"], last["evictions"]) == (4, "failed", 0)
    assert last["reserved_hours"]["cpu"] > 0
    if HAS_STATE_STORE:
        store = run.state_store("failing")
        tries = [store[f"kueue_history.{number}"] for number in (1, 2, 3, 4)]
        assert [each["workload"] for each in tries] == run.runs("failing")
        assert tries[-1] == last


def test_a_run_knows_how_long_the_earlier_ones_took(stage):
    durations = {"operator": [], "sensor": []}
    for logical_date in ("2021-01-01T00:00:00Z", "2021-01-02T00:00:00Z", None, None):
        run = stage.trigger("recurring", logical_date=logical_date)
        for task, submitter in (("operator", "operator"), ("sensor", "submit_sensor")):
            assert run.ending(task) == ("success", 1)
            annotations = run.history(submitter, "Workload")[0]["metadata"]["annotations"]
            plan = json.loads(annotations[well_known.PLAN])
            assert plan.get("usual_seconds", []) == durations[task]
            durations[task].append(run.xcom(task, "kueue_history")["seconds_held"])


def reserved(run):
    """The memory of each of the task's runs."""
    admitted = (each for each in run.history("job", "Workload") if holds(each, "Admitted"))
    shares = {it["metadata"]["name"]: it["status"]["admission"] for it in admitted}
    return [
        sum(parse_quantity(it["resourceUsage"]["memory"]) for it in each["podSetAssignments"])
        for each in shares.values()
    ]


@pytest.mark.slow
@pytest.mark.timeout(1500)
def test_autosize_halves_a_real_job_and_survives_its_growth(stage):
    def run_with(mebibytes):
        run = stage.trigger("autosized", mebibytes=mebibytes)
        assert run.ending("job") == ("success", 1)
        print("reserved MiB:", [int(each) >> 20 for each in reserved(run)])
        return run

    (declared,) = reserved(run_with(100))
    assert reserved(run_with(100)) == [declared]
    (small,) = reserved(run_with(100))
    assert small <= declared / 2

    grown = run_with(700)
    too_small, second = reserved(grown)
    assert (too_small <= declared / 2, second) == (True, declared)
    assert grown.xcom("job", "kueue_history")["first_run"]["cause"]["role"] == "executor"

    (remembered,) = reserved(run_with(700))
    assert too_small < remembered <= declared
