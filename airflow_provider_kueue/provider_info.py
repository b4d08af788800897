"""What Airflow's provider discovery reads."""

from typing import Any

from airflow_provider_kueue.version import __version__

_INTEGRATION = "Kueue"
_UNLESS_NAMED = "for jobs that name none, if their connection doesn't either."
_PLACEHOLDERS = "It may use {namespace}, {workload}, {driver_pod} and {application_id}."
# A description, an example, and perhaps a default.
_OPTIONS: dict[str, tuple[str, ...]] = {
    "kubernetes_conn_id": (
        "The connection of tasks that name none.",
        "spark",
        "kubernetes_default",
    ),
    "installation": (
        "A name for this Airflow, which keeps its runs apart from another's in the same namespace. "
        "The default is a hash of [api] base_url, or else of [core] execution_api_server_url.",
        "production",
    ),
    "namespace": (f"The namespace {_UNLESS_NAMED}", "spark"),
    "queue_name": (f"The LocalQueue {_UNLESS_NAMED}", "analytics"),
    "priority_class": (f"The WorkloadPriorityClass {_UNLESS_NAMED}", "nightly"),
    "backfill_priority_class": (
        "The WorkloadPriorityClass of every job in a backfill, in place of its own.",
        "backfill",
    ),
    "spark_defaults": (
        "A partial Spark job, whose settings every Spark task has unless it gives its own. "
        "A relative path is looked for in the DAG's folder, and then at the root of its bundle.",
        "site/spark.yaml",
    ),
    "upload_url": (
        "Where a job's files go that are too large for its ConfigMap, unless the job sets "
        "spark.kubernetes.file.upload.path. An Airflow connection may stand before the @.",
        "s3a://lake@staging/uploads",
    ),
    "spark_ui_url": (
        f"Where a running driver's Spark UI is. {_PLACEHOLDERS}",
        "https://spark.example.com/{namespace}/{driver_pod}/",
    ),
    "spark_history_url": (
        f"Where the history server has a job. {_PLACEHOLDERS}",
        "https://history.example.com/history/{application_id}/",
    ),
    "page_namespaces": (
        "Namespaces that the Kueue page always shows, each as namespace or conn_id/namespace.",
        "spark, gpu_cluster/training",
    ),
}


def get_provider_info() -> dict[str, Any]:
    return {
        "package-name": "airflow-provider-kueue",
        "name": "Kueue",
        "description": "Run Spark on Kubernetes inside Kueue quota.",
        "versions": [__version__],
        "integrations": [
            {
                "integration-name": _INTEGRATION,
                "external-doc-url": "https://kueue.sigs.k8s.io/",
                "tags": ["software"],
            }
        ],
        "operators": _modules(
            *("operators.spark", "operators.steps", "operators.shared"),
            *("operators.pods", "operators.sweep"),
        ),
        "task-decorators": [
            {
                "name": "kueue_spark",
                "class-name": "airflow_provider_kueue.decorators.spark.kueue_spark",
            }
        ],
        "hooks": _modules("hooks.kueue"),
        "sensors": _modules("sensors.run", "sensors.workload"),
        "triggers": _modules("triggers.run", "triggers.workload"),
        "extra-links": [
            "airflow_provider_kueue.operators.links.SparkUiLink",
            "airflow_provider_kueue.operators.links.SparkHistoryLink",
        ],
        "config": {
            "kueue": {
                "description": "Defaults and links for tasks that run inside Kueue quota.",
                "options": {name: _option(*text) for name, text in _OPTIONS.items()},
            }
        },
    }


def _option(description: str, example: str, default: str | None = None) -> dict[str, Any]:
    return {
        "description": description,
        "version_added": "0.1.0",
        "type": "string",
        "example": example,
        "default": default,
    }


def _modules(*names: str) -> list[dict[str, Any]]:
    modules = [f"airflow_provider_kueue.{name}" for name in names]
    return [{"integration-name": _INTEGRATION, "python-modules": modules}]
