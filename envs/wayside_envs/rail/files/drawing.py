"""The JSON that Flatland's drawing tool exports."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from wayside_envs.errors import InputError
from wayside_envs.rail.files import effects, values
from wayside_envs.rail.files.values import cell, inside, items, mapping, scene_names, whole, wrong
from wayside_envs.rail.network import Cell, Network, Position, Station
from wayside_envs.rail.scenario import Malfunctions, Scenario, Stop, Train

_COLUMNS = {
    "flatlandLine": ("agent_positions", "agent_directions", "agent_targets", "agent_speeds"),
    "flatlandTimetable": ("latest_arrivals", "earliest_departures"),
}
"""The lists that have an entry for each train."""
_SECTIONS = {"grid", "overpasses", "stations", "timetables", "malfunctions", "closures", *_COLUMNS}
_FOR_THE_TOOL = {"gridDimensions", "nextStationId", "lines", "schedules", "trainCategories", "trainClasses"}
"""The tool works `flatlandLine` and `flatlandTimetable` out from these."""
_RATE = ("malfunction_interval", "malfunction_duration_min", "malfunction_duration_max")


class Drawing:
    def __init__(self, content: dict[str, Any]) -> None:
        self.content = content

    def track(self) -> tuple[np.ndarray, frozenset[Cell]]:
        """The grid and its level-free crossings."""
        return values.grid(self.content.get("grid")), values.cells(self.content.get("overpasses", []), "overpasses")

    def scenario(self, name: str, network: Network) -> Scenario:
        network = network.with_origins(self._origins())
        if not (trains := self.trains(network)):
            raise InputError("the drawing has no trains (flatlandLine), so it can only serve as a map")
        steps = whole(self.content["flatlandTimetable"].get("max_episode_steps"), "max_episode_steps")
        for section in self.unknown_sections():
            if "malfunction" in section.lower():
                raise InputError(f"the section {values.shown(section)} is not modelled; only 'malfunctions' is")
        with inside("malfunctions"):
            malfunctions = self._malfunctions(len(trains))
        return Scenario.build(name, network, trains, steps, malfunctions, closures=effects.closures(self.content))

    def unknown_sections(self) -> list[str]:
        return [section for section in self.content if section not in _SECTIONS | _FOR_THE_TOOL]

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
        trains = []
        for index, row in enumerate(self._rows()):
            with inside(f"train {index}"):
                trains.append(_train(network, row))
        return trains

    def _origins(self) -> Iterator[Position]:
        for index, row in enumerate(self._rows()):
            with inside(f"train {index}"):
                yield _origin(row)

    def _rows(self) -> list[dict[str, Any]]:
        if self.content.get("flatlandLine") is None:
            return []
        columns = {
            key: items(mapping(self.content.get(section), section).get(key), f"{section}.{key}")
            for section, keys in _COLUMNS.items()
            for key in keys
        }
        for key, column in columns.items():
            items(column, key, len(columns["agent_positions"]))
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def _malfunctions(self, train_count: int) -> list[Malfunctions]:
        """In the order in which Flatland's scenario generator has them strike."""
        if self.content.get("malfunctions") is None:
            return []
        section = mapping(self.content["malfunctions"], "the section")
        effects.refuse_others(section, "departure", "scheduled", "breakdown")
        listed = () if section.get("scheduled") is None else items(section["scheduled"], "scheduled")
        scheduled = [self._scheduled(mapping(entry, "a scheduled breakdown"), train_count) for entry in listed]
        return [*_at_random(section, "departure"), *scheduled, *_at_random(section, "breakdown")]

    def _scheduled(self, entry: dict[str, Any], train_count: int) -> Malfunctions:
        """It names its train by number, or by the name of the timetable that has the same place in its list."""
        effects.refuse_others(entry, "handle", "train", "step", "duration")
        if ("handle" in entry) == ("train" in entry):
            raise InputError("a scheduled breakdown needs either a train or a handle")
        if "handle" in entry:
            train = whole(entry["handle"], "a handle")
        else:
            timetables = items(self.content.get("timetables"), "timetables", train_count)
            names = [mapping(timetable, "a timetable").get("name") for timetable in timetables]
            if names.count(entry["train"]) != 1:
                raise wrong("a scheduled breakdown's train", entry["train"], "the name of exactly one timetable")
            train = names.index(entry["train"])
        step, duration = (whole(entry.get(key), f"a scheduled breakdown's {key}") for key in ("step", "duration"))
        return Malfunctions.scheduled(train, step, duration)


def _at_random(section: dict[str, Any], kind: str) -> list[Malfunctions]:
    if section.get(kind) is None:
        return []
    settings = mapping(section[kind], kind)
    effects.refuse_others(settings, *_RATE)
    what = f"{kind}.malfunction_interval"
    if (interval := values.number(settings.get("malfunction_interval"), what)) <= 0:
        raise wrong(what, interval, "above 0")
    shortest, longest = (whole(settings.get(key), f"{kind}.{key}") for key in _RATE[1:])
    return [Malfunctions(float(1 / interval), shortest, longest, at_stops=kind == "departure")]


def _origin(row: dict[str, Any]) -> Position:
    firsts = []
    for key in ("agent_positions", "agent_directions"):
        if not (stops := items(row[key], key)):
            raise wrong(key, stops, "a list with an entry for each stop before the target")
        firsts.append(items(stops[0], f"the origin in {key}", 1)[0])
    return cell(firsts[0], "the origin"), whole(firsts[1], "the heading")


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
    arrivals = items(row["latest_arrivals"], "latest_arrivals", len(groups) + 1)
    departures = items(row["earliest_departures"], "earliest_departures", len(groups) + 1)
    stops = (
        values.origin(network, _origin(row), whole(departures[0], "the departure")),
        *values.intermediate_stops(network, groups[1:], arrivals, departures),
        Stop(tuple(network.nodes_in(target)), whole(arrivals[-1], "the arrival at the target")),
    )
    return Train(stops, values.speed(row["agent_speeds"], "the speed"))
