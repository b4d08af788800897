"""The commands that show runs: `list`, `describe` and `logs`."""

import argparse
import asyncio
import json
import sys
import time
from contextlib import suppress

from airflow_provider_kueue.cli import common
from airflow_provider_kueue.kube.errors import ClusterError, ForbiddenError, NotFoundError
from airflow_provider_kueue.kube.logs import Gap, Line, LogReader, describe_span
from airflow_provider_kueue.kube.objects import duration, format_time
from airflow_provider_kueue.kube.pacing import retry
from airflow_provider_kueue.kube.pods import Pod
from airflow_provider_kueue.kube.quantities import amounts
from airflow_provider_kueue.kueue import well_known
from airflow_provider_kueue.kueue.roles import SpecError
from airflow_provider_kueue.kueue.well_known import role_of
from airflow_provider_kueue.lifecycle.cluster import Cluster
from airflow_provider_kueue.state.report import RoleSummary
from airflow_provider_kueue.state.usage import describe_hours, describe_use
from airflow_provider_kueue.status.describe import (
    Description,
    describe,
    describe_all,
    with_start_estimate,
)
from airflow_provider_kueue.status.queues import read_queues, with_timeout

_RUN_HEADERS = ("NAMESPACE", "RUN", "QUEUE", "STATE", "PLACE", "PODS", "SIZE", "AGE", "TASK")

_ROLE_HEADERS = ("ROLE", "ASKED", "RESERVED", "RUNNING", "GATED", "EACH", "FLAVORS")

_POLL_INTERVAL = 1
# Each look at a waiting run reads its whole queue.
_QUEUED_INTERVAL = 5


def add_list_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_cluster_arguments(parser)
    common.add_namespaces_argument(parser)
    parser.add_argument("-A", "--all-namespaces", action="store_true", help="in place of -n")
    parser.add_argument("--queue", help="only the runs in this LocalQueue")
    parser.add_argument("--dag", help="only the runs of this DAG")
    common.add_output_argument(parser)


def list_runs(args: argparse.Namespace) -> int:
    """Show the runs: those that hold quota, then those that wait, in their order."""
    namespaces = common.chosen_namespaces(args)
    if args.all_namespaces:
        namespaces = common.with_cluster(args, _namespaces_with_runs)
    found = common.with_cluster(args, lambda cluster: _read_runs(cluster, namespaces, args))
    runs = [run for run in found if run.matches(args.queue, args.dag)]
    if args.output == "json":
        common.print_json(runs)
    elif runs:
        common.print_table(map(_run_row, runs), _RUN_HEADERS)
    else:
        none = f"None of the {len(found)} runs match --queue and --dag" if found else "No runs"
        where = "any namespace" if args.all_namespaces else f"namespace {', '.join(namespaces)}"
        print(f"{none} in {where}", file=sys.stderr)
    return 0


async def _namespaces_with_runs(cluster: Cluster) -> list[str]:
    try:
        workloads = await with_timeout(cluster.workloads(None, well_known.RUN))
    except ForbiddenError:
        raise ClusterError(
            "-A: these credentials may not list Workloads in all namespaces. Name them with -n"
        ) from None
    return sorted({workload.namespace for workload in workloads})


async def _read_runs(
    cluster: Cluster, namespaces: list[str], args: argparse.Namespace
) -> list[Description]:
    everything, queue = [], args.queue
    for namespace in namespaces:
        queues = await with_timeout(read_queues(cluster, namespace))
        runs, problems = await with_timeout(describe_all(cluster, namespace, queues))
        everything += runs
        if not args.all_namespaces and not any(queue in (None, each.name) for each in queues):
            problems.append(f"namespace {namespace} has no LocalQueue {queue or 'at all'}")
        for problem in problems:
            print(f"warning: {problem}", file=sys.stderr)
    return everything


def _run_row(run: Description) -> tuple[object, ...]:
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


def add_describe_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_run_arguments(parser)
    common.add_output_argument(parser)


def describe_run(args: argparse.Namespace) -> int:
    """Show a run's state, why it waits or how far it is, and what has happened to it."""

    async def read(cluster: Cluster) -> Description:
        return await with_timeout(
            with_start_estimate(cluster, await common.find_run(cluster, args))
        )

    run = common.with_cluster(args, read)
    if args.output == "json":
        common.print_json(run)
        return 0
    common.print_table((f"{name}:", value) for name, value in _facts(run).items() if value)
    print()
    common.print_table(map(_role_row, run.roles), _ROLE_HEADERS)
    print()
    events = [(run.submitted_at, "Submitted"), *((each.at, each.text) for each in run.history)]
    common.print_table(((format_time(at), text) for at, text in events), ("TIME", "EVENT"))
    return 0


def _role_row(role: RoleSummary) -> tuple[object, ...]:
    counts = (role.asked, role.reserved, role.running, role.gated)
    return (role.name, *counts, amounts(role.requests), ", ".join(role.flavors) or "-")


