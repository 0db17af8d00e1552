"""Stations from the competition's stations.pkl, or inferred from where trains stop."""

from collections.abc import Iterable
from typing import Any

from wayside_envs.errors import InputError
from wayside_envs.rail.files.values import cell, items, scene_names, shown
from wayside_envs.rail.network import Cell, Network, Station
from wayside_envs.rail.scenario import Train


def listed_stations(content: dict[str, Any]) -> list[Station]:
    entries = items(content["train_stations"], "train_stations")
    if not entries:
        raise InputError("train_stations is empty")
    scenes = items(content.get("scenes_with_station", [None] * len(entries)), "scenes_with_station", len(entries))
    stations = []
    for index, (entry, names) in enumerate(zip(entries, scenes, strict=True)):
        what = f"a platform of station {index}"
        platforms = (cell(items(platform, what, 2)[0], what) for platform in items(entry, f"station {index}"))
        stations.append(Station(tuple(platforms), scene_names(names)))
    return stations


def inferred_stations(network: Network, trains: Iterable[Train]) -> list[Station]:
    """Platforms make one station if they are alternatives for some stop, or lie in neighbouring cells."""
    cells = [(row, column) for row, column, _ in network.places.tolist()]
    linked: dict[Cell, set[Cell]] = {}
    for stop in (stop for train in trains for stop in train.stops):
        for node in stop.platforms:
            first, platform = cells[stop.platforms[0]], cells[node]
            linked.setdefault(first, set()).add(platform)
            linked.setdefault(platform, set()).add(first)
    stations = []
    for start in sorted(linked):
        platforms, reached = [], [start]
        while reached:
            if (platform := reached.pop()) in linked:
                platforms.append(platform)
                row, column = platform
                reached += [*linked.pop(platform), (row - 1, column), (row + 1, column)]
                reached += [(row, column - 1), (row, column + 1)]
        if platforms:
            stations.append(Station(tuple(sorted(platforms))))
    return stations


def check_on_track(stations: Iterable[Station], network: Network) -> None:
    for index, station in enumerate(stations):
        name = shown(station.name) if station.name else index
        if not station.platforms:
            raise InputError(f"station {name} has no platform")
        for platform in station.platforms:
            if not network.nodes_in(platform):
                raise InputError(f"station {name} has a platform at {platform}, where the map has no track")
