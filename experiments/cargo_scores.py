"""The score tables of docs/cargo.md: python experiments/cargo_scores.py [POLICY]"""

import argparse

import numpy as np

from wayside.evaluate import evaluate
from wayside.judging.statistics import mean_interval
from wayside.player import load_player
from wayside_envs.cargo.bound import lower_bound
from wayside_envs.cargo.domain import CARGO
from wayside_envs.cargo.simulator import Options
from wayside_envs.contract import Source

RULES = ["cargo/random", "cargo/greedy", "cargo/congestion-aware"]
EPISODES = dict.fromkeys(CARGO.scenarios, 100) | {"supply-hard": 1000, "regional": 24, "continental": 4}
BOUNDED = {"corridor-500": 100, "corridor-500-calm": 100, "supply-hard": 20}
"""The first so many episodes also get their hindsight bound."""


def play(policy: str, source: Source, count: int) -> dict[str, np.ndarray]:
    domain, _, factory = load_player(policy)
    rows = evaluate(domain, Options(blame=0), factory, [source], range(count), appraise=False, workers=None)
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def change(ours: np.ndarray, theirs: np.ndarray) -> str:
    """Of the mean, with its paired 95% interval by the delta method."""
    ratio = ours.sum() / theirs.sum()
    interval = mean_interval(100 * (ratio - 1 + (ours - ratio * theirs) / theirs.mean()))
    return f"{ratio - 1:+.2%}" + (" ({:+.2f} to {:+.2f})".format(*interval) if interval else "")


def print_table(header: list[str], lines: list[list[str]]) -> None:
    print(*(f"| {' | '.join(line)} |" for line in [header, ["---"] * len(header), *lines]), "", sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policy", nargs="?", default="cargo/pretrained")
    policies, means, gaps, grades = [*RULES, parser.parse_args().policy], [], [], []
    for name, count in EPISODES.items():
        (source,) = CARGO.sources(name, Options())
        scenarios = [source.draw(seed) for seed in range(count)]
        results = [play(policy, source, count) for policy in policies]
        objectives = [result["objective"] for result in results]
        against = change(objectives[-1], min(objectives[:-1], key=np.mean))
        means.append([name, str(count), *(f"{values.mean():,.0f}" for values in objectives), against])
        if name in BOUNDED or name.startswith("task"):
            bounds = np.array([lower_bound(scenario) for scenario in scenarios[: BOUNDED.get(name)]])
            gaps.append([name, str(len(bounds)), *(change(values[: len(bounds)], bounds) for values in objectives[1:])])
        if "grade" in results[0]:
            grades.append([name, *(f"{result['grade'].mean():.3f}" for result in results)])
    print_table(["Objective", "Episodes", *policies, "Against the best rule"], means)
    print_table(["Above the bound", "Episodes", *policies[1:]], gaps)
    print_table(["Grade", *policies], grades)


if __name__ == "__main__":
    main()
