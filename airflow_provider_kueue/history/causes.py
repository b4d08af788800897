"""Names the cause of a failure, from its pods' exits and from the error that ended its program.

Every pattern here takes linear time, as a pod can print anything.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from airflow_provider_kueue.history.last_error import Error, LogLine, last_error, reported_error
from airflow_provider_kueue.history.remedies import Subject
from airflow_provider_kueue.jobs.spark.log_lines import CONTAINER_PREFIX
from airflow_provider_kueue.kube.pods import (
    EVICTED_FOR_DISK,
    EVICTED_FOR_MEMORY,
    NODE_LOST,
    OOM_KILLED,
    way_of_disruption,
)
from airflow_provider_kueue.reconcile.pod_exits import HEAP_EXIT
from airflow_provider_kueue.state.record import Verdict
from airflow_provider_kueue.state.report import Cause, RoleSummary, Summary

_KILLED = "ExitCode137"
_FIRST_SIGNAL_CODE = 129
_TOO_MANY_FAILURES_CODE = 11
# The second is spark-submit's, for a class that it can't load.
_CODES_OF_UNCAUGHT_ERRORS = (1, 101)
_LAST_LINES = 10

_ROLE = re.compile(r"The (\S+) pod ")
_ON_EXECUTOR = re.compile(r"[ (]executor (\d+|driver)[ ):]")
_STATEMENT = re.compile(r"Spark failed on (.*):")
_SPARKS_MESSAGE = re.compile(r"\[[A-Z_.]+\] |An error occurred while |Job aborted |\(\w+\.[\w.]+\)")

_DISK_FULL = re.compile(r"No space left on device|Disk quota exceeded")
_HEAP = re.compile(
    r"OutOfMemoryError[:)] (Java heap space|GC overhead limit)"
    r"|Not enough memory to build and broadcast"
)
_DIRECT_MEMORY = re.compile(r"[Dd]irect buffer memory|OutOfDirectMemoryError")
_EXECUTION_MEMORY = re.compile(r"SparkOutOfMemoryError|UNABLE_TO_ACQUIRE_MEMORY")
# Not PyTorch's OutOfMemoryError, which is of a GPU.
_PYTHON_MEMORY = re.compile(r"([\w.]*\.)?(_Array|Arrow)?MemoryError\b|OSError: \[Errno 12\]")
_WORKER_CRASHED = "Python worker exited unexpectedly"
_MODULE = re.compile(r"(?:ModuleNotFound|Import)Error: No module named '?([\w.*]{1,200})")
_MAIN_CLASS = re.compile(r"Error: Failed to load class ([\w.$]{0,200}[\w$])")
_DATA_SOURCE = re.compile(r"Failed to find (?:the )?data source: ([\w.-]{0,200}\w)")
_CLASS = re.compile(
    r"(?:ClassNotFoundException|NoClassDefFoundError|Failed to load [\w.$]{1,200})[:)] "
    r"(?!Could not initialize)(?:Class )?([a-z]\w{0,50}[./][\w.$/]{1,200})(?![\w.$/:])"
)
_STORAGE_DENIED = re.compile(
    r"AccessDeniedException: (?!/)|AccessControlException|NoAuthWithAWSException"
    r"|InvalidAccessKeyId|SignatureDoesNotMatch|AuthorizationPermissionMismatch|\(AccessDenied\)"
    r"|Service: (Amazon )?S3[;,] Status Code: 403|does not have storage\.\w+\.\w+ access"
)
_FILE_DENIED = re.compile(
    r"PermissionError: |AccessDeniedException: /|\(Permission denied\)|Read-only file system"
)
_URI = re.compile(r"\b(?:s3[an]?|gs|abfss?|wasbs?|hdfs)://(?:[^\s@/]{1,200}@)?[^\s:?'\",]{1,200}")
_PATH = re.compile(r"(?:[ ']|file:)(/[^\s:'\"]{1,200})")
_PODS_DENIED = re.compile(
    r'User \\?"(system:serviceaccount:[^"\\]{1,320})\\?" cannot \w+ resource \\?"pods'
)

# Each of these follows from something else.
_EXECUTOR_LOST = "ExecutorLostFailure"
_EXECUTOR_EXIT = re.compile(r"exited with exit code (-?\d+)")
_CODES_OF_STOPPED_PODS = ("-1", "137", "143")
_SHUFFLE_LOST = "FetchFailedException"
_TOO_MANY_FAILURES = "Max number of executor failures"
_JVM_GONE = re.compile(
    r"Py4JNetworkError|Py4JError: An error occurred|ConnectionRefusedError|SparkContext was shut"
)
_THREAD_OUT_OF_HEAP = re.compile(r'Exception in thread "[^"]*" java\.lang\.OutOfMemoryError')
_CHILD_KILLED = re.compile(r"SIGKILL|BrokenProcessPool|exit status (137|-9)\b")


@dataclass(frozen=True, kw_only=True)
class Run:
    """What the rules know of a run besides its verdict and its log."""

    roles: Sequence[RoleSummary] = ()
    is_spark: bool
    main_role: str | None = "driver"
    """That of the pod whose log or report is looked at."""
    may_quote: bool = False

    @classmethod
    def of(cls, verdict: Verdict, summary: Summary | None, *, may_quote: bool) -> "Run":
        roles, named = summary.roles if summary else (), _ROLE.match(verdict.message)
        # A run from an earlier release has no sizes.
        is_spark = any(role.memory for role in roles) or (verdict.container or "").startswith(
            CONTAINER_PREFIX
        )
        main_role = named[1] if named else None
        return cls(roles=roles, is_spark=is_spark, main_role=main_role, may_quote=may_quote)

    def subject(self, role: str | None, *, is_certain: bool = True) -> Subject:
        memory = next((each.memory for each in self.roles if each.name == role), None)
        return Subject(
            role=role,
            is_spark=self.is_spark,
            memory=memory,
            is_certain=is_certain,
            may_quote=self.may_quote,
        )

    @property
    def executor_failures(self) -> Counter[str]:
        return Counter(next((it.failures for it in self.roles if it.name == "executor"), {}))


def find_cause(
    run: Run, verdict: Verdict, log: Sequence[LogLine] = (), *, ended_at: float = 0
) -> tuple[Cause | None, Error | None]:
    """The cause, and the error in the log of the verdict's pod that it goes by, if any."""
    main, code = run.subject(run.main_role), verdict.exit_code
    if verdict.message.startswith("Evicted (NodeFailures)"):
        return run.subject(None).node_lost(), None
    if not verdict.pod or " in init container " in verdict.message.partition(")")[0]:
        return None, None
    if verdict.fault == "infrastructure":
        return _of_exit(main, way_of_disruption(verdict.reason, verdict.message)), None
    if verdict.fault != "application" or code is None:
        return None, None
    was_oom_killed = verdict.reason == OOM_KILLED
    way = OOM_KILLED if was_oom_killed and code == 137 else f"ExitCode{code}"
    if cause := _of_exit(main, way) or _of_too_many_failures(run, code, log):
        return cause, None
    was_signalled = code >= _FIRST_SIGNAL_CODE
    error = None if was_signalled else last_error(log, is_spark=run.is_spark, ended_at=ended_at)
    if error and (cause := _of_last_error(run, error, log, code, was_oom_killed=was_oom_killed)):
        return cause, error
    main = replace(main, is_certain=False)
    if was_oom_killed:  # Under cgroup v1, the kernel kills one process and not the container.
        return main.process_killed(), None
    if denied := _PODS_DENIED.search("\n".join(line.text for line in log[-_LAST_LINES:])):
        return main.may_not_manage_pods(denied[1]), None
    return main.disk_full() if log and _DISK_FULL.search(log[-1].text) else None, None


