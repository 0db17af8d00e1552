"""Rules to measure a learned policy against. They see the same observations and choose among the same actions."""

import numpy as np

from wayside_envs.contract import Policy, Rows, Simulator
from wayside_envs.dispatch.actions import YIELD
from wayside_envs.dispatch.observation import BRIEF, COMMON, LEAD, OF_ACTION, expand

WEIGHTS = {"hours": 2 / 3, "total": 1 / 3, "arrivals": 0.02}
"""Of an action's forecasts, in what `greedy` takes it to cost."""
_WEIGHTS = np.array([WEIGHTS.get(name, 0) for name in OF_ACTION], np.float32)


def first_come(simulator: Simulator, seed: int) -> Policy:
    """A train that is ready for a resource before its rival would take it goes first, whatever that costs."""

    def act(rows: Rows) -> np.ndarray:
        goes_first = rows.mask & (_of_actions(rows)[..., OF_ACTION.index("goes_first")] > 0)
        return np.where(rows.observation[:, LEAD] > 0, goes_first.argmax(axis=1), YIELD)

    return act


def greedy(simulator: Simulator, seed: int) -> Policy:
    """Take the action whose forecast for all trains is the best, with more weight on the next three hours."""
    return lambda rows: forecast_costs(rows).argmin(axis=1)


def forecast_costs(rows: Rows) -> np.ndarray:
    """By row and action; infinite for those that are not allowed."""
    return np.where(rows.mask, expand(_of_actions(rows), BRIEF) @ _WEIGHTS, np.inf)


def _of_actions(rows: Rows) -> np.ndarray:
    return rows.observation[:, COMMON:].reshape(*rows.mask.shape, len(OF_ACTION))
