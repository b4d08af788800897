"""Debian packages, unpacked into a folder without apt or dpkg.

Point releases drop the versions they replace, so the suite is pinned and its index names the files.
"""

import hashlib
import io
import lzma
import os
import re
import tarfile
import urllib.request
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from sandbox.errors import SandboxError

MIRROR = os.environ.get("SANDBOX_DEBIAN_MIRROR", "https://deb.debian.org/debian")
# Only installation needs these, and no installation script is run.
INSTALLERS = frozenset({"base-files", "dpkg", "debconf", "init-system-helpers", "install-info"})

Index = Mapping[str, Mapping[str, str]]


def unpack(root: Path, suite: str, *names: str) -> None:
    index = _index(suite)
    with ThreadPoolExecutor(4) as pool:
        for package in pool.map(lambda name: _download_package(index[name]), names):
            with tarfile.open(fileobj=io.BytesIO(data_member(package))) as archive:
                # Python gained extraction filters in 3.11.4.
                archive.extraction_filter = getattr(tarfile, "tar_filter", None)
                archive.extractall(root)


def unpack_with_dependencies(root: Path, suite: str, *names: str) -> None:
    unpack(root, suite, *with_dependencies(_index(suite), names))


def parse_index(text: str) -> Index:
    field = re.compile(r"^(Package|Depends|Pre-Depends|Filename|SHA256): (.*)$", re.MULTILINE)
    stanzas = (dict(field.findall(stanza)) for stanza in text.split("\n\n"))
    return {stanza["Package"]: stanza for stanza in stanzas if stanza}


def with_dependencies(index: Index, names: Iterable[str]) -> list[str]:
    """Close `names` over their dependencies, taking the first real package of each choice."""
    chosen: set[str] = set()
    wanted = list(names)
    while wanted:
        choice = wanted.pop()
        candidates = [re.split(r"[ :(]", option.strip())[0] for option in choice.split("|")]
        if (chosen | INSTALLERS).intersection(candidates):
            continue
        name = next((candidate for candidate in candidates if candidate in index), None)
        if name is None:
            raise SandboxError(f"Debian has no package for {choice.strip()!r}")
        chosen.add(name)
        for field in ("Pre-Depends", "Depends"):
            wanted.extend(filter(None, index[name].get(field, "").split(",")))
    return sorted(chosen)


def data_member(package: bytes) -> bytes:
    """Return the tar of files inside a package, which is an `ar` archive."""
    offset = len(b"!<arch>\n")
    while header := package[offset : offset + 60]:
        start, size = offset + 60, int(header[48:58])
        if header.startswith(b"data.tar"):
            return package[start : start + size]
        offset = start + size + size % 2
    raise SandboxError("a Debian package holds no data archive")


def verified(content: bytes, sha256: str, name: str) -> bytes:
    if hashlib.sha256(content).hexdigest() != sha256:
        raise SandboxError(f"{name} does not match the checksum in Debian's index; try again")
    return content


@cache
def _index(suite: str) -> Index:
    compressed = _download(f"dists/{suite}/main/binary-amd64/Packages.xz")
    return parse_index(lzma.decompress(compressed).decode())


def _download_package(stanza: Mapping[str, str]) -> bytes:
    return verified(_download(stanza["Filename"]), stanza["SHA256"], stanza["Filename"])


def _download(path: str, retries: int = 2) -> bytes:
    try:
        with urllib.request.urlopen(f"{MIRROR}/{path}", timeout=180) as response:
            return bytes(response.read())
    except OSError as error:
        if retries:
            return _download(path, retries - 1)
        raise SandboxError(
            f"could not download {MIRROR}/{path}: {error}; SANDBOX_DEBIAN_MIRROR picks a mirror"
        ) from error
