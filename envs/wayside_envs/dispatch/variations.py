"""The user's own problems as sources: as saved, with other delays, and with fewer trains."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wayside_envs.contract import FileSource
from wayside_envs.dispatch.disturbances import draw_delays
from wayside_envs.dispatch.problem import UNBOUNDED, Problem, Train
from wayside_envs.ranges import ends, pick, span

APART = 4
"""A train that shares no track with another counts as this many times as far from it in time."""
SPREAD = 600
"""The mean of the seconds that are added to that at random."""


@dataclass(frozen=True)
class VariedSource(FileSource[Problem]):
    """The settings are those of the generator, each a number or a range."""

    trains: Any
    """How many are kept, or None for all."""
    late: Any
    lateness: Any

    @property
    def name(self) -> str:
        return f"{self.scenario.name} with {span(self.trains)} trains" if self.trains else self.scenario.name

    @property
    def max_agents(self) -> int:
        return min(self.scenario.agent_count, ends(self.trains or self.scenario.agent_count)[1])

    def draw(self, seed: int) -> Problem:
        if not (seed or self.trains):
            return self.scenario
        rng, trains = np.random.default_rng(seed), self.scenario.trains
        if self.trains:
            trains = _close_in_time(trains, pick(self.trains, rng), rng)
        share, mean = pick(self.late, rng), pick(self.lateness, rng)
        delays = draw_delays(rng, mean, len(trains)) * (rng.random(len(trains)) < share)
        varied = tuple(map(_delayed, trains, delays.tolist()))
        return replace(self.scenario, name=self.name, trains=varied, seed=seed, is_saved=False)


def _close_in_time(trains: tuple[Train, ...], count: int, rng: np.random.Generator) -> tuple[Train, ...]:
    """Those that set out nearest to one of them, and among these by preference the ones that share its track."""
    anchor = trains[rng.integers(len(trains))]
    is_shared = np.zeros(1 + max(train.uses["resource"].max(initial=0) for train in trains), np.bool_)
    is_shared[anchor.uses["resource"]] = True
    apart = [
        abs(train.departure - anchor.departure) * (1 if is_shared[train.uses["resource"]].any() else APART)
        for train in trains
    ]
    return tuple(trains[index] for index in sorted(np.argsort(apart + rng.exponential(SPREAD, len(trains)))[:count]))


def _delayed(train: Train, delay: int) -> Train:
    """One that has upper bounds on its way is left as it is."""
    moves = train.first_moves
    if not delay or (train.operations["latest"][moves.min() :] < UNBOUNDED).any():
        return train
    operations = train.operations.copy()
    operations["earliest"][moves] = np.maximum(operations["earliest"][moves], train.departure) + delay
    return train._replace(operations=operations)
