"""How fast a real Airflow serves the pages, with 5,000 waiting runs and with 60,000 stored ones."""

import json
import random
import sqlite3
import time
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from statistics import median

import httpx

from airflow_provider_kueue.kueue.pod_sets import Priority
from airflow_provider_kueue.kueue.workloads import API_VERSIONS
from airflow_provider_kueue.reconcile import manifests
from airflow_provider_kueue.runtime.payloads import USAGE_XCOM
from airflow_provider_kueue.state.plan import Origin
from airflow_provider_kueue.state.policy import Policy
from airflow_provider_kueue.state.record import Record
from airflow_provider_kueue.state.result import ReservedHours
from airflow_provider_kueue.state.run_usage import RunUsage
from benchmarks.results import Figures
from benchmarks.rig import jobs
from benchmarks.rig.site import Site
from benchmarks.rig.triggerer import CONN_ID
from sandbox.airflow import Airflow
from sandbox.waiting import wait_for
from tests.support import puppets
from tests.support.tenant import Tenant

_FEW, _MANY, _STORED = 50, 5000, 60_000
_REQUESTS = 21
_DAG = Path(__file__).parents[1] / "dags/crowd.py"


def measure(site: Site) -> Figures:
    tenant, home = site.tenant(), site.folder()
    tenant.set_quota(cpu=0)
    many, stored = site.scaled(_MANY, least=2 * _FEW), site.scaled(_STORED)
    env = {"BENCH_TASKS": "1", "BENCH_JOB": json.dumps(jobs.spark_arguments())}
    with Airflow(home, _DAG, env=env) as airflow:
        airflow.api.add_kubernetes_connection(CONN_ID, kube_config_path=str(tenant.kubeconfig))
        wait_for("the DAG", lambda: airflow.api.request("GET", "/dags")["total_entries"])
        for component in ("scheduler", "triggerer", "dag-processor"):
            airflow.kill(component)
        token = httpx.get(f"{airflow.url}/auth/token").json()["access_token"]
        headers = {"Authorization": f"Bearer {token}"}
        with httpx.Client(base_url=f"{airflow.url}/kueue", headers=headers, timeout=120) as http:
            figures = {}
            for name, numbers in {"few": range(_FEW), "many": range(_FEW, many)}.items():
                _queue(tenant, numbers)
                shown = f"of {numbers.stop:,}"
                wait_for("the page", lambda shown=shown: _shows(http, shown), timeout=600)  # type: ignore[misc]
                figures[name] = _median_seconds(http, "/", shown)
            figures["many_searched"] = _median_seconds(http, "/?q=job+1&sort=-task", "crowd.job")
            _store(home / "airflow.db", stored)
            figures["usage_first"] = _seconds(http, "/usage?by=label:team", f"{stored:,}")
            figures["usage"] = _median_seconds(http, "/usage?by=label:team", f"{stored:,}")
    # One by one: the API server gives a request for all of them only 34 seconds.
    for workload in tenant.list("Workload"):
        tenant.delete("Workload", workload["metadata"]["name"])
    return {"pages": figures | {"ratio": figures["many"] / figures["few"]}}


def _shows(http: httpx.Client, text: str) -> bool:
    time.sleep(1)
    return text in http.get("/").text


def _seconds(http: httpx.Client, path: str, expected: str) -> float:
    answer = http.get(path).raise_for_status()
    if expected not in answer.text:
        raise RuntimeError(f"{path} does not show {expected!r}")
    return answer.elapsed.total_seconds()


def _median_seconds(http: httpx.Client, path: str, expected: str) -> float:
    return median(_seconds(http, path, expected) for _ in range(_REQUESTS))


def _queue(tenant: Tenant, numbers: range) -> None:
    """Only the Workloads: a page's time doesn't depend on gated pods, once they have been read."""
    template = puppets.run_spec(tenant.namespace, puppets.driver(puppets.template("none")))
    workloads = []
    for number in numbers:
        origin = Origin(dag_id="crowd", task_id="job", run_id="manual", map_index=number)
        spec = replace(template, name=origin.run_name)
        plan, record = (
            manifests.plan_for(spec, Policy(), origin, {}),
            Record(members=manifests.members_of(spec)),
        )
        workloads.append(manifests.workload(spec, plan, record, Priority(), API_VERSIONS[0]))
    jobs.create(tenant, workloads)


def _store(database: Path, count: int) -> None:
    """As a task leaves them: once as an XCom, and once in the state store."""
    draw, now = random.Random(0), time.time()
    written = datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S.%f")
    rows = []
    for number in range(count):
        hours = draw.uniform(1, 50)
        line = RunUsage(
            workload_uid=f"{number:036}",
            ended_at=now - draw.uniform(0, 29 * 86400),
            namespace="spark",
            queue="main",
            dag_id="crowd",
            task_id=f"job_{number % 500}",
            labels={"team": f"team-{number % 20}"},
            outcome="succeeded",
            waits=(draw.uniform(0, 600),),
            reserved=ReservedHours(cpu=hours, memory=4 * hours, gpu=0),
            used_cpu=hours / 2,
            used_memory=hours,
            advice=("The executor is far too large",) * (number % 5 == 0),
        )
        value = json.dumps([line.model_dump(mode="json", exclude_none=True)])
        rows.append((number, line.task_id, f"{USAGE_XCOM}.1", f"run_{number}", value, written))
    with closing(sqlite3.connect(database)) as connection, connection:
        for table, written_at in (("xcom", "timestamp"), ("task_state_store", "updated_at")):
            columns = f"dag_run_id, task_id, key, run_id, value, {written_at}, dag_id, map_index"
            connection.executemany(
                f"INSERT INTO {table} ({columns}) VALUES (?, ?, ?, ?, ?, ?, 'crowd', -1)", rows
            )
