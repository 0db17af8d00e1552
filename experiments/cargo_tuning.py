"""Tune cargo/congestion-aware by the cross-entropy method: python experiments/cargo_tuning.py COLUMN

It starts from the shipped ones, and plays seeds from 1,000,000 on, which no published figure uses.
"""

import argparse
from collections.abc import Sequence

import numpy as np

from wayside_envs.cargo.baselines import SURCHARGES, congestion_aware
from wayside_envs.cargo.domain import CARGO
from wayside_envs.cargo.scenario import Scenario
from wayside_envs.cargo.simulator import CargoSimulator, Options

FIRST_SEED = 1_000_000
EPISODES = (
    {"corridor-500": 16, "corridor-500-calm": 12, "regional": 2},
    {"supply-hard": 32, "supply-medium": 4},
)
"""For each column of the surcharges, what a round plays."""
FIRST_SPREADS = 0.12, 0.4
POPULATION, ELITE = 24, 6


def loss(surcharges: np.ndarray, scenarios: Sequence[Scenario]) -> float:
    """The mean logarithm of the objective, so that each episode counts the same."""
    waiting, objectives = iter(scenarios), []
    simulator = CargoSimulator(len(scenarios), lambda _: next(waiting, None), Options(blame=0))
    policy = congestion_aware(
        simulator, 0, {name: (rate, rate) for name, rate in zip(SURCHARGES, surcharges, strict=True)}
    )
    rows = simulator.reset()
    while len(rows.scene):
        objectives += [episode.metrics["objective"] for episode in rows.episodes]
        rows = simulator.step(policy(rows))
    return float(np.log(objectives).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("column", type=int, choices=range(len(EPISODES)))
    parser.add_argument("--rounds", type=int, default=25)
    arguments = parser.parse_args()
    sources = [
        CARGO.sources(name, Options())[0] for name, count in EPISODES[arguments.column].items() for _ in range(count)
    ]
    rng, mean = np.random.default_rng(0), np.array([*SURCHARGES.values()])[:, arguments.column]
    spread = np.full(len(mean), FIRST_SPREADS[arguments.column])
    for number in range(arguments.rounds):
        seeds = FIRST_SEED + number * len(sources) + np.arange(len(sources))
        scenarios = [source.draw(seed) for source, seed in zip(sources, seeds.tolist(), strict=True)]
        noise = spread * rng.standard_normal((POPULATION // 2, len(mean)))
        candidates = mean + np.concatenate([noise, -noise])
        elite = candidates[np.argsort([loss(candidate, scenarios) for candidate in candidates])[:ELITE]]
        spread = np.sqrt(0.8 * spread**2 + 0.18 * ((elite - mean) ** 2).mean(axis=0))
        mean = elite.mean(axis=0)
        print(number, dict(zip(SURCHARGES, mean.round(2).tolist(), strict=True)), flush=True)


if __name__ == "__main__":
    main()
