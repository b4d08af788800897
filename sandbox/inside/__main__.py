"""Usage: python -m sandbox.inside STATE-DIRECTORY BUSYBOX LISTENING-DESCRIPTOR"""

import asyncio
import os
import resource
import socket
import sys
from pathlib import Path

from sandbox import network
from sandbox.inside import isolation, relay
from sandbox.inside.supervisor import Supervisor
from sandbox.namespace import CONTROL_SOCKET
from sandbox.state import State


async def serve(state: State, listener: socket.socket) -> None:
    servers = [
        await relay.start(listener, network.API_PORT),
        await Supervisor(state.logs).listen(CONTROL_SOCKET),
    ]
    # Once its files are deleted, nothing could find this cluster to take it down.
    while state.config.exists():  # noqa: ASYNC110
        await asyncio.sleep(2)
    for server in servers:
        server.close()


def main(directory: str, busybox: str, descriptor: str) -> None:
    if os.getpid() != 1:
        sys.exit("this changes mounts and networks, so only `python -m sandbox up` may start it")
    os.umask(0o022)
    # Each relayed watch holds two descriptors.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    listener = socket.socket(fileno=int(descriptor))
    listener.set_inheritable(False)
    state = State(Path(directory))
    isolation.set_up(state, Path(busybox))
    asyncio.run(serve(state, listener))


main(*sys.argv[1:])
