"""What driver and executor pods have in common: the user's templates, with the settings on top."""

import json
import re
from copy import deepcopy
from functools import reduce

from airflow_provider_kueue.jobs.common.credentials import HOOKS, RunSecret, WithReferences
from airflow_provider_kueue.jobs.common.job import Target
from airflow_provider_kueue.jobs.common.metadata import MetadataKind, check_label_value, object_name
from airflow_provider_kueue.jobs.common.pod_templates import (
    all_containers,
    check_pod,
    extended,
    merged,
)
from airflow_provider_kueue.jobs.common.validation import child
from airflow_provider_kueue.jobs.spark import sizing
from airflow_provider_kueue.jobs.spark.job import (
    APP_NAME,
    IMAGE,
    K8S,
    Conf,
    Language,
    SparkJob,
    Template,
    container_name,
    env_prefix,
)
from airflow_provider_kueue.jobs.spark.overrides import combined, settle
from airflow_provider_kueue.jobs.spark.settings import OTHER_SCHEDULER
from airflow_provider_kueue.jobs.spark.volumes import hadoop_mounts
from airflow_provider_kueue.kube.names import is_label_key
from airflow_provider_kueue.kube.objects import Json
from airflow_provider_kueue.kube.quantities import parse_quantity
from airflow_provider_kueue.kueue.roles import Memory

APP_ID_LABEL = "spark-app-selector"
PLACEHOLDER = re.compile(r"\{\{(APP_ID|EXECUTOR_ID)}}")
REFERENCE = re.compile(r"(?<!\$)\$\((\w+)\)")

_SPARKS_LABELS = (APP_ID_LABEL, "spark-role", "spark-exec-id", "spark-app-name", "spark-version")
BATCH_SCHEDULERS = ("volcano", "yunikorn")
_PULL_POLICIES = ("Always", "IfNotPresent", "Never")


