"""The REST API of a running Spark driver.

It is reached through a port forward. The API server's proxy would need a route from the control
plane to the pod, which managed clusters and NetworkPolicies often deny.
"""

from dataclasses import dataclass
from typing import Annotated, TypeVar
from urllib.parse import quote

import aiohttp
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from pydantic.alias_generators import to_camel

from airflow_provider_kueue.kube.api import Api
from airflow_provider_kueue.kube.errors import ClusterError, UnavailableError
from airflow_provider_kueue.kube.port_forward import local_port, through_api_server
from airflow_provider_kueue.state.usage import Peaks, Progress

T = TypeVar("T")

_TIMEOUT = aiohttp.ClientTimeout(total=20)
_LARGEST_ANSWER = 32 * 2**20
# Spark's counts go below zero when its listener has dropped events.
_Count = Annotated[int, Field(gt=-(2**62), lt=2**62)]


class _Answer(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)


class _Application(_Answer):
    id: str


class _Job(_Answer):
    stage_ids: list[int]
    num_completed_stages: _Count
    num_skipped_stages: _Count
    num_tasks: _Count
    num_completed_indices: _Count
    num_skipped_tasks: _Count
    num_active_tasks: _Count
    num_failed_tasks: _Count


class _Executor(_Answer):
    id: str
    is_active: bool
    max_tasks: _Count
    active_tasks: _Count
    total_duration: _Count
    total_gc_time: _Count = Field(alias="totalGCTime")
    peak_memory_metrics: dict[str, _Count] | None = None

    @property
    def peaks(self) -> Peaks:
        metrics = self.peak_memory_metrics or {}
        heap = metrics.get("JVMHeapMemory", 0)
        kinds = ("JVM", "Python", "Other")
        resident = sum(metrics.get(f"ProcessTree{kind}RSSMemory", 0) for kind in kinds)
        managed = metrics.get("OnHeapUnifiedMemory", 0)
        return Peaks(
            heap=heap, managed=managed, resident=resident, outside_heap=max(0, resident - heap)
        )


_APPLICATIONS = TypeAdapter(list[_Application])
_JOBS = TypeAdapter(list[_Job])
_EXECUTORS = TypeAdapter(list[_Executor])


@dataclass(frozen=True)
class Sample:
    """An application at one moment."""

    progress: Progress | None
    """None until it has started a job."""
    peaks: dict[str, Peaks]
    slots: int
    """How many tasks its executors can run at once."""
    busy_slots: int
    gc_share: float
    size: int
    """The bytes that were read for it."""


async def read_sample(api: Api, namespace: str, pod: str, port: int) -> Sample:
    """Raises ForbiddenError if the port may not be forwarded, and else UnavailableError."""
    errors: list[ClusterError] = []
    async with (
        local_port(through_api_server(api, namespace, pod, port), errors.append) as local,
        aiohttp.ClientSession(f"http://127.0.0.1:{local}", timeout=_TIMEOUT) as session,
    ):
        reader = _Reader(session)
        try:
            # Only on Kubernetes does Spark take the id that we give it.
            (application,) = await reader.get("", _APPLICATIONS)
            path = f"/{quote(application.id, safe='')}"
            jobs = await reader.get(f"{path}/jobs", _JOBS)
            executors = await reader.get(f"{path}/allexecutors", _EXECUTORS)
        except (aiohttp.ClientError, OSError):
            raise next(iter(errors), UnavailableError(f"port {port} does not answer")) from None
        except (ValidationError, ValueError):
            raise UnavailableError(f"port {port} does not answer as Spark's API does") from None
    return _sample(jobs, executors, reader.size)


class _Reader:
    def __init__(self, session: aiohttp.ClientSession) -> None:
        self._session = session
        self.size = 0

    async def get(self, path: str, answer: TypeAdapter[T]) -> T:
        body = bytearray()
        async with self._session.get(f"/api/v1/applications{path}", allow_redirects=False) as got:
            if got.status != 200:
                raise UnavailableError(f"Spark's API answered {got.status}")
            async for chunk in got.content.iter_any():
                body += chunk
                if len(body) > _LARGEST_ANSWER:
                    raise UnavailableError("the answer of Spark's API is too large")
        self.size += len(body)
        return answer.validate_json(body)


def _sample(jobs: list[_Job], executors: list[_Executor], size: int) -> Sample:
    peaks: dict[str, Peaks] = {}
    for executor in executors:
        role = "driver" if executor.id == "driver" else "executor"
        peaks[role] = executor.peaks.merged(peaks.get(role, Peaks()))
    active = [executor for executor in executors if executor.is_active]
    task_time = sum(executor.total_duration for executor in executors)
    return Sample(
        progress=_progress(jobs) if jobs else None,
        peaks=peaks,
        slots=sum(executor.max_tasks for executor in active),
        busy_slots=sum(max(0, min(each.active_tasks, each.max_tasks)) for each in active),
        gc_share=sum(each.total_gc_time for each in executors) / task_time if task_time else 0,
        size=size,
    )


def _progress(jobs: list[_Job]) -> Progress:
    """A stage that runs again counts twice in Spark's figures."""
    return Progress(
        stages=sum(len(job.stage_ids) for job in jobs),
        stages_done=sum(
            min(len(job.stage_ids), job.num_completed_stages + job.num_skipped_stages)
            for job in jobs
        ),
        tasks=sum(job.num_tasks for job in jobs),
        tasks_done=sum(
            min(job.num_tasks, job.num_completed_indices + job.num_skipped_tasks) for job in jobs
        ),
        tasks_running=sum(max(0, job.num_active_tasks) for job in jobs),
        tasks_failed=sum(job.num_failed_tasks for job in jobs),
    )
