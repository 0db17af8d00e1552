"""What a comparison finds: as data, as tables and as CSV."""

import csv
import io
import math
import re
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from wayside.judging.matches import Results
from wayside.judging.statistics import PairedSample, metric_means
from wayside.judging.tables import SAME, Table, cell, signed
from wayside_envs.spreadsheet import inert

ALL_PAIRS_UP_TO = 5
"""With more policies, the tables show each against the first only."""
LONG_LABEL = 24


def compare(results: Results, metric: str = "score") -> dict[str, Any]:
    """The statistics of each policy, and of each against every earlier one."""
    values = results.values(metric)
    sample = results.sample(metric)
    by_scenario = [values[:, index, counts] for index, counts in enumerate(sample.counts)]
    policies = [
        {
            "policy": policy,
            **dict(zip(("mean", "mean_interval"), sample.mean(index), strict=True)),
            **dict(zip(("iqm", "iqm_interval"), sample.iqm(index), strict=True)),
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
        "counted": sample.episodes,
        "left_out": values[0].size - sample.episodes,
        "resampled": "seeds" if sample.is_stratified else "scenarios",
        "policies": policies,
        "differences": [_difference(results.policies, sample, later, earlier) for earlier, later in pairs],
    }


def comparison_tables(found: Mapping[str, Any]) -> list[Table]:
    """The details first, so that the verdict is what stays on the screen."""
    metric, short = found["metric"], _short_labels([entry["policy"] for entry in found["policies"]])
    policies, tables = {short[entry["policy"]]: entry for entry in found["policies"]}, []
    if len(scenarios := [*found["policies"][0]["scenarios"]]) > 1:
        columns = {name: [*map(cell, own["scenarios"].values())] for name, own in policies.items()}
        tables.append(Table(scenarios, columns, f"Mean {metric} by scenario"))
    means = {name: own["metrics"] for name, own in policies.items()}
    keys = dict.fromkeys(key for own in means.values() for key in own if key != metric)
    if others := [key for key in keys if any(own.get(key) != 0 for own in means.values())]:
        columns = {name: [cell(own.get(key)) for key in others] for name, own in means.items()}
        tables.append(Table(others, columns, "Means of the other metrics"))

    titles = {"mean": "mean", "mean_interval": "95% interval", "iqm": "IQM", "iqm_interval": "interval of IQM"}
    columns = {titles[key]: [cell(own[key]) for own in policies.values()] for key in titles}
    tables.append(Table([*policies], columns, f"Statistics of {metric}"))
    for against in [*short][: -1 if len(short) <= ALL_PAIRS_UP_TO else 1]:
        pairs = [pair for pair in found["differences"] if pair["against"] == against]
        columns = {titles[key]: [signed(pair[key]) for pair in pairs] for key in ("mean", "mean_interval")}
        columns |= {key: [cell(pair[key]) for pair in pairs] for key in ("above", "equal", "below")}
        caption = f"Differences from {short[against]}, in the same episodes"
        tables.append(Table([short[pair["policy"]] for pair in pairs], columns, caption))
    return tables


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
    rows: list[list[Any]] = [names, *([line.get(name) for name in names] for line in lines)]
    csv.writer(text).writerows([*map(_field, row)] for row in rows)
    # A spreadsheet needs the byte order mark to read more than ASCII, and many scripts trip over it.
    return text.getvalue().encode("ascii" if text.getvalue().isascii() else "utf-8-sig")


def _short_labels(labels: Sequence[str]) -> dict[str, str]:
    """A checkpoint as RUN@DECISIONS, and a long path by its end, provided that all then still differ."""
    names = [re.sub(r"/checkpoints/0*(\d+)$", r"@\1", label) for label in labels]
    names = [re.sub(r"^.+(/[^/]+/[^/]+)$", r"…\1", name) if len(name) > LONG_LABEL else name for name in names]
    return dict(zip(labels, names if len(set(names)) == len(names) else labels, strict=True))


def _field(value: Any) -> Any:
    if isinstance(value, str):
        return inert(value)
    return None if value is None or math.isnan(value) else value


def _difference(labels: Sequence[str], sample: PairedSample, policy: int, against: int) -> dict[str, Any]:
    ours, theirs = sample.values[[policy, against]]
    differ = ~np.isclose(ours, theirs, rtol=SAME, atol=0)
    return {
        "policy": labels[policy],
        "against": labels[against],
        **dict(zip(("mean", "mean_interval"), sample.difference(policy, against), strict=True)),
        "above": int((differ & (ours > theirs)).sum()),
        "equal": int((~differ).sum()),
        "below": int((differ & (ours < theirs)).sum()),
    }
