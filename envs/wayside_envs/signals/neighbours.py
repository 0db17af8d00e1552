"""Signals so close together that they work as one junction, and the reward that they share."""

import functools

import numpy as np

from wayside_envs.contract import Rows
from wayside_envs.signals.reward import NEIGHBOUR_DELAY
from wayside_envs.signals.scenario import Network, Scenario

NEAR = 60.0
"""From centre to centre. The road between such signals holds a few vehicles, so one's queue is the other's doing."""


def share_rewards(rows: Rows, scenarios: dict[int, Scenario], share: float) -> None:
    """Replace this share of each reward by that of the nearest neighbour. A scene has rows for all its signals."""
    firsts = np.flatnonzero(rows.agent == 0)
    if len(firsts):
        others = np.concatenate([first + _neighbours(scenarios[rows.scene[first]].network) for first in firsts])
        taken = share * (others != np.arange(len(others)))
        rows.reward_parts[:] *= 1 - taken[:, None]
        rows.reward_parts[:, NEIGHBOUR_DELAY] = taken * rows.reward[others]
        rows.reward[:] += share * (rows.reward[others] - rows.reward)


@functools.lru_cache(maxsize=1024)
def _neighbours(network: Network) -> np.ndarray:
    """By intersection: the nearest other one, or itself if none is near."""
    places = network.intersections["x"] + 1j * network.intersections["y"]
    distances = abs(places[:, None] - places)
    np.fill_diagonal(distances, NEAR)
    return distances.argmin(axis=1)
