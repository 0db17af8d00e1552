"""Small PettingZoo environments whose results can be worked out by hand."""

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv


class Market(ParallelEnv):
    """Everyone earns the sum of their action. The seller ends after one step, the buyers are truncated after
    `days`, the second buyer enters after one step, and the third never."""

    def __init__(self, days=3, continuous=False):
        self.metadata, self.days, self.continuous = {}, days, continuous
        self.possible_agents = ["seller_0", "buyer_0", "buyer_1", "buyer_2"]

    def observation_space(self, agent):
        if agent == "seller_0":
            return spaces.Discrete(3)
        return spaces.Dict(observation=spaces.Box(0, 99, (2,)), action_mask=spaces.Box(0, 1, (2,), np.int8))

    def action_space(self, agent):
        if self.continuous:
            return spaces.Box(0, 1)
        return spaces.MultiDiscrete([2, 2]) if agent == "seller_0" else spaces.Discrete(2, start=5)

    def reset(self, seed=None, options=None):
        self.day, self.agents, self.seed = 0, ["seller_0", "buyer_0"], seed
        return self.observe(), {"seller_0": {"action_mask": (np.int8([0, 1]), np.int8([1, 1]))}, "buyer_0": {}}

    def observe(self):
        buyer = {"observation": np.float32([self.day, self.seed]), "action_mask": np.int8([1, self.day > 0])}
        return {agent: 2 if agent == "seller_0" else buyer for agent in self.agents}

    def step(self, actions):
        assert all(self.action_space(agent).contains(actions[agent]) for agent in self.agents)
        self.day += 1
        self.agents += ["buyer_1"] if self.day == 1 else []
        observations, everyone = self.observe(), self.agents
        rewards = {agent: float(np.sum(actions.get(agent, 0))) for agent in everyone}
        terminations = {agent: agent == "seller_0" for agent in everyone}
        truncations = dict.fromkeys(everyone, self.day == self.days)
        self.agents = [agent for agent in everyone if not terminations[agent] and not truncations[agent]]
        return observations, rewards, terminations, truncations, {agent: {} for agent in everyone}


class Nim(AECEnv):
    """Take one stick or two. Whoever takes the last earns 1, and the other loses 3."""

    def __init__(self, sticks=4):
        self.metadata, self.start, self.possible_agents = {}, sticks, ["player_0", "player_1"]

    def observation_space(self, agent):
        return spaces.Box(0, 99, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.sticks, self.agents, self.agent_selection = self.start, self.possible_agents[:], "player_0"
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0), dict.fromkeys(self.agents, 0)
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        self.infos = {agent: {} for agent in self.agents}

    def observe(self, agent):
        return np.float32([self.sticks])

    def step(self, action):
        if self.terminations[self.agent_selection]:
            return self._was_dead_step(action)
        mover, other = self.agent_selection, self.agents[self.agent_selection == "player_0"]
        self.sticks -= action + 1
        self.infos[other] = {"action_mask": np.int8([1, self.sticks > 1])}
        if self.sticks == 0:
            self.rewards, self.terminations = {mover: 1, other: -3}, dict.fromkeys(self.agents, True)
        self.agent_selection = other


parallel_env = Market
