"""The small JSON result that a driver may leave in its container's termination message."""

import json
import math
import re
from typing import Any

# The kubelet keeps only this much of the message's end.
_LONGEST = 4096
_DEEPEST = 32
# Airflow would take an object with one of these for a serialized class, or refuse to store it.
_RESERVED_KEY = re.compile(r"__(classname|version|data|id|cache)__|__(type|source|var)")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def read_output(message: str) -> Any:
    """None for no message. Raises ValueError for one that would fail the task as an XCom."""
    if len(message.encode(errors="replace")) >= _LONGEST:
        raise ValueError(f"it must be under {_LONGEST} bytes. Return a path to anything larger")
    try:
        output = json.loads(message.strip() or "null")
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"it is not JSON: {error}") from None
    _check(output, 0)
    return output


def _check(value: object, depth: int) -> None:
    if depth > _DEEPEST:
        raise ValueError(f"it is nested more than {_DEEPEST} deep. Flatten it")
    if isinstance(value, dict):
        if reserved := next(filter(_RESERVED_KEY.fullmatch, value), None):
            raise ValueError(f"Airflow reserves the key {reserved}. Rename it")
        value = [*value, *value.values()]
    if isinstance(value, list):
        for each in value:
            _check(each, depth + 1)
    elif isinstance(value, str) and _UNSTORABLE.search(value):
        raise ValueError("it has a NUL or half of a surrogate pair. Remove it")
    elif isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{value} is not a number that JSON has. Write null instead")
    elif isinstance(value, int) and abs(value) >= 2**63:
        raise ValueError("it has an integer beyond 64 bits. Write it as a string")
