"""The folder that a sweep leaves behind, and from which it resumes. Nothing in it is a pickle."""

import json
from collections.abc import Callable
from typing import Any

from wayside.config import Experiment
from wayside.policy import continues
from wayside.storage.input_files import Fingerprints, fingerprints, first_change, named_paths
from wayside.storage.lock import is_unused
from wayside.storage.paths import LocalPath
from wayside.storage.validation_record import FIRST_SEED
from wayside.storage.versioned import expecting, read_versioned
from wayside.sweep.checks import checked_experiment
from wayside.sweep.config import Sweep
from wayside.sweep.ranking import Group
from wayside.sweep.space import Point
from wayside.sweep.trial_folder import TrialFolder
from wayside_envs.errors import InputError

FORMAT = 2
SWEEP_FILE, TRIALS = "sweep.json", "trials"


class SweepFolder:
    def __init__(self, place: LocalPath, sweep: Sweep, checked: list[Experiment], commit: Callable[[], None]) -> None:
        self.place, self.sweep, self.first, self.commit = place, sweep, checked[0], commit
        self.seeds = sweep.config.seeds or [self.first.config.seed]
        self.groups: list[Group] = []
        self._inputs: dict[str, Fingerprints] = {}
        self._stored: dict[str, Any] = {
            "sweep": _identity(sweep, self.first),
            "first_seed": FIRST_SEED,
            "inputs": [*{id(inputs): inputs for inputs in map(self.inputs, checked)}.values()],
            "settings": sweep.planned_points(),
        }
        if not is_unused(place):
            self._resume()
        self.first_seed: int = self._stored["first_seed"]
        """Of validation."""
        for point in self._stored["settings"]:
            self._add(point)
        begun = [trial for trial in self.trials if (trial.place / "checkpoints").exists()]
        self.warnings = [warning for trial in begun for warning in trial.recover(self.experiment(trial))]
        self.write(SWEEP_FILE, self._stored)

    @property
    def trials(self) -> list[TrialFolder]:
        return [trial for group in self.groups for trial in group.trials]

    def experiment(self, trial: TrialFolder) -> Experiment:
        return checked_experiment(self.sweep, self.first, trial.state.values, trial.state.seed)

    def inputs(self, experiment: Experiment) -> Fingerprints:
        """Taken once for each set of files."""
        if (named := repr(named_paths(experiment))) not in self._inputs:
            self._inputs[named] = fingerprints(experiment)
        return self._inputs[named]

    def add_setting(self, point: Point) -> Group:
        self._add(point)
        self._stored["settings"].append(point)
        self.write(SWEEP_FILE, self._stored)
        return self.groups[-1]

    def write(self, name: str, content: dict[str, Any]) -> None:
        (self.place / name).write(json.dumps({"format": FORMAT, **content}, indent=2, default=str).encode() + b"\n")
        self.commit()

    def _add(self, point: Point) -> None:
        numbered = enumerate(self.seeds, start=len(self.groups) * len(self.seeds) + 1)
        trials = [TrialFolder(self.place / TRIALS / f"{n:03}", point, seed) for n, seed in numbered]
        self.groups.append(Group(trials))

    def _resume(self) -> None:
        file, kind, now = self.place / SWEEP_FILE, "the description of a sweep", self._stored["sweep"]
        stored = read_versioned(file, kind, FORMAT)
        with expecting(file, kind):
            if stored["format"] == 1:
                stored |= {"first_seed": 0, "inputs": []}
            if continues(self.first.domain, stored["sweep"].get("domain_version")):
                stored["sweep"]["domain_version"] = now["domain_version"]
            for key in (before := stored["sweep"]) | now:
                if before.get(key) != now.get(key):
                    raise InputError(
                        f"{self.place}: cannot be resumed, since {key} was {before.get(key)!r:.60} "
                        f"and is now {now.get(key)!r:.60}; only parallel may change"
                    )
            for change in filter(None, map(first_change, stored["inputs"], self._stored["inputs"])):
                raise InputError(f"{self.place}: cannot be resumed, since {change}; put back what was there")
            self._stored |= {"first_seed": int(stored["first_seed"]), "settings": [*map(dict, stored["settings"])]}


def _identity(sweep: Sweep, first: Experiment) -> dict[str, Any]:
    """All that a resume must find unchanged, as JSON holds it."""
    identity = {
        **sweep.base_settings,
        **sweep.config.model_dump(mode="json", exclude={"base", "set", "parallel"}, exclude_none=True),
        "domain_version": first.domain.version,
        "validation_scenarios": [source.name for source in first.validation],
    }
    return json.loads(json.dumps(identity, default=str))
