"""Drive every run in some namespaces, whether or not Airflow is up."""

import argparse
import asyncio
from contextlib import suppress

from airflow_provider_kueue.cli import terminal
from airflow_provider_kueue.lifecycle.cluster import Cluster
from airflow_provider_kueue.lifecycle.controller import control


def add_arguments(parser: argparse.ArgumentParser) -> None:
    terminal.add_cluster_arguments(parser)
    terminal.add_namespaces_argument(parser)


def main(args: argparse.Namespace) -> int:
    namespaces = terminal.namespaces(args)
    terminal.with_cluster(args, lambda cluster: _control(cluster, namespaces))
    return 0


async def _control(cluster: Cluster, namespaces: list[str]) -> None:
    controlling = asyncio.create_task(control(cluster, namespaces, terminal.story_log()))
    terminal.on_interrupt(controlling.cancel)
    with suppress(asyncio.CancelledError):
        await controlling
