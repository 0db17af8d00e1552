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
    following = _following_rows(_agent_keys(rows))
    closed = (rows.status == CHOOSING) & (following >= 0)
    discounts = np.float32(gamma) ** rows.elapsed * (rows.status != ENDED)
    return Estimate(_accumulate(closed, following, rows.reward, discounts, values, float(gae_lambda)), closed)


def against_group(rows: Rows, returns: np.ndarray, groups: np.ndarray, size: int) -> np.ndarray:
    """Each decision's return, less the mean at the same agent's same decision in the other episodes of its group.

    `rows` are whole episodes. An agent that has ended by then counts with a return of 0.
    """
    _, positions = trajectories(rows)
    _, moments = np.unique(np.stack([groups, rows.agent, positions], axis=1), axis=0, return_inverse=True)
    others = np.bincount(moments.ravel(), returns)[moments.ravel()] - returns
    return (returns - others / (size - 1)).astype(np.float32)


def trajectories(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the first of its agent's rows in this episode, and how many of those come before it."""
    return _trajectories(_agent_keys(rows), rows.status)


def _agent_keys(rows: Rows) -> np.ndarray:
    return rows.scene.astype(np.int64) * (rows.agent.max() + 1) + rows.agent


@entry
def _trajectories(agents: np.ndarray, statuses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    firsts, positions = np.arange(len(agents)), np.zeros(len(agents), np.int64)
    latest = np.full(agents.max() + 1, -1, np.int64)
    for row, agent in enumerate(agents):
        before = latest[agent]
        if before >= 0:
            firsts[row], positions[row] = firsts[before], positions[before] + 1
        latest[agent] = row if statuses[row] == CHOOSING else -1
    return firsts, positions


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
