"""The real Flatland beside our engine, compared after every step."""

import numpy as np
from flatland.envs.persistence import RailEnvPersister
from flatland.envs.rewards import BaseDefaultRewards, BaseECML2026Rewards

from wayside_envs.rail.dynamics import play
from wayside_envs.rail.files.reading import read_scenarios
from wayside_envs.rail.network import NOWHERE
from wayside_envs.rail.reward import metrics
from wayside_envs.rail.state import DONE, Railway

PARTS = (
    "COLLISION",
    "TARGET_LATE_ARRIVAL",
    "CANCELLATION",
    "TARGET_NOT_REACHED",
    "INTERMEDIATE_NOT_SERVED",
    "INTERMEDIATE_LATE_ARRIVAL",
    "INTERMEDIATE_EARLY_DEPARTURE",
)


class Twin:
    def __init__(self, path, rewards="ecml2026"):
        official = BaseECML2026Rewards() if rewards == "ecml2026" else BaseDefaultRewards()
        self.flatland, _ = RailEnvPersister.load_new(str(path), rewards=official)
        [self.scenario] = read_scenarios(path)
        self.railway = Railway.start(self.scenario, rewards)
        self.trains = self.railway.trains
        self.penalties = np.zeros((len(self.trains), len(PARTS)))

    @property
    def over(self):
        return self.flatland.dones["__all__"]

    def step(self, actions):
        actions = np.asarray(actions, np.int8)
        _, rewards, _, _ = self.flatland.step(dict(enumerate(actions)))
        play(self.railway, actions[None])
        for train, reward in rewards.items():
            if any(reward.values()):
                self.penalties[train] += [float(reward[part]) for part in PARTS]

        when = f"{self.scenario.name}, step {self.flatland._elapsed_steps}"
        assert self._ours() == self._theirs(), when
        assert np.abs(self.trains["penalties"] - self.penalties).max() < 1e-9, when
        assert self.railway.episode[0]["over"] == self.over, when

    def run(self, choose, steps=None):
        """Play `choose(twin)` for so many steps, or to the end, where the scores must agree too."""
        while not self.over and self.flatland._elapsed_steps != steps:
            self.step(choose(self))
        if self.over:
            totals, limit = self.penalties.sum(axis=1), self.scenario.max_steps
            official = self.flatland.rewards.normalize(*totals, num_agents=len(totals), max_episode_steps=limit)
            assert abs(metrics(self.railway)["score"] - official) < 1e-12
        return self

    def _ours(self):
        places = self.scenario.network.places[self.trains["node"]].tolist()
        fields = self.trains[["node", "state", "down", "speed", "distance", "speed_unit"]].tolist()
        return [
            state
            if state == DONE
            else (None if node == NOWHERE else ((row, column), heading), state, down, speed / unit, distance / unit)
            for (row, column, heading), (node, state, down, speed, distance, unit) in zip(places, fields, strict=True)
        ]

    def _theirs(self):
        return [
            DONE
            if agent.state == DONE
            else (
                agent.current_configuration,
                agent.state,
                agent.malfunction_handler.malfunction_down_counter,
                float(agent.speed_counter.speed),
                float(agent.speed_counter.distance),
            )
            for agent in self.flatland.agents
        ]


def random_actions(seed, chances=(0.1, 0.2, 0.4, 0.2, 0.1)):
    rng = np.random.default_rng(seed)
    return lambda twin: rng.choice(5, len(twin.trains), p=chances)


def scripted(actions):
    return lambda twin: actions[twin.flatland._elapsed_steps]
