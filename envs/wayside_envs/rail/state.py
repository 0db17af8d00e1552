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
UNSEEN = -1
"""The step of a visit that began before a running episode was loaded. Flatland then forgets it."""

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
        ("stops_missed", np.int32),  # by the trains that have been settled
        ("cancelled", np.int32),
        ("closed", np.int32),  # how many of `closures` have begun
        ("all_open", np.int32),  # the step from which those are all over
        ("full_service", np.bool_),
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
        ("departed", np.int32),  # the step in which it entered the map
        ("struck", np.int32),  # once it is done: the step at which `down` held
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
        ("entered", np.int32),  # the steps and penalties of the best visit so far
        ("left", np.int32),
        ("late", np.float64),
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
        ("left", np.int64),  # how many more conditional breakdowns there may be
        ("at_stops", np.bool_),
        ("is_conditional", np.bool_),
        ("on_map", np.bool_),
        ("has_block", np.bool_),
        ("started", np.bool_),
    ],
    align=True,
)
CLOSURE = np.dtype([("first", np.int32), ("node", np.int32), ("reopens", np.int32)])


class Tables(NamedTuple):
    """Distances to a scenario's platforms."""

    rows: np.ndarray
    """By platform."""
    cells: np.ndarray
    costs: np.ndarray

    @classmethod
    def of(cls, scenario: Scenario) -> "Tables":
        distances = scenario.network.distances
        return cls(distances.rows(scenario.platforms), distances.cells, distances.costs)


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
    closures: np.ndarray
    """By their first step."""
    reopens: np.ndarray
    """By node: the step from which it is open, as far as closures have begun."""

    @classmethod
    def start(cls, scenario: Scenario, rewards: str, tables: Tables | None = None) -> "Railway":
        network, count, tables = scenario.network, scenario.agent_count, tables or Tables.of(scenario)
        platforms = np.zeros(len(scenario.platforms), PLATFORM)
        platforms["node"] = scenario.platforms
        platforms["row"] = tables.rows
        hazards = np.zeros(len(scenario.malfunctions), HAZARD)
        twisters = np.zeros(1 + 2 * len(hazards), TWISTER)
        twisters[0] = scenario.random_state
        for index, source in enumerate(scenario.malfunctions):
            timing = source.min_duration, source.max_duration, source.earliest, source.block_index + 1
            kind = NOBODY if source.train is None else source.train, 1 << 62 if source.most is None else source.most
            flags = source.at_stops, source.is_conditional, source.on_map, source.block_state is not None, False
            hazards[index] = 1 - np.exp(-source.rate), *timing, *kind, *flags
            if source.block_state is not None:
                twisters[1 + 2 * index] = source.block_state
        departures = scenario.stops["earliest_departure"][scenario.trains["origin"]]
        closures = [(c.first, n, c.last + 1) for c in scenario.closures for at in c.cells for n in network.nodes_in(at)]
        episode = np.zeros(1, EPISODE)
        episode["step"], episode["max_steps"], episode["weights"] = scenario.step, scenario.max_steps, REWARDS[rewards]
        railway = cls(
            episode=episode,
            nodes=network.nodes,
            cells_to=tables.cells,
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
            closures=np.array(sorted(closures), CLOSURE),
            reopens=np.zeros(len(network.nodes), np.int32),
        )
        railway.is_platform[scenario.platforms] = True
        _set_up_trains(railway.trains, scenario.trains, scenario.stops, scenario.platforms)
        if scenario.standings:
            railway._resume(scenario)
        if closures:
            _close_at_start(railway.episode, railway.closures, railway.reopens)
        return railway

    def _resume(self, scenario: Scenario) -> None:
        trains = self.trains
        for index, (state, node, distance, down) in enumerate(scenario.standings):
            trains[["state", "node", "down"]][index] = state, node, down
            trains["distance"][index] = int(distance * int(trains["speed_unit"][index]))
        on_map, done = trains["node"] != NOWHERE, trains["state"] == DONE
        self.holder[self.nodes["resource"][trains["node"][on_map]]] = np.flatnonzero(on_map)
        trains["entered"][on_map | done], trains["struck"] = UNSEEN, scenario.step + 1
        trains["wanted"][done] = self.platforms["node"][self.stops["first_platform"][trains["target"][done]]]
        trains["is_active"] = ~done & ((trains["state"] != WAITING) | (trains["down"] > 0))
        active = np.flatnonzero(trains["is_active"])
        self.active[: len(active)], self.episode["active"], self.episode["arrived"] = active, len(active), done.sum()


@entry
def _close_at_start(episode: np.ndarray, closures: np.ndarray, reopens: np.ndarray) -> None:
    close_track(episode[0], closures, reopens)


@inline
def close_track(episode: Record, closures: np.ndarray, reopens: np.ndarray) -> None:
    """Begin the closures of the coming step, so that trains can brake for them."""
    while episode.closed < len(closures) and closures[episode.closed].first <= episode.step + 1:
        closure = closures[episode.closed]
        reopens[closure.node] = max(reopens[closure.node], closure.reopens)
        episode.closed, episode.all_open = episode.closed + 1, max(episode.all_open, closure.reopens)


@inline
def is_closed(railway: Railway, node: int, step: int) -> bool:
    return step < railway.episode[0].all_open and step < railway.reopens[node]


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
