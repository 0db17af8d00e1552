"""Population-based training. Tune's own passes checkpoints over a disk that all nodes share, and ours need not."""

import math
from collections.abc import Iterator, Sized
from contextlib import suppress

import numpy as np

from wayside.sweep.checks import checked_experiment
from wayside.sweep.folder import SweepFolder
from wayside.sweep.space import Point
from wayside.sweep.trial_folder import TrialFolder, TrialState
from wayside_envs.errors import InputError

REPLACED_SHARE = 0.25
MUTATION_ATTEMPTS = 10


def turns(folder: SweepFolder, running: Sized) -> Iterator[TrialFolder | None]:
    """The trials, round by round. None means that those `running` have to end their round first."""
    while alive := folder.unfinished:
        ended, *later = sorted({len(trial.state.rounds) for trial in alive})
        if ended and not later and not any(_has_gone_on(trial.state, ended) for trial in folder.trials):
            _replace_worst(folder, alive, np.random.default_rng([folder.sweep.config.search_seed, ended]))
        yield from [trial for trial in alive if len(trial.state.rounds) == ended]
        while running:
            yield None


def _replace_worst(folder: SweepFolder, alive: list[TrialFolder], rng: np.random.Generator) -> None:
    order = sorted(alive, key=lambda trial: trial.state.rounds[-1].score)
    count = min(math.ceil(len(order) * REPLACED_SHARE), len(order) // 2)
    for worse in order[:count]:
        better = order[-1 - rng.integers(count)]
        worse.take_over(better, _mutated(folder, better.state.values, rng))


def _has_gone_on(state: TrialState, ended: int) -> bool:
    """Then the copying after that round is over, and a resumed sweep must not repeat it."""
    has_trained = len(state.rounds) >= ended and state.decisions > state.rounds[ended - 1].decisions
    return has_trained or any(copying.after_round == ended for copying in state.copied)


def _mutated(folder: SweepFolder, point: Point, rng: np.random.Generator) -> Point:
    for _ in range(MUTATION_ATTEMPTS):
        mutated = {key: axis.mutated(point[key], rng) for key, axis in folder.sweep.config.space.items()}
        with suppress(InputError):
            checked_experiment(folder.sweep, mutated)
            return mutated
    return point
