"""The real Flatland beside our engine, compared after every step."""

import numpy as np
from flatland.envs.persistence import RailEnvPersister
from flatland.envs.rewards import BaseDefaultRewards, BaseECML2026Rewards

from tracks import Engine
from wayside_envs.rail.network import NOWHERE
from wayside_envs.rail.reward import metrics
from wayside_envs.rail.state import DONE

PARTS = (
    "COLLISION",
    "TARGET_LATE_ARRIVAL",
    "CANCELLATION",
    "TARGET_NOT_REACHED",
    "INTERMEDIATE_NOT_SERVED",
    "INTERMEDIATE_LATE_ARRIVAL",
    "INTERMEDIATE_EARLY_DEPARTURE",
)


class Twin(Engine):
    def __init__(self, path, rewards="ecml2026"):
        super().__init__(path, rewards)
        official = BaseECML2026Rewards() if rewards == "ecml2026" else BaseDefaultRewards()
        self.flatland, _ = RailEnvPersister.load_new(str(path), rewards=official)
        self.penalties = np.zeros((len(self.trains), len(PARTS)))

    def step(self, actions):
        _, rewards, _, _ = self.flatland.step(dict(enumerate(np.asarray(actions, np.int8))))
        super().step(actions)
        for train, reward in rewards.items():
            if any(reward.values()):
                self.penalties[train] += [float(reward[part]) for part in PARTS]

        when = f"{self.scenario.name}, step {self.flatland._elapsed_steps}"
        assert self._ours() == self._theirs(), when
        assert np.abs(self.trains["penalties"] - self.penalties).max() < 1e-9, when
        assert self.over == self.flatland.dones["__all__"], when

    def run(self, choose, steps=None):
        """At the end of the episode, the scores must agree too."""
        super().run(choose, steps)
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


def tree_as_array(node, depth):
    """One of Flatland's trees, depth first, with minus infinity for the nodes that it lacks."""
    if not isinstance(node, tuple):
        return np.full(((4 ** (depth + 1) - 1) // 3, 12), -np.inf)
    below = [tree_as_array(node.childs[branch], depth - 1) for branch in "LFRB" * (depth > 0)]
    return np.concatenate([[[float(value) for value in node[:12]]], *below])
