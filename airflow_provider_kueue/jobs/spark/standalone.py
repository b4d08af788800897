"""A job whose executors run on a standalone cluster's workers. It reserves only its driver."""

import re

from airflow_provider_kueue.jobs.common.validation import to_count
from airflow_provider_kueue.jobs.spark import sizing
from airflow_provider_kueue.jobs.spark.job import K8S, Conf, Language, SparkJob
from airflow_provider_kueue.kube.names import is_dns_label
from airflow_provider_kueue.kueue import well_known
from airflow_provider_kueue.kueue.roles import WorkerNeed

_CORES, _MEMORY, _MOST_CORES = "spark.executor.cores", "spark.executor.memory", "spark.cores.max"
_NO_PODS = "ignored: on a standalone cluster, executors have no pods of their own"


def master_service(conf: Conf, namespace: str) -> str | None:
    """The Service of the job's namespace that its master's URL names, if it names one."""
    pattern = rf"spark://([^.:,]+)(\.{re.escape(namespace)}(\.svc[\w.-]*)?)?:\d+/?"
    match = re.fullmatch(pattern, conf.text("spark.master"))
    return match[1] if match and is_dns_label(match[1]) else None


def configure_executors(job: SparkJob, conf: Conf, language: Language) -> None:
    if not re.fullmatch(r"spark://([\w.\[\]:-]+:\d+,?)+/?", conf.text("spark.master")):
        conf.refuse("spark.master", "is not a master's URL; write one like spark://host:7077")
    _warn_of_pod_settings(job, conf)
    # Apache's operator turns these on. Only on Kubernetes does Spark make the secret itself.
    for key in ("spark.authenticate", "spark.io.encryption.enabled"):
        if conf.setting(key).is_implied:
            conf.remove(key)
    has_cores = _CORES in conf or sizing.INSTANCES in conf
    sizing.resources(conf, "executor", sizing.memory_of(conf, "executor", language))
    if job.findings.problems:
        return
    if (instances := conf.read(sizing.INSTANCES, to_count)) is not None:
        # A standalone master counts cores, and not executors.
        conf.set_default(_MOST_CORES, str(max(1, instances) * int(conf[_CORES])))
    if not has_cores:
        conf.remove(_CORES)  # Then an executor takes all that its worker has.


def worker_needs(conf: Conf) -> tuple[WorkerNeed, ...]:
    if not sizing.is_on_standalone(conf):
        return ()
    cores, memory = int(conf.text(_CORES) or 1), sizing.to_mebibytes(conf[_MEMORY])
    return (
        WorkerNeed(well_known.WORKER_CORES, cores, "", conf.origin(_CORES)),
        WorkerNeed(well_known.WORKER_MEBIBYTES, memory, "m", conf.origin(_MEMORY)),
    )


def _warn_of_pod_settings(job: SparkJob, conf: Conf) -> None:
    settings = [conf.setting(key) for key in conf.under(K8S + "executor.").values()]
    for setting in filter(None, [*settings, job.min_instances, job.min_running]):
        if not (setting.is_site_default or setting.is_implied):
            job.findings.warn(setting.origin, _NO_PODS)
    for template in job.templates:
        if template.role == "executor" and not (template.layer or template.is_implied):
            job.findings.warn(template.origin, _NO_PODS)
