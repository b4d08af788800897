"""The promises hold in whatever order things happen.

Two real runners drive one run. Their watches lag, their requests are delayed, fail or lose their
answers, and they crash, while Kueue admits and evicts, pods start, end and are deleted, and the
driver asks for more workers than it may have.
"""

import random
from collections import Counter
from dataclasses import replace

import pytest

from airflow_provider_kueue.kueue import well_known
from airflow_provider_kueue.kueue.roles import Growth
from airflow_provider_kueue.lifecycle import feed
from airflow_provider_kueue.reconcile import growth
from airflow_provider_kueue.state.policy import Policy, Timeouts
from airflow_provider_kueue.state.run import RunWorkload
from tests.support import puppets
from tests.support.admin import condition, holds
from tests.support.stepping import SteppedRunner
from tests.support.world import World, is_live

SHAPE = puppets.template("image")
DRIVER = puppets.driver(SHAPE)
KINDS = {
    "fixed workers": (DRIVER, puppets.workers(SHAPE, 2, keep_ended=1)),
    "growing workers": (DRIVER, puppets.workers(SHAPE, 1, growth=Growth(max_count=3))),
    "surplus deleted": (DRIVER, puppets.workers(SHAPE, 2, surplus="delete")),
    "group": (DRIVER, replace(DRIVER, name="member", lead=False, count=2, replacements=2)),
}
TIME_LIMIT = 15
SEEDS = 40
STEPS = 1500
TICK = 1 / 32


def role_of(pod):
    return pod["metadata"]["labels"][well_known.ROLE]


def grown_pod(workload):
    return workload["metadata"]["labels"].get(well_known.GROWTH_FOR)


def phase_of(pod):
    return pod.get("status", {}).get("phase")


