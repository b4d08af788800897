"""What the commands that take one run share: its name, and finding it."""

import argparse

from airflow_provider_kueue.cli import terminal
from airflow_provider_kueue.errors import SpecError
from airflow_provider_kueue.inspection.deadline import promptly
from airflow_provider_kueue.inspection.descriptions import Description, describe
from airflow_provider_kueue.kube.credentials import default_namespace
from airflow_provider_kueue.kube.names import is_dns_label
from airflow_provider_kueue.lifecycle.cluster import Cluster
from airflow_provider_kueue.lifecycle.runs import RunRef


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    terminal.add_cluster_arguments(parser)
    parser.add_argument(
        "-n", "--namespace", type=terminal.namespace_name, help="default: that of the credentials"
    )
    parser.add_argument("run", metavar="RUN", help="the run's name, as `list` shows it")


async def find_run(cluster: Cluster, args: argparse.Namespace) -> Description:
    namespace = args.namespace or default_namespace(terminal.cluster_config(args))
    ref = RunRef(namespace, args.run)
    if is_dns_label(ref.name) and (run := await promptly(describe(cluster, ref))):
        return run
    raise SpecError(
        f"RUN: namespace {namespace} has no run {ref.name!r}. `airflow-kueue list -n {namespace}` "
        "shows those that it has; one that is over is on its task's Kueue tab"
    )
