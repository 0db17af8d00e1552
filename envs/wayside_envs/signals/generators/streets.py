"""Where the junctions of a generated town lie, and which streets join them."""

from typing import NamedTuple

import numpy as np

from wayside_envs.ranges import ends, pick
from wayside_envs.signals.generators.settings import NetworkSettings

MISSING_ARM, FIFTH_ARM, NO_SIGNAL = 0.3, 0.1, 0.25
"""Their chances at an irregularity of 1."""
SHORTEST_ENTRY = 70.0
SIDE_TRAFFIC = 0.2
PAIR_SPACING = (30, 50)

Point = tuple[float, float]


class Street(NamedTuple):
    """Two-way, between two places. One that is no junction is the edge of the map."""

    start: Point
    end: Point
    lanes: int
    speed: float
    traffic: float = 1.0
    """For each lane, beside that of a usual street."""


class Town(NamedTuple):
    junctions: dict[Point, bool]
    """Whether each has a signal."""
    streets: list[Street]


def lay_out(
    settings: NetworkSettings, irregularity: float, rng: np.random.Generator, more: np.random.Generator
) -> Town:
    """Side streets and close pairs are drawn from `more`, so that they leave the rest as it is."""
    rows, columns = pick(settings.rows, rng), pick(settings.columns, rng)
    widths, heights = _blocks(columns, settings, rng), _blocks(rows, settings, rng)
    pairs = np.flatnonzero(more.random(columns - 1) < pick(settings.close_pairs, more)) + 1
    widths[pairs] = more.uniform(*PAIR_SPACING, len(pairs))
    xs, ys = ([0.0, *gaps.cumsum().round(1).tolist()] for gaps in (widths, heights))
    junctions = {(x, y): rng.random() >= NO_SIGNAL * irregularity for y in ys[1:-1] for x in xs[1:-1]}
    share = pick(settings.side_streets, more)
    side_xs, side_ys = ({at for at in line[2:-1] if more.random() < share} for line in (xs, ys))
    junctions |= {(x, y): False for x, y in junctions if x in side_xs or y in side_ys}
    junctions[xs[1], ys[1]] |= not any(junctions.values())
    streets = []
    for x in xs[1:-1]:
        lanes, speed = pick(settings.lanes, rng), pick(settings.speed, rng)
        streets += [Street((x, ys[row]), (x, ys[row + 1]), lanes, speed) for row in range(rows + 1)]
    for y in ys[1:-1] if settings.cross_traffic else []:
        lanes = ends(settings.lanes)[1] if rows == 1 and columns > 1 else pick(settings.lanes, rng)
        speed = pick(settings.speed, rng)
        streets += [Street((xs[at], y), (xs[at + 1], y), lanes, speed) for at in range(columns + 1)]
    for index, street in enumerate(streets):
        if street.start[0] in side_xs if street.start[0] == street.end[0] else street.start[1] in side_ys:
            streets[index] = street._replace(lanes=1, traffic=SIDE_TRAFFIC)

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


def _blocks(count: int, settings: NetworkSettings, rng: np.random.Generator) -> np.ndarray:
    """The distances between so many streets, and from those to the two edges of the map."""
    low, high = ends(settings.spacing)
    gaps = low * (high / low) ** rng.random(count + 1)
    gaps[[0, -1]] = np.maximum(gaps[[0, -1]], SHORTEST_ENTRY)
    return gaps
