"""The one path from a user's job to a `RunSpec`.

Readers fill in a `Job`. Its kind's `Translator` builds the roles and attachments. The steps here
do the rest: the Secret, the queue, the problems and warnings, and what a retry compares.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

from airflow_provider_kueue.jobs.common.credentials import (
    SHORTEST_FRAGMENT,
    Lookups,
    RunSecret,
    credentials_in,
    secret_name,
)
from airflow_provider_kueue.jobs.common.files import ReadFile
from airflow_provider_kueue.jobs.common.metadata import Queueing, object_name
from airflow_provider_kueue.jobs.common.validation import Findings, to_text
from airflow_provider_kueue.kube.objects import Json
from airflow_provider_kueue.kueue import well_known
from airflow_provider_kueue.kueue.roles import Reduction, RunSpec, SpecError


@dataclass(frozen=True)
class Defaults:
    """What a run takes from outside its job. The job's own values come before the first four."""

    namespace: str = "default"
    queue_name: str | None = None
    priority_class: str | None = None
    upload_url: str | None = None
    reductions: Mapping[str, Reduction] = field(default_factory=dict)
    """By role."""


@dataclass(kw_only=True)
class Job:
    """What a job of any kind has once it has been read."""

    read_file: ReadFile
    """Reads a file that the job names, such as a pod template."""
    files_read: set[str] = field(default_factory=set)
    findings: Findings = field(default_factory=Findings)
    lookups: Lookups = field(default_factory=Lookups)
    namespace: str | None = None
    queue_name: str | None = None
    priority_class: str | None = None
    queueing: Queueing = field(default_factory=Queueing)
    """What the job's labels ask of Kueue. The two fields above win over it."""


J = TypeVar("J", bound=Job)


@dataclass(frozen=True)
class Target:
    """The run that a job is translated for."""

    name: str
    namespace: str
    secret: RunSecret
    upload_url: str | None
    as_first_release: bool
    """Build what the first release built, so that a retry can recognise that release's runs. They
    store only a hash of the translation, warnings included. tests/formats has examples."""
    reductions: Mapping[str, Reduction] = field(default_factory=dict)


class Translator(ABC, Generic[J]):
    def __init__(self, job: J) -> None:
        self.job = job

    @abstractmethod
    def credentials(self) -> set[str]:
        """The credentials that are written in the job, as opposed to looked up."""

    @abstractmethod
    def build(self, job: J, target: Target) -> RunSpec:
        """The run's kind, roles and attachments, and as `definition` what the user gave.

        `job` is a copy of `self.job`. Report problems to its `findings`.
        """

    def values_to_mask(self, looked_up: set[str]) -> set[str]:
        """`looked_up` has the confidential values that templates put in the task's arguments."""
        return looked_up | self.credentials()

    def translate(self, name: str, defaults: Defaults | None = None) -> RunSpec:
        """The job's run, or a SpecError with everything that is wrong with the job."""
        defaults = defaults or Defaults()
        credentials = frozenset(self.job.lookups.credentials | self.credentials())
        spec = self._checked(name, defaults, credentials, as_first_release=False)
        definition = _canonical(spec.definition or {}, credentials, self.job.files_read)
        spec = replace(spec, credentials=credentials, definition=definition)
        with suppress(SpecError):  # Then the first release made no run of it.
            first = self._checked(name, defaults, credentials, as_first_release=True)
            spec = replace(spec, first_release=replace(first, definition=None))
        return spec

    def _checked(
        self, name: str, defaults: Defaults, credentials: frozenset[str], *, as_first_release: bool
    ) -> RunSpec:
        job = replace(
            self.job, findings=self.job.findings.copy(), queueing=deepcopy(self.job.queueing)
        )
        looked_up = job.lookups.everything if as_first_release else job.lookups.confidential
        secret = RunSecret(secret_name(name), looked_up | credentials)
        namespace = job.namespace or defaults.namespace
        reductions = {} if as_first_release else defaults.reductions
        target = Target(name, namespace, secret, defaults.upload_url, as_first_release, reductions)
        spec = self.build(job, target)

        for field_name in ("queue_name", "priority_class"):
            own, labelled = getattr(job, field_name), getattr(job.queueing, field_name)
            if own and labelled not in (None, own):
                job.findings.warn(field_name, "overrides the job's label for Kueue", added=True)
        queue = job.queue_name or job.queueing.queue_name or defaults.queue_name
        priority = job.priority_class or job.queueing.priority_class or defaults.priority_class
        if not queue:
            how = f"queue_name, --queue or the label {well_known.QUEUE_NAME}"
            job.findings.refuse("queue_name", f"is missing; name a LocalQueue with {how}")
        with job.findings.at("queue_name"):
            queue = queue and object_name(to_text(queue))
        with job.findings.at("priority_class"):
            priority = priority and object_name(to_text(priority))
        if job.findings.problems:
            raise SpecError(*map(secret.redact, job.findings.problems))
        unseen = job.findings.added if as_first_release else ()
        return replace(
            spec,
            queue_name=queue or "",
            priority_class=priority or None,
            max_run_seconds=job.queueing.max_run_seconds,
            labels=job.queueing.workload_labels(spec.roles),
            annotations=job.queueing.provisioning,
            warnings=tuple(secret.redact(it) for it in job.findings.warnings if it not in unseen),
        )


def _canonical(given: Json, credentials: Iterable[str], files: Iterable[str]) -> Json:
    """`given` with its credentials blanked, its scalars as text, and its files by base name.

    A file's folder may differ between tries, as each version of a DAG bundle has its own.
    """
    replacements = {path: path.rpartition("/")[2] for path in files}
    replacements |= dict.fromkeys({*credentials, *credentials_in(given)} - {""}, "***")
    longest_first = sorted(replacements, key=lambda text: (-len(text), text))
    pattern = re.compile("|".join(map(_occurrences, longest_first)) or "(?!)")

    def canonical(value: Any) -> Any:
        if isinstance(value, dict):
            return {str(key): canonical(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [canonical(each) for each in value]
        with suppress(ValueError):  # Anything else is unset, or in a field that nothing reads.
            return pattern.sub(lambda match: replacements[match[0]], to_text(value))
        return None

    return {name: canonical(each) for name, each in given.items() if each is not None}


def _occurrences(text: str) -> str:
    escaped = re.escape(text)
    return escaped if len(text) >= SHORTEST_FRAGMENT else rf"(?<!\w){escaped}(?!\w)"
