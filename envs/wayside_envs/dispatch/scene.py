"""The arrays that an episode adds to a plan."""

from typing import NamedTuple

import numpy as np

from wayside_envs.compiled import inline
from wayside_envs.dispatch.plan import TICK_BITS, Plan
from wayside_envs.dispatch.search import Search

CONTROL = np.dtype(
    [
        ("round", np.int64),  # counts the times at which the coming waits have been looked through
        ("next_round", np.int64),  # the second; while it is not after the clock's, the round goes on
        ("incidents", np.int64),  # so far
        ("delayed", np.int64),  # the seconds that they came to
        ("ended", np.int64),  # trains
        ("prompted", np.int64),  # a train that gets a row even without a choice, so that a planner can act; or NONE
        ("is_steered", np.bool_),  # a planner rewrites the plan itself, so trains are offered nothing
        ("has_plan", np.bool_),
    ],
    align=True,
)
CONFLICT = np.dtype(
    [
        ("train", np.int64),  # that waits
        ("operation", np.int64),  # which it could start sooner
        ("ready", np.int64),  # the second at which it could
        ("wait", np.int64),
        ("rival", np.int64),  # the train that goes first
        ("blocking", np.int64),  # the rival's operation
    ]
)
AGENT = np.dtype(
    [
        ("last_row", np.int64),  # its second
        ("own_cost", np.float64),  # as forecast then
        ("others_cost", np.float64),
        ("round", np.int64),  # the last in which one of its waits was taken up, and how many were
        ("conflicts", np.int64),
        ("had_row", np.bool_),
        ("has_ended", np.bool_),
    ],
    align=True,
)
SETTLED = np.dtype([("rival", np.int32), ("wait", np.int32)])
INCIDENT = np.dtype([("second", np.int64), ("train", np.int64), ("length", np.int64)])


class Scene(NamedTuple):
    plan: Plan
    search: Search
    control: np.ndarray
    conflict: np.ndarray
    """One element, as `control` has: what the last row asked about."""
    agents: np.ndarray
    settled: np.ndarray
    """By operation: the wait before it that was last taken up."""
    incidents: np.ndarray
    """In the order of time. Only the simulator reads them, each when its time has come."""


@inline
def now(plan: Plan) -> int:
    """The first second in which nothing has happened yet."""
    return (plan.ledger[0].clock + 1) >> TICK_BITS
