"""Drawing actions from masked logits."""

import math

import numpy as np

from wayside_envs.compiled import entry


@entry
def draw_actions(logits: np.ndarray, mask: np.ndarray, chances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An allowed action for each row and its log-probability, given one number in [0, 1) for each row."""
    count, choices = logits.shape
    actions = np.empty(count, np.int64)
    log_probabilities = np.empty(count, np.float32)
    odds = np.empty(choices, np.float32)
    for row in range(count):
        top = np.float32(-np.inf)
        for action in range(choices):
            if mask[row, action]:
                top = max(top, logits[row, action])
        total = 0.0
        for action in range(choices):
            odds[action] = math.exp(logits[row, action] - top) if mask[row, action] else 0
            total += odds[action]
        left, chosen = chances[row] * total, 0
        for action in range(choices):
            if mask[row, action]:
                chosen = action
                left -= odds[action]
                if left < 0:
                    break
        actions[row] = chosen
        log_probabilities[row] = logits[row, chosen] - top - math.log(total)
    return actions, log_probabilities
