"""Timetables in two styles, periodic and one-off, packed straight into a scenario's arrays."""

import math
from typing import NamedTuple

import numpy as np

from wayside_envs.rail.generators.lines import route_lines, scattered_lines
from wayside_envs.rail.generators.platforms import Platforms
from wayside_envs.rail.scenario import STOP, TRAIN

DWELL = 2
STATIONS_PER_ROUTE = 2
LONGEST_SERVICE = 20_000
"""More routes are opened if the last train would otherwise leave after this step."""

# The margins of Flatland's timetable_generator.
MEAN_TIME_SLACK, LIMIT_FACTOR, END_BUFFER = 0.2, 0.2, 0.05


class Demand(NamedTuple):
    trains: int
    line_lengths: tuple[int, int]
    speeds: np.ndarray
    """A row of numerator and denominator for each speed class."""
    travel_factor: float


class Timetable(NamedTuple):
    """The fields of `Scenario` that have these names."""

    trains: np.ndarray
    stops: np.ndarray
    platforms: np.ndarray
    max_steps: int


def periodic_timetable(table: Platforms, demand: Demand, period: int, rng: np.random.Generator) -> Timetable:
    """Lines along routes, in both directions, each run every `period` steps."""
    wanted = max(table.station_count / STATIONS_PER_ROUTE, demand.trains * period / (2 * LONGEST_SERVICE))
    routes = math.ceil(min(wanted, demand.trains / 2))
    lines = route_lines(table, _line_lengths(table, demand, routes, rng), int(rng.integers(2**32)))
    speeds = demand.speeds[rng.integers(len(demand.speeds), size=routes).repeat(2)]
    departures = (_round_up(demand.travel_factor * _running_times(table, lines, speeds)) + DWELL).cumsum(axis=1)
    departures += rng.integers(period, size=(len(lines), 1)) - DWELL

    run, line = np.divmod(np.arange(demand.trains), len(lines))
    departures = departures[line] + period * run[:, None]
    trains, stops, platforms = _pack(table, lines[line], speeds[line], departures - DWELL, departures, True)
    return Timetable(trains, stops, platforms, 2 * int(stops["latest_arrival"].max()))


def one_off_timetable(table: Platforms, demand: Demand, rng: np.random.Generator) -> Timetable:
    """A line for each train, with a random departure and all of its slack open at every stop."""
    lines = scattered_lines(table, _line_lengths(table, demand, demand.trains, rng), int(rng.integers(2**32)))
    speeds = demand.speeds[rng.integers(len(demand.speeds), size=demand.trains)]
    elapsed = _round_up(_running_times(table, lines, speeds)).cumsum(axis=1)
    shortest = elapsed[:, -1]
    slack = MEAN_TIME_SLACK * shortest.sum() / demand.trains
    allowed = _round_up(demand.travel_factor * shortest + slack)
    limit = math.ceil((demand.travel_factor + LIMIT_FACTOR) * shortest.max() + slack)
    window = np.maximum(limit - int(END_BUFFER * limit) - allowed, 1)

    departures = (rng.random(demand.trains) * window).astype(int)[:, None] + elapsed
    arrivals = departures + (allowed - shortest)[:, None]
    return Timetable(*_pack(table, lines, speeds, arrivals, departures, False), limit)


def _line_lengths(table: Platforms, demand: Demand, count: int, rng: np.random.Generator) -> np.ndarray:
    least, most = demand.line_lengths
    return rng.integers(least, min(most, table.station_count) + 1, size=count)


def _running_times(table: Platforms, lines: np.ndarray, speeds: np.ndarray) -> np.ndarray:
    """Steps to each stop from the one before. Like Flatland, this counts the cells at both ends."""
    cells = np.zeros(lines.shape)
    cells[:, 1:] = (table.distance[lines[:, :-1], lines[:, 1:]] + 1) * (lines[:, 1:] >= 0)
    return cells * speeds[:, 1:] / speeds[:, :1]


def _round_up(times: np.ndarray) -> np.ndarray:
    """The ceiling, but 1.1 times 50 is 55."""
    return np.ceil(times - 1e-9).astype(int)


def _pack(
    table: Platforms,
    lines: np.ndarray,
    speeds: np.ndarray,
    arrivals: np.ndarray,
    departures: np.ndarray,
    any_platform: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    used = lines >= 0
    calls, lengths = lines[used], used.sum(axis=1)
    targets = lengths.cumsum() - 1
    origins = targets - lengths + 1
    trains = np.zeros(len(lines), TRAIN)
    trains["top_speed"] = trains["first_speed"] = speeds[:, 0]
    trains["speed_unit"], trains["origin"], trains["target"] = speeds[:, 1], origins, targets

    spans = calls[:, None] + np.arange(2)
    if any_platform:
        spans, own = table.same_way[calls], spans
        spans[origins] = own[origins]
    spans[targets] = table.same_cell[calls[targets]]
    counts = spans[:, 1] - spans[:, 0]
    ends = counts.cumsum()
    stops = np.zeros(len(calls), STOP)
    stops["latest_arrival"], stops["earliest_departure"] = arrivals[used], departures[used]
    stops["latest_arrival"][origins] = stops["earliest_departure"][targets] = 0
    stops["first_platform"], stops["end_platform"] = ends - counts, ends
    return trains, stops, table.nodes[np.arange(ends[-1]) + (spans[:, 1] - ends).repeat(counts)]
