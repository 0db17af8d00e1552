"""The score tables of docs/cargo.md: python experiments/cargo_scores.py [POLICY]"""

import argparse
import time

import numpy as np

from wayside.evaluate import evaluate
from wayside.judging.statistics import mean_interval
from wayside.player import load_player
from wayside_envs.cargo.bound import lower_bound
from wayside_envs.cargo.domain import CARGO
from wayside_envs.cargo.simulator import Options
from wayside_envs.contract import Source

RULES = ["cargo/random", "cargo/greedy", "cargo/congestion-aware", "cargo/market"]
EPISODES = dict.fromkeys(CARGO.scenarios, 50) | {"supply-hard": 200, "continental": 2}
EPISODES |= dict.fromkeys(("regional", "liner", "sailings"), 16)
BOUNDED = dict.fromkeys(("corridor-500", "corridor-500-calm"), 50) | dict.fromkeys(
    ("regional", "liner", "sailings"), 16
)
"""The first so many episodes also get their hindsight bound."""
ROLLED = dict.fromkeys(("corridor-500", "regional", "liner", "sailings"), 3)
"""And so many are played by cargo/rolling."""


def play(policy: str, source: Source, count: int) -> dict[str, np.ndarray]:
    domain, _, factory = load_player(policy)
    rows = evaluate(domain, Options(blame=0), factory, [source], range(count), appraise=False, workers=1)
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def change(ours: np.ndarray, theirs: np.ndarray) -> str:
    """Of the mean, with its paired 95% interval by the delta method."""
    ratio = ours.sum() / theirs.sum()
    interval = mean_interval(100 * (ratio - 1 + (ours - ratio * theirs) / theirs.mean()))
    return f"{ratio - 1:+.2%}" + (" ({:+.2f} to {:+.2f})".format(*interval) if interval else "")


def timed(policy: str, name: str, count: int) -> str:
    (source,), start = CARGO.sources(name, Options()), time.process_time()
    objective, seconds = play(policy, source, count)["objective"].sum(), time.process_time() - start
    bound = sum(lower_bound(source.draw(seed)) for seed in range(count))
    return f"{objective / bound - 1:.2%}, {seconds / count:.2g} s"


def print_table(header: list[str], lines: list[list[str]]) -> None:
    print(*(f"| {' | '.join(line)} |" for line in [header, ["---"] * len(header), *lines]), "", sep="\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policy", nargs="?", default="cargo/pretrained")
    policies, means, gaps, grades = [*RULES, parser.parse_args().policy], [], [], []
    for name, count in EPISODES.items():
        (source,) = CARGO.sources(name, Options())
        scenarios = [source.draw(seed) for seed in range(BOUNDED.get(name, 0))]
        results = [play(policy, source, count) for policy in policies]
        objectives = [result["objective"] for result in results]
        against = change(objectives[-1], min(objectives[:-1], key=np.mean))
        means.append([f"`{name}`", str(count), *(f"{values.mean():,.0f}" for values in objectives), against])
        if name in BOUNDED:
            bounds = np.array([lower_bound(scenario) for scenario in scenarios])
            gaps.append(
                [f"`{name}`", str(len(bounds)), *(change(values[: len(bounds)], bounds) for values in objectives[1:])]
            )
        if "grade" in results[0]:
            grades.append([f"`{name}`", *(f"{result['grade'].mean():.3f}" for result in results)])
    print_table(["Objective", "Episodes", *policies, "Against the best rule"], means)
    print_table(["Above the bound", "Episodes", *policies[1:]], gaps)
    print_table(["Grade", *policies], grades)
    planners = ["cargo/market", policies[-1], "cargo/rolling"]
    lines = [
        [f"`{name}`", str(count), *(timed(one, name, count) for one in planners)] for name, count in ROLLED.items()
    ]
    print_table(["Above the bound, and seconds an episode", "Episodes", *planners], lines)


if __name__ == "__main__":
    main()
