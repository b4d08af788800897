"""Topology-aware scheduling, on simulated nodes in two racks."""

from collections import Counter
from dataclasses import replace

import pytest

from airflow_provider_kueue import Topology
from airflow_provider_kueue.kueue.roles import Growth
from tests.support.nodes import SimulatedNodes
from tests.support.puppets import driver, spawn, wait_until_running, workers
from tests.support.tenant import is_gated
from tests.support.waiting import wait_for

HOST = "kubernetes.io/hostname"


@pytest.fixture
def racks(tenant):
    """Rack `a` has 2 CPUs and rack `b` has 4, in nodes of two. Maps each node to its rack."""
    nodes = SimulatedNodes(tenant)
    racks = {nodes.add(name, cpu=2, rack=name[0]): name[0] for name in ("a1", "b1", "b2")}
    tenant.create(
        "Topology",
        tenant.unique("racks"),
        spec={"levels": [{"nodeLabel": "rack"}, {"nodeLabel": HOST}]},
    )
    flavor = tenant.create_flavor(
        "racked", topologyName=tenant.unique("racks"), **nodes.flavor_spec
    )
    tenant.set_flavors({flavor: {"cpu": 100, "memory": "10Gi"}})
    yield racks
    nodes.close()


def start_workers(tenant, run, count):
    names = [spawn(tenant, run.name, f"worker-{number}") for number in range(count)]
    wait_until_running(tenant, *names)
    return [tenant.get("Pod", name) for name in names]


def assert_placed_by_kueue(*pods):
    assert all(pod["spec"]["nodeSelector"][HOST] == pod["spec"]["nodeName"] for pod in pods)


def test_required_keeps_a_role_in_one_rack(tenant, submit, shape, racks):
    lead = replace(driver(shape()), topology=Topology(required=HOST))
    run = submit(lead, workers(shape(), 3, topology=Topology(required="rack")))

    pods = start_workers(tenant, run, 3)

    assert [racks[pod["spec"]["nodeName"]] for pod in pods] == ["b"] * 3
    assert_placed_by_kueue(tenant.get("Pod", run.driver), *pods)


def test_required_waits_when_no_rack_has_room(tenant, submit, shape, racks):
    role = workers(shape(), 5, topology=Topology(required="rack"))
    run = submit(driver(shape()), role, timeouts={"inadmissible": 0.001})

    assert "allows to fit only" in run.story.wait_for("Waiting in queue main")
    assert is_gated(tenant.get("Pod", run.driver))


@pytest.mark.parametrize(
    "topology",
    [Topology(preferred="rack"), Topology(unconstrained=True), None],
    ids=["preferred", "unconstrained", "assigned unasked"],
)
def test_other_modes_spread_when_they_must(tenant, submit, shape, racks, topology):
    run = submit(driver(shape()), workers(shape(), 5, topology=topology))

    pods = [*start_workers(tenant, run, 5), tenant.get("Pod", run.driver)]

    assert Counter(racks[pod["spec"]["nodeName"]] for pod in pods) == {"a": 2, "b": 4}
    assert_placed_by_kueue(*pods)


def test_replacements_and_growth_are_placed_too(tenant, submit, shape, racks):
    run = submit(driver(shape()), workers(shape(), 1, growth=Growth(max_count=2)))
    reserved, grown = start_workers(tenant, run, 2)

    tenant.delete("Pod", "worker-0")
    wait_for(lambda: not tenant.get("Pod", "worker-0"))
    wait_until_running(tenant, spawn(tenant, run.name, "replacement"))

    replacement = tenant.get("Pod", "replacement")
    assert replacement["spec"]["nodeName"] == reserved["spec"]["nodeName"]
    assert_placed_by_kueue(grown, replacement)
