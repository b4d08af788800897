"""The rules that name a failure's cause."""

import time

import pytest

from airflow_provider_kueue.history.causes import Run, find_cause, find_step_cause
from airflow_provider_kueue.history.last_error import LogLine
from airflow_provider_kueue.kueue.roles import Memory
from airflow_provider_kueue.state.record import Verdict
from airflow_provider_kueue.state.report import RoleSummary
from tests.history import logs
from tests.history.logs import lost_executor, lost_task, py4j, python, udf

MEMORY = {"driver": Memory(heap=1024, overhead=400), "executor": Memory(heap=600, overhead=384)}
POD = Run(is_spark=False, main_role="worker", may_quote=True)
MEANWHILE = "\n\nDuring handling of the above exception, another exception occurred:\n\n"
CAUSED = "\n\nThe above exception was the direct cause of the following exception:\n\n"
RAISED = "raise ValueError(text)"


def spark(*, may_quote=True, **failures):
    roles = [
        RoleSummary.model_construct(name=name, memory=memory, failures=failures)
        for name, memory in MEMORY.items()
    ]
    return Run(roles=roles, is_spark=True, may_quote=may_quote)


def exit_of(code=1, reason="Error"):
    message = f"The driver pod p exited with code {code} ({reason})"
    return Verdict(fault="application", reason=reason, message=message, exit_code=code, pod="p")


def cause_of(log, run=None, verdict=None):
    run = run or spark()
    lines = f"{log}\n{logs.SHUTDOWN if run.is_spark else ''}".splitlines()
    return find_cause(run, verdict or exit_of(), [LogLine(line) for line in lines])[0]


# Those marked "as documented" were not produced on the sandbox.
OF_MEMORY = {
    "the driver's heap": (py4j(logs.HEAP), "HeapExhausted", "driver.memory (now 1024m)"),
    "an executor's heap": (lost_task(logs.HEAP), "HeapExhausted", "executor.memory (now 600m)"),
    "local mode": (lost_task(logs.HEAP, "driver"), "HeapExhausted", "driver.memory (now"),
    "results": (py4j(logs.RESULTS), "HeapExhausted", "driver.memory (now"),
    "direct memory": (py4j(logs.DIRECT_MEMORY), "DirectMemoryExhausted", "driver.memory (now"),
    "Python": (python("MemoryError"), "PythonMemoryError", "driver.memory_overhead (now 400m)"),
    "Python in a UDF": (udf("MemoryError"), "PythonMemoryError", "executor.memory_overhead"),
    "a worker": (lost_task(logs.WORKER_CRASH), "PythonWorkerKilled", "executor.memory_overhead"),
    "a container": (lost_executor(logs.OOM_KILLED), "OOMKilled", "executor.memory_overhead"),
    "raised from": (
        py4j(logs.HEAP) + CAUSED + python("RuntimeError: the load failed"),
        *("HeapExhausted", "driver.memory (now"),
    ),
    "GC overhead, as documented": (
        lost_task("java.lang.OutOfMemoryError: GC overhead limit exceeded"),
        *("HeapExhausted", "executor.memory (now"),
    ),
    "execution memory, as documented": (
        lost_task("org.apache.spark.memory.SparkOutOfMemoryError: [UNABLE_TO_ACQUIRE_MEMORY]"),
        *("ExecutionMemoryExhausted", "executor.memory (now"),
    ),
    "another thread, as documented": (
        f'Exception in thread "serve-DataFrame" {logs.HEAP}\n'
        + python("py4j.protocol.Py4JNetworkError: Answer from Java side is empty"),
        *("HeapExhausted", "driver.memory (now"),
    ),
}


@pytest.mark.parametrize(("log", "kind", "setting"), OF_MEMORY.values(), ids=OF_MEMORY)
def test_a_lack_of_memory_names_its_role_and_its_setting(log, kind, setting):
    cause = cause_of(log)

    assert (cause.kind, cause.role) == (kind, setting.partition(".")[0])
    assert cause.is_lack_of_memory
    assert f"Raise {setting}" in cause.text


