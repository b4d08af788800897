"""A driver's log as a kubelet would send it, only as fast as the reader can take it."""

from collections.abc import Iterator
from dataclasses import dataclass

from airflow_provider_kueue.kube.objects import format_time, parse_time

LINE_BYTES = 200
FILLER = "~"
_LINES_PER_CHUNK = 100
_LINES_PER_SECOND = 5000
_EPOCH = 1_800_000_000


@dataclass
class Flood:
    """Numbered lines, or one line of as many bytes. The first connection ends halfway through."""

    lines: int
    endless: bool
    over: bool = False
    _cut: bool = False

    def read(self, since: str | None) -> Iterator[bytes]:
        first = (
            0 if self.endless or not since else int(parse_time(since) - _EPOCH) * _LINES_PER_SECOND
        )
        for start in range(first, self.lines, _LINES_PER_CHUNK):
            numbers = range(start, min(start + _LINES_PER_CHUNK, self.lines))
            second = format_time(_EPOCH + start // _LINES_PER_SECOND).removesuffix("Z")
            chunk = "".join(self._text(second, number) for number in numbers).encode()
            if not self._cut and start >= self.lines * 0.505:
                self._cut = True
                yield chunk[: len(chunk) // 3]
                return
            yield chunk
        self.over = True

    def _text(self, second: str, number: int) -> str:
        stamp = f"{second}.{number % _LINES_PER_SECOND:09}Z "
        if self.endless:
            return ("" if number else stamp) + FILLER * LINE_BYTES
        return stamp + f"line {number} ".ljust(LINE_BYTES - 1, FILLER) + "\n"
