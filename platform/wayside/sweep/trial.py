"""The part of a trial that runs on the cluster: the loop of `wayside train`, in a copy of the trial's folder."""

import logging
import math
import time
import traceback
from collections.abc import Generator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from ray import tune

from wayside.cluster.resources import bundles
from wayside.config import Experiment
from wayside.learning.seeds import TRAINING_SEEDS
from wayside.storage.checkpoint_state import read_state
from wayside.storage.paths import LocalPath, staging
from wayside.storage.run_folder import RunFolder
from wayside.sweep.trial_folder import Files, read_files, write_files
from wayside.training.interrupts import Interrupts
from wayside.training.loop import learn, restore
from wayside.training.progress import Progress
from wayside.training.validation import RunValidator
from wayside_envs.errors import InputError, RunError

if TYPE_CHECKING:
    from wayside.learning.algorithm import PPO

START, ROUND, SCORE = "start", "round", "score"
NO_SCORE = {ROUND: 0, SCORE: math.nan}


@dataclass(repr=False)
class Start:
    """All that a trial needs, since its node may have none of the driver's files."""

    experiment: Experiment
    files: Files
    first_seed: int
    scores: list[float]
    """Of the rounds that it has ended."""
    until: int
    """The round after which it leaves its process."""
    total_rounds: int

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Tune copies a config many times over."""
        return self


class TrialRunner(tune.Trainable):
    """A process serves one trial after another. Each result carries the files that have changed, or an error."""

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory(bundles(config[START].experiment.config.resources))

    def setup(self, config: dict[str, Any]) -> None:
        for name in ("ray", "ray.rllib"):
            logging.getLogger(name).setLevel(logging.ERROR)
        # Tune would send the config back with every result.
        self._results = _results(self.config.pop(START))

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        self.setup(new_config)
        return True

    def step(self) -> dict[str, Any]:
        """An error is returned, since a raised one could not be told from a lost process."""
        try:
            return next(self._results, NO_SCORE | {"done": True})
        except Exception as error:
            cause = str(error) if isinstance(error, InputError | RunError) else f"{type(error).__name__}: {error}"
            return NO_SCORE | {"error": (cause, traceback.format_exc()), "done": True}

    def cleanup(self) -> None:
        self._results.close()


class _RoundValidator(RunValidator):
    """Validates at the end of each round."""

    def __init__(self, folder: RunFolder, algorithm: "PPO", start: Start) -> None:
        folder.validations.first_seed = start.first_seed
        super().__init__(folder)
        self._algorithm, self._total, self.rounds = algorithm, start.total_rounds, len(start.scores)

    def is_due(self, decisions: int) -> bool:
        return self._reached() > self.rounds

    def validate(self, step: int) -> dict[str, float]:
        self.rounds = self._reached()
        scalars = super().validate(step)
        if not math.isfinite(self.record.scores[step]):
            raise RunError(f"the validation score is {self.record.scores[step]}")
        return scalars

    def _reached(self) -> int:
        return math.floor(max(self._algorithm.budget_shares()) * self._total)


def _results(start: Start) -> Generator[dict[str, Any], None, None]:
    """One after each checkpoint and each validation. The clock runs only while the trial learns."""
    if len(start.scores) >= start.until:
        return
    # Imported here, since the driver has no use for RLlib and torch.
    from wayside.learning.algorithm import algorithm_config

    with staging() as copy, ExitStack() as stack:
        write_files(copy, sent := start.files)
        folder = RunFolder(LocalPath(str(copy), str(copy)), start.experiment, is_trial=True)
        algorithm = algorithm_config(folder.experiment).build_algo()
        stack.callback(algorithm.stop)
        validator = _RoundValidator(folder, algorithm, start)
        restore(algorithm, folder, time.monotonic())
        if start.experiment.config.stop.minutes:
            _warm_up(algorithm)
        steps = learn(algorithm, validator, Progress(), Interrupts())
        while True:
            if (validation := next(steps, None)) is None:
                validation = validator.validate(algorithm.decisions)
            files, seconds = read_files(copy), read_state(folder.checkpoints.path(algorithm.decisions))["seconds"]
            changes = {name: own for name, own in files.items() if own != sent.get(name)}, [*sent.keys() - files]
            ended = {ROUND: validator.rounds, SCORE: validation["validation/score"]} if validation else NO_SCORE
            spent = {"decisions": algorithm.decisions, "seconds": seconds}
            yield ended | spent | {"changes": [changes], "done": validator.rounds >= start.until}
            sent, algorithm.started = files, time.monotonic() - seconds


def _warm_up(algorithm: "PPO") -> None:
    """Compile, and fill the generators' caches, which a trial in a reused process would find full."""
    experiment, state = algorithm.experiment, algorithm.get_state()
    if not experiment.config.resources.runners:
        for source in (source for stage in experiment.stages for source in stage):
            for seed in TRAINING_SEEDS[: experiment.config.resources.scenes]:
                source.draw(seed)
    algorithm.train()
    algorithm.set_state(state)
