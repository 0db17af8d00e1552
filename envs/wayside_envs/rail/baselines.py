"""Rules to measure a learned policy against. They see the same observations and run under the same control."""

import numpy as np

from wayside_envs.contract import Policy, Rows, Simulator
from wayside_envs.rail.direct.baselines import drive
from wayside_envs.rail.direct.simulator import DirectSimulator
from wayside_envs.rail.observation import BRIEF, FEATURES, SHORT, unsquash
from wayside_envs.rail.scene import ACTIONS, GO, KEEP, PUSH

OFF_MAP, WAITED = FEATURES.index("off_map"), FEATURES.index("waited")
COSTS = [FEATURES.index(f"{action}.cost") for action in ACTIONS[GO:]]

STAYING_OFF, IMPATIENCE = 300.0, 0.5
"""`greedy` enters the map unless that costs more than this, plus so much for each step that it has waited."""


def shortest_path(simulator: Simulator, seed: int) -> Policy:
    """Enter as soon as it is safe, keep to the planned route through all stops, and go sooner where that is free."""
    if isinstance(simulator, DirectSimulator):
        return drive(simulator, is_careful=False)

    def act(rows: Rows) -> np.ndarray:
        must_push = rows.mask[:, PUSH] & (rows.observation[:, OFF_MAP] > 0)
        return np.where(rows.mask[:, GO], GO, np.where(must_push, PUSH, KEEP))

    return act


def greedy(simulator: Simulator, seed: int) -> Policy:
    """Take the action that costs this train and those behind it the least, by the interlocking's forecast."""
    if isinstance(simulator, DirectSimulator):
        return drive(simulator, is_careful=True)

    def act(rows: Rows) -> np.ndarray:
        waited = unsquash(rows.observation[:, WAITED], SHORT)
        keeping = rows.observation[:, OFF_MAP] * (STAYING_OFF + IMPATIENCE * waited)
        costs = np.column_stack([keeping, unsquash(rows.observation[:, COSTS], BRIEF)])
        return np.where(rows.mask, costs, np.inf).argmin(axis=1)

    return act
