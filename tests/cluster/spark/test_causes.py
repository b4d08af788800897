"""The first line of each kind of real failure of a Spark job."""

import re
import textwrap

import pytest
from airflow.sdk import DAG, task

from airflow_provider_kueue import KueueApplicationError
from tests.cluster.spark import test_steps
from tests.cluster.spark.test_real_jobs import DRIVER, EXAMPLES_JAR, EXECUTOR, task_run
from tests.support.log_groups import groups_of

pytestmark = pytest.mark.xdist_group("spark")

SESSION = (
    "from pyspark.sql import SparkSession, functions\nspark = SparkSession.builder.getOrCreate()\n"
)
FILL_TASK_HEAP = "spark.range(0, 200_000_000, 1, 1).select(functions.collect_list('id')).collect()"
FILL_DRIVER_HEAP = "spark._jvm.java.nio.ByteBuffer.allocate(700 << 20)"
# It is more than the container's limit.
FILL_MEMORY = "len(b'x' * (1500 << 20))"
SHUFFLE = "spark.range(0, 3_000_000, 1, 1).repartition(2).agg(functions.max('id')).show()"
SMALL_DISK = {
    "volumes": [
        {"name": "spark-local-dir-1", "emptyDir": {"medium": "Memory", "sizeLimit": "1Mi"}}
    ],
    "containers": [{"volumeMounts": [{"name": "spark-local-dir-1", "mountPath": "/scratch"}]}],
}
LOCAL = {"spark.master": "local[1]"}
ONE_TRY = {"spark.task.maxFailures": 1}
EXECUTOR_HEAP = (
    "An executor ran out of JVM heap. Raise executor.memory (now 600m), or use more partitions"
)


def in_udf(body):
    function = f"@functions.udf('long')\ndef work(n):\n{textwrap.indent(body, '    ')}\n"
    return function + "spark.range(1, numPartitions=1).select(work('id')).collect()"


def job(tenant, code=None, *, image="spark", conf=ONE_TRY, executor=None, **arguments):
    if code:
        arguments["application_code"] = SESSION + code
    if "spark.master" not in conf:
        arguments["executor"] = EXECUTOR | (executor or {})
    image = getattr(tenant.images, image)
    return task_run(tenant, image=image, driver=DRIVER, conf=conf, **arguments)


def failure_of(run):
    """Its first line, and the rest."""
    with pytest.raises(KueueApplicationError) as raised:
        run.run()
    print(raised.value)
    headline, _, evidence = str(raised.value).partition("\n")
    assert evidence.startswith("The driver pod ")
    assert "\tat " not in evidence
    return headline, evidence


def test_an_exception_in_a_udf_comes_with_what_its_executor_printed(tenant):
    run = job(tenant, in_udf("print('dividing', 'by', n, flush=True)\nreturn 1 // n"))

    headline, evidence = failure_of(run)

    error = "ZeroDivisionError: integer division or modulo by zero"
    assert headline == f"A UDF failed at main.py:6 with {error}"
    assert evidence.endswith(error)
    ((title, lines),) = groups_of(run.story).items()
    assert "-exec-1" in title
    assert "[executor] dividing by 0" in lines


@pytest.mark.parametrize("image", ["spark", pytest.param("spark3", marks=pytest.mark.slow)])
def test_an_executor_that_runs_out_of_heap(tenant, image):
    run = job(tenant, FILL_TASK_HEAP, image=image)

    headline, evidence = failure_of(run)

    assert headline == EXECUTOR_HEAP
    assert "java.lang.OutOfMemoryError: Java heap space" in evidence
    (lines,) = (lines for title, lines in groups_of(run.story).items() if "-exec-1" in title)
    assert "[executor] java.lang.OutOfMemoryError: Java heap space" in lines
    assert not run.story.matching("termination message")


