"""`execution_timeout` in each phase, and Airflow's sensor semantics in each mode."""

import pytest

from tests.e2e.jobs import SENSOR_MODES
from tests.e2e.stage import under_airflow

pytestmark = under_airflow

PHASES = {
    "queued": "Waiting in queue full",
    "starting": "can't start yet",
    "running": "[driver] started",
    "blocking": "[driver] started",
}
in_each_mode = pytest.mark.parametrize("mode", SENSOR_MODES)


@pytest.fixture(scope="module")
def operators(stage):
    return stage.trigger_in_time("overdue", PHASES)


@pytest.fixture(scope="module")
def sensors(stage, operators):
    """They start once the operators need nothing more than for their time to pass."""
    return stage.trigger("sensors")


@in_each_mode
def test_a_sensor_returns_the_result(sensors, mode):
    task = f"{mode}_succeeds"

    assert sensors.ending(task) == ("success", 1)
    assert sensors.xcom(task)["outcome"] == "succeeded"
    assert sensors.story(task).count("[driver] done") == 1
    sensors.wait_until_released(*sensors.runs(f"submit_{task}"))


@in_each_mode
def test_a_sensor_fails_with_its_job_and_is_not_retried(sensors, mode):
    task = f"{mode}_fails"

    assert sensors.ending(task) == ("failed", 1)
    assert "exited with code 3" in sensors.story(task)
    assert "boom" in sensors.story(task)
    sensors.wait_until_released(*sensors.runs(f"submit_{task}"))


@in_each_mode
def test_a_sensor_that_times_out_releases_the_run_and_is_not_retried(sensors, mode):
    task = f"{mode}_times_out"

    assert sensors.ending(task) == ("failed", 1)
    assert "AirflowSensorTimeout" in sensors.story(task)
    sensors.wait_until_released(*sensors.runs(f"submit_{task}"))


@in_each_mode
def test_soft_fail_turns_the_timeout_into_a_skip(sensors, mode):
    task = f"{mode}_skips"

    assert sensors.ending(task) == ("skipped", 1)
    sensors.wait_until_released(*sensors.runs(f"submit_{task}"))


@pytest.mark.parametrize("task", PHASES)
def test_execution_timeout_fails_the_task_and_releases_the_run(operators, task):
    assert operators.ending(task) == ("failed", 1)
    assert "AirflowTaskTimeout" in operators.story(task)
    operators.wait_until_released(*operators.runs(task))
    assert "execution_timeout has passed" in operators.xcom(task, "kueue_history")["message"]