def _facts(run: Description) -> dict[str, object]:
    origin = run.origin
    return {
        "Run": f"{run.namespace}/{run.workload}",
        "Task": origin and f"{origin} in {origin.run_id}, try {origin.try_number}",
        "Installation": origin and origin.installation,
        "Queue": run.queue + (f" (ClusterQueue {run.cluster_queue})" if run.cluster_queue else ""),
        "Priority": str(run.priority),
        "State": run.state + (f", attempt {run.attempt}" if run.attempt > 1 else ""),
        "Place": run.place,
        "Why": run.explanation,
        "Kueue says": run.needs and run.message,
        "Start": run.start,
        "Progress": _progress(run),
        "Reserved": run.reserved_hours and describe_hours(run.reserved_hours),
        "Used": run.measurement and describe_use(run.measurement),
    }


def _progress(run: Description) -> str | None:
    if not (run.measurement and run.progress) or run.is_over:
        return None
    return f"{run.progress}, as of {duration(time.time() - run.measurement.at)} ago"


def add_logs_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_run_arguments(parser)
    parser.add_argument("--pod", help="another pod of the run, such as an executor")
    parser.add_argument("--tail", type=_line_count, metavar="N", help="start with the last N lines")
    parser.add_argument(
        "-f",
        "--follow",
        action="store_true",
        help="wait for the driver, and follow it through reruns",
    )
    common.add_output_argument(parser)


def _line_count(text: str) -> int:
    if not (text.isascii() and text.isdecimal() and len(text) < 9):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of lines, such as 100")
    return int(text)


def logs(args: argparse.Namespace) -> int:
    """Print the log of a run's driver, or of another of its pods."""
    common.with_cluster(args, lambda cluster: _print_logs(cluster, args))
    return 0


async def _print_logs(cluster: Cluster, args: argparse.Namespace) -> None:
    """With --follow, those of one attempt's driver after another, until the run has its verdict."""
    run: Description | None = await common.find_run(cluster, args)
    assert run
    ref = run.ref
    printed, told = set[str](), ""
    while run:
        pods, name = await _pods(cluster, run), args.pod or run.driver_pod
        if args.pod and name not in pods:
            raise SpecError(f"--pod: the run has no pod {name!r}. It has: {', '.join(pods)}")
        status = f"The run is {run.state}: {run.explanation}".removesuffix(": ")
        if name in pods and pods[name].running_since and name not in printed:
            await _print_log(cluster, run, pods[name], args, None if printed else args.tail)
            printed.add(name)
            if args.pod or not args.follow:
                return
        elif not printed and (run.reason or not args.follow):
            raise ClusterError(f"pod {name} has no log. {status}")
        elif run.reason:
            print(f"The run has ended ({run.reason}): {run.message}", file=sys.stderr)
            return
        else:
            if status != told:
                print(f"Waiting. {(told := status)}", file=sys.stderr)
            await asyncio.sleep(_QUEUED_INTERVAL if run.is_waiting else _POLL_INTERVAL)
        run = await retry(lambda: describe(cluster, ref))
    print("The run has ended and been deleted. Its task has the verdict", file=sys.stderr)


async def _print_log(
    cluster: Cluster, run: Description, pod: Pod, args: argparse.Namespace, last: int | None
) -> None:
    """With `last`, it starts that many lines before the end."""
    containers = {role.name: role.container for role in run.roles}
    container = pod.main_container(containers.get(role_of(pod), ""))

    def emit(entry: Line | Gap) -> None:
        if is_muted:
            return
        if isinstance(entry, Gap):
            span = describe_span(entry.since, entry.until)
            print(f"The kubelet rotated the log. Lines {span} may be missing", file=sys.stderr)
            return
        line, as_json = entry.text.decode(errors="replace"), args.output == "json"
        print(json.dumps({"pod": pod.name, "line": line}) if as_json else line, flush=args.follow)

    async def runs_on() -> bool:
        now = (await _pods(cluster, run)).get(pod.name)
        return bool(now and now.uid == pod.uid and not now.ending(container))

    reader = LogReader(cluster.api, run.namespace, pod.name, container, emit)
    is_muted = False
    with suppress(NotFoundError):
        if last is not None:
            lines = await reader.tail(entries=max(1, last), is_complete=not args.follow)
            is_muted = True
            reader.skip_to(lines)
            is_muted = False
            for line in lines[len(lines) - min(last, len(lines)) :]:
                emit(
                    line._replace(
                        text=line.text + (b" [...] " + line.end if line.left_out else b"")
                    )
                )
            if not args.follow:
                return
        while args.follow and await retry(runs_on):
            await retry(lambda: reader.read(follow=True))
            await asyncio.sleep(_POLL_INTERVAL)
        await reader.read(follow=False)


async def _pods(cluster: Cluster, run: Description) -> dict[str, Pod]:
    pods = await cluster.pods(run.namespace, f"{well_known.RUN}={run.workload}")
    return {pod.name: pod for pod in pods}
