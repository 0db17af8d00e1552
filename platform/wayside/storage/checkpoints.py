"""The checkpoints of a run, each named by its number of decisions."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from wayside.config import Experiment
from wayside.policy import NetworkPolicy
from wayside.storage.checkpoint_state import STATE_FILE, read_state
from wayside.storage.paths import StoragePath, staging
from wayside.storage.versioned import NewerFormatError
from wayside_envs.errors import InputError

LATEST_KEPT = 2


class Checkpoints:
    def __init__(self, run: StoragePath) -> None:
        self._folder, self._damaged = run / "checkpoints", run / "damaged"
        self.steps: list[int] = []
        """Of those known to be whole, in order."""

    def place(self, step: int) -> StoragePath:
        return self._folder / f"{step:012}"

    def add(self, step: int, write: Callable[[str], None]) -> None:
        """Have `write` fill a folder, which counts only once it is whole and stored."""
        if step not in self.steps:
            with staging() as folder:
                write(str(folder))
                self.place(step).upload(folder, last=STATE_FILE)
            self.steps.append(step)

    def prune(self, best: int | None) -> None:
        for step in self.steps[:-LATEST_KEPT]:
            if step != best:
                self._remove(step)
                self.steps.remove(step)

    @contextmanager
    def fetched(self, step: int) -> Iterator[Path]:
        """The checkpoint as a local folder."""
        with staging() as folder:
            self.place(step).download(folder)
            yield folder

    def recover(self, experiment: Experiment) -> list[str]:
        """Find the whole checkpoints, clear unfinished ones away and set damaged ones aside. Returns what to tell."""
        faults = {}
        for name in self._folder.names():
            entry, is_numbered = self._folder / name, re.fullmatch(r"[0-9]{12,}", name)
            if name.endswith(".partial") or (is_numbered and not entry.local and not (entry / STATE_FILE).exists()):
                entry.remove()
            elif is_numbered:
                if fault := self._fault(int(name), experiment):
                    faults[int(name)] = fault
                else:
                    self.steps.append(int(name))
        if faults and not self.steps:
            raise InputError(f"{faults[max(faults)]}, and the run has no other checkpoint that is whole")
        for step in faults:
            with self.fetched(step) as folder:
                aside = self._damaged / f"{step:012}"
                aside.remove()
                if any(file.is_file() for file in folder.rglob("*")):
                    aside.upload(folder, last=STATE_FILE)
            self._remove(step)
        return [f"{fault}. That checkpoint is not used, and is now in {self._damaged}" for fault in faults.values()]

    def _fault(self, step: int, experiment: Experiment) -> str | None:
        with self.fetched(step) as folder:
            try:
                read_state(folder)
                NetworkPolicy.load(folder / "policy", experiment.domain, experiment.options)
            except InputError as error:
                fault = str(error).replace(str(folder), str(self.place(step)))
                if isinstance(error, NewerFormatError):
                    raise InputError(fault) from error
                return fault
        return None

    def _remove(self, step: int) -> None:
        # An object store deletes file by file, so the file that marks a checkpoint as whole goes first.
        if not self._folder.local:
            (self.place(step) / STATE_FILE).remove()
        self.place(step).remove()
