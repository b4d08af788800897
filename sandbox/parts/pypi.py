"""Source distributions from the package index that pip is configured for."""

import sys
from pathlib import Path

from sandbox.commands import run


def download_source(folder: Path, name: str, version: str) -> None:
    pip = (sys.executable, "-m", "pip", "download", "--no-cache-dir", "--no-deps")
    run(*pip, "--no-binary", name, "--dest", folder, f"{name}=={version}")
