"""The plan of a railway: points of a coarse lattice, the edges between them, and the turns allowed at junctions."""

import heapq
import math
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from wayside_envs.rail.network import EAST, OFFSETS, SOUTH

POINTS_PER_STATION = 1.1
EDGES_PER_POINT = 1.3
LONGEST_DETOUR = 12
"""A turn is left out only if trains can make up for it within this many edges."""
LEVEL_FREE_SHARE, TRIANGLE_SHARE = 0.4, 0.1

Point = tuple[int, int]
Arm = tuple[Point, int]
"""An edge, as the point that it leaves and the heading in which it does."""

_STEPS = OFFSETS.tolist()


class Layout(NamedTuple):
    arms: dict[Point, set[int]]
    """The headings in which edges leave each point."""
    ways: dict[Point, set[frozenset[int]]]
    """The pairs of arms that track joins at each point."""
    stations: list[Arm]
    """The edges that have a station, each from both of its ends."""


def opposite(heading: int) -> int:
    return (heading + 2) % 4


def beyond(point: Point, heading: int, steps: int = 1) -> Point:
    return point[0] + steps * _STEPS[heading][0], point[1] + steps * _STEPS[heading][1]


def from_other_end(arm: Arm) -> Arm:
    return beyond(*arm), opposite(arm[1])


def plan_layout(stations: int, rng: np.random.Generator) -> Layout:
    """A plan on which a train can get from any edge to any other, in either direction."""
    points = _grow(max(5, round(POINTS_PER_STATION * stations) + 1), rng)
    arms = {point: {heading for heading in range(4) if beyond(point, heading) in points} for point in sorted(points)}
    _thin_out(arms, rng)
    ways = {point: set(map(frozenset, combinations(headings, 2))) for point, headings in arms.items()}
    layout = Layout(arms, ways, _place_stations(arms, stations, rng))
    for point in arms:
        if len(arms[point]) > 2 and rng.random() > TRIANGLE_SHARE:
            _simplify_junction(layout, point, rng)
    return layout


def _grow(count: int, rng: np.random.Generator) -> set[Point]:
    """A connected patch with a ragged rim. Its first four points always make a ring."""
    stretch = rng.uniform(0.8, 1.25)
    points: set[Point] = set()
    frontier, seen = [(0.0, (0, 0))], {(0, 0)}
    while len(points) < count:
        _, point = heapq.heappop(frontier)
        points.add(point)
        for row, column in sorted({beyond(point, heading) for heading in range(4)} - seen):
            seen.add((row, column))
            distance = math.hypot((row - 0.5) * stretch, (column - 0.5) / stretch)
            heapq.heappush(frontier, (distance * rng.uniform(1, 1.6), (row, column)))
    return points


def _shuffled_edges(arms: dict[Point, set[int]], rng: np.random.Generator) -> list[Arm]:
    edges = [(point, heading) for point in arms for heading in (EAST, SOUTH) if heading in arms[point]]
    return [edges[index] for index in rng.permutation(len(edges))]


def _thin_out(arms: dict[Point, set[int]], rng: np.random.Generator) -> None:
    """Remove edges that lie on a loop, without making a new terminus or leaving a bare ring."""
    edges = _shuffled_edges(arms, rng)
    surplus = len(edges) - max(len(arms) + 1, round(EDGES_PER_POINT * len(arms)))
    for edge in edges:
        ends = edge, from_other_end(edge)
        if surplus > 0 and all(len(arms[point]) > 2 for point, _ in ends):
            for point, heading in ends:
                arms[point].remove(heading)
            if _connected(arms):
                surplus -= 1
            else:
                for point, heading in ends:
                    arms[point].add(heading)


def _connected(arms: dict[Point, set[int]]) -> bool:
    reached = frontier = {(0, 0)}
    while frontier:
        frontier = {beyond(point, heading) for point in frontier for heading in arms[point]} - reached
        reached |= frontier
    return len(reached) == len(arms)


def _place_stations(arms: dict[Point, set[int]], count: int, rng: np.random.Generator) -> list[Arm]:
    """Every terminus gets a station, and edges without one are kept apart."""
    edges = _shuffled_edges(arms, rng)
    gaps_at = {point: len(edges) if len(headings) == 1 else 0 for point, headings in arms.items()}
    while len(edges) > count:
        point, heading = min(edges, key=lambda edge: gaps_at[edge[0]] + gaps_at[beyond(*edge)])
        edges.remove((point, heading))
        gaps_at[point] += 1
        gaps_at[beyond(point, heading)] += 1
    return edges + [from_other_end(edge) for edge in edges]


def _simplify_junction(layout: Layout, point: Point, rng: np.random.Generator) -> None:
    """Drop turns until no two share an arm, as at real junctions, or drop all four to make a level-free crossing."""
    ways = layout.ways[point]
    turns = sorted(sorted(way) for way in ways if sum(way) % 2)
    crossing = len(turns) == 4 and rng.random() < LEVEL_FREE_SHARE
    kept = [] if crossing else turns[rng.integers(len(turns))]
    for first, second in turns:
        if crossing or (first in kept) != (second in kept):
            ways.remove(frozenset((first, second)))
            if not _reaches(layout, from_other_end((point, first)), (point, second)):
                ways.add(frozenset((first, second)))


def _reaches(layout: Layout, start: Arm, goal: Arm) -> bool:
    frontier = {start}
    for _ in range(LONGEST_DETOUR):
        frontier = {arm for edge in frontier for arm in _onward(layout, edge)}
        if goal in frontier:
            return True
    return False


def _onward(layout: Layout, edge: Arm) -> Iterator[Arm]:
    point, back = from_other_end(edge)
    for heading in layout.arms[point]:
        if len(layout.arms[point]) == 1 or frozenset((back, heading)) in layout.ways[point]:
            yield point, heading
