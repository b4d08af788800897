from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kubernetes.utils import parse_quantity as official

from airflow_provider_kueue.kube.quantities import describe_requests, parse_quantity, pod_requests

SUFFIXES = ["", "m", "k", "M", "G", "T", "Ki", "Mi", "Gi", "Ti", "e3", "E2"]


@given(st.integers(0, 10**6), st.sampled_from(SUFFIXES))
def test_quantities_agree_with_the_official_client(number, suffix):
    assert parse_quantity(f"{number}{suffix}") == official(f"{number}{suffix}")


@pytest.mark.parametrize(
    ("text", "amount"), [("0.5", "0.5"), (2, "2"), ("1.5Gi", "1610612736"), ("100u", "0.001")]
)
def test_fractions_round_up_to_thousandths(text, amount):
    assert parse_quantity(text) == Decimal(amount)


@pytest.mark.parametrize("text", ["", "4g", "4gb", "-1", "1 Gi", "1e999", "٣", "1\n"])
def test_what_is_not_a_quantity_is_refused(text):
    with pytest.raises(ValueError, match="not a Kubernetes quantity"):
        parse_quantity(text)


def cpu(amount, kind="requests", **fields):
    return {"resources": {kind: {"cpu": amount}}, **fields}


def sidecar(amount):
    return cpu(amount, restartPolicy="Always")


@pytest.mark.parametrize(
    ("spec", "total"),
    [
        pytest.param({"containers": [cpu(1), cpu(2)]}, 3, id="containers add up"),
        pytest.param({"containers": [cpu(2, "limits")]}, 2, id="a limit stands in"),
        pytest.param(
            {"containers": [cpu(1)], "initContainers": [cpu(4), cpu(3)]},
            4,
            id="the largest init container",
        ),
        pytest.param(
            {"containers": [cpu(1)], "initContainers": [sidecar(2)]}, 3, id="a native sidecar stays"
        ),
        pytest.param(
            {"containers": [cpu(1)], "initContainers": [sidecar(2), cpu(4)]},
            6,
            id="init beside a sidecar",
        ),
        pytest.param(
            {"containers": [cpu(1)], "initContainers": [cpu(4), sidecar(2)]},
            4,
            id="init before a sidecar",
        ),
        pytest.param({"containers": [cpu(1)], **cpu(5)}, 5, id="the pod's own request wins"),
        pytest.param({"containers": [cpu(1)], "overhead": {"cpu": "1"}}, 2, id="overhead"),
    ],
)
def test_a_pod_requests_what_the_scheduler_counts(spec, total):
    assert pod_requests(spec) == {"cpu": total}


def test_requests_read_as_people_write_them():
    requests = {
        "memory": parse_quantity("2048Mi"),
        "cpu": parse_quantity("1500m"),
        "a.com/gpu": Decimal(10),
    }

    assert describe_requests(requests) == "10 a.com/gpu, 1.5 cpu, 2Gi memory"
