"""The tables of docs/signals.md: python experiments/signals_scores.py [--scenarios ...] [--policies ...] [--seeds N]

Each figure is a mean over seeds from 100 up, on which nothing was tuned, with its standard error. Beside a
delay are the longest red and the worst delay of all seeds. These scenarios have no pedestrians.
"""

import argparse

import numpy as np

from wayside.evaluate import evaluate
from wayside.player import load_player
from wayside_envs.registry import open_sources

SCENARIOS = [f"signals/{name}" for name in ("easy", "medium", "hard", "arterial-10", "grid-16", "grid-100")]
POLICIES = [f"signals/{name}" for name in ("fixed-time", "actuated", "max-pressure", "max-flow", "pretrained")]
FIRST_SEED = 100
BESIDE = ("longest_red", "worst_delay")


def play(policy: str, scenario: str, seeds: int) -> list[dict]:
    domain, options, factory = load_player(policy)
    return evaluate(
        domain, options, factory, open_sources(domain, scenario, options), range(FIRST_SEED, FIRST_SEED + seeds)
    )


def cell(rows: list[dict], metric: str) -> str:
    values, digits = [row[metric] for row in rows], 3 if metric == "score" else 1
    mean = f"{np.mean(values):.{digits}f} ± {np.std(values, ddof=1) / len(values) ** 0.5:.{digits}f}"
    highest = ", ".join(f"{max(row[name] for row in rows):.0f}" for name in BESIDE)
    return mean if metric == "score" else f"{mean} ({highest})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenarios", nargs="+", default=SCENARIOS)
    parser.add_argument("--policies", nargs="+", default=POLICIES)
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    results = {
        name: [play(policy, name, arguments.seeds) for policy in arguments.policies] for name in arguments.scenarios
    }
    for metric in ("delay", "score"):
        print(f"\n| {metric} | {' | '.join(arguments.policies)} |\n{'|---' * (len(arguments.policies) + 1)}|")
        for name, line in results.items():
            print(f"| {name} | {' | '.join(cell(rows, metric) for rows in line)} |")


if __name__ == "__main__":
    main()
