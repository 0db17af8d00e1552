"""The state of one episode."""

import functools
import random
from typing import NamedTuple

import numpy as np

from wayside_envs.logiflow.tasks import DRAINS, KINDS, NODES, NORTH, TASKS, WEIGHTS, Order, Scenario, Targets
from wayside_envs.twister import TWISTER, WORDS

LONGEST_TRAVEL = 9

STATE = np.dtype(
    [
        # The task.
        *((name, np.int64) for name in ("steps", "difficulty")),
        *((name, np.float64) for name in ("disruption_rate", "cascade_rate")),
        *((f"target_{name}", np.float64) for name in Targets._fields),
        *((name, np.float64, NODES) for name in ("drains", "risks")),
        # The network now.
        ("loads", np.float64, NODES),
        *((name, np.int64) for name in ("step", "parcel_count", "disruption_count", "backlog", "streak", "last_arc")),
        *((name, np.float64) for name in ("pressure", "order_volume", "gap", "reward")),
        ("projected", np.float64, len(WEIGHTS)),  # the parts of the score that the episode is heading for
        # The latest move, or the next one if it is `proposed`.
        *((name, np.int64) for name in ("source", "dest", "proposed", "valid")),
        ("volume", np.float64),
        # Sums over the episode.
        *((name, np.int64) for name in ("deliveries", "hits", "priority_orders", "bottlenecks", "invalid_moves")),
        *((name, np.float64) for name in ("delivered", "gaps", "rewards", "recoveries")),
    ]
)
ORDER = np.dtype([(name, np.float64 if name == "volume" else np.int64) for name in Order._fields])
PARCEL = np.dtype(
    [
        *((name, np.int64) for name in ("source", "dest", "remaining_steps", "priority", "retailer")),
        ("volume", np.float64),
    ]
)
DISRUPTION = np.dtype([*((name, np.int64) for name in ("node", "kind", "remaining_steps")), ("severity", np.float64)])


class Scene(NamedTuple):
    state: np.ndarray
    """One record."""
    twister: np.ndarray
    """One record."""
    orders: np.ndarray
    """One for each step, and an empty one for after the last."""
    parcels: np.ndarray
    """Those under way come first, the oldest at the front. So do the active disruptions."""
    disruptions: np.ndarray


def start_scene(scenario: Scenario) -> Scene:
    state, orders = _opening(scenario.task)
    twister = np.array([(random.Random(scenario.seed).getstate()[1][:WORDS], WORDS)], TWISTER)
    return Scene(
        state.copy(), twister, orders, np.zeros(LONGEST_TRAVEL, PARCEL), np.zeros(NODES * len(KINDS), DISRUPTION)
    )


@functools.cache
def _opening(name: str) -> tuple[np.ndarray, np.ndarray]:
    task, state = TASKS[name], np.zeros(1, STATE)
    for field in ("steps", "disruption_rate", "cascade_rate", "risks", "loads"):
        state[field] = getattr(task, field)
    for field, target in task.targets._asdict().items():
        state[f"target_{field}"] = target
    state["difficulty"], state["order_volume"] = list(TASKS).index(name), round(task.order(0).volume, 2)
    state["drains"] = [round(drain * task.drain_scale, 2) for drain in DRAINS]
    orders = np.zeros(task.steps + 1, ORDER)
    orders["retailer"] = NORTH
    orders[: task.steps] = [task.order(index) for index in range(task.steps)]
    return state, orders
