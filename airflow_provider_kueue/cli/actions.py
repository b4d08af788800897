"""The commands that act on one run: `cancel`, `suspend`, `resume`, `priority` and `move`."""

import argparse
import asyncio
import sys

from airflow_provider_kueue.cli import common
from airflow_provider_kueue.kube.errors import ClusterError
from airflow_provider_kueue.kueue.roles import SpecError
from airflow_provider_kueue.lifecycle.cluster import Cluster
from airflow_provider_kueue.lifecycle.run_actions import (
    Action,
    ActionName,
    RestartNotAllowedError,
    act_and_wait,
)


def add_cancel_arguments(parser: argparse.ArgumentParser) -> None:
    add_resume_arguments(parser)
    parser.add_argument(
        "-m", "--message", dest="argument", metavar="WHY", help="for the task's log"
    )


def cancel(args: argparse.Namespace) -> int:
    """Stop a run and give its quota back. Its task fails, and is not retried."""
    return _act(args, "cancel")


def add_suspend_arguments(parser: argparse.ArgumentParser) -> None:
    add_cancel_arguments(parser)
    parser.add_argument(
        "-y", "--yes", action="store_true", help="even if it restarts a running job"
    )


def suspend(args: argparse.Namespace) -> int:
    """Take a run out of its queue until it is resumed. A running job then starts again."""
    try:
        return _act(args, "suspend")
    except RestartNotAllowedError as warning:
        if not sys.stdin.isatty():
            raise SpecError(f"{warning}. To go on, add --yes") from None
        print(f"{warning}. Go on? [y/N] ", end="", file=sys.stderr, flush=True)
        args.yes = sys.stdin.readline().strip().lower() in ("y", "yes")
        return _act(args, "suspend") if args.yes else 1


def add_resume_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_run_arguments(parser)
    common.add_output_argument(parser)
    parser.set_defaults(argument="", yes=False)


def resume(args: argparse.Namespace) -> int:
    """Put a suspended run back in its queue."""
    return _act(args, "resume")


def add_priority_arguments(parser: argparse.ArgumentParser) -> None:
    add_resume_arguments(parser)
    parser.add_argument("argument", metavar="CLASS", help="a WorkloadPriorityClass")


def priority(args: argparse.Namespace) -> int:
    """Change a run's priority. A running job with a lower one may be preempted."""
    return _act(args, "priority")


def add_move_arguments(parser: argparse.ArgumentParser) -> None:
    add_resume_arguments(parser)
    parser.add_argument("argument", metavar="QUEUE", help="a LocalQueue of the run's namespace")


def move(args: argparse.Namespace) -> int:
    """Move a waiting run to another queue."""
    return _act(args, "move")


def _act(args: argparse.Namespace, name: ActionName) -> int:
    common.with_cluster(args, lambda cluster: _act_and_print(cluster, args, name))
    return 0


async def _act_and_print(cluster: Cluster, args: argparse.Namespace, name: ActionName) -> None:
    """A cancelled run's Workload stays, with the verdict that its task has yet to collect."""
    run, how = await common.find_run(cluster, args), f"with `airflow-kueue {name}`"
    action = Action(name, await cluster.user(), how, args.argument or "", args.yes)
    this = asyncio.current_task()
    assert this
    common.on_interrupt(this.cancel, ignore_more=True)
    try:
        done, report = await act_and_wait(cluster, run.ref, action)
    except asyncio.CancelledError:
        again = [name, f"{run.namespace}/{run.workload}"]
        again += [args.argument] if name in ("priority", "move") else []
        goal = "had given its quota back" if name in ("cancel", "suspend") else "was seen to change"
        raise ClusterError(
            f"interrupted before {run.workload} {goal}. To finish, run: "
            f"airflow-kueue {' '.join(again)}"
        ) from None
    if args.output == "json":
        ended = report and (report.summary or report.verdict)
        common.print_json(ended or await common.find_run(cluster, args))
    else:
        has_stopped = report and done.startswith(("Cancelled", "Suspended"))
        print(f"{done}. Its pods have stopped, and it holds no quota" if has_stopped else done)
