"""Situations that the sandbox can't produce, or only by waiting for minutes."""

import copy

import pytest

from airflow_provider_kueue.kube.quantities import pod_requests
from airflow_provider_kueue.kueue import well_known
from airflow_provider_kueue.kueue.roles import Growth
from airflow_provider_kueue.kueue.well_known import parse_pod
from airflow_provider_kueue.state.report import Summary
from airflow_provider_kueue.state.run import RunWorkload
from tests.support.admin import holds
from tests.support.puppets import template, workers
from tests.support.scenes import DRIVER, SHAPE, Scene
from tests.support.world import is_live


def test_a_queued_run_asks_to_be_woken_only_for_its_limit():
    unlimited, scene = Scene(), Scene(timeouts={"queue": 3600})
    for each in (unlimited, scene):
        each.after(60)

    assert unlimited.runner.wake_at is None
    assert scene.runner.wake_at == scene.now + 3540
    assert scene.after(3539).verdict is None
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
        "pods",
        DRIVER,
        {"metadata": {"finalizers": [well_known.KUEUE_FINALIZER, "example.com/other"]}},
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
    scene.crash_once_seated()

    assert scene.after(900).verdict is None
    assert is_live(scene.pods[DRIVER])
    assert scene.after(600).verdict.reason == "StartupTimeout"


def suspend_and_resume(scene):
    scene.patch("workloads", "run", {"spec": {"active": False}})
    scene.set_conditions("run", Evicted="Deactivated")
    stop_driver(scene)
    scene.patch("workloads", "run", {"spec": {"active": True}})


def stop_driver(scene):
    scene.exit(scene.after().members[0].pod_name("run"), 143)
    return scene.after()


def test_suspensions_spend_no_reruns():
    scene = Scene(max_reruns=1)
    for _ in range(3):
        suspend_and_resume(scene.running())
    scene.running().set_conditions("run", Evicted="Preempted")
    assert stop_driver(scene).verdict is None

    scene.running().set_conditions("run", Evicted="Preempted")

    assert stop_driver(scene).verdict.reason == "Evicted"
    assert (scene.runner.report.result["attempts"], scene.runner.report.evictions) == (5, 1)


def test_a_pod_that_never_ran_does_not_count_as_started():
    scene = Scene()
    scene.admit("run")
    scene.after()
    scene.stall(DRIVER, "ImagePullBackOff")
    live = Summary.of(RunWorkload(scene.workloads["run"]), [parse_pod(scene.pods[DRIVER])])
    assert live.roles[0].started == 0

    scene.after(600)
    scene.after(90)

    report = scene.runner.report
    assert (report.result["pods"]["driver"]["started"], report.summary.roles[0].started) == (0, 0)
    assert scene.story.matching("Failed (StartupTimeout; 1s queued, 0s running)")


def test_only_workers_that_ran_count_as_started():
    scene = Scene(workers(SHAPE, 3)).running("ran")
    for name in ("deleted", "pending"):
        scene.spawn("run", SHAPE, name)
    scene.after()
    scene.delete("pods", "deleted")
    for name in ("ran", DRIVER):
        scene.exit(name, 0)

    scene.after(30)

    result = scene.runner.report.result
    assert (result["pods"]["worker"]["started"], result["seconds_running"]) == (1, 30)


def test_of_the_workers_that_a_driver_leaves_the_latest_failures_are_kept():
    scene = Scene(workers(SHAPE, 1, keep_ended=2)).running()

    for name, code in {"a": 1, "b": 1, "c": 0, "d": 1, "e": 0}.items():
        scene.spawn("run", SHAPE, name)
        scene.after(1)
        scene.exit(name, code)
        scene.after()

    assert list(scene.pods) == [DRIVER, "b", "d"]


def test_a_larger_worker_gets_quota_of_its_own_size_and_never_a_reserved_seat():
    scene = Scene(workers(SHAPE, 2, growth=Growth())).running("usual")

    growth = scene.grow("large", template("image", cpu="4"))

    [pod_set] = scene.workloads[growth]["spec"]["podSets"]
    assert pod_requests(pod_set["template"]["spec"]) == {"cpu": 4, "memory": 16 * 2**20}
    assert not is_live(scene.pods["large"])
    assert scene.actions(3600) == [], "it only waits for quota"
    scene.admit(growth)
    assert scene.after().verdict is None
    assert is_live(scene.pods["large"])
    assert growth in scene.workloads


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

    assert scene.actions(3599) == []
    assert scene.actions(3600) == ([f"finish: {why}"] if why else [])


def test_growth_that_has_long_needed_a_runner_is_swept_too():
    scene = Scene(workers(SHAPE, 1, growth=Growth())).running("reserved")
    growth = scene.grow("grown")
    assert scene.actions(3600) == [], "it only waits for quota"

    scene.admit(growth)
    assert scene.actions(3599) == []
    assert scene.actions(3600) == ["finish: pod grown was given its quota 1h00m ago"]

    scene.after()
    scene.start("grown")
    assert scene.actions(3600) == []

    scene.set_conditions(growth, Evicted="Preempted")
    assert scene.actions(3600) == [f"finish: its Workload {growth} was evicted 1h00m ago"]


def test_a_driver_that_has_long_waited_for_its_first_worker_is_swept():
    scene = Scene(workers(SHAPE, 0, growth=Growth())).running()
    scene.spawn("run", SHAPE, "first")

    assert scene.actions(3599) == []
    assert scene.actions(3600) == ["finish: pod first asked for more quota 1h00m ago"]


def test_a_flavor_that_changes_between_seating_and_ungating_fails_the_run():
    scene = Scene()
    scene.after()
    scene.admit("run")
    scene.crash_once_seated()
    scene.patch("pods", DRIVER, {"spec": {"nodeSelector": {"zone": "a"}}})
    scene.flavor = {"nodeLabels": {"zone": "b"}}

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
    assert scene.actions(0) == []

    scene.workloads[growth] = kept  # as if its deletion had failed, and the runner had died

    assert scene.actions(0) == ["finish: it has ended (Succeeded)"]


def test_an_exit_that_leaves_no_pod_takes_one_write_which_outlasts_the_pod():
    scene = Scene().running()
    scene.exit(DRIVER, 3)
    writes = len(scene.events["workloads"])

    verdict = scene.after().verdict

    assert len(scene.events["workloads"]) == writes + 1
    assert holds(scene.workloads["run"], "Finished")
    scene.delete("pods", DRIVER)
    scene.replace_runner()
    scene.after()
    assert (scene.runner.report.verdict, verdict.exit_code) == (verdict, 3)