def find_step_cause(run: Run, report: str, verdict: Verdict | None) -> Cause | None:
    """From what a step's program has said of its own failure. In a session it has no verdict."""
    if verdict and verdict.exit_code != 1 and (cause := find_cause(run, verdict)[0]):
        return cause  # The JVM ended first, and the program has only seen that.
    if verdict and verdict.reason == OOM_KILLED:
        if _WORKER_CRASHED in report and len(run.roles) == 1:
            return run.subject("driver").python_worker_killed()
        if _JVM_GONE.search(report) or _CHILD_KILLED.search(report):
            return run.subject("driver", is_certain=False).process_killed()
    first, *rest = report.splitlines() or [""]
    statement = _STATEMENT.fullmatch(first)
    if statement and rest:
        # The statement comes first, and is no evidence of anything.
        starts = (number for number, line in enumerate(rest) if _SPARKS_MESSAGE.match(line))
        messages = rest[next(starts, -1) :]
        error = reported_error("\n".join(messages)) or Error(0, 0, messages[0], messages)
        error.messages[:0] = messages
        cause = _of_known_error(run, error, _subject_of(run, error, ()))
        message = next((line[2:] for line in messages if line.startswith(": ")), error.exception)
        return cause or _subject_of(run, error, ()).statement_failed(statement[1], message)
    if (raised := reported_error(report)) is None:
        return None
    subject = _subject_of(run, raised, ())
    if verdict or raised.in_udf:
        return _of_known_error(run, raised, subject) or _of_any_error(raised, subject)
    # In a session the function runs on Airflow's worker, which no setting of Spark's changes.
    is_sparks = raised.exception.startswith("pyspark.")
    known = _of_known_error(run, raised, subject) if is_sparks else None
    step = run.subject(None)
    return known or step.exception(
        "PythonException", raised.exception, raised.place, who="The step"
    )


