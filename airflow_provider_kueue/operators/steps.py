"""Steps: SQL or a Python function, run as a Spark job of its own or in a session."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.util import find_spec
from os import PathLike
from typing import TYPE_CHECKING, Any, ClassVar

from airflow_provider_kueue.exceptions import KueueSpecError, as_task_errors
from airflow_provider_kueue.jobs.common.validation import Findings, Text, child, describe, validated
from airflow_provider_kueue.operators.group import SharedRunGroup, group_id_of
from airflow_provider_kueue.operators.job import without_models
from airflow_provider_kueue.operators.spark import KueueSparkDriverOperator

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_provider_kueue.jobs.spark.job import SparkJob
    from airflow_provider_kueue.jobs.spark.translate import SparkTranslator
    from airflow_provider_kueue.kube.objects import Json
    from airflow_provider_kueue.runtime.session import SessionStep
    from airflow_provider_kueue.runtime.step_worker import StepWorker

_FOR_AN_APPLICATION = ("application", "application_code", "application_args", "java_class")
_FOR_A_RUN = (
    *("queue_name", "namespace", "priority_class", "timeouts", "image", "driver", "spark_executor"),
    *("env_vars", "dependencies", "proxy_user", "application_file", "spark_defaults", "autosize"),
)


class StepOperator(KueueSparkDriverOperator):
    """A subclass describes its step for a driver, and runs it with a session's client."""

    _running_step: SessionStep | None = None

    def __init__(self, *, session: SharedRunGroup | None = None, **kwargs: Any) -> None:
        for name in _FOR_AN_APPLICATION:
            if kwargs.get(name) is not None:
                raise KueueSpecError(f"{name}: a step is its own application; remove this")
        super().__init__(**kwargs)
        self.session = group_id_of("session", session, kwargs.get("default_args") or {})
        self._check_inside(self.session, "session")
        if self.wait_until != "finished":
            raise KueueSpecError("wait_until: a step returns its value, so it waits to the end")
        if self.session and self._cluster_id:
            raise KueueSpecError("cluster: can't be given with session; keep one")

    @classmethod
    def _storable(cls, kwargs: dict[str, Any]) -> dict[str, Any]:
        if "session" in kwargs:
            kwargs = kwargs | {"session": group_id_of("session", kwargs["session"], {})}
        return super()._storable(kwargs)

    def submit_again(
        self, context: Context, event: object = None, started_at: float | None = None
    ) -> Any:
        if not self.session:
            return self._returned(super().submit_again(context, event, started_at))
        with as_task_errors():
            return self._returned(self._run_in(self.session, context, event, started_at))

    def execute_complete(self, context: Context, event: dict[str, Any]) -> Any:
        return self._returned(super().execute_complete(context, event))

    def execute_overdue(self, context: Context) -> Any:
        return self._returned(super().execute_overdue(context))

    def on_kill(self) -> None:
        if self._running_step:
            self._running_step.kill()
        super().on_kill()

    def _read_step(self, context: Context, findings: Findings) -> Json:
        """What `jobs/spark/steps/program.py` runs."""
        raise NotImplementedError

    def _check_for_session(self, context: Context, findings: Findings) -> None:
        self._read_step(context, findings)

    def _run_with(self, spark: Any, context: Context) -> Any:
        raise NotImplementedError

    def _returned(self, value: Any) -> Any:
        return value

    @property
    def _source_file(self) -> str:
        """Where a traceback starts."""
        return ""

    @property
    def _has_run(self) -> bool:
        return not self.session

    def _worker_class(self) -> type[StepWorker]:
        from airflow_provider_kueue.runtime.step_worker import StepWorker

        return StepWorker

    def _translator(
        self, job: SparkJob, layers: list[SparkJob], context: Context
    ) -> SparkTranslator:
        for given in filter(None, [job.application, job.java_class]):
            job.findings.warn(given.origin, "ignored: a step is its own application")
        job.application = job.java_class = job.language = None
        job.application_args, job.step = [], self._read_step(context, job.findings)
        return super()._translator(job, layers, context)

    def _read_for_session(self, context: Context) -> tuple[dict[str, str], list[str]]:
        """The step's own settings, and its warnings."""
        findings = Findings()
        self._check_inside(self.session, "session")
        self._check_for_session(context, findings)
        given = {key: it for key, it in (self.conf or {}).items() if it is not None}
        conf = validated(dict[Text, Text], given, "conf", findings)
        findings.raise_problems()
        shared = {**self.dag.default_args, **getattr(self.task_group, "default_args", {})}
        for name in _FOR_A_RUN:
            if getattr(self, name) and name not in shared:
                argument = "executor" if name == "spark_executor" else name
                findings.warn(argument, "ignored: the step runs in its session; set it there")
        return conf, findings.warnings

    def _run_in(
        self, session: str, context: Context, event: object, started_at: float | None
    ) -> Any:
        from airflow_provider_kueue.runtime.session import NEEDS_CLIENT, SessionStep

        if not all(map(find_spec, ("pyspark", "grpc_status", "pyarrow", "pandas"))):
            raise KueueSpecError(f"session: {NEEDS_CLIENT}")
        conf, warnings = self._read_for_session(context)
        run, workload = self._await_shared_run(context, session, event, started_at or time.time())
        for warning in warnings:
            self.log.warning("%s", warning)
        submit: Any = self.dag.get_task(f"{session}.submit")
        step = self._running_step = SessionStep(
            run, workload, self.log, direct=submit.direct_connection
        )
        if self._killed:
            step.kill()
        return step.run(lambda spark: self._run_with(spark, context), conf, self._source_file)


