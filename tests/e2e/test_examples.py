"""The provider as a user meets it: discovered by Airflow, and running Spark from an example DAG."""

import json

from tests.e2e.stage import under_airflow, wait_for

pytestmark = under_airflow


def test_an_operator_submits_spark_and_a_sensor_sees_it_through(stage):
    tenant = stage.tenant
    tenant.set_quota(cpu=0)
    run = stage.trigger("spark_sensor", image=tenant.images.spark, queue=tenant.queue)

    assert run.ending("submit") == ("success", 1)
    assert run.xcom("submit")["outcome"] == "submitted"
    run.wait_for_line("wait", "insufficient quota for cpu")

    tenant.set_quota(cpu=2)
    run.wait_for_line("wait", "[driver] ")
    assert run.tasks()["wait"].state == "deferred"

    assert run.ending("wait") == ("success", 1)
    result = run.xcom("wait")
    story = run.story("wait")
    beats = [
        "Waiting in queue main: ",
        f"Admitted by ClusterQueue {tenant.cluster_queue}",
        "1 executor pod(s) running, 1 reserved",
        f"[driver] Result: the sum is 500500, added up on {result['workload']}-1-exec-1",
        "Succeeded (",
    ]
    assert [story.count(beat) for beat in beats] == [1] * len(beats)
    assert sorted(beats, key=story.index) == beats
    assert result["workload"] == run.xcom("submit")["workload"]
    assert (result["outcome"], result["exit_code"], result["attempts"]) == ("succeeded", 0, 1)
    assert result["flavors"] == {"driver": [tenant.flavor], "executor": [tenant.flavor]}
    assert result["pods"]["executor"] == {"reserved": 1, "started": 1, "lost": 0}

    wait_for(lambda: run.state() == "success")
    assert run.xcom("report").startswith(f"{result['application_id']} waited ")
    tenant.wait_until_clean()


def test_airflow_lists_the_provider(airflow):
    output = airflow.cli("providers", "list", "--output", "json")

    providers = json.loads(output.splitlines()[-1])

    assert "airflow-provider-kueue" in [each["package_name"] for each in providers]
