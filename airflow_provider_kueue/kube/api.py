"""Requests to the API server, on raw JSON."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager

import aiohttp

from airflow_provider_kueue.kube.credentials import ClusterConfig, Credentials, keyring_for
from airflow_provider_kueue.kube.failures import (
    ClusterError,
    NotFoundError,
    UnavailableError,
    failure,
)
from airflow_provider_kueue.kube.objects import Json, Request
from airflow_provider_kueue.version import __version__

Reconfigure = Callable[[], Awaitable[ClusterConfig]]

_REQUEST_TIMEOUT = aiohttp.ClientTimeout(total=45, sock_connect=10)
_CONCURRENT_REQUESTS = 32
# Small enough that decoding a page never holds up the event loop.
_PAGE_SIZE = 200


class Api:
    """One API server. Every method makes one attempt; callers decide what to try again."""

    def __init__(self, config: ClusterConfig, reconfigure: Reconfigure | None = None) -> None:
        """`reconfigure` reads the config anew, for when its credentials are replaced at source."""
        self._keyring = keyring_for(config)
        self._reconfigure = reconfigure
        self._refused: Credentials | None = None
        self._authenticating = asyncio.Lock()
        # Streams take no slot, so that any number of followed logs can't starve an ungating.
        self._slots = asyncio.Semaphore(_CONCURRENT_REQUESTS)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            headers={"User-Agent": f"airflow-provider-kueue/{__version__}"},
        )

    async def close(self) -> None:
        await self._session.close()

    async def credentials(self) -> Credentials:
        if credentials := self._keyring.cached():
            return credentials
        async with self._authenticating:
            if self._refused and self._reconfigure:
                refused, self._refused = self._refused, None
                keyring = keyring_for(await self._reconfigure())
                if (await asyncio.to_thread(keyring.load)).server == refused.server:
                    self._keyring = keyring
            return self._keyring.cached() or await asyncio.to_thread(self._keyring.load)

    async def send(self, request: Request) -> Json:
        async with self._slots, self._open(request, _REQUEST_TIMEOUT) as response:
            body = await response.read()
        try:
            answer: Json = json.loads(body)
        except ValueError:
            raise UnavailableError(f"the answer to {request.path} is not JSON") from None
        return answer

    async def find(self, path: str) -> Json | None:
        try:
            return await self.send(Request("GET", path))
        except NotFoundError:
            return None

    async def pages(self, path: str, **query: str) -> AsyncIterator[Json]:
        """One consistent list, a page at a time."""
        query["limit"] = str(_PAGE_SIZE)
        while True:
            page = await self.send(Request("GET", path, query=query))
            yield page
            if not page["metadata"].get("continue"):
                return
            query["continue"] = page["metadata"]["continue"]

    async def items(self, path: str, **query: str) -> list[Json]:
        return [item async for page in self.pages(path, **query) for item in page["items"] or ()]

    def stream(
        self, path: str, query: Mapping[str, str], *, silence: float
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        """A response that may go on for ever, but counts as broken after `silence` seconds."""
        timeout = aiohttp.ClientTimeout(sock_connect=10, sock_read=silence)
        return self._open(Request("GET", path, query=query), timeout)

    @asynccontextmanager
    async def _open(
        self, request: Request, limits: aiohttp.ClientTimeout
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """An API server that is starting refuses what it will soon allow, as its RBAC and admission
        caches are still empty. So a 403 is believed only if a server that is ready repeats it."""
        for believed in (False, True):
            async with self._exchange(request, limits) as response:
                if response.status < 400:
                    yield response
                    return
                retry_after = response.headers.get("Retry-After")
                error = failure(response.status, await response.read(), retry_after)
            if response.status != 403 or believed:
                raise error
            async with self._exchange(Request("GET", "/readyz"), _REQUEST_TIMEOUT) as readiness:
                if readiness.status != 200:
                    raise UnavailableError(f"the API server is not ready, and says: {error}")

    @asynccontextmanager
    async def _exchange(
        self, request: Request, limits: aiohttp.ClientTimeout
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        credentials = await self.credentials()
        patching = request.method == "PATCH"
        headers = {"Content-Type": f"application/{'merge-patch+' if patching else ''}json"}
        if credentials.authorization:
            headers["Authorization"] = credentials.authorization
        try:
            async with self._session.request(
                request.method,
                credentials.server + request.path,
                params=request.query,
                data=None if request.body is None else json.dumps(request.body).encode(),
                headers=headers,
                timeout=limits,
                ssl=credentials.tls,
                server_hostname=credentials.tls_server_name,
                proxy=credentials.proxy,
            ) as response:
                if response.status == 401:
                    self._keyring.refused(credentials)
                    self._refused = credentials
                yield response
        except aiohttp.ClientConnectorCertificateError as error:
            raise ClusterError(
                f"the certificate of {credentials.server} is not trusted: "
                f"{error.certificate_error}. Check the kubeconfig's certificate-authority"
            ) from None
        except (aiohttp.ClientError, OSError) as error:
            cause = str(error) or type(error).__name__
            raise UnavailableError(f"can't reach {credentials.server}: {cause}") from None
