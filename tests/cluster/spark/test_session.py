"""Steps in a real Spark Connect session. Each test starts one, and so checks several things."""

import base64
import json
import subprocess
import sys
from datetime import date

import pytest
from airflow.sdk import DAG, task

from airflow_provider_kueue import (
    KueueApplicationError,
    KueueInfrastructureError,
    KueueSparkSession,
    KueueSparkSqlOperator,
)
from sandbox.state import REPOSITORY
from tests.cluster.spark.test_real_jobs import AWKWARD, DRIVER, EXECUTOR
from tests.support import puppets
from tests.support.groups import GroupRun
from tests.support.tenant import is_running
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("spark"), pytest.mark.timeout(900)]

SLEEP = "SELECT reflect('java.lang.Thread', 'sleep', id + 600000) FROM range(1)"
EVERY_TYPE = """
SELECT :text AS text, :day AS day, TIMESTAMP '2026-01-31 12:00:00.000001Z' AS moment, NULL AS `a.b`,
  12.30 AS price, 0.12345678901234567891 AS exact, double('NaN') AS nan, X'00FF' AS raw,
  map('k', array(named_struct('n', 1))) AS nested
"""
OTHER_CLIENT = """
import sys
from pyspark.sql import SparkSession
for url in sys.argv[1:]:
    try:
        print(SparkSession.builder.remote(url).create().sql("SELECT 6 * 7").first()[0])
    except Exception as error:
        print("refused" if "UNAUTHENTICATED" in str(error) else error)
"""


def session_of(tenant, **arguments):
    job = {"queue_name": tenant.queue, "image": tenant.images.spark, "executor": EXECUTOR}
    return KueueSparkSession("spark", dag=DAG("d"), **job | {"driver": DRIVER} | arguments)


def sql(session, text, **arguments):
    task_id = f"step_{len(session.dag.tasks)}"
    with session:
        return KueueSparkSqlOperator(
            task_id=task_id, sql=text, session=session, dag=session.dag, **arguments
        )


def spark_jobs(tenant, group, status):
    ui = f"/api/v1/namespaces/{tenant.namespace}/pods/{group.name}-driver:4040/proxy/api/v1"
    [application] = tenant.admin.request("GET", f"{ui}/applications")
    return tenant.admin.request("GET", f"{ui}/applications/{application['id']}/jobs", status=status)


