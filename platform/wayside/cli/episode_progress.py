"""How many episodes have been played, on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

PLAIN_LINE_SECONDS = 10


@contextmanager
def counting() -> Iterator[Callable[[int, int], None]]:
    """Gives a function of the episodes played and in all. A terminal shows a bar; anything else gets lines."""
    console, has_bar = Console(stderr=True), sys.stderr.isatty()
    bar = Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console, transient=True)
    task, last_line = bar.add_task("Episodes", total=None), time.monotonic()

    def show(played: int, total: int) -> None:
        nonlocal last_line
        bar.update(task, completed=played, total=total)
        if not has_bar and 0 < played < total and time.monotonic() - last_line >= PLAIN_LINE_SECONDS:
            last_line = time.monotonic()
            print(f"{played:,} of {total:,} episodes", file=sys.stderr, flush=True)

    with bar if has_bar else nullcontext():
        yield show
