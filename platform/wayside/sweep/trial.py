"""The part of a trial that runs on the cluster."""

import logging
import math
import time
import traceback
from typing import Any

from ray import tune
from ray.train._internal.checkpoint_manager import _TrainingResult

from wayside.learning.seeds import TRAINING_SEEDS
from wayside.storage.paths import locate, staging
from wayside.storage.validation_record import ValidationRecord
from wayside.sweep.parcel import ERROR, HANDOVER, PARCELS, ROUND, SCORE, Handover, Parcel, read_files, write_files
from wayside.training.interval import learn_until_checkpoint
from wayside.training.validation import Validator
from wayside_envs.errors import InputError


class _Training:
    """One trial's algorithm. Its clock runs only while it learns."""

    def __init__(self, start: Handover) -> None:
        # Imported here, since the driver has no use for RLlib and torch.
        from wayside.learning.algorithm import algorithm_config

        self.algorithm = algorithm_config(start.experiment).build_algo()
        self.rounds, self.score = start.rounds, start.score
        self._start, self._seconds = start, 0.0

    def prepare(self) -> None:
        algorithm = self.algorithm
        with staging() as folder:
            if self._start.checkpoint:
                write_files(folder, self._start.checkpoint)
            else:
                algorithm.started = time.monotonic()
                algorithm.save_checkpoint(str(folder))
            if algorithm.experiment.config.stop.minutes:
                self._warm_up()
            algorithm.load_checkpoint(str(folder))
        self._seconds = algorithm.seconds

    def advance(self) -> Parcel:
        """Train to the end of the round, or until a checkpoint is due."""
        algorithm, before = self.algorithm, self.algorithm.decisions
        algorithm.started = time.monotonic() - self._seconds
        stretch = learn_until_checkpoint(algorithm, lambda: self._rounds_reached() > self.rounds)
        points = [(algorithm.decisions - before, scalars) for scalars in stretch]
        learned = algorithm.decisions - before
        self._seconds, reached, score = algorithm.seconds, self._rounds_reached(), None
        with staging() as folder:
            algorithm.save_checkpoint(str(folder))
            if reached > self.rounds:
                record, policy = ValidationRecord(locate(folder) / "validation.json"), algorithm.export()
                points.append((learned, Validator(algorithm.experiment, record).judge(algorithm.decisions, policy)))
                score = record.scores[algorithm.decisions]
                policy.with_acting(record.acting[algorithm.decisions]).save(folder / "policy")
                if not math.isfinite(score):
                    raise InputError(f"the validation score is {score}")
                self.rounds, self.score = reached, score
            checkpoint = read_files(folder)
        return Parcel(points, learned, self._seconds, checkpoint, self.rounds, score)

    def _rounds_reached(self) -> int:
        return math.floor(max(self.algorithm.budget_shares()) * self._start.total_rounds)

    def _warm_up(self) -> None:
        """Compile, and fill the generators' caches, which a trial in a reused process would find full."""
        experiment = self.algorithm.experiment
        if not experiment.config.resources.runners:
            for source in (source for stage in experiment.stages for source in stage):
                for seed in TRAINING_SEEDS[: experiment.config.resources.scenes]:
                    source.draw(seed)
        self.algorithm.train()


class TrialRunner(tune.Trainable):
    """A process serves one trial after another. Each result carries a parcel, or an error."""

    _training: _Training | None = None

    def setup(self, config: dict[str, Any]) -> None:
        logging.getLogger("ray").setLevel(logging.ERROR)
        logging.getLogger("ray.rllib").setLevel(logging.ERROR)
        # Tune would send the config back with every result.
        self._start: Handover = self.config.pop(HANDOVER)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        self.setup(new_config)
        return True

    def step(self) -> dict[str, Any]:
        """An error is returned, since Tune would take a raised one for a lost process and try again."""
        try:
            if self._training is None:
                self._training = _Training(self._start)
                self._training.prepare()
            parcel = self._training.advance()
        except Exception as error:
            cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            return {ERROR: (cause, traceback.format_exc()), ROUND: 0, SCORE: math.nan, "done": True}
        score = math.nan if self._training.score is None else self._training.score
        return {
            PARCELS: [parcel],
            ROUND: parcel.rounds,
            SCORE: score,
            "done": parcel.rounds == self._start.total_rounds,
        }

    def cleanup(self) -> None:
        if self._training:
            self._training.algorithm.stop()
            self._training = None

    def save(self, checkpoint_dir: str | None = None) -> _TrainingResult:
        """Tune's own checkpoints need a shared disk. Ours has left with the latest parcel, so this is only a token."""
        return _TrainingResult(tune.Checkpoint(self.logdir), dict(self._last_result or {}) | {PARCELS: []})

    def restore(self, checkpoint_path: Any) -> None:
        """The checkpoint came with the handover."""