class Pod:
    """One role's pod template under construction. Its Spark container comes first."""

    def __init__(self, role: str, job: SparkJob, conf: Conf) -> None:
        self.role = role
        self._job = job
        self._conf = conf
        self._findings = conf.findings
        self.template: Json = {"metadata": {}, "spec": {"containers": []}}
        self.added_by_spark: list[Json] = []
        """Volumes that the pod will have although its template doesn't. Sidecars may mount them."""
        self.memory: Memory | None = None
        self.declared_memory: Memory | None = None
        self.overlay(container={})

    @property
    def spec(self) -> Json:
        spec: Json = self.template["spec"]
        return spec

    @property
    def container(self) -> Json:
        container: Json = self.spec["containers"][0]
        return container

    def overlay(self, *templates: Json, container: Json | None = None) -> None:
        """Lay templates over the pod, and then fields over its Spark container."""
        if container is not None:
            named = {"name": container_name(self.role), **container}
            templates = (*templates, {"spec": {"containers": [named]}})
        self.template = reduce(merged, templates, self.template)

    def configure(self, language: Language, target: Target) -> None:
        """Apply the user's templates, and the settings that both roles have."""
        run = target.name
        self._apply_templates(target)
        self._apply_metadata("labels", run)
        self._apply_metadata("annotations", run)
        self._apply_image()
        self._apply_placement()
        declared = sizing.memory_of(self._conf, self.role, language)
        reduction = target.reductions.get(self.role)
        self.memory = sizing.reduce_memory(self._conf, self.role, declared, reduction)
        self.declared_memory = None if self.memory == declared else declared
        self._apply_resources(sizing.resources(self._conf, self.role, self.memory))
        self._apply_security()
        self.spec["restartPolicy"] = "Never"
        self.container.setdefault("terminationMessagePolicy", "FallbackToLogsOnError")
        self.overlay(hadoop_mounts(self._conf, self.role).template(self.role))

    def has_variable(self, name: str) -> bool:
        return any(variable.get("name") == name for variable in self.container.get("env", ()))

    def warn_of_references(self, text: str, origin: str) -> None:
        """The kubelet expands no `$(VAR)` in the operator's arguments, unlike in a job file."""
        prefixes = (env_prefix(self.role), f"{K8S}{self.role}.secretKeyRef.")
        names = {name for prefix in prefixes for name in self._conf.under(prefix)}
        names |= {variable.get("name") for variable in self.container.get("env", ())}
        for name in () if isinstance(text, WithReferences) else REFERENCE.findall(text):
            is_variable = name in names or name.startswith("SPARK_")
            if is_variable or "envFrom" in self.container:
                reason = f"$({name}) is passed as written; have the application read the variable"
                self._findings.warn(origin, reason, added=not is_variable)

    def finish(self, secret: RunSecret) -> Json:
        """The checked template, with its credentials moved into the Secret."""
        volumes = [*self.spec.get("volumes", ()), *self.added_by_spark]
        check_pod(self.spec | {"volumes": volumes}, f"{self.role} pod", self._findings)
        for container in all_containers(self.spec):
            for hook in HOOKS:
                if hook in container and secret.holds(json.dumps(container[hook])):
                    reason = "seems to hold a credential, which anyone can read; use a variable"
                    path = f"{self.role} pod: the {hook} of {container.get('name')}"
                    self._findings.warn(path, reason)
        spec = _without_empty_lists(self.spec)
        for field in ("containers", "initContainers"):
            if field in spec:
                spec[field] = [_without_empty_lists(secret.protect(each)) for each in spec[field]]
        return {**self.template, "spec": spec}

    def _key(self, name: str) -> str:
        """The role's own setting of this name, or else the one for both roles."""
        return self._conf.first_of(f"{K8S}{self.role}.{name}", K8S + name)

    def _apply_templates(self, target: Target) -> None:
        given = [each for each in self._job.templates if each.role == self.role]
        written = [it._replace(value=self._adapted(it)) for it in given if not it.is_implied]
        own = [each for each in written if not each.layer]
        self.overlay(*(each.value for each in given if each.is_implied))
        for template in (each for each in written if each.layer):
            self.template = extended(self.template, template.value)
        own_template = combined(own, self._findings)
        self.template = extended(self.template, own_template)
        if not target.as_first_release:
            settle(self.role, own_template, written, self._conf)

    def _adapted(self, given: Template) -> Json:
        """The template, less what Spark would overwrite and what is meant for Kueue."""
        template, metadata_path = deepcopy(given.value), f"{given.origin}.metadata"
        metadata = template.get("metadata", {})
        for kind in ("labels", "annotations"):
            for key, value in list(metadata.get(kind, {}).items()):
                if not self._keeps(kind, key, value, child(f"{metadata_path}.{kind}", key)):
                    del metadata[kind][key]
        if template.get("spec", {}).get("restartPolicy", "Never") != "Never":
            reason = "Spark's pods are never restarted; remove this, and use the task's retries"
            self._findings.refuse(f"{given.origin}.spec.restartPolicy", reason)
        if containers := template.get("spec", {}).get("containers"):
            names = [container.get("name") for container in containers]
            chosen = self._conf.text(f"{K8S}{self.role}.podTemplateContainerName")
            wanted = [name for name in (container_name(self.role), chosen) if name in names]
            index = names.index(wanted[0]) if wanted else 0
            self._adapt_container(containers[index], f"{given.origin}.spec.containers[{index}]")
        return template

    def _adapt_container(self, container: Json, path: str) -> None:
        container["name"] = container_name(self.role)
        if container.pop("args", None):
            self._findings.warn(f"{path}.args", "ignored: use the application's arguments")
        sizes = container.get("resources", {})
        overwritten = [("requests", "cpu"), ("requests", "memory"), ("limits", "memory")]
        if any(name in sizes.get(part, ()) for part, name in overwritten):
            reason = (
                f"Spark overwrites CPU requests and memory; set the {self.role}'s cores and memory"
            )
            self._findings.warn(f"{path}.resources", reason)

    def _keeps(self, kind: MetadataKind, key: str, value: str, path: str) -> bool:
        if kind == "labels" and key in _SPARKS_LABELS:
            self._findings.warn(path, "ignored: Spark sets this label")
            return False
        return self._job.queueing.keeps(
            kind, key, value, role=self.role, path=path, findings=self._findings
        )

    def _apply_metadata(self, kind: MetadataKind, run: str) -> None:
        for name, key in self._conf.under(f"{K8S}{self.role}.{kind.removesuffix('s')}.").items():
            value = with_stand_ins(self._conf[key], run)
            if not self._keeps(kind, name, value, self._conf.origin(key)):
                self._conf.remove(key)
            elif value == self._conf[key]:
                self.overlay({"metadata": {kind: {name: value}}})
            elif self.role == "driver":  # An executor's stay in the conf, for Spark to fill in.
                self._conf.warn(
                    key, "gets the run's name: the application has no id until admitted"
                )
                self.overlay({"metadata": {kind: {name: value}}})

    def _apply_image(self) -> None:
        conf, key = self._conf, self._key("container.image")
        image = conf.text(key) or self.container.get("image", "")
        if self._job.spark_version:
            image = image.replace("{{SPARK_VERSION}}", self._job.spark_version)
        if not image:
            self._findings.refuse("image", f"is missing; give one, or set {IMAGE}")
        elif "{{SPARK_VERSION}}" in image:
            conf.refuse(
                key, "only a manifest's sparkVersion fills {{SPARK_VERSION}}; write the tag"
            )
        elif not re.fullmatch(r"[\w.:/@\[\]-]+", image, re.ASCII):
            conf.refuse(key, f"{image[:200]!r} is not an image; write one like apache/spark:4.0.1")
        conf[key if key in conf else f"{K8S}{self.role}.container.image"] = image
        policy_key = IMAGE + ".pullPolicy"
        policy = conf.text(policy_key) or self.container.get("imagePullPolicy", "IfNotPresent")
        if policy not in _PULL_POLICIES:
            conf.refuse(policy_key, f"must be one of {', '.join(_PULL_POLICIES)}")
        self.container.update(image=image, imagePullPolicy=policy)

    def _apply_placement(self) -> None:
        conf = self._conf
        keys = conf.under(K8S + "node.selector.") | conf.under(f"{K8S}{self.role}.node.selector.")
        for label, key in keys.items():
            if not is_label_key(label):
                conf.refuse(key, "is not a node label, such as kubernetes.io/arch")
            conf.read(key, check_label_value)
            self.overlay({"spec": {"nodeSelector": {label: conf.text(key)}}})
        key = self._key("scheduler.name")
        if key in conf:
            self.spec["schedulerName"] = conf.text(key)
        if self.spec.get("schedulerName") in BATCH_SCHEDULERS:
            origin = conf.origin(key) if key in conf else f"{self.role} pod's schedulerName"
            self._findings.refuse(origin, OTHER_SCHEDULER)

    def _apply_resources(self, sized: Json) -> None:
        requests = self.container.get("resources", {}).get("requests", {})
        for device in sized["limits"].keys() & requests.keys():
            requests[device] = sized["limits"][device]
        self.overlay(container={"resources": sized})
        request, limit = sized["requests"]["cpu"], self.container["resources"]["limits"].get("cpu")
        if limit and parse_quantity(limit) < parse_quantity(request):
            reason = f"the CPU limit, {limit}, is below the request, {request}; raise or remove it"
            self._conf.refuse(f"{K8S}{self.role}.limit.cores", reason)

    def _apply_security(self) -> None:
        accounts = (
            f"{K8S}authenticate.{each}.serviceAccountName" for each in (self.role, "driver")
        )
        if account := self._conf.read(self._conf.first_of(*accounts), object_name):
            self.spec.pop("serviceAccount", None)
            self.spec["serviceAccountName"] = account
        context = self.container.get("securityContext", {})
        added = context.get("capabilities", {}).get("add", ())
        must_escalate = context.get("privileged") or {"SYS_ADMIN", "CAP_SYS_ADMIN"} & set(added)
        allowed = self._conf.flag(
            self._key("securityContext.allowPrivilegeEscalation"),
            default=context.get("allowPrivilegeEscalation", bool(must_escalate)),
        )
        self.overlay(container={"securityContext": {"allowPrivilegeEscalation": allowed}})


def with_stand_ins(text: str, run: str) -> str:
    """The text with valid values for the ids that Spark fills in once the run has started."""
    return PLACEHOLDER.sub(lambda match: run if match[1] == "APP_ID" else "0", text)


def app_name_label(conf: Conf) -> str:
    return re.sub(r"[^a-z0-9]+", "-", conf[APP_NAME].lower())[:63].strip("-")


def secret_variables(conf: Conf, role: str) -> list[Json]:
    """The env entries of `<role>.secretKeyRef.*`."""
    entries = []
    for name, key in conf.under(f"{K8S}{role}.secretKeyRef.").items():
        if match := re.fullmatch(r"([a-z0-9.-]+):([\w.-]+)", conf.text(key), re.ASCII):
            source = {"secretKeyRef": {"name": match[1], "key": match[2]}}
            entries.append({"name": name, "valueFrom": source})
        else:
            conf.refuse(key, "must name a Secret and one of its keys, as name:key")
    return entries


def _without_empty_lists(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value != []}
