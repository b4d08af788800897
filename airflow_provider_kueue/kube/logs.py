"""A container's log, read in bounded memory, with no line lost or repeated on reconnecting.

The kubelet serves only the file that a container now writes to, and starts a new one every 10 MiB
or so. A log can be entered at a whole second, or at a number of entries from its end, and an entry
is a line or a piece of a long one.
"""

import asyncio
import re
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import NamedTuple

from airflow_provider_kueue.kube.api import Api
from airflow_provider_kueue.kube.errors import UnavailableError
from airflow_provider_kueue.kube.objects import PODS, format_time, parse_time
from airflow_provider_kueue.kube.pacing import LoopThrottle

_STAMP = re.compile(rb"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d+(Z|[+-]\d\d:\d\d) ")
_LONGEST_LINE = 16 * 1024
_KEPT_START, _KEPT_END = 4096, 1024
_SILENCE = 300.0
# An ungating takes dozens of turns of the event loop, and waits for this much reading in each.
_BYTES_PER_TURN = 16 * 1024
# A JVM's stack traces run to hundreds of lines.
_TAIL_ENTRIES = 400
# Enough for that many of containerd's entries, which are at most 16 KiB.
_TAIL_BYTES = 8 * 1024 * 1024


class Line(NamedTuple):
    stamp: bytes
    """When it was printed, in UTC, in a form that sorts."""
    text: bytes
    left_out: int = 0
    """Of a shortened line: how many bytes came between `text` and `end`."""
    end: bytes = b""


@dataclass(frozen=True)
class Gap:
    """What was printed between two stamps, if anything, has not been read."""

    since: bytes
    until: bytes
    """Empty for the end of the log."""
    rotated: bool
    """The kubelet no longer has it. Otherwise the reader has skipped it."""


