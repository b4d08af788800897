"""Airflow's real triggerer holding 500 of our tasks, and whose lines end up in whose log."""

import json
import re
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import psutil

from airflow_provider_kueue.state.run import RunWorkload
from benchmarks.measures.queueing import plugged
from benchmarks.measures.scale import MIB
from benchmarks.results import Figures
from benchmarks.rig import jobs
from benchmarks.rig.site import RequestCounter, Site
from benchmarks.rig.triggerer import CONN_ID
from sandbox.airflow import Airflow, DagRun
from sandbox.errors import SandboxError
from sandbox.waiting import wait_for

_TASKS = 500
_IDLE_SECONDS = 10
_DAG = Path(__file__).parents[1] / "dags/crowd.py"
_WORKLOAD = re.compile(r"job-crowd-\w+")
_WAITING, _DELETED = "Waiting in queue", "WorkloadDeleted"
# Tasks are forked from the scheduler. What it has imported, 500 of them need not.
_PRELOAD = """
import sys
if "scheduler" in sys.argv:
    import kubernetes.config
    import airflow_provider_kueue.operators.spark, airflow_provider_kueue.runtime.worker
    import airflow_provider_kueue.jobs.command_line
"""


def measure(site: Site) -> Figures:
    tenant, home, count = site.tenant(), site.folder(), site.scaled(_TASKS)
    requests = RequestCounter(tenant)
    (home / "plugins").mkdir()
    (home / "plugins/preload.py").write_text(_PRELOAD)
    env = {"BENCH_TASKS": str(count), "BENCH_JOB": json.dumps(jobs.spark_arguments())}
    config = {"core.parallelism": 6, "workers.min_heartbeat_interval": 30}

    def all_say(text: str) -> bool:
        time.sleep(1)  # Reading every log is not cheap.
        airflow.check()
        return sum(text in log for log in _trigger_logs(home).values()) == count

    with plugged(tenant, cpu=2), Airflow(home, _DAG, config=config, env=env) as airflow:
        airflow.api.add_kubernetes_connection(CONN_ID, kube_config_path=str(tenant.kubeconfig))
        run, started = airflow.api.trigger("crowd"), time.monotonic()
        wait_for("every task to wait", lambda: all_say(_WAITING), timeout=1800)
        took = time.monotonic() - started
        deferred = sum(task.state == "deferred" for task in run.tasks().values())
        airflow.kill("scheduler")  # The tasks need not resume.
        processes = airflow.components["triggerer"].processes()
        cpu_before, requests_before = _cpu_seconds(processes), requests.read()
        time.sleep(_IDLE_SECONDS)
        idle = {
            "idle_cpu_seconds_a_minute": (_cpu_seconds(processes) - cpu_before)
            * 60
            / _IDLE_SECONDS,
            "idle_requests_seen": requests.read() - requests_before,
            "memory_mib": sum(each.memory_full_info().pss for each in processes) / MIB,
        }
        # The news of each deletion comes through the shared watch, and names the Workload.
        workloads = [RunWorkload(each) for each in tenant.list("Workload", "airflow-kueue/run")]
        for workload in workloads:
            tenant.delete("Workload", workload.name)
        try:
            wait_for("every task to end", lambda: all_say(_DELETED))
        except SandboxError as error:
            raise RuntimeError(f"{error}: {_missing_verdicts(home, airflow, run)}") from None
        warnings = airflow.components["triggerer"].log.read_text()
    logs = _trigger_logs(home)
    own = {each.plan.origin.map_index: each.name for each in workloads if each.plan.origin}
    return {
        "airflow": {
            "tasks": count,
            "deferred_at_once": deferred,
            "logs_with_only_their_own_lines": sum(is_own(logs[at], own[at]) for at in logs),
            "seconds_to_defer_all": took,
            "blocked_loop_warnings": list(
                map(float, re.findall(r"blocked for ([\d.]+)", warnings))
            ),
            **idle,
        }
    }


def is_own(log: str, workload: str) -> bool:
    """It names no other Workload, and repeats neither its reason for waiting nor its verdict."""
    events = [json.loads(line)["event"] for line in log.splitlines()]
    ours = [each for each in events if _WAITING in each or _DELETED in each]
    return len(set(ours)) == len(ours) and set(_WORKLOAD.findall(log)) == {workload}


def _missing_verdicts(home: Path, airflow: Airflow, run: DagRun) -> str:
    """Tells a trigger that never fired from one whose last line Airflow logged elsewhere."""
    missing = sum(_DELETED not in log for log in _trigger_logs(home).values())
    elsewhere = airflow.components["triggerer"].log.read_text().count(f"Failed ({_DELETED}")
    states = dict(Counter(task.state for task in run.tasks().values()))
    return f"{missing} logs lack it, the triggerer's own has {elsewhere}; the tasks are {states}"


def _trigger_logs(home: Path) -> dict[int, str]:
    """By map index."""
    paths = home.glob("logs/dag_id=crowd/*/*/map_index=*/*.trigger.*")
    return {int(path.parent.name.partition("=")[2]): path.read_text() for path in paths}


def _cpu_seconds(processes: Sequence[psutil.Process]) -> float:
    return sum(sum(each.cpu_times()[:2]) for each in processes)
