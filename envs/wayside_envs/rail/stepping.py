"""Running many scenes, each until one of its trains has a choice to make."""

from typing import Any

import numpy as np

from wayside_envs.batch import Table
from wayside_envs.compiled import entry, inline, kernel
from wayside_envs.contract import CHOOSING, ENDED
from wayside_envs.rail.choices import choose, is_due, offer
from wayside_envs.rail.dynamics import step
from wayside_envs.rail.interlocking import (
    at_exit,
    brake_for_closures,
    first_in_line,
    flatland_action,
    follow_step,
    update_times,
)
from wayside_envs.rail.network import NOWHERE
from wayside_envs.rail.observation import describe_train, summarize_scene
from wayside_envs.rail.scene import KEEP, NONE, Scene
from wayside_envs.rail.shaping import foresee, take_reward
from wayside_envs.rail.state import BROKEN, DONE

FORECAST_AGE = 8
"""Planned times are brought up to date at most this often, in steps."""


@entry
def advance(
    scenes: Any, running: np.ndarray, choices: np.ndarray, table: Table, blame_weight: float, most_steps: int
) -> tuple[int, int]:
    """As `SceneBatch.advance` asks."""
    rows, train_steps, taken = 0, 0, 0
    for number in range(len(scenes)):
        if not running[number]:
            continue
        scene, first_row = scenes[number], rows
        while taken < len(choices) and choices[taken, 0] == number:
            if choices[taken, 2] != KEEP and not scene.control[0].is_steered:
                choose(scene, choices[taken, 1], choices[taken, 2])
            taken += 1
        scene.control[0].is_steered = False
        episode = scene.railway.episode[0]
        started = episode.step
        rows = _run_to_next_choice(scene, table, rows, blame_weight, started + most_steps)
        table.scene[first_row:rows] = number
        train_steps += (episode.step - started) * len(scene.journeys)
        running[number] = not episode.over
    return rows, train_steps


@entry
def read_signals(scene: Scene, actions: np.ndarray) -> None:
    trains, active = scene.railway.trains, scene.railway.active[: scene.railway.episode[0].active]
    for index in active:
        trains[index].action = flatland_action(scene, index)
    brake_for_closures(scene)
    for index in active:
        actions[index] = trains[index].action


@kernel
def _run_to_next_choice(scene: Scene, table: Table, rows: int, blame_weight: float, last_step: int) -> int:
    railway, episode, asked = scene.railway, scene.railway.episode[0], False
    while not asked and episode.step < last_step:
        moved = _signal_trains(scene)
        step(railway)
        for place in range(moved):
            index = scene.pending[place]
            follow_step(scene, index)
            if railway.trains[index].state == DONE:
                rows = _write_last_row(scene, index, table, rows, blame_weight)
        if episode.over:
            for index in range(len(railway.trains)):
                if railway.trains[index].state != DONE or not scene.journeys[index].asked:  # or done from the start
                    rows = _write_last_row(scene, index, table, rows, blame_weight)
            break
        for place in range(episode.active):
            index = railway.active[place]
            if is_due(scene, index):
                _refresh_forecast(scene)
                foresee(scene, index)
                if offer(scene, index, table.mask[rows], table.observation[rows]):
                    _write_row(scene, index, table, rows, CHOOSING, blame_weight)
                    describe_train(scene, index, table.observation[rows])
                    rows, asked = rows + 1, True
    return rows


@inline
def _signal_trains(scene: Scene) -> int:
    """Set every active train's action. Leaves those that have a route in `pending`, and returns how many they are."""
    railway, episode, count = scene.railway, scene.railway.episode[0], 0
    for place in range(episode.active):
        scene.journeys[railway.active[place]].holding_up = 0
    for place in range(episode.active):
        index = railway.active[place]
        railway.trains[index].action = flatland_action(scene, index)
        if scene.journeys[index].at != NONE:
            scene.pending[count] = index
            count += 1
            _note_waiting(scene, index)
    if episode.step < episode.all_open:
        brake_for_closures(scene)
        scene.control[0].stale = True
    for place in range(episode.active if len(scene.log) else 0):
        scene.log[episode.step, railway.active[place]] = railway.trains[railway.active[place]].action
    for place in range(count):
        _pass_on_blame(scene.railway.trains, scene.journeys, scene.pending[place])
    return count


@inline
def _note_waiting(scene: Scene, index: int) -> None:
    train, journey = scene.railway.trains[index], scene.journeys[index]
    journey.waits_for = NONE
    if train.state == BROKEN:
        journey.excused += journey.urgency
    elif train.node != NOWHERE and at_exit(train):
        first = first_in_line(scene, journey).train
        if first != index and scene.railway.episode[0].step + 1 >= scene.visits[journey.at].halt_until:
            journey.waits_for = first
            journey.waited += 1


@inline
def _pass_on_blame(trains: np.ndarray, journeys: np.ndarray, index: int) -> None:
    """Half of a wait's cost goes to the train in the way and half to the head of the chain, unless it is broken."""
    ahead, urgency = journeys[index].waits_for, journeys[index].urgency
    if ahead == NONE:
        return
    journeys[ahead].blame += urgency / 2 * (trains[ahead].state != BROKEN)
    journeys[ahead].holding_up += urgency
    while journeys[ahead].waits_for != NONE:
        ahead = journeys[ahead].waits_for
        journeys[ahead].holding_up += urgency
    journeys[ahead].blame += urgency / 2 * (trains[ahead].state != BROKEN)


@inline
def _refresh_forecast(scene: Scene) -> None:
    control = scene.control[0]
    if scene.railway.episode[0].step >= control.planned_at + FORECAST_AGE:
        if control.stale:
            update_times(scene)
        summarize_scene(scene)
        control.planned_at, control.stale = scene.railway.episode[0].step, False


@kernel
def _write_last_row(scene: Scene, index: int, table: Table, row: int, blame_weight: float) -> int:
    for feature in range(table.observation.shape[1]):
        table.observation[row, feature] = 0
    for action in range(table.mask.shape[1]):
        table.mask[row, action] = action == KEEP
    _write_row(scene, index, table, row, ENDED, blame_weight)
    return row + 1


@inline
def _write_row(scene: Scene, index: int, table: Table, row: int, status: int, blame_weight: float) -> None:
    journey, now = scene.journeys[index], scene.railway.episode[0].step
    table.agent[row], table.status[row] = index, status
    table.reward[row] = take_reward(scene, index, status == ENDED, blame_weight, table.reward_parts[row])
    table.elapsed[row], journey.last_row = now - journey.last_row, now
    for feature in range(len(scene.summary)):
        table.summary[row, feature] = scene.summary[feature]
