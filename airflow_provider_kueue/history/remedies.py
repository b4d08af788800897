"""The words for each cause: what happened to which role, and the setting to change."""

import re
from dataclasses import dataclass

from airflow_provider_kueue.kueue.roles import Memory
from airflow_provider_kueue.state.report import Cause

_LONGEST_QUOTE = 240
_PACKAGE = re.compile(r"^(?:[a-z_][\w$]*\.)+(?=[A-Z_][\w$]*(?::|$))")


@dataclass(frozen=True, kw_only=True)
class Subject:
    """The pods that something happened to. Each method gives a cause of that kind."""

    role: str | None
    is_spark: bool
    memory: Memory | None = None
    is_certain: bool = True
    may_quote: bool = False
    """Text from a log may go in a cause, which is stored."""

    def heap_exhausted(self) -> Cause:
        other = "collect and broadcast less" if self._is_driver else "use more partitions"
        remedy = f"Raise {self._heap}, or {other}"
        return self._of_memory("HeapExhausted", "ran out of JVM heap", remedy)

    def results_too_large(self) -> Cause:
        what = "ran out of JVM heap for the results that it collects"
        return self._of_memory("HeapExhausted", what, f"Raise {self._heap}, or collect less")

    def execution_memory_exhausted(self) -> Cause:
        what = "had too little heap for a task to sort, join or aggregate"
        remedy = f"Raise {self._heap}, or use more partitions"
        return self._of_memory("ExecutionMemoryExhausted", what, remedy)

    def direct_memory_exhausted(self) -> Cause:
        remedy = (
            f"Raise {self._heap}, which the JVM also takes as the limit, "
            f"or -XX:MaxDirectMemorySize together with {self._overhead}"
        )
        return self._of_memory("DirectMemoryExhausted", "ran out of direct buffer memory", remedy)

    def container_killed(self) -> Cause:
        limit = f"its {self.memory.total}m of memory" if self.memory else "its memory limit"
        what = f"was killed for using more than {limit}"
        return self._of_memory("OOMKilled", what, self._more_outside_heap)

    def process_killed(self) -> Cause:
        what = "had one of its processes killed for lack of memory"
        return self._of_memory("OOMKilled", what, self._more_outside_heap)

    def python_worker_killed(self) -> Cause:
        text = (
            f"A Python worker on {self._name} was {self._probably}killed for lack of memory. "
            f"Raise {self._overhead}, or hold less in the UDF"
        )
        return Cause(kind="PythonWorkerKilled", text=text, role=self.role, is_lack_of_memory=True)

    def python_memory_exhausted(self) -> Cause:
        remedy = self._more_outside_heap
        if self.memory and self.memory.other and not self._is_driver:
            remedy += ", or spark.executor.pyspark.memory if the job sets it"
        return self._of_memory("PythonMemoryError", "ran out of memory in Python", remedy)

    def evicted_for_memory(self) -> Cause:
        remedy = f"Raise {self._overhead}" if self.is_spark else "Raise its memory request"
        what = "was evicted because its node ran out of memory"
        return self._of_memory("EvictedForMemory", what, f"{remedy}, or give the task retries")

    def disk_full(self) -> Cause:
        remedy = "Give it a larger volume, or request more ephemeral-storage"
        if self.is_spark:
            remedy = (
                "Give it a larger spark-local-dir-1 volume, or more ephemeral-storage, "
                f"in {self.role}.pod_template"
            )
        return self._cause("DiskFull", "ran out of disk space", remedy)

    def node_lost(self) -> Cause:
        remedy = "Give the task retries, or keep it off spot nodes"
        remedy += f" with {self.role}.node_selector" if self.is_spark and self.role else ""
        return self._cause("NodeLost", "lost its node", remedy)

    def missing_module(self, name: str) -> Cause:
        remedy = "Install it in the image"
        if self.is_spark:
            remedy = "Add it to dependencies.py_files, or install it in the image"
        what = f"the Python module {name}" if self.may_quote else "a Python module"
        return self._cause("MissingModule", f"can't import {what}", remedy)

    def missing_class(self, name: str, *, is_main: bool = False) -> Cause:
        remedy = "Add its jar to dependencies.jars or dependencies.packages, or to the image"
        if is_main:
            remedy = "Check java_class, and that the jar in application has it"
        what = f"the class {name}" if name and self.may_quote else "a class"
        return self._cause("MissingClass", f"can't find {what}", remedy)

    def missing_data_source(self, name: str) -> Cause:
        what = f"the data source {name}" if self.may_quote else "a data source"
        remedy = "Check its name, and add its jar to dependencies.packages or dependencies.jars"
        return self._cause("MissingClass", f"can't find {what}", remedy)

    def storage_denied(self, path: str) -> Cause:
        remedy = "Check its credentials, and what its service account may do"
        if self.is_spark:
            remedy = f"Check the credentials in conf, and what {self.role}.service_account may do"
        return self._cause("StorageDenied", f"was denied access to {self._or(path)}", remedy)

    def file_denied(self, path: str) -> Cause:
        where = f" in {self.role}.pod_template" if self.is_spark else ""
        remedy = f"Use a volume that its user may use, or set securityContext.fsGroup{where}"
        return self._cause("StorageDenied", f"was denied access to {self._or(path)}", remedy)

    def may_not_manage_pods(self, account: str) -> Cause:
        setting = "Set driver.service_account to" if self.is_spark else "Give it"
        who = account if self.may_quote else f"The service account of {self._name}"
        text = (
            f"{who} may not manage pods. "
            f"{setting} an account that may, such as spark-driver of deploy/rbac.yaml"
        )
        return Cause(kind="PodsForbidden", text=text, role=self.role)

    def executors_failed(self, count: int) -> Cause:
        text = (
            f"Spark gave up after {count} executors had failed. "
            "The task's log has their last lines, unless executor_logs is 'never'"
        )
        return Cause(kind="ExecutorsFailed", text=text, role=self.role)

    def exception(self, kind: str, exception: str, place: str = "", *, who: str = "") -> Cause:
        text = f"{who or _capitalized(self._name)} {self._probably}failed"
        if self.may_quote:
            text += f" at {_quoted(place)}" if place else ""
            text += f" with {_quoted(_PACKAGE.sub('', exception))}"
        else:
            text += " with an exception"
        return Cause(kind=kind, text=text, role=self.role)

    def statement_failed(self, label: str, message: str) -> Cause:
        text = f"Spark failed on {label}: {message}" if self.may_quote else "A statement failed"
        return Cause(kind="SqlError", text=_quoted(text), role=self.role)

    def _cause(self, kind: str, what: str, remedy: str, *, of_memory: bool = False) -> Cause:
        verb, _, rest = what.partition(" ")
        what = f"{verb} {self._probably}{rest}" if verb == "was" else f"{self._probably}{what}"
        text = f"{_capitalized(self._name)} {what}. {remedy}"
        return Cause(kind=kind, text=text, role=self.role, is_lack_of_memory=of_memory)

    def _of_memory(self, kind: str, what: str, remedy: str) -> Cause:
        return self._cause(kind, what, remedy, of_memory=True)

    def _or(self, path: str) -> str:
        return _quoted(path) if path and self.may_quote else "storage"

    @property
    def _is_driver(self) -> bool:
        return self.role == "driver"

    @property
    def _name(self) -> str:
        if self.is_spark and self.role:
            return "the driver" if self._is_driver else "an executor"
        return f"the {self.role} pod" if self.role else "a pod"

    @property
    def _probably(self) -> str:
        return "" if self.is_certain else "probably "

    @property
    def _heap(self) -> str:
        return f"{self.role}.memory" + (f" (now {self.memory.heap}m)" if self.memory else "")

    @property
    def _overhead(self) -> str:
        now = f" (now {self.memory.overhead}m)" if self.memory else ""
        return f"{self.role}.memory_overhead{now}"

    @property
    def _more_outside_heap(self) -> str:
        if self.is_spark:
            return f"Raise {self._overhead}, which is for Python and all else outside the heap"
        return "Raise the memory in its container's resources"


def _capitalized(text: str) -> str:
    return text[0].upper() + text[1:]


def _quoted(text: str) -> str:
    """On one line, with nothing that a database would refuse to store."""
    text = " ".join("".join(it if it.isprintable() else " " for it in text).split())
    if len(text) > _LONGEST_QUOTE:
        start = text[:_LONGEST_QUOTE]
        return f"{start.rpartition(' ')[0] or start} [...]"
    return text
