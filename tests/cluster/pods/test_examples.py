"""The pod examples, rendered and run as their DAG files have them."""

import runpy

import pytest
from airflow.sdk.definitions._internal.contextmanager import DagContext

from sandbox.state import REPOSITORY
from tests.support.tasks import TaskRun
from tests.support.tenant import is_gated


@pytest.fixture
def example(tenant, monkeypatch):
    def example(name, **params):
        dags = []
        push = DagContext.push
        monkeypatch.setattr(DagContext, "push", lambda dag: (dags.append(dag), push(dag)))
        runpy.run_path(str(REPOSITORY / "example_dags" / f"{name}.py"))
        (task,) = dags[0].tasks
        run = TaskRun(task)
        run.context["params"] = dags[0].params.dump() | {"queue": tenant.queue, **params}
        task.render_template_fields(run.context)
        return run

    return example


def started(result):
    return {role: counts["started"] for role, counts in result["pods"].items()}


def test_single_pod(tenant, example):
    tenant.set_quota(cpu=0)
    task = example("single_pod", image=tenant.images.tiny).start()
    task.story.wait_for("Waiting in queue main")
    assert [is_gated(pod) for pod in tenant.pods()] == [True]

    tenant.set_quota(cpu=1)

    assert task.result()["outcome"] == "succeeded"
    assert task.story.matching("[main] Hello from single_pod")
    tenant.wait_until_clean()


def test_pod_group(tenant, example):
    task = example("pod_group", image=tenant.images.tiny).start()

    assert started(task.result()) == {"collector": 1, "shard": 3}
    assert task.story.matching("[collector] Result: the shards add up to 6")
    tenant.wait_until_clean()


def test_python_driver(tenant, example):
    task = example("python_driver", image=tenant.images.spark).start()

    assert started(task.result()) == {"driver": 1, "mapper": 2, "reducer": 1}
    assert task.story.matching("[driver] Result: the sum of squares up to 1000 is 333833500")
    assert task.story.matching("without the scheduling gate") == []
    assert len({each["metadata"]["uid"] for each in tenant.auditor.states("Workload")}) == 1
    tenant.wait_until_clean()


@pytest.mark.xdist_group("spark")
def test_spark_standalone(tenant, example):
    tenant.set_quota(cpu=2)
    task = example("spark_standalone", image=tenant.images.spark, workers=1).start()
    task.story.wait_for("Waiting in queue main")
    assert [is_gated(pod) for pod in tenant.pods()] == [True] * 3

    tenant.set_quota(cpu=3)

    assert started(task.result()) == {"master": 1, "worker": 1, "job": 1}
    assert task.story.matching("[job] Result: the sum is 500500, added up on worker")
    tenant.wait_until_clean()