def inside(sandbox, *arguments):
    command = [*sandbox.enter(), sys.executable, *arguments]
    done = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_steps_share_the_catalog_and_a_token_keeps_others_out(tenant, sandbox, tmp_path):
    dynamic = {"enabled": True, "minExecutors": 0, "maxExecutors": 1}
    conf = {f"spark.dynamicAllocation.{key}": value for key, value in dynamic.items()}
    session = session_of(tenant, conf=conf, executor=EXECUTOR | {"instances": None})
    group = GroupRun(session).submit()
    assert tenant.get("Workload", group.name)["spec"]["active"] is False
    clients = group.track().wait_until_ready()

    script = "CREATE VIEW kept AS SELECT 1 AS n; CREATE TEMP VIEW own AS SELECT 2; SET my.key=1"
    group.run(sql(session, script))
    assert group.run(sql(session, "SELECT n FROM kept")) == [{"n": 1}]
    assert group.run(sql(session, "SET my.key"))[0]["value"] == "<undefined>"
    with pytest.raises(KueueApplicationError, match=r"^Spark .* statement 2 of 2 .*TABLE_OR_VIEW"):
        group.run(sql(session, ["SELECT 1", "SELECT * FROM own"]))

    values = {"text": AWKWARD + "'; DROP VIEW kept; --", "day": date(2026, 1, 31)}
    zone = {"spark.sql.session.timeZone": "Asia/Tokyo"}
    assert group.run(sql(session, EVERY_TYPE, parameters=values, conf=zone)) == [
        {
            "text": values["text"],
            "day": "2026-01-31",
            "moment": "2026-01-31T21:00:00.000001+09:00",
            "a.b": None,
            "price": 12.3,
            "exact": "0.12345678901234567891",
            "nan": "NaN",
            "raw": "AP8=",
            "nested": {"k": [{"n": 1}]},
        }
    ]
    many = group.start(sql(session, "SELECT id FROM range(9) ORDER BY id DESC", max_rows=2))
    assert many.result() == [{"id": 8}, {"id": 7}]
    assert many.story.matching("WARNING Only the first 2 rows")
    assert len(tenant.list("Workload")) == 2, "the executor has quota of its own"
    block = "BEGIN DECLARE n = 0; WHILE n < 3 DO SET n = n + 1; END WHILE; SELECT n; END;"
    assert group.run(sql(session, block)) == [{"n": 3}]

    with session.dag, session:

        @task.kueue_spark(session=session)
        def wide(spark):
            return spark.range(300_000).selectExpr("sha2(string(id), 256)").collect()[-1][0][:8]

        step = wide()
    assert len(group.run(step)) == 8

    sleeper = group.start(sql(session, SLEEP))
    wait_for(lambda: spark_jobs(tenant, group, "running"))
    sleeper.task.on_kill()
    with pytest.raises(KueueInfrastructureError, match="its Spark jobs cancelled"):
        sleeper.result()
    wait_for(lambda: not spark_jobs(tenant, group, "running"))

    killed_early = group.task(sql(session, "DROP VIEW kept"))
    killed_early.task.on_kill()
    with pytest.raises(KueueInfrastructureError, match="The task was stopped"):
        killed_early.run()
    assert group.run(sql(session, "SELECT n FROM kept")) == [{"n": 1}]

    secret = tenant.get("Secret", clients["token_secret"])
    token = base64.b64decode(secret["data"]["connect-token"]).decode()
    assert clients["address"] == f"sc://{group.name}-connect.{tenant.namespace}.svc:15002"
    server = f"sc://{tenant.get('Pod', f'{group.name}-driver')['status']['podIP']}:15002"
    urls = [server, *(f"{server}/;authorization=Bearer%20{each}" for each in ("wrong", token))]
    (client := tmp_path / "client.py").write_text(OTHER_CLIENT)
    assert inside(sandbox, client, *urls) == ["refused", "refused", "42"]
    stored = json.dumps(group.runs["spark.submit"].xcoms["kueue_run"])
    kubeconfig = sandbox.inside_kubeconfig
    assert inside(sandbox, "-m", "tests.support.direct_step", kubeconfig, stored)[-1] == "42"

    public = [tenant.list("ConfigMap"), *map(tenant.auditor.states, ("Pod", "Workload"))]
    assert group.stop()["reason"] == "Stopped"
    public += [(str(run.story), run.xcoms, run.triggers) for run in group.runs.values()]
    assert token not in repr(public)
    tenant.wait_until_clean()


def test_an_eviction_fails_the_step_in_flight_and_the_next_waits(tenant, submit, shape):
    tenant.set_quota(cpu=1)
    session = session_of(tenant, idle_timeout=15)
    group = GroupRun(session).submit().track()
    in_flight = group.start(sql(session, SLEEP))
    wait_for(lambda: in_flight.triggers and not in_flight.deferred, timeout=300)
    wait_for(lambda: spark_jobs(tenant, group, "running"))

    def marks():
        states = tenant.auditor.states("Workload")
        return {it["metadata"]["annotations"].get("airflow-kueue/last-used") for it in states}

    wait_for(lambda: len(marks()) > 7)  # The step has outlasted the idle timeout.
    urgent = submit(puppets.driver(shape()), priority_class=tenant.create_priority("high", 100))
    with pytest.raises(KueueInfrastructureError, match=r"cut short: .* was evicted"):
        in_flight.result()

    later = group.start(sql(session, "SELECT count(*) AS n FROM range(5)"))
    wait_for(lambda: later.deferred and is_running(tenant.get("Pod", urgent.driver)))
    puppets.make_exit(tenant, urgent.driver, 0)
    urgent.finish()
    assert later.result(400) == [{"n": 5}]

    result = group.tracking.result()
    assert (result["reason"], result["attempts"]) == ("IdleTimeout", 2)
    tenant.wait_until_clean()
    with pytest.raises(KueueInfrastructureError, match=r"idle_timeout \(15s\). Clear this task"):
        group.run(sql(session, "SELECT 1"))
