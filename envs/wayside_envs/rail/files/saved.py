"""What Flatland's `RailEnvPersister.save` writes, read as its `load_new` reads it."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from wayside_envs.errors import InputError
from wayside_envs.rail.files import effects, values
from wayside_envs.rail.files.pickles import Instance
from wayside_envs.rail.files.values import Waypoint, cell, inside, items, mapping, whole, wrong
from wayside_envs.rail.network import NOWHERE, Cell, Network, Position, Station
from wayside_envs.rail.scenario import Scenario, Standing, Stop, Train
from wayside_envs.rail.state import BROKEN, DONE, MOVING, STOPPED, WAITING

AGENT_FIELDS = (
    *("initial_position", "initial_direction", "direction", "targets", "moving", "earliest_departure"),
    *("latest_arrival", "handle", "position", "arrival_time", "old_direction", "old_position", "speed_counter"),
    *("action_saver", "state_machine", "malfunction_handler", "waypoints", "waypoints_earliest_departure"),
    *("waypoints_latest_arrival", "target_position", "target_direction"),
)


class SavedEnvironment:
    def __init__(self, content: dict[str, Any]) -> None:
        self.content = content

    def track(self) -> tuple[np.ndarray, frozenset[Cell]]:
        """The grid and its level-free crossings."""
        crossings = self.content.get("level_free_positions")
        listed = items(() if crossings is None else crossings, "level_free_positions")
        if any(isinstance(crossing, list) for crossing in listed):
            raise InputError("level_free_positions holds lists, which Flatland would ignore; they must be tuples")
        return values.grid(self.content.get("grid")), values.cells(listed, "level_free_positions")

    def scenario(self, name: str, network: Network) -> Scenario:
        content = self.content
        step = 0 if content.get("elapsed_steps") is None else whole(content["elapsed_steps"], "elapsed_steps")
        standings = []
        for index, agent in enumerate(self._agents()):
            with inside(f"train {index}"):
                standings.append(_standing(agent, index, network))
        dones = {} if content.get("dones") is None else mapping(content["dones"], "dones")
        if dones.get("__all__") is True or {standing.state for standing in standings} == {DONE}:
            raise InputError("saved after the end of its episode, so there is nothing left to play")
        if not step and set(standings) <= {Standing(WAITING)}:
            standings = []
        if content.get("max_episode_steps") is None:
            raise InputError("an episode with no step limit (max_episode_steps) is not modelled")
        steps = whole(content["max_episode_steps"], "max_episode_steps")
        state = effects.random_state(content.get("np_random_state"), "np_random_state")
        network = network.with_origins(self._origins())
        hazards = effects.malfunctions(content), state, effects.closures(content)
        return Scenario.build(name, network, self.trains(network), steps, *hazards, step, standings)

    def stations(self) -> list[Station]:
        """Those in `stations_links`, which Flatland saves from 4.3 on."""
        if (links := self.content.get("stations_links")) is None:
            return []
        found = []
        for station in mapping(_fields(links, "StationsLinks").get("stations"), "stations_links.stations").values():
            points = items(_fields(station, "Station").get("stopping_points"), "a station's stopping_points")
            cells = (cell(_fields(point, "StoppingPoint").get("node"), "a stopping point") for point in points)
            found.append(Station(tuple(cells)))
        return found

    def trains(self, network: Network) -> list[Train]:
        trains = []
        for index, agent in enumerate(self._agents()):
            with inside(f"train {index}"):
                trains.append(Train(_stops(agent, network), *_speeds(agent)))
        return trains

    def _origins(self) -> Iterator[Position]:
        for index, agent in enumerate(self._agents()):
            with inside(f"train {index}"):
                yield _origin(agent)

    def _agents(self) -> list[dict[str, Any]]:
        if "agents_static" in self.content:
            raise InputError("agents_static, the format of Flatland 2, is not modelled; save it with Flatland 4.3")
        return [_fields(agent, "Agent", *AGENT_FIELDS) for agent in items(self.content.get("agents"), "agents")]


def _fields(value: object, kind: str, *order: str) -> dict[str, Any]:
    """An object's attributes. Named tuples, and classes made by older releases of attrs, save them in order."""
    if not isinstance(value, Instance) or not value.name.endswith(f".{kind}"):
        raise InputError(f"found {values.shown(value)} in place of Flatland's {kind}")
    if isinstance(value.state, dict):
        return value.state
    saved = items(value.args if value.state is None else value.state, f"the state of a {kind}")
    if len(saved) > len(order):
        raise InputError(f"Flatland's {kind} has {len(saved)} fields here; only releases up to 4.3.0 are modelled")
    return dict(zip(order, saved, strict=False))


