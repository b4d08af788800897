"""A throwaway PostgreSQL on loopback."""

import os
import secrets
import signal
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sandbox.airflow.settings import LOOPBACK
from sandbox.commands import run
from sandbox.errors import SandboxError
from sandbox.parts import conda
from sandbox.parts.cache import Part
from sandbox.waiting import wait_for

POSTGRESQL = Part("postgresql", conda.install, ("postgresql 17.*",))


@contextmanager
def postgres(folder: Path) -> Iterator[str]:
    """Yields the URL of an empty database, as SQLAlchemy takes it."""
    programs, data, password = POSTGRESQL.get() / "bin", folder / "data", secrets.token_hex(12)
    # It refuses to run as root. In a user namespace it has another id, and the same files.
    as_user = ["unshare", "--map-user=1000"] if os.geteuid() == 0 else []
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "password").write_text(password)
    login = ["--username=airflow", "--auth=scram-sha-256", f"--pwfile={folder / 'password'}"]
    run(*as_user, programs / "initdb", *login, "--encoding=UTF8", "--no-locale", "--no-sync", data)
    with socket.create_server((LOOPBACK, 0)) as listener:
        port = str(listener.getsockname()[1])
    command = [*as_user, str(programs / "postgres"), "-D", str(data), "-h", LOOPBACK, "-p", port]
    options = ["--unix_socket_directories=", "--fsync=off", "--max_connections=300"]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen([*command, *options], stdout=log, stderr=log) as server,
    ):

        def is_ready() -> bool:
            if server.poll() is not None:
                raise SandboxError(f"PostgreSQL exited:\n{(folder / 'log').read_text()[-2000:]}")
            return not subprocess.call([programs / "pg_isready", "-q", "-h", LOOPBACK, "-p", port])

        try:
            wait_for("PostgreSQL", is_ready)
            yield f"postgresql+psycopg2://airflow:{password}@{LOOPBACK}:{port}/postgres"
        finally:
            server.send_signal(signal.SIGQUIT)
