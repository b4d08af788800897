"""Running a program to its end."""

import os
import shlex
import subprocess
from collections.abc import Mapping
from pathlib import Path

from sandbox.errors import SandboxError


def run(*argv: str | Path, env: Mapping[str, str] | None = None, cwd: Path | None = None) -> str:
    """Return the program's output. `env` adds to this process's environment."""
    words = [str(word) for word in argv]
    try:
        result = subprocess.run(
            words,
            env={**os.environ, **(env or {})},
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
    except FileNotFoundError as error:
        raise SandboxError(f"{words[0]} was not found; install it and try again") from error
    if result.returncode != 0:
        output = (result.stdout + result.stderr)[-4000:]
        raise SandboxError(f"`{shlex.join(words)}` exited with {result.returncode}:\n{output}")
    return result.stdout
