"""A trial's folder: that of a run, with a file that says how far the trial has come in its sweep."""

import time
from pathlib import Path
from typing import Literal

from pydantic import BaseModel
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.plugins.hparams.summary_v2 import hparams_pb

from wayside.config import Experiment
from wayside.storage.checkpoint_state import STATE_FILE, read_state
from wayside.storage.checkpoints import Checkpoints
from wayside.storage.events import PREFIX, as_records
from wayside.storage.input_files import Fingerprints
from wayside.storage.paths import LocalPath, files_within, staging
from wayside.storage.run_description import describe
from wayside.storage.run_folder import EVENTS
from wayside.storage.validation_record import VALIDATION_FILE, ValidationRecord
from wayside.storage.versioned import expecting
from wayside.sweep.space import Point, label_text

STATE, ERROR_FILE = "trial.json", "error.txt"

Status = Literal["finished", "stopped", "unfinished", "failed"]
"""From best to worst."""
Files = dict[str, bytes]


class Round(BaseModel):
    decisions: int
    score: float


class Copying(BaseModel):
    """Under population-based training: whose run was taken, and the values with which it went on."""

    after_round: int
    trial: str
    values: Point


class TrialState(BaseModel):
    values: Point
    seed: int
    status: Status = "unfinished"
    decisions: int = 0
    training_seconds: float = 0
    rounds: list[Round] = []
    copied: list[Copying] = []
    error: str | None = None


class TrialFolder:
    def __init__(self, place: LocalPath, point: Point, seed: int) -> None:
        self.place, self.name, self.state = place, place.name, TrialState(values=point, seed=seed)

    @property
    def score(self) -> float | None:
        return self.state.rounds[-1].score if self.state.rounds else None

    def recover(self, experiment: Experiment) -> list[str]:
        """Take up the latest whole checkpoint. Returns what to tell of damaged ones."""
        checkpoints = Checkpoints(self.place)
        warnings = checkpoints.recover(experiment)
        if (self.place / STATE).exists():
            self.state = _read(self.place / STATE)
        elif checkpoints.steps and (checkpoints.place(checkpoints.steps[-1]) / STATE).exists():
            self._migrate(checkpoints)
        if (latest := max(checkpoints.steps, default=0)) < self.state.decisions:
            self.state.rounds = [ended for ended in self.state.rounds if ended.decisions <= latest]
            self.state.status, self.state.decisions = "unfinished", latest
        return warnings

    def describe(self, experiment: Experiment, inputs: Fingerprints) -> None:
        (self.place / ERROR_FILE).remove()
        describe(self.place, experiment, None, inputs)
        values = {key: label_text(label) if label is None else label for key, label in self.state.values.items()}
        summary = hparams_pb({**values, "seed": self.state.seed}, trial_id=self.name)
        content = as_records([Event(wall_time=time.time(), summary=summary)])
        # TensorBoard reads a folder's files in the order of their names, and follows only the last.
        (self.place / EVENTS / f"{PREFIX}000000.hparams").write(content)

    def store(self, changed: Files, gone: list[str]) -> None:
        """Follow the copy that the trial trains in. A checkpoint appears and goes as a whole."""
        with staging() as folder:
            write_files(folder, changed)
            fresh = [state.parent.relative_to(folder) for state in folder.glob(f"checkpoints/*/{STATE_FILE}")]
            for name in (name for name in changed if not any(map(Path(name).is_relative_to, fresh))):
                (self.place / name).write(changed[name])
            for checkpoint in fresh:
                (self.place / checkpoint.as_posix()).upload(folder / checkpoint)
        for name in gone:
            (self.place / "/".join(name.split("/")[:2])).remove()
        self.save()

    def take_over(self, better: "TrialFolder", values: Point) -> None:
        """Become a copy of another trial, curves and all, that goes on with other values."""
        copying = Copying(after_round=len(better.state.rounds), trial=better.name, values=values)
        self.state = better.state.model_copy(update={"values": values, "copied": [*better.state.copied, copying]})
        with staging() as folder:
            better.place.download(folder)
            (folder / STATE).write_text(self.state.model_dump_json(indent=1), encoding="utf-8")
            self.place.remove()
            self.place.upload(folder)

    def fail(self, cause: str, details: str) -> None:
        """The state is not saved, so a resumed sweep tries the trial again."""
        self.state.status, self.state.error = "failed", cause
        (self.place / ERROR_FILE).write(details.encode(errors="backslashreplace"))

    def save(self) -> None:
        (self.place / STATE).write(self.state.model_dump_json(indent=1).encode())

    def _migrate(self, checkpoints: Checkpoints) -> None:
        """In a sweep of format 1 the state lay in each checkpoint, and only the likeliest actions were scored."""
        latest = checkpoints.steps[-1]
        self.state = state = _read(checkpoints.place(latest) / STATE)
        # A trial that had copied another numbered its checkpoints by its own decisions, and not by its networks'.
        state.decisions = read_state(checkpoints.path(latest))["decisions"]
        if state.decisions != latest:
            checkpoints.add(state.decisions, lambda folder: checkpoints.place(latest).download(Path(folder)))
            for step in {*checkpoints.steps} - {state.decisions}:
                checkpoints.place(step).remove()
            checkpoints.steps = [state.decisions]
        for ended in state.rounds:
            ended.decisions = min(ended.decisions, state.decisions)
        if state.status == "finished":
            # Its last round is judged again, so that all are ranked by their better way of acting.
            state.status, state.rounds = "unfinished", state.rounds[:-1]
        record = ValidationRecord(self.place / VALIDATION_FILE)
        record.first_seed, record.scores = 0, {ended.decisions: ended.score for ended in state.rounds}
        record.acting = dict.fromkeys(record.scores, "likeliest")
        record.save([])
        self.save()


def read_files(folder: Path) -> Files:
    return {name: (folder / name).read_bytes() for name in files_within(folder)}


def write_files(folder: Path, files: Files) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def _read(file: LocalPath) -> TrialState:
    with expecting(file, "the state of a trial"):
        return TrialState.model_validate_json(file.read())
