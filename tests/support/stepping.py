"""A runner for the in-memory world, which a test moves one small step at a time."""

from airflow_provider_kueue.kube.failures import ConflictError, NotFoundError
from airflow_provider_kueue.lifecycle.actions import Question, ReadFlavor, Reread
from airflow_provider_kueue.lifecycle.decide import decide
from airflow_provider_kueue.lifecycle.runs import RunWorkload
from airflow_provider_kueue.lifecycle.view import View, parse_pod
from tests.support.world import FLAVOR


class SteppedRunner:
    def __init__(self, world, ref):
        self.world = world
        self.view = View(ref)
        self.decision = None
        self.steps = []
        """What is left to do of the last decision."""
        self._heard = {"pods": 0, "workloads": 0}

    def hear(self, kind, most=None):
        """Take in the next events of one watch."""
        view = self.view
        for deleted, raw in self.world.events[kind][self._heard[kind] :][:most]:
            self._heard[kind] += 1
            if kind == "pods":
                (view.lose_pod if deleted else view.see_pod)(parse_pod(raw))
            else:
                (view.lose_workload if deleted else view.see_workload)(RunWorkload(raw))

    def decide(self):
        self.decision = decide(self.view, self.world.now)
        self.steps = [self._perform(action) for action in self.decision.actions]
        if not self.steps:
            self.view.forget_settled()

    def step(self, index=0, *, lose_answer=False):
        try:
            next(self.steps[index])
            if lose_answer:
                del self.steps[index]
        except StopIteration:
            del self.steps[index]

    def settle(self):
        """With fresh watches and no faults, act until there is nothing to do."""
        for _ in range(200):
            while self.steps:
                self.step()
            self.hear("workloads")
            self.hear("pods")
            self.decide()
            if not self.steps:
                return self.decision
        raise AssertionError(f"the runner never rests: {self.decision}")

    def _perform(self, action):
        """Yields wherever the real runner waits for the network."""
        view, world = self.view, self.world
        if isinstance(action, Reread):
            named = view.named_uids()
            listed = [*map(RunWorkload, world.workloads.values())], world.version
            yield
            view.see_workload_list(*listed)
            listed = [*map(parse_pod, world.pods.values())], world.version
            yield
            view.see_pod_list(*listed)
            view.rule_out(named)
        elif isinstance(action, Question):
            view.answers[action] = FLAVOR if isinstance(action, ReadFlavor) else ""
        else:
            try:
                answer = world.send(action.request("ns"))
            except (ConflictError, NotFoundError):
                view.outdated = True
            else:
                yield
                view.see_written(action, answer)
