"""The programs that check what is in deploy/ and .github/. Run this module to fetch them."""

from pathlib import Path

from sandbox.parts import conda, debian
from sandbox.parts.cache import Part

_CHECKERS = Part("checkers", conda.install, ("kubernetes-helm ==4.2.0", "actionlint ==1.7.12"))
# conda-forge's has no promtool.
_PROMETHEUS = Part("prometheus", debian.unpack, ("trixie", "prometheus", "promtool"))

_FOLDERS = {
    "helm": (_CHECKERS, "bin"),
    "actionlint": (_CHECKERS, "bin"),
    "prometheus": (_PROMETHEUS, "usr/bin"),
    "promtool": (_PROMETHEUS, "usr/bin"),
}


def tool(name: str) -> Path:
    part, folder = _FOLDERS[name]
    return part.get() / folder / name


if __name__ == "__main__":
    for each in _FOLDERS:
        tool(each)