class Game:
    def __init__(self, roles, seed):
        self.random = random.Random(seed)
        random.seed(seed)  # for the runners' backoff
        self.world = World()
        self.roles = roles
        limit = self.random.choice([None, None, None, TIME_LIMIT])
        timeouts = Timeouts(startup=None, worker_startup=None, run=limit)
        policy = Policy(timeouts=timeouts, max_reruns=1000)
        self.ref = self.world.submit(puppets.run_spec("ns", *roles, name="run"), policy)
        self.runners = [SteppedRunner(self.world, self.ref) for _ in range(2)]
        self.own_exits = {}
        """By pod name, the code of each pod that exited without being told to stop."""
        self.deleted_by_others = set()
        self.evictions = 0
        # Each game has its own temper: a watch that hardly moves, a runner that often crashes.
        self.moves = {
            move: weight * self.random.choice([0.2, 1, 1, 3])
            for move, weight in {
                self.act: 40,
                self.hear_pods: 8,
                self.hear_workloads: 8,
                self.crash: 0.2,
                self.admit: 5,
                self.evict: 0.15,
                self.evict_growth: 1,
                self.toggle_active: 0.05,
                self.suspend: 0.1,
                self.run_kubelet: 12,
                self.spawn: 5,
                self.end_a_pod: 0.8,
                self.delete_a_pod: 0.5,
            }.items()
        }

    def play(self):
        for _ in range(STEPS):
            self.world.now += TICK
            self.random.choices(list(self.moves), list(self.moves.values()))[0]()
            self.check_quota()
            if all(runner.over for runner in self.runners):
                return

    def pick(self, objects, suits):
        return self.random.choice([name for name, each in objects.items() if suits(each)] or [None])

    def act(self):
        runner = self.random.choice(self.runners)
        if runner.steps:
            index = self.random.randrange(len(runner.steps))
            (runner.fail if self.random.random() < 0.04 else runner.step)(index)
        runner.run()

    def hear_pods(self):
        self.random.choice(self.runners).hear("pods", self.random.randint(1, 4))

    def hear_workloads(self):
        self.random.choice(self.runners).hear("workloads", self.random.randint(1, 4))

    def crash(self):
        self.runners.pop(self.random.randrange(2)).crash()
        self.runners.append(SteppedRunner(self.world, self.ref))

    def admit(self):
        world = self.world
        if name := self.pick(
            world.workloads, lambda each: world.can_admit(each["metadata"]["name"])
        ):
            world.admit(name)

    def evict(self):
        if holds(root := self.world.workloads["run"], "Admitted") and not holds(root, "Evicted"):
            self.evictions += 1
            self.world.set_conditions("run", Evicted="Preempted")

    def evict_growth(self):
        pods = self.world.pods.values()
        running = {
            pod["metadata"]["uid"] for pod in pods if self.random.random() < 0.2 or is_live(pod)
        }
        if name := self.pick(
            self.world.workloads,
            lambda each: grown_pod(each) in running and holds(each, "Admitted"),
        ):
            self.world.set_conditions(name, Evicted="Preempted")

    def toggle_active(self):
        world, root = self.world, self.world.workloads["run"]
        active = not root["spec"].get("active", True)
        world.patch("workloads", "run", {"spec": {"active": active}})
        if not active and not holds(root, "Evicted"):
            self.evictions += 1
            world.set_conditions("run", Evicted="Deactivated")
        self.requeue()

    def suspend(self):
        """As the action does it for a run that has started."""
        root = RunWorkload(self.world.workloads["run"])
        if root.record.admission and root.active and not root.has_ended:
            self.evictions += 1
            annotations = {well_known.SUSPENDING: "true"}
            self.world.patch("workloads", "run", {"metadata": {"annotations": annotations}})

    def requeue(self):
        root = self.world.workloads["run"]
        if not root["spec"].get("active", True) and not holds(root, "Evicted"):
            self.world.set_conditions("run", Evicted="Deactivated")
        if (
            root["spec"].get("active", True)
            and condition(root, "Requeued").get("status") == "False"
        ):
            self.world.set_conditions("run", Requeued="Reactivated")

    def run_kubelet(self):
        self.requeue()
        if name := self.pick(self.world.pods, lambda pod: not pod["spec"].get("schedulingGates")):
            self.sync(name)

    def sync(self, name):
        world, pod = self.world, self.world.pods[name]
        if "deletionTimestamp" not in pod["metadata"]:
            if phase_of(pod) is None:
                world.start(name)
        elif is_live(pod):
            world.exit(name, 0)  # as a program does that traps SIGTERM
        else:
            world.delete("pods", name)

    def spawn(self):
        pods = self.world.pods.values()
        reconciling = any(role_of(pod) == "driver" and phase_of(pod) == "Running" for pod in pods)
        waiting = sum(bool(pod["spec"].get("schedulingGates")) for pod in pods)
        if reconciling and self.roles[1].generated and waiting < 4:
            self.world.spawn("run", SHAPE)

    def end_a_pod(self):
        name = self.pick(
            self.world.pods, lambda pod: phase_of(pod) == "Running" and self.may_suffer(pod)
        )
        if name:
            self.end(name, self.random.choice([0, 3]))

    def end(self, name, code):
        if "deletionTimestamp" not in self.world.pods[name]["metadata"]:
            self.own_exits[name] = code
        self.world.exit(name, code)

    def delete_a_pod(self):
        if name := self.pick(self.world.pods, self.may_suffer):
            self.deleted_by_others.add(name)
            self.world.delete("pods", name)

    def may_suffer(self, pod):
        """Mostly spare the driver, or few games would get far."""
        return role_of(pod) != "driver" or self.random.random() < 0.1

    def check_quota(self):
        """With no admission the count is 0, so this also catches quota returned too soon."""
        live = Counter(role_of(pod) for pod in self.world.pods.values() if is_live(pod))
        assert live["driver"] <= 1
        for role, count in live.items():
            assert count <= self.world.admitted_count(role), role

    def play_out(self):
        """From here on nothing goes wrong, and the driver succeeds if it gets to run."""
        world = self.world
        world.patch("workloads", "run", {"spec": {"active": True}})
        for _ in range(30):
            world.now += 1
            for runner in self.runners:
                runner.settle()
            self.check_quota()
            if all(runner.over for runner in self.runners):
                return RunWorkload(world.workloads["run"]).record
            self.requeue()
            root = RunWorkload(world.workloads["run"])
            if not (root.active or root.has_quota):  # A suspension was still under way.
                world.patch("workloads", "run", {"spec": {"active": True}})
            self.admit()
            for name, pod in list(world.pods.items()):
                if role_of(pod) == "driver" and phase_of(pod) == "Running":
                    self.end(name, 0)
                elif not pod["spec"].get("schedulingGates"):
                    self.sync(name)
        raise AssertionError("the run never ends")

    def check_the_end(self, record):
        assert holds(self.world.workloads["run"], "Finished")
        assert list(self.world.workloads) == ["run"]
        assert not any(map(is_live, self.world.pods.values()))
        assert record.attempt <= 1 + self.evictions
        verdict, lead = record.verdict, record.members[0].pod_name("run")
        assert [runner.report.verdict for runner in self.runners] == [verdict, verdict]
        if verdict.reason == "MaximumExecutionTimeExceeded":
            assert verdict.at >= RunWorkload(self.world.workloads["run"]).created_at + TIME_LIMIT
            return
        if verdict.reason == "PodDeleted":
            assert verdict.pod in self.deleted_by_others
        else:
            assert verdict.exit_code == self.own_exits[verdict.pod]
            assert verdict.succeeded == (verdict.exit_code == 0)
        assert verdict.pod == lead or (not verdict.succeeded and "member" in verdict.pod)


@pytest.mark.parametrize("kind", KINDS)
def test_the_promises_hold(kind, monkeypatch):
    monkeypatch.setattr(growth, "REQUEST_TIMEOUT", 2)
    monkeypatch.setattr(growth, "PAUSE", 1)
    reached = Counter()
    monkeypatch.setattr(feed, "_SECONDS_PER_POD", 0.1)
    for seed in range(SEEDS):
        # In some games the runners hold events back, as they do for a large run.
        monkeypatch.setattr(feed, "_FEWEST_PODS", 100 if seed % 3 else 0)
        game = Game(KINDS[kind], seed)
        try:
            game.play()
            record = game.play_out()
            game.check_the_end(record)
        except Exception as error:
            error.add_note(f"with seed {seed}")
            raise
        for runner in game.runners:
            runner.crash()
        reached.update([record.verdict.reason, *{event.kind for event in record.history}])

    endings = {"Succeeded", "Error", "PodDeleted", "MaximumExecutionTimeExceeded"}
    assert reached.keys() >= endings | {"ready", "requeued"}
