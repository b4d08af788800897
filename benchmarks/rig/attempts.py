"""Takes measures so that one that fails costs no other its figures."""

import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

_ERROR_END = 300


class Attempts:
    def __init__(self) -> None:
        self.failures: dict[str, str] = {}

    @contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        """An error is noted in `failures`, and goes no further."""
        try:
            yield
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            text = f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}: {error}"
            if len(text) > 2 * _ERROR_END:
                text = f"{text[:_ERROR_END]} ... {text[-_ERROR_END:]}"
            self.failures[what] = text
            print(f"bench: {what} failed: {text}", file=sys.stderr)

    def each_side(self, name: str, sides: Mapping[str, Callable[[], T]]) -> dict[str, T]:
        """The results of the sides that don't fail."""
        results = {}
        for side, measure in sides.items():
            with self.attempt(f"{name}, {side}"):
                results[side] = measure()
        return results

    def rounds(
        self, name: str, count: int, sides: Mapping[str, Callable[[], T]]
    ) -> dict[str, list[T]]:
        """The sides take turns, so that a machine that slows down slows them alike."""
        samples: dict[str, list[T]] = {side: [] for side in sides}
        for _ in range(count):
            for side, sample in self.each_side(name, sides).items():
                samples[side].append(sample)
            sides = dict(reversed(list(sides.items())))
        return samples
