"""Choosing and checking what is downloaded."""

import hashlib

import pytest

from sandbox import SandboxError
from sandbox.parts import debian, kueue

INDEX = debian.parse_index("""\
Package: shell
Pre-Depends: libc (>= 2.36), dpkg
Description: a shell
 Depends: a line of prose

Package: libc
Depends: libgcc

Package: libgcc
Depends: libc

Package: script
Depends: virtual | shell:any | libgcc

Package: broken
Depends: virtual
""")


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        pytest.param("libc", ["libc", "libgcc"], id="a cycle"),
        pytest.param("shell", ["libc", "libgcc", "shell"], id="versions and installers"),
        pytest.param("script", ["libc", "libgcc", "script", "shell"], id="first real choice"),
    ],
)
def test_debian_dependencies(wanted: str, expected: list[str]) -> None:
    assert debian.with_dependencies(INDEX, [wanted]) == expected


def test_a_missing_dependency_is_named() -> None:
    with pytest.raises(SandboxError, match="no package for 'virtual'"):
        debian.with_dependencies(INDEX, ["broken"])


def test_the_data_member_is_found_after_a_padded_one() -> None:
    def member(name: str, content: bytes) -> bytes:
        return f"{name:<48}{len(content):<10}`\n".encode() + content + b"\n" * (len(content) % 2)

    package = b"!<arch>\n" + member("control.tar.xz", b"odd") + member("data.tar.xz", b"files")

    assert debian.data_member(package) == b"files"


def test_a_damaged_download_is_refused() -> None:
    with pytest.raises(SandboxError, match="bash does not match"):
        debian.verified(b"damaged", hashlib.sha256(b"whole").hexdigest(), "bash")


@pytest.mark.parametrize(
    ("version", "usable"),
    [("go1.9.7", False), ("go1.24.9", False), ("go1.25rc1", True), ("go2.0", True), ("?", False)],
)
def test_which_host_go_builds_kueue(version: str, usable: bool) -> None:
    assert kueue.is_recent(f"go version {version} linux/amd64") is usable
