"""Rules to measure a learned policy against. They see the same observations and run under the same interlocking."""

from typing import NamedTuple

import numpy as np

from wayside_envs.contract import Policy, Rows, Simulator
from wayside_envs.rail.observation import (
    BRIEF,
    DRAFT_FEATURES,
    DRAFT_SIZE,
    DRAFTS,
    FEATURES,
    LONG,
    ONE_STOP,
    SHORT,
    unsquash,
)
from wayside_envs.rail.scene import DIVERT, GO, KEEP, PUSH, SKIP_STOP
from wayside_envs.rail.simulator import RailSimulator
from wayside_envs.rail.state import REWARDS, STOP_LATE, STOP_MISSED


class Prices(NamedTuple):
    """What `greedy` reckons with, in steps of lateness. `experiments/tune_greedy.py` searches for them."""

    time: float = 0.3
    """Added to every train's urgency, except when it weighs leaving out a stop."""
    harm: float = 1.0
    """The weight of other trains' delay against its own."""
    opposing: float = 0.0
    """A cell that an opposing train wants next."""
    diverting: float = 0.0
    staying_off: float = 300.0
    """A train enters the map unless that costs more than this."""
    impatience: float = 0.5
    """Added to that for each step that it has waited."""


TUNED = Prices()


def shortest_path(simulator: Simulator, seed: int) -> Policy:
    """Enter as soon as it is safe, keep to the cheapest route through all stops, and go when the way is clear."""

    def act(rows: Rows) -> np.ndarray:
        must_push = rows.mask[:, PUSH] & (_feature(rows, "off_map") > 0)
        return np.where(rows.mask[:, GO], GO, np.where(must_push, PUSH, KEEP))

    return act


def greedy(simulator: Simulator, seed: int, prices: Prices = TUNED) -> Policy:
    """Take the action that costs this train and those it holds up the least, by the interlocking's forecast."""
    assert isinstance(simulator, RailSimulator)
    weights = REWARDS[simulator.options.rewards]

    def act(rows: Rows) -> np.ndarray:
        urgency = 2 * _feature(rows, "urgency")[:, None]
        time_lost = _of_each_draft(rows, "time_lost", BRIEF)
        harm = _of_each_draft(rows, "harm", BRIEF) + prices.time * _of_each_draft(rows, "holds_up", BRIEF)
        costs = np.zeros(rows.mask.shape)
        costs[:, GO:] = (
            urgency * time_lost
            + prices.harm * harm
            + weights[STOP_MISSED] * _of_each_draft(rows, "stops_lost", ONE_STOP)
            + prices.opposing * _of_each_draft(rows, "more_opposing", BRIEF)
        )
        costs[:, GO:SKIP_STOP] += prices.time * time_lost[:, :-1]
        costs[:, DIVERT:SKIP_STOP] += prices.diverting
        lateness_at_stop = np.maximum(-unsquash(_feature(rows, "slack_at_stop"), LONG), 0)
        costs[:, SKIP_STOP] += weights[STOP_MISSED] * _feature(rows, "at_platform")
        costs[:, SKIP_STOP] -= weights[STOP_LATE] * lateness_at_stop
        waited = unsquash(_feature(rows, "waited"), SHORT)
        costs[:, KEEP] = _feature(rows, "off_map") * (prices.staying_off + prices.impatience * waited)
        return np.where(rows.mask, costs, np.inf).argmin(axis=1)

    return act


def _feature(rows: Rows, name: str) -> np.ndarray:
    return rows.observation[:, FEATURES.index(name)]


def _of_each_draft(rows: Rows, name: str, half: float) -> np.ndarray:
    return unsquash(rows.observation[:, DRAFTS + DRAFT_FEATURES.index(name) :: DRAFT_SIZE], half)
