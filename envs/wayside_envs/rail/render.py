"""A railway as a dispatcher's panel: track, platforms, and each train with the reason why it waits."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from wayside_envs.contract import Rows
from wayside_envs.drawing import (
    AMBER,
    BLUE,
    GREEN,
    GREY,
    PALE,
    PAPER,
    PURPLE,
    RED,
    SLATE,
    TEAL,
    Chart,
    Fact,
    Frame,
    Goal,
    Landmark,
    Layer,
    Size,
    State,
    Stroke,
    Viewer,
    first_state,
)
from wayside_envs.rail import state as flatland
from wayside_envs.rail.direct.scene import Scene as DirectScene
from wayside_envs.rail.network import EAST, NORTH, NOWHERE, OFFSETS, Cell, Network
from wayside_envs.rail.scene import NONE, Scene
from wayside_envs.rail.simulator import RailBatch

BLACK, BROWN = "#14181f", "#8c5a2b"
STATES = {
    "running": State("Running", BLUE, "wagon"),
    "late": State("Running late", PURPLE, "wagon", "It was due at {stop} by {due}."),
    "braking": State("Running", BLUE, "wagon", "It stands for one step, to pull away at full speed."),
    "dwelling": State("Dwelling", TEAL, "wagon", "It serves a stop, and may not leave before {leaves}."),
    "blocked": State("Waiting", AMBER, "wagon", "At a red signal: {other} is in the way.", trouble=True),
    "giving way": State("Waiting", AMBER, "wagon", "At a red signal: {other} is to go first.", trouble=True),
    "closure": State("Waiting", AMBER, "wagon", "Its cell or the track just ahead is closed.", trouble=True),
    "broken": State("Broken down", RED, "wagon", "It is out for another {down}.", trouble=True),
    "broken off": State("Broken down", RED, "crate", "Not yet on the map, and out for another {down}.", trouble=True),
    "ready": State("Ready", GREEN, "crate", "Its departure time has just come."),
    "offered": State("Not let in", SLATE, "crate", "Ready, and is being offered a way in now.", trouble=True),
    "occupied": State("Not let in", SLATE, "crate", "Ready, but {other} stands at its origin.", trouble=True),
    "held": State("Not let in", SLATE, "crate", "Ready, but it stayed off at its last choice, {asked}.", trouble=True),
    "no path": State("Not let in", SLATE, "crate", "Ready, but it has had no safe way in yet.", trouble=True),
    "early": State("Not yet due", GREY, "hidden", "Before its departure time, {leaves}."),
    "broken early": State("Not yet due", GREY, "hidden", "It departs at {leaves}, and is broken down for {down} more."),
    "arrived": State("Arrived", GREY, "hidden"),
}
DIRECT_STATES = STATES | {
    "blocked": State("Waiting", AMBER, "wagon", "{other} is in the way.", trouble=True),
    "giving way": State("Deadlocked", BLACK, "wagon", "It can never move again: {other} is in the way.", trouble=True),
    "braking": State("Halted", BROWN, "wagon", "It has been told to stop, or lost its next cell to another train."),
    "no path": State("Not let in", SLATE, "crate", "Ready, but it has had no way in yet.", trouble=True),
}
"""Under Flatland's own actions, the same four slots have other causes."""
CLOSURE_STATES = [
    State("Open", GREY, "hidden"),
    State("Closed track", RED, "crate", "No train enters or leaves it before {reopens}.", trouble=True),
]
TRACK, PLATFORM, BRIDGE, TRAIN = Size(0.12, 1), Size(0.85, 4), Size(0.45, 0), Size(0.55, 5)
CORRIDOR = 3.6
"""Wide enough to take in the other platforms of a station, in cells."""


