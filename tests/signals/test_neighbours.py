"""Signals that are close together share their rewards."""

from dataclasses import replace

import numpy as np

from wayside_envs.signals.built_in import built_in
from wayside_envs.signals.simulator import Options, QueueSimulator


def test_only_near_signals_share_their_rewards():
    scenario = built_in("hard").draw(0)
    intersections = scenario.network.intersections.copy()
    intersections["x"], intersections["y"] = [0, 500, 30, 570], 0
    scenario = replace(scenario, network=replace(scenario.network, intersections=intersections))

    def rewards(share, column="reward"):
        simulator = QueueSimulator(2, lambda scene: replace(scenario, seed=scene), Options(neighbour_share=share))
        simulator.reset()
        return sum(simulator.step(np.zeros(8, int)).arrays[column] for _ in range(10)).reshape(2, 4, -1)

    own = rewards(0)
    assert len(np.unique(own)) == 8
    np.testing.assert_allclose(rewards(0.25), 0.75 * own + 0.25 * own[:, [2, 1, 0, 3]], rtol=1e-5)
    taken = np.array([0.25, 0, 0.25, 0])[:, None]
    parts = np.concatenate([(1 - taken) * own, 0 * own, taken * own[:, [2, 1, 0, 3]], 0 * own, 0 * own], axis=2)
    np.testing.assert_allclose(rewards(0.25, "reward_parts"), parts, rtol=1e-5)
