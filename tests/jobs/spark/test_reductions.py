"""What `autosize` and measuring change in a job's translation."""

import pytest

from airflow_provider_kueue.kueue.roles import Memory, Reduction
from airflow_provider_kueue.state.job_hash import fingerprint, job_hash
from airflow_provider_kueue.state.policy import Policy
from tests.jobs.spark.jobs import translated

DECLARED = Memory(heap=4096, overhead=1024)
EXECUTOR = {"memory": "4g", "memory_overhead": "1g"}


def reduced(heap, overhead, **arguments):
    reduction = Reduction(declared=DECLARED, reserved=Memory(heap=heap, overhead=overhead))
    return translated(reductions={"executor": reduction}, **{"executor": EXECUTOR} | arguments)


def size(run):
    return (
        run.conf["spark.executor.memory"],
        run.conf["spark.executor.memoryOverhead"],
        run.container("executor")["resources"]["limits"]["memory"],
    )


@pytest.mark.parametrize(
    ("run", "expected"),
    [
        (reduced(1024, 512), ("1024m", "512m", "1536Mi")),
        (reduced(9000, 512), ("4096m", "512m", "4608Mi")),
        (reduced(1024, 512, executor=EXECUTOR | {"memory": "8g"}), ("8192m", "1024m", "9216Mi")),
        (
            reduced(1024, 512, conf={"spark.executor.extraJavaOptions": "-Xmn2g"}),
            ("4096m", "512m", "4608Mi"),
        ),
    ],
)
def test_spark_and_the_reservation_get_the_same_size(run, expected):
    assert size(run) == expected
    requests = run.roles["executor"].template["spec"]["containers"][0]["resources"]["requests"]
    assert requests["memory"] == expected[-1]


def test_a_retry_takes_a_reduced_run_for_the_same_job():
    small, whole = reduced(1024, 512), translated(executor=EXECUTOR)

    assert small.roles["executor"].declared_memory == whole.roles["executor"].memory == DECLARED
    assert whole.roles["executor"].declared_memory is small.roles["driver"].declared_memory is None
    for hashed in (job_hash, fingerprint):
        assert hashed(small.spec, Policy()) == hashed(whole.spec, Policy())


@pytest.mark.parametrize(
    ("conf", "port", "measures"),
    [
        ({}, 4040, "true"),
        ({"spark.ui.port": 4045}, 4045, "true"),
        ({"spark.executor.processTreeMetrics.enabled": False}, 4040, "false"),
        ({"spark.ui.port": 0}, None, None),
        ({"spark.ui.enabled": False}, None, None),
        ({"spark.ui.enabled": " FALSE"}, None, None),
    ],
)
def test_spark_measures_memory_where_we_can_read_it(conf, port, measures):
    run = translated(conf=conf)

    assert run.spec.ui_port == port
    assert run.conf.get("spark.executor.processTreeMetrics.enabled") == measures