OTHERS = {
    "the driver": (python("KeyError: 'a'"), "The driver failed at main.py:3 with KeyError: 'a'"),
    "a UDF": (udf("KeyError: 0"), "A UDF failed at main.py:6 with KeyError: 0"),
    "a UDF in 3.5": (logs.udf_of_spark_3("KeyError: 0"), "A UDF failed at main.py:5 with KeyE"),
    "an RDD's function": (logs.RDD, "A UDF failed at main.py:4 with KeyError: 0"),
    "a query": (logs.ANALYSIS, "The driver failed at main.py:3 with AnalysisException: [UNRES"),
    "Java": (logs.JAVA, 'The driver failed with NumberFormatException: For input "many"'),
    "the root cause": (
        py4j("org.apache.spark.SparkException: Failed", "java.io.IOException: Gone"),
        "The driver failed at main.py:3 with IOException: Gone",
    ),
    "a message of two lines": (
        python("ValueError: no rows\nin January", RAISED),
        "The driver probably failed at main.py:3 with ValueError: no rows",
    ),
    "a module": (
        logs.udf_of_spark_3("ModuleNotFoundError: No module named 'geo'"),
        "An executor can't import the Python module geo. Add it to dependencies.py_files",
    ),
    "a class": (
        py4j(f"java.lang.RuntimeException: {logs.NO_S3A}", logs.NO_S3A),
        "The driver can't find the class org.apache.hadoop.fs.s3a.S3AFileSystem. Add its jar",
    ),
    "a class through Py4J": (
        python("TypeError: 'JavaPackage' object is not callable"),
        "The driver probably can't find a class.",
    ),
    "a data source": (py4j(logs.NO_SOURCE), "The driver can't find the data source nope. Check"),
    "S3": (py4j(logs.S3_DENIED), "The driver was denied access to s3a://lake/denied. Check"),
    "a folder": (lost_task(logs.MKDIRS), "An executor was probably denied access to /usr/denied/"),
    "a spill with no room": (lost_task(logs.SPILL), "An executor ran out of disk space."),
    "a GPU's memory": (
        python("torch.OutOfMemoryError: CUDA out of memory"),
        "The driver failed at main.py:3 with OutOfMemoryError: CUDA",
    ),
    "after one that was survived": (
        py4j(logs.HEAP) + "\n" + python("KeyError: 1"),
        "The driver failed at main.py:3 with KeyError: 1",
    ),
    "while handling another": (
        py4j(logs.HEAP) + MEANWHILE + python("KeyError: 1"),
        "The driver failed at main.py:3 with KeyError: 1",
    ),
    "before one in the shutdown": (
        python("KeyError: 1") + "\nException ignored in: <function f>\n" + python("MemoryError"),
        "The driver failed at main.py:3 with KeyError: 1",
    ),
    "before one that Spark logs": (
        python("KeyError: 1") + f"\n26/12/29 15:06:39 ERROR Utils: Oops\n{logs.HEAP}\n{logs.FRAME}",
        "The driver failed at main.py:3 with KeyError: 1",
    ),
}


@pytest.mark.parametrize(("log", "start"), OTHERS.values(), ids=OTHERS)
def test_other_causes(log, start):
    cause = cause_of(log)

    assert cause.text.startswith(start)
    assert not cause.is_lack_of_memory


@pytest.mark.parametrize("log", [log for log, *_ in OTHERS.values()], ids=OTHERS)
def test_a_log_that_was_not_masked_is_not_quoted(log):
    text = cause_of(log, spark(may_quote=False)).text

    assert not any(word in text for word in ("Error", "Exception:", "main.py", "geo", "/", "nope"))


@pytest.mark.parametrize(
    "error", [py4j(logs.HEAP), python("MemoryError"), udf("KeyError: 0"), python("KeyError: 0")]
)
@pytest.mark.parametrize(
    ("then", "code"), [(logs.NEXT_JOB, 1), ("carrying on\nthe input is empty", 3), ("", 143)]
)
def test_an_error_that_was_survived_is_not_blamed(error, then, code):
    assert cause_of(f"{error}\n{then}", verdict=exit_of(code)) is None


