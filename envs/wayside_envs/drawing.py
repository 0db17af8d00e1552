"""How a domain describes its map and what moves on it. Replays, live views and pictures all draw from this."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from wayside_envs.contract import Rows

PAPER, PALE, GREY, SLATE = "#ffffff", "#dde2e8", "#a3adba", "#5d6877"
BLUE, TEAL, GREEN, AMBER, RED, PURPLE = "#1660c4", "#12a5b0", "#1f9d55", "#f09a00", "#d92d20", "#9147d1"


@dataclass(frozen=True)
class Size:
    """So many units of the map, but never less than so many pixels. A stroke under one pixel is left out."""

    units: float
    pixels: float


@dataclass(frozen=True)
class Stroke:
    """Ways that are drawn alike, under all that changes. One that has a name is in the legend."""

    ways: Sequence[int]
    colour: str
    width: Size
    name: str = ""


@dataclass(frozen=True)
class Landmark:
    """A name on the map. Where names would overlap, the earlier one is shown."""

    name: str
    x: float
    y: float
    up: float = 0.0
    right: float = 0.0
    """How far from the place the name stands, in units of the map. With `right`, it starts there."""


@dataclass(frozen=True)
class State:
    """What a thing can be doing. States with the same name share an entry in the legend."""

    name: str
    colour: str
    shape: Literal["wagon", "crate", "disc", "bar", "hidden"]
    """A wagon points along its way, and crates in one place make a pile. The gauge fills a disc, or a bar's way."""
    why: str = ""
    """A sentence for the reader, in which `{key}` stands for the value of that fact."""
    trouble: bool = False
    """Such things are listed beside the map, and counted along the time line."""
    gap: float = 0.0
    """The radius of the empty middle of a pile, in widths of a crate. It leaves room for what the pile stands at."""


@dataclass(frozen=True)
class Fact:
    """A value that each thing of a layer has in each frame. One below 0 is not shown, nor one without a label."""

    label: str
    kind: Literal["number", "time", "span", "word", "peer"] = "number"
    """Times and spans go by the clock. A word is an index into `words`, and a peer another thing of the layer."""
    unit: str = ""
    decimals: int = 0
    words: Sequence[str] = ()


@dataclass(frozen=True)
class Goal:
    """Where a thing should be, and by when."""

    x: float
    y: float
    time: float


@dataclass(frozen=True)
class Layer:
    """Things of one kind, such as trains or terminals."""

    names: Sequence[str]
    states: Sequence[State]
    size: Size
    """The width of a wagon, a crate, a disc or a bar."""
    facts: Mapping[str, Fact] = field(default_factory=dict)
    gauge: tuple[str, str] | None = None
    """The keys of two facts: how much a thing holds, and how much would fill it."""
    goals: Sequence[Sequence[Goal]] = ()
    """For each thing, or empty."""


@dataclass(frozen=True)
class Chart:
    """All that stays the same through an episode. x grows to the right, and y downwards."""

    ways: Sequence[ArrayLike]
    """Lines, each as rows of x and y. A single point is a way too."""
    strokes: Sequence[Stroke]
    layers: Sequence[Layer]
    """From the bottom up."""
    clock: Literal["step", "hour", "second"]
    landmarks: Sequence[Landmark] = ()
    corridor: float = 0.0
    """If above 0, there is a time-distance diagram of the top layer: of all that pass so near to one thing's route."""


Frame = Sequence[Mapping[str, ArrayLike]]
"""For each layer, its things' `state`, `way`, `along` and facts: each an array, or one value for all.

`state` and `way` are indices, and way -1 is off the map. `along` runs from 0 to 1, and is 0 if left out.
"""


def first_state(states: Mapping[str, State], conditions: Mapping[str, Any]) -> np.ndarray:
    """For each thing, the index in `states` of the first key whose condition holds. Let the last one be True."""
    keys, found = list(states), np.array(0)
    for key, holds in reversed([*conditions.items()]):  # np.select takes several times as long.
        found = np.where(holds, keys.index(key), found)
    return found


class Viewer(ABC):
    """Draws scene 0 of a simulator that has started, and changes nothing in it. `Domain.viewer` names a subclass."""

    def __init__(self, simulator: Any) -> None:
        self.simulator = simulator

    @abstractmethod
    def chart(self) -> Chart: ...

    @abstractmethod
    def time(self) -> float:
        """In the unit of the chart's clock."""

    @abstractmethod
    def frame(self) -> Frame: ...

    def is_settled(self) -> bool:
        """False has a replay put off the frame of this time, until the choices that belong in it have been made."""
        return True

    def reset(self) -> Rows:
        """As the simulator's own, on a new simulator. It may stop sooner, as `step` may."""
        return self.simulator.reset()

    def step(self, actions: np.ndarray) -> Rows:
        """As the simulator's own. Where that runs on for long, stop after one frame's time, even with no rows."""
        return self.simulator.step(actions)
