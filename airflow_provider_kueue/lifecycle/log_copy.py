"""Copies one pod's log into the task's log: masked, within a budget, and always with its end."""

import asyncio
import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby

from airflow_provider_kueue.jobs.kinds import VALUE_PREFIX
from airflow_provider_kueue.kube.errors import ClusterError, ForbiddenError, NotFoundError
from airflow_provider_kueue.kube.logs import Gap, Line, LogReader
from airflow_provider_kueue.kube.pacing import RateLimit
from airflow_provider_kueue.lifecycle.cluster import Cluster
from airflow_provider_kueue.lifecycle.log_budget import (
    BUDGET_BYTES,
    END_BYTES,
    Backlog,
    Entry,
    Omission,
    json_size,
)
from airflow_provider_kueue.lifecycle.masking import CannotMaskError, Masks, RunMasks
from airflow_provider_kueue.lifecycle.progress_log import Log

# How long a kubelet that doesn't answer can hold up a verdict.
END_TIMEOUT = 5.0
_RECONNECT_DELAY = 1.0
_LONGEST_RECONNECT_DELAY = 30.0

# While a pod prints this much between two checks, and for a few checks more, we look at how far
# behind we are. The kubelet may rotate a log every ten seconds, and tells no reader what it missed.
_CHECK_INTERVAL = 1.0
_BUSY_BYTES = 128 * 1024
_CHECKS_AFTER_BUSY = 3

# What Airflow adds to each log record. Lines that have to wait share a record, to save it.
_RECORD_OVERHEAD = 250
_RECORD_BYTES = 8 * 1024
_MOST_SINGLE_LINES = 1000
# How far ahead of the log's rate we may write, in seconds.
_LEEWAY = 0.25
_LONGEST_END_WAIT = 0.5
_SHORT_END_BYTES = 4 * 1024
_VALUE_PREFIX = VALUE_PREFIX.encode()
# Airflow's UI takes one of these for the start or the end of a group, anywhere in a record.
_GROUP_MARKER = re.compile(r":(?=:(end)?group::)|#(?=#\[(end)?group\])")


@dataclass(frozen=True)
class LogSource:
    namespace: str
    pod: str
    container: str
    label: str
    """Goes in front of each line."""


