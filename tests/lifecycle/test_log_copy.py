"""Copying a log from a kubelet that hangs, falls behind or rotates its file at a bad moment."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from aiohttp import web

from airflow_provider_kueue.kube.pacing import RateLimit
from airflow_provider_kueue.lifecycle import log_copy
from airflow_provider_kueue.lifecycle.cluster import Cluster
from airflow_provider_kueue.lifecycle.log_budget import END_BYTES
from airflow_provider_kueue.lifecycle.log_copy import LogCopy, LogSource
from airflow_provider_kueue.lifecycle.masking import RunMasks
from airflow_provider_kueue.state.record import Verdict
from airflow_provider_kueue.state.report import Report
from airflow_provider_kueue.state.run import RunRef
from airflow_provider_kueue.status.failures import explain_failure
from tests.support.loopback import api_answered_by, open_stream, until
from tests.support.proxy import status
from tests.support.runs import Story

REF = RunRef("ns", "run")


def entries(numbers, size=100):
    return [f"2026-01-01T00:00:00.{it:09}Z {f'line {it} ':x<{size}}\n".encode() for it in numbers]


class Kubelet:
    """The first request that follows gets `followed` and then nothing, whatever `file` holds."""

    def __init__(self, file, followed=(), *, hangs=False):
        self.file, self.followed, self.hangs = file, followed, hangs

    async def answer(self, request):
        query = request.query
        if not request.path.endswith("/log"):
            return status(404)
        if query.get("follow") == "true":
            response, body, self.followed = await open_stream(request), self.followed, ()
            await response.write(b"".join(body))
        if query.get("follow") == "true" or self.hangs:
            await asyncio.Future()
        body = b"".join(self.file[-int(query.get("tailLines", 0)) :])
        return web.Response(body=body[: int(query["limitBytes"])])


@asynccontextmanager
async def copying(kubelet, rate=None, *, at_end=False):
    """Yields the log, and finishes the copy on leaving."""
    story = Story()
    story.handle = lambda record: story.lines.extend(record.getMessage().splitlines())
    async with api_answered_by(kubelet.answer) as api:
        source = LogSource("ns", "pod", "main", "driver")
        copy = LogCopy(Cluster(api, rate), source, RunMasks(api, REF), story)
        if at_end:
            copy.finish()
        task = asyncio.create_task(copy.run())
        yield story
        copy.finish()
        await asyncio.wait_for(task, 30)


@pytest.fixture(autouse=True)
def quick_checks(monkeypatch):
    monkeypatch.setattr(log_copy, "_CHECK_INTERVAL", 0.1)


def numbers(story):
    return [int(line.split()[2]) for line in story.matching("[driver] line")]


async def test_a_burst_within_the_budget_is_complete():
    async with copying(Kubelet(entries(range(10_000))), at_end=True) as story:
        pass

    assert numbers(story) == list(range(10_000)) == list(range(len(story.lines)))


async def test_a_slow_log_gets_the_end_and_a_count_of_the_rest():
    async with copying(Kubelet(entries(range(10_000))), RateLimit(1000), at_end=True) as story:
        pass

    (notice,) = story.matching("Left out")
    assert f"Left out {10_000 - len(numbers(story)):,} lines" in notice
    assert numbers(story)[-20:] == list(range(9980, 10_000))
    assert len(str(story)) < 2 * END_BYTES


async def test_a_log_that_is_far_too_long_is_not_read_through():
    async with copying(Kubelet(entries(range(100_000))), at_end=True) as story:
        pass

    assert story.matching("Left out")
    assert (numbers(story)[0], numbers(story)[-300:]) == (0, list(range(99_700, 100_000)))


async def test_a_kubelet_that_hangs_holds_up_no_verdict(monkeypatch):
    monkeypatch.setattr(log_copy, "END_TIMEOUT", 0.2)

    async with copying(Kubelet([], entries([1]), hangs=True)) as story:
        await until(lambda: story.lines)

    assert story.lines[-1].startswith("The end of the pod's log is missing: it could not be read")


async def test_a_request_that_is_stuck_on_a_rotated_file_is_replaced():
    kubelet = Kubelet(entries(range(5000, 5010)), followed=entries(range(2000)))

    async with copying(kubelet) as story:
        await until(lambda: story.matching("line 5009"))

    assert numbers(story) == [*range(2000), *range(5000, 5010)]
    assert story.lines[2000].startswith("Left out the lines of the log of pod, from 2026")


async def test_an_end_that_was_rotated_away_is_reported(monkeypatch):
    monkeypatch.setattr(log_copy, "_CHECK_INTERVAL", 60)

    async with copying(Kubelet([], followed=entries(range(200), size=16_000))) as story:
        await until(lambda: story.matching("line 120 "))

    assert story.lines[-1].startswith("The kubelet rotated the log of pod")
    assert story.lines[-1].endswith("to its end may be missing")


async def test_the_excerpt_has_the_last_line_however_long_those_before_it_are():
    kubelet = Kubelet([*entries(range(20), size=1_000_000), *entries([20], size=0)])

    verdict = Verdict(fault="application", reason="Error", message="", pod="pod", container="main")

    async with api_answered_by(kubelet.answer) as api:
        excerpt = (await explain_failure(api, Report.of(REF, None, gone_with=verdict))).evidence

    assert excerpt.endswith("x\nline 20 ")
    assert len(excerpt) < 40 * 2100
