"""Builds jobs for tests, and reads their runs as the kubelet and Spark would."""

import base64
import json
import re
from functools import partial
from pathlib import Path

import javaproperties
import pytest

from airflow_provider_kueue.jobs.common.files import read_file
from airflow_provider_kueue.jobs.common.job import Defaults
from airflow_provider_kueue.jobs.spark.job import SparkJob
from airflow_provider_kueue.jobs.spark.readers.arguments import read_arguments
from airflow_provider_kueue.jobs.spark.readers.defaults import read_defaults
from airflow_provider_kueue.jobs.spark.readers.job_file import read_job_file
from airflow_provider_kueue.jobs.spark.translate import SparkTranslator
from airflow_provider_kueue.kueue.roles import SpecError

SAMPLES = Path(__file__).with_name("samples")
K8S = "spark.kubernetes."
DEFAULTS = {"queue_name": "q", "image": "spark:4", "application": "local:///app.jar"}


def translated(
    file=None,
    *,
    folder=SAMPLES,
    also_in=(),
    confidential=(),
    name="run",
    site_defaults=(),
    upload_url=None,
    reductions=None,
    **arguments,
):
    """Without a file, a minimal job stands in for whatever the arguments leave out."""
    job = SparkJob(read_file=partial(read_file, folders=[folder]), folders=[folder, *also_in])
    job.confidential = set(confidential)
    if file is not None:
        read_job_file(job, file, "job file")
    read_arguments(job, **(arguments if file is not None else DEFAULTS | arguments))
    layers = [read_defaults(it, "site", read_file, [folder], job.findings) for it in site_defaults]
    defaults = Defaults(upload_url=upload_url, reductions=reductions or {})
    return Run(SparkTranslator(job, layers).translate(name, defaults))


def problems(file=None, **arguments):
    with pytest.raises(SpecError) as raised:
        translated(file, **arguments)
    return list(raised.value.problems)


def expand(text, variables):
    """The kubelet's `$(VAR)` expansion."""
    pattern = r"\$\$|\$\(([^)]*)\)"
    return re.sub(pattern, lambda m: "$" if m[1] is None else variables.get(m[1], m[0]), text)


class Run:
    def __init__(self, spec):
        self.spec = spec
        self.roles = {role.name: role for role in spec.roles}
        self.attachments = {each["kind"]: each for each in reversed(spec.attachments)}
        self.secrets = self.attachments.get("Secret", {}).get("stringData", {})
        self.public_files = self.attachments["ConfigMap"]["data"]
        self.pods = {"driver": self.roles["driver"].template}
        self.files = self._mounted_files()
        self.conf = javaproperties.loads(self.files["spark.properties"])
        if "executor" in self.roles:
            self.pods["executor"] = json.loads(self.files["executor-template.yaml"])

    def container(self, role):
        return self.pods[role]["spec"]["containers"][0]

    def env(self, role):
        """The variables that the container starts with. A downward one reads as <its field>."""
        variables = {}
        for entry in self.container(role).get("env", ()):
            source = entry.get("valueFrom", {})
            if "fieldRef" in source:
                variables[entry["name"]] = f"<{source['fieldRef']['fieldPath']}>"
            elif "secretKeyRef" in source:
                variables[entry["name"]] = self.secrets.get(source["secretKeyRef"]["key"])
            else:
                variables[entry["name"]] = expand(entry.get("value", ""), variables)
        return variables

    @property
    def args(self):
        return [expand(each, self.env("driver")) for each in self.container("driver")["args"]]

    @property
    def command_line_conf(self):
        pairs = zip(self.args, self.args[1:], strict=False)
        return dict(value.split("=", 1) for flag, value in pairs if flag == "--conf")

    def mounts(self, role):
        """Each mount's path, and the source of its volume."""
        volumes = {each["name"]: each for each in self.pods[role]["spec"].get("volumes", ())}
        return {
            mount["mountPath"]: {k: v for k, v in volumes[mount["name"]].items() if k != "name"}
            for mount in self.container(role).get("volumeMounts", ())
        }

    def outside_the_secret(self):
        public = [each for kind, each in self.attachments.items() if kind != "Secret"]
        templates = [role.template for role in self.spec.roles]
        return json.dumps([public, templates, self.spec.warnings], ensure_ascii=False)

    def _mounted_files(self):
        def binary(kind, field):
            entries = self.attachments.get(kind, {}).get(field, {})
            return {name: base64.b64decode(content) for name, content in entries.items()}

        data = {
            "configMap": self.public_files | binary("ConfigMap", "binaryData"),
            "secret": self.secrets | binary("Secret", "data"),
        }
        return {
            item["path"]: data[kind][item["key"]]
            for source in self.mounts("driver")["/opt/spark/run"]["projected"]["sources"]
            for kind, projection in source.items()
            for item in projection["items"]
        }
