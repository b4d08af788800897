"""How near a start estimate comes to the real wait, beside place times mean duration.

Thirty jobs recur in rounds. Each estimate is taken soon after its run is submitted, so it knows
only of the runs before it, and only of the durations of earlier rounds.
"""

import asyncio
import logging
import random
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import mean, median

from airflow_provider_kueue.history import sizing
from airflow_provider_kueue.kube.credentials import ClusterConfig
from airflow_provider_kueue.lifecycle.cancel import delete_run
from airflow_provider_kueue.lifecycle.cluster import Cluster
from airflow_provider_kueue.lifecycle.runner import Runner
from airflow_provider_kueue.lifecycle.submit import submit
from airflow_provider_kueue.state.policy import Policy
from airflow_provider_kueue.state.recent import RecentRuns
from airflow_provider_kueue.status.describe import describe, with_start_estimate
from benchmarks.results import Figures
from benchmarks.rig import jobs
from benchmarks.rig.observer import Observer
from benchmarks.rig.site import Site
from tests.support import puppets
from tests.support.tenant import Tenant

_JOBS, _QUOTA = 30, 12
# One job that ends a second later can reorder its whole round, so it takes many rounds.
_ROUNDS = 9
_SIZES = (1, 1, 2, 2, 3, 4, 6)
_SHORTEST, _LONGEST, _VARIATION = 5, 25, 0.2
_SUBMISSION_INTERVAL = 0.5
# Kueue needs a moment to give a Workload its place.
_ASKED_AFTER = 1.5


@dataclass
class _Job:
    cpu: int
    seconds: float
    recent: RecentRuns = field(default_factory=RecentRuns)


@dataclass(frozen=True)
class _Answer:
    """In seconds from the moment of asking. Each is None if the start was said to be unknown."""

    wait: float
    place: int
    earliest: float | None
    likely: float | None
    latest: float | None


def measure(site: Site) -> Figures:
    tenant, draw = site.tenant(), random.Random(0)
    tenant.set_quota(cpu=_QUOTA)
    count = site.scaled(_JOBS, least=10)
    recurring = [_Job(draw.choice(_SIZES), draw.uniform(_SHORTEST, _LONGEST)) for _ in range(count)]
    with Observer(tenant) as observer:
        rounds = [
            asyncio.run(_round(tenant, observer, recurring, draw, number * count))
            for number in range(site.scaled(_ROUNDS, least=2))
        ]
    answers = [answer for later in rounds[1:] for answer in later]
    usual = mean(seconds for job in recurring for seconds in job.recent.usual_seconds)
    at_once = _QUOTA / mean(job.cpu for job in recurring)

    in_range = ((it.earliest or 0) <= it.wait <= (it.latest or 0) for it in answers)
    return {
        "start_estimate": {
            "waits": len(answers),
            "median_wait": median(it.wait for it in answers),
            "unknown": sum(it.likely is None for it in answers),
            "median_error": _error(answers, lambda it: it.likely),
            "median_error_by_round": [_error(each, lambda it: it.likely) for each in rounds[1:]],
            "share_in_range": mean(in_range),
            "place_times_mean_duration": _error(answers, lambda it: it.place * usual),
            "that_over_jobs_at_once": _error(answers, lambda it: it.place * usual / at_once),
        }
    }


def _error(answers: list[_Answer], estimate: Callable[[_Answer], float | None]) -> float:
    """The median share of the wait. An unknown start counts as wrong by the whole wait."""
    return median(abs((estimate(it) or 0) - it.wait) / it.wait for it in answers)


async def _round(
    tenant: Tenant, observer: Observer, recurring: list[_Job], draw: random.Random, first: int
) -> list[_Answer]:
    """The answers of the runs that had to wait."""
    async with Cluster.connect(ClusterConfig(kubeconfig_path=str(tenant.kubeconfig))) as cluster:
        runs = []
        for number, job in enumerate(draw.sample(recurring, len(recurring)), first):
            seconds = job.seconds * draw.uniform(1 - _VARIATION, 1 + _VARIATION)
            run = _run(cluster, tenant, observer, job, jobs.job_name(number), seconds)
            runs.append(asyncio.create_task(run))
            await asyncio.sleep(_SUBMISSION_INTERVAL)
        return [answer for answer in await asyncio.gather(*runs) if answer]


async def _run(
    cluster: Cluster, tenant: Tenant, observer: Observer, job: _Job, name: str, seconds: float
) -> _Answer | None:
    shape = puppets.template(tenant.images.tiny, f"usleep {round(seconds * 1e6)}", cpu=str(job.cpu))
    usual = job.recent.usual_seconds
    spec = puppets.run_spec(tenant.namespace, puppets.driver(shape), name=name, usual_seconds=usual)
    log = logging.getLogger(__name__)
    ref = (await submit(cluster, spec, Policy(), log)).ref
    running = asyncio.create_task(Runner(cluster, ref, log).reconcile())

    await asyncio.sleep(_ASKED_AFTER)
    asked_at, now = time.monotonic(), time.time()
    run = await describe(cluster, ref)
    start = (await with_start_estimate(cluster, run)).start if run else None

    report = await running
    await delete_run(cluster, ref)
    if not (report.summary and report.summary.state == "succeeded"):
        raise RuntimeError(f"{name} did not succeed: {report.verdict}")
    job.recent = job.recent.merged(sizing.remember(report.summary))
    wait = observer.when("admitted", name) - asked_at
    if not (run and run.position and start and wait > 0):
        return None
    times = (start.earliest, start.likely, start.latest)
    return _Answer(wait, run.position, *(each and each - now for each in times))
