"""Weights of which only the ratios count.

Penalties are not weighted, so the scale of the weights decides how much lateness matters beside the rest. It is chosen
to keep the weighted total of a typical leg what it was.
"""

from dataclasses import replace

import numpy as np

from wayside_envs.cargo.scenario import Network, Scenario, Weights

MONEY = Weights(0, 1, 0)


def scaled(weights: Weights, like: Weights, network: Network, late_penalty: float) -> Weights:
    """They add up to 1 instead if lateness is free, or if a typical leg is free under either weights."""
    if not sum(weights):
        return weights
    shares = np.round(np.divide(weights, sum(weights)), 12)
    before, after = np.array([like, shares]) @ _typical_leg(network)
    scale = float(f"{before / after:.9g}") if before and after and late_penalty else 1
    return Weights(*(scale * shares).tolist())


def _typical_leg(network: Network) -> np.ndarray:
    """The mean hours, cost and carbon of all departures."""
    if "leg" not in network.cache:
        services, departures = network.services, np.count_nonzero(network.capacity, axis=1)
        measures = np.array([services["duration"] * network.step_hours, services["cost"], services["carbon"]])
        network.cache["leg"] = measures @ departures / max(departures.sum(), 1)
    return network.cache["leg"]


def reweighted(scenario: Scenario, weights: Weights) -> Scenario:
    return replace(scenario, weights=scaled(weights, scenario.weights, scenario.network, scenario.penalties.late))
