"""A timetable by station name, from CSV or a workbook; and an episode's planned and actual times, to CSV."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from difflib import get_close_matches
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wayside_envs.archives import reading
from wayside_envs.errors import InputError
from wayside_envs.rail.distances import UNREACHABLE
from wayside_envs.rail.files.reading import read_map
from wayside_envs.rail.files.stations import check_on_track
from wayside_envs.rail.files.values import inside, shown, speed
from wayside_envs.rail.network import Cell, Network, Station
from wayside_envs.rail.scenario import MAX_STEPS, Labels, Scenario, Stop, Train
from wayside_envs.rail.state import DONE, Railway
from wayside_envs.spreadsheet import WORKBOOKS, read_columns, write_csv

TIMETABLES = ".csv", *WORKBOOKS
MAX_BYTES = 32 << 20
DAY = 24 * 60
LEAD = 2
"""The step of the first departure in a timetable with clock times. No train enters Flatland's map before it."""
TIMES_HEADER = ("train", "station", "planned_arrival", "arrival", "planned_departure", "departure", "status")


class Call(NamedTuple):
    row: str
    station: str
    nodes: tuple[int, ...]
    arrival: int
    departure: int


def read_timetable(path: Path) -> Scenario:
    """The map is `map.json` or `map.pkl` beside it, and the stations' names are in `stations.csv`, if that is there."""
    rows = _rows(path, "train", "station", "arrival", "departure", optional=("speed",))
    network = _network_beside(path)
    stations = {_folded(network.station_name(number)): number for number in range(len(network.stations))}
    with inside(path):
        has_clock = any(":" in cells["arrival"] + cells["departure"] for _, cells in rows)
        calls: dict[str, list[Call]] = {}
        speeds: dict[str, Fraction] = {}
        for row, cells in rows:
            with inside(row):
                if not (name := cells["train"] or next(reversed(calls), "")):
                    raise InputError("names no train")
                own = calls.setdefault(name, [])
                times = _times(cells, has_clock, own[-1].departure if own else 0)
                own.append(Call(row, *_station(cells["station"], network, stations), *times))
                if cells.get("speed") and speeds.setdefault(name, _speed(cells["speed"])) != _speed(cells["speed"]):
                    raise InputError(f"train {shown(name)} has another speed in an earlier row")
        if not calls:
            raise InputError("has no trains")
        zero = min(own[0].departure for own in calls.values()) - LEAD if has_clock else 0
        trains = [Train(_stops(name, own, network, zero), speeds.get(name, Fraction(1))) for name, own in calls.items()]
        steps = 2 * max(train.stops[-1].latest_arrival + _running_time(train, network) for train in trains)
        scenario = Scenario.build(path.stem, network, trains, min(steps, MAX_STEPS))
    return replace(scenario, labels=Labels(tuple(calls), zero if has_clock else None))


def write_times(scenario: Scenario, railway: Railway, path: Path) -> None:
    """A row for each train and stop."""
    network, zero = scenario.network, scenario.labels.clock
    names = {cell: network.station_name(n) for n, station in enumerate(network.stations) for cell in station.platforms}

    def place(nodes: np.ndarray) -> str:
        cells = [(row, column) for row, column, _ in network.places[nodes].tolist()]
        return next((names[cell] for cell in cells if cell in names), f"Cell {cells[0]}" if cells else "")

    def time(step: int | None) -> int | str | None:
        return step if step is None or zero is None else "{:02}:{:02}".format(*divmod(step + zero, 60))

    rows = (
        [scenario.train_name(index), place(nodes), *map(time, times), status]
        for index in range(scenario.agent_count)
        for nodes, times, status in _calls_made(railway, index)
    )
    write_csv(path, [TIMES_HEADER, *rows])


def _calls_made(railway: Railway, index: int) -> Iterator[tuple[np.ndarray, list[int | None], str]]:
    """Of each stop, the visit that the score counts. Step 0 stands for a time that never came or is not known."""
    train = railway.trains[index]
    has_run = train["state"] == DONE or train["node"] >= 0
    for number in range(train["origin"], train["target"] + 1):
        due, leaves, first, end = railway.stops[number].tolist()
        platforms = railway.platforms[first:end]
        served = platforms[platforms["halted"] & platforms["visited"]]
        if number == train["origin"]:
            times, status = [None, None, leaves, int(train["departed"]) or None], "departed"
        elif number == train["target"]:
            arrival = max(int(train["entered"]), 0) if train["state"] == DONE else 0
            times, status = [due, arrival or None, None, None], "arrived" if train["state"] == DONE else "not arrived"
        elif len(served):
            best = served[np.argmax(served["late"] + served["early"])]
            times, status = [due, int(best["entered"]), leaves, int(best["left"]) or None], "served"
        else:
            times, status = [due, None, leaves, None], "not served"
        yield platforms["node"], times, status if has_run else "cancelled"


def _rows(path: Path, *required: str, optional: tuple[str, ...] = ()) -> list[tuple[str, dict[str, str]]]:
    with reading(path):
        if path.stat().st_size > MAX_BYTES or not path.is_file():
            raise InputError(f"must be a file of at most {MAX_BYTES >> 20} MiB")
        return read_columns(path.read_bytes(), path.suffix.lower() in WORKBOOKS, required, optional)


def _folded(text: str) -> str:
    return " ".join(text.split()).casefold()


