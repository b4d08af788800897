"""Situations that the sandbox can't produce, or only by waiting for minutes."""

import copy
import uuid

import pytest

from airflow_provider_kueue.kueue import marks
from airflow_provider_kueue.kueue.pod_sets import MOST_PODS
from airflow_provider_kueue.kueue.roles import Growth
from airflow_provider_kueue.lifecycle.policy import Policy
from airflow_provider_kueue.lifecycle.runs import RunWorkload
from airflow_provider_kueue.lifecycle.sweeping import Ages, find_chores
from airflow_provider_kueue.lifecycle.view import parse_pod
from tests.support import stepping
from tests.support.admin import holds
from tests.support.puppets import driver, run_spec, template, workers
from tests.support.stepping import SteppedRunner
from tests.support.world import World, is_live

SHAPE = template("image")
DRIVER = "run-driver"


class Scene(World):
    def __init__(self, *roles, adopt=True, **policy):
        super().__init__()
        spec = run_spec("ns", driver(SHAPE), *roles, name="run")
        self.runner = SteppedRunner(self, self.submit(spec, Policy(**policy), adopt=adopt))

    def after(self, seconds=0):
        self.now += seconds
        self.runner.settle()
        return RunWorkload(self.workloads["run"]).record

    def running(self, *worker_names):
        self.admit("run")
        self.after()
        self.start(DRIVER)
        for name in worker_names:
            self.spawn("run", SHAPE, name)
            self.after()
            self.start(name)
        self.after()
        return self

    def grow(self, name):
        """Add a worker past the reservation, and return the name of its Workload."""
        self.spawn("run", SHAPE, name)
        self.after()
        return list(self.workloads)[-1]

    def chores(self, later):
        workloads = map(RunWorkload, self.workloads.values())
        found = find_chores(workloads, map(parse_pod, self.pods.values()), Ages(), self.now + later)
        return [f"{chore.verb}: {chore.why.partition(',')[0]}" for chore in found]


def test_a_queued_run_asks_to_be_woken_only_for_its_limit():
    assert Scene().runner.settle().wake_at is None
    scene = Scene(timeouts={"queue": 3600})

    assert scene.runner.settle().wake_at == scene.now + 3600
    assert scene.after(3599).verdict is None
    assert scene.after(1).verdict.reason == "QueueTimeout"


def test_days_in_the_queue_use_up_no_start_up_time():
    scene = Scene(workers(SHAPE, 1))
    scene.after(3 * 86400)
    scene.admit("run")
    scene.after()

    assert scene.after(599).verdict is None
    assert scene.after(1).verdict.reason == "StartupTimeout"


def test_a_half_submitted_run_never_starts_and_gives_its_quota_back():
    scene = Scene(adopt=False)
    scene.admit("run")

    assert scene.after(200).verdict is None
    assert not is_live(scene.pods[DRIVER])
    assert scene.after(100).verdict.reason == "SubmissionIncomplete"
    assert holds(scene.workloads["run"], "Finished")


@pytest.mark.parametrize(
    ("status", "reason"),
    [
        ({"reason": "Evicted", "message": "The node was low on memory."}, "Evicted"),
        ({"reason": "DeadlineExceeded"}, "DeadlineExceeded"),
        (
            {
                "conditions": [
                    {"type": "DisruptionTarget", "status": "True", "reason": "TerminationByKubelet"}
                ]
            },
            "TerminationByKubelet",
        ),
    ],
)
def test_exit_zero_is_no_success_if_the_cluster_stopped_the_pod(status, reason):
    scene = Scene().running()

    scene.exit(DRIVER, 0, **status)

    verdict = scene.after().verdict
    assert (verdict.fault, verdict.reason) == ("infrastructure", reason)


def test_an_exit_seen_before_the_deletion_counts():
    scene = Scene().running()

    scene.exit(DRIVER, 0)
    scene.delete("pods", DRIVER)

    assert scene.after().verdict.succeeded


