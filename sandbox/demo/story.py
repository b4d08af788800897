"""The tasks' logs, merged as they grow and cut down to what a first-time reader wants."""

import re
import time
from collections.abc import Iterator, Mapping

from sandbox.airflow import DagRun, LogLine, TaskInstance

_POLL_SECONDS = 1.5
_OURS = "airflow_provider_kueue"
_RESULT = "[driver] Result: "
_ROUTINE = re.compile(r"^\[driver\] (?!Result: )|^The pods are ready|^The executor pod .* deleted$")
_DETAIL = re.compile(r" in queue \S+ of namespace | in flavor |\. Reserved: |\. The driver pod ")


def follow(run: DagRun) -> Mapping[str, TaskInstance]:
    """Print the run's story until all its tasks have ended, and return them."""
    started = time.monotonic()
    told: set[tuple[str, LogLine]] = set()
    over: set[str] = set()
    while True:
        tasks = run.tasks()
        lines = {(task, line) for task in tasks.keys() - over for line in run.log(task)}
        for task, line in sorted(lines - told, key=lambda each: each[1].timestamp):
            minutes, seconds = divmod(int(time.monotonic() - started), 60)
            for text in _worth_telling(line):
                print(f"{minutes:2}:{seconds:02}  {task:<12} {text}", flush=True)
        told |= lines
        over = {name for name, task in tasks.items() if task.ended}
        if over == tasks.keys():
            return tasks
        time.sleep(_POLL_SECONDS)


def result_of(run: DagRun, task: str) -> str | None:
    results = (line.text for line in run.log(task) if line.text.startswith(_RESULT))
    return next((text.removeprefix(_RESULT) for text in results), None)


def _worth_telling(line: LogLine) -> Iterator[str]:
    """Every error in full; of the provider's own lines, the first clause of those with news."""
    if line.level == "error":
        yield from line.text.splitlines()
    elif _OURS in line.logger and not _ROUTINE.search(line.text):
        yield line.text if line.text.startswith(_RESULT) else _DETAIL.split(line.text)[0]
