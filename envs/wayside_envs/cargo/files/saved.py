"""A user's own network as a source of scenarios."""

import math
from dataclasses import replace

import numpy as np

from wayside_envs.cargo.generators.trouble import Hazard
from wayside_envs.cargo.scenario import RAIL, SHIP, Scenario
from wayside_envs.contract import FileSource

HOURS_BETWEEN, HOURS_LONG = 120, (12, 48)
"""Of the weather at a terminal whose risk is 1."""
CASCADE_RATE = 0.04


class SavedSource(FileSource[Scenario]):
    """Seeds other than 0 add weather to the tables' own disruptions, by the risk of each terminal."""

    def draw(self, seed: int) -> Scenario:
        network = self.scenario.network
        if not seed or not network.terminals["risk"].any():
            return self.scenario
        shortest, longest = (math.ceil(hours / network.step_hours) for hours in HOURS_LONG)
        rate, modes = network.step_hours / HOURS_BETWEEN, 1 << RAIL | 1 << SHIP
        hazard = Hazard(network, rate, CASCADE_RATE, (shortest, longest), modes)
        drawn = hazard.draw(np.random.default_rng(seed), 1.0, np.zeros((0, 3), np.int64))
        both = np.concatenate([self.scenario.disruptions, drawn], dtype=drawn.dtype)
        return replace(self.scenario, disruptions=both.take(both["start"].argsort(kind="stable")))
