"""The arrays that hold one running episode under Flatland's rules."""

from typing import NamedTuple

import numpy as np

from wayside_envs.compiled import Record, entry, inline, kernel
from wayside_envs.rail.network import NOWHERE
from wayside_envs.rail.scenario import Scenario
from wayside_envs.twister import TWISTER

WAITING, READY, BROKEN_OFF_MAP, MOVING, STOPPED, BROKEN, DONE = range(7)
"""Flatland's train states, with its numbers."""

NOBODY = -1

PENALTIES = ("collision", "late", "cancelled", "not_arrived", "stop_missed", "stop_late", "stop_early")
COLLISION, LATE, CANCELLED, NOT_ARRIVED, STOP_MISSED, STOP_LATE, STOP_EARLY = range(7)

REWARDS = {
    "ecml2026": (250.0, 1.0, 5.0, 100.0, 50.0, 0.5, 0.5),
    "default": (0.0, 1.0, 1.0, 0.0, 1.0, 0.2, 0.5),
}
"""The weight of each penalty. That of `not_arrived` is its least size."""

EPISODE = np.dtype(
    [
        ("step", np.int32),
        ("max_steps", np.int32),
        ("woken", np.int32),  # how many of `by_departure` have reached their earliest departure
        ("active", np.int32),  # how many entries of `active` are in use
        ("arrived", np.int32),
        ("over", np.bool_),
        ("weights", np.float64, len(PENALTIES)),
    ],
    align=True,
)
TRAIN_STATE = np.dtype(
    [
        ("speed_unit", np.int64),
        ("top_speed", np.int64),
        ("speed", np.int64),
        ("next_speed", np.int64),
        ("distance", np.int64),  # into the cell
        ("node", np.int32),
        ("wanted", np.int32),  # the node that it enters in this step, unless another train prevents that
        ("down", np.int32),  # steps of malfunction left
        ("state", np.int8),
        ("action", np.int8),
        ("refused", np.bool_),  # its action is invalid, or its move is prevented
        ("is_active", np.bool_),
        ("entered", np.int32),  # the step in which it came to its node
        ("start", np.int32),
        ("departure", np.int32),
        ("origin", np.int32),
        ("target", np.int32),
        ("penalties", np.float64, len(PENALTIES)),
    ],
    align=True,
)
PLATFORM = np.dtype(
    [
        ("node", np.int32),
        ("row", np.int32),  # in the network's distance tables
        ("visited", np.bool_),
        ("halted", np.bool_),
        ("late", np.float64),  # the penalties of the best visit so far
        ("early", np.float64),
    ],
    align=True,
)
HAZARD = np.dtype(
    [
        ("chance", np.float64),
        ("min_duration", np.int32),
        ("max_duration", np.int32),
        ("earliest", np.int32),
        ("index", np.int32),  # of the next draw in its block
        ("train", np.int32),  # of a scheduled breakdown, else NOBODY
        ("at_stops", np.bool_),
        ("has_block", np.bool_),
        ("started", np.bool_),
    ],
    align=True,
)


class Railway(NamedTuple):
    episode: np.ndarray
    """One element."""
    nodes: np.ndarray
    cells_to: np.ndarray
    trains: np.ndarray
    stops: np.ndarray
    platforms: np.ndarray
    is_platform: np.ndarray
    """By node: whether it is in any train's timetable."""
    by_departure: np.ndarray
    active: np.ndarray
    """The trains, in order, that are neither done nor just waiting for their time. A step looks at no other."""
    holder: np.ndarray
    """By resource: the train in it."""
    claimant: np.ndarray
    """By resource: the train that gets it in this step."""
    hazards: np.ndarray
    twisters: np.ndarray
    """The episode's generator, then for each hazard the start of its block of draws and its place in that block."""

    @classmethod
    def start(cls, scenario: Scenario, rewards: str) -> "Railway":
        network, count = scenario.network, scenario.agent_count
        platforms = np.zeros(len(scenario.platforms), PLATFORM)
        platforms["node"] = scenario.platforms
        platforms["row"] = network.distances.rows(scenario.platforms)
        hazards = np.zeros(len(scenario.malfunctions), HAZARD)
        twisters = np.zeros(1 + 2 * len(hazards), TWISTER)
        twisters[0] = scenario.random_state
        for index, source in enumerate(scenario.malfunctions):
            timing = source.min_duration, source.max_duration, source.earliest, source.block_index + 1
            kind = NOBODY if source.train is None else source.train, source.at_stops
            hazards[index] = 1 - np.exp(-source.rate), *timing, *kind, source.block_state is not None, False
            if source.block_state is not None:
                twisters[1 + 2 * index] = source.block_state
        departures = scenario.stops["earliest_departure"][scenario.trains["origin"]]
        railway = cls(
            episode=np.array([(0, scenario.max_steps, 0, 0, 0, False, REWARDS[rewards])], EPISODE),
            nodes=network.nodes,
            cells_to=network.distances.cells,
            trains=np.zeros(count, TRAIN_STATE),
            stops=scenario.stops,
            platforms=platforms,
            is_platform=np.zeros(len(network.nodes), np.bool_),
            by_departure=departures.argsort(kind="stable").astype(np.int32),
            active=np.zeros(count, np.int32),
            holder=np.full(network.resource_count, NOBODY, np.int16),
            claimant=np.full(network.resource_count, NOBODY, np.int16),
            hazards=hazards,
            twisters=twisters,
        )
        railway.is_platform[scenario.platforms] = True
        _set_up_trains(railway.trains, scenario.trains, scenario.stops, scenario.platforms)
        return railway


@entry
def _set_up_trains(trains: np.ndarray, given: np.ndarray, stops: np.ndarray, platforms: np.ndarray) -> None:
    for index in range(len(trains)):
        train, origin = trains[index], stops[given[index].origin]
        train.speed_unit, train.top_speed = given[index].speed_unit, given[index].top_speed
        train.speed = given[index].first_speed
        train.origin, train.target = given[index].origin, given[index].target
        train.start, train.departure = platforms[origin.first_platform], origin.earliest_departure
        train.node = NOWHERE


@kernel
def activate(episode: Record, trains: np.ndarray, active: np.ndarray, index: int) -> None:
    if trains[index].is_active or trains[index].state == DONE:
        return
    trains[index].is_active = True
    place = episode.active
    while place > 0 and active[place - 1] > index:
        active[place] = active[place - 1]
        place -= 1
    active[place] = index
    episode.active += 1


@inline
def has_platform(stops: np.ndarray, platforms: np.ndarray, first_stop: int, last_stop: int, node: int) -> bool:
    """Whether the node is a platform of any stop in this range, both ends included."""
    place, end = stops[first_stop].first_platform, stops[last_stop].end_platform
    while place < end and platforms[place].node != node:
        place += 1
    return place < end
