"""The faults of a storm. Each method injects one, and returns whether it found a victim."""

import time
from collections import Counter
from contextlib import suppress

from tests.support.admin import holds
from tests.support.commands import Command
from tests.support.puppets import template
from tests.support.tenant import is_running
from tests.support.waiting import wait_for


class Faults:
    def __init__(self, tenant, luck, tasks):
        self._tenant, self._luck, self._tasks = tenant, luck, tasks
        self._sandbox = tenant.admin.sandbox
        self._controller = None
        self._deck = []
        self.injected = Counter()
        self.deleted_pods = set()

    def inject_next(self):
        """Deals from a shuffled deck, so that even a short storm has every kind of fault."""
        if not self._deck:
            self._deck = self.new_deck()
            self._luck.shuffle(self._deck)
        fault = self._deck.pop()
        if fault():
            self.injected[fault.__name__.replace("_", " ")] += 1

    def new_deck(self):
        return [
            *[self.kill_task_runner, self.delete_pod] * 4,
            *[self.kill_controller, self.preempt] * 4,
            *[self.kill_during_cancellation] * 2,
            self.restart_kueue,
            self.restart_api_server,
        ]

    def close(self):
        if self._controller:
            self._controller.close()

    def kill_task_runner(self):
        return self._tasks.crash_one(self._luck)

    def kill_during_cancellation(self):
        return self._tasks.cancel_one(self._luck)

    def kill_controller(self):
        """Or start one, so that there is none for half of the time."""
        victim, self._controller = self._controller, None
        if victim:
            victim.close()
        else:
            self._controller = Command("controller", self._tenant.kubeconfig, quiet=True)
        return bool(victim)

    def delete_pod(self):
        names = [pod["metadata"]["name"] for pod in self._tenant.pods() if is_running(pod)]
        if names:
            self.deleted_pods.add(name := self._luck.choice(names))
            self._tenant.delete("Pod", name)
        return bool(names)

    def preempt(self):
        tenant, name = self._tenant, f"urgent-{time.monotonic_ns()}"
        pod_sets = [{"name": "main", "count": 3, "template": template("none")}]
        tenant.create(
            "Workload", name, spec={"queueName": "main", "priority": 9, "podSets": pod_sets}
        )
        # If its victims have no runner just now, it leaves without its turn.
        with suppress(AssertionError):
            wait_for(lambda: holds(tenant.get("Workload", name), "Admitted"), timeout=5)
        tenant.delete("Workload", name)
        return True

    def restart_kueue(self):
        self._sandbox.restart("kueue")
        return True

    def restart_api_server(self):
        self._sandbox.restart("kube-apiserver")
        # Left alone, Kueue takes half a minute to reconnect.
        self._sandbox.restart("kueue")
        return True
