"""The host's handle on the sandbox's namespaces, through their first process."""

import json
import os
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from sandbox.errors import SandboxError
from sandbox.state import REPOSITORY, State
from sandbox.waiting import wait_for

CONTROL_SOCKET = "/run/sandbox.sock"
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"


class Stat(NamedTuple):
    status: str
    parent: int
    start_time: str


def identity(pid: int) -> str | None:
    """Tell a live process from any other that has had, or will have, its PID."""
    stat = _stat(pid)
    if stat is None or stat.status == "Z":
        return None
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{boot}/{stat.start_time}"


@dataclass(frozen=True)
class Namespace:
    state: State
    pid: int
    identity: str

    @classmethod
    def find(cls, state: State) -> "Namespace | None":
        """Return the recorded namespace if it is still alive."""
        try:
            pid, recorded = state.first_process.read_text().split()
        except (FileNotFoundError, ValueError):
            return None
        return cls(state, int(pid), recorded) if identity(int(pid)) == recorded else None

    @classmethod
    def create(cls, state: State, busybox: Path, listener: socket.socket) -> "Namespace":
        """Start the first process, which relays `listener` to the API server."""
        unshare = ["unshare", "--net", "--uts", "--ipc", "--pid", "--mount-proc", "--kill-child"]
        init = [sys.executable, "-m", "sandbox.inside", str(state.directory), str(busybox)]
        with (state.logs / "init.log").open("w") as log:
            launcher = subprocess.Popen(
                [*unshare, *init, str(listener.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[listener.fileno()],
                cwd=REPOSITORY,
                env={**os.environ, "PATH": f"{os.environ.get('PATH', '')}:{SYSTEM_PATH}"},
                start_new_session=True,
            )

        def is_listening() -> bool:
            if launcher.poll() is not None:
                raise SandboxError(f"the namespaces could not be made:\n{_tail(state, 'init')}")
            for pid in _children(launcher.pid):
                state.first_process.write_text(f"{pid} {identity(pid)}")
                return Path(f"/proc/{pid}/root{CONTROL_SOCKET}").exists()
            return False

        try:
            wait_for("the namespaces", is_listening)
            if (namespace := cls.find(state)) is None:
                raise SandboxError(f"the first process exited:\n{_tail(state, 'init')}")
        except BaseException:
            launcher.kill()
            raise
        return namespace

    def destroy(self) -> None:
        """End the first process; the kernel then ends the rest, with their mounts and devices."""
        try:
            process = os.pidfd_open(self.pid)
        except ProcessLookupError:
            return
        try:
            # Checked after opening, so the descriptor cannot belong to a successor.
            if identity(self.pid) == self.identity:
                signal.pidfd_send_signal(process, signal.SIGKILL)
                if not select.select([process], [], [], 60)[0]:
                    raise SandboxError(f"process {self.pid} was killed but has not exited")
        finally:
            os.close(process)

    def enter(self, *kinds: str) -> list[str]:
        return ["nsenter", f"--target={self.pid}", *(f"--{kind}" for kind in kinds), "--"]

    def running(self) -> list[str]:
        return self._ask({})

    def start(self, component: str, argv: Sequence[str], path: Sequence[Path] = ()) -> None:
        search_path = ":".join([*map(str, path), SYSTEM_PATH])
        self._ask({"start": component, "argv": argv, "path": search_path})

    def stop(self, component: str) -> None:
        self._ask({"stop": component})

    def wait_until_ready(self, component: str, is_ready: Callable[[], bool]) -> None:
        """Fail at once, with the end of its log, if the component exits."""

        def is_running_and_ready() -> bool:
            if component not in self.running():
                raise SandboxError(f"{component} exited:\n{_tail(self.state, component)}")
            return is_ready()

        wait_for(f"{component}, whose log is in {self.state.logs}", is_running_and_ready)

    def _ask(self, request: dict[str, object]) -> list[str]:
        try:
            with socket.socket(socket.AF_UNIX) as control:
                control.settimeout(60)
                # Through /proc the path is short, however deep the checkout lies.
                control.connect(f"/proc/{self.pid}/root{CONTROL_SOCKET}")
                control.sendall(json.dumps(request).encode() + b"\n")
                with control.makefile() as reply:
                    return list(json.loads(reply.readline()))
        except (OSError, ValueError) as error:
            raise SandboxError(
                f"the sandbox does not answer ({error}); see {self.state.logs / 'init.log'}"
            ) from error


def _children(parent: int) -> list[int]:
    pids = (int(entry.name) for entry in Path("/proc").iterdir() if entry.name.isdigit())
    return [pid for pid in pids if (stat := _stat(pid)) and stat.parent == parent]


def _stat(pid: int) -> Stat | None:
    try:
        fields = Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    return Stat(status=fields[0], parent=int(fields[1]), start_time=fields[19])


def _tail(state: State, component: str) -> str:
    return "\n".join((state.logs / f"{component}.log").read_text().splitlines()[-15:])
