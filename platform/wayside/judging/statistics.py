"""Means, interquartile means and paired differences, with 95% bootstrap intervals that are stratified by scenario."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, stdtrit

RESAMPLES = 5000
FEW_EPISODES = 6
"""With fewer, even the range of the episodes misses the truth more than once in twenty."""
VALUES_AT_ONCE = 2_000_000


class Estimate(NamedTuple):
    value: float
    interval: list[float] | None
    """None for a single episode."""


class Bootstrap:
    """Every policy gets the same resamples, so that differences are paired.

    A resample draws, for each scenario, as many of its seeds as it has. With one seed each, it draws scenarios.
    """

    def __init__(self, values: np.ndarray) -> None:
        """`values` is by policy, scenario and seed. An episode counts if every policy has a finite value in it."""
        self.counts = counts = np.isfinite(values).all(axis=0)
        """By scenario and seed."""
        self.values = values[:, counts]
        """By policy and episode."""
        self.episodes = int(counts.sum())
        sizes = counts.sum(axis=1)[counts.any(axis=1)]
        self.is_stratified = bool((sizes > 1).any())
        self._means, self._iqms = np.full((2, len(values), RESAMPLES), math.nan)
        if self.episodes > 1:
            sizes = sizes if self.is_stratified else np.array([self.episodes])
            self._tail = tail_share(self.episodes, len(sizes))
            self._resample(sizes)

    def mean(self, policy: int) -> Estimate:
        return self._estimate(np.mean, self.values[policy], self._means[policy])

    def iqm(self, policy: int) -> Estimate:
        return self._estimate(interquartile_mean, self.values[policy], self._iqms[policy])

    def difference(self, policy: int, against: int) -> Estimate:
        gaps = self.values[policy] - self.values[against]
        return self._estimate(np.mean, gaps, self._means[policy] - self._means[against])

    def _resample(self, sizes: np.ndarray) -> None:
        rng = np.random.default_rng(0)
        first, size = np.repeat(np.cumsum(sizes) - sizes, sizes), np.repeat(sizes, sizes)
        at_once = math.ceil(VALUES_AT_ONCE / self.episodes)
        for start in range(0, RESAMPLES, at_once):
            part = slice(start, min(start + at_once, RESAMPLES))
            picks = first + rng.integers(size, size=(part.stop - start, self.episodes))
            for policy, values in enumerate(self.values):
                drawn = values[picks]
                self._means[policy, part], self._iqms[policy, part] = drawn.mean(axis=1), interquartile_mean(drawn)

    def _estimate(self, statistic: Callable[[np.ndarray], Any], values: np.ndarray, resampled: np.ndarray) -> Estimate:
        value = float(statistic(values)) if self.episodes else math.nan
        return Estimate(
            value, np.quantile(resampled, [self._tail, 1 - self._tail]).tolist() if self.episodes > 1 else None
        )


def interquartile_mean(values: np.ndarray) -> np.ndarray:
    """Along the last axis, the mean without the lowest and the highest quarter, each rounded down."""
    count = values.shape[-1]
    return np.sort(values)[..., count // 4 : count - count // 4].mean(axis=-1)


def tail_share(episodes: int, strata: int) -> float:
    """The share of resamples to cut off at each end: 2.5% for many seeds, and less for few.

    Resamples spread less than fresh episodes would, and their spread is itself uncertain. This widens the interval
    for both, as Student's t does; Hesterberg (2015) calls it the expanded percentile interval.
    """
    freedom = episodes - strata
    return float(ndtr(math.sqrt(episodes / freedom) * stdtrit(freedom, 0.025)))
