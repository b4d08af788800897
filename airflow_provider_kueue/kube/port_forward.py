"""A port on loopback that leads to a pod's port, through the API server or directly."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress

import aiohttp

from airflow_provider_kueue.kube.api import Api
from airflow_provider_kueue.kube.errors import ClusterError, UnavailableError
from airflow_provider_kueue.kube.objects import PODS

Relay = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]
"""Carries one local connection to the pod, until either side closes it."""

# Each message starts with its channel. Each channel's first message has only the port's number.
_PROTOCOL = "v4.channel.k8s.io"
_DATA, _ERROR = b"\0", b"\1"
_CHUNK = 64 * 1024
_CONNECT_TIMEOUT = 10


@asynccontextmanager
async def local_port(
    relay: Relay, on_error: Callable[[ClusterError], None], port: int = 0
) -> AsyncIterator[int]:
    """Leaving the block closes the port and every connection to it."""
    connections: set[asyncio.Task[None]] = set()

    async def carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            with suppress(OSError):
                await relay(reader, writer)
        except ClusterError as error:
            on_error(error)
        finally:
            writer.close()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connections.add(task := asyncio.create_task(carry(reader, writer)))
        task.add_done_callback(connections.discard)

    try:
        server = await asyncio.start_server(accept, "127.0.0.1", port)
    except OSError as error:
        raise ClusterError(f"can't listen on port {port} of 127.0.0.1: {error.strerror}") from None
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        server.close()
        await _cancel_all(connections)


def through_api_server(api: Api, namespace: str, pod: str, port: int) -> Relay:
    path, query = PODS.path(namespace, pod, "portforward"), {"ports": str(port)}

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        async with await api.open_websocket(path, query, _PROTOCOL) as socket:
            await _until_either_ends(_send(reader, socket), _receive(socket, writer))

    return relay


def directly(address: str, port: int) -> Relay:
    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            async with asyncio.timeout(_CONNECT_TIMEOUT):
                from_pod, to_pod = await asyncio.open_connection(address, port)
        except OSError as error:
            cause = error.strerror or "it did not answer in time"
            raise UnavailableError(f"can't reach port {port} of {address}: {cause}") from None
        try:
            await _until_either_ends(_copy(reader, to_pod), _copy(from_pod, writer))
        finally:
            to_pod.close()

    return relay


async def _send(reader: asyncio.StreamReader, socket: aiohttp.ClientWebSocketResponse) -> None:
    while chunk := await reader.read(_CHUNK):
        await socket.send_bytes(_DATA + chunk)


async def _receive(socket: aiohttp.ClientWebSocketResponse, writer: asyncio.StreamWriter) -> None:
    opened = set()
    async for message in socket:
        if message.type is not aiohttp.WSMsgType.BINARY:
            return
        channel, content = message.data[:1], message.data[1:]
        if channel not in opened:
            opened.add(channel)
        elif channel == _ERROR:
            raise UnavailableError(content.decode(errors="replace"))
        else:
            writer.write(content)
            await writer.drain()


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while chunk := await reader.read(_CHUNK):
        writer.write(chunk)
        await writer.drain()


async def _until_either_ends(*directions: Coroutine[None, None, None]) -> None:
    tasks = {asyncio.create_task(each) for each in directions}
    try:
        ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        ended.pop().result()
    finally:
        await _cancel_all(tasks)


async def _cancel_all(tasks: set[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
