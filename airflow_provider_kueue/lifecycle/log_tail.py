"""The end of one pod's log, kept in memory so that it outlasts the pod."""

import asyncio
from collections import deque
from contextlib import suppress

from airflow_provider_kueue.jobs.spark.log_lines import JVM_FRAME
from airflow_provider_kueue.kube.errors import ClusterError, UnavailableError
from airflow_provider_kueue.kube.logs import Gap, Line, LogReader
from airflow_provider_kueue.lifecycle.cluster import Cluster
from airflow_provider_kueue.lifecycle.log_copy import LogSource
from airflow_provider_kueue.lifecycle.masking import Masks

TAIL_LINES, TAIL_BYTES = 200, 16 * 1024
# Following a pod that prints more would cost the event loop more than its last lines are worth.
_MOST_FOLLOWED_BYTES = 1024 * 1024
_MOST_READ_BYTES = 256 * 1024
_READ_TIMEOUT = 3.0
_RECONNECT_DELAY = 5.0
# These say where an error was raised. The hundred after them would leave no room for its causes.
_FRAMES_KEPT = 5


class LogTail:
    """Nothing here raises for a log that can't be read."""

    def __init__(self, cluster: Cluster, source: LogSource) -> None:
        self.is_current = False
        """`follow` has missed nothing since the pod last printed."""
        self._followed = _LastLines()
        self._read: _LastLines | None = None
        self._reader = LogReader(
            cluster.api,
            *(source.namespace, source.pod, source.container),
            self._on_followed,
            cluster.log_throttle,
            shorten=True,
        )

    async def follow(self) -> None:
        """An open request still gets the last lines of a pod that is deleted as it exits."""
        reader = self._reader
        reader.skip_to([])
        self.is_current = True
        with suppress(ClusterError):
            while (room := _MOST_FOLLOWED_BYTES - reader.bytes_read) > 0:
                with suppress(UnavailableError):
                    self.is_current = await reader.read(follow=True, most_bytes=room)
                    return
                await asyncio.sleep(_RECONNECT_DELAY)
        self.is_current = False

    async def read(self) -> bool:
        """Returns whether the kubelet still had the log."""
        try:
            async with asyncio.timeout(_READ_TIMEOUT):
                lines = await self._reader.tail(most_bytes=_MOST_READ_BYTES, whole_lines=True)
        except (ClusterError, TimeoutError):
            return False
        if lines and not lines[0].stamp:  # The kubelet complains that the container has gone.
            return False
        self._read = _LastLines()
        for line in lines:
            self._read.add(line)
        return True

    def texts(self, masks: Masks, most_bytes: int) -> list[str]:
        """The last whole lines that fit."""
        is_newer = self._read and self._read.newest >= self._followed.newest
        kept = self._read if self._read and is_newer else self._followed
        texts: list[str] = []
        for line in reversed(kept.lines):
            most_bytes -= _size(line)
            if texts and most_bytes < 0:
                break
            texts.append(masks.show(line, starts_midway=line is kept.lines[0]))
        return texts[::-1]

    def _on_followed(self, entry: Line | Gap) -> None:
        if isinstance(entry, Line) and entry.stamp:
            self._followed.add(entry)


class _LastLines:
    def __init__(self) -> None:
        self.lines: deque[Line] = deque()
        self.newest = b""
        self._bytes = self._frames = 0

    def add(self, line: Line) -> None:
        self.newest = max(self.newest, line.stamp)
        is_frame = JVM_FRAME.fullmatch(line.text.decode(errors="replace"))
        self._frames = self._frames + 1 if is_frame else 0
        if (surplus := self._frames - _FRAMES_KEPT) > 0:
            if surplus > 1:
                self._bytes -= _size(self.lines.pop())
            line = Line(line.stamp, b"\t[%d more frames]" % surplus)
        self.lines.append(line)
        self._bytes += _size(line)
        while len(self.lines) > TAIL_LINES or (self._bytes > TAIL_BYTES and len(self.lines) > 1):
            self._bytes -= _size(self.lines.popleft())


def _size(line: Line) -> int:
    return len(line.text) + len(line.end)
