"""From a `ClusterJob` to its run. Names, ports and labels are those of Apache's Spark operator."""

import re
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from functools import reduce

from airflow_provider_kueue.jobs.clusters.job import ROLES, ClusterJob
from airflow_provider_kueue.jobs.clusters.sizing import (
    CORES_VARIABLE,
    MEMORY_VARIABLE,
    Size,
    size_of,
)
from airflow_provider_kueue.jobs.common.credentials import Generated, escape
from airflow_provider_kueue.jobs.common.job import Target
from airflow_provider_kueue.jobs.common.metadata import METADATA, check_entry
from airflow_provider_kueue.jobs.common.pod_templates import check_pod, extended, merged
from airflow_provider_kueue.jobs.common.validation import child, to_count
from airflow_provider_kueue.jobs.spark.driver import from_field
from airflow_provider_kueue.jobs.spark.driver_files import PROPERTIES_FILE, RUN_FOLDER, DriverFiles
from airflow_provider_kueue.jobs.spark.job import IMAGE, K8S, NAMESPACE, Conf, SparkJob, Template
from airflow_provider_kueue.jobs.spark.pods import BATCH_SCHEDULERS
from airflow_provider_kueue.jobs.spark.settings import OTHER_SCHEDULER
from airflow_provider_kueue.jobs.spark.sizing import to_mebibytes
from airflow_provider_kueue.jobs.spark.translate import SparkTranslator
from airflow_provider_kueue.kube.names import is_dns_label, is_label_value
from airflow_provider_kueue.kube.objects import Json
from airflow_provider_kueue.kueue import well_known
from airflow_provider_kueue.kueue.roles import Role, RunSpec, SpecError

_PORTS = {"master": {"web": 8080, "spark": 7077, "rest": 6066}, "worker": {"web": 8081}}
_MASTER_PORT = _PORTS["master"]["spark"]
_WORK_FOLDER = "/opt/spark/work"
_DAEMON = (
    'exec "${{SPARK_HOME:-/opt/spark}}/bin/spark-class" org.apache.spark.deploy.{} '
    f"--properties-file {RUN_FOLDER}/{PROPERTIES_FILE}"
)
# Pods start in any order, and after one failure a worker waits up to 15 seconds to try again.
_AWAIT_MASTER = "trap 'exit 143' TERM; until (: >/dev/tcp/{}/{}) 2>/dev/null; do sleep 0.5; done"
_SECONDS_TO_LISTEN = 600
_REPLACEMENTS_PER_WORKER = 10
_POD_SETTINGS = (IMAGE, IMAGE + ".pullPolicy", IMAGE + ".pullSecrets", K8S + "scheduler.name")


def service_name(cluster: str, role: str) -> str:
    return f"{cluster}-{role}-svc"


def address(run: str, namespace: str) -> str:
    return f"spark://{service_name(run, 'master')}.{namespace}.svc:{_MASTER_PORT}"


class ClusterTranslator(SparkTranslator):
    def build(self, job: SparkJob, target: Target) -> RunSpec:
        assert isinstance(job, ClusterJob)
        if target.as_first_release:
            raise SpecError("the first release had no clusters")
        return _Builder(job, target).spec()


