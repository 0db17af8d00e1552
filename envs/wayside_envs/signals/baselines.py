"""Rules to measure a learned policy against. Apart from the fixed plan, they read the same observations."""

import numpy as np

from wayside_envs.contract import Policy, Rows, Simulator
from wayside_envs.signals.control import ALL_STOP, OVERRIDE
from wayside_envs.signals.observation import phase_feature, total_feature
from wayside_envs.signals.simulator import SignalBatch

MAX_GREEN = 30.0
EXTENDING = 2.0
"""`actuated` keeps a green while more than this many vehicles for each busy lane would use the next step."""

ARRIVAL_WEIGHT, INERTIA, CHANGE_COST = 1.0, 1.2, 0.5
"""`max-pressure` adds those about to arrive to the queues, and favours the current phase by a factor and a sum."""
MAX_RED = 180.0
"""It serves a vehicle that has stood at red for this long, whatever the pressure."""


def fixed_time(simulator: Simulator, seed: int) -> Policy:
    """The network's own plan, to the second. Generated networks have Webster's splits and green-wave offsets."""
    assert isinstance(simulator, SignalBatch)
    return simulator.plan_actions


def actuated(simulator: Simulator, seed: int) -> Policy:
    """Keep a green until its traffic thins out or its maximum is up, then serve the next phase that has a call."""

    def act(rows: Rows) -> np.ndarray:
        seen, every = rows.observation, np.arange(len(rows.mask))
        current = phase_feature(seen, "current")[:, :OVERRIDE].argmax(axis=1)
        using = (phase_feature(seen, "leaving") + phase_feature(seen, "yielding"))[every, current]
        flowing = phase_feature(seen, "cut_off")[:, ALL_STOP]
        is_busy = flowing > EXTENDING * phase_feature(seen, "lanes")[every, current] + 0.5
        extends = is_busy & (total_feature(seen, "green_for") < MAX_GREEN)
        waiting = phase_feature(seen, "newly") + phase_feature(seen, "freed")
        gains = phase_feature(seen, "arriving") - using[:, None]
        calls = ((waiting > 0.5) | (gains > 0.5)) & rows.mask
        turn = (np.arange(ALL_STOP) - current[:, None] - 1) % ALL_STOP
        following = np.where(calls[:, :ALL_STOP], turn, ALL_STOP).argmin(axis=1)
        return _preempt(rows, np.where(extends | ~calls[:, :ALL_STOP].any(axis=1), current, following))

    return act


def max_pressure(simulator: Simulator, seed: int) -> Policy:
    """Serve the phase whose queues most exceed those that they feed, with a bias against changing."""

    def act(rows: Rows) -> np.ndarray:
        seen = rows.observation
        pressure = phase_feature(seen, "pressure") + ARRIVAL_WEIGHT * phase_feature(seen, "arriving")
        pressure += phase_feature(seen, "current") * ((INERTIA - 1) * np.maximum(pressure, 0) + CHANGE_COST)
        is_overdue = (phase_feature(seen, "longest_wait") > MAX_RED) & (phase_feature(seen, "newly") > 0.5)
        pressure = np.where(is_overdue, phase_feature(seen, "longest_wait") * 1e3, pressure)
        return _preempt(rows, np.where(rows.mask, pressure, -np.inf)[:, :OVERRIDE].argmax(axis=1))

    return act


def _preempt(rows: Rows, actions: np.ndarray) -> np.ndarray:
    return np.where(rows.mask[:, OVERRIDE], OVERRIDE, actions)