@pytest.mark.parametrize("error", [py4j(logs.HEAP), python("MemoryError"), python("KeyError: 0")])
def test_nor_is_it_if_the_job_then_exits_with_a_message(error):
    assert cause_of(f"{error}\nthe input is empty") is None


@pytest.mark.parametrize(("then", "ended_at"), [([LogLine("bad input", 10)], 10), ([], 600)])
def test_nor_is_it_if_the_job_went_on_for_long(then, ended_at):
    error = [LogLine(line) for line in python("ValueError: a", RAISED).splitlines()]

    assert find_cause(POD, exit_of(), error)[0]
    assert find_cause(POD, exit_of(), error + then, ended_at=ended_at)[0] is None


@pytest.mark.parametrize(
    ("run", "line"),
    [(POD, "2026-01-01 12:00:00 INFO Loader: on"), (spark(), "2026-01-01 ERROR job - Failed: no")],
)
def test_nor_if_the_jobs_own_logger_went_on(run, line):
    assert cause_of(f"{python('MemoryError')}\n{line}", run) is None


@pytest.mark.parametrize(
    "line",
    [
        "2026-01-01 12:00:00,123 [main] INFO  org.apache.spark.SparkContext - Stopped",
        "2026-01-01T12:00:00 INFO [shutdown-hook-0] SparkContext: Stopped",
        '{"ts":"2026-01-01T12:00:00Z","level":"INFO","msg":"Stopped"}',
    ],
)
def test_sparks_shutdown_in_another_layout_hides_no_error(line):
    assert cause_of(f"{python('MemoryError')}\n{line}").kind == "PythonMemoryError"


DELETED = "The executor with id 1 was deleted by a user or the framework."
SILENT = "Executor heartbeat timed out after 140000 ms"


@pytest.mark.parametrize(
    ("log", "code", "failures", "start"),
    [
        (logs.TOO_MANY_FAILURES, 11, {"OOMKilled": 5}, "An executor was killed for using more"),
        (logs.TOO_MANY_FAILURES, 11, {"ExitCode52": 3, "ExitCode1": 1}, "An executor probably ran"),
        (logs.TOO_MANY_FAILURES, 11, {"ExitCode1": 4}, "Spark gave up after 4 executors"),
        (lost_executor(DELETED), 1, {"DeletionByPodGC": 1}, "An executor probably lost its node"),
        (lost_executor(DELETED), 1, {"OOMKilled": 1}, "An executor failed at main.py:3 with Spark"),
        (lost_executor(SILENT), 1, {"EvictedForDisk": 1}, "An executor probably ran out of disk"),
        (python("KeyError: 1"), 1, {"OOMKilled": 2}, "The driver failed at main.py:3"),
    ],
)
def test_executors_that_failed_count_only_if_the_error_is_of_their_loss(log, code, failures, start):
    assert cause_of(log, spark(**failures), exit_of(code)).text.startswith(start)


@pytest.mark.parametrize(
    ("code", "reason", "log", "start"),
    [
        (
            137,
            "OOMKilled",
            python("KeyError: 1"),
            "The driver was killed for using more",
        ),
        (137, "Error", "", "The driver was probably killed for using more"),
        (52, "Error", "", "The driver ran out of JVM heap"),
        (1, "OOMKilled", "", "The driver probably had one of its processes killed"),
        (1, "OOMKilled", python("KeyError: 1"), "The driver failed at main.py:3"),
        (
            1,
            "OOMKilled",
            lost_task(logs.WORKER_CRASH, "driver"),
            "A Python worker on the driver was killed",
        ),
        (
            101,
            "Error",
            "Error: Failed to load class a.B.",
            "The driver can't find the class a.B. Ch",
        ),
    ],
)
def test_the_drivers_own_exit(code, reason, log, start):
    assert cause_of(log, verdict=exit_of(code, reason)).text.startswith(start)


