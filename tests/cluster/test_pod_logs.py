"""What a pod prints: how much of it reaches the task's log, and what is masked there."""

import asyncio
import json
import re
import subprocess
import threading

import pytest

from airflow_provider_kueue import KueueApplicationError, KueuePodOperator
from tests.support.admin import path_of
from tests.support.commands import COMMAND, invoke
from tests.support.puppets import OBEY, driver, make_exit, spawn, workers
from tests.support.tasks import TaskRun
from tests.support.waiting import TIMEOUT, wait_for

PASSWORD = "correct-horse"
FROM_SECRET = {"secretKeyRef": {"name": "job-secrets", "key": "RUN_SECRET_1"}}


def task_of(tenant, script, **variables):
    command = ["sh", "-c", script]
    return TaskRun(
        KueuePodOperator(
            task_id="job",
            queue_name="main",
            image=tenant.images.tiny,
            cmds=command,
            env_vars=variables,
            container_resources={"requests": {"cpu": "1"}},
        )
    )


def with_password(pod):
    pod["spec"]["containers"][0]["env"] = [{"name": "PASSWORD", "valueFrom": FROM_SECRET}]
    return pod


def submit_with_secret(submit, shape, **more):
    """The driver prints the password, and so does a worker in its termination message."""
    data = {"RUN_SECRET_1": PASSWORD, **more}
    metadata = {"name": "job-secrets"}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}
    pod = with_password(shape(f"echo using $PASSWORD in production; {OBEY}"))
    run = submit(driver(pod), workers(shape(), 1), name="job", attachments=(secret,))
    failing = with_password(shape("echo refused $PASSWORD >/dev/termination-log; exit 1"))
    spawn(run.tenant, run.name, "worker", failing)
    return run


def deny_reading_secrets(tenant):
    """As the roles of the first release do."""
    rules = tenant.get("Role", "airflow-kueue")["rules"]
    kept = [it for it in rules if (it["resources"], it["verbs"]) != (["secrets"], ["get"])]
    tenant.patch("Role", "airflow-kueue", rules=kept)


def lines_of(story):
    return [
        line.partition("] ")[2] for line in str(story).splitlines() if re.search(r"\[\w+] ", line)
    ]


def test_a_deferred_tasks_log_and_its_failure_are_masked(tenant):
    script = "echo using $DB_PASSWORD in $STAGE; exit 3"
    task = task_of(tenant, script, DB_PASSWORD=PASSWORD, STAGE="production")

    with pytest.raises(KueueApplicationError, match=r"\nusing \*\*\* in production"):
        task.run()

    assert lines_of(task.story) == ["using *** in production"]
    assert PASSWORD not in f"{task.story} {task.triggers} {task.xcoms}"


@pytest.mark.parametrize(
    "more",
    [{"masks.json": json.dumps([PASSWORD]), "RUN_SECRET_2": "production"}, {}],
    ids=["listed", "format 1"],
)
def test_the_log_and_termination_messages_are_masked(tenant, submit, shape, more):
    run = submit_with_secret(submit, shape, **more)

    assert run.story.wait_for("refused").endswith("refused ***")
    assert run.story.wait_for("[driver] using").endswith("using *** in production")
    assert PASSWORD not in f"{run.story} {run.workload}"


def test_under_old_roles_only_the_output_of_pods_with_a_secret_is_left_out(tenant, submit, shape):
    deny_reading_secrets(tenant)
    plain = submit(driver(shape()))
    run = submit_with_secret(submit, shape)

    plain.story.wait_for("[driver] started")
    run.story.wait_for("The output of worker is left out")
    assert "deploy/rbac.yaml" in run.story.wait_for("The log of job-driver is left out")
    make_exit(tenant, run.driver, 0)
    assert run.finish().result["outcome"] == "succeeded"
    assert PASSWORD not in str(run.story)


def test_a_flood_of_lines_is_cut_to_its_start_and_its_end(tenant):
    task = task_of(tenant, "seq 200000")

    assert task.run()["outcome"] == "succeeded"

    numbers = list(map(int, lines_of(task.story)))
    assert numbers == sorted(set(numbers))
    assert numbers[-300:] == list(range(199_701, 200_001))
    assert len(numbers) < 50_000
    assert task.story.matching("Left out")


def test_a_huge_line_is_shortened_and_hides_nothing_after_it(tenant):
    script = "head -c 9000000 /dev/zero | tr '\\0' x; echo; echo the real cause; exit 1"
    task = task_of(tenant, script)

    with pytest.raises(KueueApplicationError, match=r":\nthe real cause$"):
        task.run()

    assert lines_of(task.story)[-1] == "the real cause"
    assert "bytes left out]" in str(task.story)
    assert len(str(task.story)) < 50_000


def test_lines_that_the_kubelet_rotates_away_unread_are_reported(tenant, proxy, submit, shape):
    on_cue = "until [ -e /tmp/go ]; do usleep 50000; done; yes $(seq 200) | head -c 11000000"
    script = f"echo before; {on_cue}; while true; do echo after; sleep 1; done"
    run = submit(driver(shape(script)), config=proxy.config)
    run.story.wait_for("[driver] before")
    held, rotated = threading.Event(), threading.Event()

    async def hold_the_log(request, forward):
        if request.path.endswith("/log"):
            held.set()
            await asyncio.to_thread(rotated.wait, TIMEOUT)
        return await forward()

    proxy.interfere = hold_the_log
    proxy.cut_streams()
    wait_for(held.is_set)
    tenant.admin.kubectl("exec", "-n", tenant.namespace, run.driver, "--", "touch", "/tmp/go")
    log = path_of("Pod", tenant.namespace, run.driver) + "/log?limitBytes=10"
    wait_for(lambda: tenant.admin.http.get(log).text.startswith("after"), interval=0.5)
    rotated.set()

    assert "may be missing" in run.story.wait_for("The kubelet rotated the log")
    run.story.wait_for("[driver] after")


def test_the_logs_command_prints_everything(tenant, submit, shape):
    run = submit(driver(shape("seq 30000; head -c 100000 /dev/zero | tr '\\0' x")))
    run.reports()

    code, output, _ = invoke("logs", tenant.kubeconfig, run.name)

    lines = output.splitlines()
    assert (code, lines[:30_000]) == (0, [str(number + 1) for number in range(30_000)])
    assert "".join(lines[30_000:]) == "x" * 100_000


def test_the_logs_command_exits_when_its_reader_does(tenant, submit, shape):
    run = submit(driver(shape("while true; do echo more; usleep 100000; done")))
    command = [COMMAND, "logs", "--kubeconfig", tenant.kubeconfig, "-f", run.name]

    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"more\n"
            process.stdout.close()
            wait_for(lambda: process.poll() is not None, timeout=20)
        finally:
            process.kill()
        assert b"Traceback" not in process.stderr.read()