def _network_beside(timetable: Path) -> Network:
    maps = [path for path in map(timetable.with_name, ("map.json", "map.pkl")) if path.exists()]
    if len(maps) != 1:
        with inside(timetable):
            raise InputError("a timetable needs its map beside it, as either map.json or map.pkl")
    if not (listed := timetable.with_name("stations.csv")).exists():
        return read_map(maps[0])
    named: dict[str, tuple[str, list[Cell]]] = {}
    bare = read_map(maps[0], needs_stations=False)
    for row, cells in _rows(listed, "station", "row", "column"):
        with inside(listed), inside(row):
            if not (cells["station"] and re.fullmatch(r"\d{1,9} \d{1,9}", f"{cells['row']} {cells['column']}")):
                raise InputError("needs a station's name, and a platform's row and column as whole numbers")
            cell = int(cells["row"]), int(cells["column"])
            check_on_track([Station((cell,), name=cells["station"])], bare)
            named.setdefault(_folded(cells["station"]), (cells["station"], []))[1].append(cell)
    return Network(bare.grid, bare.level_free, [Station(tuple(cells), name=name) for name, cells in named.values()])


def _station(name: str, network: Network, stations: Mapping[str, int]) -> tuple[str, tuple[int, ...]]:
    if (number := stations.get(_folded(name))) is None:
        close = [network.station_name(stations[key]) for key in get_close_matches(_folded(name)[:200], stations, 1)]
        hint = f"did you mean {shown(close[0])}?" if close else "stations.csv beside the map gives their names"
        raise InputError(f"the map has no station {shown(name)}; {hint}")
    cells = dict.fromkeys(network.stations[number].platforms)
    return network.station_name(number), tuple(node for cell in cells for node in network.nodes_in(cell))


def _times(cells: Mapping[str, str], has_clock: bool, since: int) -> tuple[int, int]:
    """Arrival and departure, of which one stands for both. A clock that goes back over 12 hours has passed midnight."""
    times = [since]
    for text in (cells["arrival"] or cells["departure"], cells["departure"] or cells["arrival"]):
        found = re.fullmatch(r"(\d{1,3}):([0-5]\d)(?::00)?" if has_clock else r"()(\d{1,6})(?:[.,]0+)?", text)
        if not found:
            expected = "a time such as 08:05, like the other rows" if has_clock else "a step, or a time such as 08:05"
            raise InputError(f"the arrival or departure is {shown(text or None)}; it must be {expected}")
        time = 60 * int(found[1] or 0) + int(found[2])
        while has_clock and time < times[-1] - DAY // 2:
            time += DAY
        if time < times[-1]:
            raise InputError(f"{shown(text)} is before the train's previous time; list its stops in order")
        times.append(time)
    return times[1], times[2]


def _speed(text: str) -> Fraction:
    if re.fullmatch(r"\d{1,4}/[1-9]\d{0,3}|\d?[.,]?\d{1,20}", text):
        value = Fraction(text) if "/" in text else speed(float(text.replace(",", ".")), "the speed")
        if Fraction(1, 100) <= value <= 1:
            return value
    raise InputError(f"the speed is {shown(text)}; it must be from 0.01 to 1 cells a step, such as 0.5 or 1/3")


def _stops(name: str, calls: list[Call], network: Network, zero: int) -> tuple[Stop, ...]:
    """From the platform with the shortest trip. A train ends on touching its target, so that is no earlier platform."""
    if len(calls) < 2:
        raise InputError(f"{calls[0].row}: train {shown(name)} has only one stop")
    earlier = {node for call in calls[1:-1] for node in call.nodes}
    starts = _shortest_first(name, calls, network)
    cell_of = {node: tuple(network.places[node, :2]) for node in (starts[0], *calls[-1].nodes)}
    targets = tuple(node for node in calls[-1].nodes if cell_of[node] != cell_of[starts[0]] and node not in earlier)
    if not targets:
        raise InputError(
            f"{calls[-1].row}: train {shown(name)} would end on first touching {shown(calls[-1].station)}, where it "
            "has been before; split it in two trains, or for a ring give that station a second platform"
        )
    _shortest_first(
        name, [calls[0]._replace(nodes=starts[:1]), *calls[1:-1], calls[-1]._replace(nodes=targets)], network
    )
    between = (Stop(call.nodes, call.arrival - zero, call.departure - zero) for call in calls[1:-1])
    return Stop(starts[:1], 0, calls[0].departure - zero), *between, Stop(targets, calls[-1].arrival - zero)


def _shortest_first(name: str, calls: list[Call], network: Network) -> tuple[int, ...]:
    """The origin's platforms, by the length of the whole trip from each."""
    to_go = np.zeros(len(calls[-1].nodes), np.int64)
    for here, there in reversed([*pairwise(calls)]):
        to_go = (_cells_between(here.nodes, there.nodes, network) + to_go[:, None]).min(axis=0)
        if to_go.min() >= UNREACHABLE:
            way = f"from {shown(here.station)} by {shown(there.station)} to its target"
            raise InputError(f"{there.row}: the track does not take train {shown(name)} {way}")
    return tuple(calls[0].nodes[place] for place in to_go.argsort(kind="stable"))


def _cells_between(starts: tuple[int, ...], goals: tuple[int, ...], network: Network) -> np.ndarray:
    rows = network.distances.rows(np.array(goals))
    return network.distances.cells[np.ix_(rows, np.array(starts))]


def _running_time(train: Train, network: Network) -> int:
    legs = (_cells_between(here.platforms, there.platforms, network).min() for here, there in pairwise(train.stops))
    return int(sum(map(int, legs)) / train.top_speed)
