"""The commands that manage all the runs of some namespaces: `controller` and `sweep`."""

import argparse
import asyncio
import re
import sys
from contextlib import suppress
from datetime import timedelta

from airflow_provider_kueue.cli import common, serving
from airflow_provider_kueue.kube.errors import ClusterError
from airflow_provider_kueue.lifecycle.cluster import Cluster
from airflow_provider_kueue.lifecycle.controller import control
from airflow_provider_kueue.lifecycle.sweep import Ages, Sweep, sweep
from airflow_provider_kueue.status.metrics import Metrics

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def add_controller_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_cluster_arguments(parser)
    common.add_namespaces_argument(parser)
    parser.add_argument(
        "--listen",
        type=serving.address,
        metavar="[HOST]:PORT",
        help="serve /metrics, /healthz and /readyz there",
    )


def controller(args: argparse.Namespace) -> int:
    """Manage every run in some namespaces, whether or not Airflow is up."""
    namespaces = common.chosen_namespaces(args)
    common.with_cluster(args, lambda cluster: _control(cluster, namespaces, args.listen))
    return 0


async def _control(cluster: Cluster, namespaces: list[str], listen: serving.Address | None) -> None:
    beside = [serving.serve(Metrics(cluster, namespaces), listen)] if listen else []
    controlling = asyncio.create_task(control(cluster, namespaces, common.stderr_log(), beside))
    common.on_interrupt(controlling.cancel)
    with suppress(asyncio.CancelledError):
        await controlling


def add_sweep_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_cluster_arguments(parser)
    common.add_namespaces_argument(parser)
    parser.add_argument("--dry-run", action="store_true", help="only say what would be done")
    parser.add_argument(
        "--finished-for",
        type=_age,
        default=Ages.finished,
        metavar="AGE",
        help="delete runs that finished this long ago (default: 1d)",
    )
    parser.add_argument(
        "--abandoned-for",
        type=_age,
        default=Ages.abandoned,
        metavar="AGE",
        help="finish runs that have waited this long for a runner (default: 1h)",
    )


def sweep_runs(args: argparse.Namespace) -> int:
    """Delete what finished or abandoned runs have left. Live runs are never touched."""
    namespaces, ages = common.chosen_namespaces(args), Ages(args.finished_for, args.abandoned_for)
    return common.with_cluster(args, lambda it: _sweep(it, namespaces, ages, args.dry_run))


async def _sweep(cluster: Cluster, namespaces: list[str], ages: Ages, dry_run: bool) -> int:
    code = 0
    for namespace in namespaces:
        try:
            result = await sweep(cluster, namespace, ages, dry_run=dry_run)
        except ClusterError as error:
            result = Sweep([], [f"could not list its runs: {error}"])
        for line in result.done if result.done or result.failures else ["nothing to sweep"]:
            print(f"{namespace}: {line}{' (dry run)' if dry_run else ''}")
        for failure in result.failures:
            print(f"airflow-kueue: {namespace}: {failure}", file=sys.stderr)
            code = 1
    return code


def _age(text: str) -> timedelta:
    if not (match := re.fullmatch(r"(\d{1,6})([smhd])", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not an age, such as 90s, 30m, 12h or 7d")
    return timedelta(**{_UNITS[match[2]]: int(match[1])})
