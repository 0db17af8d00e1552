"""Rules to measure a learned policy against. They see only the same observations."""

import numpy as np

from wayside_envs.cargo.observation import COMMON_SIZE, OF_ACTION, WIDTH, unsquash
from wayside_envs.contract import Policy, Rows, Simulator


def _feature(rows: Rows, name: str) -> np.ndarray:
    """Of each row and action."""
    return rows.observation[:, COMMON_SIZE + OF_ACTION.index(name) :: WIDTH]


def greedy(simulator: Simulator, seed: int) -> Policy:
    """Take the best itinerary that has room now."""
    return lambda rows: np.where(rows.mask, _feature(rows, "extra") + _feature(rows, "waits"), 3).argmin(axis=1)


def congestion_aware(simulator: Simulator, seed: int) -> Policy:
    """Take the best itinerary after pricing what it takes from others, and its risk."""

    def act(rows: Rows) -> np.ndarray:
        return np.where(rows.mask, unsquash(_feature(rows, "priced_extra")) + _feature(rows, "waits"), np.inf).argmin(
            axis=1
        )

    return act
