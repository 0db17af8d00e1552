"""A shipment's reward for learning, and its parts."""

import numpy as np

from wayside_envs.cargo.accounts import end_penalty
from wayside_envs.cargo.metrics import PENALTIES
from wayside_envs.cargo.scene import DELIVERED, Scene
from wayside_envs.compiled import Record, inline

PARTS = (*PENALTIES, "blame", "shaping")
"""Over an episode, the first six add up to their metrics, negated and in the scene's unit, and the last to 0."""


@inline
def settle_reward(scene: Scene, cargo: Record, forecast: float, parts: np.ndarray) -> float:
    """The fall in the forecast of the shipment's total since its last row, so a good choice earns about 0.

    Its parts are what the shipment has paid since then, and the fall in what it has yet to pay.
    """
    rules, unit = scene.rules[0], scene.control[0].reward_unit
    size, has_ended = cargo.size, cargo.state >= DELIVERED
    overdue = max(cargo.due - cargo.deadline, 0)
    paid = (
        size * rules.time_weight * (cargo.due - cargo.last_row),
        size * rules.cost_weight * (cargo.cost - cargo.cost_before),
        size * rules.carbon_weight * (cargo.carbon - cargo.carbon_before),
        size * cargo.priority * rules.late * (overdue - cargo.overdue_before),
        size * cargo.priority * end_penalty(rules, cargo) * has_ended,
        cargo.overflow - cargo.overflow_before,
        rules.blame * cargo.blame * has_ended,
    )
    rest = reward = (cargo.forecast - forecast) / unit
    scale = -1 / unit
    for part in range(len(paid)):
        parts[part] = paid[part] * scale
        rest -= parts[part]
    parts[len(paid)] = rest
    cargo.cost_before, cargo.carbon_before, cargo.overflow_before = cargo.cost, cargo.carbon, cargo.overflow
    cargo.overdue_before, cargo.forecast = overdue, forecast
    return reward
