"""Pods that don't start: each failure is bounded, and names its cause."""

import pytest

from airflow_provider_kueue import KueueInfrastructureError
from tests.support.puppets import driver, make_exit, spawn, wait_until_running, workers
from tests.support.tasks import PuppetOperator, TaskRun
from tests.support.waiting import wait_for

LIMIT = 12
# The sandbox has no route out, and no registry on its loopback.
ABSENT_IMAGE = "localhost/sandbox/tiny:absent"


def with_container(pod, **fields):
    pod["spec"]["containers"][0] |= fields
    return pod


def secret_in_env(shape):
    return with_container(shape(), envFrom=[{"secretRef": {"name": "absent"}}])


def secret_as_volume(shape):
    pod = shape(volumes=[{"name": "keys", "secret": {"secretName": "absent"}}])
    return with_container(pod, volumeMounts=[{"name": "keys", "mountPath": "/keys"}])


def test_a_pod_that_cannot_start_fails_the_run_with_its_cause(tenant, submit, shape):
    broken = [
        (with_container(shape(), image=ABSENT_IMAGE), ABSENT_IMAGE),
        (secret_in_env(shape), 'secret "absent" not found'),
        (secret_as_volume(shape), 'secret "absent" not found'),
        (shape(nodeSelector={"pool": "none"}), "Unschedulable"),
    ]
    expected = []
    for number, (pod, cause) in enumerate(broken):
        run = submit(driver(shape()), workers(pod, 1), timeouts={"worker_startup": LIMIT})
        spawn(tenant, run.name, f"worker-{number}", pod)
        expected.append(
            (run, f"worker pod worker-{number} did not start within timeouts.worker_startup", cause)
        )
        run = submit(driver(pod), timeouts={"startup": LIMIT})
        expected.append(
            (run, f"driver pod {run.driver} did not start within timeouts.startup", cause)
        )

    for run, account, cause in expected:
        verdict = run.finish().verdict
        assert (verdict.fault, verdict.reason) == ("infrastructure", "StartupTimeout")
        assert account in verdict.message
        assert cause in verdict.message
    tenant.wait_until_clean()


def test_a_brief_obstacle_is_tolerated(tenant, submit, shape):
    run = submit(driver(with_container(shape("true"), image=ABSENT_IMAGE)))
    assert "ImagePull" in run.story.wait_for("can't start yet")

    repair = f'{{"spec": {{"containers": [{{"name": "main", "image": "{tenant.images.tiny}"}}]}}}}'
    tenant.admin.kubectl("patch", "pod", "-n", tenant.namespace, run.driver, "-p", repair)

    assert run.finish().result["outcome"] == "succeeded"


def test_an_impossible_image_name_fails_at_once(submit, shape):
    verdict = submit(driver(with_container(shape(), image="Not/A:Name!"))).finish().verdict

    assert (verdict.fault, verdict.reason) == ("spec", "InvalidImageName")


def test_a_driver_that_creates_no_workers_gives_its_quota_back(tenant, submit, shape):
    run = submit(driver(shape()), workers(shape(), 4), timeouts={"worker_startup": 2})

    assert (
        "The driver created no pods within timeouts.worker_startup" in run.finish().verdict.message
    )
    tenant.wait_until_clean()


def limit_pods(tenant, count):
    """Returns once the limit is enforced."""
    spec = {"hard": {"pods": str(count)}}
    if tenant.get("ResourceQuota", "pods"):
        tenant.patch("ResourceQuota", "pods", spec=spec)
    else:
        tenant.create("ResourceQuota", "pods", spec=spec)
    wait_for(lambda: tenant.get("ResourceQuota", "pods")["status"].get("hard") == spec["hard"])


def job(shape, **arguments):
    return TaskRun(
        PuppetOperator(task_id="job", queue_name="main", roles=[driver(shape("true"))], **arguments)
    )


def test_a_task_waits_for_room_in_a_resource_quota(tenant, shape):
    limit_pods(tenant, 0)
    task = job(shape).start()
    assert "exceeded quota: pods" in task.story.wait_for("Waiting for room")
    wait_for(lambda: task.deferred)
    assert tenant.leftovers() == []

    limit_pods(tenant, 1)

    assert task.result()["outcome"] == "succeeded"


@pytest.mark.parametrize("deferrable", [True, False])
def test_the_wait_for_room_is_bounded(tenant, shape, deferrable):
    limit_pods(tenant, 0)

    with pytest.raises(
        KueueInfrastructureError, match=r"within timeouts.startup \(2s\).*exceeded quota"
    ):
        job(shape, deferrable=deferrable, timeouts={"startup": 2}).run()


@pytest.mark.parametrize("room_comes", [True, False])
def test_a_rerun_waits_for_room_too(tenant, submit, shape, room_comes):
    run = submit(driver(shape()), timeouts={"startup": 600 if room_comes else LIMIT})
    wait_until_running(tenant, run.driver)
    limit_pods(tenant, 0)

    tenant.patch("Workload", run.name, spec={"active": False})
    run.story.wait_for("exceeded quota: pods")
    tenant.patch("Workload", run.name, spec={"active": True})

    if room_comes:
        limit_pods(tenant, 2)
        make_exit(tenant, f"{run.driver}-2", 0)
    assert run.finish().verdict.reason == ("Succeeded" if room_comes else "StartupTimeout")
