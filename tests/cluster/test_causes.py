"""The first line of a failure of pods that aren't Spark's, and of a run that loses its node."""

import pytest

from airflow_provider_kueue import KueueApplicationError, KueuePodOperator
from airflow_provider_kueue.state.run import RunWorkload
from airflow_provider_kueue.status.failures import explain_failure
from tests.cluster.test_pod_logs import PASSWORD, deny_reading_secrets
from tests.support.nodes import SimulatedNodes
from tests.support.puppets import driver, wait_until_running
from tests.support.tasks import TaskRun
from tests.support.waiting import wait_for


class NodesToLose(SimulatedNodes):
    def stop_kubelet(self, name):
        self._names.remove(name)


@pytest.fixture
def nodes(tenant):
    nodes = NodesToLose(tenant)
    flavor = tenant.create_flavor("simulated", **nodes.flavor_spec)
    tenant.set_flavors({flavor: {"cpu": 4, "memory": "1Gi"}})
    yield nodes
    nodes.close()
    for pod in tenant.pods():
        tenant.delete("Pod", pod["metadata"]["name"], gracePeriodSeconds=0)


def failure_of(run, **options):
    (report,) = run.reports(timeout=180)
    return run.call(lambda cluster: explain_failure(cluster.api, report, **options))


def with_volume(pod, **empty_dir):
    pod["spec"]["volumes"] = [{"name": "scratch", "emptyDir": empty_dir}]
    pod["spec"]["containers"][0]["volumeMounts"] = [{"name": "scratch", "mountPath": "/scratch"}]
    return pod


@pytest.mark.parametrize(
    ("may_read_secrets", "expected"),
    [(True, "failed with ValueError: refused ***"), (False, "failed with an exception")],
    ids=["masked", "left to Airflow's masks"],
)
def test_a_cause_quotes_the_log_only_if_it_was_masked(tenant, may_read_secrets, expected):
    if not may_read_secrets:
        deny_reading_secrets(tenant)
    code = "import os; raise ValueError('refused ' + os.environ['DB_PASSWORD'])"
    task = TaskRun(
        KueuePodOperator(
            task_id="job",
            queue_name="main",
            image=tenant.images.spark,
            cmds=["python3", "-c", code],
            env_vars={"DB_PASSWORD": PASSWORD},
            container_resources={"requests": {"cpu": "1"}},
        )
    )

    with pytest.raises(KueueApplicationError) as raised:
        task.run()

    headline, verdict, *log = str(raised.value).splitlines()
    assert headline.endswith(f" pod {expected}")
    assert verdict.endswith("exited with code 1 (Error)")
    assert log[-1].startswith("ValueError: refused")
    assert headline in str(task.xcoms)
    assert PASSWORD not in str(task.xcoms)


def test_a_pod_that_is_killed_for_memory(submit, shape):
    pod = shape("text=x; while true; do text=$text$text; done")
    pod["spec"]["containers"][0]["resources"]["limits"] = {"memory": "16Mi"}

    failure = failure_of(submit(driver(pod)))

    assert failure.headline.replace("probably ", "") == (
        "The driver pod was killed for using more than its memory limit. "
        "Raise the memory in its container's resources"
    )
    assert (failure.cause.role, failure.cause.is_lack_of_memory) == ("driver", True)


def test_a_pod_that_fills_its_volume(submit, shape):
    pod = shape("dd if=/dev/zero of=/scratch/file bs=1M count=2 status=none")

    failure = failure_of(submit(driver(with_volume(pod, medium="Memory", sizeLimit="1Mi"))))

    assert failure.headline.startswith("The driver pod probably ran out of disk space. Give it")


@pytest.mark.slow
def test_a_pod_that_the_kubelet_evicts_for_its_use_of_disk(submit, shape):
    pod = shape("dd if=/dev/zero of=/scratch/file bs=1M count=2; sleep 600 & wait")

    failure = failure_of(submit(driver(with_volume(pod, sizeLimit="1Mi"))))

    assert failure.headline.startswith("The driver pod ran out of disk space. Give it")
    assert "was stopped by the cluster (Evicted" in failure.evidence


@pytest.mark.slow
def test_a_node_that_is_deleted(tenant, nodes, submit, shape):
    node, run = nodes.add("spot", cpu=2), submit(driver(shape()))
    wait_until_running(tenant, run.driver)

    nodes.stop_kubelet(node)
    tenant.delete("Node", node)

    assert failure_of(run).headline == (
        "The driver pod lost its node. Give the task retries, or keep it off spot nodes"
    )


def test_a_node_whose_pods_are_deleted_for_a_taint(tenant, nodes, submit, shape):
    node, run = nodes.add("spot", cpu=2), submit(driver(shape()))
    wait_until_running(tenant, run.driver)

    nodes.stop_kubelet(node)
    taint = {"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"}
    tenant.patch("Node", node, spec={"taints": [taint]})
    wait_for(lambda: RunWorkload(run.workload).record.verdict)
    tenant.delete("Pod", run.driver, gracePeriodSeconds=0)

    assert failure_of(run).headline.startswith("The driver pod probably lost its node. Give")
