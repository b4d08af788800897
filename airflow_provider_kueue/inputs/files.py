"""Finding a user's file, and decoding it however their editor saved it."""

import codecs
from collections.abc import Callable, Sequence
from pathlib import Path

MAX_BYTES = 1 << 20

ReadFile = Callable[[str], str]
"""Gives the text of a named file, or raises ValueError."""


def read_file(name: str, folders: Sequence[Path] = ()) -> str:
    """The text of an absolute path, or of a relative one in the first folder that has it."""
    folders = () if Path(name).is_absolute() else folders
    for path in [folder / name for folder in folders] or [Path(name)]:
        try:
            with path.open("rb") as file:
                return decode(file.read(MAX_BYTES + 1))
        except FileNotFoundError:
            continue
        except OSError as error:
            raise ValueError(f"can't read the file: {error.strerror}") from None
    searched = " in " + " or ".join(map(str, folders)) if folders else ""
    raise ValueError(f"there is no file {name}{searched}")


def decode(content: bytes) -> str:
    check_size(len(content))
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8 text; save the file as UTF-8") from None
    if "\0" in text:
        raise ValueError("the file is not UTF-8 text; save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError("is larger than 1 MiB; keep data in the image or in object storage")
