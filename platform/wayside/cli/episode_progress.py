"""How many episodes have been played, on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

PLAIN_LINE_SECONDS = 10


@contextmanager
def counting(total: int) -> Iterator[Callable[[int], None]]:
    """Gives a function that adds episodes. A terminal shows a bar; anything else gets a line now and then."""
    columns, is_terminal = (*Progress.get_default_columns(), MofNCompleteColumn()), sys.stderr.isatty()
    bar = Progress(*columns, console=Console(stderr=True), transient=True)
    task, played, last_line = bar.add_task("Episodes", total=total), 0, time.monotonic()

    def add(episodes: int) -> None:
        nonlocal played, last_line
        played += episodes
        bar.update(task, completed=played)
        if not is_terminal and played < total and time.monotonic() - last_line >= PLAIN_LINE_SECONDS:
            last_line = time.monotonic()
            print(f"{played:,} of {total:,} episodes", file=sys.stderr, flush=True)

    with bar if is_terminal else nullcontext():
        yield add
