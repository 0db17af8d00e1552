"""A road network with its signals, and the traffic of one episode. Units are metres and seconds."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

STEP, YELLOW = 10, 3
"""An episode is a number of steps. Without the controller, a change of phase takes the first `YELLOW` of a step."""
MAX_RED = 120
"""The longest that anyone waits at red, unless the network's own plan has a longer one."""
SHORTEST_GREEN, SHORTEST_WALK, LONGEST_GREEN = 5, 7, 50
"""The usual minimum greens. Under SUMO's logics a fixed green may last from those to the longest, or as planned."""
NEIGHBOURS = 4
LOOP_REACH, LOOP_MARGIN = 100.0, 5.0
"""An advance loop lies at most so far before its stop line, and at least so far after the lane's start."""
AMPLE_STORAGE = 300.0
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
        ("barred", np.int64),  # a bit for each class of vehicle that may not use it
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
        ("link", np.int32),  # whose light it obeys, or NONE
        ("barred", np.int64),
    ]
)
LINK = np.dtype(
    [
        ("intersection", np.int32),
        ("green", np.int32),  # a bit for each phase
        ("protected", np.int32),
        ("unlit", np.int32),  # the phases in which it is not green and yet may go: after a stop, or with no light
        ("dark", np.int32),  # those of the latter kind
        ("yellow", np.int32),
        ("clearance", np.int32),  # from the end of its green to the start of a foe's
        ("min_green", np.int32),
        ("mean_wait", np.float32),  # that pedestrians may have on average
        ("is_walk", np.bool_),
    ]
)
RIVAL = np.dtype([("link", np.int32), ("other", np.int32), ("is_foe", np.bool_)], align=True)
NEIGHBOUR = np.dtype([("signal", np.int32), ("distance", np.float32)])
INTERSECTION = np.dtype(
    [
        ("x", np.float32),
        ("y", np.float32),
        ("phases", np.int32),
        ("max_red", np.int32),
        ("road_type", np.int32),
    ]
)
STAGE = np.dtype(
    [
        ("intersection", np.int32),
        ("phase", np.int32),
        ("green", np.int32),
        ("yellow", np.int32),  # from the end of this green to the start of the next
        ("walk", np.int32),  # the first seconds of the green, in which the phase's crossings have theirs
        ("shortest", np.int32),  # the limits of a green that follows the traffic; otherwise both the green
        ("longest", np.int32),
        ("since", np.int32),  # when its plan comes into force
        ("offset", np.int32),  # a time at which its plan starts a cycle
    ]
)
PLAN = np.dtype([(name, np.int32) for name in ("intersection", "since", "offset", "first_stage", "cycle", "phases")])
VEHICLE_TYPE = np.dtype(
    [
        ("kind", np.int32),
        ("length", np.float32),
        ("gap", np.float32),  # to the vehicle ahead, when standing
        ("headway", np.float32),  # the time that it keeps to the vehicle ahead, on top of the gap
        ("acceleration", np.float32),
        ("top_speed", np.float32),
        ("width", np.float32),  # its share of a lane. Vehicles ride abreast while theirs add up to no more than 1.
        ("access", np.int64),  # the bit of its class
        ("is_transit", np.bool_),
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
        ("first_stop", np.int32),  # in `Scenario.stops`
        ("end_stop", np.int32),
    ],
    align=True,
)
OBSTRUCTION = np.dtype([("lane", np.int32), ("start", np.int32), ("end", np.int32)])
STOP = np.dtype(
    [
        ("leg", np.int32),  # counted from the vehicle's first
        ("position", np.float32),
        ("duration", np.float32),
        ("until", np.float32),  # it leaves no sooner than this after its departure
    ]
)
WALKER = np.dtype([("time", np.int32), ("link", np.int32)])