class KueueSparkSqlOperator(StepOperator):
    """Runs SQL on Spark, and returns the last statement's rows as a list of dicts.

    It takes the arguments of `KueueSparkDriverOperator`, but for the application.

    :param sql: Statements with semicolons between them, the name of a `.sql` file, or a list of
        either. It is templated.
    :param parameters: Values that Spark binds: a dict for `:name`, or a list for `?`. They are
        templated, and never become part of the SQL.
    :param max_rows: The most rows to return. Any more are left out, with a warning.
    :param session: The `KueueSparkSession` that the task is inside, to run there and not as a job.
    """

    _job_fields = ("sql", "parameters", *KueueSparkDriverOperator._job_fields)
    template_fields: Sequence[str] = (*KueueSparkDriverOperator._public_fields, *_job_fields)
    template_fields_renderers: ClassVar[dict[str, str]] = {
        **KueueSparkDriverOperator.template_fields_renderers,
        "sql": "sql",
        "parameters": "json",
    }

    def __init__(
        self,
        *,
        sql: str | PathLike[str] | Sequence[str | PathLike[str]],
        parameters: Mapping[str, Any] | Sequence[Any] | None = None,
        max_rows: int = 1000,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if type(max_rows) is not int or not 0 <= max_rows < 2**31 - 1:
            raise KueueSpecError("max_rows: must be a whole number, 0 or more")
        self.sql = without_models(sql)
        self.parameters = parameters
        self.max_rows = max_rows
        self._sql_origins: list[str] | None = None

    def _read_step(self, context: Context, findings: Findings) -> Json:
        from airflow_provider_kueue.jobs.spark.steps.sql import Source, sql_step

        self._load_sql_files(context, findings)
        texts = [self.sql] if isinstance(self.sql, str) else self.sql
        sources = map(Source, texts, self._sql_origins) if self._sql_origins else ()
        return sql_step(list(sources), self.parameters, self.max_rows, findings)

    def _run_with(self, spark: Any, context: Context) -> Any:
        from airflow_provider_kueue.jobs.spark.steps.program import run_sql

        return run_sql(spark, self._read_step(context, Findings()), self.log.info)

    def _returned(self, value: Any) -> Any:
        if len(value) > self.max_rows:
            self.log.warning("Only the first %s rows are returned; see max_rows", self.max_rows)
        return value[: self.max_rows]

    def _source_texts(self, context: Context) -> list[str]:
        self._load_sql_files(context, Findings())  # `_read_step` reports what is wrong.
        return super()._source_texts(context)

    def _load_sql_files(self, context: Context, findings: Findings) -> None:
        """Put each file's text in place of its name, where Airflow shows it."""
        if self._sql_origins is not None:
            return
        is_list = isinstance(self.sql, Sequence) and not isinstance(self.sql, str)
        texts, origins = [], []
        for index, given in enumerate(self.sql if is_list else [self.sql]):
            origin = child("sql", index) if is_list else "sql"
            with findings.at(origin):
                if not isinstance(given, str):
                    raise ValueError(f"expected SQL or a file's name, found {describe(given)}")
                is_file = self._is_sql_file(given)
                texts.append(self._read(given, context) if is_file else given)
                origins.append(given if is_file else origin)
        if len(texts) == (len(self.sql) if is_list else 1):
            self.sql, self._sql_origins = texts if is_list else texts[0], origins

    def _is_sql_file(self, text: str) -> bool:
        """`SELECT * FROM db.sql` is not one, and `daily report.sql` may be."""
        from airflow_provider_kueue.jobs.common.files import find

        if not text.lower().endswith(".sql"):
            return False
        with suppress(ValueError):
            return len(text.split()) == 1 or find(text, self._folders()).is_file()
        return False
