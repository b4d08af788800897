"""The plan: what is fixed about a run when it is submitted. It is stored on the Workload."""

from dataclasses import dataclass
from typing import Any

from pydantic import SerializerFunctionWrapHandler, model_serializer

from airflow_provider_kueue.jobs.kinds import application_id
from airflow_provider_kueue.kube.names import digest, label_value, unique_name
from airflow_provider_kueue.kueue import well_known
from airflow_provider_kueue.kueue.pod_sets import Priority
from airflow_provider_kueue.kueue.roles import RoleRules
from airflow_provider_kueue.state.formats import FORMAT, Frozen
from airflow_provider_kueue.state.policy import Policy

_SELDOM_SET = ("idle_seconds", "runs_on", "ui_port", "usual_seconds")


class Origin(Frozen):
    """The Airflow task instance that a run belongs to."""

    dag_id: str
    task_id: str
    run_id: str
    map_index: int = -1
    try_number: int = 1
    max_tries: int = 0
    """Clearing a task raises this and retrying doesn't, which is how the two are told apart."""
    installation: str | None = None
    """Which Airflow it is in. None in a run from a release that didn't record it."""
    owner: str | None = None
    is_second_run: bool | None = None
    """The same try had a run before this one, which `autosize` had made too small."""

    def __str__(self) -> str:
        index = f"[{self.map_index}]" if self.map_index >= 0 else ""
        return f"{self.dag_id}.{self.task_id}{index}"

    @property
    def task_key(self) -> str:
        """The same for every try."""
        task = (self.dag_id, self.task_id, self.run_id, self.map_index)
        return digest(*task, *filter(None, [self.installation]), length=32)

    @property
    def run_name(self) -> str:
        run = (self.try_number, 2) if self.is_second_run else (self.try_number,)
        return unique_name(f"{self.task_id}-{self.dag_id}", self.task_key, *run)

    @property
    def labels(self) -> dict[str, str]:
        values = {
            well_known.TASK: self.task_key,
            well_known.DAG_ID: self.dag_id,
            well_known.TASK_ID: self.task_id,
            well_known.INSTALLATION: self.installation,
        }
        return {key: label_value(value) for key, value in values.items() if value}

    def is_retry_of(self, earlier: "Origin") -> bool:
        return self.max_tries == earlier.max_tries and self.try_number > earlier.try_number

    @model_serializer(mode="wrap")
    def _as_it_was_stored(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {name: value for name, value in serialize(self).items() if value is not None}


class GrowthPlan(Frozen):
    max_count: int | None = None
    priority: Priority | None = None
    """None follows the run's own."""


@dataclass(frozen=True, kw_only=True)
class RolePlan(RoleRules):
    growth: GrowthPlan | None = None


class SharedRunRef(Frozen):
    """A shared run in the same namespace."""

    name: str
    uid: str


class Plan(Frozen):
    version: int = FORMAT
    kind: str
    roles: dict[str, RolePlan]
    policy: Policy
    id_label: str | None = None
    run_seconds: int | None = None
    """The limit on time admitted, summed over attempts."""
    fingerprint: str = ""
    """What the first release compares in place of `job_hash`, as during a rolling upgrade."""
    job_hash: str = ""
    """Equal for two submissions of the same job, whatever their names and releases."""
    origin: Origin | None = None
    sole_flavors: tuple[str, ...] = ()
    """The queue's flavors that were alone in their resource group. It only helps explain a wait."""
    idle_seconds: float | None = None
    """A shared run ends when no task has used it for this long."""
    runs_on: SharedRunRef | None = None
    """The shared run without which this one can't work."""
    ui_port: int | None = None
    usual_seconds: tuple[float, ...] = ()
    """For how long the task's recent runs held their quota. Start estimates go by it."""
    reads_all_records: bool = False
    """The release that submitted it reads a record that is packed, or is in a condition."""

    def application_id(self, workload_uid: str, attempt: int) -> str:
        return application_id(self.kind, workload_uid, attempt)

    @model_serializer(mode="wrap")
    def _without_unused(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        unused = [name for name in _SELDOM_SET if getattr(self, name) in (None, ())]
        unused += [] if self.reads_all_records else ["reads_all_records"]
        return {name: value for name, value in serialize(self).items() if name not in unused}
