"""Population-based training. Tune's own passes checkpoints over a disk that all nodes share, and ours need not."""

import math
from contextlib import suppress

import numpy as np

from wayside.sweep.checks import checked_experiment
from wayside.sweep.folder import SweepFolder
from wayside.sweep.space import Point
from wayside.sweep.trial_folder import TrialFolder, TrialState
from wayside_envs.errors import InputError

REPLACED_SHARE = 0.25
MUTATION_ATTEMPTS = 10


def replace_worst(folder: SweepFolder, alive: list[TrialFolder]) -> list[TrialFolder]:
    """Once all have ended the same round, the worst copy the best, and mutate. Returns those that did."""
    (ended, *others) = {len(trial.state.rounds) for trial in alive}
    if others or not ended or any(_has_gone_on(trial.state, ended) for trial in folder.trials):
        return []
    rng = np.random.default_rng([folder.sweep.config.search_seed, ended])
    order = sorted(alive, key=lambda trial: trial.state.rounds[-1].score)
    count = min(math.ceil(len(order) * REPLACED_SHARE), len(order) // 2)
    for worse in order[:count]:
        better = order[-1 - rng.integers(count)]
        worse.take_over(better, _mutated(folder, better.state.values, rng))
    return order[:count]


def _has_gone_on(state: TrialState, ended: int) -> bool:
    """Then the copying after that round is over, and a resumed sweep must not repeat it."""
    has_trained = len(state.rounds) >= ended and state.decisions > state.rounds[ended - 1].decisions
    return has_trained or any(copying.after_round == ended for copying in state.copied)


def _mutated(folder: SweepFolder, point: Point, rng: np.random.Generator) -> Point:
    for _ in range(MUTATION_ATTEMPTS):
        mutated = {key: axis.mutated(point[key], rng) for key, axis in folder.sweep.config.space.items()}
        with suppress(InputError):
            checked_experiment(folder.sweep, folder.first, mutated)
            return mutated
    return point
