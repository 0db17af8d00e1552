"""Rules to measure a learned policy against. They run under the same interlocking."""

import numpy as np

from wayside_envs.contract import Policy, Rows, Simulator
from wayside_envs.rail.observation import FEATURES
from wayside_envs.rail.scene import GO, KEEP, PUSH


def shortest_path(simulator: Simulator, seed: int) -> Policy:
    """Enter as soon as it is safe, keep to the cheapest route through all stops, and go when the way is clear."""
    off_map = FEATURES.index("off_map")

    def act(rows: Rows) -> np.ndarray:
        must_push = rows.mask[:, PUSH] & (rows.observation[:, off_map] > 0)
        return np.where(rows.mask[:, GO], GO, np.where(must_push, PUSH, KEEP))

    return act
