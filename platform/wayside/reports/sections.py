"""The report on a run and the page of a Pareto front, a section at a time."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from wayside.judging.matches import Results
from wayside.judging.pareto import Point, front_table
from wayside.judging.results import Evaluation
from wayside.judging.statistics import metric_means
from wayside.judging.tables import cell, signed
from wayside.reports.charts import front_chart, learning_chart, penalty_chart, scaling_chart
from wayside.reports.history import History
from wayside.reports.page import asset, html_table, page

USUAL_WEIGHTS = "with the usual weights"
MOST_SIZES = 8
"""More scenarios than this are pooled by their number of agents."""


class Size(NamedTuple):
    """One place on the axis of agents."""

    members: list[int]
    agents: str
    names: list[str]

    def scenarios(self, most: int) -> str:
        return ", ".join(self.names) if len(self.names) <= most else f"{len(self.names)} scenarios"


def whole_page(title: str, facts: Sequence[str], sections: Iterable[Markup]) -> bytes:
    body = Markup('<main>\n<h1>{}</h1>\n<p class="muted">{}</p>\n{}</main>')
    return page(
        title,
        body.format(title, " · ".join(facts), Markup("\n").join(sections)),
        style=asset("wayside.reports", "report.css"),
    )


def front_page(result: Evaluation) -> bytes:
    played = result.scenarios[0] if len(result.scenarios) == 1 else f"{len(result.scenarios)} scenarios"
    marks = {USUAL_WEIGHTS: metric_means(result.episodes)}
    chart = front(result.pareto or [], marks, f"{played}, {seeds_text(result.seeds)}")
    return whole_page(result.policy, [f"domain {result.domain.name}", played], [chart])


def section(title: str, remark: str, *content: Markup) -> Markup:
    card = Markup('<section class="card">\n<h2>{}</h2>\n<p class="muted">{}</p>\n{}</section>')
    return card.format(title, remark, Markup("\n").join(content))


def verdict(results: Results) -> Markup:
    """The first policy beside the best of the others."""
    sample = results.sample()
    means = [sample.mean(index) for index in range(len(results.policies))]
    where = results.scenarios[0] if len(results.scenarios) == 1 else f"{len(results.scenarios)} scenarios"
    tiles = [(f"This policy's score on {where}", cell(means[0].value), _within(cell(means[0].interval)))]
    if len(means) > 1:
        best = max(range(1, len(means)), key=lambda index: means[index].value)
        lead = sample.difference(0, best)
        low, high = lead.interval or (0, 0)
        word = "Ahead of that baseline" if low > 0 else "Behind that baseline" if high < 0 else "No clear difference"
        tiles += [
            (f"Best baseline: {results.policies[best]}", cell(means[best].value), _within(cell(means[best].interval)))
        ]
        tiles += [(word, signed(lead.value), _within(signed(lead.interval)))]
    tile = Markup('<div class="card"><span>{}</span><strong>{}</strong><span class="muted">{}</span></div>')
    return Markup('<div class="tiles">{}</div>').format(Markup("\n").join(tile.format(*texts) for texts in tiles))


def learning(history: History) -> Markup:
    if not history.curves:
        return section("Learning", "The run has logged nothing yet.")
    remark = (
        "In training the policy explores, and each stage of the curriculum brings other scenarios. "
        "In validation it always meets the same episodes."
    )
    rows = [
        [f"{stage.number} {stage.name}", cell(stage.begin), cell(stage.end - stage.begin)] for stage in history.stages
    ]
    summary = f"Stages: {max((stage.number for stage in history.stages), default=0)} of {history.stage_count} reached"
    stages = _folded(summary, html_table(["stage", "from decision", "decisions"], rows))
    return section("Learning", remark, learning_chart(history), stages)


def scaling(results: Results) -> Markup:
    sizes = _sizes(results)
    pooled = [results.sample("score", size.members) for size in sizes]
    scores = {policy: [own.mean(index) for own in pooled] for index, policy in enumerate(results.policies)}
    rows = []
    for size, estimates in zip(sizes, zip(*scores.values(), strict=True), strict=True):
        best = cell(max(estimate.value for estimate in estimates))
        texts = [cell(estimate.value) for estimate in estimates]
        rows.append(
            [f"{size.agents}, {size.scenarios(3)}", *(Markup("<b>{}</b>").format(t) if t == best else t for t in texts)]
        )
    remark = f"Higher is better. Means of {seeds_text(results.seeds)} for each scenario, with 95% intervals."
    chart = scaling_chart([(size.agents, size.scenarios(1)) for size in sizes], scores)
    return section("Score against number of agents", remark, chart, html_table(["", *results.policies], rows))


def penalties(results: Results, names: Sequence[str]) -> Markup:
    title = "Where the penalty comes from"
    values = np.nan_to_num([results.values(name) for name in names])
    occurs = np.array([own.any() for own in values])
    if not occurs.any():
        return section(title, "No policy had any penalty in these episodes.")
    parts = [name.replace("_", " ") for name, kept in zip(names, occurs, strict=True) if kept]
    panels = {
        f"{size.agents}, {size.scenarios(1)}": values[occurs][:, :, size.members].mean(axis=(2, 3)).T
        for size in _sizes(results)
    }
    rows = [
        [f"{size}: {policy}", *map(cell, own)]
        for size, panel in panels.items()
        for policy, own in zip(results.policies, panel.tolist(), strict=True)
    ]
    remark = "Shorter is better. Means over the same episodes; each panel has its own scale."
    chart = penalty_chart(results.policies, parts, panels)
    return section(title, remark, chart, _folded("The numbers", html_table(["", *parts], rows)))


def front(points: Sequence[Point], marks: Mapping[str, Mapping[str, float]], played: str) -> Markup:
    """`played` says on what."""
    remark = (
        f"Lower is better on every axis. Each dot is the same policy under other weights, on {played}. "
        f"Of the {len(points)}, {sum(point.on_front for point in points)} are on the front: no other is as good in "
        "every objective and better in one. The line joins those that are best in a panel's two."
    )
    return section(
        "Pareto front", remark, front_chart(points, marks), _folded("The numbers", front_table(points).html())
    )


def seeds_text(seeds: Sequence[int]) -> str:
    return f"seeds {seeds[0]} to {seeds[-1]}" if len(seeds) > 1 else f"seed {seeds[0]}"


def _sizes(results: Results) -> list[Size]:
    agents = results.agents().round().astype(int)
    order = np.argsort(agents, kind="stable").tolist()
    groups = [[index] for index in order]
    if len(order) > MOST_SIZES:
        counts = np.unique(agents)
        band = np.searchsorted(counts, agents) * MOST_SIZES // len(counts)
        groups = [[*members] for _, members in groupby(order, key=lambda index: band[index])]
    sizes = []
    for members in groups:
        span = " to ".join(dict.fromkeys(f"{agents[index]:,}" for index in (members[0], members[-1])))
        names = [results.scenarios[index] for index in members]
        sizes.append(Size(members, "1 agent" if span == "1" else f"{span} agents", names))
    return sizes


def _within(interval: str) -> str:
    return "from one episode" if interval == "-" else f"95% interval {interval}"


def _folded(summary: str, content: Markup) -> Markup:
    return Markup("<details><summary>{}</summary>{}</details>").format(summary, content)
