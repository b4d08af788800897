"""From a `SparkJob` to the roles and attachments of its run."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from airflow_provider_kueue.jobs.common.credentials import credentials_in
from airflow_provider_kueue.jobs.common.files import MAX_BYTES
from airflow_provider_kueue.jobs.common.job import Target, Translator
from airflow_provider_kueue.jobs.common.pod_templates import shape_of
from airflow_provider_kueue.jobs.spark import executor, sizing, standalone, volumes
from airflow_provider_kueue.jobs.spark.application import (
    locate,
    relocate,
    warn_of_jinja,
    warn_of_server,
)
from airflow_provider_kueue.jobs.spark.config_maps import own_config_maps
from airflow_provider_kueue.jobs.spark.driver import (
    advertise_address,
    attempt_settings,
    complete_driver,
    driver_service,
    limit_memory,
    measure_memory,
    retry_through_outages,
    ui_port,
)
from airflow_provider_kueue.jobs.spark.driver_files import (
    REDACTION,
    TEMPLATE_FILE,
    DriverFiles,
    is_public,
)
from airflow_provider_kueue.jobs.spark.job import (
    APP_NAME,
    K8S,
    NAMESPACE,
    Conf,
    Setting,
    SparkJob,
    container_name,
)
from airflow_provider_kueue.jobs.spark.pods import APP_ID_LABEL, Pod
from airflow_provider_kueue.jobs.spark.readers.monitoring import add_java_agents
from airflow_provider_kueue.jobs.spark.settings import (
    IGNORED,
    check_settings,
    warn_of_idle_settings,
    warn_of_old_spark,
)
from airflow_provider_kueue.jobs.spark.shipping import (
    UPLOAD_PATH,
    UPLOAD_URL,
    Shipped,
    room_for_files,
    ship,
)
from airflow_provider_kueue.jobs.spark.site_defaults import with_site_defaults
from airflow_provider_kueue.jobs.spark.steps.function import without_places
from airflow_provider_kueue.kube.names import is_dns_label
from airflow_provider_kueue.kueue import well_known
from airflow_provider_kueue.kueue.roles import Role, RunSpec, SpecError, Topology


class SparkTranslator(Translator[SparkJob]):
    def __init__(self, job: SparkJob, site_defaults: Sequence[SparkJob] = ()) -> None:
        """Each layer of `site_defaults` overrides those before it."""
        job = replace(job, findings=job.findings.copy(), given=list(job.given), conf=dict(job.conf))
        job.read_template_files()
        job = with_site_defaults(job, site_defaults)
        add_java_agents(job)
        job.namespace = Conf(job.conf, job.findings).text(NAMESPACE) or None
        super().__init__(job)

    def credentials(self) -> set[str]:
        job = self.job
        settings = {key: setting.value for key, setting in job.conf.items()}
        templates = [template.value for template in job.templates]
        found = set(credentials_in([settings, job.application_args, templates, job.step]))
        if pattern := settings.pop(REDACTION, None):
            with suppress(re.error):  # Java has syntax that Python lacks.
                named = (key for key in settings if re.search(pattern, key) and not is_public(key))
                found.update(settings[key] for key in named)
        return (found - {"true", "false"}) | job.confidential

    def build(self, job: SparkJob, target: Target) -> RunSpec:
        if target.as_first_release:
            _read_as_first_release(job)
        return _Builder(job, target).spec()


def _read_as_first_release(job: SparkJob) -> None:
    """It added nothing on behalf of Kubeflow's operator, and let the kubelet expand nothing."""
    job.conf = {key: it._replace(for_other_tool=False) for key, it in job.conf.items()}
    job.application_args = list(map(str, job.application_args))
    job.templates = [it._replace(by_webhook=False) for it in job.templates if not it.is_implied]


