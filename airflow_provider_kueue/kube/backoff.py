"""How long to wait after each of a series of passing failures, and when to give up."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from airflow_provider_kueue.kube.failures import ClusterError, QuotaExceededError, UnavailableError

T = TypeVar("T")

OUTAGE_PATIENCE = 15 * 60
_FIRST_DELAY = 0.1
_LONGEST_DELAY = 10.0


class Backoff:
    def __init__(self, patience: float = OUTAGE_PATIENCE) -> None:
        self._patience = patience
        self.reset()

    def reset(self) -> None:
        self._failing_since: float | None = None
        self._delay = _FIRST_DELAY

    def after(self, error: UnavailableError) -> float:
        """Seconds to wait before the next try. Raises once patience has run out."""
        now = time.monotonic()
        if self._failing_since is None:
            self._failing_since = now
        elif now - self._failing_since > self._patience:
            raise ClusterError(f"gave up after {self._patience:.0f}s: {error}") from error
        delay, self._delay = self._delay, min(self._delay * 2, _LONGEST_DELAY)
        # Jitter, so that thousands of runs don't all return to a restarted API server at once.
        return max(error.retry_after, delay * random.uniform(0.5, 1))


async def persistently(attempt: Callable[[], Awaitable[T]], patience: float = OUTAGE_PATIENCE) -> T:
    """Repeat an idempotent call through an outage. A full ResourceQuota is not an outage."""
    backoff = Backoff(patience)
    while True:
        try:
            return await attempt()
        except QuotaExceededError:
            raise
        except UnavailableError as error:
            await asyncio.sleep(backoff.after(error))