CASES = {
    "an exception on the driver, after an error that it survived": (
        {
            "code": f"import traceback\ntry: {FILL_DRIVER_HEAP}\n"
            "except Exception: traceback.print_exc()\nraise ValueError('no rows')",
            "conf": LOCAL,
        },
        r"The driver failed at main.py:6 with ValueError: no rows$",
    ),
    "an exception in a JVM application": (
        {
            "application": EXAMPLES_JAR,
            "java_class": "sandbox.SumOfSquares",
            "application_args": ["many"],
            "conf": LOCAL,
        },
        r'The driver failed with NumberFormatException: For input string: "many"$',
    ),
    "the driver's heap": (
        {"code": FILL_DRIVER_HEAP, "conf": LOCAL},
        r"The driver ran out of JVM heap. Raise driver.memory \(now 600m\)",
    ),
    "the driver's container": (
        {"code": FILL_MEMORY, "conf": LOCAL},
        r"The driver was killed for using more than its 984m of memory. "
        r"Raise driver.memory_overhead \(now 384m\)",
    ),
    "an executor's container": (
        {"code": FILL_TASK_HEAP, "executor": {"memory_overhead": "16m"}},
        r"An executor was (probably )?killed for using more than its 616m of memory. "
        r"Raise executor.memory_overhead \(now 16m\)",
    ),
    # Under cgroup v2, the kernel kills the whole container.
    "a Python worker": (
        {"code": in_udf(f"return {FILL_MEMORY}")},
        r"(A Python worker on an executor was probably|An executor was( probably)?) killed for "
        r".*memory. Raise executor.memory_overhead \(now 384m\)",
    ),
    "a module on an executor of Spark 3.5": (
        {"code": in_udf("import geocoder"), "image": "spark3"},
        r"An executor can't import the Python module geocoder. Add it to dependencies.py_files",
    ),
    "a class": (
        {"code": "spark.read.parquet('s3a://lake/orders')", "conf": LOCAL},
        r"The driver can't find the class org.apache.hadoop.fs.s3a.S3AFileSystem. "
        r"Add its jar to dependencies.jars",
    ),
    "the main class": (
        {"application": EXAMPLES_JAR, "java_class": "sandbox.Missing", "conf": LOCAL},
        r"The driver can't find the class sandbox.Missing. Check java_class",
    ),
    "a full disk": (
        {"code": SHUFFLE, "executor": {"pod_template": {"spec": SMALL_DISK}}},
        r"An executor ran out of disk space. .* in executor.pod_template$",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize(("arguments", "expected"), CASES.values(), ids=CASES)
def test_the_first_line_names_the_cause(tenant, arguments, expected):
    headline, _ = failure_of(job(tenant, **arguments))

    assert re.match(expected, headline)


@pytest.mark.slow
def test_storage_that_refuses_the_credentials(tenant, s3):
    settings = {
        "endpoint": s3.pod_endpoint,
        "path.style.access": True,
        "access.key": s3.access_key,
        "secret.key": "not-the-key",
    }
    conf = LOCAL | {f"spark.hadoop.fs.s3a.{name}": value for name, value in settings.items()}

    headline, _ = failure_of(
        job(tenant, "spark.range(1).write.parquet('s3a://lake/out')", image="lake", conf=conf)
    )

    assert headline.startswith("The driver was denied access to s3a://lake/out. Check the cred")


@pytest.mark.slow
def test_a_step_that_runs_out_of_heap(tenant):
    @task.kueue_spark(**test_steps.local(tenant))
    def allocate(spark):
        spark._jvm.java.nio.ByteBuffer.allocate(700 << 20)

    with DAG("d"):
        headline, evidence = failure_of(test_steps.task_run(allocate()))

    assert headline.startswith("The driver ran out of JVM heap. Raise driver.memory (now 600m)")
    assert "in allocate" in evidence


@pytest.mark.slow
def test_a_job_that_succeeds_shows_its_executors_output_if_asked(tenant):
    run = job(tenant, in_udf("print('got', n, flush=True)"), executor_logs="always")

    assert run.run()["outcome"] == "succeeded"

    (lines,) = groups_of(run.story).values()
    assert "[executor] got 0" in lines
