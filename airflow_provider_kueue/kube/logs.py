"""A container's log, read in bounded memory, with no line lost or repeated on reconnecting."""

import re
from collections.abc import Callable, Generator, Iterator

from airflow_provider_kueue.kube.api import Api
from airflow_provider_kueue.kube.objects import PODS, format_time, parse_time
from airflow_provider_kueue.kube.pacing import Turnstile

_STAMP = re.compile(rb"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d+(Z|[+-]\d\d:\d\d) ")
_LONGEST_LINE = 16 * 1024
_SILENCE = 300.0
# An ungating takes dozens of turns of the event loop, and waits for this many lines in each.
_LINES_PER_TURN = 5
_TAIL_BYTES = 1024 * 1024


class LogReader:
    """Remembers how far it has read. Each `read` is one request, and carries on from there."""

    def __init__(
        self,
        api: Api,
        namespace: str,
        pod: str,
        container: str,
        emit: Callable[[str], None],
        turnstile: Turnstile | None = None,
    ) -> None:
        """Readers that share a `turnstile` take no more of the event loop than one would."""
        self._api = api
        self._path = PODS.path(namespace, pod, "log")
        self._container = container
        self._emit = emit
        self._turnstile = turnstile or Turnstile()
        self._newest = b""
        # A log can be resumed only from a whole second, so count what that second has given.
        self._emitted_in_second = 0

    async def read(self, *, follow: bool) -> None:
        """Without `follow` the log is taken as complete, so an unfinished last line is emitted."""
        query = {"container": self._container, "timestamps": "true", "follow": str(follow).lower()}
        if self._newest:
            query["sinceTime"] = _second(self._newest).decode() + "Z"
        to_skip, resumed_at = self._emitted_in_second, self._newest
        splitter = _Splitter()
        async with self._api.stream(self._path, query, silence=_SILENCE) as response:
            while True:
                chunk = await response.content.readany()
                lines = splitter.feed(chunk) if chunk or follow else splitter.flush()
                for count, (stamp, text) in enumerate(lines, 1):
                    if to_skip and stamp <= resumed_at:
                        to_skip -= 1
                    else:
                        self._advance(stamp)
                        self._emit(text.decode(errors="replace").removesuffix("\r"))
                    if count % _LINES_PER_TURN == 0:
                        await self._turnstile.enter()
                if not chunk:
                    return

    def _advance(self, stamp: bytes) -> None:
        if _second(stamp) > _second(self._newest):
            self._emitted_in_second = 0
        self._newest = max(self._newest, stamp)
        self._emitted_in_second += _second(stamp) == _second(self._newest)


async def tail(api: Api, namespace: str, pod: str, container: str, lines: int) -> list[str]:
    query = {"container": container, "tailLines": str(lines), "limitBytes": str(_TAIL_BYTES)}
    async with api.stream(PODS.path(namespace, pod, "log"), query, silence=20) as response:
        return (await response.read()).decode(errors="replace").splitlines()


def _second(stamp: bytes) -> bytes:
    return stamp[: len("2000-01-01T00:00:00")]


class _Splitter:
    """Cuts a timestamped log into lines, and a long line into pieces at repeatable places."""

    def __init__(self) -> None:
        self._buffer = b""
        self._stamp = b""
        self._mid_line = False

    def feed(self, chunk: bytes) -> Iterator[tuple[bytes, bytes]]:
        *lines, self._buffer = (self._buffer + chunk).split(b"\n")
        for line in lines:
            rest = yield from self._cut(line)
            yield self._stamp, rest
            self._mid_line = False
        if len(self._buffer) > _LONGEST_LINE:
            self._buffer = yield from self._cut(self._buffer)

    def flush(self) -> Iterator[tuple[bytes, bytes]]:
        return self.feed(b"\n" if self._buffer else b"")

    def _cut(self, line: bytes) -> Generator[tuple[bytes, bytes], None, bytes]:
        """Yield the full pieces at the start of a line, and return what is left of it."""
        if not self._mid_line:
            self._mid_line = True
            # The kubelet's own complaints come without a timestamp.
            if stamped := _STAMP.match(line):
                self._stamp, line = _in_utc(stamped[0]), line[stamped.end() :]
        while len(line) > _LONGEST_LINE:
            end = _LONGEST_LINE
            while end > _LONGEST_LINE - 3 and line[end] & 0xC0 == 0x80:  # inside a character
                end -= 1
            yield self._stamp, line[:end]
            line = line[end:]
        return line


def _in_utc(stamp: bytes) -> bytes:
    """A kubelet writes its node's local time."""
    if stamp.endswith(b"Z "):
        return stamp[:-2]
    second, fraction, offset = _second(stamp), stamp[len(_second(stamp)) : -7], stamp[-7:-1]
    return format_time(parse_time((second + offset).decode()))[:-1].encode() + fraction
