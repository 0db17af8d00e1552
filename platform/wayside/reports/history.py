"""What a run's folder says about its training. Reading it imports no domain and takes no lock."""

import json
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from wayside.config.document import Document
from wayside.storage.events import PREFIX
from wayside.storage.run_description import CONFIG_FILE, FORMAT, RUN_FILE
from wayside.storage.run_folder import EVENTS
from wayside_envs.errors import InputError


class Curve(NamedTuple):
    decisions: np.ndarray
    values: np.ndarray


class Stage(NamedTuple):
    number: int
    name: str
    begin: int
    end: int


@dataclass(frozen=True)
class History:
    name: str
    facts: list[str]
    """What kind of run it is, in a few words each."""
    curves: dict[str, Curve]
    """By TensorBoard tag."""
    stages: list[Stage]
    """Those that it has reached."""
    stage_count: int

    @property
    def decisions(self) -> int:
        return max((int(curve.decisions[-1]) for curve in self.curves.values()), default=0)


def read_history(run: Path) -> History:
    _check_is_run(run)
    try:
        description = json.loads((run / RUN_FILE).read_bytes())
        is_newer = description["format"] > FORMAT
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise InputError(f"{run / RUN_FILE}: damaged, or not the description of a run") from error
    if is_newer:
        raise InputError(f"{run / RUN_FILE}: has format {description['format']}, and this Wayside reads up to {FORMAT}")
    config = Document.read(run / CONFIG_FILE).data
    try:
        listed = config["curriculum"]["stages"]
        is_folder = isinstance(listed, str)
        names = [own[0] for own in description["scenarios"]["stages"]] if is_folder else [s["name"] for s in listed]
        facts = [f"domain {config['domain']}", config["algorithm"].upper(), f"seed {config['seed']}"]
        name, started = str(description["name"]), description["started"][:16].replace("T", " ")
    except (LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{run}: {CONFIG_FILE} or {RUN_FILE} is damaged: {error!r:.60}") from error
    curves = _read_curves(run / EVENTS)
    stages = _stages(curves["curriculum/stage"], names) if "curriculum/stage" in curves else []
    return History(name, [*facts, f"started {started}"], curves, stages, len(names))


def _check_is_run(run: Path) -> None:
    if not run.exists():
        raise InputError(f"{run}: no such run")
    if not (run / RUN_FILE).is_file():
        nearby = [*sorted(run.glob(f"trials/*/{RUN_FILE}")), *(folder / RUN_FILE for folder in run.parents[:3])]
        hint = next((f"; did you mean {file.parent}?" for file in nearby if file.is_file()), "")
        raise InputError(f"{run}: is not the folder of one run, which has a {RUN_FILE}{hint}")


def _read_curves(folder: Path) -> dict[str, Curve]:
    """The loader stops at a record that is damaged or still being written."""
    points: dict[str, dict[int, float]] = defaultdict(dict)
    for file in sorted(folder.glob(f"{PREFIX}*")):
        for event in LegacyEventFileLoader(str(file.absolute())).Load():
            for value in event.summary.value:
                if value.HasField("simple_value"):
                    points[value.tag][event.step] = value.simple_value
    return {tag: Curve(*np.transpose(sorted(own.items()))) for tag, own in points.items()}


def _stages(curve: Curve, names: list[str]) -> list[Stage]:
    """A point is logged at the moment when a stage begins."""
    changes = np.flatnonzero(np.diff(curve.values, prepend=1))
    numbers, bounds = [1, *curve.values[changes]], [0, *curve.decisions[changes], curve.decisions[-1]]
    named = dict(enumerate(names, start=1))
    return [
        Stage(int(number), str(named.get(number, "")), int(begin), int(end))
        for number, (begin, end) in zip(numbers, pairwise(bounds), strict=True)
    ]
