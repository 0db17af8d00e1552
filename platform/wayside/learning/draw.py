"""Drawing actions from what an actor gives."""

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


def draw_continuous(
    means: np.ndarray, log_stds: np.ndarray, mask: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Gaussian actions, not yet clipped, and their log-probabilities over the parts that the mask leaves."""
    noise = rng.standard_normal(means.shape, np.float32)
    log_densities = -(noise**2 / 2 + log_stds + np.float32(math.log(2 * math.pi) / 2))
    return means + np.exp(log_stds) * noise, (log_densities * mask).sum(axis=1)
