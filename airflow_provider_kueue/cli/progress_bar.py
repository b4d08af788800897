"""A job's progress as a bar below its log, where standard error is a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from airflow_provider_kueue.state.usage import Progress


@contextmanager
def progress_bar() -> Iterator[Callable[[Progress], None] | None]:
    """Inside the block, what is written to `sys.stderr` goes above the bar."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (bars.BarColumn(20), bars.TextColumn("{task.description}"))
    console = Console(stderr=True, soft_wrap=True)
    with bars.Progress(*columns, console=console, transient=True, redirect_stdout=False) as display:
        bar = display.add_task("", visible=False)

        def show(now: Progress) -> None:
            display.update(
                bar, description=str(now), completed=now.tasks_done, total=now.tasks, visible=True
            )

        yield show
