"""Generalized advantage estimation for agents whose rows are interleaved."""

from typing import NamedTuple

import numpy as np

from wayside_envs.compiled import entry
from wayside_envs.contract import CHOOSING, ENDED, Rows


class Estimate(NamedTuple):
    advantages: np.ndarray
    closed: np.ndarray
    """Which rows are decisions whose outcome is known. The advantage of every other row is 0."""


def estimate_advantages(rows: Rows, values: np.ndarray, gamma: float, gae_lambda: float) -> Estimate:
    """`rows` are in the order of time. `gamma` is per unit of simulated time, `gae_lambda` per decision.

    A decision's outcome is its agent's next row. A decision with none yet is open, and only lends its value.
    """
    agents = rows.scene.astype(np.int64) * (rows.agent.max() + 1) + rows.agent
    following = _following_rows(agents)
    closed = (rows.status == CHOOSING) & (following >= 0)
    discounts = np.float32(gamma) ** rows.elapsed * (rows.status != ENDED)
    return Estimate(_accumulate(closed, following, rows.reward, discounts, values, float(gae_lambda)), closed)


@entry
def _following_rows(agents: np.ndarray) -> np.ndarray:
    """The index of the same agent's next row, or -1."""
    following = np.empty(len(agents), np.int32)
    latest = np.full(agents.max() + 1, -1, np.int32)
    for row in range(len(agents) - 1, -1, -1):
        following[row] = latest[agents[row]]
        latest[agents[row]] = row
    return following


@entry
def _accumulate(
    closed: np.ndarray,
    following: np.ndarray,
    rewards: np.ndarray,
    discounts: np.ndarray,
    values: np.ndarray,
    gae_lambda: float,
) -> np.ndarray:
    advantages = np.zeros(len(closed), np.float32)
    for row in range(len(closed) - 1, -1, -1):
        if closed[row]:
            outcome = following[row]
            future = values[outcome] + gae_lambda * advantages[outcome]
            advantages[row] = rewards[outcome] + discounts[outcome] * future - values[row]
    return advantages