class _Builder:
    def __init__(self, job: SparkJob, target: Target) -> None:
        self.job = job
        self.target = target
        self.conf = Conf(job.conf, job.findings)
        self.files = DriverFiles(f"{target.name}-conf", target.secret)
        formerly = {UPLOAD_PATH: "nothing is uploaded from the worker"}
        check_settings(self.conf, IGNORED | formerly if target.as_first_release else IGNORED)
        self.application = locate(job, self.conf, target.secret)

    def spec(self) -> RunSpec:
        job, conf, application, target = self.job, self.conf, self.application, self.target
        warn_of_idle_settings(conf, application.language)
        warn_of_old_spark(job, conf)
        shipped = self._ship()
        config_maps = own_config_maps(job, conf, target)
        self._set_cluster_mode()
        service = driver_service(conf, target.name)
        host = f"{service['metadata']['name']}.{target.namespace}.svc" if service else None

        driver = Pod("driver", job, conf)
        driver.configure(application.language, target)
        limit_memory(driver, job)
        if sizing.is_on_standalone(conf):
            standalone.configure_executors(job, conf, application.language)
        elif sizing.is_driver_only(conf):
            sizing.warn_of_unused_executors(job)
        executors = [] if sizing.is_driver_only(conf) else [self._executor_role()]
        self._complete_driver(driver, executors, host)

        # The templates have all of these by now, and Spark would apply some a second time.
        for key in ("hadoop.configMapName", "driver.podTemplateFile"):
            conf.remove(K8S + key)
        self.files.add_properties(conf)
        shipped.add_to(self.files, target)
        driver.overlay(self.files.template(driver.container))
        lead = Role(
            name="driver",
            container=container_name("driver"),
            template=driver.finish(target.secret),
            topology=self._topology("driver"),
            lead=True,
            memory=driver.memory,
            declared_memory=driver.declared_memory,
            own_credentials=bool(conf.under(K8S + "authenticate.driver.mounted.")),
        )
        attachments = [*config_maps, *([service] if service else [])]
        with job.findings.at(""):
            attachments[:0] = self.files.manifests()
        return RunSpec(
            name=target.name,
            namespace=target.namespace,
            kind="spark",
            roles=(lead, *executors),
            attachments=tuple(attachments),
            uploads=tuple(shipped.uploads),
            id_label=APP_ID_LABEL,
            ui_port=ui_port(conf),
            runs_on=standalone.master_service(conf, target.namespace),
            needs=() if job.findings.problems else standalone.worker_needs(conf),
            suspended=job.suspended,
            of_this_try=tuple(sorted(job.of_this_try)),
            definition={
                "sources": job.given,
                "code": list(application.sources.values()),
                "files": shipped.hashes or None,
                "matched": application.matched or None,
                "site_defaults": job.from_site_defaults or None,
                "step": without_places(job.step) if job.step else None,
            },
        )

    def _ship(self) -> Shipped:
        conf, shipments = self.conf, list(self.application.shipments.values())
        room = room_for_files(self.job)
        if self.target.as_first_release:
            if len(shipments) > len(self.application.sources):
                raise SpecError("the first release shipped only Python files")
            room = MAX_BYTES
        location = Setting(self.target.upload_url or "", UPLOAD_URL)
        if conf.text(UPLOAD_PATH):
            location = conf.setting(UPLOAD_PATH)
        conf.remove(UPLOAD_PATH)
        shipped = ship(shipments, room, location if location.value else None, conf.findings)
        relocate(self.application, conf, shipped.urls)
        return shipped

    def _set_cluster_mode(self) -> None:
        """What `spark-submit` tells a driver that it starts."""
        conf = self.conf
        conf.set_default(APP_NAME, self.job.name)
        conf[NAMESPACE] = self.target.namespace
        if not is_dns_label(conf[NAMESPACE]):
            conf.refuse(NAMESPACE, f"{conf[NAMESPACE]!r} is not a namespace; use a-z, 0-9 and -")
        conf[K8S + "resource.type"] = self.application.language
        if "spark.master" not in conf:
            conf["spark.master"] = "k8s://https://kubernetes.default.svc"
            conf[K8S + "submitInDriver"] = "true"
        if not volumes.creates_claims(conf):  # Then the driver needs no rights over claims.
            conf.set_default(K8S + "driver.ownPersistentVolumeClaim", "false")
            conf.set_default(K8S + "driver.reusePersistentVolumeClaim", "false")

    def _complete_driver(self, driver: Pod, executors: list[Role], host: str | None) -> None:
        job, conf = self.job, self.conf
        if self.target.as_first_release:
            host = host or "$(SPARK_DRIVER_BIND_ADDRESS)"
        partial = any(role.min_count for role in executors)
        per_attempt = attempt_settings(self.target.name, host=host, partial_admission=partial)
        complete_driver(driver, job, conf, self.application, per_attempt)
        if self.target.as_first_release:
            return
        advertise_address(driver, conf, has_service=host is not None)
        measure_memory(conf)
        if executors:
            retry_through_outages(driver, conf)
        warn_of_jinja(job, self.application)
        if not (job.has_time_limit or job.queueing.max_run_seconds):
            warn_of_server(job, self.application)

    def _executor_role(self) -> Role:
        job, conf, target = self.job, self.conf, self.target
        role = sizing.allocate(job, conf)
        pod = Pod("executor", job, conf)
        pod.configure(self.application.language, target)
        executor.complete_executor(pod, conf, target.secret)
        if not target.as_first_release:
            role = replace(role, keep_ended=executor.keep_failed_executors(job, conf))
        elif not job.min_running:
            role = replace(role, min_running=None)

        template = pod.finish(target.secret)
        # JSON is YAML too, and has no scalars that Spark's parser could take for another type.
        gated = well_known.gated(template, target.name, "executor")
        manifest = {"apiVersion": "v1", "kind": "Pod", **gated}
        self.files.add(TEMPLATE_FILE, json.dumps(manifest, indent=2, sort_keys=True) + "\n")
        return replace(
            role,
            template=shape_of(template),
            sample=executor.sample_executor(template, pod, conf, target.name),
            topology=self._topology("executor"),
            memory=pod.memory,
            declared_memory=pod.declared_memory,
        )

    def _topology(self, role: str) -> Topology | None:
        return (self.job.queueing.topologies | self.job.topologies).get(role)
