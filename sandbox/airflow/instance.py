"""Starting and stopping the private Airflow."""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Self

from sandbox.airflow import settings
from sandbox.airflow.client import Client
from sandbox.airflow.database import Database
from sandbox.airflow.postgres import postgres
from sandbox.airflow.processes import Component
from sandbox.errors import SandboxError
from sandbox.waiting import wait_for

_PASSWORDS = "config/passwords.json"
# Airflow's log servers can only listen on every address, and the API server shares their disk.
_ARGUMENTS = {
    "api-server": [],
    "dag-processor": [],
    "scheduler": ["--skip-serve-logs"],
    "triggerer": ["--skip-serve-logs"],
}
_REPLICAS = ("scheduler:2", "triggerer:2")
_DATABASE = "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"


class Airflow:
    """Airflow on loopback, running for as long as it is entered as a context manager.

    Its components are `api-server`, `dag-processor`, `scheduler` (whose children run the tasks)
    and `triggerer`. To add another of a kind, start it under a name such as `triggerer:2`.

    :param home: An empty or missing folder, to be AIRFLOW_HOME.
    :param dags: DAG files, or folders of them.
    :param python: The interpreter of the environment that Airflow is installed in.
    :param config: Options by `section.option`.
    :param env: Further environment variables. None but PATH is inherited.
    :param users: Roles by name. All have the same `password`, and `api` acts as the first. Without
        any, everyone is an admin and nobody logs in.
    :param deployed: Use PostgreSQL in place of SQLite, and add `scheduler:2` and `triggerer:2`.
    """

    def __init__(
        self,
        home: Path,
        *dags: Path,
        python: Path = Path(sys.executable),
        config: settings.Config | None = None,
        env: Mapping[str, str] | None = None,
        users: Mapping[str, str] | None = None,
        deployed: bool = False,
    ) -> None:
        self.home = home.resolve()
        self.components: dict[str, Component] = {}
        self._sqlite = None if deployed else Database(self.home / "airflow.db")
        self._database_server = ExitStack()
        python = python.absolute()
        self._program = [str(python), "-m", "airflow"]
        # Bound but never listening: the API server's calls to a log server are refused at once.
        self._log_socket = _bound_socket()
        with _bound_socket() as api_socket:
            ports = api_socket.getsockname()[1], self._log_socket.getsockname()[1]
        defaults = settings.defaults([path.resolve() for path in dags], *ports)
        self.password = secrets.token_hex(8)
        self._users = dict(users or {})
        logins = settings.logins(self._users, self.home / _PASSWORDS)
        options = {**defaults, **logins, **(config or {})}
        self._env = settings.environment(self.home, python, options) | dict(env or {})
        self.url = str(options["api.base_url"])
        self.api = Client(self.url, self.check)

    def __enter__(self) -> Self:
        try:
            self._install()
            for name in (*_ARGUMENTS, *(() if self._sqlite else _REPLICAS)):
                self._launch(name)
            self._wait_for_api()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Kill everything. Nothing in a throwaway Airflow is worth a graceful shutdown."""
        for name in reversed(list(self.components)):
            self.kill(name)
        self._database_server.close()
        self.api.close()
        self._log_socket.close()

    def start(self, name: str) -> None:
        """Only the API server is waited for; the others find their work in the database."""
        self._launch(name)
        if name == "api-server":
            self._wait_for_api()

    def stop(self, name: str) -> None:
        """Shut a component down gracefully, and return once all its processes have gone."""
        self.components[name].stop()
        del self.components[name]

    def kill(self, name: str) -> None:
        self.components[name].kill()
        del self.components[name]

    @contextmanager
    def frozen(self, name: str) -> Iterator[None]:
        """Suspend a component's first process: its heartbeat stops, while its children work on."""
        component = self.components[name]
        try:
            # Stopped halfway through a write, it would lock all the others out.
            with self._sqlite.write_lock() if self._sqlite else nullcontext():
                os.kill(component.pid, signal.SIGSTOP)
            yield
        finally:
            os.kill(component.pid, signal.SIGCONT)

    def check(self) -> None:
        """Raise if a component has exited without being told to."""
        for name, component in self.components.items():
            if not component.running:
                tail = component.log.read_text(errors="replace")[-3000:]
                raise SandboxError(f"Airflow's {name} has exited. Its log ends:\n{tail}")

    def cli(self, *arguments: str) -> str:
        """Run an `airflow` command, and return its output."""
        done = subprocess.run(
            [*self._program, *arguments],
            env=self._env,
            cwd=self.home,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode != 0:
            output = (done.stdout + done.stderr)[-4000:]
            raise SandboxError(f"`airflow {' '.join(arguments)}` failed:\n{output}")
        return done.stdout

    def _install(self) -> None:
        for folder in ("config", "component-logs"):
            (self.home / folder).mkdir(parents=True, exist_ok=True)
        module = self.home / "config" / f"{settings.HOSTNAME_MODULE}.py"
        module.write_text(f"def hostname():\n    return {settings.LOOPBACK!r}\n")
        (self.home / _PASSWORDS).write_text(json.dumps(dict.fromkeys(self._users, self.password)))
        if self._sqlite:
            self._env[_DATABASE] = self._sqlite.url
        else:
            self._env[_DATABASE] = self._database_server.enter_context(postgres(self.home / "db"))
        self.cli("db", "migrate")
        if self._sqlite:
            self._sqlite.adapt()

    def _launch(self, name: str) -> None:
        kind = name.partition(":")[0]
        if kind not in _ARGUMENTS:
            raise SandboxError(f"Airflow has {', '.join(_ARGUMENTS)}, but no {kind}")
        if name in self.components:
            raise SandboxError(f"Airflow's {name} is running already")
        command = [*self._program, kind, *_ARGUMENTS[kind]]
        log = self.home / "component-logs" / f"{name}.log"
        env = dict(self._env)
        if kind == "api-server" and self._sqlite:
            env[_DATABASE] = self._sqlite.api_server_url
        self.components[name] = Component(command, env, log)

    def _wait_for_api(self) -> None:
        user = next(iter(self._users), "anyone")
        wait_for("Airflow's API server", lambda: self.api.log_in(user, self.password), timeout=300)


def _bound_socket() -> socket.socket:
    bound = socket.socket()
    bound.bind((settings.LOOPBACK, 0))
    return bound
