"""How long the cargo bound takes, and how far above it the best plan of whole shipments lies."""

import time

import numpy as np

from wayside_envs.cargo.bound import best_in_hindsight, lower_bound
from wayside_envs.cargo.domain import CARGO
from wayside_envs.cargo.scenario import Scenario

SEEDS = {"corridor-500-calm": 5, "corridor-500": 5, "supply-hard": 5, "regional": 5, "continental": 1}
PLANNED = "corridor-500-calm", "corridor-500"


def draw(name: str, seed: int) -> Scenario:
    return CARGO.sources(name, CARGO.options())[0].draw(seed)


def main() -> None:
    lower_bound(draw("supply-easy", 0))  # imports and compiles
    for name, seeds in SEEDS.items():
        scenarios, start = [draw(name, seed) for seed in range(seeds)], time.process_time()
        bounds = np.array([lower_bound(scenario) for scenario in scenarios])
        print(f"{name}: {(time.process_time() - start) / seeds:.2f} s for a bound")
        if name in PLANNED:
            gaps = [best_in_hindsight(scenario).objective for scenario in scenarios] / bounds - 1
            print(f"  whole shipments are {gaps.min():.2%} to {gaps.max():.2%} above it")


if __name__ == "__main__":
    main()
