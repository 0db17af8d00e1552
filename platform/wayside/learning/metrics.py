"""What an iteration of training reports, and the TensorBoard tags that are made of it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from wayside.learning.footprint import resident_megabytes


@dataclass(frozen=True)
class Report:
    decisions: int
    env_steps: int
    agent_steps: int
    live_agents: int
    episodes: list[tuple[dict[str, float], int]]
    """The metrics and the number of agents of the episodes that ended, each with how many it stands for."""
    learning: dict[str, float]
    seconds: dict[str, float]
    """Spent on each activity: the driver's own time, or that of the mean runner."""
    runner_megabytes: list[float]
    """Of each process that sampled, unless that was the driver."""


def scalars(reports: Sequence[Report], seconds: float) -> dict[str, float]:
    """The value of each tag over consecutive reports that took this long in all."""
    activities = _means((report.seconds, 1) for report in reports)
    sizes = [size for report in reports for size in report.runner_megabytes]
    return {
        **tagged("episode", _means(episode for report in reports for episode in report.episodes)),
        **tagged("learning", _means((report.learning, 1) for report in reports)),
        **tagged("time", {activity: mean * len(reports) / seconds for activity, mean in activities.items()}),
        "curriculum/live_agents": reports[-1].live_agents,
        "speed/decisions_per_second": sum(report.decisions for report in reports) / seconds,
        "speed/env_steps_per_second": sum(report.env_steps for report in reports) / seconds,
        "speed/agent_steps_per_second": sum(report.agent_steps for report in reports) / seconds,
        "memory/driver_mb": resident_megabytes(),
        **({"memory/largest_runner_mb": max(sizes)} if sizes else {}),
    }


def tagged(section: str, values: Mapping[str, float]) -> dict[str, float]:
    return {f"{section}/{name}": value for name, value in values.items()}


def _means(weighted: Iterable[tuple[Mapping[str, float], int]]) -> dict[str, float]:
    columns, weights = defaultdict(list), defaultdict(list)
    for record, weight in weighted:
        for name, value in record.items():
            columns[name].append(value)
            weights[name].append(weight)
    return {name: fmean(values, weights[name]) for name, values in columns.items()}
