"""A road network with its signals, and the traffic of one episode. Units are metres and seconds."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

STEP, YELLOW = 10, 3
"""An intersection chooses every `STEP` seconds. A change of phase spends the first `YELLOW` of them."""
MAX_PHASES = 12
MAX_LANES = 16
"""Of one road."""
NONE = -1

KINDS = ("bikes", "cars", "trucks")
BIKE, CAR, TRUCK = range(3)
ROAD_TYPES = ("local", "arterial", "highway")

LANE = np.dtype(
    [
        ("road", np.int32),
        ("length", np.float32),
        ("speed", np.float32),
        ("first_point", np.int32),  # its centre line in `Network.points`, in the direction of travel
        ("end_point", np.int32),
    ]
)
MOVEMENT = np.dtype(
    [
        ("source", np.int32),  # lanes
        ("target", np.int32),
        ("length", np.float32),  # of the way across the junction
        ("speed", np.float32),
        ("wait_at", np.float32),  # how far into the junction a vehicle goes before it gives way
        ("intersection", np.int32),  # NONE without a signal
        ("green", np.uint16),  # a bit for each phase in which it may go
        ("protected", np.uint16),  # a bit for each phase in which it gives way to nobody
    ]
)
INTERSECTION = np.dtype(
    [
        ("x", np.float32),
        ("y", np.float32),
        ("phases", np.int32),
        ("offset", np.int32),  # a time at which its fixed-time plan starts a cycle
        ("road_type", np.int32),
    ]
)
STAGE = np.dtype(
    [
        ("intersection", np.int32),
        ("phase", np.int32),
        ("green", np.int32),
        ("yellow", np.int32),  # from the end of this green to the start of the next
    ]
)
PLAN = np.dtype([("first_stage", np.int32), ("cycle", np.int32), ("offset", np.int32)])
VEHICLE_TYPE = np.dtype(
    [
        ("kind", np.int32),
        ("length", np.float32),
        ("gap", np.float32),  # to the vehicle ahead, when standing
        ("headway", np.float32),  # the time that it keeps to the vehicle ahead, on top of the gap
        ("acceleration", np.float32),
        ("top_speed", np.float32),
    ]
)
VEHICLE = np.dtype(
    [
        ("departure", np.float32),
        ("type", np.int32),
        ("first_leg", np.int32),  # its roads in `Scenario.routes`, which it shares with no other vehicle
        ("end_leg", np.int32),
        ("pace", np.float32),  # the multiple of the speed limit that it aims for
        ("entry_speed", np.float32),  # as a share of that speed
        ("emergency", np.bool_),
    ],
    align=True,
)
OBSTRUCTION = np.dtype([("lane", np.int32), ("start", np.int32), ("end", np.int32)])

MIXED_TRAFFIC = np.array(
    [(BIKE, 1.2, 0.5, 0.85, 3.0, 20.0), (CAR, 5.0, 2.5, 1.0, 2.6, 40.0), (TRUCK, 10.0, 2.5, 1.8, 1.3, 25.0)],
    VEHICLE_TYPE,
)
"""A type for each kind. A queue of them clears at 1.4, 1 and 0.6 times the rate of cars. Bikes ride abreast."""


@dataclass(frozen=True, eq=False)
class Network:
    """A road is one direction of a street between two junctions. A lane stores what fits on its length."""

    lanes: np.ndarray
    """Ordered by road, and within a road from the kerb outwards. Roads are numbered from 0 without gaps."""
    movements: np.ndarray
    """Ordered by source. Those from one road to another either all have the same intersection or all have none."""
    gives_way: np.ndarray
    """Pairs of movements, ordered by the first, which gives way to the second unless it is protected."""
    intersections: np.ndarray
    """The signals, which are the agents. One may control several junctions."""
    stages: np.ndarray
    """The fixed-time plans, ordered by intersection and then by time. Each intersection has at least one stage."""
    points: np.ndarray
    """x and y, with y to the north."""
    names: tuple[str, ...]
    """Of the intersections."""
    clearances: np.ndarray | None = None
    """Beside `gives_way`: how far before its own end each of the two is clear of the other. None stands for 0."""

    @cached_property
    def first_lane(self) -> np.ndarray:
        """By road, and one more for the end."""
        return group_starts(self.lanes["road"], self.lanes["road"][-1] + 1)

    @cached_property
    def lane_signal(self) -> np.ndarray:
        """By lane: the intersection at its end, or NONE."""
        signal = np.full(len(self.lanes), NONE, np.int32)
        np.maximum.at(signal, self.movements["source"], self.movements["intersection"])
        return signal

    @cached_property
    def plans(self) -> np.ndarray:
        """By intersection: where its stages are, and when they repeat."""
        plans, owners = np.zeros(len(self.intersections), PLAN), self.stages["intersection"]
        plans["first_stage"], plans["offset"] = group_starts(owners, len(plans))[:-1], self.intersections["offset"]
        plans["cycle"] = np.bincount(owners, self.stages["green"] + self.stages["yellow"], len(plans))
        return plans


@dataclass(frozen=True, eq=False)
class Scenario:
    name: str
    network: Network
    vehicles: np.ndarray
    """Ordered by departure. Each enters at the start of its first road and leaves at the end of its last."""
    routes: np.ndarray
    """Roads, as int32. A movement joins each to the next of the same vehicle."""
    steps: int
    types: np.ndarray = field(default_factory=MIXED_TRAFFIC.copy)
    seed: int = 0
    """Of the chance within an episode: dawdling, running a red light, and noise."""
    start_hour: float = 8.0
    min_green: int = STEP - YELLOW
    compliance: np.ndarray = field(default_factory=lambda: np.ones((0, 0), np.float32))
    """By step and intersection, from 0 to 1, as float32. Empty where everyone obeys the lights."""
    obstructions: np.ndarray = field(default_factory=lambda: np.zeros(0, OBSTRUCTION))
    noise: float = 0.0
    """The chance that the sensors miss a vehicle in a step, and the relative error of the distances."""
    pushy: float = 0.0
    """The share of drivers who enter a junction as long as the vehicles beyond it still move."""
    graded: bool = False
    """Whether the score is the mean of the tasks' reward. Otherwise it falls with the delay."""

    @property
    def agent_count(self) -> int:
        return len(self.network.intersections)


def group_starts(groups: np.ndarray, count: int) -> np.ndarray:
    """Where each of `count` groups starts in an ordered array, and one more for the end."""
    return np.searchsorted(groups, np.arange(count + 1)).astype(np.int32)
