"""However Kueue is set up, a run has one Workload and is charged once."""

import pytest

from tests.support.puppets import driver, make_exit, spawn, workers

exclusive = pytest.mark.exclusive
ONLY_LABELLED_NAMESPACES = {"matchLabels": {"kueue-managed": "true"}}


def assert_charged_once(tenant, submit, shape, queue_name="main"):
    run = submit(driver(shape()), workers(shape(), 1), queue_name=queue_name)
    spawn(tenant, run.name, "worker")
    run.wait_until("PodsReady")
    make_exit(tenant, run.driver, 0)

    assert run.finish().result["outcome"] == "succeeded"
    assert {each["metadata"]["name"] for each in tenant.auditor.states("Workload")} == {run.name}
    tenant.wait_until_clean()


@pytest.mark.parametrize("queue_name", ["main", "default"])
def test_with_a_local_queue_named_default(tenant, submit, shape, queue_name):
    tenant.create_queue("default")

    assert_charged_once(tenant, submit, shape, queue_name)


@exclusive
@pytest.mark.parametrize(
    "settings",
    [
        {"manageJobsWithoutQueueName": True},
        {"integrations": {"frameworks": ["batch/job"]}},
        {
            "manageJobsWithoutQueueName": True,
            "managedJobsNamespaceSelector": ONLY_LABELLED_NAMESPACES,
        },
    ],
    ids=["every job is managed", "no pod integration", "namespace excluded"],
)
def test_with_other_settings(sandbox, tenant, submit, shape, settings):
    with sandbox.kueue_configured(settings):
        assert_charged_once(tenant, submit, shape)
