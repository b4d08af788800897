"""DAG runs under the real Airflow, seen from both sides: Airflow's and the cluster's."""

import os
import time
from unittest import mock

import pytest

from airflow_provider_kueue.config import installation
from airflow_provider_kueue.kueue import well_known
from airflow_provider_kueue.state.plan import Origin
from sandbox.airflow import DagRun
from tests.e2e.jobs import LIMITS
from tests.support import waiting
from tests.support.tenant import OURS, is_running

# Dozens of tasks start at once, on two cores that other tests use too.
TIMEOUT = 240

under_airflow = [pytest.mark.xdist_group("airflow"), pytest.mark.timeout(900)]


def wait_for(condition, explain=None):
    """Slowly, because each look costs the API server time that the tasks need."""
    return waiting.wait_for(condition, timeout=TIMEOUT, interval=1, explain=explain)


class Stage:
    def __init__(self, airflow, tenant):
        self.airflow, self.tenant = airflow, tenant
        self._scenes = []

    def connect(self, conn_id, tenant):
        self.airflow.api.add_kubernetes_connection(conn_id, kube_config_path=str(tenant.kubeconfig))

    def trigger(self, dag_id, run_name="run", logical_date=None, **conf):
        run_id = self.airflow.api.trigger(dag_id, conf, run_name, logical_date).run_id
        self._scenes.append(Scene(self.airflow, dag_id, run_id, self.tenant))
        return self._scenes[-1]

    def trigger_in_time(self, dag_id, lines):
        """A run whose tasks have logged these lines, with some of their execution_timeout to go.

        No limit is both short and sure to suffice on a busy machine, so there is a DAG for each.
        """
        for limit in LIMITS:
            cutoff = time.monotonic() + limit - 5
            scene = self.trigger(f"{dag_id}_{limit}")
            if all(scene.logs_before(cutoff, task, text) for task, text in lines.items()):
                return scene
            # Left to time out, which releases its runs at any point.
        raise AssertionError(f"the tasks of {dag_id} did not log {lines} within {limit}s")

    def close(self):
        for scene in self._scenes:
            if scene.state() in ("queued", "running"):
                scene.fail()


class Scene(DagRun):
    def __init__(self, airflow, dag_id, run_id, tenant):
        super().__init__(airflow.api, dag_id, run_id)
        self.tenant = tenant
        with mock.patch.dict(os.environ, AIRFLOW__API__BASE_URL=airflow.url):
            self.installation = installation()

    def delete(self):
        super().delete()
        self.state = lambda: "deleted"

    def story(self, task, try_number=1):
        return "\n".join(line.text for line in self.log(task, try_number))

    def wait_for_line(self, task, text, *, try_number=1, times=1):
        def told():
            return self.story(task, try_number).count(text) >= times

        wait_for(told, explain=lambda: f"{task}: {text!r}\n{self.story(task, try_number)}")

    def logs_before(self, cutoff, task, text):
        wait_for(lambda: time.monotonic() > cutoff or text in self.story(task))
        return time.monotonic() <= cutoff

    def wait_for_state(self, task, state, try_number=1):
        def reached():
            found = self.tasks().get(task)
            return found and (found.state, found.try_number) == (state, try_number)

        wait_for(reached, explain=lambda: f"{self.tasks().get(task)}\n{self.story(task)}")

    def ending(self, task):
        """Wait for the task to end, and return its state and the number of its last try."""

        def ended():
            found = self.tasks().get(task)
            return found and found.ended and found

        found = wait_for(ended, explain=lambda: f"{self.tasks().get(task)}\n{self.story(task)}")
        print(self.story(task, found.try_number))
        return found.state, found.try_number

    def history(self, task, kind):
        """Every state that the task's Workloads or drivers were in, over all its tries."""
        states = self.tenant.auditor.states(kind)
        keys = self._keys(task)
        return [
            each
            for each in states
            if each["metadata"].get("labels", {}).get(well_known.TASK) in keys
        ]

    def runs(self, task):
        """The names of the runs that the task has begun to submit, oldest first."""
        drivers = self.history(task, "Pod")
        return list(dict.fromkeys(each["metadata"]["labels"][well_known.RUN] for each in drivers))

    def running_driver(self, task):
        selector = f"{well_known.TASK} in ({','.join(self._keys(task))})"
        pods = wait_for(lambda: list(filter(is_running, self.tenant.list("Pod", selector))))
        return pods[0]["metadata"]["name"]

    def wait_until_released(self, *runs):
        """Wait until nothing is left of these runs, which must be real."""
        assert runs
        selector = f"{well_known.RUN} in ({','.join(runs)})"

        def left():
            return [
                f"{kind}/{each['metadata']['name']}"
                for kind in OURS
                for each in self.tenant.list(kind, selector)
            ]

        wait_for(lambda: not left(), explain=left)

    def _keys(self, task):
        """The task's label now, and in the runs of format 1."""
        task_id, _, index = task.removesuffix("]").partition("[")
        ids = {"dag_id": self.dag_id, "task_id": task_id, "run_id": self.run_id}
        return [
            Origin(**ids, map_index=int(index or -1), installation=each).task_key
            for each in (self.installation, None)
        ]
