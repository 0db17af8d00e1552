"""What passes between the driver and a trial. Only the driver touches the sweep's folder, so nodes share no disk."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from wayside.config import Experiment
from wayside.sweep.space import Point

HANDOVER, PARCELS, ERROR, ROUND, SCORE = "handover", "parcels", "error", "round", "score"
"""The key of a trial's config in Tune, and those of its results."""

Files = dict[str, bytes]


@dataclass
class Handover:
    """What a trial starts from. The driver keeps it up to date, so a trial that is paused or lost goes on from it."""

    point: Point
    experiment: Experiment
    total_rounds: int
    trial: str
    """The trial that the checkpoint comes from."""
    checkpoint: Files | None
    rounds: int
    score: float | None

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Tune copies configs many times over, and all copies are to see the driver's updates."""
        return self


@dataclass(frozen=True)
class Parcel:
    """A stretch of training. Decisions count from the start of the stretch."""

    points: list[tuple[int, dict[str, float]]]
    """For TensorBoard."""
    decisions: int
    seconds: float
    """Of training, over all stretches."""
    checkpoint: Files
    rounds: int
    score: float | None
    """If the stretch ends a round."""


def read_files(folder: Path) -> Files:
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def write_files(folder: Path, files: Files) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
