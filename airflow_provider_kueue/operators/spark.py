"""The Spark operator. DAG files import this module, so the translation is imported on use."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from airflow_provider_kueue.compat import conf as airflow_conf
from airflow_provider_kueue.config import option
from airflow_provider_kueue.exceptions import KueueSpecError
from airflow_provider_kueue.jobs.spark.models import Dependencies, Driver, Executor
from airflow_provider_kueue.operators.base import RunOperator
from airflow_provider_kueue.operators.group import SharedRunGroup, UsesSharedRun, group_id_of
from airflow_provider_kueue.operators.job import JobFileOperator, without_models
from airflow_provider_kueue.operators.links import configured_links
from airflow_provider_kueue.operators.replaced import OF_SPARK

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_provider_kueue.jobs.common.validation import Findings
    from airflow_provider_kueue.jobs.spark.job import SparkJob
    from airflow_provider_kueue.jobs.spark.translate import SparkTranslator
    from airflow_provider_kueue.state.run import RunWorkload


class KueueSparkDriverOperator(UsesSharedRun, JobFileOperator):
    """Runs a Spark job on Kubernetes once Kueue has admitted its driver and executors together.

    Arguments override `application_file`. All that take text but `application_code` are templated.

    :param image: The Spark image of the driver and the executors.
    :param application: A `.py`, `.jar` or `.R` file: `local:///path` in the image, a URL in object
        storage, or a path in the DAG folder, which is shipped. A folder is run as a Python package.
    :param application_code: A small Python application, in place of `application`.
    :param application_args: The application's arguments.
    :param java_class: The main class of a jar.
    :param driver: A `Driver`, or a dict of its fields.
    :param executor: An `Executor`, or a dict of its fields. Every operator has an argument of this
        name, and text still means what it does there: which Airflow executor runs the task.
    :param spark_executor: `executor` by a name that Airflow doesn't use: for `default_args`, and
        for a task that also names an Airflow executor. If both are given, `executor` wins.
    :param conf: Spark settings. Credentials among them travel only in the run's Secret.
    :param env_vars: Environment variables of the driver and the executors.
    :param dependencies: A `Dependencies`, or a dict of its fields.
    :param proxy_user: The user to impersonate.
    :param application_file: A `SparkApplication` of either Spark operator, a `spark-submit` command
        or `spark-defaults.conf`: a file's name, its text, or a manifest as a dict.
    :param spark_defaults: A partial job that fills in what the task doesn't say: a file's name or
        a dict, in any form of `application_file` or with these arguments as its keys. It is laid
        over the connection's `spark_defaults`, and that over ``[kueue] spark_defaults``.
    :param autosize: Reserve the memory that the task's recent runs needed, and never more than it
        declares. A run that then is short of memory runs again at the declared size.
    :param cluster: The `KueueSparkCluster` that the task is inside. The job's executors run on its
        workers, so it reserves only its driver.
    :param openlineage_inject_parent_job_info: Name the task as the parent of the job's OpenLineage
        events. The default is ``[openlineage] spark_inject_parent_job_info``.
    :param openlineage_inject_transport_info: Send them where Airflow sends its own. The default is
        ``[openlineage] spark_inject_transport_info``.
    """

    operator_extra_links = configured_links()
    _public_fields = (*RunOperator.template_fields, "image", "java_class")
    _replaced_arguments = OF_SPARK
    _cluster_run: RunWorkload | None = None
    _job_fields: ClassVar[tuple[str, ...]] = (
        *("application", "application_args", "conf", "dependencies", "driver", "env_vars"),
        *("proxy_user", "spark_executor", "application_file", "spark_defaults"),
    )
    template_fields: Sequence[str] = (*_public_fields, *_job_fields)
    template_fields_renderers: ClassVar[dict[str, str]] = {
        "application_file": "yaml",
        **dict.fromkeys(("conf", "dependencies", "driver", "env_vars", "spark_executor"), "json"),
    }

    def __init__(
        self,
        *,
        image: str | None = None,
        application: str | PathLike[str] | None = None,
        application_code: str | None = None,
        application_args: Sequence[Any] | None = None,
        java_class: str | None = None,
        driver: Driver | Mapping[str, Any] | None = None,
        executor: Executor | Mapping[str, Any] | str | None = None,
        spark_executor: Executor | Mapping[str, Any] | None = None,
        conf: Mapping[str, Any] | None = None,
        env_vars: Mapping[str, Any] | None = None,
        dependencies: Dependencies | Mapping[str, Any] | None = None,
        proxy_user: str | None = None,
        application_file: str | PathLike[str] | Mapping[str, Any] | None = None,
        spark_defaults: str | PathLike[str] | Mapping[str, Any] | None = None,
        autosize: bool = False,
        cluster: SharedRunGroup | None = None,
        openlineage_inject_parent_job_info: bool | None = None,
        openlineage_inject_transport_info: bool | None = None,
        **kwargs: Any,
    ) -> None:
        if _is_sparks(executor):
            self.spark_executor = without_models(executor)
        else:
            self.spark_executor = without_models(spark_executor)
            kwargs |= {"executor": executor} if executor else {}
        super().__init__(**kwargs)
        if not isinstance(autosize, bool):
            raise KueueSpecError(f"autosize: must be True or False, not {autosize!r}")
        self.autosize = autosize
        self.image = image
        self.application = application
        self.application_code = application_code
        self.application_args = application_args
        self.java_class = java_class
        self.driver = without_models(driver)
        self.conf = conf
        self.env_vars = env_vars
        self.dependencies = without_models(dependencies)
        self.proxy_user = proxy_user
        self.application_file = without_models(application_file)
        self.spark_defaults = without_models(spark_defaults)
        self.openlineage_inject_parent_job_info = openlineage_inject_parent_job_info
        self.openlineage_inject_transport_info = openlineage_inject_transport_info
        self._cluster_id = group_id_of("cluster", cluster, kwargs.get("default_args") or {})
        self._check_inside(self._cluster_id, "cluster")
        self._site_sources: dict[str, Any] | None = None

    @classmethod
    def _storable(cls, kwargs: dict[str, Any]) -> dict[str, Any]:
        kwargs = dict(kwargs)
        if _is_sparks(kwargs.get("executor")):
            kwargs["spark_executor"] = kwargs.pop("executor")
        if "cluster" in kwargs:
            kwargs["cluster"] = group_id_of("cluster", kwargs["cluster"], {})
        return super()._storable(kwargs)

    def submit_again(
        self, context: Context, event: object = None, started_at: float | None = None
    ) -> Any:
        started_at = started_at or time.time()
        if cluster := self._cluster_id:
            self._check_inside(cluster, "cluster")
            run, self._cluster_run = self._await_shared_run(context, cluster, event, started_at)
            if self.kubernetes_conn_id != run.request.kubernetes_conn_id:
                self.kubernetes_conn_id, self._site_sources = run.request.kubernetes_conn_id, None
        return super().submit_again(context, event, started_at)

    @property
    def _is_autosized(self) -> bool:
        return self.autosize and self.wait_until == "finished" and not self._cluster_id

    def _read_job(self, context: Context) -> SparkTranslator:
        from airflow_provider_kueue.jobs.clusters.joining import join_cluster
        from airflow_provider_kueue.jobs.spark.job import APP_NAME, SparkJob
        from airflow_provider_kueue.jobs.spark.readers.arguments import read_arguments
        from airflow_provider_kueue.jobs.spark.readers.job_file import read_job_file
        from airflow_provider_kueue.runtime import openlineage

        job = SparkJob(**self._common_fields(context))
        job.keeps_pods = self.keep_pods != "never"
        task_limit = self.execution_timeout if self.wait_until == "finished" else None
        job.has_time_limit = bool(self._policy().timeouts.run or task_limit)
        if self.autosize and not self._is_autosized:
            reason = "ignored: it is for a job with executors of its own, whose task waits for it"
            job.findings.warn("autosize", reason, added=True)
        job.imply(APP_NAME, self.task_id, "task_id")
        with job.findings.at("application_file"):
            self._load_job_file(context)
        job.findings.raise_problems()
        job.folders = self._folders()
        if self.application_file:
            read_job_file(job, self.application_file, self._job_file_name or "application_file")
        fields = {name: getattr(self, name) for name in KueueSparkDriverOperator.template_fields}
        del fields["kubernetes_conn_id"], fields["application_file"], fields["spark_defaults"]
        fields["executor"] = fields.pop("spark_executor")
        read_arguments(job, application_code=self.application_code, **fields)
        layers = self._read_site_defaults(context, job.findings)
        if self._cluster_id:
            layers.append(join_cluster(job, self._cluster_run))
        translator = self._translator(job, layers, context)
        if not context.get("is_offline"):
            arguments = {name: getattr(self, name) for name in openlineage.ARGUMENTS}
            openlineage.inject(translator.job, context, arguments)
        return translator

    def _translator(
        self, job: SparkJob, layers: list[SparkJob], context: Context
    ) -> SparkTranslator:
        from airflow_provider_kueue.jobs.spark.translate import SparkTranslator

        return SparkTranslator(job, layers)

    def _read_site_defaults(self, context: Context, findings: Findings) -> list[SparkJob]:
        from airflow_provider_kueue.jobs.spark.readers.defaults import read_defaults
        from airflow_provider_kueue.runtime.connection import connection_in
        from airflow_provider_kueue.runtime.templating import rendering_file

        if self._site_sources is None:  # The job is read twice, and the connection only once.
            conn_id = self.kubernetes_conn_id
            connection = connection_in(context, conn_id)
            sources: dict[str, Any] = {}
            if name := option("spark_defaults"):  # The connection always wins over `[kueue]`.
                fields = ("namespace", "queue_name", "priority_class")
                extras = {it: value for it in fields if (value := getattr(connection, it))}
                sources = {"[kueue] spark_defaults": name, f"{conn_id}'s extras": extras}
            sources[f"{conn_id}'s spark_defaults"] = connection.spark_defaults
            with findings.at("spark_defaults"), rendering_file("the site defaults"):
                self._site_sources = self.render_template(sources, context)

        def read(name: str, folders: Sequence[Path]) -> str:
            return self._read(name, context, folders)

        folders = list(dict.fromkeys([*super()._folders(), *self._bundle_folders()]))
        layers = (self._site_sources or {}) | {"spark_defaults": self.spark_defaults}
        return [
            read_defaults(source, label, read, folders, findings)
            for label, source in layers.items()
            if source
        ]

    def _bundle_folders(self) -> list[Path]:
        """One path for the whole site must serve DAG files in any sub-folder."""
        dag, folders = self.get_dag(), [Path(airflow_conf.get("core", "dags_folder"))]
        if dag and dag.relative_fileloc and dag.fileloc.endswith(f"/{dag.relative_fileloc}"):
            folders.insert(0, Path(dag.fileloc.removesuffix(dag.relative_fileloc)))
        return folders


def _is_sparks(executor: object) -> bool:
    """Whether this describes Spark's executors, rather than naming one of Airflow's."""
    return "{{" in executor if isinstance(executor, str) else executor is not None
