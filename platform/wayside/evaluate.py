"""Playing a policy on scenarios, and summing up the results. Needs neither Ray nor torch."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import count, product
from pathlib import Path
from typing import Any

import numpy as np

from wayside.cli.terminal import print_split_table, print_table
from wayside.judging.statistics import UNBOUNDED, Bounds, mean_interval, metric_means
from wayside_envs.contract import Domain, Policy, PolicyFactory, Settings, Simulator, Source
from wayside_envs.errors import InputError


def evaluate(
    domain: Domain,
    options: Settings,
    policy_factory: PolicyFactory,
    sources: Sequence[Source],
    seeds: Sequence[int],
    save_actions: Path | None = None,
    appraise: bool = True,
) -> list[dict[str, Any]]:
    """One row for each source and seed: `scenario`, `seed`, `score` and the domain's other metrics."""
    return list(play_episodes(domain, options, policy_factory, sources, seeds, save_actions, appraise))


def play_episodes(
    domain: Domain,
    options: Settings,
    policy_factory: PolicyFactory,
    sources: Sequence[Source],
    seeds: Sequence[int],
    save_actions: Path | None = None,
    appraise: bool = True,
) -> Iterator[dict[str, Any]]:
    """The rows of `evaluate`, as they come. Each episode has a simulator of its own, so none affects another."""
    taken: set[str] = set()
    for source, seed in product(sources, seeds):
        stem = save_actions / _claim_stem(source.name, seed, taken) if save_actions else None
        metrics = play_episode(domain, options, policy_factory, source.draw(seed), seed, stem, appraise)
        yield {"scenario": source.name, "seed": int(seed), **metrics}


def play_episode(
    domain: Domain,
    options: Settings,
    policy_factory: PolicyFactory,
    scenario: Any,
    seed: int,
    save_as: Path | None = None,
    appraise: bool = True,
) -> dict[str, float]:
    """The metrics of one episode, in the simulator that the domain judges with."""
    simulator = _simulator_for(domain, options, scenario, record=save_as is not None)
    metrics = play_out(domain, options, simulator, policy_factory(simulator, seed), appraise)
    if save_as:
        simulator.save_actions(0, save_as)
    return metrics


def play_out(
    domain: Domain, options: Settings, simulator: Simulator, policy: Policy, appraise: bool = True
) -> dict[str, float]:
    """`score`, the domain's other metrics, and those that a policy keeps about itself in an attribute `metrics`."""
    rows = simulator.reset()
    while not rows.episodes:
        rows = simulator.step(policy(rows))
    _, scenario, results = rows.episodes[0]
    appraisal = domain.appraise(scenario, options, results) if appraise else {}
    own = getattr(policy, "metrics", {})
    metrics = {name: float(value) for name, value in {**own, **results, **appraisal}.items()}
    return {"score": metrics.pop("score"), **metrics}


def summarize(rows: Sequence[Mapping[str, Any]], score_range: Bounds = UNBOUNDED) -> dict[str, Any]:
    """The number of episodes, each metric's mean, and the score's 95% interval (None for one episode).

    A metric's mean leaves out the episodes in which it is missing or NaN. `score_range` is the domain's.
    """
    scores = [row["score"] for row in rows]
    interval = mean_interval(scores, _scenario_numbers(rows), score_range)
    summary = {"episodes": len(rows), "score": float(np.mean(scores)), "score_interval": interval}
    return summary | {name: mean for name, mean in metric_means(rows).items() if name not in summary}


def print_comparison(results: Mapping[str, Sequence[Mapping[str, Any]]], score_range: Bounds = UNBOUNDED) -> None:
    """A row for each policy, in as many tables as the terminal's width needs. A single policy gets a column."""
    summaries = [summarize(rows, score_range) for rows in results.values()]
    columns = {}
    for name in dict.fromkeys(name for summary in summaries for name in summary):
        values = [summary.get(name) for summary in summaries]
        is_score = name in ("score", "score_interval")
        if is_score or len(results) == 1 or any(value != 0 for value in values):
            title = "95% interval" if name == "score_interval" else name
            columns[title] = [cell(value) for value in values]
    if len(results) == 1:
        print_table(["", *results], [[title, *cells] for title, cells in columns.items()])
    else:
        print_split_table([*results], columns)


def print_scenarios(rows: Sequence[Mapping[str, Any]], episodes: int) -> None:
    """The mean score of each scenario, from rows that hold this many episodes of each in turn."""
    scores = np.reshape([row["score"] for row in rows], (-1, episodes)).mean(axis=1).tolist()
    lines = [[row["scenario"], cell(score)] for row, score in zip(rows[::episodes], scores, strict=True)]
    print_table(["scenario", "score"], lines)


def cell(value: Any) -> str:
    """A number, an interval or a gap, as a table shows it."""
    if isinstance(value, list):
        return " to ".join(map(cell, value))
    if value is None or math.isnan(value):
        return "-"
    return f"{value:,.0f}" if isinstance(value, int) or abs(value) >= 1000 else f"{value:.4f}"


def _scenario_numbers(rows: Sequence[Mapping[str, Any]]) -> list[int]:
    """A name and seed that come again belong to another scenario of that name."""
    copies: Counter[tuple[Any, Any]] = Counter()
    numbers: dict[tuple[Any, int], int] = {}
    found = []
    for index, row in enumerate(rows):
        episode = row.get("scenario"), row.get("seed", index)
        copies[episode] += 1
        found.append(numbers.setdefault((episode[0], copies[episode]), len(numbers)))
    return found


def _simulator_for(domain: Domain, options: Settings, scenario: Any, record: bool) -> Simulator:
    simulator = domain.referee(scenario, options, record)
    if record and type(simulator).save_actions is Simulator.save_actions:
        raise InputError(f"--save-actions: the domain {domain.name} cannot save its actions")
    return simulator


def _claim_stem(name: str, seed: int, taken: set[str]) -> str:
    """A file name that is safe on every system and that no earlier episode has, whatever the letter case."""
    safe = re.sub(r'[<>:"/\\|?*\x00-\x1f]|^\.|\.$', "_", name).encode(errors="replace")[:200].decode(errors="ignore")
    ending = f"-seed{seed}" if seed else ""
    stems = (f"{safe or '_'}{f'-{copy}' if copy > 1 else ''}{ending}" for copy in count(1))
    stem = next(stem for stem in stems if stem.casefold() not in taken)
    taken.add(stem.casefold())
    return stem
