"""Where the junctions of a generated town lie, and which streets join them."""

from typing import NamedTuple

import numpy as np

from wayside_envs.ranges import ends, pick
from wayside_envs.signals.generators.settings import NetworkSettings

MISSING_ARM, FIFTH_ARM, NO_SIGNAL = 0.3, 0.1, 0.25
"""Their chances at an irregularity of 1."""
SHORTEST_ENTRY = 70.0

Point = tuple[float, float]


class Street(NamedTuple):
    """Two-way, between two places. One that is no junction is the edge of the map."""

    start: Point
    end: Point
    lanes: int
    speed: float


class Town(NamedTuple):
    junctions: dict[Point, bool]
    """Whether each has a signal."""
    streets: list[Street]


def lay_out(settings: NetworkSettings, irregularity: float, rng: np.random.Generator) -> Town:
    rows, columns = pick(settings.rows, rng), pick(settings.columns, rng)
    xs, ys = _lines(columns, settings, rng), _lines(rows, settings, rng)
    junctions = {(x, y): rng.random() >= NO_SIGNAL * irregularity for y in ys[1:-1] for x in xs[1:-1]}
    junctions[xs[1], ys[1]] |= not any(junctions.values())
    streets = []
    for x in xs[1:-1]:
        lanes, speed = pick(settings.lanes, rng), pick(settings.speed, rng)
        streets += [Street((x, ys[row]), (x, ys[row + 1]), lanes, speed) for row in range(rows + 1)]
    for y in ys[1:-1] if settings.cross_traffic else []:
        lanes = ends(settings.lanes)[1] if rows == 1 and columns > 1 else pick(settings.lanes, rng)
        speed = pick(settings.speed, rng)
        streets += [Street((xs[at], y), (xs[at + 1], y), lanes, speed) for at in range(columns + 1)]

    arms = dict.fromkeys(junctions, 4 if settings.cross_traffic else 2)
    kept = []
    for street in (streets[index] for index in rng.permutation(len(streets))):
        joined = [place for place in street[:2] if place in arms]
        if rng.random() < MISSING_ARM * irregularity and all(arms[place] > 3 for place in joined):
            arms.update(dict.fromkeys(joined, 3))
        else:
            kept.append(street)
    for x, y in junctions:
        if settings.cross_traffic and rng.random() < FIFTH_ARM * irregularity:
            dx, dy = rng.choice([-SHORTEST_ENTRY, SHORTEST_ENTRY], 2).tolist()
            kept.append(Street((x, y), (x + dx, y + dy), 1, ends(settings.speed)[0]))
    return Town(junctions, kept)


def _lines(count: int, settings: NetworkSettings, rng: np.random.Generator) -> list[float]:
    """The coordinates of the streets, between those of the two edges of the map."""
    low, high = ends(settings.spacing)
    gaps = low * (high / low) ** rng.random(count + 1)
    gaps[[0, -1]] = np.maximum(gaps[[0, -1]], SHORTEST_ENTRY)
    return [0.0, *gaps.cumsum().round(1).tolist()]
