"""The folder that a sweep leaves behind, and from which it resumes. Nothing in it is a pickle."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from wayside.config import Experiment
from wayside.storage.claim import claimed
from wayside.storage.lock import is_unused
from wayside.storage.paths import LocalPath, StoragePath
from wayside.sweep.config import Sweep
from wayside.sweep.ranking import Group
from wayside.sweep.space import Point
from wayside.sweep.trial_folder import TrialFolder
from wayside_envs.errors import InputError

FORMAT = 1
SWEEP_FILE, TRIALS = "sweep.json", "trials"


class SweepFolder:
    def __init__(self, place: LocalPath, sweep: Sweep, first: Experiment, commit: Callable[[], None]) -> None:
        """`first` is any of the sweep's experiments."""
        self.place, self.sweep, self.first, self.commit = place, sweep, first, commit
        self._identity = _identity(sweep, first)
        self.groups: list[Group] = []
        self._points: list[Point] = []
        for point in sweep.planned_points() if is_unused(place) else self._stored_points():
            self._add(point)
        self.warnings = [
            warning
            for trial in self.trials
            if (trial.place / "checkpoints").exists()
            for warning in trial.recover(sweep.experiment(trial.progress.values))
        ]
        self._save()

    @property
    def trials(self) -> list[TrialFolder]:
        return [trial for group in self.groups for trial in group.trials]

    def add_setting(self, point: Point) -> Group:
        self._add(point)
        self._save()
        return self.groups[-1]

    def _add(self, point: Point) -> None:
        seeds = self.sweep.config.seeds or [self.first.config.seed]
        numbered = enumerate(seeds, start=len(self.groups) * len(seeds) + 1)
        trials = [TrialFolder(self.place / TRIALS / f"{n:03}", point, seed) for n, seed in numbered]
        self.groups.append(Group(trials))
        self._points.append(point)

    def _save(self) -> None:
        write_json(self.place / SWEEP_FILE, {"sweep": self._identity, "settings": self._points})
        self.commit()

    def _stored_points(self) -> list[Point]:
        file = self.place / SWEEP_FILE
        content = file.read()
        try:
            stored = json.loads(content)
            is_newer, before, points = stored["format"] > FORMAT, dict(stored["sweep"]), list(stored["settings"])
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(f"{file}: damaged, or not the description of a sweep") from error
        if is_newer:
            raise InputError(f"{file}: has format {stored['format']}, and this Wayside reads up to {FORMAT}")
        for key in before | self._identity:
            if before.get(key) != self._identity.get(key):
                raise InputError(
                    f"{self.place}: cannot be resumed, since {key} was {before.get(key)!r:.60} "
                    f"and is now {self._identity.get(key)!r:.60}; only parallel may change"
                )
        return points


@contextmanager
def open_sweep(sweep: Sweep, first: Experiment, out: str | Path | None, resume: bool) -> Iterator[SweepFolder]:
    """Hold the folder of a new sweep, which must be empty or missing, or that of a sweep to resume."""
    with claimed(out, sweep.name, resume, "sweep", SWEEP_FILE) as claim:
        place = claim.folder
        folder = SweepFolder(place, sweep, first, claim.commit)
        try:
            yield folder
        finally:
            # A sweep that never began a trial leaves nothing, so that the same command can be given again.
            with suppress(InputError):
                if not resume and TRIALS not in place.names():
                    (place / SWEEP_FILE).remove()


def write_json(file: StoragePath, content: dict[str, Any]) -> None:
    file.write(json.dumps({"format": FORMAT, **content}, indent=2, default=str).encode() + b"\n")


def _identity(sweep: Sweep, first: Experiment) -> dict[str, Any]:
    """All that a resume must find unchanged, as JSON holds it."""
    identity = {
        **sweep.base_settings,
        **sweep.config.model_dump(mode="json", exclude={"base", "set", "parallel"}, exclude_none=True),
        "domain_version": first.domain.version,
        "validation_scenarios": [source.name for source in first.validation],
    }
    return json.loads(json.dumps(identity, default=str))
