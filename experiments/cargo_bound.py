"""How long the cargo bound takes, and how far above it the best plan of whole shipments lies."""

import time

from wayside_envs.cargo.bound import best_in_hindsight, lower_bound
from wayside_envs.cargo.domain import CARGO
from wayside_envs.cargo.scenario import Scenario

SEEDS = {"corridor-500": 5, "supply-hard": 5, "regional": 5, "liner": 5, "sailings": 5, "continental": 1}
PLANNED = "corridor-500", "sailings"


def draw(name: str, seed: int) -> Scenario:
    return CARGO.sources(name, CARGO.options())[0].draw(seed)


def main() -> None:
    lower_bound(draw("supply-easy", 0))  # imports and compiles
    for name, seeds in SEEDS.items():
        scenarios, start = [draw(name, seed) for seed in range(seeds)], time.process_time()
        for scenario in scenarios:
            lower_bound(scenario)
        print(f"{name}: {(time.process_time() - start) / seeds:.2g} s for a bound")
        if name in PLANNED:
            start = time.process_time()
            gaps = [best_in_hindsight(scenario).gap for scenario in scenarios]
            seconds = (time.process_time() - start) / seeds
            print(f"  {seconds:.1f} s for a plan, which is {min(gaps):.2%} to {max(gaps):.2%} above it")


if __name__ == "__main__":
    main()
