"""The checkpoints of a run, each named by its number of decisions."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from wayside.config import Experiment
from wayside.policy import NetworkPolicy
from wayside.storage.checkpoint_state import STATE_FILE, read_state
from wayside.storage.paths import LocalPath, is_uri, staging
from wayside.storage.versioned import NewerFormatError
from wayside_envs.errors import InputError

LATEST_KEPT = 2
POLICY = "policy"


class Checkpoints:
    def __init__(self, run: LocalPath) -> None:
        self._folder, self._damaged = run / "checkpoints", run / "damaged"
        self.steps: list[int] = []
        """Of those known to be whole, in order."""

    def place(self, step: int) -> LocalPath:
        return self._folder / f"{step:012}"

    def path(self, step: int) -> Path:
        return self.place(step).local

    def add(self, step: int, write: Callable[[str], None]) -> None:
        """Have `write` fill a folder, which counts only once it is whole and stored."""
        if step not in self.steps:
            with staging() as folder:
                write(str(folder))
                self.place(step).upload(folder)
            self.steps.append(step)

    def prune(self, best: int | None) -> None:
        for step in self.steps[:-LATEST_KEPT]:
            if step != best:
                self.place(step).remove()
                self.steps.remove(step)

    def recover(self, experiment: Experiment) -> list[str]:
        """Find the whole checkpoints, clear unfinished ones away and set damaged ones aside. Returns what to tell."""
        faults = {}
        for name in self._folder.names():
            entry, is_numbered = self._folder / name, re.fullmatch(r"[0-9]{12,}", name)
            # An object store gets a checkpoint file by file, and its state last.
            is_half_sent = is_numbered and is_uri(entry.label) and not (entry / STATE_FILE).exists()
            if name.endswith(".partial") or is_half_sent:
                entry.remove()
            elif is_numbered:
                if fault := _fault(entry, experiment):
                    faults[int(name)] = fault
                else:
                    self.steps.append(int(name))
        if faults and not self.steps:
            raise InputError(f"{faults[max(faults)]}, and the run has no other checkpoint that is whole")
        for step in faults:
            aside = self._damaged / f"{step:012}"
            aside.remove()
            aside.upload(self.path(step))
            self.place(step).remove()
        return [f"{fault}. That checkpoint is not used, and is now in {self._damaged}" for fault in faults.values()]


def load_policy(export: LocalPath, experiment: Experiment) -> NetworkPolicy:
    with _as_labelled(export) as folder:
        return NetworkPolicy.load(folder, experiment.domain, experiment.options, experiment.config.code)


def _fault(checkpoint: LocalPath, experiment: Experiment) -> str | None:
    try:
        with _as_labelled(checkpoint) as folder:
            read_state(folder)
        load_policy(checkpoint / POLICY, experiment)
    except NewerFormatError:
        raise
    except InputError as error:
        return str(error)
    return None


@contextmanager
def _as_labelled(place: LocalPath) -> Iterator[Path]:
    """Errors name the place as the user knows it."""
    try:
        yield place.local
    except InputError as error:
        raise type(error)(str(error).replace(str(place.local), place.label.partition("?")[0])) from error
