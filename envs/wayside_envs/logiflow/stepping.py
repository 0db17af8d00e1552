"""Advancing many episodes by one step each."""

from typing import Any

import numpy as np

from wayside_envs.batch import Table
from wayside_envs.compiled import entry
from wayside_envs.contract import CHOOSING, ENDED
from wayside_envs.logiflow.dynamics import ARC_ENDS, step
from wayside_envs.logiflow.observation import full_volume, observe, seen_load, visible
from wayside_envs.logiflow.scene import Scene
from wayside_envs.logiflow.score import settle_reward

REWARD_SCALE = 20.0
"""Brings the reward for a full parcel sent to retail near 1."""


@entry
def advance(scenes: Any, running: np.ndarray, choices: np.ndarray, table: Table, forecast: np.ndarray) -> int:
    """Returns the number of rows. A scene without a choice has just started."""
    row, taken = 0, 0
    for number in range(len(scenes)):
        if not running[number]:
            continue
        scene = scenes[number]
        state, moving = scene.state[0], taken < len(choices) and choices[taken, 0] == number
        if moving:
            state.source, state.dest, state.volume = next_move(scene, choices[taken, 2])
            step(scene)
            state.proposed, taken = False, taken + 1
        running[number] = state.step < state.steps
        table.scene[row], table.status[row] = number, CHOOSING if running[number] else ENDED
        table.reward[row] = settle_reward(scene, moving * REWARD_SCALE, table.reward_parts[row])
        table.elapsed[row] = moving
        table.summary[row, 0] = state.gap
        observe(scene, forecast, table.observation[row], table.mask[row])
        row += 1
    return row


@entry
def next_move(scene: Scene, action: int) -> tuple[int, int, float]:
    """The proposed move if there is one, or else the action's."""
    state, source = scene.state[0], ARC_ENDS[action, 0]
    if state.proposed:
        return state.source, state.dest, state.volume
    return source, ARC_ENDS[action, 1], full_volume(scene, seen_load(scene, source, visible(scene)))


@entry
def visible_nodes(scene: Scene) -> int:
    return visible(scene)