def test_a_job_that_has_just_succeeded_is_not_rerun_for_an_eviction():
    scene = Scene().running()

    scene.set_conditions("run", Evicted="Preempted")
    scene.exit(DRIVER, 0)

    record = scene.after()
    assert (record.verdict.succeeded, record.attempt) == (True, 1)


def test_a_driver_lost_with_its_node_is_rerun_if_kueue_evicts_for_that():
    scene = Scene().running()

    scene.set_conditions("run", Evicted="NodeFailures")
    scene.exit(DRIVER, 137, reason="NodeLost")

    record = scene.after()
    assert (record.verdict, record.attempt) == (None, 2)
    assert holds(scene.workloads["run"], "Requeued")


def test_a_pod_on_a_dead_node_holds_the_quota_only_so_long():
    scene = Scene().running()
    scene.set_conditions("run", Evicted="Preempted")
    scene.after()

    assert scene.after(89).attempt == 1
    assert "admission" in scene.workloads["run"]["status"]
    assert scene.after(1).attempt == 2
    assert "admission" not in scene.workloads["run"]["status"]


def test_a_stuck_replacement_does_not_fail_a_job_that_has_other_workers():
    scene = Scene(workers(SHAPE, 2)).running("a", "b")
    scene.exit("a", 1)
    scene.spawn("run", SHAPE, "stuck")
    scene.after()
    assert scene.after(3600).verdict is None

    scene.exit("b", 1)

    assert scene.after().verdict.reason == "StartupTimeout"


def test_a_grown_pod_that_does_not_start_gives_its_quota_back():
    scene = Scene(workers(SHAPE, 1, growth=Growth())).running("reserved")
    scene.admit(scene.grow("grown"))
    scene.after()

    assert scene.after(600).verdict is None
    assert (list(scene.workloads), "grown" in scene.pods) == (["run"], False)


def test_the_failures_of_workers_are_in_the_verdict_after_their_pods_have_gone():
    scene = Scene(workers(SHAPE, 1)).running()
    for name in ("a", "b", "c"):
        scene.spawn("run", SHAPE, name)
        scene.after()
        scene.exit(name, 50)
        scene.delete("pods", name)
    scene.after()

    scene.exit(DRIVER, 11)

    message = scene.after().verdict.message
    assert "3 worker pod(s) failed. The last: The worker pod c exited with code 50" in message


def test_the_history_stays_small_and_keeps_its_milestones():
    scene = Scene(workers(SHAPE, 1)).running("first")
    for number in range(60):
        scene.exit(
            next(name for name in scene.pods if is_live(scene.pods[name]) and name != DRIVER), 1
        )
        scene.spawn("run", SHAPE, f"worker-{number}")
        history = scene.after().history

    assert len(history) == 50
    assert [event.kind for event in history[:2]] == ["admitted", "ready"]


def test_the_finalizer_of_an_older_kueue_is_taken_off():
    scene = Scene()
    scene.patch(
        "pods", DRIVER, {"metadata": {"finalizers": [marks.KUEUE_FINALIZER, "example.com/other"]}}
    )

    scene.after()

    assert scene.pods[DRIVER]["metadata"]["finalizers"] == ["example.com/other"]


def test_a_deletion_that_loses_a_race_is_answered_without_a_version():
    scene = Scene(workers(SHAPE, 1)).running()
    scene.spawn("run", SHAPE, "gated")
    scene.exit(DRIVER, 0)
    send = scene.send

    def losing(request):
        answer = copy.deepcopy(send(request))
        if request.method == "DELETE":
            del answer["metadata"]["resourceVersion"]
        return answer

    scene.send = losing

    assert scene.runner.settle().over


def test_a_driver_that_loses_its_gate_in_the_queue_is_stopped():
    scene = Scene()
    scene.patch("pods", DRIVER, {"spec": {"schedulingGates": None}})
    scene.start(DRIVER)

    assert scene.after().verdict.reason == "GateRemoved"
    assert "deletionTimestamp" in scene.pods[DRIVER]["metadata"]


