"""A small PettingZoo task whose reward is so sparse that it takes a curriculum: `wayside train rendezvous`."""

from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

MOVES = np.array([(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0)])


class Rendezvous(ParallelEnv):
    """Couriers on a square grid each earn 1 if all of them stand at the depot at once, and otherwise nothing."""

    metadata: ClassVar[dict[str, Any]] = {"name": "rendezvous"}

    def __init__(self, couriers: int = 10, side: int = 5, steps: int = 12) -> None:
        self.possible_agents = [f"courier_{number}" for number in range(couriers)]
        self.observation_spaces = dict.fromkeys(self.possible_agents, spaces.Box(-1, 1, (2,)))
        self.action_spaces: dict[str, Any] = dict.fromkeys(self.possible_agents, spaces.Discrete(len(MOVES)))
        self._side, self._steps, self._rng = side, steps, np.random.default_rng()

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        self._rng = self._rng if seed is None else np.random.default_rng(seed)
        self.agents, self._steps_left = [*self.possible_agents], self._steps
        cells = self._rng.integers(self._side, size=(1 + len(self.agents), 2))
        self._depot, self._couriers = cells[0], cells[1:]
        return self._observations(), {agent: {} for agent in self.agents}

    def step(self, actions: dict[str, int]) -> tuple[dict, dict, dict, dict, dict]:
        agents = self.agents
        self._couriers = (self._couriers + MOVES[[actions[agent] for agent in agents]]).clip(0, self._side - 1)
        self._steps_left -= 1
        have_met, is_late = bool((self._couriers == self._depot).all()), self._steps_left == 0
        self.agents = [] if have_met or is_late else agents
        rewards, terminated, truncated = (
            dict.fromkeys(agents, value) for value in (float(have_met), have_met, is_late)
        )
        return self._observations(), rewards, terminated, truncated, {agent: {} for agent in agents}

    def _observations(self) -> dict[str, np.ndarray]:
        """In which direction the depot lies, along each axis."""
        return dict(zip(self.possible_agents, np.sign(self._depot - self._couriers).astype(np.float32), strict=True))
