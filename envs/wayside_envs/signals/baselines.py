"""Rules to measure a learned policy against. Apart from the programs, they read the same observations."""

from typing import Any, NamedTuple

import numpy as np

from wayside_envs.contract import Policy, Rows, Simulator
from wayside_envs.signals.control import ACTUATED, ALL_STOP, DELAY_BASED, OVERRIDE, OWN
from wayside_envs.signals.observation import phase_feature, total_feature
from wayside_envs.signals.scenario import STEP, YELLOW
from wayside_envs.signals.simulator import SignalBatch


class Tuning(NamedTuple):
    max_green: float
    extending: float
    """`actuated` keeps a green while more than this many vehicles for each busy lane would use the next 10 seconds."""
    arrival_weight: float
    """`max-pressure` adds to the queues those about to arrive, with this weight."""
    inertia: float
    change_cost: float
    """It favours the current phase by a factor and a sum. The factor is for a clearance of 3 s, and grows with that."""
    flow_inertia: float
    flow_cost: float
    queue_weight: float
    """`max-flow` does the same with its rates, to which it adds this much for each vehicle of the pressure."""


STEPPED = Tuning(30, 2.0, 1.0, 1.2, 0.5, 1.0, 0.0, 0.05)
CONTROLLED = Tuning(40, 1.5, 1.0, 1.5, 0.6, 1.25, 0.02, 0.05)
"""For a choice every 10 seconds, and for more frequent ones."""
LONG_CLEARANCE = 7
"""A longer one is that of a crossing, which vehicles seldom wait for."""
MAX_RED = 180.0
"""Without the controller, a rule serves a vehicle that has stood at red for this long."""


def fixed_time(simulator: Simulator, seed: int) -> Policy:
    """The network's own plan, to the second. Generated networks have Webster's splits and green-wave offsets."""
    return _hand_over(simulator, OWN)


def sumo_actuated(simulator: Simulator, seed: int) -> Policy:
    """The plan's phases in turn, each green held by SUMO's gap-based logic for 5 to 50 seconds."""
    return _hand_over(simulator, ACTUATED)


def sumo_delay_based(simulator: Simulator, seed: int) -> Policy:
    """The plan's phases in turn, each green held by SUMO's delay-based logic for 5 to 50 seconds."""
    return _hand_over(simulator, DELAY_BASED)


def actuated(simulator: Simulator, seed: int) -> Policy:
    """Keep a green until its traffic thins out or its maximum is up, then serve the next phase that has a call."""

    def act(rows: Rows) -> np.ndarray:
        seen, every, tuning = rows.observation, np.arange(len(rows.mask)), _tuning(rows)
        current = phase_feature(seen, "current")[:, :OVERRIDE].argmax(axis=1)
        using = (phase_feature(seen, "leaving") + phase_feature(seen, "yielding"))[every, current]
        flowing = phase_feature(seen, "cut_off")[:, ALL_STOP]
        is_busy = flowing > tuning.extending[:, 0] * phase_feature(seen, "lanes")[every, current] + 0.5
        extends = is_busy & (total_feature(seen, "green_for") < tuning.max_green[:, 0])
        waiting = phase_feature(seen, "newly") + phase_feature(seen, "freed")
        gains = phase_feature(seen, "arriving") - using[:, None]
        calls = (((waiting > 0.5) | (gains > 0.5)) & rows.mask)[:, :ALL_STOP]
        keeps = (extends | ~calls.any(axis=1)) & rows.mask[every, current]
        turn = (np.arange(ALL_STOP) - current[:, None] - 1) % ALL_STOP + ALL_STOP * ~calls
        following = np.where(rows.mask[:, :ALL_STOP], turn, np.inf).argmin(axis=1)
        return _preempt(rows, np.where(keeps, current, following))

    return act


def max_pressure(simulator: Simulator, seed: int) -> Policy:
    """Serve the phase whose queues most exceed those that they feed, with a bias against changing."""

    def act(rows: Rows) -> np.ndarray:
        seen, tuning = rows.observation, _tuning(rows)
        pressure = phase_feature(seen, "pressure") + tuning.arrival_weight * phase_feature(seen, "arriving")
        return _best(rows, pressure, tuning.inertia, tuning.change_cost)

    return act


def max_flow(simulator: Simulator, seed: int) -> Policy:
    """Serve the phase that would pass the most vehicles a second, counting the time that a change takes."""

    def act(rows: Rows) -> np.ndarray:
        seen, tuning = rows.observation, _tuning(rows)
        rate = phase_feature(seen, "rate") + tuning.queue_weight * phase_feature(seen, "pressure")
        return _best(rows, rate, tuning.flow_inertia, tuning.flow_cost)

    return act


def _hand_over(simulator: Simulator, program: int) -> Policy:
    assert isinstance(simulator, SignalBatch)
    simulator.program = program
    return simulator.plan_actions


def _tuning(rows: Rows) -> Any:
    """Each constant as a column, with a value for each row."""
    is_stepped = total_feature(rows.observation, "interval") > STEP - 1
    return Tuning._make(np.array([CONTROLLED, STEPPED], np.float32)[is_stepped.astype(int)].T[:, :, None])


def _best(rows: Rows, worth: np.ndarray, inertia: np.ndarray, change_cost: np.ndarray) -> np.ndarray:
    seen = rows.observation
    bonus = (inertia - 1) * (total_feature(seen, "clearance")[:, None].round().clip(max=LONG_CLEARANCE) / YELLOW)
    worth = worth + phase_feature(seen, "current") * (bonus * np.maximum(worth, 0) + change_cost)
    waited = phase_feature(seen, "longest_wait")
    worth = np.where((waited > MAX_RED) & (phase_feature(seen, "newly") > 0.5), waited * 1e3, worth)
    return _preempt(rows, np.where(rows.mask, worth, -np.inf)[:, :OVERRIDE].argmax(axis=1))


def _preempt(rows: Rows, actions: np.ndarray) -> np.ndarray:
    return np.where(rows.mask[:, OVERRIDE], OVERRIDE, actions)
