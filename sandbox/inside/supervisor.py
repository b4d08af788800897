"""Starts and stops components on request, and reaps every orphan of the PID namespace."""

import asyncio
import json
import os
import signal
from contextlib import suppress
from pathlib import Path

GRACE_SECONDS = 3


class Supervisor:
    """Each request is a line of JSON, and each reply lists the components that are running."""

    def __init__(self, logs: Path) -> None:
        self._logs = logs
        self._running: dict[str, tuple[int, asyncio.Event]] = {}

    async def listen(self, control_socket: str) -> asyncio.Server:
        asyncio.get_running_loop().add_signal_handler(signal.SIGCHLD, self._reap)
        return await asyncio.start_unix_server(self._answer, control_socket)

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            match json.loads(await reader.readline()):
                case {"start": name, "argv": argv, "path": path} if name not in self._running:
                    self._start(name, argv, path)
                case {"stop": name} if name in self._running:
                    await self._stop(name)
            writer.write(json.dumps(list(self._running)).encode() + b"\n")
        finally:
            writer.close()

    def _start(self, name: str, argv: list[str], path: str) -> None:
        log = self._logs / f"{name}.log"
        streams = [
            (os.POSIX_SPAWN_OPEN, 1, log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644),
            (os.POSIX_SPAWN_DUP2, 1, 2),
        ]
        # A bare environment keeps the host's proxy settings and kubeconfig out of the cluster.
        env = {"PATH": path, "GOGC": os.environ.get("GOGC", "100")}
        pid = os.posix_spawnp(argv[0], argv, env, file_actions=streams, setsigdef=[signal.SIGPIPE])
        self._running[name] = (pid, asyncio.Event())

    async def _stop(self, name: str) -> None:
        pid, exited = self._running[name]
        os.kill(pid, signal.SIGTERM)
        with suppress(TimeoutError):
            await asyncio.wait_for(exited.wait(), GRACE_SECONDS)
        if not exited.is_set():
            os.kill(pid, signal.SIGKILL)
            await exited.wait()

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while reaped := os.waitpid(-1, os.WNOHANG)[0]:
                for name, (pid, exited) in list(self._running.items()):
                    if pid == reaped:
                        del self._running[name]
                        exited.set()
