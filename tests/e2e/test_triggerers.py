"""Triggerers stop, die, stall and overlap. The jobs don't notice."""

import pytest

from tests.e2e.jobs import shape
from tests.e2e.stage import under_airflow
from tests.support.puppets import make_exit, spawn, wait_until_running
from tests.support.tenant import is_gated, is_running, resource_groups

pytestmark = under_airflow

WAITING = "Waiting in queue full"
STARTED = "1 driver pod(s) running"


@pytest.fixture(autouse=True)
def one_triggerer_afterwards(airflow):
    yield
    if "triggerer:2" in airflow.components:
        airflow.kill("triggerer:2")
    if "triggerer" not in airflow.components:
        airflow.start("triggerer")


class Survivors:
    """A running job and a queued one. Each new copy of their triggers says where they stand."""

    def __init__(self, stage):
        self.tenant = stage.tenant
        self._set_quota(0)
        self.run = stage.trigger("survivors")
        self._copies = 0
        self.wait_for_new_triggers()
        (self.name,) = self.run.runs("running")
        self.driver = self.run.running_driver("running")

    def wait_for_new_triggers(self):
        self._copies += 1
        self.run.wait_for_line("running", STARTED, times=self._copies)
        self.run.wait_for_line("queued", WAITING, times=self._copies)

    def add_worker(self, number):
        return spawn(self.tenant, self.name, f"{self.name}-{number}", shape())

    def see_through(self):
        assert is_running(self.tenant.get("Pod", self.driver))
        make_exit(self.tenant, self.driver, 0)
        self._set_quota(1)
        for task in ("running", "queued"):
            assert self.run.ending(task) == ("success", 1)
            assert self.run.xcom(task)["attempts"] == 1
            (name,) = self.run.runs(task)
            self.run.wait_until_released(name)

    def _set_quota(self, cpu):
        groups = resource_groups({self.tenant.flavor: {"cpu": cpu, "memory": "1Gi"}})
        self.tenant.patch(
            "ClusterQueue", self.tenant.unique("full"), spec={"resourceGroups": groups}
        )


def test_jobs_outlive_a_restarted_and_a_killed_triggerer(airflow, stage):
    jobs = Survivors(stage)

    for number, interrupt in enumerate((airflow.stop, airflow.kill)):
        interrupt("triggerer")
        worker = jobs.add_worker(number)
        assert is_gated(stage.tenant.get("Pod", worker))

        airflow.start("triggerer")

        jobs.wait_for_new_triggers()
        wait_until_running(stage.tenant, worker)

    jobs.see_through()


def test_jobs_outlive_two_triggerers_that_both_run_their_triggers(airflow, stage):
    jobs = Survivors(stage)

    with airflow.frozen("triggerer"):
        airflow.start("triggerer:2")
        jobs.wait_for_new_triggers()
        workers = [jobs.add_worker(number) for number in range(4)]
        jobs.run.wait_for_line("running", "2 worker pod(s) running")

    # The first triggerer's lines arrive only now. It takes the loss of its triggers for a kill.
    jobs.run.wait_for_line("running", "2 worker pod(s) running", times=2)
    for task in ("running", "queued"):
        jobs.run.wait_for_line(task, "The task is deferred, so Workload")
    assert sum(is_gated(stage.tenant.get("Pod", name)) for name in workers) == 2

    jobs.see_through()
    assert jobs.run.story("running").count("Succeeded (") == 1
    assert jobs.run.xcom("running")["pods"]["worker"] == {"reserved": 2, "started": 2, "lost": 0}


def test_execution_timeout_holds_with_no_triggerer(airflow, stage):
    run = stage.trigger_in_time("unwatched", {"overdue": STARTED, "punctual": STARTED})

    airflow.kill("triggerer")
    make_exit(stage.tenant, run.running_driver("punctual"), 0)

    assert run.ending("overdue") == ("failed", 1)
    assert "AirflowTaskTimeout" in run.story("overdue")
    assert run.ending("punctual") == ("success", 1)
    run.wait_until_released(*run.runs("overdue"), *run.runs("punctual"))
