"""What the commands that take one run share: its name, and finding it."""

import argparse
import difflib

from airflow_provider_kueue.cli import terminal
from airflow_provider_kueue.errors import SpecError
from airflow_provider_kueue.inspection.deadline import promptly
from airflow_provider_kueue.inspection.descriptions import Description, describe
from airflow_provider_kueue.kube.credentials import default_namespace
from airflow_provider_kueue.kube.names import is_dns_label, namespace_problem
from airflow_provider_kueue.kueue import marks
from airflow_provider_kueue.lifecycle.cluster import Cluster
from airflow_provider_kueue.lifecycle.runs import RunRef


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    terminal.add_cluster_arguments(parser)
    parser.add_argument(
        "-n", "--namespace", type=terminal.namespace_name, help="default: that of the credentials"
    )
    parser.add_argument("run", metavar="RUN", help="NAME or NAMESPACE/NAME, as `list` shows it")


async def find_run(cluster: Cluster, args: argparse.Namespace) -> Description:
    given, _, name = args.run.rpartition("/")
    namespace = given or args.namespace or default_namespace(terminal.cluster_config(args))
    if problem := namespace_problem(namespace):
        raise SpecError(f"RUN: {problem}")
    if is_dns_label(name) and (run := await promptly(describe(cluster, RunRef(namespace, name)))):
        return run
    names = {each.run for each in await promptly(cluster.workloads(namespace, marks.RUN))}
    # A task is written dag.task, and its run's name begins task-dag.
    guess = "-".join(reversed(name.replace("_", "-").split(".", 1)))
    alike = difflib.get_close_matches(guess, names, cutoff=0.5)
    advice = (
        f"Did you mean {' or '.join(alike)}?"
        if alike
        else f"`airflow-kueue list -n {namespace}` shows its runs; one that has gone is on its "
        "task's Kueue tab"
    )
    raise SpecError(f"namespace {namespace} has no run {name!r}. {advice}")
