"""Notes and progress bars. They go to standard error, which leaves standard output for results."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import TYPE_CHECKING

from rich.console import Console

if TYPE_CHECKING:
    from rich.progress import Progress

# Markup is off because messages quote stories, replies and file names.
stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_display: ContextVar["Progress | None"] = ContextVar("display", default=None)


def note(message: str) -> None:
    stderr.print(message)


def warn(message: str) -> None:
    stderr.print(f"warning: {message}", style="yellow")


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Show a bar, and yield the function that advances it."""
    shared = _display.get() if total else None
    with nullcontext(shared) if shared else _bars(disable=not total) as bars:
        if known := next((task for task in bars.tasks if task.description == description), None):
            if known.finished_time is not None:
                # The time since it finished went to other work.
                known.start_time = bars.get_time() - known.finished_time
            bars.update(known.id, total=(known.total or 0) + total)
        task = known.id if known else bars.add_task(description, total=total)
        yield lambda steps: bars.advance(task, steps)


@contextmanager
def one_display() -> Iterator[None]:
    """Show all bars together while this is open, and add up those with the same description."""
    with _bars(disable=False) as bars:
        token = _display.set(bars)
        try:
            yield
        finally:
            _display.reset(token)


def _bars(disable: bool) -> "Progress":
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    return Progress(*columns, TimeElapsedColumn(), console=stderr, disable=disable, refresh_per_second=4)
