"""What executors and other workers print, in the task's log."""

import asyncio
import threading

import pytest

from airflow_provider_kueue.kube.pacing import RateLimit
from airflow_provider_kueue.lifecycle import log_tail, worker_logs
from airflow_provider_kueue.lifecycle.log_tail import TAIL_BYTES
from airflow_provider_kueue.lifecycle.runner import Runner
from tests.cluster.test_pod_logs import PASSWORD, with_password
from tests.support.log_groups import groups_of
from tests.support.proxy import status
from tests.support.puppets import OBEY, driver, make_exit, spawn, wait_until_running, workers
from tests.support.runs import in_background
from tests.support.waiting import wait_for

ON_CUE = "until [ -e /tmp/go ]; do usleep 50000; done"


@pytest.fixture
def log_requests(proxy):
    """The pod and the query of each request for a log that has been made through the proxy."""
    made = []

    async def note(request, forward):
        if request.path.endswith("/log"):
            made.append((request.path.split("/")[-2], request.query))
        return await forward()

    proxy.interfere = note
    return made


def followed(requests):
    return {pod for pod, query in requests if query.get("follow") == "true"}


def wait_until_printed(tenant, *pods):
    wait_until_running(tenant, *pods)
    for pod in pods:
        wait_for(
            lambda pod=pod: "started" in tenant.admin.kubectl("logs", "-n", tenant.namespace, pod)
        )


def remove(tenant, *pods):
    """As Spark does before its driver exits."""
    for pod in pods:
        tenant.delete("Pod", pod)
    wait_for(lambda: not any(tenant.get("Pod", pod) for pod in pods))


def test_a_worker_that_fails_is_shown_at_once_and_opens_no_group(tenant, submit, shape):
    chatter = "while true; do echo ::endgroup:: x; usleep 20000; done &"
    run = submit(driver(shape(f"{chatter} {OBEY}")), workers(shape(), 1))
    frames = "for n in $(seq 50); do echo '  at a.B.c(B.java:1)'; done"
    script = f"echo ::group::group::a; echo Oops; {frames}; printf unfinished; exit 3"
    spawn(tenant, run.name, "worker", shape(script))

    run.story.wait_for("INFO ::endgroup::")
    make_exit(tenant, run.driver, 0)

    assert run.finish().result["outcome"] == "succeeded"
    assert groups_of(run.story) == {
        "The last lines of worker, which exited with code 3 (Error)": [
            "[worker] : :group: :group::a",
            "[worker] Oops",
            *["[worker]   at a.B.c(B.java:1)"] * 5,
            "[worker] \t[45 more frames]",
            "[worker] unfinished",
        ]
    }


@pytest.mark.parametrize(
    ("mode", "code", "is_shown"),
    [("on_failure", 1, True), ("on_failure", 0, False), ("always", 0, True)],
)
def test_a_worker_that_was_deleted_before_the_verdict(tenant, submit, shape, mode, code, is_shown):
    run = submit(driver(shape()), workers(shape(), 1), executor_logs=mode)
    wait_until_printed(tenant, spawn(tenant, run.name, "worker", shape(on_term="exit 0")))

    remove(tenant, "worker")
    make_exit(tenant, run.driver, code)
    run.finish()

    expected = {"The last lines of worker": ["[worker] started"]}
    assert groups_of(run.story) == (expected if is_shown else {})


def test_never_reads_no_workers_log(tenant, proxy, log_requests, submit, shape):
    run = submit(driver(shape()), workers(shape(), 1), executor_logs="never", config=proxy.config)

    make_exit(tenant, spawn(tenant, run.name, "worker"), 3)
    run.story.wait_for("worker exited with code 3")
    make_exit(tenant, run.driver, 1)
    run.finish()

    assert groups_of(run.story) == {}
    assert {pod for pod, _ in log_requests} == {run.driver}


def test_few_workers_are_followed_and_the_driver_points_to_the_one_that_matters(
    tenant, proxy, log_requests, submit, shape
):
    lost = "WARN TaskSetManager: Lost task 0.0 in stage 0.0 (TID 0) (10.0.0.1 executor 3): Oops"
    killed = lost.replace("executor 3): Oops", "executor 2): TaskKilled (Stage cancelled)")
    lead = shape(f"({ON_CUE}; echo '{lost}'; echo '{killed}') & {OBEY}")
    run = submit(driver(lead), workers(shape(), 4), config=proxy.config)
    names = [f"exec-{number}" for number in range(4)]
    for number, name in enumerate(names):
        pod = shape() | {"metadata": {"labels": {"spark-exec-id": str(number)}}}
        wait_until_printed(tenant, spawn(tenant, run.name, name, pod))
    wait_for(lambda: followed(log_requests) == {run.driver, "exec-0", "exec-1"})

    tenant.admin.kubectl("exec", "-n", tenant.namespace, run.driver, "--", "touch", "/tmp/go")
    wait_for(lambda: "exec-3" in dict(log_requests))
    assert followed(log_requests) == {run.driver, "exec-0", "exec-1"}
    remove(tenant, *names)
    make_exit(tenant, run.driver, 1)
    run.finish()

    groups = groups_of(run.story)
    assert len(groups) == 3
    title, lines = next(iter(groups.items()))
    assert title.endswith("lines of exec-3, on which a task failed")
    assert lines == ["[worker] started"]


