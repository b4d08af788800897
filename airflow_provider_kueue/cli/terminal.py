"""What the commands that talk to a cluster share."""

import argparse
import asyncio
import logging
import signal
import sys
from collections.abc import Callable

from airflow_provider_kueue.kube.credentials import ClusterConfig, keyring_for


def add_cluster_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--kubeconfig", help="default: as kubectl finds it, or the pod's own account"
    )
    parser.add_argument("--context", help="a context of the kubeconfig")


def cluster_config(args: argparse.Namespace) -> ClusterConfig:
    return ClusterConfig(kubeconfig_path=args.kubeconfig, context=args.context)


def default_namespace(config: ClusterConfig) -> str:
    return keyring_for(config).load().namespace or "default"


def story_log() -> logging.Logger:
    """Writes to standard error, which leaves standard output to results."""
    log = logging.Logger("airflow-kueue", logging.INFO)
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)-7s %(message)s", "%H:%M:%S"))
    log.addHandler(handler)
    return log


def on_interrupt(react: Callable[[], object]) -> None:
    """React to the first Ctrl-C or termination. A second one ends the process as usual."""
    loop = asyncio.get_running_loop()
    signals = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

    def interrupted() -> None:
        for number in signals:
            loop.remove_signal_handler(number)
        react()

    for number in signals:
        loop.add_signal_handler(number, interrupted)
