"""The record counts the ways in which each role's pods have failed."""

import pytest

from airflow_provider_kueue.history.sizing import roles_short_of_memory
from airflow_provider_kueue.kueue.roles import Memory
from airflow_provider_kueue.state.report import Summary
from airflow_provider_kueue.state.run import RunWorkload
from tests.support.puppets import workers
from tests.support.scenes import DRIVER, SHAPE, Scene

JVM = Memory(heap=600, overhead=384)
LOW_ON_MEMORY = {"reason": "Evicted", "message": "The node was low on resource: memory."}
LOW_ON_DISK = {"reason": "Evicted", "message": "The node was low on resource: ephemeral-storage."}
KILLED = {"exitCode": 137, "reason": "OOMKilled"}
OOM_KILLED = {"containerStatuses": [{"name": "main", "state": {"terminated": KILLED}}]}


def summary_of(scene):
    scene.after()
    return Summary.of(RunWorkload(scene.workloads["run"]))


def fail_a_worker(scene, code, **status):
    name = scene.spawn("run", SHAPE)
    scene.after()
    scene.start(name)
    scene.exit(name, code, **status)
    scene.after()


def disrupt(scene, pod, reason):
    target = {"type": "DisruptionTarget", "status": "True", "reason": reason}
    scene.patch("pods", pod, {"status": {"conditions": [target]}})


@pytest.mark.parametrize(
    ("memory", "code", "status", "way", "is_short"),
    [
        (JVM, 52, {}, "ExitCode52", True),
        (None, 52, {}, "ExitCode52", False),
        (JVM, 1, {}, "ExitCode1", False),
        (None, 137, OOM_KILLED, "OOMKilled", True),
        (JVM, 137, LOW_ON_MEMORY, "EvictedForMemory", True),
        (JVM, 137, LOW_ON_DISK, "EvictedForDisk", False),
    ],
)
def test_a_run_that_succeeds_still_says_how_it_lost_pods(memory, code, status, way, is_short):
    scene = Scene(workers(SHAPE, 1, memory=memory)).running()
    for _ in range(2):
        fail_a_worker(scene, code, **status)
    scene.exit(DRIVER, 0)

    summary = summary_of(scene)

    assert [role.failures for role in summary.roles] == [{}, {way: 2}]
    assert roles_short_of_memory(summary) == ({"worker"} if is_short else set())


def test_the_ways_are_bounded_but_memory_is_always_counted():
    scene = Scene(workers(SHAPE, 1)).running()
    for code in range(1, 21):
        fail_a_worker(scene, code)
    fail_a_worker(scene, 137, **OOM_KILLED)

    failures = scene.record.tally("worker").failures

    assert (len(failures), failures["Other"], failures["OOMKilled"]) == (10, 12, 1)


@pytest.mark.parametrize(
    ("disruption", "failures", "reason"),
    [
        ("DeletionByTaintManager", {"DeletionByTaintManager": 1}, "DeletionByTaintManager"),
        ("EvictionByEvictionAPI", {}, "PodDeleted"),
    ],
)
def test_a_deletion_is_a_failure_of_a_worker_if_its_node_is_lost(disruption, failures, reason):
    scene = Scene(workers(SHAPE, 1)).running("worker")
    for pod in ("worker", DRIVER):
        disrupt(scene, pod, disruption)
        assert scene.after().verdict is None
        scene.delete("pods", pod)

    assert scene.after().tally("worker").failures == failures
    assert scene.record.verdict.reason == reason
