"""What a run's folder says about its training. Reading it imports no domain and takes no lock."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wayside.document import Document
from wayside.player import fetched
from wayside.storage.events import Curve, read_curves
from wayside.storage.run_description import CONFIG_FILE, FORMAT, RUN_FILE
from wayside.storage.run_folder import EVENTS
from wayside.storage.versioned import read_versioned
from wayside_envs.errors import InputError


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


def read_history(run: str | Path) -> History:
    with fetched(run) as folder:
        return _read_folder(folder)


def _read_folder(run: Path) -> History:
    _check_is_run(run)
    description = read_versioned(run / RUN_FILE, "the description of a run", FORMAT)
    config = Document.read(run / CONFIG_FILE).data
    try:
        listed = config["curriculum"]["stages"]
        is_folder = isinstance(listed, str)
        names = [own[0] for own in description["scenarios"]["stages"]] if is_folder else [s["name"] for s in listed]
        facts = [f"domain {config['domain']}", config["algorithm"].upper(), f"seed {config['seed']}"]
        name, started = str(description["name"]), description["started"][:16].replace("T", " ")
    except (LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{run}: {CONFIG_FILE} or {RUN_FILE} is damaged: {error!r:.60}") from error
    curves = read_curves(run / EVENTS)
    stages = _stages(curves["curriculum/stage"], names) if "curriculum/stage" in curves else []
    return History(name, [*facts, f"started {started}"], curves, stages, len(names))


def _check_is_run(run: Path) -> None:
    if not run.exists():
        raise InputError(f"{run}: no such run")
    if not (run / RUN_FILE).is_file():
        nearby = [*sorted(run.glob(f"trials/*/{RUN_FILE}")), *(folder / RUN_FILE for folder in run.parents[:3])]
        hint = next((f"; did you mean {file.parent}?" for file in nearby if file.is_file()), "")
        raise InputError(f"{run}: is not the folder of one run, which has a {RUN_FILE}{hint}")


def _stages(curve: Curve, names: list[str]) -> list[Stage]:
    """A point is logged at the moment when a stage begins."""
    changes = np.flatnonzero(np.diff(curve.values, prepend=1))
    numbers, bounds = [1, *curve.values[changes]], [0, *curve.decisions[changes], curve.decisions[-1]]
    named = dict(enumerate(names, start=1))
    return [
        Stage(int(number), str(named.get(number, "")), int(begin), int(end))
        for number, (begin, end) in zip(numbers, pairwise(bounds), strict=True)
    ]
