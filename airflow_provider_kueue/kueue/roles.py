"""`RunSpec`, the list of roles that every kind of job is translated to, and `SpecError`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, model_validator

from airflow_provider_kueue.kube.names import is_label_key
from airflow_provider_kueue.kube.objects import Json


class SpecError(ValueError):
    """A job cannot run as written. Each problem names a field and what to do about it."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        if len(self.problems) == 1:
            return self.problems[0]
        return "\n  - ".join([f"{len(self.problems)} problems:", *self.problems])


class Topology(BaseModel):
    """Where Kueue's topology-aware scheduling puts a role's pods. Set exactly one field."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    required: str | None = None
    """A node label: all pods share one value of it, or the job waits."""
    preferred: str | None = None
    """A node label: all pods share one value of it where they can."""
    unconstrained: bool = False
    """Any nodes that have room."""

    @model_validator(mode="after")
    def _exactly_one(self) -> Self:
        levels = [level for level in (self.required, self.preferred) if level is not None]
        if len(levels) + self.unconstrained != 1:
            raise ValueError("set exactly one of required, preferred and unconstrained")
        if levels and not is_label_key(levels[0]):
            raise ValueError(f"{levels[0]!r} is not a node label, such as kubernetes.io/hostname")
        return self


@dataclass(frozen=True, kw_only=True)
class Growth:
    """Lets a generated role go past its count: each further pod asks Kueue for its own quota."""

    max_count: int | None = None
    priority_class: str | None = None
    """A WorkloadPriorityClass. Without one, growth has the run's priority."""


@dataclass(frozen=True, kw_only=True)
class Memory:
    """What the container of a JVM requests, in MiB."""

    heap: int
    overhead: int
    other: int = 0
    """Off-heap memory, and that set aside for Python."""

    @property
    def total(self) -> int:
        return self.heap + self.overhead + self.other


@dataclass(frozen=True, kw_only=True)
class Reduction:
    """What `autosize` reserves for a role, for as long as the job declares the same."""

    declared: Memory
    reserved: Memory


@dataclass(frozen=True, kw_only=True)
class RoleRules:
    """How a run treats a role's pods. The plan stores these fields, so each needs a default."""

    container: str
    """The container whose exit is the pod's verdict. Any others are sidecars."""
    variations: tuple[Json, ...] = ()
    """Where created pods differ in more than their index: a merge patch of the template for each.
    None may change what is reserved."""
    generated: bool = False
    """The driver creates these pods, from a `well_known.gated` template. Otherwise we do."""
    lead: bool = False
    """This pod's exit ends the run. Without a lead, every created pod must succeed."""
    replacements: int = 0
    """How many failed pods of a created role are replaced before the run fails."""
    ready_count: int | None = None
    """How many pods make the role ready, if fewer than were admitted."""
    min_running: int | None = None
    """The fewest generated pods that the job works with while the others can't start. Without it,
    all must start at first, and one is enough from then on."""
    keep_ended: int | None = None
    """For a driver that leaves its ended pods: how many to keep. The others are deleted."""
    surplus: Literal["hold", "delete"] = "hold"
    """What becomes of generated pods that there is no quota for."""
    memory: Memory | None = None
    declared_memory: Memory | None = None
    """What the job asked for, if `autosize` has reserved less."""


@dataclass(frozen=True, kw_only=True)
class Role(RoleRules):
    """Pods that are alike: one pod set of the Workload."""

    name: str
    count: int = 1
    template: Json = field(default_factory=dict)
    """A PodTemplateSpec. For a generated role it has only the fields that decide quota."""
    sample: Json | None = None
    """For a generated role, a whole PodTemplateSpec as the driver will create it. It is only
    dry-run, to learn what webhooks add, and never stored."""
    own_credentials: bool = False
    """It creates pods with other credentials than its service account's."""
    min_count: int | None = None
    """The fewest pods that the run accepts, for partial admission. One role may have it."""
    growth: Growth | None = None
    topology: Topology | None = None


@dataclass(frozen=True, kw_only=True)
class Upload:
    """A file that must be in object storage before the run is created."""

    url: str
    """It has the content's hash in it."""
    conn_id: str | None
    origin: str
    """The setting that names the location, for messages."""
    size: int
    sha256: str
    chunks: Callable[[], Iterator[bytes]] = field(compare=False, repr=False)


@dataclass(frozen=True)
class WorkerNeed:
    """What a job needs of one worker of the cluster that it runs on."""

    annotation: str
    """The one of the cluster's Service that says how much a worker has."""
    amount: int
    unit: str
    origin: str


@dataclass(frozen=True, kw_only=True)
class RunSpec:
    """Everything that one run creates."""

    name: str
    namespace: str
    queue_name: str = ""
    kind: str
    """A lower-case word, such as `spark`. See `jobs/kinds.py`."""
    roles: tuple[Role, ...]
    attachments: tuple[Json, ...] = ()
    """ConfigMaps, Secrets and Services, named after the run and owned by its Workload."""
    aliases: tuple[Json, ...] = ()
    """Services with a name of the user's, which the run does without if another has the name."""
    uploads: tuple[Upload, ...] = ()
    labels: dict[str, str] = field(default_factory=dict)
    """The user's labels of the Workload."""
    annotations: dict[str, str] = field(default_factory=dict)
    id_label: str | None = None
    """A label that created pods get as they are ungated, holding that attempt's application id."""
    priority_class: str | None = None
    """A WorkloadPriorityClass. Without one, the pods' PriorityClass counts."""
    ui_port: int | None = None
    """Where the run's main pod serves Spark's UI, if it does."""
    usual_seconds: tuple[float, ...] = ()
    """For how long the task's recent runs held their quota."""
    max_run_seconds: int | None = None
    suspended: bool = False
    idle_seconds: float | None = None
    """A shared run ends when no task has used it for this long."""
    runs_on: str | None = None
    """The Service of the cluster that does the job's work, which may be a shared run's."""
    needs: tuple[WorkerNeed, ...] = ()
    warnings: tuple[str, ...] = ()
    """Settings that mean nothing here, to show to the user."""
    of_this_try: tuple[str, ...] = ()
    """Like the name, texts that differ between tries without making it another job."""
    credentials: frozenset[str] = field(default=frozenset(), compare=False, repr=False)
    """These may also differ between tries."""
    definition: Json | None = field(default=None, compare=False, repr=False)
    """The job as its user gave it, less credentials, which retries compare. Without one they
    compare the roles and attachments."""
    first_release: "RunSpec | None" = field(default=None, compare=False, repr=False)
    """The same job as the first release translated it, to recognise the runs that it made."""
