"""A person is waiting, so a cluster that doesn't answer is reported rather than retried."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

from airflow_provider_kueue.kube.failures import UnavailableError

T = TypeVar("T")

_PATIENCE = 30


async def promptly(reading: Awaitable[T]) -> T:
    try:
        return await asyncio.wait_for(reading, _PATIENCE)
    except TimeoutError:
        raise UnavailableError(f"the API server did not answer within {_PATIENCE}s") from None