def _of_exit(subject: Subject, way: str) -> Cause | None:
    if way == OOM_KILLED:
        return subject.container_killed()
    if way == _KILLED:  # A container runtime can miss the kernel's notice.
        return replace(subject, is_certain=False).container_killed()
    if way == HEAP_EXIT and subject.is_spark:
        return subject.heap_exhausted()
    if way == EVICTED_FOR_MEMORY:
        return subject.evicted_for_memory()
    if way == EVICTED_FOR_DISK:
        return subject.disk_full()
    if way == "DeletionByTaintManager":  # A person can taint a node too.
        return replace(subject, is_certain=False).node_lost()
    return subject.node_lost() if way in NODE_LOST else None


def _of_too_many_failures(run: Run, code: int, log: Sequence[LogLine]) -> Cause | None:
    failures = run.executor_failures
    if not (run.is_spark and code == _TOO_MANY_FAILURES_CODE and failures):
        return None
    is_logged = any(_TOO_MANY_FAILURES in line.text for line in log)
    if log and not is_logged:
        return None
    executor = run.subject("executor", is_certain=is_logged and len(failures) == 1)
    ((way, _),) = failures.most_common(1)
    return _of_exit(executor, way) or executor.executors_failed(failures.total())


def _of_last_error(
    run: Run, error: Error, log: Sequence[LogLine], code: int, *, was_oom_killed: bool
) -> Cause | None:
    text, subject = "\n".join(error.messages), _subject_of(run, error, log)
    is_certain = error.was_uncaught and error.is_last and code in _CODES_OF_UNCAUGHT_ERRORS
    subject = replace(subject, is_certain=is_certain)
    if was_oom_killed and _WORKER_CRASHED in text and subject.role == run.main_role:
        return subject.python_worker_killed()
    if was_oom_killed and (_JVM_GONE.search(text) or _CHILD_KILLED.search(text)):
        return None
    is_jvm_gone = run.is_spark and _JVM_GONE.search(text)
    if is_jvm_gone and any(_THREAD_OUT_OF_HEAP.match(line.text) for line in log):
        return run.subject("driver", is_certain=False).heap_exhausted()
    known = _of_known_error(run, error, subject)
    if error.is_last:
        return known or _of_any_error(error, subject)
    # What follows is either more of its message, or a sign that the program survived it.
    rest = "\n".join(line.text for line in log[error.end :])
    is_doubtful = known or code != 1 or _PODS_DENIED.search(rest)
    return None if is_doubtful else _of_any_error(error, subject)


def _subject_of(run: Run, error: Error, log: Sequence[LogLine]) -> Subject:
    """A task runs on an executor, unless Spark is in local mode."""
    if not run.is_spark:
        return run.subject(run.main_role)
    lines = [line for line in error.messages if "Lost task " in line]
    if error.in_udf and not lines:
        lines = [line.text for line in log[: error.start] if "Lost task " in line.text][-1:]
    if lines and (named := _ON_EXECUTOR.search(lines[0])):
        return run.subject("driver" if named[1] == "driver" else "executor")
    has_executors = len(run.roles) != 1
    return run.subject("executor" if error.in_udf and has_executors else "driver")


