"""The Apache Spark operator's `SparkApplication`, of `spark.apache.org`."""

from airflow_provider_kueue.inputs.schema import Schema, Types
from airflow_provider_kueue.kube.objects import Json
from airflow_provider_kueue.spark.application import RUNNERS
from airflow_provider_kueue.spark.job import ROLES, Job, Setting
from airflow_provider_kueue.spark.readers import manifests
from airflow_provider_kueue.spark.screening import ALWAYS_IN_A_POD

_ROUTES = ("driverServiceIngressList", "driverHttpRouteList", "driverGrpcRouteList")
_IGNORED_TOLERATIONS = {
    "applicationTimeoutConfig": "use the task's timeouts",
    "instanceConfig": "the job's executors are admitted together; see executor.min_instances",
    "resourceRetainPolicy": manifests.CLEANED_UP,
    "resourceRetainDurationMillis": manifests.CLEANED_UP,
    "ttlAfterStopMillis": manifests.CLEANED_UP,
}
_REFUSED = {"configMapSpecs": "create these ConfigMaps beforehand, and remove this"}
# The operator turns these on, so a migrated job must not lose them.
_SECURE_DEFAULTS = {"spark.authenticate": True, "spark.io.encryption.enabled": True}
_FILE_KEYS = {
    "jars": "spark.jars",
    "pyFiles": "spark.submit.pyFiles",
    "files": "spark.files",
    "sparkRFiles": "spark.files",
}
_TYPES: Types = {
    "SparkApplication": {**manifests.MANIFEST_FIELDS, "spec": "spec"},
    "spec": {
        "applicationTolerations": "spec.applicationTolerations",
        "configMapSpecs": "any",
        "deploymentMode": "str",
        "driverArgs": "[str]",
        "driverSpec": "driverSpec and executorSpec",
        "executorSpec": "driverSpec and executorSpec",
        "files": "str",
        "jars": "str",
        "mainClass": "str",
        "proxyUser": "str",
        "pyFiles": "str",
        "runtimeVersions": "spec.runtimeVersions",
        "sparkConf": "{str}",
        "sparkRFiles": "str",
        "suspend": "bool",
        **dict.fromkeys(_ROUTES, "any"),
    },
    "spec.applicationTolerations": {
        "restartConfig": "{any}",
        **dict.fromkeys(_IGNORED_TOLERATIONS, "any"),
    },
    "spec.runtimeVersions": {"jdkVersion": "str", "scalaVersion": "str", "sparkVersion": "str"},
    "driverSpec and executorSpec": {"podTemplateSpec": "any"},
}


def read_apache(job: Job, document: Json) -> None:
    manifest = Schema(job.findings, _TYPES).conform(document, "SparkApplication", "") or {}
    spec = manifest.get("spec", {})
    manifests.warn_of_ignored(job, spec, dict.fromkeys(_ROUTES, manifests.NO_INGRESS), "spec")
    manifests.refuse_unsupported(job, spec, _REFUSED, "spec")
    if spec.get("deploymentMode", "ClusterMode") != "ClusterMode":
        job.findings.refuse("spec.deploymentMode", ALWAYS_IN_A_POD)
    _read_tolerations(job, spec.get("applicationTolerations", {}))

    manifests.read_metadata(job, manifest.get("metadata", {}))
    job.set_each("", _SECURE_DEFAULTS, "spec.sparkConf")
    job.set_each("", spec.get("sparkConf"), "spec.sparkConf")
    _read_files(job, spec)
    _read_application(job, spec)
    for role in ROLES:
        template = spec.get(f"{role}Spec", {}).get("podTemplateSpec")
        job.add_template(role, template, f"spec.{role}Spec.podTemplateSpec")


def _read_tolerations(job: Job, tolerations: Json) -> None:
    path = "spec.applicationTolerations"
    manifests.warn_of_ignored(job, tolerations, _IGNORED_TOLERATIONS, path)
    policy = tolerations.get("restartConfig", {}).get("restartPolicy", "Never")
    if policy == "Always":
        job.findings.refuse(f"{path}.restartConfig.restartPolicy", manifests.RESTARTS_FOREVER)
    elif policy != "Never":
        job.findings.warn(f"{path}.restartConfig", f"ignored: {manifests.USE_RETRIES}")


def _read_files(job: Job, spec: Json) -> None:
    """One of the files listed is the application. The others join those of `sparkConf`."""
    listed = [
        (field, uri.strip())
        for field in _FILE_KEYS
        for uri in spec.get(field, "").split(",")
        if uri.strip()
    ]
    runnable = [(field, uri) for field, uri in listed if field != "files"]
    scripts = [(field, uri) for field, uri in runnable if uri.lower().endswith((".py", ".r"))]
    runs_a_class = spec.get("mainClass", "") not in ("", *RUNNERS.values())
    if candidates := runnable if runs_a_class else scripts or runnable:
        field, uri = candidates[0]
        job.application = Setting(uri, f"spec.{field}")
        listed.remove(candidates[0])
    for field, uri in listed:
        earlier = job.conf.get(_FILE_KEYS[field])
        job.set(_FILE_KEYS[field], [earlier.value, uri] if earlier else uri, f"spec.{field}")


def _read_application(job: Job, spec: Json) -> None:
    if "mainClass" in spec:
        job.java_class = Setting(spec["mainClass"], "spec.mainClass")
    job.application_args = spec.get("driverArgs", [])
    job.proxy_user = spec.get("proxyUser")
    job.spark_version = spec.get("runtimeVersions", {}).get("sparkVersion")
    job.suspended = spec.get("suspend", False)
