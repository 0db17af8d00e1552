"""Running many scenes, each from event to event until one of its trains has a choice to make."""

from typing import Any

import numpy as np

from wayside_envs.batch import Table
from wayside_envs.compiled import Record, entry, inline, kernel
from wayside_envs.contract import CHOOSING, ENDED
from wayside_envs.dispatch.actions import YIELD, try_action
from wayside_envs.dispatch.conflicts import take_up_conflict
from wayside_envs.dispatch.observation import (
    ACTION_COUNT,
    ACTION_SIZE,
    COMMON,
    SUMMARY,
    YIELDS,
    describe_action,
    describe_conflict,
    describe_neighbours,
    summarize_scene,
)
from wayside_envs.dispatch.plan import NONE, TICK_BITS, Plan
from wayside_envs.dispatch.scene import Scene, now
from wayside_envs.dispatch.timing import queue, update_times
from wayside_envs.dispatch.versions import roll_back, save, tally

REWARD_PARTS = "own", "others"
REWARD_UNIT = 600
"""A reward of 1 is a saving of this many of the ledger's units."""


@entry
def advance(scenes: Any, running: np.ndarray, choices: np.ndarray, table: Table, until: int) -> tuple[int, int]:
    """As `SceneBatch.advance` asks. A scene also stops at the second `until`, and may then have no rows."""
    rows, events, taken, signatures = 0, 0, 0, np.zeros(ACTION_COUNT, np.int64)
    for number in range(len(scenes)):
        if not running[number]:
            continue
        scene, first_row = scenes[number], rows
        plan, control = scene.plan, scene.control[0]
        if taken < len(choices) and choices[taken, 0] == number:
            if choices[taken, 2] != YIELD:
                try_action(plan, scene.search, scene.conflict[0], choices[taken, 2])
                save(plan)
            taken += 1
        while True:
            rows = _write_last_rows(scene, table, rows)
            if control.ended == len(plan.trains):
                running[number] = False
                break
            if _ask(scene, table, rows, signatures):
                rows += 1
                break
            if now(plan) >= until:
                break
            events += _run_on(scene, until)
        table.scene[first_row:rows] = number
    return rows, events


@inline
def _run_on(scene: Scene, until: int) -> int:
    """To the next round or incident. Returns the number of operations that have started."""
    plan, control, incidents, events = scene.plan, scene.control[0], scene.incidents, 0
    second = until if control.is_steered else min(until, control.next_round)
    if control.incidents < len(incidents):
        second = min(second, incidents[control.incidents].second)
    clock = plan.ledger[0].clock = (second << TICK_BITS) - 1
    for train in plan.trains:
        while train.at != train.exit and plan.operations[plan.operations[train.at].next].time <= clock:
            train.at, events = plan.operations[train.at].next, events + 1
    while control.incidents < len(incidents) and incidents[control.incidents].second == second:
        incident = incidents[control.incidents]
        control.incidents += 1
        if _hold(plan, incident):
            control.delayed, control.next_round = control.delayed + incident.length, second
            control.prompted = incident.train if control.is_steered else NONE
    return events


@inline
def _hold(plan: Plan, incident: Record) -> bool:
    """The train's present operation takes so much longer. Whether the train was still to reach its exit."""
    train = plan.trains[incident.train]
    if train.at == train.exit:
        return False
    operation = plan.operations[train.at]
    could_end = max((operation.time >> TICK_BITS) + operation.duration, train.held_until, incident.second)
    train.held_until = could_end + incident.length
    while operation.next != NONE and plan.operations[operation.next].time >> TICK_BITS < train.held_until:
        queue(plan, operation.next)
        operation = plan.operations[operation.next]
    update_times(plan)
    save(plan)
    return True


@inline
def _ask(scene: Scene, table: Table, row: int, signatures: np.ndarray) -> bool:
    """Write the row of the next train that has a choice in this round, if any has."""
    control, conflict = scene.control[0], scene.conflict[0]
    while not control.is_steered and control.next_round <= now(scene.plan) and take_up_conflict(scene):
        _clear_row(table, row)
        if _offer(scene, table.mask[row], table.observation[row], signatures):
            describe_conflict(scene, table.mask[row], table.observation[row])
            describe_neighbours(scene.plan, conflict, table.entities[row], table.entity_mask[row], scene.search.group)
            control.prompted = conflict.train
            break
    else:
        if control.prompted == NONE:
            return False
        _clear_row(table, row)
    summarize_scene(scene, table.summary[row])
    for feature in range(len(SUMMARY)):
        table.observation[row, COMMON - len(SUMMARY) + feature] = table.summary[row, feature]
    _write_row(scene, control.prompted, table, row, False, now(scene.plan))
    control.prompted = NONE
    return True


@inline
def _offer(scene: Scene, mask: np.ndarray, out: np.ndarray, signatures: np.ndarray) -> bool:
    """Allow each action that keeps the upper bounds and gives a plan of its own. Returns whether there is a choice."""
    plan, ledger, count = scene.plan, scene.plan.ledger[0], 1
    for action in range(1, ACTION_COUNT):
        if try_action(plan, scene.search, scene.conflict[0], action):
            total, twin = tally(plan), 0
            signatures[count] = ledger.signature
            while signatures[twin] != ledger.signature:
                twin += 1
            if twin == count and ledger.added_overrun <= 0:
                describe_action(plan, scene.conflict[0], total, out[COMMON + action * ACTION_SIZE :])
                mask[action], count = True, count + 1
        roll_back(plan)
    return count > 1


@inline
def _write_last_rows(scene: Scene, table: Table, row: int) -> int:
    plan, control = scene.plan, scene.control[0]
    for index, train in enumerate(plan.trains):
        if (train.at == train.exit or not control.has_plan) and not scene.agents[index].has_ended:
            _clear_row(table, row)
            _write_row(scene, index, table, row, True, plan.operations[train.exit].time >> TICK_BITS)
            scene.agents[index].has_ended, control.ended, row = True, control.ended + 1, row + 1
    return row


@kernel
def _clear_row(table: Table, row: int) -> None:
    for feature in range(table.observation.shape[1]):
        table.observation[row, feature] = feature == COMMON + YIELDS
    for feature in range(table.summary.shape[1]):
        table.summary[row, feature] = 0
    for action in range(ACTION_COUNT):
        table.mask[row, action] = action == YIELD
    for entity in range(table.entities.shape[1]):
        table.entity_mask[row, entity] = False
        for feature in range(table.entities.shape[2]):
            table.entities[row, entity, feature] = 0


@inline
def _write_row(scene: Scene, index: int, table: Table, row: int, has_ended: bool, second: int) -> None:
    """The reward is how much the forecast has fallen: for the train itself, and for the rest since its first row."""
    agent, ledger, own = scene.agents[index], scene.plan.ledger[0], scene.plan.trains[index].cost
    parts, scale = table.reward_parts[row], REWARD_UNIT * ledger.unit
    parts[0], parts[1] = (agent.own_cost - own) / scale, agent.had_row * (agent.others_cost - ledger.cost + own) / scale
    table.agent[row], table.status[row] = index, ENDED if has_ended else CHOOSING
    table.reward[row], table.elapsed[row] = parts[0] + parts[1], max(second - agent.last_row, 0)
    agent.own_cost, agent.others_cost, agent.last_row, agent.had_row = own, ledger.cost - own, second, True
