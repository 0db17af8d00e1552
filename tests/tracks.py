"""Small hand-drawn networks, and ways to play scenarios on them."""

from fractions import Fraction
from itertools import pairwise

import numpy as np

from wayside_envs.rail.network import EAST, NORTH, SOUTH, WEST, Network, transition_bit
from wayside_envs.rail.scenario import Stop, Train
from wayside_envs.rail.simulator import Options, RailSimulator

HEADINGS = {(-1, 0): NORTH, (0, 1): EAST, (1, 0): SOUTH, (0, -1): WEST}


def draw(*lines, level_free=()):
    """Two-way track through each list of corners. An end that lies on no other line is a dead end."""
    paths = [_cells(corners) for corners in lines]
    grid = np.zeros(np.max([cell for path in paths for cell in path], axis=0) + 1, np.uint16)
    for path in paths + [path[::-1] for path in paths]:
        headings = [HEADINGS[b[0] - a[0], b[1] - a[1]] for a, b in pairwise(path)]
        for cell, (heading, leaving) in zip(path[1:], pairwise(headings), strict=False):
            grid[cell] |= transition_bit(heading, leaving)
        if not any(path[-1] in other[1:-1] for other in paths):
            grid[path[-1]] |= transition_bit(headings[-1], (headings[-1] + 2) % 4)
    return Network(grid, level_free)


def _cells(corners):
    cells = [corners[0]]
    for corner in corners[1:]:
        while cells[-1] != corner:
            cells.append(tuple(int(a + np.sign(b - a)) for a, b in zip(cells[-1], corner, strict=True)))
    return cells


def passing_loop():
    """Row 0 from column 0 to 19, with a loop on row 1 from column 7 to 12."""
    return draw([(0, 0), (0, 19)], [(0, 6), (0, 7), (1, 7), (1, 12), (0, 12), (0, 13)])


def train(network, origin, heading, target, stops=(), departure=0, arrival=1000, speed=1):
    """Each stop is (cells, heading, latest arrival, earliest departure)."""
    calls = [Stop(tuple(network.node(cell, way) for cell in cells), *times) for cells, way, *times in stops]
    ends = Stop((network.node(origin, heading),), 0, departure), Stop(tuple(network.nodes_in(target)), arrival)
    return Train((ends[0], *calls, ends[1]), Fraction(speed))


def simulator_for(scenarios, scenes=1, record=False, **options):
    remaining = iter(scenarios)
    return RailSimulator(scenes, lambda _: next(remaining, None), Options(**options), record)


def play_out(scenario, baseline, seed=0, **options):
    """The metrics of one episode, and Flatland's actions in it."""
    simulator = simulator_for([scenario], record=True, **options)
    policy, rows = baseline(simulator, seed), simulator.reset()
    while not rows.episodes:
        rows = simulator.step(policy(rows))
    return rows.episodes[0].metrics, simulator.actions(0)
