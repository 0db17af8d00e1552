"""The JSON that Flatland's drawing tool exports."""

from typing import Any

import numpy as np

from wayside_envs.errors import InputError
from wayside_envs.rail.files import values
from wayside_envs.rail.files.values import cell, inside, items, mapping, scene_names, whole, wrong
from wayside_envs.rail.network import Cell, Network, Station
from wayside_envs.rail.scenario import Scenario, Stop, Train

_COLUMNS = {
    "flatlandLine": ("agent_positions", "agent_directions", "agent_targets", "agent_speeds"),
    "flatlandTimetable": ("latest_arrivals", "earliest_departures"),
}
"""The lists that have an entry for each train."""


class Drawing:
    def __init__(self, content: dict[str, Any]) -> None:
        self.content = content

    def track(self) -> tuple[np.ndarray, frozenset[Cell]]:
        """The grid and its level-free crossings."""
        return values.grid(self.content.get("grid")), values.cells(self.content.get("overpasses", []), "overpasses")

    def scenario(self, name: str, network: Network) -> Scenario:
        if not (trains := self.trains(network)):
            raise InputError("the drawing has no trains (flatlandLine), so it can only serve as a map")
        steps = whole(self.content["flatlandTimetable"].get("max_episode_steps"), "max_episode_steps")
        return Scenario.build(name, network, trains, steps)

    def stations(self) -> list[Station]:
        """A station belongs to the scenes of all timetables that call at it."""
        platforms: dict[int, list[Cell]] = {}
        for entry in items(self.content.get("stations", []), "stations"):
            platform = mapping(entry, "a station")
            position = cell([platform.get("r"), platform.get("c")], "a station")
            platforms.setdefault(whole(platform.get("id"), "a station's id"), []).append(position)
        scenes: dict[int, set[str]] = {station: set() for station in platforms}
        for entry in items(self.content.get("timetables", []), "timetables"):
            timetable = mapping(entry, "a timetable")
            names = scene_names(timetable.get("scene"))
            for stop in items(timetable.get("stops"), "a timetable's stops"):
                station = whole(mapping(stop, "a timetable's stop").get("stationId"), "a stop's stationId")
                if station not in scenes:
                    raise InputError(f"a timetable calls at station {station}, which the drawing does not have")
                scenes[station] |= names
        return [Station(tuple(cells), frozenset(scenes[station])) for station, cells in platforms.items()]

    def trains(self, network: Network) -> list[Train]:
        if self.content.get("flatlandLine") is None:
            return []
        columns = {
            key: items(mapping(self.content.get(section), section).get(key), f"{section}.{key}")
            for section, keys in _COLUMNS.items()
            for key in keys
        }
        count = len(columns["agent_positions"])
        trains = []
        for key, column in columns.items():
            items(column, key, count)
        for index, row in enumerate(zip(*columns.values(), strict=True)):
            with inside(f"train {index}"):
                trains.append(_train(network, dict(zip(columns, row, strict=True))))
        return trains


def _train(network: Network, row: dict[str, Any]) -> Train:
    positions = items(row["agent_positions"], "agent_positions")
    headings = items(row["agent_directions"], "agent_directions")
    target = cell(row["agent_targets"], "agent_targets")
    if not headings or len(positions) - len(headings) not in (0, 1):
        raise wrong("agent_directions", headings, "a list with an entry for each stop before the target")
    # The target may be repeated at the end of the positions, without a heading.
    if len(positions) > len(headings) and target not in values.cells(positions[-1], "agent_positions"):
        raise InputError("the last entry of agent_positions is not the cell in agent_targets")
    groups = []
    for index, (cells, directions) in enumerate(zip(positions, headings, strict=False)):
        cells = items(cells, f"stop {index} in agent_positions")
        directions = items(directions, f"stop {index} in agent_directions", len(cells))
        groups.append(list(map(values.waypoint, cells, directions)))
    items(groups[0], "the origin in agent_positions", 1)
    arrivals = items(row["latest_arrivals"], "latest_arrivals", len(groups) + 1)
    departures = items(row["earliest_departures"], "earliest_departures", len(groups) + 1)
    stops = (
        Stop(values.nodes(network, groups[0]), earliest_departure=whole(departures[0], "the departure")),
        *values.intermediate_stops(network, groups[1:], arrivals, departures),
        Stop(tuple(network.nodes_in(target)), whole(arrivals[-1], "the arrival at the target")),
    )
    return Train(stops, values.speed(row["agent_speeds"], "the speed"))
