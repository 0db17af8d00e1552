"""Playing an episode that runs elsewhere, a step at a time, on a mirror that learns of breakdowns as they happen."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from wayside_envs.compiled import entry
from wayside_envs.contract import CHOOSING, PolicyFactory, Rows
from wayside_envs.rail.domain import RAIL
from wayside_envs.rail.network import Cell
from wayside_envs.rail.scenario import RandomState, Scenario
from wayside_envs.rail.scene import KEEP
from wayside_envs.rail.simulator import Options
from wayside_envs.rail.state import activate

CLOSURE_GUESS = 60
"""Track that is closed without notice is always expected to stay so for this many more steps."""


class Lockstep:
    """Call `actions` and `advance` in turn. The policy gets the same rows as it does from a simulator on its own."""

    def __init__(self, scenario: Scenario, options: Options, baseline: PolicyFactory, seed: int) -> None:
        unforeseen = replace(
            scenario, malfunctions=(), closures=(), random_state=RandomState.draw(np.random.default_rng(0))
        )
        remaining = iter([unforeseen])
        self._simulator = RAIL.simulator(1, lambda _: next(remaining, None), options)
        self._policy = baseline(self._simulator, seed)
        self._rows = self._simulator.step(np.zeros(0, np.int64), most_steps=0)
        self._unseen: list[Rows] = [self._rows]
        self.closed: frozenset[Cell] = frozenset()
        self.network, self.scene = scenario.network, self._simulator.scenes[0]

    @property
    def step(self) -> int:
        return int(self.scene.railway.episode[0]["step"])

    def actions(self) -> np.ndarray:
        """Flatland's action for each train in the coming step."""
        if (self._rows.status == CHOOSING).any():
            choices = self._policy(Rows.concatenate(self._unseen))
            self._unseen.clear()
            self._rows = self._simulator.step(choices[-len(self._rows.agent) :], most_steps=0)
        return self._simulator.next_actions(0)

    def close(self, cells: Iterable[Cell]) -> None:
        """These cells, and no others, are closed in the coming step."""
        railway, before, self.closed = self.scene.railway, self.closed, frozenset(cells)
        for cell in before | self.closed:
            railway.reopens[self.network.nodes_in(cell)] = (self.step + CLOSURE_GUESS) * (cell in self.closed)
        if before or self.closed:
            railway.episode["all_open"] = self.step + CLOSURE_GUESS

    def advance(self, broken: Mapping[int, int]) -> None:
        """Take that step. `broken` has the trains that were out of order in it, and for how many more steps."""
        railway = self.scene.railway
        for index, steps_left in broken.items():
            if railway.trains["down"][index] == 0:
                _break_down(railway.episode, railway.trains, railway.active, index, steps_left + 1)
        self._rows = self._simulator.step(np.full(len(self._rows.agent), KEEP), most_steps=1)
        if len(self._rows.agent):
            self._unseen.append(self._rows)


@entry
def _break_down(episode: np.ndarray, trains: np.ndarray, active: np.ndarray, index: int, steps: int) -> None:
    trains[index].down = steps
    activate(episode[0], trains, active, index)
