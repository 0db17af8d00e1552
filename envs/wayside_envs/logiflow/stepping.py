"""Advancing many episodes by one step each."""

from typing import Any

import numpy as np

from wayside_envs.batch import Table
from wayside_envs.compiled import entry
from wayside_envs.contract import CHOOSING, ENDED
from wayside_envs.logiflow.dynamics import ARC_ENDS, step
from wayside_envs.logiflow.observation import full_volume, observe, seen_load, visible
from wayside_envs.logiflow.scene import Scene
from wayside_envs.logiflow.score import outlook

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
            if not state.proposed:
                state.source, state.dest = ARC_ENDS[choices[taken, 2], 0], ARC_ENDS[choices[taken, 2], 1]
                state.volume = full_volume(scene, seen_load(scene, state.source, visible(scene)))
            step(scene)
            state.proposed, taken = False, taken + 1
        before, state.outlook = state.outlook, outlook(scene)
        running[number] = state.step < state.steps
        table.scene[row], table.status[row] = number, CHOOSING if running[number] else ENDED
        table.reward[row], table.elapsed[row] = moving * REWARD_SCALE * (state.outlook - before), moving
        table.summary[row, 0] = state.gap
        observe(scene, forecast, table.observation[row], table.mask[row])
        row += 1
    return row


@entry
def visible_nodes(scene: Scene) -> int:
    return visible(scene)
