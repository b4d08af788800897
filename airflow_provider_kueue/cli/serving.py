"""The controller's HTTP server, for Prometheus and for the kubelet's probes."""

import argparse
from urllib.parse import urlsplit

from aiohttp import web
from prometheus_client.exposition import choose_encoder

from airflow_provider_kueue.kueue.roles import SpecError
from airflow_provider_kueue.status.metrics import Metrics

Address = tuple[str | None, int]


def address(text: str) -> Address:
    """Without a host, it means every interface."""
    try:
        parts = urlsplit(f"//{text}")
        if parts.port and parts.netloc == text:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not an address, such as :8080 or [::1]:8080")


async def serve(metrics: Metrics, at: Address) -> None:
    """Goes on until it is cancelled."""

    async def scrape(request: web.Request) -> web.Response:
        await metrics.refresh()
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        return web.Response(body=encode(metrics.registry), headers={"Content-Type": content_type})

    async def health(_: web.Request) -> web.Response:
        # A restart would not help in an outage, so this shows only that the event loop runs.
        return web.Response(text="ok")

    async def readiness(_: web.Request) -> web.Response:
        if unseen := metrics.unseen_namespaces:
            return web.Response(status=503, text=f"not watching {', '.join(unseen)}")
        return web.Response(text="ok")

    application = web.Application()
    routes = {"/metrics": scrape, "/healthz": health, "/readyz": readiness}
    application.add_routes(web.get(path, handler) for path, handler in routes.items())
    server = web.AppRunner(application, access_log=None)
    await server.setup()
    try:
        try:
            await web.TCPSite(server, *at).start()
        except OSError as error:
            raise SpecError(f"--listen: {error.strerror}. Choose another address") from None
        await metrics.follow()
    finally:
        await server.cleanup()
