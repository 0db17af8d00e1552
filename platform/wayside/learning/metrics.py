"""What an iteration of training reports, and the TensorBoard tags that are made of it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING

import psutil

if TYPE_CHECKING:
    from wayside.learning.algorithm import PPO


@dataclass(frozen=True)
class Report:
    decisions: int
    env_steps: int
    agent_steps: int
    live_agents: int
    episodes: list[dict[str, float]]
    """The metrics and the number of agents of each episode that ended."""
    learning: dict[str, float]
    seconds: dict[str, float]
    """Spent on each activity: the driver's own time, or that of the mean runner."""


def scalars(reports: Sequence[Report], seconds: float) -> dict[str, float]:
    """The value of each tag over consecutive reports that took this long in all."""
    activities = _means(report.seconds for report in reports)
    return {
        **tagged("episode", _means(episode for report in reports for episode in report.episodes)),
        **tagged("learning", _means(report.learning for report in reports)),
        **tagged("time", {activity: mean * len(reports) / seconds for activity, mean in activities.items()}),
        "curriculum/live_agents": reports[-1].live_agents,
        "speed/decisions_per_second": sum(report.decisions for report in reports) / seconds,
        "speed/env_steps_per_second": sum(report.env_steps for report in reports) / seconds,
        "speed/agent_steps_per_second": sum(report.agent_steps for report in reports) / seconds,
    }


def memory(algorithm: "PPO") -> dict[str, float]:
    """Runners answer between two fragments, so their sizes are those that the call before this one asked for."""
    runners, sizes = algorithm.env_runner_group, {"driver_mb": _resident_megabytes()}
    if answers := runners.fetch_ready_async_reqs(tags="memory"):
        sizes["largest_runner_mb"] = max(size for _, size in answers)
    if algorithm.config.num_env_runners:
        runners.foreach_env_runner_async(lambda _: _resident_megabytes(), "memory")
    return tagged("memory", sizes)


def _resident_megabytes() -> float:
    return psutil.Process().memory_info().rss / 1e6


def tagged(section: str, values: Mapping[str, float]) -> dict[str, float]:
    return {f"{section}/{name}": value for name, value in values.items()}


def _means(records: Iterable[Mapping[str, float]]) -> dict[str, float]:
    columns = defaultdict(list)
    for record in records:
        for name, value in record.items():
            columns[name].append(value)
    return {name: fmean(values) for name, values in columns.items()}
