"""The score tables of docs/cargo.md: python experiments/cargo_scores.py [POLICY]

Episodes are played side by side, which gives the results of `wayside evaluate` sooner.
"""

import argparse
from collections.abc import Sequence

import numpy as np

from wayside.player import load_player
from wayside_envs.cargo.bound import lower_bound
from wayside_envs.cargo.domain import CARGO
from wayside_envs.cargo.scenario import Scenario
from wayside_envs.cargo.simulator import CargoSimulator, Options

RULES = ["cargo/random", "cargo/greedy", "cargo/congestion-aware"]
EPISODES = dict.fromkeys(CARGO.scenarios, 100) | {"supply-hard": 1000, "regional": 24, "continental": 4}
BOUNDED = {"corridor-500": 100, "corridor-500-calm": 100, "supply-hard": 20}
"""The first so many episodes also get their hindsight bound."""
SCENES, RESAMPLES = 64, 2000


def play(policy: str, scenarios: Sequence[Scenario]) -> dict[str, np.ndarray]:
    waiting, results = iter(scenarios), {}
    simulator = CargoSimulator(SCENES, lambda _: next(waiting, None), Options(blame=0))
    act, rows = load_player(policy).factory(simulator, 0), simulator.reset()
    while len(rows.scene):
        results |= {ended.scenario: ended.metrics for ended in rows.episodes}
        rows = simulator.step(act(rows))
    return {name: np.array([results[scenario][name] for scenario in scenarios]) for name in results[scenarios[0]]}


def change(ours: np.ndarray, theirs: np.ndarray) -> str:
    """Of the mean, with a paired 95% bootstrap interval."""
    picks = np.random.default_rng(0).integers(len(ours), size=(RESAMPLES, len(ours)))
    low, high = 100 * np.quantile(ours[picks].sum(axis=1) / theirs[picks].sum(axis=1) - 1, [0.025, 0.975])
    return f"{ours.sum() / theirs.sum() - 1:+.2%} ({low:+.2f} to {high:+.2f})"


def print_table(header: list[str], lines: list[list[str]]) -> None:
    print(*(f"| {' | '.join(line)} |" for line in [header, ["---"] * len(header), *lines]), "", sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policy", nargs="?", default="cargo/pretrained")
    policies, means, gaps, grades = [*RULES, parser.parse_args().policy], [], [], []
    for name, count in EPISODES.items():
        (source,) = CARGO.sources(name, Options())
        scenarios = [source.draw(seed) for seed in range(count)]
        results = [play(policy, scenarios) for policy in policies]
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
