"""Small hand-drawn networks, and ways to play scenarios on them."""

from fractions import Fraction
from itertools import pairwise

import numpy as np

from wayside_envs.rail.domain import RAIL
from wayside_envs.rail.dynamics import play
from wayside_envs.rail.files.reading import read_scenarios
from wayside_envs.rail.network import EAST, NORTH, SOUTH, WEST, Network, transition_bit
from wayside_envs.rail.scenario import Stop, Train
from wayside_envs.rail.simulator import Options
from wayside_envs.rail.state import Railway

NO_FLATLAND = "needs flatland-rl, which .ci/flatland installs in an environment of its own"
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
    ends = Stop((network.origin(origin, heading),), 0, departure), Stop(tuple(network.nodes_in(target)), arrival)
    return Train((ends[0], *calls, ends[1]), Fraction(speed))


class Engine:
    """A file's episode under Flatland's own actions."""

    def __init__(self, path, rewards="ecml2026"):
        [self.scenario] = read_scenarios(path)
        self.railway = Railway.start(self.scenario, rewards)
        self.trains = self.railway.trains

    @property
    def over(self):
        return self.railway.episode[0]["over"]

    @property
    def now(self):
        return self.railway.episode[0]["step"]

    def step(self, actions):
        play(self.railway, np.asarray(actions, np.int8)[None])

    def run(self, choose, steps=None):
        """Play `choose(self)` for so many steps, or to the end."""
        while not self.over and self.now != steps:
            self.step(choose(self))
        return self


def random_actions(seed, chances=(0.1, 0.2, 0.4, 0.2, 0.1)):
    rng = np.random.default_rng(seed)
    return lambda engine: rng.choice(5, len(engine.trains), p=chances)


def scripted(actions):
    return lambda engine: actions[engine.now]


def simulator_for(scenarios, scenes=1, record=False, **options):
    remaining = iter(scenarios)
    return RAIL.simulator(scenes, lambda _: next(remaining, None), Options(**options), record)


def play_out(scenario, baseline, seed=0, **options):
    """The metrics of one episode, and Flatland's actions in it."""
    simulator = simulator_for([scenario], record=True, **options)
    policy, rows = baseline(simulator, seed), simulator.reset()
    while not rows.episodes:
        rows = simulator.step(policy(rows))
    return rows.episodes[0].metrics, simulator.actions(0)


def plain_state(state):
    return None if state is None else (np.asarray(state[0]).tolist(), state[1])


def as_data(scenario):
    """All that a scenario holds, in a form to compare."""

    def places(stop):
        return {((row, column), heading) for row, column, heading in scenario.network.places[list(stop.platforms)]}

    trains = [scenario.train(index) for index in range(scenario.agent_count)]
    return {
        "grid": scenario.network.grid.tolist(),
        "level_free": set(scenario.network.level_free),
        "steps": scenario.max_steps,
        "speeds": [(t.top_speed, t.top_speed if t.first_speed is None else t.first_speed) for t in trains],
        "stops": [[(places(s), s.latest_arrival, s.earliest_departure) for s in train.stops] for train in trains],
        "malfunctions": [tuple(m._replace(block_state=plain_state(m.block_state))) for m in scenario.malfunctions],
        "random": plain_state(scenario.random_state),
    }
