"""What the terminal shows while a run trains."""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from typing import TYPE_CHECKING

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.text import Text

from wayside.cli.terminal import printable
from wayside.evaluate import print_comparison
from wayside.training.progress import Progress

if TYPE_CHECKING:
    from wayside.training.run import Run

PLAIN_LINE_SECONDS = 10


class Display(Progress):
    """A bar and the latest figures on a terminal; a plain line now and then anywhere else."""

    def __init__(self, live: Live | None) -> None:
        self._live = live
        self._latest: dict[str, float] = {}
        self._last_line = -math.inf

    def status(self, message: str) -> None:
        if self._live:
            self._live.update(Spinner("dots", Text(message)), refresh=True)
        else:
            self.note(message)

    def note(self, message: str) -> None:
        if self._live:
            self._live.console.print(Text(printable(message)))
        else:
            print(printable(message), flush=True)

    def warn(self, message: str) -> None:
        self.note(message)

    def remember(self, scalars: Mapping[str, float]) -> None:
        self._latest |= scalars

    def update(self, scalars: Mapping[str, float], share: float, seconds: float, decisions: int, stage: str) -> None:
        self.remember(scalars)
        speed = self._latest["speed/decisions_per_second"]
        pace = f"{share:4.0%}  {timedelta(seconds=round(seconds))}  {decisions:,} decisions, {speed:,.0f}/s"
        shown = {"score": "episode/score", "validation": "validation/score", "entropy": "learning/entropy"}
        figures = [f"{label} {self._latest[tag]:.4f}" for label, tag in shown.items() if tag in self._latest]
        state = "  ".join([f"stage {printable(stage)}", *figures])
        if self._live:
            self._live.update(Group(ProgressBar(1, share, width=60), Text(), Text(pace), Text(state)), refresh=True)
        elif share == 1 or time.monotonic() - self._last_line >= PLAIN_LINE_SECONDS:
            self._last_line = time.monotonic()
            self.note(f"{pace}  {state}")


@contextmanager
def open_display() -> Iterator[Display]:
    console = Console()
    live = Live(console=console, transient=True) if console.is_interactive else None
    with live or nullcontext():
        yield Display(live)


def print_outcome(run: "Run") -> None:
    print(printable(run.headline))
    print("On the validation scenarios:")
    print_comparison(run.results, run.policy.domain.score_range)
