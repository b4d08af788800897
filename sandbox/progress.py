"""Progress lines on standard error."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager


def say(message: str) -> None:
    # One write per line, so that threads do not interleave.
    sys.stderr.write(f"sandbox: {message}\n")
    sys.stderr.flush()


@contextmanager
def step(activity: str) -> Iterator[None]:
    say(f"{activity} ...")
    started = time.monotonic()
    yield
    say(f"{activity}: done in {time.monotonic() - started:.0f} s")
