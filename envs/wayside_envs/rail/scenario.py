"""One episode's network, timetable and malfunctions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from wayside_envs.errors import InputError
from wayside_envs.rail.network import NOWHERE, Cell, Network

MAX_TRAINS = 10_000
MAX_STOPS = 100
MAX_STEPS = 100_000
MAX_MALFUNCTIONS = 1_000
"""Generators and scheduled breakdowns together."""
MAX_CLOSED_CELLS = 100_000
"""Over all closures."""
MAX_TIME = 1_000_000
"""The largest time in a timetable, and the longest malfunction."""
MAX_SPEED_UNIT = 10**12

TRAIN = np.dtype(
    [
        ("speed_unit", np.int64),  # the length of a cell, chosen so that both speeds are whole numbers
        ("top_speed", np.int64),
        ("first_speed", np.int64),
        ("origin", np.int32),  # its stops are stops[origin : target + 1]
        ("target", np.int32),
    ],
    align=True,
)
STOP = np.dtype(
    [
        ("latest_arrival", np.int32),  # 0 at the origin
        ("earliest_departure", np.int32),  # 0 at the target
        ("first_platform", np.int32),  # its nodes are platforms[first_platform : end_platform]
        ("end_platform", np.int32),
    ]
)


class Stop(NamedTuple):
    platforms: tuple[int, ...]
    """The nodes at which it can be served."""
    latest_arrival: int = 0
    earliest_departure: int = 0


class Train(NamedTuple):
    stops: tuple[Stop, ...]
    """The origin, with one platform; the intermediate stops; the target."""
    top_speed: Fraction = Fraction(1)
    first_speed: Fraction | None = None
    """The speed at which it enters the map, if that is not the top speed."""


class RandomState(NamedTuple):
    """The state of NumPy's legacy generator, MT19937."""

    key: np.ndarray
    """624 words of 32 bits."""
    position: int = 624

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "RandomState":
        return cls(rng.integers(2**32, size=624, dtype=np.uint32))


class Malfunctions(NamedTuple):
    """One of Flatland's malfunction generators. A train is out for one step more than the duration drawn."""

    rate: float
    min_duration: int
    max_duration: int
    at_stops: bool = False
    """Departure delays: only trains that stand at one of their stops are at risk."""
    earliest: int = 0
    block_state: RandomState | None = None
    """Where its block of uniform draws comes from, if that was drawn before the file was saved."""
    block_index: int = 0
    train: int | None = None
    """If set, nothing is drawn: this train breaks down in step `earliest`, for exactly `min_duration` steps."""
    is_conditional: bool = False
    """Flatland's conditional breakdowns, which the next two settings narrow."""
    on_map: bool = False
    """Only trains on the map are at risk."""
    most: int | None = None
    """It ends after so many breakdowns."""

    @classmethod
    def scheduled(cls, train: int, step: int, duration: int) -> "Malfunctions":
        return cls(0.0, duration, duration, earliest=step, train=train)


class Closure(NamedTuple):
    """From step `first` to step `last`, no train enters or leaves these cells."""

    cells: tuple[Cell, ...]
    first: int
    last: int


class Standing(NamedTuple):
    """Where a train is in an episode that has begun. Its speed is its `first_speed`."""

    state: int
    node: int = NOWHERE
    distance: Fraction = Fraction(0)
    """Into its cell."""
    down: int = 0


class Labels(NamedTuple):
    """How the user's timetable speaks of trains and times."""

    trains: tuple[str, ...] = ()
    clock: int | None = None
    """The minute of the day at step 0, if a step is a minute."""


