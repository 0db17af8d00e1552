"""What `wayside compare` finds: as data, as tables on the terminal, and as CSV."""

import csv
import io
import math
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from wayside.evaluate import cell, metric_means
from wayside.judging.matches import Results
from wayside.judging.statistics import Bootstrap
from wayside.terminal import print_split_table, print_table, printable
from wayside_envs.spreadsheet import inert

ALL_PAIRS_UP_TO = 5
"""With more policies, the terminal shows each against the first only."""
SAME = 1e-9
"""Two values that differ by less than this share are equal."""


def compare(results: Results, metric: str = "score") -> dict[str, Any]:
    """The statistics of each policy, and of each against every earlier one."""
    values = results.values(metric)
    bootstrap = Bootstrap(values)
    by_scenario = [values[:, index, counts] for index, counts in enumerate(bootstrap.counts)]
    policies = [
        {
            "policy": policy,
            **dict(zip(("mean", "mean_interval"), bootstrap.mean(index), strict=True)),
            **dict(zip(("iqm", "iqm_interval"), bootstrap.iqm(index), strict=True)),
            "scenarios": {
                scenario: float(own[index].mean()) if own.size else math.nan
                for scenario, own in zip(results.scenarios, by_scenario, strict=True)
            },
            "metrics": metric_means(results.rows(policy)),
        }
        for index, policy in enumerate(results.policies)
    ]
    pairs = combinations(range(len(policies)), 2)
    return {
        "metric": metric,
        "counted": bootstrap.episodes,
        "left_out": values[0].size - bootstrap.episodes,
        "resampled": "seeds" if bootstrap.is_stratified else "scenarios",
        "policies": policies,
        "differences": [_difference(results.policies, bootstrap, later, earlier) for earlier, later in pairs],
    }


def print_findings(found: Mapping[str, Any]) -> None:
    """The details first, so that the verdict is what stays on the screen."""
    metric, policies = found["metric"], found["policies"]
    labels, scenarios = [entry["policy"] for entry in policies], [*policies[0]["scenarios"]]
    if len(scenarios) > 1:
        print(printable(f"Mean {metric} by scenario:"))
        print_split_table(scenarios, {entry["policy"]: [*map(cell, entry["scenarios"].values())] for entry in policies})
    names = dict.fromkeys(name for entry in policies for name in entry["metrics"] if name != metric)
    if others := [name for name in names if any(entry["metrics"].get(name) != 0 for entry in policies)]:
        print("Means of the other metrics:")
        columns = {entry["policy"]: [cell(entry["metrics"].get(name)) for name in others] for entry in policies}
        print_split_table(others, columns)

    titles = {"mean": "mean", "mean_interval": "95% interval", "iqm": "IQM", "iqm_interval": "95% interval"}
    rows = [[label, *(cell(entry[key]) for key in titles)] for label, entry in zip(labels, policies, strict=True)]
    print_table([metric, *titles.values()], rows)
    for against in labels[:-1] if len(labels) <= ALL_PAIRS_UP_TO else labels[:1]:
        rows = [
            [pair["policy"], signed(pair["mean"]), signed(pair["mean_interval"])]
            + [cell(pair[key]) for key in ("above", "equal", "below")]
            for pair in found["differences"]
            if pair["against"] == against
        ]
        print_table([f"minus {against}", "mean", "95% interval", "above", "equal", "below"], rows)

    if count := found["left_out"]:
        print(printable(f"Left out for all, since some policy has no {metric} there: {count:,} of the episodes."))
    if found["counted"] > 1 and found["resampled"] == "scenarios":
        print("With one episode of each scenario, the intervals are over scenarios.")


def signed(value: float | list[float] | None) -> str:
    """A difference or its interval. A small one keeps two digits."""
    if isinstance(value, list):
        return " to ".join(map(signed, value))
    if value is None or math.isnan(value):
        return "-"
    if abs(value) < SAME:
        return "0"
    if abs(value) < 0.001:
        return np.format_float_positional(value, precision=2, fractional=False, sign=True)
    return ("+" if value > 0 else "") + cell(value)


def statistics_csv(found: Mapping[str, Any]) -> bytes:
    """A line for each policy, and then one for each pair."""
    lines = []
    for entry in found["policies"] + found["differences"]:
        line = {"policy": entry["policy"], "against": entry.get("against"), "metric": found["metric"]}
        line["episodes"] = found["counted"]
        for name in ("mean", "iqm"):
            low, high = entry.get(f"{name}_interval") or (None, None)
            line |= {name: entry.get(name), f"{name}_low": low, f"{name}_high": high}
        lines.append(line | {key: entry.get(key) for key in ("above", "equal", "below")})
    return as_csv(lines)


def as_csv(lines: Sequence[Mapping[str, Any]]) -> bytes:
    names = [*dict.fromkeys(name for line in lines for name in line)]
    text = io.StringIO()
    rows = [names, *([line.get(name) for name in names] for line in lines)]
    csv.writer(text).writerows([*map(_field, row)] for row in rows)
    # A spreadsheet needs the byte order mark to read more than ASCII, and many scripts trip over it.
    return text.getvalue().encode("ascii" if text.getvalue().isascii() else "utf-8-sig")


def _field(value: Any) -> Any:
    if isinstance(value, str):
        return inert(value)
    return None if value is None or math.isnan(value) else value


def _difference(labels: Sequence[str], bootstrap: Bootstrap, policy: int, against: int) -> dict[str, Any]:
    ours, theirs = bootstrap.values[[policy, against]]
    differ = ~np.isclose(ours, theirs, rtol=SAME, atol=0)
    return {
        "policy": labels[policy],
        "against": labels[against],
        **dict(zip(("mean", "mean_interval"), bootstrap.difference(policy, against), strict=True)),
        "above": int((differ & (ours > theirs)).sum()),
        "equal": int((~differ).sum()),
        "below": int((differ & (ours < theirs)).sum()),
    }
