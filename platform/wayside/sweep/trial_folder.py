"""A trial as the driver knows it, and its folder."""

import time
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.plugins.hparams.summary_v2 import hparams_pb

from wayside.config import Experiment
from wayside.storage.checkpoints import Checkpoints
from wayside.storage.events import PREFIX, EventLog, as_records
from wayside.storage.paths import LocalPath
from wayside.storage.run_description import describe
from wayside.storage.run_folder import EVENTS
from wayside.storage.validation_record import BEST_BASELINE, LEAD
from wayside.sweep.parcel import Files, Parcel, read_files, write_files
from wayside.sweep.space import Point, label_text
from wayside.training.validation import Validator
from wayside_envs.errors import InputError

PROGRESS_FILE, ERROR_FILE = "trial.json", "error.txt"

Status = Literal["finished", "stopped", "unfinished", "failed"]


class Round(BaseModel):
    decisions: int
    score: float


class Copying(BaseModel):
    """Under population-based training: whose state the trial took, and the values with which it went on."""

    after_round: int
    trial: str
    values: Point


class Progress(BaseModel):
    """Lies inside each checkpoint, so that the two always agree."""

    values: Point
    seed: int
    status: Status = "unfinished"
    decisions: int = 0
    """Those that this trial learned from itself, so the count also rises when it copies another."""
    training_seconds: float = 0
    rounds: list[Round] = []
    copied: list[Copying] = []
    error: str | None = None


class TrialFolder:
    def __init__(self, place: LocalPath, point: Point, seed: int) -> None:
        self.place, self.name = place, place.name
        self.progress = Progress(values=point, seed=seed)
        self._checkpoints = Checkpoints(place)

    @property
    def score(self) -> float | None:
        return self.progress.rounds[-1].score if self.progress.rounds else None

    def recover(self, experiment: Experiment) -> list[str]:
        """Take up the latest whole checkpoint. Returns what to tell of damaged ones."""
        warnings = self._checkpoints.recover(experiment)
        if self._checkpoints.steps:
            file = self._checkpoints.place(self._checkpoints.steps[-1]) / PROGRESS_FILE
            try:
                self.progress = Progress.model_validate_json(file.read())
            except ValidationError as error:
                raise InputError(f"{file}: damaged; delete its folder to go on from the checkpoint before") from error
        return warnings

    def begin(self, experiment: Experiment) -> Files | None:
        """Returns the checkpoint to go on from, if there is one."""
        (self.place / ERROR_FILE).remove()
        self._describe(experiment)
        self._open_events()
        if not self._checkpoints.steps:
            return None
        return read_files(self._checkpoints.path(self._checkpoints.steps[-1]))

    def adopt(self, copying: Copying, experiment: Experiment) -> None:
        self.progress.values = copying.values
        self.progress.copied.append(copying)
        self._describe(experiment)

    def store(self, parcel: Parcel, status: Status) -> None:
        progress = self.progress
        for decisions, scalars in parcel.points:
            self._events.add(scalars, progress.decisions + decisions)
        self._events.save()
        progress.decisions += parcel.decisions
        progress.status, progress.training_seconds = status, parcel.seconds
        if parcel.score is not None:
            # One large batch can end several rounds.
            earlier, ended = (
                progress.rounds[: parcel.rounds - 1],
                Round(decisions=progress.decisions, score=parcel.score),
            )
            progress.rounds = earlier + [ended] * (parcel.rounds - len(earlier))
        files = parcel.checkpoint | {PROGRESS_FILE: progress.model_dump_json(indent=1).encode()}
        self._checkpoints.add(progress.decisions, lambda folder: write_files(Path(folder), files))
        self._checkpoints.prune(best=None)

    def fail(self, cause: str, details: str) -> None:
        """No checkpoint records this, so a resumed sweep tries the trial again."""
        self.progress.status, self.progress.error = "failed", cause
        (self.place / ERROR_FILE).write(details.encode(errors="backslashreplace"))

    def log_comparisons(self, baselines: Validator) -> None:
        if self.progress.rounds:
            baselines.record.scores = {ended.decisions: ended.score for ended in self.progress.rounds}
            self._open_events()
            for decisions, scalars in baselines.comparisons().items():
                self._events.add(scalars, decisions)
            self._events.save()

    def _open_events(self) -> None:
        def is_still_true(step: int, tag: str) -> bool:
            return step <= self.progress.decisions and tag not in (BEST_BASELINE, LEAD)

        self._events = EventLog(self.place / EVENTS, is_still_true)

    def _describe(self, experiment: Experiment) -> None:
        describe(self.place, experiment, earlier=None)
        values = {key: label_text(label) if label is None else label for key, label in self.progress.values.items()}
        summary = hparams_pb({**values, "seed": self.progress.seed}, trial_id=self.name)
        content = as_records([Event(wall_time=time.time(), summary=summary)])
        # TensorBoard reads a folder's files in the order of their names, and follows only the last.
        (self.place / EVENTS / f"{PREFIX}000000.hparams").write(content)
