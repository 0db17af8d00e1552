"""Crowded railways in the style of Flatland 3: small cities, joined by single tracks that cross and merge at grade."""

import heapq
import math
from itertools import combinations
from typing import NamedTuple

import numpy as np

from wayside_envs.rail.generators.layout import beyond, opposite
from wayside_envs.rail.generators.track import Straight, Track, passage
from wayside_envs.rail.network import DIAMOND, EAST, NORTH, SOUTH, WEST, Cell

AREA = 200, 600
"""The least and the most cells of the map for each city."""
LEAST_SIDE, SPACING, MARGIN = 28, 11, 6
"""Cells: the map's side, between two cities' centres along one axis, and from a centre to the rim."""
MIDDLE = 4
"""From either end of a city to its platforms."""
SHARED_CELL_COST, BEND_COST = 1.0, 0.3

_CURVES = [passage(heading, (heading + 1) % 4) for heading in range(4)]
_STRAIGHTS = [passage(NORTH, NORTH), passage(EAST, EAST)]
_PIECES = {
    *(line | curve for line in (0, *_STRAIGHTS, DIAMOND) for curve in (0, *_CURVES)),
    *(_CURVES[heading] | _CURVES[heading - 1] for heading in range(4)),
    *(DIAMOND | _CURVES[heading] | _CURVES[heading + 2] for heading in range(2)),
}
"""The cell codes that Flatland knows: plain track, switches, the crossing and its slips."""


class Gate(NamedTuple):
    """Where a track leaves a city."""

    city: int
    cell: Cell
    """The last one inside."""
    heading: int


def lay_cities(count: int, single_track: float, rng: np.random.Generator) -> tuple[Track, list[list[Cell]]]:
    """The track, and each city's platforms. `single_track` is the share of cities' ends that only one track leaves."""
    while True:
        side = max(LEAST_SIDE, MARGIN + round(math.sqrt(count * rng.uniform(*AREA))))
        if len(centres := _scatter(count, side, rng)) == count:
            region = _Region(side, centres, single_track, rng)
            if region.join_cities():
                return region.track, region.platforms


def _scatter(count: int, side: int, rng: np.random.Generator) -> list[Cell]:
    """Fewer, if there is no room left."""
    is_free = np.zeros((side, side), bool)
    is_free[MARGIN:-MARGIN, MARGIN:-MARGIN] = True
    centres: list[Cell] = []
    while len(centres) < count and is_free.any():
        row, column = rng.choice(np.argwhere(is_free)).tolist()
        is_free[max(row - SPACING + 1, 0) : row + SPACING, max(column - SPACING + 1, 0) : column + SPACING] = False
        centres.append((row, column))
    return centres


def _apart(one: Cell, other: Cell) -> int:
    return abs(one[0] - other[0]) + abs(one[1] - other[1])


def _direction(start: Cell, end: Cell) -> int:
    down, across = end[0] - start[0], end[1] - start[1]
    return (SOUTH if down > 0 else NORTH) if abs(down) > abs(across) else (EAST if across > 0 else WEST)


class _Region:
    def __init__(self, side: int, centres: list[Cell], single_track: float, rng: np.random.Generator) -> None:
        self.side, self.centres, self.rng = side, centres, rng
        self.track = Track()
        self.gates: list[Gate] = []
        self.platforms = [self._lay_city(city, single_track) for city in range(len(centres))]
        self.built_up = set(self.track.codes)

    def join_cities(self) -> bool:
        """Lead a track from every gate to a neighbour, and then join what still lies apart. False if one is stuck."""
        parts = list(range(len(self.centres)))
        wanted = [(gate, self._gate_facing(gate)) for gate in self.gates]
        spare = sorted(combinations(self.gates, 2), key=lambda pair: _apart(pair[0].cell, pair[1].cell))
        linked: set[frozenset[Gate]] = set()
        for number, (start, end) in enumerate(wanted + spare):
            if {start, end} not in linked and (number < len(wanted) or parts[start.city] != parts[end.city]):
                if not (path := self._find_path(start, end)):
                    return False
                self.track.lay(path)
                linked.add(frozenset((start, end)))
                parts = [parts[start.city] if part == parts[end.city] else part for part in parts]
        return _PIECES.issuperset(self.track.codes.values())

    def _lay_city(self, city: int, single_track: float) -> list[Cell]:
        """Two or four platform tracks, with two crossovers at each end. It points at its nearest neighbour."""
        centre = self.centres[city]
        heading = EAST if _direction(centre, self.centres[self._by_distance(city)[0]]) % 2 else SOUTH
        line = Straight(self.track, beyond(centre, heading, -MIDDLE - 2), beyond(centre, heading, MIDDLE + 1))
        lanes = [0, 1, -1, 2][: self.rng.choice([2, 4])]
        for lane in lanes[2:]:
            line.loop(lane, MIDDLE - 1, MIDDLE + 1)
        for outward in (-1, 1):
            through = int(self.rng.integers(2))
            line.cross_over(MIDDLE + 2 * outward, *(through, 1 - through)[::outward])
            line.cross_over(MIDDLE + 3 * outward, *(1 - through, through)[::outward])
            for lane in range(2):
                leaves = lane == through or self.rng.random() >= single_track
                line.run(lane, *sorted((MIDDLE, MIDDLE + outward * (MIDDLE if leaves else 2))))
                if leaves:
                    last = line.cell(MIDDLE + outward * MIDDLE, lane)
                    self.gates.append(Gate(city, last, heading if outward > 0 else opposite(heading)))
        return [line.cell(MIDDLE, lane) for lane in lanes]

    def _by_distance(self, city: int) -> list[int]:
        others = [other for other in range(len(self.centres)) if other != city]
        return sorted(others, key=lambda other: _apart(self.centres[city], self.centres[other]))

    def _gate_facing(self, gate: Gate) -> Gate:
        """The nearest gate of the nearest city in that direction, or in any if there is none."""
        others, centre = self._by_distance(gate.city), self.centres[gate.city]
        city = next((other for other in others if _direction(centre, self.centres[other]) == gate.heading), others[0])
        return min((own for own in self.gates if own.city == city), key=lambda own: _apart(gate.cell, own.cell))

    def _find_path(self, start: Gate, end: Gate) -> list[Cell]:
        """A* from gate to gate, through cells that remain pieces which Flatland knows. Empty if there is no way."""
        first, goal = (beyond(start.cell, start.heading), start.heading), (end.cell, opposite(end.heading))
        came_from: dict[tuple[Cell, int], tuple[Cell, int] | None] = {}
        frontier: list[tuple[float, int, float, tuple[Cell, int], tuple[Cell, int] | None]] = [(0, 0, 0, first, None)]
        while frontier and goal not in came_from:
            *_, cost, here, before = heapq.heappop(frontier)
            if here in came_from:
                continue
            came_from[here], (cell, heading) = before, here
            code = self.track.codes.get(cell, 0)
            for leaving in (heading, (heading + 1) % 4, (heading + 3) % 4):
                there = beyond(cell, leaving), leaving
                is_open = there[0] not in self.built_up and 0 <= min(there[0]) <= max(there[0]) < self.side
                if (is_open or there == goal) and code | passage(heading, leaving) in _PIECES:
                    total = cost + 1 + SHARED_CELL_COST * bool(code) + BEND_COST * (leaving != heading)
                    left = _apart(there[0], end.cell)
                    heapq.heappush(frontier, (total + left, left, total, there, here))
        path, place = [], goal if goal in came_from else None
        while place:
            path.append(place[0])
            place = came_from[place]
        return path and [start.cell, *reversed(path)]
