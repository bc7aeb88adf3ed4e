"""A progress bar that is redrawn only between cases, so it needs no background thread."""

import contextlib
import time
from collections.abc import Iterator

lazy from rich.console import Console
lazy from rich.progress import BarColumn, TaskProgressColumn, TextColumn
lazy from rich.progress import Progress as Bar

from bot.model.report import Report
from bot.progress import Progress
from bot.request import Request
lazy from bot.compare import compare

REDRAW_SECONDS = 0.25  # Drawing more often would take processor time from the benchmarks.


@contextlib.contextmanager
def progress_bar() -> Iterator[Progress]:
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    with Bar(*columns, console=console, auto_refresh=False, transient=True, disable=not console.is_terminal) as bar:
        task, drawn = bar.add_task("Starting", total=None), 0.0

        def show(stage: str, done: int, total: int) -> None:
            nonlocal drawn
            if not total or time.monotonic() - drawn > REDRAW_SECONDS:
                bar.update(task, description=stage, completed=done, total=total or None, refresh=True)
                drawn = time.monotonic()

        yield show


def measure(request: Request, label: str) -> Report:
    """Run a comparison under a progress bar titled `label`, for commands that run several comparisons."""
    with progress_bar() as show:
        return compare(request, lambda stage, done, total: show(f"{label}: {stage.lower()}", done, total))
