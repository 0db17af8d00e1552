"""The folder that a sweep leaves behind, and from which it resumes. Nothing in it is a pickle."""

import json
from typing import Any

from wayside.config import Experiment
from wayside.storage.claim import Claim
from wayside.storage.input_files import Fingerprints, fingerprints, first_change, named_paths
from wayside.storage.lock import is_unused
from wayside.storage.run_description import check_unchanged
from wayside.storage.validation_record import FIRST_SEED
from wayside.storage.versioned import expecting, read_versioned
from wayside.sweep.checks import checked_experiment
from wayside.sweep.config import Sweep
from wayside.sweep.ranking import Group
from wayside.sweep.space import Point
from wayside.sweep.trial_folder import TrialFolder
from wayside.training.progress import Progress
from wayside_envs.errors import InputError

FORMAT = 2
SWEEP_FILE, TRIALS = "sweep.json", "trials"


class SweepFolder:
    """A new one stays empty until it is saved, so that a command which fails before that can be given again."""

    def __init__(self, claim: Claim, sweep: Sweep, checked: list[Experiment], progress: Progress) -> None:
        self.place, self.commit, self.sweep, self.progress = claim.folder, claim.commit, sweep, progress
        self.seeds = sweep.config.seeds or [sweep.first.config.seed]
        self.groups: list[Group] = []
        self._inputs: dict[str, Fingerprints] = {}
        self.stored: dict[str, Any] = {
            "sweep": _identity(sweep),
            "first_seed": FIRST_SEED,
            "inputs": [*{id(inputs): inputs for inputs in map(self.inputs, checked)}.values()],
            "settings": sweep.planned_points(),
        }
        if not is_unused(self.place):
            self._resume()
        for point in self.stored["settings"]:
            self._add_group(point)
        for trial in self.trials:
            if (trial.place / "checkpoints").exists():
                trial.recover(self.experiment(trial))

    @property
    def trials(self) -> list[TrialFolder]:
        return [trial for group in self.groups for trial in group.trials]

    @property
    def unfinished(self) -> list[TrialFolder]:
        return [trial for trial in self.trials if trial.state.status == "unfinished"]

    def experiment(self, trial: TrialFolder) -> Experiment:
        return checked_experiment(self.sweep, trial.state.values, trial.state.seed)

    def inputs(self, experiment: Experiment) -> Fingerprints:
        """Taken once for each set of files."""
        if (named := repr(named_paths(experiment))) not in self._inputs:
            self._inputs[named] = fingerprints(experiment)
        return self._inputs[named]

    def add_setting(self, point: Point) -> Group:
        self._add_group(point)
        self.stored["settings"].append(point)
        self.write(SWEEP_FILE, self.stored)
        return self.groups[-1]

    def write(self, name: str, content: dict[str, Any]) -> None:
        (self.place / name).write(json.dumps({"format": FORMAT, **content}, indent=2, default=str).encode() + b"\n")
        self.commit()

    def _add_group(self, point: Point) -> None:
        numbered = enumerate(self.seeds, start=len(self.groups) * len(self.seeds) + 1)
        trials = [TrialFolder(self.place / TRIALS / f"{n:03}", point, seed, self.progress) for n, seed in numbered]
        self.groups.append(Group(trials))

    def _resume(self) -> None:
        file, kind = self.place / SWEEP_FILE, "the description of a sweep"
        stored = read_versioned(file, kind, FORMAT)
        with expecting(file, kind):
            if stored["format"] == 1:
                stored |= {"first_seed": 0, "inputs": []}
            check_unchanged(self.place, self.sweep.first.domain, stored["sweep"], self.stored["sweep"], ["parallel"])
            for change in filter(None, map(first_change, stored["inputs"], self.stored["inputs"])):
                raise InputError(f"{self.place}: cannot be resumed, since {change}; put back what was there")
            self.stored |= {"first_seed": int(stored["first_seed"]), "settings": [*map(dict, stored["settings"])]}


def _identity(sweep: Sweep) -> dict[str, Any]:
    """All that a resume must find unchanged, as JSON holds it."""
    identity = {
        **sweep.base_settings,
        **sweep.config.model_dump(mode="json", exclude={"base", "set", "parallel"}, exclude_none=True),
        "domain_version": sweep.first.domain.version,
        "validation_scenarios": [source.name for source in sweep.first.validation],
    }
    return json.loads(json.dumps(identity, default=str))
