"""The values that a swept key can take."""

import json
import math
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator, ValidationInfo, model_validator

from wayside_envs.contract import Settings

Label = str | int | float | bool | None
"""A number, or the name of one of a key's listed values."""

Point = dict[str, Label]
"""A label for each swept key."""

KINDS = ("grid", "choice", "uniform", "log_uniform")
LONGEST_LABEL = 40
REDRAW_CHANCE = 0.25
MUTATION_FACTORS = (0.8, 1.2)


def _labelled(values: Any) -> dict[Label, Any]:
    if not isinstance(values, list | dict) or not values:
        raise ValueError(f"should list values, or map labels to values, not {values!r:.60}")
    if isinstance(values, dict):
        return values
    labelled: dict[Label, Any] = {}
    for index, value in enumerate(values):
        if value in values[:index]:
            raise ValueError(f"has {value!r:.60} twice")
        text = json.dumps(value, ensure_ascii=False, default=str)
        labelled[value if isinstance(value, Label) else text if len(text) <= LONGEST_LABEL else f"item {index}"] = value
    return labelled


def _paired(bounds: Any) -> Any:
    if not isinstance(bounds, list) or len(bounds) != 2:
        raise ValueError(f"should be [least, greatest], not {bounds!r:.60}")
    return bounds


def _drawable(bounds: tuple[float, float], info: ValidationInfo) -> tuple[float, float]:
    """Whole bounds become integers, which `Settings` does not take from `8.000`."""
    (low, high), whole = bounds, info.data.get("whole")
    if not 0 < high - low < math.inf:
        raise ValueError(f"the first bound should be below the second, not {list(bounds)}")
    if info.field_name == "log_uniform" and low <= 0:
        raise ValueError("needs bounds above 0")
    if whole and not (low.is_integer() and high.is_integer()):
        raise ValueError("with whole, the bounds should be whole numbers")
    return (int(low), int(high)) if whole else bounds


Values = Annotated[dict[Any, Any], BeforeValidator(_labelled)]
Range = Annotated[tuple[float, float], BeforeValidator(_paired), AfterValidator(_drawable)]


class Axis(Settings):
    whole: bool = False
    """Whether drawn numbers are whole."""
    grid: Values | None = None
    """Values that are all tried: a list, or a mapping from labels to values."""
    choice: Values | None = None
    """The same, but one is drawn for each sample."""
    uniform: Range | None = None
    """The least and the greatest number to draw."""
    log_uniform: Range | None = None
    """The same, evenly over orders of magnitude."""

    @model_validator(mode="wrap")
    @classmethod
    def _has_one_kind(cls, written: Any, read: Callable[[Any], Self]) -> Self:
        if not isinstance(written, dict):
            raise ValueError(f"should say how its values come, as in {{grid: [1, 2]}}; known: {', '.join(KINDS)}")
        axis = read(written)
        if sum(getattr(axis, kind) is not None for kind in KINDS) != 1:
            raise ValueError(f"give exactly one of {', '.join(KINDS)}")
        if axis.listed and axis.whole:
            raise ValueError("whole goes with uniform and log_uniform only")
        return axis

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


def label_text(label: Label) -> str:
    return label if isinstance(label, str) else json.dumps(label)
