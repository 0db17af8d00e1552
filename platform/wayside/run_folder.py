"""The folder that a run leaves behind."""

import json
import os
import platform
import shlex
import shutil
import sys
from collections.abc import Callable, Mapping
from datetime import datetime
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Self

import yaml
from tensorboard.summary import Writer

from wayside.config import Experiment
from wayside_envs.errors import InputError

FORMAT = 1
PACKAGES = ("wayside", "ray", "torch", "numpy", "numba")
KEPT_CHECKPOINTS = 2


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.policy = path / "policy"
        self._events = Writer(str(path / "tensorboard"))
        self._has_results = False

    @classmethod
    def create(cls, experiment: Experiment, out: Path | None) -> Self:
        """Make a new folder that says what is about to run. `out` may exist if it is empty."""
        now = datetime.now().astimezone()
        try:
            path = _claim(out) if out else _claim_numbered(Path("runs") / f"{experiment.name}-{now:%Y%m%d-%H%M%S}")
        except OSError as error:
            raise InputError(f"{error.filename}: cannot make the run's folder: {error.strerror}") from error
        config = yaml.safe_dump(experiment.config.model_dump(mode="json"), sort_keys=False, allow_unicode=True)
        (path / "config.yaml").write_text(config, encoding="utf-8")
        description = {
            "format": FORMAT,
            "name": experiment.name,
            "started": now.isoformat(timespec="seconds"),
            "command": shlex.join([Path(sys.argv[0]).name, *sys.argv[1:]]),
            "seed": experiment.config.seed,
            "domain_version": experiment.domain.version,
            "versions": {"python": platform.python_version(), **{name: version(name) for name in PACKAGES}},
        }
        (path / "run.json").write_text(json.dumps(description, indent=2) + "\n")
        return cls(path)

    def log(self, scalars: Mapping[str, float], decisions: int) -> None:
        self._has_results = True
        for tag, value in scalars.items():
            self._events.add_scalar(tag, value, step=decisions)
        self._events.flush()

    def add_checkpoint(self, decisions: int, write: Callable[[str], None]) -> None:
        """Have `write` fill a folder, which gets its name only once it is whole and on disk."""
        checkpoints = self.path / "checkpoints"
        whole, partial = checkpoints / f"{decisions:012}", checkpoints / ".partial"
        if whole.exists():
            return
        partial.mkdir(parents=True)
        try:
            write(str(partial))
            for file in filter(Path.is_file, partial.rglob("*")):
                with file.open("rb+") as opened:
                    os.fsync(opened.fileno())
            partial.rename(whole)
            for old in sorted(checkpoints.glob("[0-9]" * 12))[:-KEPT_CHECKPOINTS]:
                shutil.rmtree(old.rename(partial))
        finally:
            shutil.rmtree(partial, ignore_errors=True)

    def close(self) -> None:
        """A run that never began to learn takes its files back, so that the same command can be given again."""
        self._events.close()
        if not self._has_results:
            shutil.rmtree(self.path / "tensorboard")
            for name in ("config.yaml", "run.json"):
                (self.path / name).unlink()


def _claim(path: Path) -> Path:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path}: already exists, and a run never overwrites anything; choose another --out")
    path.mkdir(parents=True, exist_ok=True)
    # Only one of two runs that start together can create this.
    (path / "run.json").touch(exist_ok=False)
    return path


def _claim_numbered(path: Path) -> Path:
    path.parent.mkdir(exist_ok=True)
    candidate, copies = path, count(2)
    while True:
        try:
            candidate.mkdir()
        except FileExistsError:
            candidate = path.with_name(f"{path.name}-{next(copies)}")
        else:
            return candidate