def test_with_no_stream_to_spare_a_log_is_read_when_its_pod_ends(
    tenant, proxy, log_requests, submit, shape, monkeypatch
):
    monkeypatch.setattr(worker_logs, "MOST_STREAMS", 0)
    run = submit(driver(shape()), workers(shape(), 1), executor_logs="always", config=proxy.config)

    make_exit(tenant, spawn(tenant, run.name, "worker"), 0)

    run.story.wait_for("[worker] started")
    assert "worker" not in followed(log_requests)


def test_the_output_of_workers_that_fail_is_bounded(tenant, submit, shape, monkeypatch):
    monkeypatch.setattr(worker_logs, "MOST_FAILED", 2)
    run = submit(driver(shape()), workers(shape(), 3))
    flood = shape("yes line $(seq 100) | head -n 5000; echo the end; exit 1")
    flood["spec"]["containers"][0]["terminationMessagePolicy"] = "FallbackToLogsOnError"
    for name in "abc":
        spawn(tenant, run.name, name, flood)

    run.story.wait_for("The output of more than 2 pods that fail is left out")
    make_exit(tenant, run.driver, 0)
    run.finish()

    groups = groups_of(run.story)
    assert len(groups) == 2
    for *lines, last in groups.values():
        assert last == "[worker] the end"
        assert all(line.startswith("[worker] line 1 2 3") for line in lines)
        assert TAIL_BYTES / 2 < len("".join(lines)) < TAIL_BYTES * 1.1


def test_a_log_that_hangs_holds_up_neither_quota_nor_the_verdict(
    tenant, proxy, submit, shape, monkeypatch
):
    monkeypatch.setattr(worker_logs, "_END_TIMEOUT", 0.5)
    monkeypatch.setattr(log_tail, "_READ_TIMEOUT", 600)

    async def hang(request, forward):
        if request.path.endswith("/worker/log"):
            await asyncio.Future()
        return await forward()

    proxy.interfere = hang
    run = submit(driver(shape()), workers(shape(), 1), config=proxy.config)
    message = "{ yes partition | head -n 600; echo Oops; } >/dev/termination-log; exit 3"
    spawn(tenant, run.name, "worker", shape(message))
    run.story.wait_for("worker exited with code 3")

    make_exit(tenant, run.driver, 0)

    run.wait_until("Finished")
    assert run.finish().result["outcome"] == "succeeded"
    ((heading, *lines, last),) = groups_of(run.story).values()
    assert (heading, last) == ("[worker] Its termination message:", "[worker] Oops")
    assert set(lines) == {"[worker] partition"}


def test_a_runner_that_comes_late_shows_the_pods_that_are_left(tenant, submit, shape):
    run = submit(driver(shape()), workers(shape(), 1), executor_logs="always")
    make_exit(tenant, spawn(tenant, run.name, "worker"), 0)
    run.story.wait_for("INFO ::endgroup::")
    run.story.wait_for("worker exited with code 0")
    run.crash()
    run.story.lines.clear()

    make_exit(tenant, run.driver, 0)
    run.reconcile().finish()

    assert groups_of(run.story) == {"The last lines of worker": ["[worker] started"]}


def test_a_followed_log_outlasts_its_pod_and_is_masked(tenant, proxy, submit, shape):
    following = threading.Event()

    async def refuse_reads(request, forward):
        if request.path.endswith("/worker/log"):
            if request.query.get("follow") != "true":
                return status(404)
            following.set()
        return await forward()

    proxy.interfere = refuse_reads
    data, metadata = {"RUN_SECRET_1": PASSWORD}, {"name": "job-secrets"}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}
    roles = driver(shape()), workers(shape(), 1)
    run = submit(*roles, name="job", attachments=(secret,), config=proxy.config)
    pod = with_password(shape(f"echo using $PASSWORD; {OBEY}"))
    wait_until_printed(tenant, spawn(tenant, run.name, "worker", pod))
    wait_for(following.is_set)

    remove(tenant, "worker")
    make_exit(tenant, run.driver, 1)
    run.finish()

    expected = ["[worker] using ***", "[worker] started"]
    assert groups_of(run.story) == {"The last lines of worker": expected}


def test_a_log_that_is_at_its_limit_gets_fewer_lines(tenant, submit, shape):
    run = submit(driver(shape()), workers(shape(), 1), reconcile=False)

    async def reconcile(cluster):
        cluster.log_rate = RateLimit(10**9)
        cluster.log_rate.reserve(10**9 * 3600)
        return await Runner(cluster, run.ref, run.story).reconcile()

    report = in_background(lambda: run.call(reconcile))
    spawn(tenant, run.name, "worker", shape("yes line $(seq 30) | head -n 150; exit 1"))
    run.story.wait_for("worker exited with code 1")
    make_exit(tenant, run.driver, 0)
    report.result(60)

    (lines,) = groups_of(run.story).values()
    assert 10 < len(lines) < 30
