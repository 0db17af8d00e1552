"""Running many scenes under Flatland's own actions, each until one of its trains has a choice to make."""

import math
from typing import Any

import numpy as np

from wayside_envs.batch import Table
from wayside_envs.compiled import entry, inline, kernel
from wayside_envs.contract import CHOOSING, ENDED
from wayside_envs.rail.direct.deadlocks import find_deadlocks
from wayside_envs.rail.direct.driving import allow, drive, follow
from wayside_envs.rail.direct.scene import Scene
from wayside_envs.rail.direct.shaping import take_reward
from wayside_envs.rail.direct.traffic import survey_traffic
from wayside_envs.rail.dynamics import step
from wayside_envs.rail.network import DO_NOTHING, NOWHERE
from wayside_envs.rail.observation import squash
from wayside_envs.rail.state import BROKEN, DONE, NOBODY, READY, STOPPED

SUMMARY = ("time", "trains", "on_map", "waiting_to_enter", "standing", "broken", "deadlocked", "arrived")


@entry
def advance(
    scenes: Any, running: np.ndarray, choices: np.ndarray, table: Table, blame: float, always: bool, most_steps: int
) -> tuple[int, int]:
    """As `SceneBatch.advance` asks, but it leaves the observations to the caller."""
    for number, index, action in choices:
        scenes[number].railway.trains[index].action = action
    rows, train_steps = 0, 0
    for number in range(len(scenes)):
        if running[number]:
            scene, first_row = scenes[number], rows
            episode = scene.railway.episode[0]
            started = episode.step
            rows = _run_to_next_choice(scene, table, rows, blame, always, started + most_steps)
            if rows > first_row:
                table.scene[first_row:rows] = number
                _summarize(scene, table.summary, first_row, rows)
            train_steps += (episode.step - started) * len(scene.journeys)
            running[number] = not episode.over
    return rows, train_steps


@kernel
def _run_to_next_choice(scene: Scene, table: Table, rows: int, blame: float, always: bool, last_step: int) -> int:
    railway, episode, asked = scene.railway, scene.railway.episode[0], False
    while not asked and (episode.step < last_step or scene.control[0].is_unasked):
        moved = 0 if scene.control[0].is_unasked else episode.active
        for place in range(moved):
            index = scene.pending[place] = railway.active[place]
            if len(scene.log):
                scene.log[episode.step, index] = railway.trains[index].action
        if not scene.control[0].is_unasked:
            step(railway)
        scene.control[0].is_unasked = False
        for place in range(len(railway.trains) if episode.over else moved):
            index = place if episode.over else scene.pending[place]
            if (episode.over or railway.trains[index].state == DONE) and not scene.journeys[index].ended:
                rows = _write_row(scene, index, table, rows, ENDED, blame, always)
        if episode.over:
            break
        _take_stock(scene)
        for place in range(episode.active):
            index = railway.active[place]
            chooses = drive(scene, index, always)
            if chooses or (scene.journeys[index].deadlocked and not scene.journeys[index].ended):
                rows = _write_row(scene, index, table, rows, CHOOSING if chooses else ENDED, blame, always)
                asked |= chooses
    return rows


@inline
def _take_stock(scene: Scene) -> None:
    active, journeys = scene.railway.active[: scene.railway.episode[0].active], scene.journeys
    for index in active:
        follow(scene, index)
    for index in active:
        if journeys[index].waits_for != NOBODY:
            journeys[journeys[index].waits_for].holding_up += 1
    find_deadlocks(scene.railway, journeys, scene.pending)
    survey_traffic(scene)


@kernel
def _write_row(scene: Scene, index: int, table: Table, row: int, status: int, blame: float, always: bool) -> int:
    journey, now = scene.journeys[index], scene.railway.episode[0].step
    table.agent[row], table.status[row], journey.ended = index, status, status == ENDED
    table.reward[row] = take_reward(scene, index, blame, table.reward_parts[row])
    table.elapsed[row], journey.last_row = now - journey.last_row, now
    if status == CHOOSING:
        allow(scene, index, always, table.mask[row])
    else:
        for action in range(table.mask.shape[1]):
            table.mask[row, action] = action == DO_NOTHING
    return row + 1


@kernel
def _summarize(scene: Scene, summary: np.ndarray, first_row: int, end_row: int) -> None:
    railway, episode, count = scene.railway, scene.railway.episode[0], len(scene.journeys)
    on_map, ready, standing, broken, deadlocked = 0, 0, 0, 0, 0
    for index in railway.active[: episode.active]:
        train = railway.trains[index]
        on_map += train.node != NOWHERE
        ready += train.state == READY
        standing += train.state == STOPPED
        broken += train.state == BROKEN
        deadlocked += scene.journeys[index].deadlocked
    for row in range(first_row, end_row):
        out = summary[row]
        out[0], out[1] = episode.step / episode.max_steps, math.log10(count) / 2
        out[2], out[3] = squash(100 * on_map / len(railway.holder), 1.0), squash(ready, 5.0)
        out[4], out[5] = standing / max(on_map, 1), squash(broken, 1.0)
        out[6], out[7] = squash(deadlocked, 1.0), episode.arrived / count
