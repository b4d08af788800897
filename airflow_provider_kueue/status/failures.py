"""Why a run failed, with the evidence from its pods."""

import asyncio
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from airflow_provider_kueue.history.causes import Run, find_cause, find_step_cause
from airflow_provider_kueue.history.last_error import LogLine
from airflow_provider_kueue.jobs.kinds import VALUE_PREFIX
from airflow_provider_kueue.jobs.spark.log_lines import JVM_FRAME, is_record
from airflow_provider_kueue.kube.api import Api
from airflow_provider_kueue.kube.errors import ClusterError
from airflow_provider_kueue.kube.logs import Line, LogReader
from airflow_provider_kueue.kube.objects import PODS, Json, parse_time
from airflow_provider_kueue.lifecycle.log_copy import without_group_markers
from airflow_provider_kueue.lifecycle.masking import CannotMaskError, Masks, RunMasks
from airflow_provider_kueue.state.report import Cause, Report
from airflow_provider_kueue.state.run import RunRef

_READ_TIMEOUT = 10
# The stack traces of one error of Spark's, and of its shutdown, can take over a thousand.
_LINES_TO_READ = 3000
_LINES_TO_SHOW = 40
_LONGEST_LINE = 2000
_CUT = " [...] "


@dataclass(frozen=True)
class Failure:
    headline: str
    """One line: the cause if it is known, and otherwise the verdict's message."""
    evidence: str = ""
    cause: Cause | None = None
    """It is stored in the task's history, so it has nothing confidential."""

    @classmethod
    def of(cls, cause: Cause | None, message: str, excerpt: str = "") -> "Failure":
        message, excerpt = without_group_markers(message), without_group_markers(excerpt)
        if cause is None:
            return cls(message, excerpt)
        evidence = "\n".join(filter(None, [message, excerpt]))
        return cls(without_group_markers(cause.text), evidence, cause)

    def __str__(self) -> str:
        return "\n".join(filter(None, [self.headline, self.evidence]))


@dataclass
class _Output:
    """What a pod has left, masked."""

    log: list[LogLine] = field(default_factory=list)
    step_report: str = ""
    ended_at: float = 0
    may_quote: bool = False
    """We have masked it ourselves, rather than left that to Airflow's log."""


async def explain_failure(api: Api, report: Report, *, is_masked: bool = False) -> Failure:
    """It never raises for what can't be read. For `is_masked`, see `RunMasks`."""
    verdict, output = report.verdict, _Output()
    assert verdict
    if verdict.pod and verdict.container:
        with suppress(ClusterError, TimeoutError):
            async with asyncio.timeout(_READ_TIMEOUT):
                await _read(api, report.ref, verdict.pod, verdict.container, output, is_masked)
    run = Run.of(verdict, report.summary, may_quote=output.may_quote)
    if output.step_report:
        cause = find_step_cause(run, output.step_report, verdict)
        return Failure.of(cause, verdict.message, output.step_report)
    cause, error = find_cause(run, verdict, output.log, ended_at=output.ended_at)
    lines = [line.text for line in output.log]
    if error and error.is_last and run.is_spark:
        own = [line for line in lines[error.start : error.end] if line and not is_record(line)]
        excerpt = failure_excerpt(f"The error in the log of {verdict.pod}:", own)
    else:
        excerpt = failure_excerpt(f"The last lines of {verdict.pod}:", lines)
    return Failure.of(cause, verdict.message, excerpt)


def failure_excerpt(title: str, log: Sequence[str]) -> str:
    """A JVM's stack traces run to hundreds of lines, and would leave no room for their causes."""
    lines = [line for line in log if not JVM_FRAME.fullmatch(line)][-_LINES_TO_SHOW:]
    return "\n".join([title, *map(_shortened, lines)]) if lines else ""


async def _read(
    api: Api, ref: RunRef, pod: str, container: str, output: _Output, is_masked: bool
) -> None:
    """It fills in `output` as it goes, so what was read before an error is kept."""
    try:
        masks, output.may_quote = await RunMasks(api, ref).for_pod(pod), True
    except CannotMaskError:
        if not is_masked:
            raise
        masks = Masks()
    exited = _exit_of(await api.find(PODS.path(ref.namespace, pod)), container)
    output.ended_at = parse_time(exited["finishedAt"]) if exited.get("finishedAt") else 0
    output.step_report = _step_report(exited.get("message", ""), masks)
    if not output.step_report:
        reader = LogReader(api, ref.namespace, pod, container, lambda _: None)
        for number, line in enumerate(await reader.tail(entries=_LINES_TO_READ, whole_lines=True)):
            text = masks.show(line, starts_midway=not number)
            if not text.startswith(VALUE_PREFIX):
                output.log.append(LogLine(text, _time_of(line)))


def _exit_of(pod: Json | None, container: str) -> Json:
    statuses = (pod or {}).get("status", {}).get("containerStatuses") or ()
    status: Json = next((each for each in statuses if each["name"] == container), {})
    return status.get("state", {}).get("terminated") or {}


def _step_report(message: str, masks: Masks) -> str:
    """What a step's program has said of its failure. Empty if the pod ended in another way."""
    try:
        parts = json.loads(message)["failure"].split(_CUT)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return ""
    # The program shortens a long one, maybe in the middle of a confidential value or of a word.
    last = len(parts) - 1
    masked = [
        masks.apply(part, starts_midway=number > 0, ends_midway=number < last)
        for number, part in enumerate(parts)
    ]
    return _CUT.join([masked[0], *map(_from_a_word, masked[1:])])


def _time_of(line: Line) -> float:
    return parse_time(f"{line.stamp.decode()}Z") if line.stamp else 0


def _shortened(line: str) -> str:
    half = _LONGEST_LINE // 2
    return line[:half] + _CUT + _from_a_word(line[-half:]) if len(line) > _LONGEST_LINE else line


def _from_a_word(text: str) -> str:
    words = text.split(maxsplit=1)
    return words[1] if len(words) == 2 and not text[0].isspace() else text.lstrip()
