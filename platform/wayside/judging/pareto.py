"""One policy over a grid of weights, and which of its outcomes no other beats."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from wayside.judging.matches import Progress, play_all
from wayside.judging.tables import Table, cell
from wayside.player import Player
from wayside_envs.contract import Source

STEPS = 10, 5, 4, 2, 1
"""Into how many equal shares the weight may be divided."""
MOST_POINTS = 40


class Point(NamedTuple):
    weights: dict[str, float]
    objectives: dict[str, float]
    """Means over the episodes."""
    score: float
    on_front: bool
    on_time: float | None = None
    """The mean of the metric of that name, if the domain has it."""


def weight_grid(objectives: Sequence[str]) -> list[dict[str, float]]:
    """Every way to share out a weight of 1 in equal steps, as fine as MOST_POINTS allows."""
    steps = next((n for n in STEPS if math.comb(n + len(objectives) - 1, n) <= MOST_POINTS), 1)
    shares = combinations_with_replacement(objectives, steps)
    return [{name: given.count(name) / steps for name in objectives} for given in shares]


def undominated(outcomes: np.ndarray) -> np.ndarray:
    """For each row, whether it is whole and no other is as low in every column and lower in one."""
    same = np.isclose(outcomes[:, None], outcomes, rtol=1e-9, atol=0)
    lower = (outcomes[:, None] < outcomes) & ~same
    return ~((lower | same).all(axis=2) & lower.any(axis=2)).any(axis=0) & np.isfinite(outcomes).all(axis=1)


def trace_front(
    player: Player,
    sources: Mapping[str, Source],
    seeds: Sequence[int],
    workers: int | None = None,
    progress: Progress | None = None,
) -> list[Point]:
    """Every weighting meets the same scenarios and seeds."""
    domain, grid = player.domain, weight_grid(player.domain.objectives)
    options = [domain.options.model_validate(player.options.model_dump() | {"weights": weights}) for weights in grid]
    players = {str(index): player.under(own) for index, own in enumerate(options)}
    results = play_all(players, sources, seeds, workers, appraise=False, progress=progress)
    outcomes = np.transpose([results.values(name).mean(axis=(1, 2)) for name in domain.objectives])
    scores = results.values("score").mean(axis=(1, 2))
    shares = [None if math.isnan(share) else share for share in results.values("on_time").mean(axis=(1, 2)).tolist()]
    return [
        Point(weights, dict(zip(domain.objectives, outcome, strict=True)), score, on_front, on_time)
        for weights, outcome, score, on_front, on_time in zip(
            grid, outcomes.tolist(), scores.tolist(), undominated(outcomes).tolist(), shares, strict=True
        )
    ]


def front_table(points: Sequence[Point]) -> Table:
    names = [*points[0].weights]
    labels = [" / ".join(f"{weight:.0%}" for weight in point.weights.values()) for point in points]
    columns = {name: [cell(point.objectives[name]) for point in points] for name in names}
    if all(point.on_time is not None for point in points):
        columns["on time"] = [f"{point.on_time:.1%}" for point in points]
    columns["score"] = [cell(point.score) for point in points]
    columns["on the front"] = ["yes" if point.on_front else "" for point in points]
    return Table(labels, columns, corner=f"weights: {' / '.join(names)}")
