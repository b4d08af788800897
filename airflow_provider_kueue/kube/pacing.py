"""Sharing one event loop between thousands of runs."""

import asyncio


class Turnstile:
    """Lets tasks through in order, one for each turn of the event loop.

    The loop runs every task that is ready before it looks at its timers and sockets again. So
    without this, news that wakes a thousand runs would block it for the sum of their work.
    """

    def __init__(self) -> None:
        self._lock = asyncio.Lock()

    async def enter(self, once: asyncio.Event | None = None) -> None:
        """With `once`, no task is let through, or even woken, until that is set."""
        async with self._lock:
            if once:
                await once.wait()
            await asyncio.sleep(0)
