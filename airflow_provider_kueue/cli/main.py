"""The entry point: parses the command line, and turns errors into exit codes."""

import argparse
import os
import sys
from collections.abc import Sequence

from airflow_provider_kueue.cli import actions, doctor, jobs, manage, show, ui
from airflow_provider_kueue.kube.errors import ClusterError
from airflow_provider_kueue.kueue.roles import SpecError
from airflow_provider_kueue.version import __version__

# Each command's function, whose docstring is its help, and the function that adds its options.
_COMMANDS = {
    "doctor": (doctor.doctor, doctor.add_doctor_arguments),
    "list": (show.list_runs, show.add_list_arguments),
    "describe": (show.describe_run, show.add_describe_arguments),
    "logs": (show.logs, show.add_logs_arguments),
    "ui": (ui.ui, ui.add_ui_arguments),
    "cancel": (actions.cancel, actions.add_cancel_arguments),
    "suspend": (actions.suspend, actions.add_suspend_arguments),
    "resume": (actions.resume, actions.add_resume_arguments),
    "priority": (actions.priority, actions.add_priority_arguments),
    "move": (actions.move, actions.add_move_arguments),
    "render": (jobs.render, jobs.add_render_arguments),
    "run": (jobs.run, jobs.add_run_job_arguments),
    "controller": (manage.controller, manage.add_controller_arguments),
    "sweep": (manage.sweep_runs, manage.add_sweep_arguments),
}


def main(argv: Sequence[str] | None = None) -> int:
    """Exits 0 on success, 2 for bad input, and 1 for any other failure."""
    words = list(sys.argv[1:] if argv is None else argv)
    split = words.index("--") if "--" in words else len(words)
    args = _parser().parse_args(words[:split])
    args.submit_args = words[split + 1 :] if split < len(words) else None
    try:
        code: int = args.command(args)
        sys.stdout.flush()
    except (SpecError, ClusterError) as error:
        print(f"airflow-kueue: {error}", file=sys.stderr)
        return 2 if isinstance(error, SpecError) else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as under `head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return code


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="airflow-kueue", description="Run jobs inside Kueue quota."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (function, add_arguments) in _COMMANDS.items():
        command = commands.add_parser(name, help=function.__doc__, description=function.__doc__)
        add_arguments(command)
        command.set_defaults(command=function)
    return parser
