"""Where a run's chance comes from."""

from enum import IntEnum

import numpy as np

TRAINING_SEEDS = range(2**30, 2**31)
"""The seeds of training scenarios. Evaluation counts up from small numbers, so the two never meet."""


class Purpose(IntEnum):
    WEIGHTS = 0
    SAMPLING = 1
    SHUFFLING = 2


def stream(seed: int, purpose: Purpose, owner: int, iteration: int = 0) -> np.random.Generator:
    """Independent for each argument, so the seed and the iteration are a run's whole random state."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(purpose, owner, iteration)))
