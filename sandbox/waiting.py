"""Waiting for a condition."""

import time
from collections.abc import Callable

from sandbox.errors import SandboxError


def wait_for(what: str, condition: Callable[[], object], timeout: float = 180) -> None:
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            raise SandboxError(f"gave up after {timeout:.0f} s waiting for {what}")
        time.sleep(0.2)
