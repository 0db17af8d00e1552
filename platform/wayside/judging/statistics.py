"""Means, interquartile means and paired differences, and the one 95% confidence interval that they all get."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

TAIL = 0.025

Bounds = tuple[float, float]
UNBOUNDED: Bounds = (-math.inf, math.inf)


class Estimate(NamedTuple):
    value: float
    interval: list[float] | None
    """None for a single episode."""


def mean_interval(
    values: ArrayLike, scenarios: ArrayLike | None = None, bounds: Bounds = UNBOUNDED
) -> list[float] | None:
    """Student's interval, lengthened on the side to which the values are skewed. None if there is only one value.

    `scenarios` labels each value. Only the spread within scenarios then counts, provided that each has two values.
    `bounds` are the least and the most that a value can be.
    """
    values = np.asarray(values, np.float64)
    if len(values) < 2 or not np.isfinite(values).all():
        return None
    if np.isin(values, bounds).all() and np.isfinite(bounds).all():
        return _interval_of_successes(int((values == bounds[1]).sum()), len(values), bounds)
    return _around(values.mean(), _reach(values, scenarios), bounds)


def interquartile_mean(values: np.ndarray) -> float:
    """The mean without the lowest and the highest quarter, each rounded down."""
    return float(_middle(values).mean())


def metric_means(rows: Sequence[Mapping[str, Any]]) -> dict[str, float]:
    """Each leaves out the episodes in which it is missing or NaN."""
    means = {}
    for name in dict.fromkeys(name for row in rows for name in row if name not in ("scenario", "seed")):
        values = [row[name] for row in rows if not math.isnan(row.get(name, math.nan))]
        means[name] = float(np.mean(values)) if values else math.nan
    return means


def scenario_numbers(rows: Sequence[Mapping[str, Any]]) -> list[int]:
    """For each episode. A name and seed that come again belong to another scenario of that name."""
    copies: Counter[tuple[Any, Any]] = Counter()
    numbers: dict[tuple[Any, int], int] = {}
    found = []
    for index, row in enumerate(rows):
        episode = row.get("scenario"), row.get("seed", index)
        copies[episode] += 1
        found.append(numbers.setdefault((episode[0], copies[episode]), len(numbers)))
    return found


class PairedSample:
    """One metric of several policies in the same episodes. An episode counts if all have a finite value in it."""

    def __init__(self, values: np.ndarray, bounds: Bounds = UNBOUNDED) -> None:
        """`values` is by policy, scenario and seed."""
        self.counts = np.isfinite(values).all(axis=0)
        """By scenario and seed."""
        self.values = values[:, self.counts]
        """By policy and episode."""
        self._scenarios, self._bounds = self.counts.nonzero()[0], bounds
        self.episodes = len(self._scenarios)
        self.is_stratified = bool(self.episodes) and _strata(self._scenarios) is not None

    def mean(self, policy: int) -> Estimate:
        return self._mean(self.values[policy], self._bounds)

    def difference(self, policy: int, against: int) -> Estimate:
        return self._mean(self.values[policy] - self.values[against], UNBOUNDED)

    def iqm(self, policy: int) -> Estimate:
        """Its error is that of the mean of the winsorized values, rescaled as for Yuen's test."""
        values, middle = self.values[policy], _middle(self.values[policy])
        if len(middle) == len(values):
            return self.mean(policy)
        kept = (len(middle) - 1) / (len(values) - 1)
        winsorized = values.clip(middle[0], middle[-1]) / math.sqrt(kept * len(middle) / len(values))
        centre = interquartile_mean(values)
        return Estimate(centre, _around(centre, _reach(winsorized, self._scenarios, kept), self._bounds))

    def _mean(self, values: np.ndarray, bounds: Bounds) -> Estimate:
        value = float(values.mean()) if self.episodes else math.nan
        return Estimate(value, mean_interval(values, self._scenarios, bounds))


def _reach(values: np.ndarray, scenarios: ArrayLike | None, freedom_kept: float = 1) -> tuple[float, float]:
    """How far the interval goes below the mean, and above it."""
    from scipy.special import stdtrit  # Slow to import, and a single episode needs none.

    strata = None if scenarios is None else _strata(scenarios)
    strata = np.zeros(len(values), int) if strata is None else strata
    sizes = np.bincount(strata)
    deviations = (values - (np.bincount(strata, values) / sizes)[strata]) / len(values)
    variances = np.bincount(strata, deviations**2) * sizes / (sizes - 1)
    if not (variance := variances.sum()):
        return 0, 0
    freedom = 1 / ((variances / variance) ** 2 / (sizes - 1)).sum()  # Welch and Satterthwaite.
    t = stdtrit(max(freedom * freedom_kept, 1), 1 - TAIL)
    # The Cornish-Fisher term for skew. Few values estimate it too poorly to shorten the other side by it.
    third_cumulant = (np.bincount(strata, deviations**3) * sizes**2 / ((sizes - 1) * (sizes - 2).clip(1))).sum()
    skew, half = third_cumulant / variance * (2 * t**2 + 1) / 6, t * math.sqrt(variance)
    return half + max(-skew, 0), half + max(skew, 0)


def _around(centre: float, reach: tuple[float, float], bounds: Bounds) -> list[float]:
    low, high = min(bounds[0], centre), max(bounds[1], centre)
    return np.clip([centre - reach[0], centre + reach[1]], low, high).tolist()


def _interval_of_successes(successes: int, count: int, bounds: Bounds) -> list[float]:
    """Clopper and Pearson's. Four successes in a row have no spread, and yet prove little."""
    from scipy.special import betaincinv

    low = betaincinv(successes, count - successes + 1, TAIL) if successes else 0
    high = betaincinv(successes + 1, count - successes, 1 - TAIL) if successes < count else 1
    return np.interp([low, high], [0, 1], bounds).tolist()


def _strata(scenarios: ArrayLike) -> np.ndarray | None:
    """Each value's scenario as a number from 0. None if one has a single value, which tells nothing of its spread."""
    _, numbers, sizes = np.unique(scenarios, return_inverse=True, return_counts=True)
    return numbers if sizes.min() > 1 else None


def _middle(values: np.ndarray) -> np.ndarray:
    return np.sort(values)[len(values) // 4 : len(values) - len(values) // 4]
