"""The one way in which episodes are judged: any number of policies, on the same scenarios and seeds."""

import functools
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from wayside.judging.episodes import play_episode
from wayside.judging.parallel import in_processes, on_ray
from wayside.judging.statistics import UNBOUNDED, Bounds, PairedSample
from wayside.player import Player
from wayside_envs.contract import Source
from wayside_envs.errors import InputError
from wayside_envs.registry import suggest

MAX_EPISODES = 1_000_000
MAX_TASKS = 2000

Progress = Callable[[int, int], None]
"""Is told how many episodes have been played, and how many there are."""


class Match(NamedTuple):
    """One scenario and seed, played by all."""

    agents: int
    metrics: list[dict[str, float]]
    """By policy."""


@dataclass(frozen=True)
class Results:
    policies: list[str]
    scenarios: list[str]
    seeds: Sequence[int]
    matches: list[list[Match]]
    """By scenario and seed."""
    score_range: Bounds = UNBOUNDED

    def sample(self, metric: str = "score", scenarios: Sequence[int] | slice = slice(None)) -> PairedSample:
        return PairedSample(self.values(metric)[:, scenarios], self.score_range if metric == "score" else UNBOUNDED)

    def values(self, metric: str) -> np.ndarray:
        """By policy, scenario and seed. NaN where an episode has no such metric."""
        found = [[[own.get(metric, math.nan) for own in match.metrics] for match in row] for row in self.matches]
        return np.array(found).transpose(2, 0, 1)

    def agents(self) -> np.ndarray:
        """The mean number in each scenario."""
        return np.mean([[match.agents for match in row] for row in self.matches], axis=1)

    def rows(self, policy: str) -> list[dict[str, Any]]:
        """As `evaluate` gives them."""
        index = self.policies.index(policy)
        return [
            {"scenario": scenario, "seed": seed, **match.metrics[index]}
            for scenario, row in zip(self.scenarios, self.matches, strict=True)
            for seed, match in zip(self.seeds, row, strict=True)
        ]


@dataclass(frozen=True)
class _Schedule:
    """The matches go round the scenarios seed by seed, so that the first tasks tell the pace of the rest."""

    players: list[Player]
    sources: list[Source]
    seeds: Sequence[int]
    appraise: bool
    save_as: Sequence[Sequence[Path]] | None
    task_size: int

    def run(self, task: int) -> list[Match]:
        numbers = range(len(self.sources) * len(self.seeds))[task * self.task_size :][: self.task_size]
        with single_threaded():
            return [self._play(*divmod(number, len(self.sources))) for number in numbers]

    def _play(self, turn: int, source: int) -> Match:
        """All in one process, where the domain appraises the scenario once."""
        seed, stem = self.seeds[turn], self.save_as[source][turn] if self.save_as else None
        scenario = self.sources[source].draw(seed)
        metrics = [play_episode(*player, scenario, seed, stem, self.appraise) for player in self.players]
        return Match(scenario.agent_count, metrics)


def play_all(
    players: Mapping[str, Player],
    sources: Mapping[str, Source],
    seeds: Sequence[int],
    workers: int | None = None,
    appraise: bool = True,
    metric: str = "score",
    cluster: bool = False,
    progress: Progress | None = None,
    save_as: Sequence[Sequence[Path]] | None = None,
) -> Results:
    """On this machine's cores, or on the Ray cluster that RAY_ADDRESS names; at most `workers` matches at a time.

    Stops after the first match if that has no `metric`. `save_as` names a single player's actions by source and seed.
    """
    count = len(sources) * len(seeds)
    if (total := count * len(players)) > MAX_EPISODES:
        raise InputError(f"episodes: this makes {total:,} in all, and the limit is {MAX_EPISODES:,}")
    if workers is not None and workers < 1:
        raise InputError(f"workers: should be at least 1, or None for one on each core, not {workers}")
    size, played = math.ceil(count / MAX_TASKS) or 1, 0
    schedule = _Schedule([*players.values()], [*sources.values()], seeds, appraise, save_as, size)
    finished: dict[int, list[Match]] = {}

    def receive(task: int, matches: list[Match]) -> None:
        nonlocal played
        if task == 0:
            _check_metric(metric, matches[0], next(iter(sources)))
        finished[task] = matches
        played += len(matches) * len(players)
        if progress:
            progress(played, total)

    if progress:
        progress(0, total)
    (on_ray if cluster else in_processes)(schedule.run, math.ceil(count / size), workers, receive)
    in_order = [match for task in sorted(finished) for match in finished[task]]
    by_source = [in_order[index :: len(sources)] for index in range(len(sources))]
    return Results([*players], [*sources], seeds, by_source, schedule.players[0].domain.score_range)


def single_threaded() -> AbstractContextManager[object]:
    """With the same number of threads everywhere, matrix products round the same way."""
    return _thread_pools(len(sys.modules)).limit(limits=1)


@functools.lru_cache(1)
def _thread_pools(modules: int) -> ThreadpoolController:
    """Finding them takes longer than a small episode, so it is done again only once more modules have been imported."""
    return ThreadpoolController()


def _check_metric(metric: str, match: Match, scenario: str) -> None:
    known = [*dict.fromkeys(name for own in match.metrics for name in own)]
    if metric not in known:
        raise InputError(f"metric: {scenario} has no metric {metric!r}{suggest(metric, known)}")
