"""Other episodes from one real demand, so that a policy learns the network and not one hour of it."""

from dataclasses import replace

import numpy as np

from wayside_envs.signals.scenario import STEP, Scenario
from wayside_envs.signals.sumo.messages import Demand

PERIOD = 300
"""A mix of two demands changes between them this often."""
DEMAND_CHANGE, HEADWAY_CHANGE, ACCELERATION_CHANGE = (-0.1, 0.25), (-0.05, 0.15), (-0.1, 0.05)
"""The ranges of relative change at a variety of 1. They lean towards harder traffic, which SUMO's lane changes make."""
PUSHY = 3.0
"""The share of pushy drivers is up to this, at a variety of 1. They cause the gridlocks that a policy has to avoid."""
JITTER = 30.0
"""The standard deviation of the shift of a vehicle that is added."""


def spliced(first: Demand, second: Demand, seconds: int, rng: np.random.Generator) -> Demand:
    """Each period's vehicles from one of the two, in a random proportion."""
    takes_second = rng.random(seconds // PERIOD + 1) < rng.random()
    vehicles = np.concatenate([first.vehicles, second.vehicles])
    is_second = np.arange(len(vehicles)) >= len(first.vehicles)
    for leg in ("first_leg", "end_leg"):
        vehicles[leg][is_second] += len(first.routes)
    chosen = takes_second[vehicles["departure"].astype(int) // PERIOD] == is_second
    return _ordered(vehicles[chosen], np.concatenate([first.routes, second.routes]))


def varied(scenario: Scenario, variety: float) -> Scenario:
    """With more or less traffic, other drivers, and a start at any time of the episode, which then wraps round."""
    rng, seconds = np.random.default_rng([scenario.seed, 1]), scenario.steps * STEP
    demand, headway, acceleration = (
        variety * rng.uniform(*change) for change in (DEMAND_CHANGE, HEADWAY_CHANGE, ACCELERATION_CHANGE)
    )
    kept, added = (scenario.vehicles[rng.random(len(scenario.vehicles)) < p] for p in (1 + demand, demand))
    added["departure"] += rng.normal(0, JITTER, len(added))
    vehicles, types = np.concatenate([kept, added]), scenario.types.copy()
    shift = int(rng.integers(seconds))
    vehicles["departure"] = (vehicles["departure"] + shift) % seconds
    types["headway"] *= 1 + headway
    types["acceleration"] *= 1 + acceleration
    vehicles, routes = _ordered(vehicles, scenario.routes)
    pushy, walkers = variety * rng.uniform(0, PUSHY), scenario.walkers.copy()
    walkers["time"] = (walkers["time"] + shift) % seconds
    return replace(scenario, vehicles=vehicles, routes=routes, types=types, pushy=pushy, walkers=np.sort(walkers))


def _ordered(vehicles: np.ndarray, routes: np.ndarray) -> Demand:
    """By departure, each vehicle with legs of its own."""
    vehicles = vehicles[vehicles["departure"].argsort(kind="stable")]
    lengths = vehicles["end_leg"] - vehicles["first_leg"]
    ends = lengths.cumsum()
    legs = np.arange(lengths.sum()) + np.repeat(vehicles["end_leg"] - ends, lengths)
    vehicles["first_leg"], vehicles["end_leg"] = ends - lengths, ends
    return Demand(vehicles, routes[legs])