def test_a_seat_that_no_runner_acted_on_uses_up_no_start_up_time():
    scene = Scene()
    scene.after()
    scene.admit("run")
    while not RunWorkload(scene.workloads["run"]).record.seats:
        scene.runner.hear("workloads")
        scene.runner.decide()
        scene.runner.step()

    assert scene.after(900).verdict is None
    assert is_live(scene.pods[DRIVER])
    assert scene.after(600).verdict.reason == "StartupTimeout"


def test_the_record_of_the_largest_run_fits_in_an_annotation():
    scene = Scene(workers(SHAPE, MOST_PODS - 2)).running()
    for number in range(MOST_PODS - 2):
        scene.spawn("run", SHAPE, f"{'x' * 40}-1-exec-{number}")
    scene.now += 0.123456
    record = scene.after()
    real_uids = {
        str(uuid.UUID(int=number)): seat for number, seat in enumerate(record.seats.values())
    }
    evicting = record.model_copy(update={"seats": real_uids, "dismissed": list(real_uids)})

    assert len(record.seats) == MOST_PODS - 1
    assert len(evicting.model_dump_json()) < 230 * 1024


@pytest.mark.parametrize(
    ("neglect", "why"),
    [
        (
            lambda scene: scene.spawn("run", SHAPE, "gated"),
            "pod gated asked for its quota 1h00m ago",
        ),
        (
            lambda scene: scene.set_conditions("run", Evicted="Preempted"),
            "it was evicted 1h00m ago",
        ),
        (lambda scene: None, None),
    ],
)
def test_a_running_job_is_swept_only_if_it_has_long_needed_a_runner(neglect, why):
    scene = Scene(workers(SHAPE, 2)).running("seated")
    neglect(scene)

    assert scene.chores(3599) == []
    assert scene.chores(3600) == ([f"finish: {why}"] if why else [])


def test_growth_that_has_long_needed_a_runner_is_swept_too():
    scene = Scene(workers(SHAPE, 1, growth=Growth())).running("reserved")
    growth = scene.grow("grown")
    assert scene.chores(3600) == [], "it only waits for quota"

    scene.admit(growth)
    assert scene.chores(3599) == []
    assert scene.chores(3600) == ["finish: pod grown was given its quota 1h00m ago"]

    scene.after()
    scene.start("grown")
    assert scene.chores(3600) == []

    scene.set_conditions(growth, Evicted="Preempted")
    assert scene.chores(3600) == [f"finish: its Workload {growth} was evicted 1h00m ago"]


def test_a_driver_that_has_long_waited_for_its_first_worker_is_swept():
    scene = Scene(workers(SHAPE, 0, growth=Growth())).running()
    scene.spawn("run", SHAPE, "first")

    assert scene.chores(3599) == []
    assert scene.chores(3600) == ["finish: pod first asked for more quota 1h00m ago"]


def test_a_flavor_that_changes_between_seating_and_ungating_fails_the_run(monkeypatch):
    scene = Scene()
    scene.after()
    scene.admit("run")
    while not RunWorkload(scene.workloads["run"]).record.seats:
        scene.runner.hear("workloads")
        scene.runner.decide()
        while scene.runner.steps:
            scene.runner.step()
    scene.patch("pods", DRIVER, {"spec": {"nodeSelector": {"zone": "a"}}})
    monkeypatch.setattr(stepping, "FLAVOR", {"nodeLabels": {"zone": "b"}})
    scene.runner = SteppedRunner(scene, scene.runner.view.ref)

    assert scene.after().verdict.reason == "PlacementConflict"


def test_quota_that_a_finished_run_still_holds_is_swept_at_once():
    scene = Scene(workers(SHAPE, 1, growth=Growth())).running("reserved")
    growth = scene.grow("grown")
    scene.admit(growth)
    scene.after()
    kept = scene.workloads[growth]
    for name in ("reserved", "grown", DRIVER):
        scene.exit(name, 0)
    scene.after()
    assert scene.chores(0) == []

    scene.workloads[growth] = kept  # as if its deletion had failed, and the runner had died

    assert scene.chores(0) == ["finish: it has ended (Succeeded)"]
