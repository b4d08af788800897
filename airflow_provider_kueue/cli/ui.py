"""The command that leads to a run's Spark UI: `ui`."""

import argparse
import asyncio
import sys
import webbrowser

from airflow_provider_kueue.cli import common
from airflow_provider_kueue.kube.errors import ClusterError, ForbiddenError
from airflow_provider_kueue.kube.pods import Pod
from airflow_provider_kueue.kube.port_forward import local_port, through_api_server
from airflow_provider_kueue.kube.watch import Listener
from airflow_provider_kueue.kueue.roles import SpecError
from airflow_provider_kueue.lifecycle.cluster import Cluster


def add_ui_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_run_arguments(parser)
    parser.add_argument("--port", type=_port, default=0, help="on this machine (default: any)")
    parser.add_argument("--no-browser", action="store_true", help="only print the address")


def ui(args: argparse.Namespace) -> int:
    """Open a run's Spark UI through a port forward, until its driver ends or you press Ctrl-C."""
    common.with_cluster(args, lambda cluster: _forward(cluster, args))
    return 0


async def _forward(cluster: Cluster, args: argparse.Namespace) -> None:
    run = await common.find_run(cluster, args)
    if not run.ui_port:
        raise SpecError(
            f"RUN: {run.workload} serves no Spark UI: it is not a Spark job, its UI is off "
            "(spark.ui.enabled) or on a random port, or an earlier release submitted it"
        )
    if not run.roles[0].running:
        status = f"The run is {run.state}: {run.explanation}".removesuffix(": ")
        raise ClusterError(f"pod {run.driver_pod} is not running. {status}")
    relay = through_api_server(cluster.api, run.namespace, run.driver_pod, run.ui_port)
    ended = asyncio.Event()
    refusals: list[ClusterError] = []

    def on_error(error: ClusterError) -> None:
        if isinstance(error, ForbiddenError):
            refusals.append(error)
            ended.set()
        else:
            print(f"warning: the UI does not answer: {error}", file=sys.stderr)

    def on_change(pod: Pod) -> None:
        if pod.name == run.driver_pod and (pod.exits or pod.deleted_by):
            ended.set()

    common.on_interrupt(ended.set)
    _, pods = await cluster.watches(run.namespace)
    async with local_port(relay, on_error, args.port) as port:
        with pods.subscribe(run.workload, Listener(on_change, on_change, lambda _: None)):
            print(url := f"http://127.0.0.1:{port}/", flush=True)
            if not args.no_browser:
                await asyncio.to_thread(webbrowser.open, url)
            await ended.wait()
    if refusals:
        raise refusals[0]
    print(f"Closed the port forward to {run.driver_pod}", file=sys.stderr)


def _port(text: str) -> int:
    if not (text.isdecimal() and int(text) < 2**16):
        raise argparse.ArgumentTypeError(f"{text!r} is not a port; use a number up to 65535")
    return int(text)
