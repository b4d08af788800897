from dataclasses import replace

import pytest

from airflow_provider_kueue import Topology
from airflow_provider_kueue.kueue import pod_sets
from airflow_provider_kueue.kueue.pod_sets import Priority
from airflow_provider_kueue.kueue.roles import Growth, SpecError
from tests.support.puppets import driver, run_spec, template, workers

SHAPE = template("image")
SPEC = run_spec("ns", driver(SHAPE))


def with_roles(*roles):
    return {"roles": (*SPEC.roles, *roles)}


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"namespace": "a/../b"}, "namespace: 'a/../b' is not"),
        ({"queue_name": "main,x=y"}, "queue_name: 'main,x=y' is not"),
        ({"priority_class": "High"}, "priority_class: 'High' is not"),
        (
            with_roles(workers(SHAPE, 1, growth=Growth(priority_class="a b"))),
            "priority_class: 'a b'",
        ),
        (with_roles(driver(SHAPE)), "two are named driver"),
        (with_roles(replace(driver(SHAPE), name="A")), "'A' must be lower-case"),
        (with_roles(*(replace(driver(SHAPE), name=f"r{n}") for n in range(18))), "there are 19"),
        (with_roles(workers(SHAPE, 4095)), "4096 pods at most.*comes to 4097"),
        (with_roles(workers(SHAPE, 2, min_count=3)), "make it 1 to 2"),
        (
            with_roles(workers(SHAPE, 1, growth=Growth(), topology=Topology(required="rack"))),
            "Make it preferred",
        ),
    ],
)
def test_what_kueue_would_refuse_is_refused_by_name(changes, complaint):
    with pytest.raises(SpecError, match=complaint):
        pod_sets.check(replace(SPEC, **changes))


def test_a_limit_alone_is_reserved_as_a_request():
    resources = {"limits": {"a.com/gpu": "1", "cpu": "4"}, "requests": {"cpu": "1"}}
    shape = {"spec": {"containers": [{"name": "main", "resources": resources}]}}

    (container,) = pod_sets.pod_set(workers(shape, 1), shape)["template"]["spec"]["containers"]

    assert container["resources"]["requests"] == {"a.com/gpu": "1", "cpu": "1"}


def test_a_priority_class_is_named_in_the_way_of_each_api_version():
    priority = Priority(5, "nightly", of_pods=True)

    assert priority.fields("kueue.x-k8s.io/v1beta2") == {
        "priority": 5,
        "priorityClassRef": {
            "group": "scheduling.k8s.io",
            "kind": "PriorityClass",
            "name": "nightly",
        },
    }
    assert priority.fields("kueue.x-k8s.io/v1beta1") == {
        "priority": 5,
        "priorityClassName": "nightly",
        "priorityClassSource": "scheduling.k8s.io/priorityclass",
    }
