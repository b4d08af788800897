"""Takes the measures in turn, and reports them."""

import os
import platform
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from pathlib import Path

import psutil

from benchmarks import plot, results
from benchmarks.measures import (
    airflow,
    estimates,
    gang,
    logs,
    makespan,
    notice,
    pages,
    queueing,
    scale,
    startup,
)
from benchmarks.results import Figures
from benchmarks.rig.site import Site
from sandbox import Sandbox
from sandbox.state import REPOSITORY

_WHILE_TASKS_WAIT: dict[str, Callable[[Site], Figures]] = {
    "import": startup.measure_import,
    "submit": startup.measure_submission,
    "upload": startup.measure_upload,
    "step": startup.measure_step,
    "notice": notice.measure,
    "makespan": makespan.measure,
    "estimate": estimates.measure,
    "gang": gang.measure,
    "scale": scale.measure,
    "large": scale.measure_large_run,
    "churn": scale.measure_churn,
}
_UNDER_AIRFLOW = {"logs": logs.measure, "airflow": airflow.measure, "pages": pages.measure}
NAMES = ("queue", *_WHILE_TASKS_WAIT, *_UNDER_AIRFLOW)


def run(sandbox: Sandbox, names: Collection[str], size: float) -> int:
    """Only a whole run at full size replaces the files in the repository. Returns an exit code."""
    figures: Figures = {"machine": _machine()}
    whole = size == 1 and set(names) == set(NAMES)

    @contextmanager
    def step(name: str) -> Iterator[None]:
        started, known = time.monotonic(), set(figures)
        print(f"bench: {name} ...", file=sys.stderr)
        with site.attempt(name):
            yield
        news = results.as_json({key: figures[key] for key in figures if key not in known})
        took = f"{time.monotonic() - started:.0f} s"
        print(f"bench: {name}, {took}: {' '.join(news.split())}", file=sys.stderr)
        if whole:
            results.save(figures, REPOSITORY / "benchmarks")

    with tempfile.TemporaryDirectory(prefix="bench-") as scratch, ExitStack() as waiting:
        site = Site(sandbox, Path(scratch), size)
        figures["failures"] = site.failures
        if "queue" in names:
            with step("filling the queues"):
                waiting.enter_context(queueing.measure_around(site, figures))
        for name, measure in _WHILE_TASKS_WAIT.items():
            if name in names:
                with step(name):
                    figures |= measure(site)
        if "queue" in names:
            with step("queue"):
                waiting.close()
        for name, measure in _UNDER_AIRFLOW.items():
            if name in names:
                with step(name):
                    figures |= measure(site)
    print(results.table(figures))
    if whole and "scale" in figures and "churn" in figures:
        plot.draw(figures, REPOSITORY / "docs/images/scaling.png")
    for what, error in site.failures.items():
        print(f"{what} failed: {error}")
    # That a peer fails is a result.
    return any(not what.endswith(", peer") for what in site.failures)


def _machine() -> Figures:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next(line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    packages = ("apache-airflow", "apache-airflow-providers-cncf-kubernetes")
    return {
        "cpu": model,
        "cores": os.cpu_count(),
        "memory_gib": round(psutil.virtual_memory().total / 2**30),
        "python": platform.python_version(),
        **{name: version(name) for name in packages},
    }
