"""A scene's rows and its metrics, from what any engine has put in its `Control`."""

from typing import NamedTuple

import numpy as np

from wayside_envs.batch import Table
from wayside_envs.compiled import Record, entry, inline, kernel
from wayside_envs.contract import CHOOSING, CUT_OFF
from wayside_envs.signals.bounds import follow_plans, offer, offer_step, register_calls
from wayside_envs.signals.control import OVERRIDE, PARTS, TERMS, Control, has
from wayside_envs.signals.detectors import read_loops, track
from wayside_envs.signals.observation import observe, observe_neighbours, squash_queue
from wayside_envs.signals.reward import earn, grade_step
from wayside_envs.signals.scenario import NONE, STEP, Scenario
from wayside_envs.signals.sensing import read_approaches, sort_sightings

USAGE_RATE = 0.05
"""The weight of one step in a movement's running mean of vehicles."""
HALF_SCORE_DELAY = 60.0
"""Outside the graded tasks, the score is 1 without delay and a half at this one."""
PENALTIES = ("delay_entering", "delay_standing", "delay_slowing")


class Losses(NamedTuple):
    """Of all vehicles that were due to depart, finished or not. The three after the counts are seconds, in sum."""

    vehicles: int
    arrived: int
    never_entered: int
    entering: float
    standing: float
    slowing: float
    worst_delay: float
    transit_delay: float
    pedestrian_wait: float
    longest_red: float


@entry
def write_rows(control: Control, table: Table, first_row: int, scene: int) -> int:
    """Take in a reading, write a row for each intersection with a choice, and return the next free row."""
    _take_reading(control)
    return _fill_rows(control, table, first_row, scene)


@kernel
def _take_reading(control: Control) -> None:
    clock = control.clock[0]
    follow_plans(control)
    if clock.has_detectors:
        read_loops(control)
        track(control)
    else:
        sort_sightings(control)
    is_step = clock.now % STEP == 0
    for gate in control.gates:
        gate.in_step += gate.passed
        gate.passed = 0
    if is_step and clock.now > 0:
        grade_step(control)
        for gate in control.gates:
            if gate.intersection != NONE:
                control.signals[gate.intersection].passed += gate.in_step
                gate.usage += USAGE_RATE * (gate.in_step - gate.usage)
                gate.in_step = 0
    read_approaches(control)
    register_calls(control)
    earn(control)


@kernel
def _fill_rows(control: Control, table: Table, first_row: int, scene: int) -> int:
    clock, count, lost, queued, row = control.clock[0], len(control.signals), 0.0, 0.0, first_row
    for index, signal in enumerate(control.signals):
        if clock.is_stepped:
            offer_step(control, signal)
        if clock.is_stepped or offer(control, signal) or clock.now >= clock.end:
            table.scene[row], table.agent[row] = scene, index
            _fill_row(control, signal, table, row)
            observe_neighbours(control, index, table.entities[row], table.entity_mask[row])
            row += 1
        lost -= signal.rate / count
        queued += squash_queue(signal.queued) / count
    for each in range(first_row, row):
        table.summary[each, 0], table.summary[each, 1] = lost, queued
        table.summary[each, 2] = 1 - clock.now / clock.end
    clock.has_begun = True
    return row


@inline
def _fill_row(control: Control, signal: Record, table: Table, row: int) -> None:
    clock = control.clock[0]
    observe(control, signal, table.observation[row])
    for action in range(OVERRIDE):
        table.mask[row, action] = has(signal.offered, action)
    table.mask[row, OVERRIDE] = signal.rescue != NONE and (clock.is_stepped or has(signal.offered, signal.rescue))
    table.status[row] = CHOOSING if clock.now < clock.end else CUT_OFF
    table.elapsed[row], table.reward[row], signal.asked_at = clock.now - signal.asked_at, 0, clock.now
    for part in range(len(PARTS)):
        table.reward[row] += signal.earned[part]
        table.reward_parts[row, part], signal.earned[part] = signal.earned[part], 0


def metrics(control: Control, scenario: Scenario, losses: Losses) -> dict[str, float]:
    vehicles = max(losses.vehicles, 1)
    parts = [float(seconds) / vehicles for seconds in (losses.entering, losses.standing, losses.slowing)]
    terms = dict(zip(TERMS, np.mean(control.signals["term_sums"] / scenario.steps, axis=0).tolist(), strict=True))
    return {
        "score": terms["reward"] if scenario.graded else HALF_SCORE_DELAY / (HALF_SCORE_DELAY + sum(parts)),
        "delay": sum(parts),
        **{name: float(getattr(losses, name)) for name in ("pedestrian_wait", "longest_red", "worst_delay")},
        "transit_delay": float(losses.transit_delay),
        **dict(zip(PENALTIES, parts, strict=True)),
        "vehicles": float(losses.vehicles),
        "arrived": float(losses.arrived) / vehicles,
        "never_entered": float(losses.never_entered) / vehicles,
        **({name: terms[name] for name in TERMS[:-1]} if scenario.graded else {}),
    }
