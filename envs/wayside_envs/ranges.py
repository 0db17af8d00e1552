"""A generator's setting that is one number, or a range to draw from."""

from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import AfterValidator, Discriminator, Tag

Number = TypeVar("Number")


def _low_first(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError("a range is [low, high]")
    return pair


def _shape(value: Any) -> str:
    return "range" if isinstance(value, list | tuple) else "number"


Ranged = Annotated[
    Annotated[Number, Tag("number")] | Annotated[tuple[Number, Number], AfterValidator(_low_first), Tag("range")],
    Discriminator(_shape),
]
"""A number, or `[low, high]` with both ends included."""


def ends(value: Any) -> tuple[Any, Any]:
    return value if isinstance(value, tuple) else (value, value)


def pick(value: Any, rng: np.random.Generator) -> Any:
    if not isinstance(value, tuple):
        return value
    low, high = value
    return int(rng.integers(low, high + 1)) if isinstance(low, int) else rng.uniform(low, high)


def span(value: Any) -> str:
    return "-".join(f"{end:g}" for end in dict.fromkeys(ends(value)))