@pytest.mark.parametrize(
    ("reason", "message", "kind"),
    [
        ("Evicted", "The node was low on resource: memory.", "EvictedForMemory"),
        ("Evicted", 'Usage of EmptyDir volume "a" exceeds the limit "1Mi"', "DiskFull"),
        ("Terminated", "Pod was terminated in response to imminent node shutdown.", "NodeLost"),
        ("DeletionByPodGC", "PodGC: node no longer exists", "NodeLost"),
        ("PreemptionByScheduler", "", None),
    ],
)
def test_a_pod_that_the_cluster_stopped_in_a_report_with_no_summary(reason, message, kind):
    verdict = Verdict(
        fault="infrastructure",
        reason=reason,
        message=f"The driver pod p was stopped by the cluster ({reason}: {message})",
        pod="p",
        container="spark-kubernetes-driver",
    )

    cause = cause_of(py4j(logs.HEAP), Run.of(verdict, None, may_quote=True), verdict)

    assert (cause and cause.kind) == kind
    if cause:
        assert (cause.role, cause.is_lack_of_memory) == ("driver", kind == "EvictedForMemory")
        assert "driver." in cause.text


@pytest.mark.parametrize(
    ("exception", "text"),
    [
        ("KeyError: 1", "failed at main.py:3 with KeyError: 1"),
        (
            "MemoryError",
            "ran out of memory in Python. Raise the memory in its container's resources",
        ),
        (
            "ModuleNotFoundError: No module named 'geo'",
            "can't import the Python module geo. Install it in the image",
        ),
        (
            "OSError: [Errno 28] No space left on device",
            "ran out of disk space. Give it a larger volume, or request more ephemeral-storage",
        ),
    ],
)
def test_other_pods_are_not_told_of_sparks_settings(exception, text):
    assert cause_of(python(exception), POD).text == f"The worker pod {text}"
    assert cause_of("", POD, exit_of(52)) is None


STATEMENT = "Spark failed on statement 2 of 3 (sql, line 3):\nSELECT 'No space left on device'\n"


@pytest.mark.parametrize(
    ("report", "verdict", "start"),
    [
        (STATEMENT + "[DIVIDE_BY_ZERO] No.", exit_of(), "Spark failed on statement 2 of 3 (sql, "),
        (
            STATEMENT + f"An error occurred while calling o1.collect.\n: {logs.HEAP}",
            *(exit_of(), "The driver ran out of JVM heap"),
        ),
        (lost_task(logs.HEAP).replace(logs.FRAME, ""), exit_of(), "An executor ran out of JVM"),
        (python("ValueError: a\nb"), exit_of(), "The driver failed at main.py:3 with ValueError"),
        (python("py4j.protocol.Py4JError: Gone"), exit_of(52), "The driver ran out of JVM heap"),
        (python("MemoryError"), None, "The step failed at main.py:3 with MemoryError"),
        (udf("MemoryError"), None, "An executor ran out of memory in Python"),
    ],
)
def test_a_steps_own_report(report, verdict, start):
    assert find_step_cause(spark(), report, verdict).text.startswith(start)


def test_a_quote_is_one_short_line_that_can_be_stored():
    text = cause_of(python("ValueError: \0\x1b" + "partition " * 300)).text

    assert text.endswith(" partition [...]")
    assert text.isprintable()
    assert len(text) < 300


@pytest.mark.parametrize(
    "unit",
    ["a", "a.", " ", "1 INFO ", "1 INFO A", " at a(", "s3://", "Lost task ", 'User "', "[A", "(a."],
)
@pytest.mark.parametrize("start", ["", python(""), py4j("")[:-1].replace(logs.FRAME, "")])
def test_no_log_takes_long(unit, start):
    line = unit * (16_000 // len(unit))
    log = start + "\n".join([line, logs.FRAME] * 200)
    began = time.process_time()

    cause_of(log)
    find_step_cause(spark(), STATEMENT + log, None)

    assert time.process_time() - began < 3
