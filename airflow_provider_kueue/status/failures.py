"""Why a run failed, with the evidence from its pods."""

from dataclasses import dataclass

from airflow_provider_kueue.kube.api import Api
from airflow_provider_kueue.lifecycle.pod_logs import read_failure_excerpt
from airflow_provider_kueue.state.report import Cause, Report


@dataclass(frozen=True)
class Failure:
    headline: str
    """One line: the cause if it is known, and otherwise the verdict's message."""
    evidence: str = ""
    cause: Cause | None = None
    """It is stored in the task's history, so it has nothing confidential."""

    def __str__(self) -> str:
        return "\n".join(filter(None, [self.headline, self.evidence]))


async def explain_failure(api: Api, report: Report, *, is_masked: bool = False) -> Failure:
    """It never raises for what can't be read. For `is_masked`, see `RunMasks`."""
    verdict = report.verdict
    assert verdict
    if not (verdict.pod and verdict.container):
        return Failure(verdict.message)
    excerpt = await read_failure_excerpt(
        api, report.ref, verdict.pod, verdict.container, is_masked=is_masked
    )
    return Failure(verdict.message, excerpt.strip("\n"))
