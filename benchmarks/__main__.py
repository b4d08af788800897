"""Measure the product beside its peers, on a sandbox of its own."""

import argparse
import os
import signal
import subprocess
import sys
from pathlib import Path

from benchmarks import suite
from sandbox import Sandbox, lifecycle
from sandbox.errors import SandboxError
from sandbox.state import REPOSITORY, State


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=suite.NAMES, help="take only these measures")
    add("--size", type=float, default=1, help="scale every count by this, as in 0.1")
    add("--sandbox", type=Path, help="use the sandbox that is up in this folder, and leave it up")
    add("--inside", action="store_true", help=argparse.SUPPRESS)
    return parser.parse_args()


def run_inside(directory: Path) -> int:
    """Run this command again on the sandbox's network, which has no route out and no proxy."""
    command = [sys.executable, "-m", "benchmarks", *sys.argv[1:], "--inside"]
    env = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    # Without cached bytecode every import would be timed with its compilation.
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    return subprocess.call(
        [*Sandbox(directory).enter(), *command, f"--sandbox={directory.resolve()}"],
        cwd=REPOSITORY,
        env=env,
    )


def main() -> int:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if arguments.inside:
        return suite.run(Sandbox(arguments.sandbox), arguments.only or suite.NAMES, arguments.size)
    if arguments.sandbox:
        return run_inside(arguments.sandbox)
    state = State(REPOSITORY / ".sandbox-bench")
    try:
        lifecycle.up(state)
        return run_inside(state.directory)
    finally:
        lifecycle.down(state)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except SandboxError as error:
        sys.exit(f"bench: {error}")
