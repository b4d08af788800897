"""A real job's progress and use, in its log, in `describe` and in Spark's UI."""

import json
import os
import pty
import re
import signal
import subprocess
from pathlib import Path

import httpx
import pytest

from tests.cluster.spark.test_real_jobs import DRIVER, EXECUTOR, task_run
from tests.support.commands import COMMAND, Command, invoke
from tests.support.puppets import driver
from tests.support.waiting import wait_for

pytestmark = pytest.mark.xdist_group("spark")

APPLICATION = Path(__file__).with_name("applications") / "steady.py"


def working_sets(tenant):
    """By role, as the kubelet has them now."""
    node = tenant.pods("driver")[0]["spec"]["nodeName"]
    pods = tenant.admin.request("GET", f"/api/v1/nodes/{node}/proxy/stats/summary")["pods"]
    return {
        each["name"].removeprefix("spark-kubernetes-"): each["memory"]["workingSetBytes"]
        for pod in pods
        if pod["podRef"]["namespace"] == tenant.namespace
        for each in pod.get("containers") or ()
        if "memory" in each
    }


@pytest.mark.parametrize("version", ["spark", pytest.param("spark3", marks=pytest.mark.slow)])
def test_a_job_is_measured_as_it_runs(tenant, version):
    run = task_run(
        tenant,
        image=getattr(tenant.images, version),
        application_code=APPLICATION.read_text(),
        driver=DRIVER,
        executor=EXECUTOR | {"cores": 2, "core_request": "200m", "memory": "6g"},
    ).start()
    assert re.search(
        r"\d of \d stages and \d of \d tasks done", run.story.wait_for("Progress", 200)
    )
    name, progress = run.workload_name, "1 of 2 stages and 3 of 4 tasks done (1 running)"
    wait_for(lambda: progress in invoke("describe", tenant.kubeconfig, name)[1], interval=2)

    with Command("ui", tenant.kubeconfig, name, "--no-browser") as ui:
        url = ui.process.stdout.readline().strip()
        assert "Spark Jobs" in httpx.get(url, follow_redirects=True, timeout=60).text

        def measured():
            described = json.loads(invoke("describe", tenant.kubeconfig, name, "-o", "json")[1])
            return described["measurement"]

        before = measured()
        wait_for(lambda: measured()["at"] > before["at"] + 25, interval=3)
        after = measured()
        tasks, slots = (after[key] - before[key] for key in ("task_seconds", "slot_seconds"))
        assert tasks / slots == pytest.approx(0.5, abs=0.02), "one of two cores has a task"
        kubelet = working_sets(tenant)
        tenant.admin.kubectl(
            "exec", "-n", tenant.namespace, f"{name}-driver", "--", "touch", "/tmp/end"
        )
        result = run.result()
        assert ui.finish()[0] == 0

    print(result, kubelet, tenant.auditor.reserved_hours(name))
    assert result["peak_memory"] == pytest.approx(kubelet, rel=0.2)
    assert 0 < result["cores_busy"] < 1
    replayed = tenant.auditor.reserved_hours(name)
    assert result["reserved_hours"]["cpu"] == pytest.approx(replayed["cpu"], rel=0.02)
    assert run.story.matching("peak executor memory")
    (advice,) = run.xcoms["kueue_history"]["advice"]
    assert advice.startswith("The executor is far too large")
    assert run.story.matching(advice)


@pytest.mark.slow
def test_run_shows_a_bar_on_a_terminal(tenant):
    job = [
        "--master",
        "local[1]",
        "--conf",
        f"spark.kubernetes.container.image={tenant.images.spark}",
    ]
    command = [COMMAND, "run", "--kubeconfig", tenant.kubeconfig, "--queue", "main", "--"]
    screen, terminal = pty.openpty()
    env = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen([*command, *job, APPLICATION], stderr=terminal, env=env) as process:
        os.close(terminal)
        shown = b""
        try:
            while b"3 of 4 tasks done" not in shown:
                shown += os.read(screen, 65536)
        finally:
            process.send_signal(signal.SIGINT)
            with pytest.raises(OSError, match="Input/output error"):  # noqa: PT012
                while os.read(screen, 65536):
                    pass
            os.close(screen)

    assert "━" in shown.decode(errors="replace")
    assert b"[driver]" in shown
    assert b"Progress:" not in shown
    assert process.returncode == 130
    tenant.wait_until_clean()


def test_ui_says_why_there_is_none(tenant, submit, shape):
    tenant.set_quota(cpu=0)
    without, waiting = submit(driver(shape())), submit(driver(shape()), ui_port=4040)

    code, _, errors = invoke("ui", tenant.kubeconfig, without.name)
    assert (code, "serves no Spark UI" in errors) == (2, True)
    code, _, errors = invoke("ui", tenant.kubeconfig, waiting.name)
    assert (code, "is not running. The run is queued" in errors) == (1, True)
