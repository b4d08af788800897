"""Show the runs: those that hold quota, then those that wait, in their order."""

import argparse
import sys
import time

from airflow_provider_kueue.cli import printing, terminal
from airflow_provider_kueue.inspection.amounts import amounts
from airflow_provider_kueue.inspection.deadline import promptly
from airflow_provider_kueue.inspection.descriptions import Description, describe_all
from airflow_provider_kueue.inspection.queues import read_queues
from airflow_provider_kueue.lifecycle.cluster import Cluster
from airflow_provider_kueue.lifecycle.wording import duration

_HEADERS = ("NAMESPACE", "RUN", "QUEUE", "STATE", "PLACE", "PODS", "SIZE", "AGE", "TASK")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    terminal.add_cluster_arguments(parser)
    terminal.add_namespaces_argument(parser)
    parser.add_argument("--queue", help="only the runs in this LocalQueue")
    parser.add_argument("--dag", help="only the runs of this DAG")
    printing.add_output_argument(parser)


def main(args: argparse.Namespace) -> int:
    namespaces = terminal.namespaces(args)
    found = terminal.with_cluster(args, lambda cluster: _read(cluster, namespaces, args.queue))
    runs = [
        run
        for run in found
        if args.queue in (None, run.queue) and args.dag in (None, run.origin and run.origin.dag_id)
    ]
    if args.output == "json":
        printing.print_json(runs)
    elif runs:
        printing.print_table(map(_row, runs), _HEADERS)
    else:
        none = f"None of the {len(found)} runs match --queue and --dag" if found else "No runs"
        print(f"{none} in namespace {', '.join(namespaces)}", file=sys.stderr)
    return 0


async def _read(cluster: Cluster, namespaces: list[str], queue: str | None) -> list[Description]:
    everything = []
    for namespace in namespaces:
        queues = await promptly(read_queues(cluster, namespace))
        runs, problems = await promptly(describe_all(cluster, namespace, queues))
        everything += runs
        if not any(queue in (None, each.name) for each in queues):
            problems.append(f"namespace {namespace} has no LocalQueue {queue or 'at all'}")
        for problem in problems:
            print(f"warning: {problem}", file=sys.stderr)
    return everything


def _row(run: Description) -> tuple[object, ...]:
    pods = f"{run.pods_running}/{run.pods_reserved}" if run.holds_quota else "-"
    age = duration(time.time() - run.submitted_at)
    where = (run.namespace, run.workload, run.queue)
    return (
        *where,
        run.state,
        run.place or "-",
        pods,
        amounts(run.requests),
        age,
        run.origin or "-",
    )
