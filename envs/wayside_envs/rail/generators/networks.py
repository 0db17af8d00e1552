"""Generated railways: a layout's edges become single or double track, with stations, crossovers and passing loops."""

from collections.abc import Iterator
from itertools import pairwise, permutations

import numpy as np

from wayside_envs.rail.generators.cities import lay_cities
from wayside_envs.rail.generators.layout import Arm, Layout, Point, beyond, from_other_end, opposite, plan_layout
from wayside_envs.rail.generators.track import Straight, Track
from wayside_envs.rail.network import DIAMOND, EAST, SOUTH, Cell, Network, Station

REGIONS = "north", "east", "south", "west", "centre"

PITCH = 24, 32
"""The least and the most cells between neighbouring rows, or columns, of the lattice."""
SHIFT, SHIFT_SHARE = 3, 0.8
"""How far, and how often, a stretch of line without a station steps aside."""
HALF_STATION = 7
"""From a platform to the far end of the longest throat."""
DOUBLE_TRACK_PLATFORMS = 2, 3, 4, 4, 4, 4, 5, 6
SINGLE_TRACK_PLATFORMS = 2, 2, 2, 2, 3
PLATFORM_LANES = 0, 1, -1, 2, -2, 3
CROSSOVER_SHARE, PASSING_LOOP_SHARE, FLYOVER_SHARE, TURNING_LOOP_SHARE = 0.7, 0.6, 0.3, 0.5


def generate_network(stations: int, single_track: float, rng: np.random.Generator) -> Network:
    """A railway on which every platform can be reached from every other. `single_track` is a share of its length."""
    layout = plan_layout(stations, rng)
    works = _Works(layout, rng)
    links = list(_links(layout))
    links = [links[index] for index in rng.permutation(len(links))]
    single_edges = single_track * sum(map(len, links))
    for link in links:
        single = single_edges > len(link) / 2
        single_edges -= single * len(link)
        works.lay_link(link, single)
    level_free = [cell for point in layout.arms if len(layout.arms[point]) > 2 for cell in works.lay_junction(point)]
    return _as_network(works.track, works.platforms, level_free)


def generate_compact_network(stations: int, single_track: float, rng: np.random.Generator) -> Network:
    return _as_network(*lay_cities(stations, single_track, rng), level_free=[])


def _as_network(track: Track, stations: list[list[Cell]], level_free: list[Cell]) -> Network:
    cells = np.array(list(track.codes))
    corner = cells.min(axis=0) - 1
    grid = np.zeros(cells.max(axis=0) - corner + 2, np.uint16)
    grid[tuple((cells - corner).T)] = list(track.codes.values())
    top, left = corner.tolist()
    platforms = sorted(tuple(sorted((row - top, column - left) for row, column in own)) for own in stations)
    regions = _regions(np.array([own[0] for own in platforms]))
    return Network(grid, [(row - top, column - left) for row, column in level_free], map(Station, platforms, regions))