MIXED_TRAFFIC = np.array(
    [
        (BIKE, 1.2, 0.5, 0.85, 3.0, 20.0, 1, 0, False),
        (CAR, 5.0, 2.5, 1.0, 2.6, 40.0, 1, 0, False),
        (TRUCK, 10.0, 2.5, 1.8, 1.3, 25.0, 1, 0, False),
        (TRUCK, 12.0, 2.5, 1.0, 1.2, 25.0, 1, 0, True),
    ],
    VEHICLE_TYPE,
)
"""A type for each kind, whose queues clear at 1.4, 1 and 0.6 times the rate of cars, and then a bus."""
BUS = 3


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
    """The plans, ordered by intersection, by `since` and then by time. Each intersection has at least one stage."""
    links: np.ndarray
    """The lights, ordered by intersection. One may be for several movements, or for a pedestrian crossing."""
    rivals: np.ndarray
    """Pairs of links whose ways cross or merge, both ways round and ordered. Foes are never green together."""
    neighbours: np.ndarray
    """By intersection, nearest first, filled up with NONE."""
    points: np.ndarray
    """x and y, with y to the north."""
    names: tuple[str, ...]
    """Of the intersections."""
    clearances: np.ndarray | None = None
    """Beside `gives_way`: how far before its own end each of the two is clear of the other. None stands for 0."""
    crossings: np.ndarray = field(default_factory=lambda: np.zeros((0, 2), np.float32))
    """The middle of each link for pedestrians, as x and y."""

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
        """Where each plan's stages are, and when they repeat. An intersection's only plan has all of its phases."""
        stages = self.stages
        firsts = np.flatnonzero(np.diff(stages["intersection"], prepend=NONE) | np.diff(stages["since"], prepend=0))
        plans = np.zeros(len(firsts), PLAN)
        for name in ("intersection", "since", "offset"):
            plans[name] = stages[name][firsts]
        plans["first_stage"], plans["cycle"] = firsts, np.add.reduceat(stages["green"] + stages["yellow"], firsts)
        owners, staged = plans["intersection"], np.bitwise_or.reduceat(1 << stages["phase"], firsts)
        every = (1 << self.intersections["phases"][owners]) - 1
        plans["phases"] = np.where(np.bincount(owners)[owners] == 1, every, staged)
        return plans

    @cached_property
    def storage(self) -> np.ndarray:
        """By lane: how far back from its end no way branches off or joins. A longer queue holds up other traffic."""
        sources, targets = self.movements["source"], self.movements["target"]
        is_only = (np.bincount(sources)[sources] == 1) & (np.bincount(targets)[targets] == 1)
        joints = self.movements[is_only & (self.movements["intersection"] == NONE)]
        lengths = self.lanes["length"].copy()
        while True:
            own = self.lanes["length"][joints["target"]] + joints["length"]
            longer = np.minimum(lengths[joints["source"]] + np.maximum(own, 1), AMPLE_STORAGE)
            if np.array_equal(longer, lengths[joints["target"]]):
                return lengths
            lengths[joints["target"]] = longer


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
    begin: float = 0.0
    """The time of its start on SUMO's clock."""
    min_green: int = STEP - YELLOW
    compliance: np.ndarray = field(default_factory=lambda: np.ones((0, 0), np.float32))
    """By step and intersection, from 0 to 1, as float32. Empty where everyone obeys the lights."""
    obstructions: np.ndarray = field(default_factory=lambda: np.zeros(0, OBSTRUCTION))
    noise: float = 0.0
    """The chance that the sensors miss a vehicle in a step, and the relative error of the distances."""
    pushy: float = 0.0
    """The share of drivers who enter a junction as long as the vehicles beyond it still move."""
    graded: bool = False
    """Whether it is one of the tasks, with their protocol, and the mean of their reward as its score."""
    stops: np.ndarray = field(default_factory=lambda: np.zeros(0, STOP))
    walkers: np.ndarray = field(default_factory=lambda: np.zeros(0, WALKER))
    """Each pedestrian's arrival at a crossing, ordered by time."""
    counts: np.ndarray = field(default_factory=lambda: np.zeros(0))
    """By road: the vehicles of the episode according to the user's counts. Empty without any."""
    is_stepped: bool = False
    """Whether it has no controller, whatever the option `protocol` says."""
    has_detectors: bool = False
    """Whether it has only loops and push buttons, whatever the option `sensors` says."""

    @property
    def agent_count(self) -> int:
        return len(self.network.intersections)


def group_starts(groups: np.ndarray, count: int) -> np.ndarray:
    """Where each of `count` groups starts in an ordered array, and one more for the end."""
    return np.searchsorted(groups, np.arange(count + 1)).astype(np.int32)
