"""Playing several policies on the same scenarios and seeds."""

import functools
import math
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import joblib
import numpy as np
from threadpoolctl import ThreadpoolController

from wayside.cli.episode_progress import counting
from wayside.evaluate import play_episode
from wayside.judging.cluster import on_ray
from wayside.judging.statistics import UNBOUNDED, Bounds, PairedSample
from wayside.judging.workers import in_processes
from wayside.player import Player
from wayside_envs.contract import Source, random_policy
from wayside_envs.errors import InputError
from wayside_envs.registry import suggest

MAX_EPISODES = 1_000_000
TASKS_PER_PROCESS = 100
TASKS_ON_CLUSTER = 2000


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
    task_size: int

    def prepare(self) -> None:
        """Compile or load the simulator."""
        domain, options, _ = self.players[0]
        scenario = min(self.sources, key=lambda source: source.max_agents).draw(self.seeds[0])
        simulator = domain.simulator(1, lambda _: scenario, options)
        rows = simulator.reset()
        if not rows.episodes:
            simulator.step(random_policy(simulator, 0)(rows))

    def run(self, task: int) -> list[Match]:
        numbers = range(len(self.sources) * len(self.seeds))[task * self.task_size :][: self.task_size]
        # With the same number of threads everywhere, matrix products round the same way.
        with _thread_pools(len(sys.modules)).limit(limits=1):
            return [self._play(*divmod(number, len(self.sources))) for number in numbers]

    def _play(self, turn: int, source: int) -> Match:
        """All in one process, where the domain appraises the scenario once."""
        seed = self.seeds[turn]
        scenario = self.sources[source].draw(seed)
        metrics = [play_episode(*player, scenario, seed, appraise=self.appraise) for player in self.players]
        return Match(scenario.agent_count, metrics)


def play_all(
    players: Mapping[str, Player],
    sources: Mapping[str, Source],
    seeds: Sequence[int],
    workers: int | None = None,
    appraise: bool = True,
    metric: str = "score",
    cluster: bool = False,
) -> Results:
    """On this machine's cores, or on the Ray cluster that RAY_ADDRESS names; at most `workers` matches at a time.

    Stops after the first match if that has no `metric`.
    """
    count = len(sources) * len(seeds)
    if count * len(players) > MAX_EPISODES:
        raise InputError(f"--episodes: this makes {count * len(players):,} episodes, and the limit is {MAX_EPISODES:,}")
    workers = workers or (TASKS_ON_CLUSTER if cluster else joblib.cpu_count())
    size = math.ceil(count / (TASKS_ON_CLUSTER if cluster else workers * TASKS_PER_PROCESS))
    schedule = _Schedule([*players.values()], [*sources.values()], seeds, appraise, size)
    spread = on_ray if cluster else in_processes
    finished: dict[int, list[Match]] = {}
    with closing(spread(schedule, math.ceil(count / size), workers)) as coming, counting(count * len(players)) as add:
        for task, matches in coming:
            if task == 0:
                _check_metric(metric, matches[0], next(iter(sources)))
            finished[task] = matches
            add(len(matches) * len(players))
    in_order = [match for task in sorted(finished) for match in finished[task]]
    by_source = [in_order[index :: len(sources)] for index in range(len(sources))]
    return Results([*players], [*sources], seeds, by_source, schedule.players[0].domain.score_range)


@functools.lru_cache(1)
def _thread_pools(modules: int) -> ThreadpoolController:
    """Finding them takes longer than a small episode, so it is done again only once more modules have been imported."""
    return ThreadpoolController()


def _check_metric(metric: str, match: Match, scenario: str) -> None:
    known = [*dict.fromkeys(name for own in match.metrics for name in own)]
    if metric not in known:
        raise InputError(f"--metric: {scenario} has no metric {metric!r}{suggest(metric, known)}")
