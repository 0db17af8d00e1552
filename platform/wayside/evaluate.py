"""Playing one policy on scenarios, and summing up the results. Needs neither Ray nor torch."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from wayside.judging.matches import Progress, play_all
from wayside.judging.names import unique_name
from wayside.judging.statistics import UNBOUNDED, Bounds, mean_interval, metric_means, scenario_numbers
from wayside.judging.tables import Table, cell
from wayside.player import Player
from wayside.storage.outputs import filling
from wayside_envs.contract import Domain, PolicyFactory, Settings, Source

Episodes = Sequence[Mapping[str, Any]]


def evaluate(
    domain: Domain,
    options: Settings,
    policy_factory: PolicyFactory,
    sources: Sequence[Source],
    seeds: Iterable[int],
    save_actions: str | Path | None = None,
    appraise: bool = True,
    workers: int | None = 1,
    progress: Progress | None = None,
) -> list[dict[str, Any]]:
    """One row for each source and seed: `scenario`, `seed`, `score` and the domain's other metrics.

    The rows are the same with any number of `workers`. None stands for one on each core.
    """
    seeds, players = [*map(int, seeds)], {"": Player(domain, options, policy_factory)}
    numbered = {str(number): source for number, source in enumerate(sources)}
    stems = _action_stems([*numbered.values()], seeds) if save_actions else []
    with filling(save_actions, {*chain(*stems)}) if save_actions else nullcontext() as folder:
        files = [[folder / stem for stem in own] for own in stems] if folder else None
        results = play_all(players, numbered, seeds, workers, appraise, progress=progress, save_as=files)
    return [row | {"scenario": numbered[row["scenario"]].name} for row in results.rows("")]


def summarize(rows: Episodes, score_range: Bounds = UNBOUNDED) -> dict[str, Any]:
    """The number of episodes, each metric's mean, and the score's 95% interval (None for one episode).

    A metric's mean leaves out the episodes in which it is missing or NaN. `score_range` is the domain's.
    """
    scores = [row["score"] for row in rows]
    interval = mean_interval(scores, scenario_numbers(rows), score_range)
    summary = {"episodes": len(rows), "score": float(np.mean(scores)), "score_interval": interval}
    return summary | {name: mean for name, mean in metric_means(rows).items() if name not in summary}


def summary_table(results: Mapping[str, Episodes], score_range: Bounds = UNBOUNDED) -> Table:
    """A row for each policy's episodes. A single policy gets a column."""
    summaries, columns = [summarize(rows, score_range) for rows in results.values()], {}
    for name in dict.fromkeys(name for summary in summaries for name in summary):
        values = [summary.get(name) for summary in summaries]
        if name in ("score", "score_interval") or len(results) == 1 or any(value != 0 for value in values):
            columns["95% interval" if name == "score_interval" else name] = [*map(cell, values)]
    if len(results) > 1:
        return Table([*results], columns)
    return Table([*columns], {label: [text for [text] in columns.values()] for label in results})


def print_comparison(results: Mapping[str, Episodes], score_range: Bounds = UNBOUNDED) -> None:
    """The summary of each policy's episodes, in as many tables as the terminal's width needs."""
    summary_table(results, score_range).print()


def _action_stems(sources: Sequence[Source], seeds: Sequence[int]) -> list[list[str]]:
    """By source and seed, a name that is safe on every system and that no other has, whatever the letter case."""
    taken: set[str] = set()

    def claim(name: str, seed: int) -> str:
        safe = (
            re.sub(r'[<>:"/\\|?*\x00-\x1f]|^\.|\.$', "_", name).encode(errors="replace")[:200].decode(errors="ignore")
        )
        stem = unique_name(safe or "_", lambda stem: stem.casefold() in taken, ending=f"-seed{seed}" if seed else "")
        taken.add(stem.casefold())
        return stem

    return [[claim(source.name, seed) for seed in seeds] for source in sources]
