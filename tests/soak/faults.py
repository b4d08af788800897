"""The faults of a storm, with what people do on call and the deaths of Airflow's components."""

import signal
from contextlib import suppress

from airflow_provider_kueue.kube.credentials import ClusterConfig
from airflow_provider_kueue.kueue.roles import SpecError
from airflow_provider_kueue.lifecycle.cluster import ClusterCall
from airflow_provider_kueue.lifecycle.run_actions import Action, act
from airflow_provider_kueue.state.run import RunRef
from tests.chaos.faults import Faults
from tests.support.admin import holds
from tests.support.auditor import RUN
from tests.support.waiting import wait_for

COMPONENTS = ("scheduler", "triggerer", "api-server", "scheduler:2", "triggerer:2")


class SoakFaults(Faults):
    def __init__(self, tenant, luck, airflow, witness):
        """`witness` is a controller that is never killed, so that its memory can be measured."""
        super().__init__(tenant, luck, tasks=None)
        self.cancelled_runs = set()
        self._airflow, self._witness, self._is_frozen = airflow, witness, False
        self._priority = tenant.create_priority("hurry", 5)
        self._suspended = []

    def aim_at(self, tasks):
        self._tasks = tasks

    def calm(self):
        """Undo what would keep runs from ending."""
        if self._is_frozen:
            self.freeze_controller()
        while self._suspended:
            wait_for(lambda: self._resume(self._suspended[0]), timeout=300, interval=1)
            self._suspended.pop(0)

    def inject_next(self):
        super().inject_next()
        if len(self._suspended) > 1 and self._resume(self._suspended[0]):
            self._suspended.pop(0)

    def new_deck(self):
        actions = [self.cancel, self.suspend, self.change_priority, self.move]
        return [*super().new_deck(), *actions * 4, *[self.kill_airflow, self.freeze_controller] * 2]

    def cancel(self):
        self.cancelled_runs.add(name := self._any_run())
        return self._act("cancel", name)

    def suspend(self):
        self._suspended.append(name := self._any_run())
        return self._act("suspend", name)

    def change_priority(self):
        return self._act("priority", self._any_run(), self._priority)

    def move(self):
        return self._act("move", self._any_run(), "other")

    def kill_airflow(self):
        """Each component in turn. A scheduler takes the tasks that it runs with it."""
        name = COMPONENTS[self.injected["kill airflow"] % len(COMPONENTS)]
        self._airflow.kill(name)
        self._airflow.start(name)
        return True

    def freeze_controller(self):
        """Or let it go on, with a view of the cluster that is long out of date."""
        self._is_frozen = not self._is_frozen
        self._witness.process.send_signal(signal.SIGSTOP if self._is_frozen else signal.SIGCONT)
        return self._is_frozen

    def _resume(self, name):
        """False if it must be tried again, as it is refused while the run's pods are stopping."""
        if self._act("resume", name):
            return True
        workload = self._tenant.get("Workload", name)
        return workload is None or holds(workload, "Finished")

    def _any_run(self):
        runs = {pod["metadata"]["labels"][RUN] for pod in self._tenant.pods()}
        return self._luck.choice(sorted(runs) or ["none"])

    def _act(self, action, name, argument=""):
        config = ClusterConfig(kubeconfig_path=str(self._tenant.kubeconfig))
        ref, what = (
            RunRef(self._tenant.namespace, name),
            Action(action, "the soak", "", argument, True),
        )
        with suppress(SpecError):  # It has ended, or its state doesn't allow that.
            return ClusterCall(config, lambda cluster: act(cluster, ref, what)).result()
        return False
