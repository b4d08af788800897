"""A run's line on the Usage page. It is stored apart from its summary, which is far larger."""

from typing import Literal

from pydantic import Field

from airflow_provider_kueue.state.formats import FORMAT, Frozen
from airflow_provider_kueue.state.result import ReservedHours


class RunUsage(Frozen):
    version: int = FORMAT
    workload_uid: str
    ended_at: float
    namespace: str
    queue: str
    dag_id: str
    task_id: str
    owner: str = ""
    labels: dict[str, str] = Field(default_factory=dict)
    outcome: Literal["succeeded", "failed", "cancelled"]
    waits: tuple[float, ...] = ()
    """The seconds of each wait that ended in an admission."""
    evictions: int = 0
    reserved: ReservedHours
    lost: ReservedHours | None = None
    """The part of that in attempts that Kueue evicted."""
    used_cpu: float | None = None
    used_memory: float | None = None
    """These two are parts of `reserved`, or None if the run was not measured."""
    advice: tuple[str, ...] = ()
    """How it could reserve less."""
