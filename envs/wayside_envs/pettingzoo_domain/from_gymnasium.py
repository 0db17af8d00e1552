"""A Gymnasium environment, of one agent or of many, behind PettingZoo's parallel interface."""

from collections.abc import Callable, Mapping
from operator import itemgetter
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

FLAG, NUMBER = (bool, np.bool_), (float, int, np.number)


class Quirks(NamedTuple):
    """Where an environment departs from Gymnasium's rules. Each function takes the unwrapped environment."""

    out_of_time: Callable[[Any], bool] = lambda env: False
    """Whether what it reports as terminated is only its time limit."""
    forget: Callable[[Any], None] = lambda env: None
    """Clears what would leak from one episode into the next."""


def _lift_players(env: Any) -> None:
    """Level-Based Foraging spawns no player where one stood at the end of the last episode."""
    for player in env.players:
        player.position = None


QUIRKS = {
    "lbforaging.foraging.environment.ForagingEnv": Quirks(lambda env: bool(env.field.any()), _lift_players),
    "rware.warehouse.Warehouse": Quirks(lambda env: bool(env.max_steps) and env._cur_steps >= env.max_steps),
}


class FromGymnasium(ParallelEnv):
    """Tuple spaces of one length for observations and actions mean one agent for each place. Else there is one agent.

    Rewards, endings and infos are each one for all agents, or a sequence with one for each.
    """

    def __init__(self, env: gymnasium.Env) -> None:
        self._env = env
        self.metadata: dict[str, Any] = {}
        seen, done = env.observation_space, env.action_space
        self._many, self._spaces = False, [(seen, done)]
        if isinstance(seen, spaces.Tuple) and isinstance(done, spaces.Tuple) and len(seen) == len(done):
            self._many, self._spaces = True, list(zip(seen, done, strict=True))
        self.possible_agents = [f"agent_{index}" for index in range(len(self._spaces))]
        self._pick: Callable[[dict], Any] = itemgetter(*self.possible_agents)
        if self._many and len(self._spaces) == 1:
            self._pick = lambda actions: (actions["agent_0"],)
        classes = (f"{kind.__module__}.{kind.__name__}" for kind in type(env.unwrapped).__mro__)
        self._quirks = next((QUIRKS[name] for name in classes if name in QUIRKS), Quirks())

    def observation_space(self, agent: str) -> spaces.Space:
        return self._spaces[self.possible_agents.index(agent)][0]

    def action_space(self, agent: str) -> spaces.Space:
        return self._spaces[self.possible_agents.index(agent)][1]

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        self._quirks.forget(self._env.unwrapped)
        observations, info = self._env.reset(seed=seed)
        self.agents = self.possible_agents[:]
        return self._observations(observations), self._infos(info)

    def step(self, actions: dict[str, Any]) -> tuple[dict, dict, dict, dict, dict]:
        observations, rewards, terminated, truncated, info = self._env.step(self._pick(actions))
        terminations, truncations = {}, {}
        if not (isinstance(terminated, FLAG) and isinstance(truncated, FLAG)) or terminated or truncated:
            if np.any(terminated) and self._quirks.out_of_time(self._env.unwrapped):
                terminated, truncated = False, True
            terminations, truncations = self._by_agent(terminated), self._by_agent(truncated)
            self.agents = [agent for agent in self.agents if not (terminations[agent] or truncations[agent])]
        return self._observations(observations), self._by_agent(rewards), terminations, truncations, self._infos(info)

    def close(self) -> None:
        self._env.close()

    def _observations(self, given: Any) -> dict[str, Any]:
        return dict(zip(self.possible_agents, given if self._many else (given,), strict=True))

    def _by_agent(self, given: Any) -> dict[str, Any]:
        if type(given) is not list and (isinstance(given, NUMBER) or not np.ndim(given)):
            return dict.fromkeys(self.possible_agents, given)
        return dict(zip(self.possible_agents, given, strict=True))

    def _infos(self, info: Any) -> dict[str, Any]:
        if not info:
            return {}
        if not isinstance(info, Mapping):
            return dict(zip(self.possible_agents, info, strict=True))
        if self._many and "action_mask" in info:
            masks = zip(self.possible_agents, info["action_mask"], strict=True)
            return {agent: {**info, "action_mask": mask} for agent, mask in masks}
        return dict.fromkeys(self.possible_agents, info)
