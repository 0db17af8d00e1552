"""A sweep's config, and the experiment at each point of its space."""

import copy
import math
from collections.abc import Iterable
from difflib import get_close_matches
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from wayside.config import Experiment, build_experiment, find_config, is_sweep, opening_once
from wayside.config.schema import Config
from wayside.document import Document, Key, key_parts
from wayside.sweep.space import Axis, Point, draw_point
from wayside_envs.contract import Settings
from wayside_envs.errors import InputError

MAX_TRIALS = 10_000


class SweepConfig(Settings):
    base: str
    """The config to start from: a path or a shipped name."""
    set: dict[str, Any] = Field(default={})
    """Changes to it for all trials, by dotted key."""
    space: dict[str, Axis] = Field(default={})
    """The keys that differ between trials."""
    seeds: list[Annotated[int, Field(ge=0, lt=2**31)]] = Field(default=[])
    """Each setting is trained once with each. If none are given, with the base's seed."""
    samples: int = Field(default=1, ge=1, le=MAX_TRIALS)
    """Draws of the keys that are not on a grid; with Optuna, settings in all."""
    search: Literal["random", "optuna"] = "random"
    search_seed: int = Field(default=0, ge=0, lt=2**31)
    """The seed of draws and mutations."""
    scheduler: Literal["none", "asha", "pbt"] = "none"
    rounds: int = Field(default=4, ge=1, le=1000)
    """Equal parts of a trial's budget. Each ends with a validation, on which the scheduler acts."""
    parallel: int | None = Field(default=None, ge=1, le=MAX_TRIALS)
    """The most trials at a time. By default, as many as fit."""


class Sweep:
    """Scenario files are read once, here, and travel to the trials inside their experiments."""

    def __init__(self, name_or_path: str | Path, overrides: Iterable[str] = ()) -> None:
        path = find_config(name_or_path)
        self.name, self._document, self._opener = path.stem, Document.read(path), opening_once()
        if not is_sweep(self._document) and "domain" in self._document.data:
            raise InputError(f"{path}: is one experiment and not a sweep; use `wayside train`, or name it as a base")
        typed = [assignment for assignment in overrides if not self._override(assignment)]
        self._document.check_required()
        with self._document.checking(SweepConfig, ()):
            self.config = config = SweepConfig.model_validate(self._document.data)
        with self._document.checking(SweepConfig, ("base",)):
            self._base = Document.read(find_config(config.base))
        if is_sweep(self._base):
            raise self.error(("base",), "is itself a sweep")
        for key, value in config.set.items():
            self._assign(self._base, "set", key, value)
        self._base.apply(typed)
        self._check_counts()
        self._check_overlap([*config.set, *(assignment.partition("=")[0] for assignment in typed)])
        self.base_settings = self._base.data
        """The base config as it is written, with the fixed changes."""

    @cached_property
    def first(self) -> Experiment:
        """With each key at its first value. All others are checked against it."""
        return self.experiment({key: axis.landmarks()[0] for key, axis in self.config.space.items()})

    def error(self, key: Key, cause: str) -> InputError:
        return self._document.error(key, cause)

    def planned_points(self) -> list[Point]:
        """The settings that are known before any result: the whole grid for each draw, so that like meets like.

        Only a population keeps those that are drawn twice.
        """
        config, rng = self.config, np.random.default_rng(self.config.search_seed)
        if config.search == "optuna":
            return []
        grids = [[(key, label) for label in axis.grid] for key, axis in config.space.items() if axis.grid]
        draws = [draw_point(config.space, rng) for _ in range(config.samples)]
        points = [drawn | dict(cell) for drawn in draws for cell in product(*grids)]
        return points if config.scheduler == "pbt" else [*{tuple(point.values()): point for point in points}.values()]

    def experiment(self, point: Point, seed: int | None = None) -> Experiment:
        document = copy.deepcopy(self._base)
        # A key inside another swept key comes after it.
        for key in sorted(point, key=lambda key: len(key_parts(key))):
            self._assign(document, "space", key, self.config.space[key].value(point[key]))
        if seed is not None:
            document.override(f"seed={seed}")
        return build_experiment(self.name, document, self._opener)

    def _override(self, assignment: str) -> bool:
        """Apply it if it is meant for the sweep's own keys, and not for the base config."""
        section, dot, rest = assignment.partition(".")
        if section in ("set", "space") and dot and "=" in rest:
            self._document.override(rest, section)
            return True
        first = key_parts(assignment.partition("=")[0])[0]
        nearest = get_close_matches(first, [*Config.model_fields, *SweepConfig.model_fields], n=1)
        if is_own := bool(nearest) and nearest[0] in SweepConfig.model_fields:
            self._document.override(assignment)
        return is_own

    def _assign(self, document: Document, section: str, key: str, value: Any) -> None:
        document.apply({key: self._resolved(value, (section, key))}, self._document.place((section, key)))

    def _resolved(self, value: Any, written_at: Key) -> Any:
        """With the base config's value in place of each `$dotted.key`."""
        if isinstance(value, list):
            return [self._resolved(item, written_at) for item in value]
        if isinstance(value, dict):
            return {name: self._resolved(item, written_at) for name, item in value.items()}
        if not isinstance(value, str) or not value.startswith("$"):
            return value
        found: Any = self._base.data
        try:
            for part in key_parts(value[1:]):
                found = found[int(part) if isinstance(found, list) else part]
        except (LookupError, ValueError, TypeError) as error:
            raise self.error(written_at, f"{value} names nothing that is written in {self.config.base}") from error
        return found

    def _check_counts(self) -> None:
        config = self.config
        grid_size = math.prod(len(axis.grid) for axis in config.space.values() if axis.grid)
        settings = config.samples * (1 if config.search == "optuna" else grid_size)
        if not config.space and not config.seeds:
            raise self.error((), "a sweep needs a space, seeds or both")
        if len({*config.seeds}) < len(config.seeds):
            raise self.error(("seeds",), "has a seed twice")
        if (trials := settings * max(len(config.seeds), 1)) > MAX_TRIALS:
            raise self.error(("space",), f"makes {trials:,} trials, and the limit is {MAX_TRIALS:,}")
        if config.search == "optuna" and (config.samples == 1 or not config.space):
            raise self.error(("search",), "optuna needs a space, and samples for the number of settings to try")
        if config.search == "random" and config.samples > 1 and all(axis.grid for axis in config.space.values()):
            raise self.error(("samples",), "there is nothing to draw; to repeat a grid, give seeds")
        if config.scheduler != "none" and config.rounds == 1:
            raise self.error(("rounds",), f"{config.scheduler} acts between rounds, so it needs 2 or more")
        if config.scheduler == "pbt":
            if config.search == "optuna":
                raise self.error(("search",), "pbt searches by mutation, and does not go with optuna")
            if len(config.seeds) > 1:
                raise self.error(("seeds",), "under pbt trials copy each other, so seeds repeat nothing; raise samples")
            if settings == 1:
                raise self.error(("samples",), "pbt needs a population of 2 or more")

    def _check_overlap(self, fixed_keys: list[str]) -> None:
        swept = ["seed"] if self.config.seeds else []
        for key in [*self.config.space, *swept]:
            for fixed in fixed_keys:
                if key_parts(fixed)[: len(key_parts(key))] == key_parts(key):
                    where = ("space", key) if key in self.config.space else ("seeds",)
                    raise self.error(where, f"would undo the fixed value of {fixed}; give only one of the two")
