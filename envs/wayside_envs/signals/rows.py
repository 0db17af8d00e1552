"""A scene's rows and its metrics, from what any engine has put in its `Control`."""

from typing import NamedTuple

import numpy as np

from wayside_envs.batch import Table
from wayside_envs.compiled import entry, kernel
from wayside_envs.contract import CHOOSING, CUT_OFF
from wayside_envs.signals.control import ALL_STOP, OVERRIDE, TERMS, Control
from wayside_envs.signals.observation import ALL_QUEUED, add_movement, observe
from wayside_envs.signals.reward import grade_step, learning_reward
from wayside_envs.signals.scenario import NONE, STEP, Scenario
from wayside_envs.signals.sensing import sort_sightings

USAGE_RATE = 0.05
"""The weight of one step in a movement's running mean of vehicles."""
HALF_SCORE_DELAY = 60.0
"""Outside the graded tasks, the score is 1 without delay and a half at this one."""
PENALTIES = ("delay_entering", "delay_standing", "delay_slowing")


class Losses(NamedTuple):
    """Of all vehicles that were due to depart, finished or not. The last three are seconds, in sum."""

    vehicles: int
    arrived: int
    never_entered: int
    entering: float
    standing: float
    slowing: float


@entry
def write_rows(control: Control, table: Table, first_row: int, scene: int, upstream_share: float) -> int:
    """Write a row for every intersection, clear the step's counts, and return the next free row."""
    end_row = first_row + len(control.signals)
    table.observation[first_row:end_row] = 0
    if control.clock[0].now > 0:
        grade_step(control)
    sort_sightings(control)
    _fill_rows(control, table, first_row, scene, upstream_share)
    return end_row


@kernel
def _fill_rows(control: Control, table: Table, first_row: int, scene: int, upstream_share: float) -> None:
    clock, count, lost, queued = control.clock[0], len(control.signals), 0.0, 0.0
    for gate in control.gates:
        if gate.intersection != NONE:
            gate.usage += USAGE_RATE * (gate.passed - gate.usage)
            row = first_row + gate.intersection
            add_movement(gate, control.signals[gate.intersection].phases, table.observation[row])
            gate.passed, gate.released, gate.held = 0, 0, 0
    for index in range(count):
        signal, row = control.signals[index], first_row + index
        observe(control, signal, table.observation[row])
        may_change = signal.phase == ALL_STOP or clock.now - signal.green_since >= clock.min_green
        for action in range(OVERRIDE):
            exists = action < signal.phases or action == ALL_STOP
            table.mask[row, action] = action == signal.phase or (exists and may_change)
        table.mask[row, OVERRIDE] = signal.rescue != NONE
        table.scene[row], table.agent[row] = scene, index
        table.status[row] = CHOOSING if clock.now < clock.end else CUT_OFF
        table.reward[row] = learning_reward(signal, upstream_share, table.reward_parts[row])
        table.elapsed[row] = min(clock.now, STEP)
        signal.lost, signal.lost_after = 0, 0
        lost -= table.reward[row] / count
        queued += table.observation[row, ALL_QUEUED] / count
    for row in range(first_row, first_row + count):
        table.summary[row, 0], table.summary[row, 1] = lost, queued
        table.summary[row, 2] = 1 - clock.now / clock.end


def metrics(control: Control, scenario: Scenario, losses: Losses) -> dict[str, float]:
    vehicles = max(losses.vehicles, 1)
    parts = [float(seconds) / vehicles for seconds in (losses.entering, losses.standing, losses.slowing)]
    terms = dict(zip(TERMS, np.mean(control.signals["term_sums"] / scenario.steps, axis=0).tolist(), strict=True))
    return {
        "score": terms["reward"] if scenario.graded else HALF_SCORE_DELAY / (HALF_SCORE_DELAY + sum(parts)),
        "delay": sum(parts),
        **dict(zip(PENALTIES, parts, strict=True)),
        "vehicles": float(losses.vehicles),
        "arrived": float(losses.arrived) / vehicles,
        "never_entered": float(losses.never_entered) / vehicles,
        **({name: terms[name] for name in TERMS[:-1]} if scenario.graded else {}),
    }