class RailViewer(Viewer):
    """Way `2 * node + exit` leads through a node's cell to one of its two exits."""

    simulator: RailBatch[Any]

    def reset(self) -> Rows:
        return self.simulator.step(np.zeros(0, np.int64), most_steps=0)

    def step(self, actions: np.ndarray) -> Rows:
        return self.simulator.step(actions, most_steps=1)

    def time(self) -> float:
        return int(self.simulator.scenes[0].railway.episode[0]["step"])

    def chart(self) -> Chart:
        scenario = self.simulator.scenarios[0]
        network, (landmarks, station_of_stop) = scenario.network, self._stations
        ways = _ways(network)
        # Each piece of track is passed in both directions, and drawn once.
        shapes = np.column_stack([ways[:, 1], abs(ways[:, 2] - ways[:, 0]), _centres(network).repeat(2, axis=0)])
        pieces = np.unique(shapes[: len(shapes) - 2 * len(network.off_track)], axis=0, return_index=True)[1]
        cells = [(row, column) for row, column, _ in network.places[pieces // 2].tolist()]
        platforms = {cell for station in network.stations for cell in station.platforms}
        platforms |= {(row, column) for row, column, _ in network.places[scenario.platforms].tolist()}
        on_top = network.places[pieces // 2, 2] % 2 == EAST
        bridges = pieces[on_top & [cell in network.level_free for cell in cells]].tolist()
        strokes = [
            Stroke(pieces[[cell in platforms for cell in cells]].tolist(), PALE, PLATFORM, "Platform"),
            Stroke(pieces.tolist(), GREY, TRACK),
            Stroke(bridges, PAPER, BRIDGE),
            Stroke(bridges, GREY, TRACK),
        ]
        places = [landmarks[station] for station in station_of_stop]
        goals = [
            Goal(at.x, at.y, due) for at, due in zip(places, scenario.stops["latest_arrival"].tolist(), strict=True)
        ]
        trains = Layer(
            names=[*map(scenario.train_name, range(scenario.agent_count))],
            states=list((DIRECT_STATES if self.simulator.options.control == "flatland" else STATES).values()),
            size=TRAIN,
            facts=_facts([landmark.name for landmark in landmarks]),
            goals=[goals[origin + 1 : target + 1] for origin, target in scenario.trains[["origin", "target"]].tolist()],
        )
        names = [f"Cell {row}, {column}" for row, column, _ in network.places[self._closable].tolist()]
        closures = [Layer(names, CLOSURE_STATES, TRAIN, {"reopens": Fact("", "time")})] if names else []
        return Chart(list(ways), strokes, [*closures, trains], "step", landmarks, CORRIDOR)

    def frame(self) -> Frame:
        scene, now, station_of_stop = self.simulator.scenes[0], self.time(), self._stations[1]
        trains, journeys, nodes = scene.railway.trains, scene.journeys, scene.railway.nodes
        on_map, arrived = trains["node"] != NOWHERE, trains["state"] == flatland.DONE
        intent = _driven(scene) if isinstance(scene, DirectScene) else _planned(scene)
        node = np.where(on_map, trains["node"], np.where(arrived, trains["wanted"], trains["start"]))
        halts = on_map & (intent.halt_until != NONE)
        origin = trains["origin"]
        stop = np.where(on_map, origin + intent.stop, np.where(arrived, trains["target"], origin + 1))
        due = scene.railway.stops["latest_arrival"][stop]
        other = np.where(on_map, journeys["waits_for"], scene.railway.holder[nodes["resource"][node]])
        reopens = np.where(scene.railway.reopens > now, scene.railway.reopens, NONE)
        closed = on_map & ((reopens[node] != NONE) | (reopens.take(intent.beyond, mode="clip") != NONE))
        state = _states(scene, other, intent.is_blocked & on_map[other], halts, now > due, closed)
        until = reopens[self._closable]
        closures = {"state": (until != NONE) * 1, "way": 2 * self._closable, "along": 0.5, "reopens": until}
        within = (trains["distance"] + trains["top_speed"] / 2) / trains["speed_unit"]
        return [
            *([closures] if len(until) else []),
            {
                "state": state,
                "way": 2 * node + (on_map & (nodes["exits"][node, 1] == intent.beyond)),
                "along": np.where(on_map, np.minimum(within, 0.8), 0.5),
                "origin": station_of_stop[origin],
                "target": station_of_stop[trains["target"]],
                "stop": np.where(arrived, NONE, station_of_stop[stop]),
                "due": np.where(arrived, NONE, np.maximum(due, 0)),
                "leaves": np.maximum(np.where(halts, intent.halt_until, np.where(on_map, 0, trains["departure"])), 0),
                "speed": trains["top_speed"] / trains["speed_unit"],
                "penalty": np.where(arrived | scene.railway.episode[0]["over"], -trains["penalties"].sum(axis=1), NONE),
                "other": np.where(_WAITS_FOR_A_TRAIN[state], other, NONE),
                "down": trains["down"],
                "asked": np.where(on_map | arrived, NONE, journeys["last_row"]),
            },
        ]

    @cached_property
    def _closable(self) -> np.ndarray:
        """A node in each cell that is ever closed."""
        scenario = self.simulator.scenarios[0]
        cells = sorted({cell for closure in scenario.closures for cell in closure.cells})
        return np.array([scenario.network.nodes_in(cell)[0] for cell in cells], int)

    @cached_property
    def _stations(self) -> tuple[list[Landmark], np.ndarray]:
        """The map's stations and then any other places at which trains call, and which of them each stop is."""
        scenario = self.simulator.scenarios[0]
        stations = [station.platforms for station in scenario.network.stations]
        station_at: dict[Cell, int] = {cell: index for index, cells in enumerate(stations) for cell in cells}
        station_of_stop: list[int] = []
        for first, end in scenario.stops[["first_platform", "end_platform"]].tolist():
            places = scenario.network.places[scenario.platforms[first:end]].tolist()
            cells = tuple((row, column) for row, column, _ in places)
            near = (station_at[cell] for own in cells for cell in _around(own) if cell in station_at)
            # A stop without a platform on the track cannot be served, and counts as the one before it.
            station = next(near, len(stations)) if cells else station_of_stop[-1]
            if station == len(stations):
                stations.append(cells)
            station_at.update({cell: station for cell in cells if cell not in station_at})
            station_of_stop.append(station)
        names = {index: station.name for index, station in enumerate(scenario.network.stations)}
        landmarks = [
            _landmark(names.get(index) or f"Station {index}", scenario.network, cells)
            for index, cells in enumerate(stations)
        ]
        return landmarks, np.array(station_of_stop)


class Intent(NamedTuple):
    """By train. What it holds for those off the map is not used."""

    beyond: np.ndarray
    stop: np.ndarray
    halt_until: np.ndarray
    is_blocked: np.ndarray
    """Of a train that waits for another: whether that one just has to move on."""


def _planned(scene: Scene) -> Intent:
    here, beyond = scene.visits.take(scene.journeys["at"]), scene.visits.take(scene.journeys["at"] - 1)
    others_block = scene.railway.nodes["block"][scene.railway.trains["node"][scene.journeys["waits_for"]]]
    return Intent(beyond["node"], here["stop"], here["halt_until"], others_block == beyond["block"])


def _driven(scene: DirectScene) -> Intent:
    journeys = scene.journeys
    leaves = np.maximum(scene.railway.stops["earliest_departure"][journeys["calling"]], 0)
    halt_until = np.where(journeys["calling"] == NONE, NONE, leaves)
    return Intent(journeys["beyond"], journeys["stop"], halt_until, ~journeys["deadlocked"])


_WAITS_FOR_A_TRAIN = np.array(["{other}" in state.why for state in STATES.values()])


def _states(
    scene: Scene | DirectScene,
    other: np.ndarray,
    in_the_way: np.ndarray,
    halts: np.ndarray,
    late: np.ndarray,
    closed: np.ndarray,
) -> np.ndarray:
    state, journeys = scene.railway.trains["state"], scene.journeys
    departure, now = scene.railway.trains["departure"], scene.railway.episode[0]["step"]
    stands, ready = state == flatland.STOPPED, state == flatland.READY
    conditions = {
        "arrived": state == flatland.DONE,
        "early": state == flatland.WAITING,
        "broken": state == flatland.BROKEN,
        "broken early": (state == flatland.BROKEN_OFF_MAP) & (now < departure),
        "broken off": state == flatland.BROKEN_OFF_MAP,
        "ready": ready & (now <= np.maximum(departure, 1)),
        "offered": ready & journeys["asked"] & (journeys["last_row"] == now),
        "occupied": ready & (other != NONE),
        "held": ready & journeys["asked"],
        "no path": ready,
        "closure": stands & closed,
        "blocked": stands & (other != NONE) & in_the_way,
        "giving way": stands & (other != NONE),
        "dwelling": stands & halts,
        "braking": stands,
        "late": late,
        "running": True,
    }
    return first_state(STATES, conditions)


def _facts(stations: list[str]) -> dict[str, Fact]:
    return {
        "origin": Fact("From", "word", words=stations),
        "target": Fact("To", "word", words=stations),
        "stop": Fact("Next stop", "word", words=stations),
        "due": Fact("Due there by", "time"),
        "speed": Fact("Top speed, cells a step", decimals=2),
        "penalty": Fact("Penalty", decimals=1),
        "leaves": Fact("", "time"),
        "other": Fact("", "peer"),
        "down": Fact("", "span"),
        "asked": Fact("", "time"),
    }


def _landmark(name: str, network: Network, platforms: tuple[Cell, ...]) -> Landmark:
    """The name goes beside the tracks."""
    (y, x), (height, width) = np.mean(platforms, axis=0) + 0.5, np.ptp(platforms, axis=0) + 1
    if network.node(platforms[0], NORTH) != NOWHERE:
        return Landmark(name, x, y, right=width / 2)
    return Landmark(name, x, y, up=height / 2 - 0.5)


def _around(cell: Cell) -> list[Cell]:
    """The cell, then those that could be other platforms of the same station."""
    return [(cell[0] + far * down, cell[1] + far * right) for far in range(3) for down, right in OFFSETS.tolist()]


def _centres(network: Network) -> np.ndarray:
    return network.places[:, 1::-1] + 0.5


def _ways(network: Network) -> np.ndarray:
    """Three points each: where it enters the cell, its middle, and where it leaves. Curves are cut short."""
    heading, exits = network.nodes["heading"], network.nodes["exits"]
    exits = np.where(exits == NOWHERE, exits[:, :1], exits)
    leaving = np.where(exits == NOWHERE, heading[:, None], heading[exits])
    centre, half = _centres(network)[:, None], OFFSETS[:, ::-1] / 2
    start, end = np.broadcast_arrays(centre - half[heading][:, None], centre + half[leaving])
    middle = np.where((start == end).all(axis=2, keepdims=True), centre, (start + end) / 2)
    return np.stack([start, middle, end], axis=2).reshape(-1, 3, 2)
