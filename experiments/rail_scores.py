"""The rail score tables of docs/results.md: python experiments/rail_scores.py FILES [POLICY ...]

Plays each file once, as saved. Seconds are processor time for simulator and policy together, without compiling.
"""

import argparse
import time
from pathlib import Path

import numpy as np

from wayside.player import load_player
from wayside_envs.rail.files.reading import read_scenarios
from wayside_envs.rail.scenario import Scenario
from wayside_envs.rail.simulator import RailSimulator
from wayside_envs.rail.state import STOP_MISSED

POLICIES = ["rail/random", "rail/shortest-path", "rail/greedy", "rail/pretrained", "rail/planner"]
FIGURES = "score", "score without stop penalties", "arrived", "cancelled", "stops served", "seconds"


def play(policy_name: str, scenario: Scenario) -> list[float]:
    player, start = load_player(policy_name), time.process_time()
    simulator = RailSimulator(1, lambda _: scenario, player.options)
    policy, rows = player.factory(simulator, 0), simulator.reset()
    while not rows.episodes:
        rows = simulator.step(policy(rows))
    metrics, limit = rows.episodes[0].metrics, scenario.max_steps
    others = simulator.scenes[0].railway.trains["penalties"][:, :STOP_MISSED].sum(axis=1)
    without_stops = 1 + np.maximum(others, -limit).mean() / limit
    return [
        metrics["score"],
        without_stops,
        *(metrics[name] for name in ("arrived", "cancelled", "stops_served")),
        time.process_time() - start,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path)
    parser.add_argument("policies", nargs="*", default=POLICIES)
    arguments = parser.parse_args()
    scenarios = read_scenarios(arguments.files)
    for policy in arguments.policies:
        play(policy, scenarios[0])
    results = np.array([[play(policy, scenario) for policy in arguments.policies] for scenario in scenarios])
    for index, figure in enumerate(FIGURES):
        print(f"\n| {figure} | {' | '.join(arguments.policies)} |\n{'|---' * (len(arguments.policies) + 1)}|")
        lines = [*zip((scenario.name for scenario in scenarios), results, strict=True), ("mean", results.mean(axis=0))]
        for name, line in lines:
            print(f"| {name} | {' | '.join(f'{value:.4f}' for value in line[:, index])} |")


if __name__ == "__main__":
    main()
