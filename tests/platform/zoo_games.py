"""Small PettingZoo and Gymnasium environments whose results can be worked out by hand."""

import gymnasium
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
        if self.continuous and agent == "seller_0":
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

    def __init__(self, sticks=4, blind=()):
        self.blind = blind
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
        return None if self.sticks in self.blind else np.float32([self.sticks])

    def step(self, action):
        if self.terminations[self.agent_selection]:
            return self._was_dead_step(action)
        mover, other = self.agent_selection, self.agents[self.agent_selection == "player_0"]
        self.sticks -= action + 1
        self.infos[other] = {"action_mask": np.int8([1, self.sticks > 1])}
        if self.sticks == 0:
            self.rewards, self.terminations = {mover: 1, other: -3}, dict.fromkeys(self.agents, True)
        self.agent_selection = other


class Shifts(ParallelEnv):
    """Each worker observes only in its own hours, earns the hour's number in every one, and is cut off after five."""

    def __init__(self, awake, silence="left out"):
        self.metadata, self.awake, self.silence, self.possible_agents = {}, awake, silence, ["w0", "w1"]

    def observation_space(self, agent):
        return spaces.Box(0, 99, (1,))

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.hour, self.agents, self.sent, self.looked_up, Shifts.latest = 0, self.possible_agents[:], [], [], self
        return self.observe(), {}

    def observe(self):
        awake = [agent for agent, hours in zip(self.possible_agents, self.awake, strict=True) if self.hour in hours]
        silent = dict.fromkeys(self.possible_agents) if self.silence == "none" else {}
        return silent | {agent: np.float32([10 + self.hour]) for agent in awake}

    def step(self, actions):
        self.sent.append(dict(actions))
        self.looked_up.append([actions[agent] for agent in self.agents])
        self.hour += 1
        everyone, self.agents = self.agents, self.agents if self.hour < 5 else []
        info = {"hour": np.int64(self.hour), "late": np.bool_(self.hour > 3), "score": -1, "word": "a", "odd": np.nan}
        infos = {agent: info | {"bumps": index} for index, agent in enumerate(everyone)}
        return self.observe(), dict.fromkeys(everyone, self.hour), {}, dict.fromkeys(everyone, self.hour == 5), infos


class Dials(ParallelEnv):
    """Each agent observes its own last action."""

    def __init__(self, bounded=True):
        self.metadata, self.possible_agents = {}, ["large_0", "small_0"]
        large = spaces.Box(np.float32([[0, 0], [-4, -4]]), np.float32([[1, 2], [0, 4]]))
        self.boxes = {"large_0": large, "small_0": spaces.Box(10, 20 if bounded else np.inf, (1,), np.float64)}

    def observation_space(self, agent):
        return self.boxes[agent]

    action_space = observation_space

    def reset(self, seed=None, options=None):
        self.agents = self.possible_agents[:]
        return {agent: box.low for agent, box in self.boxes.items()}, {}

    def step(self, actions):
        assert all(box.contains(actions[agent]) for agent, box in self.boxes.items())
        return actions, {agent: action.sum() for agent, action in actions.items()}, {}, {}, {}


class Crowd(ParallelEnv):
    """Each observes its number plus the time. The state is all of that, but a secret one is negated in the end."""

    def __init__(self, size=2, secret=False):
        self.metadata, self.secret, self.closed = {}, secret, False
        self.possible_agents = [f"{('even', 'odd')[index % 2]}_{index}" for index in range(size)]
        self.box, self.moves = spaces.Box(0, 9999, (1,)), spaces.Discrete(2)

    def observation_space(self, agent):
        return self.box

    def action_space(self, agent):
        return self.moves

    def reset(self, seed=None, options=None):
        self.time, self.states, self.agents, Crowd.latest = 0, 0, self.possible_agents[:], self
        return self.observe(), {}

    def observe(self):
        return {agent: np.float32([index + self.time]) for index, agent in enumerate(self.possible_agents)}

    def state(self):
        self.states += 1
        return np.concatenate(list(self.observe().values())) * (-1 if self.secret and self.time == 3 else 1)

    def step(self, actions):
        self.time += 1
        self.agents = self.agents if self.time < 3 else []
        return self.observe(), {}, dict.fromkeys(actions, self.time == 3), {}, {}

    def close(self):
        self.closed = True


class LiveCrowd(Crowd):
    """Its state is made of the live agents' values, and so fails once all have ended."""

    def state(self):
        return np.concatenate([-self.observe()[agent] for agent in self.agents])


class BrokenCrowd(Crowd):
    def state(self):
        raise KeyError("position")


class Camera(gymnasium.Env):
    """One agent sees noise."""

    def __init__(self, shape=(6, 5, 3)):
        picture = spaces.Box(0, 255, tuple(shape), np.uint8)
        parts = {"gear": spaces.Discrete(3, start=1), "picture": picture, "speed": spaces.Box(0, 1, (1,))}
        self.observation_space, self.action_space = spaces.Dict(parts), spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), float(action), False, False, {}


class Race(gymnasium.Env):
    """Two agents share one reward, and end one step apart."""

    observation_space = action_space = spaces.Tuple([spaces.Discrete(3)] * 2)

    def reset(self, seed=None, options=None):
        self.time = 0
        return (0, 0), {"action_mask": [[0, 1, 1], [0, 0, 1]]}

    def step(self, actions):
        assert actions == (1, 2)
        self.time += 1
        return (self.time,) * 2, 3, [True, self.time == 2], False, [{}, {"action_mask": [0, 0, 1]}]


parallel_env = Market
