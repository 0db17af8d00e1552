"""Lines: the platforms at which a train calls, in order. Each is a row of numbers into `Platforms`, padded with -1."""

import numpy as np

from wayside_envs.compiled import entry, kernel
from wayside_envs.rail.distances import UNREACHABLE
from wayside_envs.rail.generators.platforms import PLATFORM_DETOUR, Platforms

TRIES = 64
"""A line for which this many draws fail gets one stop fewer. Callers check that some line of two stops exists."""


@entry
def scattered_lines(table: Platforms, lengths: np.ndarray, seed: int) -> np.ndarray:
    """Lines through any platforms of different stations, however far apart and whichever way they face."""
    np.random.seed(seed)
    lines = np.full((len(lengths), lengths.max()), -1)
    stations = np.arange(len(table.station_starts) - 1)
    for index, length in enumerate(lengths):
        for attempt in range(1 << 62):
            line = lines[index, : max(2, length - attempt // TRIES)]
            for stop in range(len(line)):
                other = np.random.randint(stop, len(stations))
                stations[stop], stations[other] = stations[other], stations[stop]
                line[stop] = _any_platform(table, stations[stop])
            if _settle(table, line):
                break
            line[-1] = -1
    return lines


@entry
def route_lines(table: Platforms, lengths: np.ndarray, seed: int) -> np.ndarray:
    """For each length, a line from station to next station, and the line back."""
    np.random.seed(seed)
    lines = np.full((2 * len(lengths), lengths.max()), -1)
    stations = np.empty(lengths.max(), np.int64)
    costs = np.empty(len(table.distance))
    for index, length in enumerate(lengths):
        for attempt in range(1 << 62):
            stops = max(2, length - attempt // TRIES)
            out, back = lines[2 * index, :stops], lines[2 * index + 1, :stops]
            choosy = attempt < TRIES // 2
            if _walk(table, stations[:stops], choosy) and _thread(table, stations[:stops], costs, out):
                if _thread(table, stations[:stops][::-1], costs, back):
                    break
                if not choosy:
                    for stop in range(stops):
                        back[stop] = out[stop]
                    break
            out[-1] = back[-1] = -1
    return lines


@kernel
def _any_platform(table: Platforms, station: int) -> int:
    return np.random.randint(table.station_starts[station], table.station_starts[station + 1])


@kernel
def _walk(table: Platforms, stations: np.ndarray, choosy: bool) -> bool:
    """Fill in different stations, each if possible next after the last and farther from the first.

    A choosy walk fails where that is not possible.
    """
    stations[0] = np.random.randint(len(table.station_starts) - 1)
    origin = here = _any_platform(table, stations[0])
    for stop in range(1, len(stations)):
        best, best_merit = -1, -1.0
        for station, there in enumerate(table.nearest[here]):
            if table.distance[here, there] < UNREACHABLE and station not in stations[:stop]:
                reach = table.distance[origin, table.nearest[origin, station]]
                outward = reach > table.distance[origin, here]
                merit = 2 * table.is_next[here, station] + outward + np.random.random()
                if merit > best_merit:
                    best, best_merit = station, merit
        if best_merit < (3 if choosy else 0):
            return False
        stations[stop] = best
        here = table.nearest[here, best]
    return True


@kernel
def _thread(table: Platforms, stations: np.ndarray, costs: np.ndarray, line: np.ndarray) -> bool:
    """Choose platforms on a shortest way through the stations. Noise on each cost varies them between lines."""
    starts = table.station_starts
    for stop in range(len(stations) - 1, -1, -1):
        for platform in range(starts[stations[stop]], starts[stations[stop] + 1]):
            costs[platform] = PLATFORM_DETOUR * np.random.random()
            if stop + 1 < len(stations):
                costs[platform] += _cheapest(table, platform, stations[stop + 1], costs)[1]
    for stop, station in enumerate(stations):
        line[stop] = _cheapest(table, line[stop - 1] if stop else -1, station, costs)[0]
    return _settle(table, line)


@kernel
def _cheapest(table: Platforms, start: int, station: int, costs: np.ndarray) -> tuple[int, float]:
    """The station's platform with the least cost, counting the way from `start` unless that is -1."""
    best, least = -1, np.inf
    for platform in range(table.station_starts[station], table.station_starts[station + 1]):
        cost = costs[platform] + (table.distance[start, platform] if start >= 0 else 0)
        if cost < least:
            best, least = platform, cost
    return best, least


@kernel
def _settle(table: Platforms, line: np.ndarray) -> bool:
    """Turn the target to the heading that is reached first, and say whether the line can be run.

    A train ends on touching its target, so that must not lie on a shortest way to an earlier stop.
    """
    distance = table.distance
    for target in range(table.same_cell[line[-1], 0], table.same_cell[line[-1], 1]):
        if distance[line[-2], target] < distance[line[-2], line[-1]]:
            line[-1] = target
        for stop in range(len(line) - 2):
            here, there = line[stop], line[stop + 1]
            if distance[here, target] + distance[target, there] <= distance[here, there]:
                return False
    for stop in range(len(line) - 1):  # noqa: SIM110 (Numba has no generator expressions)
        if not 0 < distance[line[stop], line[stop + 1]] < UNREACHABLE:
            return False
    return True
