"""The published score of an episode, and the training reward that follows it."""

import numpy as np

from wayside_envs.compiled import entry, kernel
from wayside_envs.logiflow.dynamics import TIER
from wayside_envs.logiflow.scene import Scene
from wayside_envs.logiflow.tasks import RETAIL, WEIGHTS

_WEIGHTS = tuple(WEIGHTS.values())


@entry
def parts_so_far(scene: Scene) -> tuple[float, ...]:
    """The parts of the score, each from 0 to 1, in the order of `WEIGHTS`. Needs one step at least."""
    return _parts(scene, scene.state[0].delivered, 0)


@kernel
def settle_reward(scene: Scene, scale: float, parts: np.ndarray) -> float:
    """The change in the score that the episode would get if its remaining steps were flawless but delivered no more.

    So freight counts when it is sent to retail, and a return is the score less a constant.
    """
    state, before, after = scene.state[0], 0.0, 0.0
    for index, part in enumerate(_parts(scene, secured(scene), state.steps - state.step)):
        weighted = _WEIGHTS[index] * part
        before, after = before + state.projected[index], after + weighted
        parts[index], state.projected[index] = scale * (weighted - state.projected[index]), weighted
    return scale * (after - before)


@kernel
def secured(scene: Scene) -> float:
    """The volume that has reached retail, or is on its way and will in time."""
    state = scene.state[0]
    volume = state.delivered
    for index in range(state.parcel_count):
        parcel = scene.parcels[index]
        if TIER[parcel.dest] == RETAIL and state.step + parcel.remaining_steps <= state.steps:
            volume += parcel.volume
    return volume


@kernel
def _parts(scene: Scene, delivered: float, flawless_steps: int) -> tuple[float, ...]:
    state = scene.state[0]
    steps = state.step + flawless_steps
    return (
        max(0.0, 1 - max(0.0, state.bottlenecks - state.target_bottlenecks) / (state.steps / 8)),
        max(0.0, 1 - max(0.0, state.gaps / steps - state.target_gap) / 0.65),
        min(1.0, (state.rewards + flawless_steps) / steps / state.target_reward),
        min(1.0, delivered / state.target_delivered),
        1.0 if state.deliveries or flawless_steps else 0.0,
        (state.recoveries + flawless_steps) / steps,
        1 - state.invalid_moves / steps,
    )
