"""A loopback proxy in front of the sandbox's API server, to inject faults and count requests."""

import asyncio
import base64
import json
import ssl
import threading

import aiohttp
from aiohttp import web

from airflow_provider_kueue.kube.credentials import ClusterConfig


def status(code, message="injected", **headers):
    body = {"kind": "Status", "code": code, "message": message}
    return web.json_response(body, status=code, headers=headers)


class Proxy:
    """`interfere(request, forward)` is a coroutine function that answers each request."""

    def __init__(self, tenant):
        self.requests = []
        self.interfere = lambda request, forward: forward()
        self._tenant = tenant
        self._streams = set()
        self._muted = set()
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        port = asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        kubeconfig = tenant.kubeconfig_for(
            {"token": tenant.token()}, server=f"http://127.0.0.1:{port}"
        )
        self.config = ClusterConfig(kubeconfig=json.dumps(kubeconfig))

    def close(self):
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)

    def mute_streams(self):
        """The watches and logs that are open now stay open, and deliver nothing more."""
        self._muted = set(self._streams)

    def cut_streams(self):
        for transport in list(self._streams):
            self._loop.call_soon_threadsafe(transport.abort)

    async def _start(self):
        authority = base64.b64decode(self._tenant.admin.cluster_entry["certificate-authority-data"])
        connector = aiohttp.TCPConnector(
            ssl=ssl.create_default_context(cadata=authority.decode()), limit=0
        )
        self._upstream = aiohttp.ClientSession(
            self._tenant.admin.sandbox.server, connector=connector, timeout=aiohttp.ClientTimeout()
        )
        server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        return self._runner.addresses[0][1]

    async def _stop(self):
        await self._runner.cleanup()
        await self._upstream.close()

    async def _handle(self, request):
        self.requests.append(f"{request.method} {request.path_qs}")
        return await self.interfere(request, lambda: self._forward(request))

    async def _forward(self, request):
        headers = {name: request.headers[name] for name in ("Authorization", "Content-Type")}
        async with self._upstream.request(
            request.method, request.rel_url, headers=headers, data=await request.read()
        ) as answer:
            if "true" not in (request.query.get("watch"), request.query.get("follow")):
                return web.Response(status=answer.status, body=await answer.read())
            stream, transport = web.StreamResponse(status=answer.status), request.transport
            await stream.prepare(request)
            self._streams.add(transport)
            try:
                async for chunk in answer.content.iter_any():
                    if transport not in self._muted:
                        await stream.write(chunk)
            finally:
                self._streams.discard(transport)
            return stream