@dataclass(frozen=True, eq=False)
class Scenario:
    name: str
    network: Network
    trains: np.ndarray
    stops: np.ndarray
    platforms: np.ndarray
    max_steps: int
    malfunctions: tuple[Malfunctions, ...]
    """In the order in which they draw."""
    random_state: RandomState
    closures: tuple[Closure, ...] = ()
    step: int = 0
    """The steps that have been taken already."""
    standings: tuple[Standing, ...] = ()
    """For each train, if the episode has begun."""
    labels: Labels = Labels()  # noqa: RUF009 (it is immutable)

    @classmethod
    def build(
        cls,
        name: str,
        network: Network,
        trains: Sequence[Train],
        max_steps: int,
        malfunctions: Sequence[Malfunctions] = (),
        random_state: RandomState | None = None,
        closures: Sequence[Closure] = (),
        step: int = 0,
        standings: Sequence[Standing] = (),
    ) -> "Scenario":
        """Check a timetable and pack it into arrays."""
        _check_range("the number of trains", len(trains), 1, MAX_TRAINS)
        _check_range("the number of steps", max_steps, 1, MAX_STEPS)
        _check_range("the number of malfunction sources", len(malfunctions), 0, MAX_MALFUNCTIONS)
        for source in malfunctions:
            _check_range("the train of a scheduled breakdown", source.train or 0, 0, len(trains) - 1)
            _check_range("the malfunction rate", source.rate, 0, math.inf)
            _check_range("the shortest malfunction", source.min_duration, 0, MAX_TIME)
            _check_range("the longest malfunction", source.max_duration, source.min_duration, MAX_TIME)
            _check_range("the earliest malfunction", source.earliest, 0, MAX_TIME)
            _check_range("the index of the malfunction draws", source.block_index, 0, 999_999)
            _check_range("the most malfunctions", source.most or 0, 0, 10**9)
        _check_range("the number of steps taken", step, 0, max_steps - 1)
        _check_closures(closures, network)
        _check_standings(standings, network)
        packed: list[tuple[int, ...]] = []
        stops: list[tuple[int, ...]] = []
        platforms: list[int] = []
        for index, train in enumerate(trains):
            first_speed = train.top_speed if train.first_speed is None else train.first_speed
            unit = math.lcm(train.top_speed.denominator, first_speed.denominator)
            unit = math.lcm(unit, standings[index].distance.denominator) if standings else unit
            _check_train(f"train {index}", train, first_speed, unit, len(network.nodes))
            speeds = unit, int(train.top_speed * unit), int(first_speed * unit)
            packed.append((*speeds, len(stops), len(stops) + len(train.stops) - 1))
            for stop in train.stops:
                ends = len(platforms), len(platforms) + len(stop.platforms)
                stops.append((stop.latest_arrival, stop.earliest_departure, *ends))
                platforms.extend(stop.platforms)
        arrays = np.array(packed, TRAIN), np.array(stops, STOP), np.array(platforms, np.int32)
        state = random_state or RandomState.draw(np.random.default_rng(0))
        return cls(
            name, network, *arrays, max_steps, tuple(malfunctions), state, tuple(closures), step, tuple(standings)
        )

    @property
    def agent_count(self) -> int:
        return len(self.trains)

    def train_name(self, index: int) -> str:
        return self.labels.trains[index] if self.labels.trains else f"Train {index}"

    def train(self, index: int) -> Train:
        """One train, as `build` takes it."""
        unit, top_speed, first_speed, origin, target = self.trains[index].tolist()
        stops = tuple(
            Stop(tuple(self.platforms[first:end].tolist()), arrival, departure)
            for arrival, departure, first, end in self.stops[origin : target + 1].tolist()
        )
        return Train(
            stops, Fraction(top_speed, unit), None if first_speed == top_speed else Fraction(first_speed, unit)
        )

    def redrawn(self, seed: int) -> "Scenario":
        """The same timetable with other malfunctions."""
        malfunctions = tuple(source._replace(block_state=None, block_index=0) for source in self.malfunctions)
        return replace(self, malfunctions=malfunctions, random_state=RandomState.draw(np.random.default_rng(seed)))


def _check_train(label: str, train: Train, first_speed: Fraction, unit: int, node_count: int) -> None:
    _check_range(f"{label}: the number of stops, with origin and target,", len(train.stops), 2, MAX_STOPS)
    _check_range(f"{label}: the top speed", train.top_speed, Fraction(1, 100), 1)
    _check_range(f"{label}: the speed", first_speed, 0, train.top_speed)
    _check_range(f"{label}: the denominator of the speed", unit, 1, MAX_SPEED_UNIT)
    if len(train.stops[0].platforms) != 1:
        raise InputError(f"{label}: the origin must be one cell of the grid, with a heading from 0 to 3")
    if not train.stops[-1].platforms:
        raise InputError(f"{label}: the target is not on the track")
    for number, stop in enumerate(train.stops):
        for time in (stop.latest_arrival, stop.earliest_departure):
            _check_range(f"{label}, stop {number}: the time", time, -MAX_TIME, MAX_TIME)
        if not all(0 <= node < node_count for node in stop.platforms):
            raise InputError(f"{label}, stop {number}: a platform is not on the track")


def _check_closures(closures: Sequence[Closure], network: Network) -> None:
    _check_range("the number of closed cells", sum(len(closure.cells) for closure in closures), 0, MAX_CLOSED_CELLS)
    for number, closure in enumerate(closures):
        _check_range(f"closure {number}: the first step", closure.first, 0, MAX_TIME)
        _check_range(f"closure {number}: the last step", closure.last, closure.first, MAX_TIME)
        for cell in closure.cells:
            if not network.nodes_in(cell):
                raise InputError(f"closure {number}: the map has no track at {cell}")


def _check_standings(standings: Sequence[Standing], network: Network) -> None:
    holders: dict[int, int] = {}
    for index, standing in enumerate(standings):
        _check_range(f"train {index}: the malfunction counter", standing.down, 0, MAX_TIME)
        if not 0 <= standing.distance < 1:
            raise InputError(f"train {index}: its distance into its cell is {standing.distance}; it must be below 1")
        if standing.node != NOWHERE and holders.setdefault(network.nodes["resource"][standing.node], index) != index:
            raise InputError(f"train {index} is in the same cell as another")


def _check_range(what: str, value: float | Fraction, least: float | Fraction, most: float | Fraction) -> None:
    if not least <= value <= most:
        raise InputError(f"{what} is {value}; it must be from {least} to {most}")