def _of_known_error(run: Run, error: Error, subject: Subject) -> Cause | None:
    text = "\n".join(error.messages)
    # First, as Spark reports a spill that finds no room as an OutOfMemoryError.
    if _DISK_FULL.search(text):
        return subject.disk_full()
    if _PYTHON_MEMORY.match(error.exception):
        return subject.python_memory_exhausted()
    if run.is_spark and (cause := _of_jvm_error(run, text, subject)):
        return cause
    if module := _MODULE.search(error.exception):
        return subject.missing_module(module[1])
    if denied := _PODS_DENIED.search(text):
        return subject.may_not_manage_pods(denied[1])
    if _STORAGE_DENIED.search(text):
        return subject.storage_denied(uri[0] if (uri := _URI.search(text)) else "")
    for line in error.messages:
        # Hadoop doesn't say why it can't make a folder.
        is_suggestive = "Mkdirs failed to create" in line
        if is_suggestive or _FILE_DENIED.search(line):
            subject = replace(subject, is_certain=subject.is_certain and not is_suggestive)
            return subject.file_denied(path[1] if (path := _PATH.search(line)) else "")
    return None


def _of_jvm_error(run: Run, text: str, subject: Subject) -> Cause | None:
    probable = replace(subject, is_certain=False)
    if _HEAP.search(text):
        return subject.heap_exhausted()
    if _DIRECT_MEMORY.search(text):
        return subject.direct_memory_exhausted()
    if _EXECUTION_MEMORY.search(text):
        return subject.execution_memory_exhausted()
    if _WORKER_CRASHED in text and "Fatal Python error" not in text:
        return probable.python_worker_killed()
    # Java's deserializer raises this in place of an OutOfMemoryError.
    if "Exception while getting task result" in text and "unread block data" in text:
        return run.subject("driver", is_certain=False).results_too_large()
    if _EXECUTOR_LOST in text or _SHUFFLE_LOST in text:
        return _of_lost_executor(run, text)
    if name := _MAIN_CLASS.match(text):
        return subject.missing_class(name[1], is_main=True)
    if name := _DATA_SOURCE.search(text):
        return subject.missing_data_source(name[1])
    if name := _CLASS.search(text):
        return subject.missing_class(name[1].replace("/", "."))
    return probable.missing_class("") if "'JavaPackage' object is not callable" in text else None


def _of_lost_executor(run: Run, text: str) -> Cause | None:
    """Spark quotes the pod's status if it has seen it. Otherwise go by how executors failed."""
    executor, probable = run.subject("executor"), run.subject("executor", is_certain=False)
    if "termination reason: OOMKilled" in text:
        return executor.container_killed()
    if "brief reason: Evicted" in text:
        return _of_exit(executor, way_of_disruption("Evicted", text))
    ways = [way for way, _ in run.executor_failures.most_common()]
    code = _EXECUTOR_EXIT.search(text)
    if code or "deleted by a user or the framework" in text:
        # No other executor's exit explains it. Only the cluster may have done the same to both.
        ways = [way for way in ways if way != OOM_KILLED and not way.startswith("ExitCode")]
    if code and code[1] not in _CODES_OF_STOPPED_PODS:
        return _of_exit(executor, f"ExitCode{code[1]}")
    ways += [f"ExitCode{code[1]}"] if code else []
    return _of_exit(probable, ways[0]) if ways else None


def _of_any_error(error: Error, subject: Subject) -> Cause:
    if error.in_udf:
        return subject.exception("UdfException", error.exception, error.place, who="A UDF")
    causes = [line for line in error.messages if line.startswith("Caused by: ")]
    if causes or error.exception.startswith(("java.", "scala.", "org.", "com.", "io.")):
        exception = causes[-1].removeprefix("Caused by: ") if causes else error.exception
        return subject.exception("JvmException", exception, error.place)
    return subject.exception("PythonException", error.exception, error.place)