def _standing(agent: dict[str, Any], index: int, network: Network) -> Standing:
    if whole(agent.get("handle"), "the handle") != index:
        raise InputError("its handle is not its place in the list of trains, which is not modelled")
    counter = _fields(agent.get("speed_counter"), "SpeedCounter")
    handler = _fields(agent.get("malfunction_handler"), "MalfunctionHandler")
    state = whole(_fields(agent.get("state_machine"), "TrainStateMachine").get("_state"), "the state")
    if not WAITING <= state <= DONE:
        raise wrong("the state", state, "one of Flatland's")
    if (agent.get("position") is not None) != (state in (MOVING, STOPPED, BROKEN)):
        raise InputError("its state and its position disagree on whether it is on the map")
    node = NOWHERE
    if agent.get("position") is not None:
        node = network.node(cell(agent["position"], "the position"), whole(agent.get("direction"), "the heading"))
        if node == NOWHERE:
            raise InputError("it is on the map, but not on the track")
    if "counter" in counter:
        distance = whole(counter["counter"], "the speed counter") * _speeds(agent)[1]
    else:
        distance = values.speed(counter.get("distance"), "the distance")
    return Standing(state, node, distance, whole(handler.get("_malfunction_down_counter"), "the malfunction counter"))


def _speeds(agent: dict[str, Any]) -> tuple[Fraction, Fraction]:
    counter = _fields(agent.get("speed_counter"), "SpeedCounter")
    current = values.speed(counter.get("_speed", counter.get("speed")), "the speed")
    return values.speed(counter.get("max_speed", current), "the top speed"), current


def _origin(agent: dict[str, Any]) -> Position:
    if isinstance(agent.get("initial_position"), str):
        raise InputError("graph environments are not modelled")
    return cell(agent.get("initial_position"), "the origin"), whole(agent.get("initial_direction"), "the heading")


def _stops(agent: dict[str, Any], network: Network) -> tuple[Stop, ...]:
    origin = _origin(agent)
    groups: list[list[Waypoint]]
    groups = [[origin], _targets(agent.get("targets"))] if agent.get("waypoints") is None else _waypoints(agent)
    if set(groups[0]) != {origin}:
        raise InputError("its first waypoint is not its origin, which is not modelled")

    departure = whole(agent.get("earliest_departure"), "earliest_departure")
    stops = [values.origin(network, origin, departure)]
    if len(groups) > 2:
        arrivals = items(agent.get("waypoints_latest_arrival"), "waypoints_latest_arrival", len(groups))
        departures = items(agent.get("waypoints_earliest_departure"), "waypoints_earliest_departure", len(groups))
        stops += values.intermediate_stops(network, groups[1:-1], arrivals, departures)
    any_heading = any(heading is None for _, heading in groups[-1])
    target = tuple(network.nodes_in(groups[-1][0][0])) if any_heading else values.nodes(network, groups[-1])
    return (*stops, Stop(target, whole(agent.get("latest_arrival"), "latest_arrival")))


def _waypoints(agent: dict[str, Any]) -> list[list[Waypoint]]:
    groups = items(agent["waypoints"], "waypoints")
    if len(groups) < 2:
        raise wrong("waypoints", groups, "a list of at least 2")
    return [[_saved_waypoint(point) for point in (group if isinstance(group, list) else [group])] for group in groups]


def _saved_waypoint(point: object) -> Waypoint:
    fields = _fields(point, "Waypoint", "position", "direction")
    return values.waypoint(fields.get("position"), fields.get("direction"))


def _targets(targets: object) -> list[Waypoint]:
    """For a train without waypoints: cells with headings, or one bare cell before 4.3."""
    listed = items(targets, "targets")
    if len(listed) == 2 and not isinstance(listed[0], tuple):
        return [values.waypoint(targets, None)]
    places = [values.waypoint(*items(target, "a target", 2)) for target in listed]
    return sorted(places, key=lambda place: place[0])