class LogCopy:
    """Reading goes at the pod's pace and writing at the log's, with a `Backlog` between them."""

    def __init__(
        self,
        cluster: Cluster,
        source: LogSource,
        masks: RunMasks,
        log: Log,
        on_line: Callable[[bytes], None] = lambda _: None,
    ) -> None:
        """`on_line` gets each line as it is read, unmasked."""
        self._on_line = on_line
        self._source = source
        self._run_masks = masks
        self._masks = Masks()
        self._log = log
        self._rate = cluster.log_rate
        self._throttle = cluster.log_throttle
        self._reader = LogReader(
            cluster.api,
            *(source.namespace, source.pod, source.container),
            self._add,
            self._throttle,
            shorten=True,
        )
        self._backlog = Backlog(time.monotonic())
        self._has_entries = asyncio.Event()
        self._is_after_omission = False
        self._bytes_when_quiet = 0
        self._finishing = asyncio.Event()
        self._following: asyncio.Task[None] | None = None

    def finish(self) -> None:
        """The container has exited, or no more of its log is wanted than there is now."""
        self._finishing.set()

    async def run(self) -> None:
        """Returns soon after `finish`, however much there is left to read."""
        tasks = [asyncio.create_task(self._read()), asyncio.create_task(self._keep_writing())]
        try:
            await self._finishing.wait()
            async with asyncio.timeout(END_TIMEOUT):
                await tasks[0]
            problem = ""
        except (ClusterError, TimeoutError) as error:
            problem = str(error) or f"it could not be read within {END_TIMEOUT:.0f}s"
        finally:
            self._stop_following()
            for task in tasks:
                task.cancel()
        await self._write_the_end()
        if problem:
            self._log.warning("The end of the pod's log is missing: %s", problem)

    async def _read(self) -> None:
        try:
            self._masks = await self._run_masks.for_pod(self._source.pod)
        except CannotMaskError as error:
            self._log.warning("The log of %s is left out, as %s", self._source.pod, error)
            return
        if not self._finishing.is_set():
            self._start_following()
            await self._keep_up_until_finished()
        with suppress(NotFoundError):
            await self._read_the_rest()

    def _add(self, entry: Line | Gap) -> None:
        if isinstance(entry, Line) and entry.text.startswith(_VALUE_PREFIX):
            return
        if isinstance(entry, Line):
            self._on_line(entry.text)
        self._backlog.add(Omission.of(entry) if isinstance(entry, Gap) else entry, time.monotonic())
        self._has_entries.set()

    @property
    def _recent_bytes(self) -> int:
        return self._reader.bytes_read - self._bytes_when_quiet

    @property
    def _is_flooded(self) -> bool:
        return self._backlog.is_over_budget or self._recent_bytes > BUDGET_BYTES

    def _start_following(self) -> None:
        self._following = asyncio.create_task(self._follow())

    def _stop_following(self) -> None:
        if self._following:
            self._following.cancel()

    async def _follow(self) -> None:
        delay = _RECONNECT_DELAY
        while True:
            try:
                await self._reader.read(follow=True)
                delay = _RECONNECT_DELAY
            except NotFoundError:
                return
            except ForbiddenError as error:
                self._log.warning("Can't follow the pod's log: %s", error)
                return
            except ClusterError:
                delay = min(delay * 2, _LONGEST_RECONNECT_DELAY)
            await asyncio.sleep(delay)

    async def _keep_up_until_finished(self) -> None:
        checking = asyncio.create_task(self._keep_up())
        try:
            await self._finishing.wait()
        finally:
            checking.cancel()

    async def _keep_up(self) -> None:
        """Skip ahead when a whole interval wasn't enough to reach what was the end before it."""
        reader, checks_left = self._reader, 0
        tail: list[Line] = []
        while True:
            before = reader.bytes_read
            await asyncio.sleep(_CHECK_INTERVAL)
            amount = reader.bytes_read - before
            checks_left = _CHECKS_AFTER_BUSY if amount >= _BUSY_BYTES else checks_left - 1
            is_behind = reader.is_behind(tail)
            if checks_left <= 0 and not is_behind:
                self._bytes_when_quiet, tail = reader.bytes_read, []
                continue
            with suppress(ClusterError):
                tail = await reader.tail(is_complete=False) or tail
            # A kubelet goes on following the old file if it rotates before first reaching its end.
            is_stuck = reader.bytes_read == before and checks_left <= 0
            if is_behind and (self._is_flooded or is_stuck):
                self._stop_following()
                reader.skip_to(tail)
                self._start_following()

    async def _read_the_rest(self) -> None:
        """One more request is quicker than waiting for the kubelet to close a followed log."""
        reader = self._reader
        is_busy = self._is_flooded or self._recent_bytes >= _BUSY_BYTES
        tail = await reader.tail() if is_busy else []
        if is_busy and not tail:
            # The log has just been rotated, so only the open request can still reach its end.
            try:
                await asyncio.wait_for(reader.at_end.wait(), _LONGEST_END_WAIT)
            except TimeoutError:
                reader.report_missing_end()
            return
        self._stop_following()
        if self._is_flooded or not await reader.read(follow=False, most_bytes=BUDGET_BYTES):
            reader.skip_to(tail or await reader.tail())

    async def _keep_writing(self) -> None:
        while True:
            is_pressed = self._rate.reserved_for > _LEEWAY
            records = self._next_records(is_pressed)
            if not records:
                self._has_entries.clear()
                if self._backlog.is_over_budget:
                    await asyncio.sleep(_CHECK_INTERVAL)
                else:
                    await self._has_entries.wait()
                continue
            await wait_for_turn(self._rate, *(text for _, text in records))
            await self._throttle.enter()
            self._write(records)

    async def _write_the_end(self) -> None:
        rate, most_bytes = self._rate, None
        if rate.is_limited:  # Many runs may end at once.
            most_bytes = END_BYTES if rate.reserved_for < 1 else _SHORT_END_BYTES
        self._backlog.close(most_bytes)
        while records := self._next_records(rate.reserved_for > _LEEWAY / 2):
            rate.reserve(_cost(*(text for _, text in records)))
            self._write(records)
            await asyncio.sleep(0)
        # Airflow closes a trigger's log when the trigger ends, without what is still on its way.
        await asyncio.sleep(min(rate.reserved_for - _LEEWAY / 2, _LONGEST_END_WAIT))

    def _next_records(self, is_pressed: bool) -> list[tuple[list[Entry], str]]:
        """The first entries of the backlog, each run of lines or omission with its text."""
        joins = is_pressed or len(self._backlog) > _MOST_SINGLE_LINES
        entries = self._backlog.first(_RECORD_BYTES if joins else 0, time.monotonic())
        records, is_cut = [], self._is_after_omission
        for _, group in groupby(entries, type):
            members, texts = list(group), []
            for entry in members:
                if isinstance(entry, Omission):
                    texts.append(entry.describe(self._source.pod))
                else:
                    shown = self._masks.show(entry, starts_midway=is_cut)
                    texts.append(f"[{self._source.label}] {without_group_markers(shown)}")
                is_cut = isinstance(entry, Omission)
            records.append((members, "\n".join(texts)))
        return records

    def _write(self, records: list[tuple[list[Entry], str]]) -> None:
        for entries, text in records:
            self._is_after_omission = isinstance(entries[0], Omission)
            (self._log.warning if self._is_after_omission else self._log.info)("%s", text)
            self._backlog.remove(len(entries))


def without_group_markers(text: str) -> str:
    return _GROUP_MARKER.sub(r"\g<0> ", text) if "group" in text else text


def write_group(log: Log, title: str, text: str, rate: RateLimit | None = None) -> None:
    """In one turn of the event loop, so that no other line falls inside. `rate` is charged."""
    records = f"::group::{title}", without_group_markers(text), "::endgroup::"
    if rate:
        rate.reserve(_cost(*records))
    for record in records:
        log.info("%s", record)


async def wait_for_turn(rate: RateLimit, *records: str) -> None:
    """Wait until the log can take these records."""
    if (wait := rate.reserve(_cost(*records)) - _LEEWAY) > 0:
        await asyncio.sleep(wait)


def _cost(*records: str) -> int:
    return sum(_RECORD_OVERHEAD + json_size(text) for text in records)