class _Builder:
    def __init__(self, job: ClusterJob, target: Target) -> None:
        self.job = job
        self.target = target
        self.findings = job.findings
        self.conf = Conf(job.conf, job.findings)
        self.files = DriverFiles(f"{target.name}-conf", target.secret)
        self.name = job.cluster_name.value if job.cluster_name else target.name
        self.offers: dict[str, str] = {}

    def spec(self) -> RunSpec:
        job, run, workers = self.job, self.target.name, self._worker_count()
        self._check_name()
        self._add_properties()
        roles = (
            Role(name="master", lead=True, **self._pods("master")),
            Role(
                name="worker",
                count=workers,
                replacements=workers * _REPLACEMENTS_PER_WORKER,
                **self._pods("worker"),
            ),
        )
        if not (job.has_time_limit or job.queueing.max_run_seconds):
            reason = "never exits, so it holds its quota until you end the run; to limit that, set"
            self.findings.warn("SparkCluster", f"{reason} Kueue's label max-exec-time-seconds")
        # Workers and jobs use the run's own name, which no other cluster can have.
        services = [self._service(run, "master")]
        aliases = [self._service(self.name, role) for role in ROLES if self.name != run]
        with self.findings.at(""):
            services[:0] = self.files.manifests()
        return RunSpec(
            name=run,
            namespace=self.target.namespace,
            kind="cluster",
            roles=roles,
            ui_port=_PORTS["master"]["web"],
            attachments=(*services, *([] if aliases else [self._service(run, "worker")])),
            aliases=tuple(aliases),
            suspended=job.suspended,
            definition={"sources": job.given},
        )

    def _check_name(self) -> None:
        is_valid = is_dns_label(service_name(self.name, "master")) and self.name[:1].isalpha()
        if self.job.cluster_name and not is_valid:
            reason = "can't name a Service; use up to 52 of a-z, 0-9 and -, starting with a letter"
            self.findings.refuse(self.job.cluster_name.origin, reason)

    def _worker_count(self) -> int:
        if given := self.job.workers:
            with self.findings.at(given.origin):
                if count := to_count(given.value):
                    return count
                raise ValueError("must be at least 1, as the cluster doesn't grow")
        return 1

    def _add_properties(self) -> None:
        conf = Conf(self.job.conf, self.findings)
        for key in conf:
            if key.startswith(K8S) and key not in (NAMESPACE, *_POD_SETTINGS):
                conf.warn(key, "ignored: a standalone cluster doesn't read it; use a pod template")
            elif not key.startswith("spark."):
                conf.warn(key, "ignored, as by Spark, whose settings start with spark.")
            if key.startswith(K8S) or not key.startswith("spark."):
                conf.remove(key)
        conf.set_default("spark.shuffle.service.enabled", "true")  # For dynamic allocation.
        self.files.add_properties(conf)

    def _pods(self, role: str) -> Json:
        """The fields that both roles have."""
        given = [self._adapted(each) for each in self.job.templates if each.role == role]
        defaults = {"enableServiceLinks": False, "containers": [{"name": role}]}
        template: Json = reduce(extended, given, {"metadata": {}, "spec": defaults})
        template = merged(template, self._ours(role, template["spec"]))
        spec = template["spec"]
        if spec.get("schedulerName") in BATCH_SCHEDULERS:
            key = K8S + "scheduler.name"
            origin = self.conf.origin(key) if key in self.conf else f"{role} pod's schedulerName"
            self.findings.refuse(origin, OTHER_SCHEDULER)
        check_pod(spec, f"{role} pod", self.findings)
        for field in spec.keys() & {"containers", "initContainers"}:
            spec[field] = list(map(self.target.secret.protect, spec[field]))
        topology = (self.job.queueing.topologies | self.job.topologies).get(role)
        return {"container": role, "template": template, "topology": topology}

    def _adapted(self, given: Template) -> Json:
        """The template, less what is meant for Kueue and what the run sets."""
        template = deepcopy(given.value)
        for kind in METADATA:
            entries = template.get("metadata", {}).get(kind, {})
            for key, value in list(entries.items()):
                path = child(child(child(given.origin, "metadata"), kind), key)
                if not self.job.queueing.keeps(
                    kind, key, value, role=given.role, path=path, findings=self.findings
                ):
                    del entries[key]
        for container in template.get("spec", {}).get("containers", ()):
            if container.get("name") == given.role and container.keys() & {"command", "args"}:
                reason = f"the command of {given.role} is ignored; use an init container"
                self.findings.warn(given.origin, reason)
        return template

    def _ours(self, role: str, spec: Json) -> Json:
        """What the run lays over the user's templates."""
        conf, given = self.conf, spec["containers"][0]
        size = size_of(self.job, role, given)
        port = _MASTER_PORT if role == "master" else _PORTS[role]["web"]
        container: Json = {
            "name": role,
            "image": self._image(given),
            "command": ["bash"],
            "args": ["-c", Generated(escape(self._script(role)))],
            "env": self._env(role, size, {it.get("name"): it for it in given.get("env", ())}),
            "ports": [{"name": name, "containerPort": it} for name, it in _PORTS[role].items()],
            "resources": {"requests": size.requests},
            "volumeMounts": [{"name": "spark-run", "mountPath": RUN_FOLDER, "readOnly": True}],
            "terminationMessagePolicy": "FallbackToLogsOnError",
        }
        if "startupProbe" not in given:
            limits = {"periodSeconds": 1, "failureThreshold": _SECONDS_TO_LISTEN}
            container["startupProbe"] = {"tcpSocket": {"port": port}, **limits}
        if policy := conf.text(IMAGE + ".pullPolicy"):
            container["imagePullPolicy"] = policy
        ours: Json = {"volumes": [{"name": "spark-run", **self.files.volume()}]}
        mounted = [each.get("mountPath") for each in given.get("volumeMounts", ())]
        if role == "worker" and _WORK_FOLDER not in mounted:
            ours["volumes"].append({"name": "spark-work", "emptyDir": {}})
            container["volumeMounts"].append({"name": "spark-work", "mountPath": _WORK_FOLDER})
        if names := conf.items(IMAGE + ".pullSecrets"):
            ours["imagePullSecrets"] = [{"name": name} for name in names]
        if scheduler := conf.text(K8S + "scheduler.name"):
            ours["schedulerName"] = scheduler
        labels = self._labels(role) | {"spark.operator/spark-cluster-name": self.name}
        return {"metadata": {"labels": labels}, "spec": ours | {"containers": [container]}}

    def _image(self, container: Json) -> str:
        is_written = IMAGE in self.conf and not self.conf.setting(IMAGE).is_implied
        image = self.conf.text(IMAGE) if is_written else container.get("image")
        image = image or self.conf.text(IMAGE)
        image = image.replace("{{SPARK_VERSION}}", self.job.spark_version or "{{SPARK_VERSION}}")
        if not re.fullmatch(r"[\w.:/@\[\]-]+", image, re.ASCII):
            problem = f"{image[:200]!r} is not an image" if image else "is missing"
            origin = self.conf.origin(IMAGE) if image else "image"
            self.findings.refuse(origin, f"{problem}; give one like apache/spark:4.0.1")
        return image

    def _script(self, role: str) -> str:
        if role == "master":
            return f"{_DAEMON.format('master.Master')} --port {_MASTER_PORT}"
        master = service_name(self.target.name, "master")
        options = f"--webui-port {_PORTS[role]['web']} --work-dir {_WORK_FOLDER}"
        return (
            f"{_AWAIT_MASTER.format(master, _MASTER_PORT)}; "
            f"{_DAEMON.format('worker.Worker')} {options} spark://{master}:{_MASTER_PORT}"
        )

    def _env(self, role: str, size: Size, given: dict[str, Json]) -> list[Json]:
        # A worker's own JVM has to fit in the overhead, beside its executors' heaps.
        heap = size.heap if role == "master" else max(128, min(1024, size.overhead - 128))
        values = {} if "SPARK_DAEMON_MEMORY" in given else {"SPARK_DAEMON_MEMORY": f"{heap}m"}
        if role == "worker":
            cores = self._at_most(size.cores, given.get(CORES_VARIABLE), to_count)
            memory = self._at_most(size.heap, given.get(MEMORY_VARIABLE), to_mebibytes)
            values |= {CORES_VARIABLE: str(cores), MEMORY_VARIABLE: f"{memory}m"}
            self.offers[well_known.WORKER_CORES] = str(cores)
            self.offers[well_known.WORKER_MEBIBYTES] = str(memory)
        literal = [{"name": name, "value": Generated(value)} for name, value in values.items()]
        return [from_field("SPARK_LOCAL_HOSTNAME", "status.podIP"), *literal]

    def _at_most(self, reserved: int, variable: Json | None, parse: Callable[[str], int]) -> int:
        """Left alone, a worker would offer all of its node."""
        if variable is None:
            return reserved
        with suppress(ValueError):
            if 0 < (wanted := parse(variable.get("value", ""))) <= reserved:
                return wanted
        reason = f"{variable['name']} is ignored: a worker offers what its pod has reserved"
        self.findings.warn("worker pod", reason)
        return reserved

    def _labels(self, role: str) -> dict[str, str]:
        version = self.job.spark_version
        is_valid = version and is_label_value(version)
        return {"spark-role": role, **({"spark-version": str(version)} if is_valid else {})}

    def _service(self, cluster: str, role: str) -> Json:
        given = self.job.services.get(role, {})
        for kind, entries in given.items():
            for key, value in entries.items():
                with self.findings.at(child(f"spec.{role}Spec.serviceMetadata.{kind}", key)):
                    check_entry(kind, key, value)
        ours = {"name": service_name(cluster, role), "labels": self._labels(role)}
        ours["annotations"] = self.offers
        spec = {
            "clusterIP": "None",
            # Otherwise DNS would have no record at first, and clients would cache that answer.
            "publishNotReadyAddresses": True,
            "selector": {well_known.RUN: self.target.name, well_known.ROLE: role},
            "ports": [{"name": name, "port": port} for name, port in _PORTS[role].items()],
        }
        return {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": merged(given, ours),
            "spec": spec,
        }
