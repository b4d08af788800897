"""The forms in which a large record fits in an annotation.

Most of it is UIDs, which are random and so don't compress. To pack it, they are taken out and
stored once each as 16 bytes. The rest compresses well once the seats are in columns.
"""

import base64
import itertools
import json
import math
import re
import zlib
from typing import Any

_DEFLATED_FORMAT = 2
_PACKED_FORMAT = 3

_UID = re.compile(r'"([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"')
# What stands for a UID: with a number it is that one again, and without one it is the next.
# JSON has no NUL of its own, as it escapes that.
_PLACEHOLDER = re.compile(r"\0(\d*)")
_TIMES = ("since", "ended_at")


def deflate(record: str) -> str:
    """This does for a thousand pods, and earlier releases can read it."""
    deflated = base64.b64encode(zlib.compress(record.encode())).decode()
    return json.dumps({"version": _DEFLATED_FORMAT, "deflated": deflated})


def pack(record: dict[str, Any]) -> str:
    """Seats' times are rounded up to whole seconds, so that no limit is reached early."""
    seats = record["seats"]
    fields = next(iter(seats.values()), ())
    columns = {"uid": list(seats)} | {key: [it[key] for it in seats.values()] for key in fields}
    for key in columns.keys() & _TIMES:
        columns[key] = [moment and math.ceil(moment) for moment in columns[key]]
    numbers: dict[str, int] = {}

    def take_out(match: re.Match[str]) -> str:
        if match[1] in numbers:
            return f"\0{numbers[match[1]]}"
        numbers[match[1]] = len(numbers)
        return "\0"

    rest = _UID.sub(take_out, json.dumps(record | {"seats": columns}, separators=(",", ":")))
    parts = {
        "uids": bytes.fromhex("".join(numbers).replace("-", "")),
        "rest": zlib.compress(rest.encode()),
    }
    texts = {name: base64.b64encode(part).decode() for name, part in parts.items()}
    return json.dumps({"version": _PACKED_FORMAT, **texts})


def unpack(document: dict[str, Any]) -> dict[str, Any]:
    """The document itself, from whichever form any release has stored it in."""
    if document.get("version") == _DEFLATED_FORMAT and "deflated" in document:
        document = json.loads(_inflate(document["deflated"]))
    elif document.get("version") == _PACKED_FORMAT and "uids" in document:
        document = json.loads(_with_uids(_inflate(document["rest"]), document["uids"]))
        columns = document["seats"]
        uids, rows = columns.pop("uid"), zip(*columns.values(), strict=True)
        seats = (dict(zip(columns, row, strict=True)) for row in rows)
        document["seats"] = dict(zip(uids, seats, strict=True))
    return document


def _inflate(text: str) -> str:
    return zlib.decompress(base64.b64decode(text)).decode()


def _with_uids(rest: str, encoded: str) -> str:
    digits = base64.b64decode(encoded).hex()
    plain = (digits[start : start + 32] for start in range(0, len(digits), 32))
    uids = [f'"{it[:8]}-{it[8:12]}-{it[12:16]}-{it[16:20]}-{it[20:]}"' for it in plain]
    numbers = itertools.count()
    return _PLACEHOLDER.sub(lambda match: uids[int(match[1] or next(numbers))], rest)