class LogReader:
    """Remembers how far it has read. Each `read` is one request, and carries on from there."""

    def __init__(
        self,
        api: Api,
        namespace: str,
        pod: str,
        container: str,
        emit: Callable[[Line | Gap], None],
        throttle: LoopThrottle | None = None,
        *,
        shorten: bool = False,
    ) -> None:
        """A long line is emitted in pieces, or with `shorten` as its start and its end.

        Readers that share a `throttle` take no more of the event loop than one would.
        """
        self._api = api
        self._path = PODS.path(namespace, pod, "log")
        self._container = container
        self._emit = emit
        self._throttle = throttle or LoopThrottle()
        self._shorten = shorten
        self._splitter = _Splitter(shorten)
        # Standard output and standard error are stamped apart, so the last may not be the newest.
        self._last = self._newest = b""
        self._lines_at_last = self._to_skip = 0
        self._gap: Gap | None = None
        self._was_cut_off = False
        self._has_skipped = False
        self.bytes_read = 0
        self.at_end = asyncio.Event()
        """Set once a request has run to its end, until another brings a new line."""

    async def read(self, *, follow: bool, most_bytes: int | None = None) -> bool:
        """Returns whether it has reached the end, rather than `most_bytes`.

        Without `follow` the log is taken as complete, so an unfinished last line is emitted.
        """
        query = {"follow": str(follow).lower()}
        if self._has_skipped and follow:  # To find a second, the kubelet parses the whole file.
            query["tailLines"] = str(_TAIL_ENTRIES)
        elif self._last:
            query["sinceTime"] = _second(self._last).decode() + "Z"
        if most_bytes:
            query["limitBytes"] = str(most_bytes)
        self._expect_repeats(rotated="tailLines" not in query)
        self._has_skipped = False
        splitter = self._splitter = _Splitter(self._shorten)
        before = self.bytes_read
        try:
            async with aclosing(self._chunks(query)) as chunks:
                async for chunk in chunks:
                    self.bytes_read += len(chunk)
                    self._take(splitter.feed(chunk))
        except UnavailableError:
            self._was_cut_off = True
            raise
        if most_bytes and self.bytes_read - before >= most_bytes:
            return False
        if not follow:
            self._take(splitter.flush())
            if self._was_cut_off:
                self.report_missing_end()
        self.at_end.set()
        return True

    async def tail(
        self,
        *,
        is_complete: bool = True,
        entries: int = _TAIL_ENTRIES,
        most_bytes: int = _TAIL_BYTES,
        whole_lines: bool = False,
    ) -> list[Line]:
        """The last lines. It emits nothing, and may be called during a `read`.

        The first may be only the end of a long line, unless `whole_lines` is set.
        """
        while True:
            splitter, size = _Splitter(shorten=True), 0
            lines: list[Line] = []
            query = {"tailLines": str(entries), "limitBytes": str(most_bytes)}
            async with aclosing(self._chunks(query)) as chunks:
                async for chunk in chunks:
                    size += len(chunk)
                    lines += splitter.feed(chunk)
            if size < most_bytes or entries == 1:
                lines += splitter.flush() if is_complete else ()
                may_be_cut = len(lines) > 1 and sum(map(_entries_of, lines)) >= entries
                return lines[1:] if whole_lines and may_be_cut else lines
            entries = max(1, entries // 8)  # The limit on bytes cuts off the end, not the start.

    def is_behind(self, tail: list[Line]) -> bool:
        """Whether it has yet to reach the first of these lines."""
        return bool(tail) and tail[0].stamp > self._newest

    def skip_to(self, tail: list[Line]) -> None:
        """Emit those of the lines that are new, and carry on from there. Not during a `read`."""
        if self.is_behind(tail):
            if self._splitter.is_in_long_line:
                self._take(self._splitter.flush())
            self._emit(Gap(self._last, tail[0].stamp, rotated=False))
            self._to_skip = 0
        else:
            self._expect_repeats(rotated=False)
        self._take(tail)
        self._splitter, self._has_skipped = _Splitter(self._shorten), True

    def report_missing_end(self) -> None:
        """The current file is empty, and an earlier one may not have been read to its end."""
        if self._last:
            self._emit(Gap(self._last, b"", rotated=True))

    def _expect_repeats(self, *, rotated: bool) -> None:
        """A response begins with lines that have been emitted. If not, there is a gap before it."""
        self._to_skip = self._lines_at_last
        self._gap = Gap(self._last, b"", rotated) if self._last else None

    def _take(self, lines: Iterable[Line]) -> None:
        for line in lines:
            self._was_cut_off = False
            if self._to_skip:
                if line.stamp <= self._newest:
                    self._to_skip -= line.stamp == self._last
                    self._gap = None
                    continue
                if self._gap:
                    self._emit(replace(self._gap, until=line.stamp))
                self._to_skip = 0
            self._lines_at_last = self._lines_at_last + 1 if line.stamp == self._last else 1
            self._last, self._newest = line.stamp, max(line.stamp, self._newest)
            self.at_end.clear()
            self._emit(line)

    async def _chunks(self, query: dict[str, str]) -> AsyncGenerator[bytes, None]:
        query = {"container": self._container, "timestamps": "true", **query}
        async with self._api.stream(self._path, query, silence=_SILENCE) as response:
            while chunk := await response.content.readany():
                # A part of a long line costs next to nothing.
                step = _BYTES_PER_TURN if b"\n" in chunk else len(chunk)
                for start in range(0, len(chunk), step):
                    yield chunk[start : start + step]
                    await self._throttle.enter()


def describe_span(since: bytes, until: bytes) -> str:
    start = f"{_second(since).decode()}Z" if since else "its start"
    return f"from {start} to {f'{_second(until).decode()}Z' if until else 'its end'}"


def _entries_of(line: Line) -> int:
    return 1 + (len(line.text) + line.left_out + len(line.end)) // _LONGEST_LINE


def _second(stamp: bytes) -> bytes:
    return stamp[: len("2000-01-01T00:00:00")]


class _Splitter:
    """Cuts a timestamped log into lines, and a long line at repeatable places."""

    def __init__(self, shorten: bool) -> None:
        self._shorten = shorten
        self._buffer = b""
        self._stamp = b""
        self._is_stamped = False
        self._start = b""
        self._left_out = 0

    @property
    def is_in_long_line(self) -> bool:
        return bool(self._start)

    def feed(self, chunk: bytes) -> Iterator[Line]:
        *lines, self._buffer = (self._buffer + chunk).split(b"\n")
        for line in lines:
            rest = self._unstamped(line)
            if len(rest) > _LONGEST_LINE or self._start:
                pieces, rest = self._cut(rest)
                yield from pieces
            rest = rest.removesuffix(b"\r")
            if self._start:
                yield Line(self._stamp, self._start, self._left_out, rest)
                self._start, self._left_out = b"", 0
            else:
                yield Line(self._stamp, rest)
            self._is_stamped = False
        if len(self._buffer) > _LONGEST_LINE:
            pieces, self._buffer = self._cut(self._unstamped(self._buffer))
            yield from pieces

    def flush(self) -> Iterator[Line]:
        return self.feed(b"\n" if self._buffer else b"")

    def _unstamped(self, line: bytes) -> bytes:
        # The kubelet's own complaints come without a timestamp.
        if not self._is_stamped and (stamped := _STAMP.match(line)):
            self._stamp, line = _in_utc(stamped[0]), line[stamped.end() :]
        self._is_stamped = True
        return line

    def _cut(self, text: bytes) -> tuple[list[Line], bytes]:
        """Returns the full pieces at the start of a line, and what is still needed of the rest."""
        pieces = []
        if not self._shorten:
            while len(text) > _LONGEST_LINE:
                end = _between_characters(text, _LONGEST_LINE)
                pieces.append(Line(self._stamp, text[:end]))
                text = text[end:]
        elif self._start or len(text) > _LONGEST_LINE:
            if not self._start:
                end = _between_characters(text, _KEPT_START)
                self._start, text = text[:end], text[end:]
            if len(text) > _KEPT_END + 3:
                end = _between_characters(text, len(text) - _KEPT_END)
                self._left_out, text = self._left_out + end, text[end:]
        return pieces, text


def _between_characters(text: bytes, position: int) -> int:
    """The position, or the start of the UTF-8 character that it is in."""
    earliest = position - 3
    while position > earliest and text[position] & 0xC0 == 0x80:
        position -= 1
    return position


def _in_utc(stamp: bytes) -> bytes:
    """A kubelet writes its node's local time."""
    if stamp.endswith(b"Z "):
        return stamp[:-2]
    second, fraction, offset = _second(stamp), stamp[len(_second(stamp)) : -7], stamp[-7:-1]
    return format_time(parse_time((second + offset).decode()))[:-1].encode() + fraction
