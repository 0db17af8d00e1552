"""A trial's folder: that of a run, with a file that says how far the trial has come in its sweep."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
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
from wayside.storage.run_folder import EVENTS, RunFolder
from wayside.storage.validation_record import VALIDATION_FILE, ValidationRecord
from wayside.storage.versioned import expecting
from wayside.sweep.space import Point, label_text
from wayside.training.progress import Progress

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

    @property
    def labels(self) -> Point:
        return {**self.values, "seed": self.seed}


class TrialFolder:
    def __init__(self, place: LocalPath, point: Point, seed: int, progress: Progress) -> None:
        self.place, self.name, self._progress = place, place.name, progress
        self.state = TrialState(values=point, seed=seed)

    @property
    def score(self) -> float | None:
        return self.state.rounds[-1].score if self.state.rounds else None

    def recover(self, experiment: Experiment) -> None:
        """Take up the latest whole checkpoint."""
        checkpoints = Checkpoints(self.place)
        for warning in checkpoints.recover(experiment):
            self._progress.warn(warning)
        if (self.place / STATE).exists():
            self.state = _read(self.place / STATE)
        elif checkpoints.steps and (checkpoints.place(checkpoints.steps[-1]) / STATE).exists():
            self._migrate(checkpoints)
        if (latest := max(checkpoints.steps, default=0)) < self.state.decisions:
            self.state.rounds = [ended for ended in self.state.rounds if ended.decisions <= latest]
            self.state.status, self.state.decisions = "unfinished", latest

    def begin(self, experiment: Experiment, inputs: Fingerprints) -> Files:
        """Describe the run here, where its scenario files are. Returns the folder, for the node that trains in it."""
        (self.place / ERROR_FILE).remove()
        describe(self.place, RunFolder(self.place, experiment, is_trial=True).experiment, None, inputs)
        labels = {key: label_text(label) if label is None else label for key, label in self.state.labels.items()}
        summary = hparams_pb(labels, trial_id=self.name)
        content = as_records([Event(wall_time=time.time(), summary=summary)])
        # TensorBoard reads a folder's files in the order of their names, and follows only the last.
        (self.place / EVENTS / f"{PREFIX}000000.hparams").write(content)
        return read_files(self.place)

    def store(self, changed: Files, gone: Iterable[str]) -> None:
        """Follow the copy that the trial trains in. A checkpoint appears and goes as a whole."""
        fresh = tuple(name.removesuffix(STATE_FILE) for name in changed if name.endswith(f"/{STATE_FILE}"))
        for name in (name for name in changed if not name.startswith(fresh)):
            (self.place / name).write(changed[name])
        for checkpoint in fresh:
            with unpacked(changed) as copy:
                (self.place / checkpoint).upload((copy / checkpoint).local)
        for name in gone:
            (self.place / "/".join(name.split("/")[:2])).remove()
        self.save()

    def take_over(self, better: "TrialFolder", values: Point) -> None:
        """Become a copy of another trial, curves and all, that goes on with other values."""
        copying = Copying(after_round=len(better.state.rounds), trial=better.name, values=values)
        self.state = better.state.model_copy(update={"values": values, "copied": [*better.state.copied, copying]})
        with unpacked(read_files(better.place) | {STATE: self.state.model_dump_json(indent=1).encode()}) as copy:
            self.place.remove()
            self.place.upload(copy.local)
        self.tell(f"goes on from trial {better.name}")

    def fail(self, cause: str, details: str) -> None:
        """The state is not saved, so a resumed sweep tries the trial again."""
        self.state.status, self.state.error = "failed", cause
        (self.place / ERROR_FILE).write(details.encode(errors="backslashreplace"))
        self.tell(f"failed: {cause}")

    def save(self) -> None:
        (self.place / STATE).write(self.state.model_dump_json(indent=1).encode())

    def tell(self, news: str) -> None:
        labels = " ".join(f"{key}={label_text(label)}" for key, label in self.state.labels.items())
        self._progress.note(f"Trial {self.name} {news}  ({labels})")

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


def read_files(folder: LocalPath) -> Files:
    return {name: (folder / name).read() for name in files_within(folder.local)}


@contextmanager
def unpacked(files: Files) -> Iterator[LocalPath]:
    """A temporary folder that holds them."""
    with staging() as folder:
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        yield LocalPath(str(folder), str(folder))


def _read(file: LocalPath) -> TrialState:
    with expecting(file, "the state of a trial"):
        return TrialState.model_validate_json(file.read())
