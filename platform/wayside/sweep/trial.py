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
from wayside.storage.run_folder import RunFolder
from wayside.sweep.trial_folder import Files, Round, TrialState, read_files, unpacked
from wayside.training.interrupts import Interrupts
from wayside.training.loop import learn, restore
from wayside.training.progress import Progress
from wayside.training.validation import RunValidator
from wayside_envs.errors import InputError, RunError

if TYPE_CHECKING:
    from wayside.learning.algorithm import PPO

START, ROUND, SCORE = "start", "round", "score"


@dataclass(repr=False)
class Start:
    """All that a trial needs, since its node may have none of the driver's files."""

    experiment: Experiment
    state: TrialState
    first_seed: int
    total_rounds: int
    until: int
    """The round after which it leaves its process."""
    files: Files

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Tune copies a config many times over."""
        return self


class TrialRunner(tune.Trainable):
    """A process serves one trial after another. Each result carries what has changed in the folder, or an error."""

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
            return next(self._results, {"done": True})
        except Exception as error:
            cause = str(error) if isinstance(error, InputError | RunError) else f"{type(error).__name__}: {error}"
            return {"error": (cause, traceback.format_exc()), "done": True}

    def cleanup(self) -> None:
        self._results.close()


class _RoundValidator(RunValidator):
    """Validates at the end of each round, and adds the round to the trial's state."""

    def __init__(self, folder: RunFolder, algorithm: "PPO", start: Start) -> None:
        folder.validations.first_seed = start.first_seed
        super().__init__(folder)
        self._algorithm, self._total, self._rounds = algorithm, start.total_rounds, start.state.rounds

    def is_due(self, decisions: int) -> bool:
        return self._newly_ended() > 0

    def validate(self, step: int) -> dict[str, float]:
        count, scalars = self._newly_ended(), super().validate(step)
        if not math.isfinite(score := self.record.scores[step]):
            raise RunError(f"the validation score is {score}")
        self._rounds.extend([Round(decisions=step, score=score)] * count)
        return scalars

    def _newly_ended(self) -> int:
        """One large batch can end several rounds."""
        return math.floor(max(self._algorithm.budget_shares()) * self._total) - len(self._rounds)


def _results(start: Start) -> Generator[dict[str, Any], None, None]:
    """One after each checkpoint and each validation. The clock runs only while the trial learns."""
    state, sent = start.state, start.files
    if state.status != "unfinished":
        return
    # Imported here, since the driver has no use for RLlib and torch.
    from wayside.learning.algorithm import algorithm_config

    with unpacked(sent) as copy, ExitStack() as stack:
        folder = RunFolder(copy, start.experiment, is_trial=True)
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
            state.decisions = algorithm.decisions
            state.training_seconds = read_state(folder.checkpoints.path(state.decisions))["seconds"]
            files = read_files(copy)
            changed = {name: content for name, content in files.items() if content != sent.get(name)}
            ended = {ROUND: len(state.rounds), SCORE: state.rounds[-1].score} if validation else {}
            yield ended | {"news": [(state, changed, sent.keys() - files)], "done": len(state.rounds) >= start.until}
            sent, algorithm.started = files, time.monotonic() - state.training_seconds


def _warm_up(algorithm: "PPO") -> None:
    """Compile, and fill the generators' caches, which a trial in a reused process would find full."""
    experiment, state = algorithm.experiment, algorithm.get_state()
    if not experiment.config.resources.runners:
        for source in (source for stage in experiment.stages for source in stage):
            for seed in TRAINING_SEEDS[: experiment.config.resources.scenes]:
                source.draw(seed)
    algorithm.train()
    algorithm.set_state(state)