def region_size(stations: int) -> int:
    """How many of a generated network's stations each region has."""
    return max(2, (stations + 1) // 2)


def _regions(places: np.ndarray) -> list[frozenset[str]]:
    rows, columns = (places - places.mean(axis=0)).T
    order = np.argsort([rows, -columns, -rows, columns, np.hypot(rows, columns)], kind="stable")
    members = dict(zip(REGIONS, order[:, : region_size(len(places))].tolist(), strict=True))
    return [frozenset(name for name in REGIONS if station in members[name]) for station in range(len(places))]


def _links(layout: Layout) -> Iterator[list[Arm]]:
    """The chains of edges from one junction or terminus to the next."""
    done: set[Arm] = set()
    for point, headings in layout.arms.items():
        for heading in sorted(headings):
            if len(headings) != 2 and (point, heading) not in done:
                link = [(point, heading)]
                while len(layout.arms[reached := beyond(*link[-1])]) == 2:
                    (onward,) = layout.arms[reached] - {opposite(link[-1][1])}
                    link.append((reached, onward))
                done.add(from_other_end(link[-1]))
                yield link


def _place_squares(layout: Layout, rng: np.random.Generator) -> dict[Point, Cell]:
    """Where each point lies, as the top left cell of a square of 2 by 2. An edge with a station stays straight."""
    points = sorted(layout.arms)
    squares = {point: [0, 0] for point in points}
    for axis, along in enumerate((EAST, SOUTH)):
        numbers = sorted({point[axis] for point in points})
        lattice = dict(zip(numbers, rng.integers(*PITCH, len(numbers), endpoint=True).cumsum().tolist(), strict=True))
        for point in points:
            before = beyond(point, opposite(along))
            if (before, along) in layout.stations or (before in squares and rng.random() > SHIFT_SHARE):
                squares[point][axis] = squares[before][axis]
            else:
                squares[point][axis] = lattice[point[axis]] + SHIFT * int(rng.integers(-1, 2))
    return {point: (row, column) for point, (row, column) in squares.items()}


class _Works:
    """A layout under construction. Every junction is double track, so that trains pass it keeping right."""

    def __init__(self, layout: Layout, rng: np.random.Generator) -> None:
        self.layout = layout
        self.rng = rng
        self.squares = _place_squares(layout, rng)
        self.track = Track()
        self.platforms: list[list[Cell]] = []

    def lay_junction(self, point: Point) -> list[Cell]:
        """Returns the cells in which its tracks cross on two levels."""
        row, column = self.squares[point]
        ways = self.layout.ways[point]
        for way in ways:
            for back, leaving in permutations(way):
                self.track.pass_square((row, column), opposite(back), leaving)
        cells = [(row + down, column + across) for down in range(2) for across in range(2)]
        diamonds = [cell for cell in cells if self.track.codes[cell] == DIAMOND]
        return diamonds if len(diamonds) == len(cells) or self.rng.random() < FLYOVER_SHARE else []

    def lay_link(self, link: list[Arm], single: bool) -> None:
        straights: list[Straight] = []
        for edge in link:
            corners = self._corners(edge)
            for start, end in pairwise(corners):
                straight = Straight(self.track, start, end)
                if straights:
                    self.track.pass_square(start, straights[-1].heading, straight.heading)
                    if not single:
                        self.track.pass_square(start, opposite(straight.heading), opposite(straights[-1].heading))
                straights.append(straight)
                self._furnish(straight, single, has_station=edge in self.layout.stations)
        self._end_link(straights[0], link[0][0], -1, single)
        self._end_link(straights[-1], beyond(*link[-1]), 1, single)

    def _corners(self, edge: Arm) -> list[Cell]:
        """The squares at an edge's ends and, if those are not in line, at the two bends of a step between them."""
        start, end = self.squares[edge[0]], self.squares[beyond(*edge)]
        if start[0] == end[0] or start[1] == end[1]:
            return [start, end]
        axis = edge[1] % 2
        bend = beyond(start, edge[1], self._between(8, abs(end[axis] - start[axis]) - 8))
        return [start, bend, (end[0], bend[1]) if axis else (bend[0], end[1]), end]

    def _furnish(self, straight: Straight, single: bool, has_station: bool) -> None:
        last = straight.length - 1
        for lane in range(1 if single else 2):
            straight.run(lane, 0, last)
        if has_station:
            self._lay_station(straight, self._between(HALF_STATION, last - HALF_STATION), single)
        elif single and last >= 14 and self.rng.random() < PASSING_LOOP_SHARE:
            straight.loop(1, self._between(4, last // 2 - 2), self._between(last // 2 + 2, last - 4))
        elif not single and last >= 8 and self.rng.random() < CROSSOVER_SHARE:
            lane = self._between(0, 1)
            straight.cross_over(self._between(1, last // 2 - 1), lane, 1 - lane)
            straight.cross_over(self._between(last // 2 + 1, last - 1), 1 - lane, lane)

    def _lay_station(self, straight: Straight, middle: int, single: bool) -> None:
        lanes = PLATFORM_LANES[: self.rng.choice(SINGLE_TRACK_PLATFORMS if single else DOUBLE_TRACK_PLATFORMS)]
        nested = len(lanes) > 4
        for lane in lanes[1 if single else 2 :]:
            reach = 3 if (nested and lane in (-1, 2)) or (single and lane == -1) else 2
            straight.loop(lane, middle - reach, middle + reach)
        if not single:
            for distance, lane in ((4 + nested, 0), (6 + nested, 1)):
                straight.cross_over(middle - distance, lane, 1 - lane)
                straight.cross_over(middle + distance, 1 - lane, lane)
        self.platforms.append([straight.cell(middle, lane) for lane in lanes])

    def _end_link(self, straight: Straight, point: Point, outward: int, single: bool) -> None:
        """Close a link at a terminus, or bring it up to a junction. `outward` is 1 at its end and -1 at its start."""
        outside = straight.length if outward > 0 else -1
        terminus = len(self.layout.arms[point]) == 1
        if terminus and self.rng.random() > TURNING_LOOP_SHARE:
            for lane in range(1 if single else 2):
                straight.dead_end(outside, lane, outward)
            return
        if terminus:
            straight.turning_loop(outside, outward)
        if single:
            switch = outside - outward * self._between(3, 4)
            straight.cross_over(switch, *(0, 1)[::outward])
            straight.run(1, min(switch, outside) + 1, max(switch, outside) - 1)

    def _between(self, least: int, most: int) -> int:
        return int(self.rng.integers(least, most + 1))
