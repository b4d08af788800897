"""The relay, between two loopback ports."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from sandbox.inside import relay

Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]


@asynccontextmanager
async def relayed_connections(count: int) -> AsyncIterator[list[tuple[Connection, Connection]]]:
    """Yield the client's and the server's end of each connection."""
    accepted: asyncio.Queue[Connection] = asyncio.Queue()
    server = await asyncio.start_server(lambda *ends: accepted.put_nowait(ends), "127.0.0.1", 0)
    listener = socket.create_server(("127.0.0.1", 0))
    async with server, await relay.start(listener, server.sockets[0].getsockname()[1]):
        pairs = [
            (await asyncio.open_connection(*listener.getsockname()), await accepted.get())
            for _ in range(count)
        ]
        try:
            async with asyncio.timeout(30):
                yield pairs
        finally:
            for (_, client), (_, served) in pairs:
                client.close()
                served.close()


async def test_open_connections_each_carry_their_own_bytes_and_the_servers_close() -> None:
    async with relayed_connections(200) as pairs:
        for number, (_, (_, to_client)) in enumerate(pairs):
            to_client.write(b"%d" % number)
            to_client.close()

        received = [await from_server.read() for (from_server, _), _ in pairs]

    assert received == [b"%d" % number for number in range(200)]


async def test_the_clients_close_reaches_the_server_after_all_its_bytes() -> None:
    async with relayed_connections(1) as [((_, to_server), (from_client, _))]:
        to_server.write(b"x" * 5_000_000)
        to_server.close()

        assert len(await from_client.read()) == 5_000_000


async def test_the_client_is_cut_off_when_nothing_listens() -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        async with await relay.start(listener, silent.getsockname()[1]):
            reader, writer = await asyncio.open_connection(*listener.getsockname())

            assert await asyncio.wait_for(reader.read(), 30) == b""
            writer.close()
