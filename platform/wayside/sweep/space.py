"""The values that a swept key can take."""

import json
import math
from collections.abc import Mapping
from itertools import product
from typing import Any, Self

import numpy as np
from pydantic import field_validator, model_validator

from wayside_envs.contract import Settings
from wayside_envs.settings import Dotted

Label = str | int | float | bool | None
"""A number, or the name of one of a key's listed values."""

Point = dict[str, Label]
"""A label for each swept key."""

KINDS = ("grid", "choice", "uniform", "log_uniform")
LONGEST_LABEL = 40
REDRAW_CHANCE = 0.25
MUTATION_FACTORS = (0.8, 1.2)


class Axis(Settings):
    grid: dict[Any, Any] | None = None
    """Values that are all tried: a list, or a mapping from labels to values."""
    choice: dict[Any, Any] | None = None
    """The same, but one is drawn for each sample."""
    uniform: tuple[float, float] | None = None
    """The least and the greatest number to draw."""
    log_uniform: tuple[float, float] | None = None
    """The same, evenly over orders of magnitude."""
    whole: bool = False
    """Whether drawn numbers are whole."""

    @model_validator(mode="before")
    @classmethod
    def _has_one_kind(cls, written: Any) -> Any:
        if not isinstance(written, dict):
            raise ValueError(f"should say how its values come, as in {{grid: [1, 2]}}; known: {', '.join(KINDS)}")
        if written.keys() <= cls.model_fields.keys() and sum(written.get(kind) is not None for kind in KINDS) != 1:
            raise ValueError(f"give exactly one of {', '.join(KINDS)}")
        bounds = written.get("uniform") or written.get("log_uniform")
        for bound in bounds if written.get("whole") and isinstance(bounds, list) else ():
            if isinstance(bound, Dotted):
                raise ValueError(f"{bound:.3f} could mean {bound:.0f} or {bound * 1000:.0f}; write the one you mean")
        return written

    @field_validator("grid", "choice", mode="before")
    @classmethod
    def _labelled(cls, values: Any) -> Any:
        if not isinstance(values, list | dict) or not values:
            raise ValueError(f"should list values, or map labels to values, not {values!r:.60}")
        if isinstance(values, dict):
            return values
        for index, value in enumerate(values):
            if value in values[:index]:
                raise ValueError(f"has {value!r:.60} twice")
        return {_label(value, index): value for index, value in enumerate(values)}

    @field_validator("uniform", "log_uniform", mode="before")
    @classmethod
    def _is_a_pair(cls, bounds: Any) -> Any:
        if not isinstance(bounds, list) or len(bounds) != 2:
            raise ValueError(f"should be [least, greatest], not {bounds!r:.60}")
        return bounds

    @model_validator(mode="after")
    def _can_be_drawn(self) -> Self:
        if self.listed:
            if self.whole:
                raise ValueError("whole goes with uniform and log_uniform only")
        elif not 0 < self.bounds[1] - self.bounds[0] < math.inf:
            raise ValueError(f"the first bound should be below the second, not {list(self.bounds)}")
        elif self.log_uniform and self.bounds[0] <= 0:
            raise ValueError("log_uniform needs bounds above 0")
        elif self.whole and not all(bound.is_integer() for bound in self.bounds):
            raise ValueError("with whole, the bounds should be whole numbers")
        return self

    @property
    def listed(self) -> dict[Label, Any]:
        """The values by label; none for a range of numbers."""
        return self.grid or self.choice or {}

    @property
    def bounds(self) -> tuple[float, float]:
        bounds = self.uniform or self.log_uniform
        assert bounds is not None
        return bounds

    def value(self, label: Label) -> Any:
        return self.listed[label] if self.listed else label

    def landmarks(self) -> list[Label]:
        """The labels to check: all listed ones, or both bounds and a number between them."""
        if self.listed:
            return [*self.listed]
        low, high = self.bounds
        return [self.fitted(number) for number in (low, high, min(low + 0.5, (low + high) / 2))]

    def draw(self, rng: np.random.Generator) -> Label:
        if self.listed:
            return [*self.listed][rng.integers(len(self.listed))]
        margin = 0.5 if self.whole else 0
        low, high = self.bounds[0] - margin, self.bounds[1] + margin
        if self.log_uniform:
            return self.fitted(math.exp(rng.uniform(math.log(low), math.log(high))))
        return self.fitted(rng.uniform(low, high))

    def mutated(self, label: Any, rng: np.random.Generator) -> Label:
        """A new draw now and then; otherwise a neighbour in the list, or a fifth more or less."""
        if rng.random() < REDRAW_CHANCE:
            return self.draw(rng)
        if self.listed:
            labels = [*self.listed]
            return labels[np.clip(labels.index(label) + rng.choice([-1, 1]), 0, len(labels) - 1)]
        return self.fitted(label * rng.choice(MUTATION_FACTORS))

    def fitted(self, number: float) -> int | float:
        """Within the bounds, and short enough to read."""
        fitted = min(max(number if self.whole else float(f"{number:.5g}"), self.bounds[0]), self.bounds[1])
        return round(fitted) if self.whole else fitted


def draw_point(space: Mapping[str, Axis], rng: np.random.Generator) -> Point:
    return {key: axis.draw(rng) for key, axis in space.items()}


def drawn_grids(space: Mapping[str, Axis], samples: int, rng: np.random.Generator) -> list[Point]:
    """The whole grid for each draw of the other keys, so that the grid's values are compared like for like."""
    grids = {key: axis.grid for key, axis in space.items() if axis.grid}
    draws = [draw_point(space, rng) for _ in range(samples)]
    return [drawn | dict(zip(grids, labels, strict=True)) for drawn in draws for labels in product(*grids.values())]


def label_text(label: Label) -> str:
    return label if isinstance(label, str) else json.dumps(label)


def point_text(point: Point, seed: int) -> str:
    return " ".join(f"{key}={label_text(label)}" for key, label in {**point, "seed": seed}.items())


def _label(value: Any, index: int) -> Label:
    if isinstance(value, Label):
        return value
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= LONGEST_LABEL else f"item {index}"
