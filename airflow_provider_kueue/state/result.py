"""The result of a run, as it is pushed to XCom. Only plain JSON, so any Airflow can store it."""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

Outcome = Literal["submitted", "admitted", "succeeded", "failed"]


class PodCounts(TypedDict):
    reserved: int
    started: int
    lost: int
    """Pods that failed, or were taken away and replaced."""


class ReservedHours(TypedDict):
    cpu: float
    memory: float
    """In GiB-hours."""
    gpu: float


class RunResult(TypedDict):
    version: int
    kubernetes_conn_id: str | None
    namespace: str
    workload: str
    workload_uid: str | None
    driver_pod: str | None
    application_id: str | None
    outcome: Outcome
    reason: str | None
    exit_code: int | None
    attempts: int
    seconds_queued: float
    seconds_running: float
    flavors: dict[str, list[str]]
    """By role, such as `driver` and `executor`."""
    pods: dict[str, PodCounts]
    """By role, in the last attempt."""
    output: NotRequired[Any]
    """The JSON that the driver wrote to /dev/termination-log before it succeeded, or None."""
    evictions: NotRequired[int]
    reserved_hours: NotRequired[ReservedHours]
    """Over all attempts."""
    peak_memory: NotRequired[dict[str, int]]
    """By role, the most bytes that one of its pods was measured to use."""
    cores_busy: NotRequired[float | None]
    """The share of the time in which the executors' cores ran tasks, if it was measured."""
