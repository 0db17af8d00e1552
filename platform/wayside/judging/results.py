"""What `evaluate_policy` and `compare` return. Both show their tables in a notebook."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from markupsafe import Markup

from wayside.evaluate import summary_table
from wayside.judging.advice import as_assignment
from wayside.judging.comparison import compare, comparison_tables
from wayside.judging.matches import Results
from wayside.judging.pareto import Point, front_table
from wayside.judging.tables import Table, cell
from wayside_envs.contract import Domain, Settings


@dataclass(frozen=True)
class Evaluation:
    policy: str
    """Its label."""
    domain: Domain = field(repr=False)
    options: Settings = field(repr=False)
    seeds: range
    episodes: list[dict[str, Any]] = field(repr=False)
    """`scenario`, `seed`, `score` and the domain's other metrics: each seed of each scenario in turn."""
    summary: dict[str, Any]
    """The number of `episodes`, the mean of `score` and of each metric, and `score_interval`."""
    pareto: list[Point] | None = field(default=None, repr=False)

    @property
    def scenarios(self) -> list[str]:
        return [row["scenario"] for row in self.episodes[:: len(self.seeds)]]

    def tables(self) -> list[Table]:
        means = np.reshape([row["score"] for row in self.episodes], (-1, len(self.seeds))).mean(axis=1).tolist()
        each = [Table(self.scenarios, {"score": [*map(cell, means)]}, corner="scenario")] if len(means) > 1 else []
        front = [front_table(self.pareto)] if self.pareto else []
        return [*each, summary_table({self.policy: self.episodes}, self.domain.score_range), *front]

    def to_dict(self) -> dict[str, Any]:
        """As plain data, in the layout of the JSON file."""
        front = {"pareto": [point._asdict() for point in self.pareto]} if self.pareto else {}
        return {"episodes": self.episodes, "summary": self.summary, **front}

    def _repr_html_(self) -> str:
        return "\n".join(table.html() for table in self.tables())


@dataclass(frozen=True)
class Comparison:
    domain: Domain = field(repr=False)
    options: Settings = field(repr=False)
    episodes: list[dict[str, Any]] = field(repr=False)
    """`policy`, `scenario`, `seed`, `score` and the domain's other metrics."""
    metric: str
    counted: int
    """How many of each policy's episodes are in the statistics."""
    left_out: int
    resampled: str
    """What the intervals are over: `seeds` or `scenarios`."""
    policies: list[dict[str, Any]] = field(repr=False)
    """For each, its label in `policy`, and its statistics."""
    differences: list[dict[str, Any]]
    """For each `policy` `against` every earlier one."""

    @classmethod
    def of(cls, results: Results, metric: str, domain: Domain, options: Settings) -> Self:
        episodes = [{"policy": policy, **row} for policy in results.policies for row in results.rows(policy)]
        return cls(domain, options, episodes, **compare(results, metric))

    def tables(self) -> list[Table]:
        return comparison_tables(self.to_dict())

    def notes(self) -> list[str]:
        """What a reader of the tables should know."""
        notes, each = [], self.counted + self.left_out
        if self.left_out:
            notes += [
                f"Left out for all, since some policy has no {self.metric} there: {self.left_out:,} of the episodes."
            ]
        if self.counted > 1 and self.resampled == "scenarios":
            notes += ["With one episode of a scenario, the intervals are over scenarios."]
        options, defaults = (own.model_dump(mode="json") for own in (self.options, self.domain.options()))
        changed = " ".join(as_assignment(key, value) for key, value in options.items() if value != defaults[key])
        played = f"the same {each:,} episodes" if each > 1 else "one episode"
        return [*notes, f"Each policy played {played}{f', with the options {changed}' if changed else ''}."]

    def to_dict(self) -> dict[str, Any]:
        """As plain data, in the layout of the JSON file."""
        names = "metric", "counted", "left_out", "resampled", "policies", "differences", "episodes"
        setting = {"domain": self.domain.name, "options": self.options.model_dump(mode="json")}
        return setting | {name: getattr(self, name) for name in names}

    def _repr_html_(self) -> str:
        return "\n".join([*(table.html() for table in self.tables()), *map(Markup("<p>{}</p>").format, self.notes())])
