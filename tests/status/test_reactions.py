"""Which step is due in a run, and for how long it was."""

from airflow_provider_kueue.kueue.well_known import parse_pod
from airflow_provider_kueue.reconcile.due import due_steps
from airflow_provider_kueue.reconcile.view import View
from airflow_provider_kueue.state.run import RunWorkload
from airflow_provider_kueue.status.reactions import Reactions, due_step
from tests.support.puppets import workers
from tests.support.scenes import DRIVER, SHAPE, Scene


def due(scene):
    pods = {pod.uid: pod for pod in map(parse_pod, scene.pods.values())}
    return due_step(RunWorkload(scene.workloads["run"]), pods)


def test_a_step_is_due_only_until_a_runner_has_taken_it():
    scene, seen = Scene(workers(SHAPE, 1)), []
    for change in (
        lambda: None,
        lambda: scene.admit("run"),
        lambda: scene.start(DRIVER),
        lambda: scene.set_conditions("run", Evicted="Preempted"),
        lambda: scene.exit(DRIVER, 143),
        lambda: scene.admit("run"),
        lambda: scene.exit(f"{DRIVER}-2", 0),
    ):
        change()
        seen.append(due(scene))
        scene.after()
        assert due(scene) is None

    assert seen == [None, "start", None, "stop", "release", "start", "stop"]


def test_a_step_is_timed_from_when_it_was_first_seen():
    reactions = Reactions()
    steps = [None, "start", "start", None, "stop", "release", "release", "release", None]

    taken = [reactions.see("run", step, now) for now, step in enumerate(steps)]

    assert list(filter(None, taken)) == [("start", 2), ("stop", 1), ("release", 3)]
    assert reactions.due_since("run") is None


def test_an_eviction_is_not_due_while_its_pods_are_stopping():
    scene = Scene().running()
    scene.set_conditions("run", Evicted="Preempted")

    def due_after(seconds):
        root = RunWorkload(scene.workloads["run"])
        view = View.of(root, [root], map(parse_pod, scene.pods.values()))
        return [what for _, what in due_steps(view, root, scene.now + seconds)]

    assert due_after(80) == ["it was evicted"]
    scene.after()
    assert (due_after(80), due_after(600)) == ([], ["it was evicted"])
