"""The six-node network of the three routing tasks. All its cargo fits on any departure, so the optimum is known."""

import functools
import itertools
import math
from dataclasses import dataclass

import numpy as np

from wayside_envs.cargo.generators.modes import FACTORS, TRANSFER_COST, both_ways
from wayside_envs.cargo.records import Mode, Terminal, Terms, build_network
from wayside_envs.cargo.scenario import DISRUPTION, NONE, SHIPMENT, USUAL_WEIGHTS, Network, Penalties, Scenario

PLACES = {
    "Warehouse": (0, 300),
    "Port A": (140, 40),
    "Rail Hub": (190, 380),
    "Air Terminal": (90, 430),
    "Truck Terminal": (560, 170),
    "Destination": (900, 330),
}
"""Kilometres."""
LINES: dict[Mode, tuple[tuple[int, int], ...]] = {
    "rail": ((1, 2), (2, 4), (2, 5), (4, 5)),
    "ship": ((0, 1), (1, 4), (1, 5), (4, 5)),
}
AIRPORT, CHARTER_HOURS = 3, 5
"""A flight that neither starts nor ends at the air terminal takes so much longer."""
MOST_SHIPMENTS, SIZES = 4, (5, 20)
PENALTIES = Penalties(late=0.0, undelivered=10_000.0, diverted=0.0, overflow=0.0)


@dataclass(frozen=True)
class SixNodes:
    network: Network

    def draw(self, name: str, rng: np.random.Generator, count: int, trouble: float) -> Scenario:
        shipments, nodes = np.zeros(count, SHIPMENT), len(PLACES)
        shipments["origin"] = origins = rng.integers(nodes, size=count)
        shipments["destination"] = (origins + rng.integers(1, nodes, count)) % nodes
        shipments["size"] = rng.integers(*SIZES, count, endpoint=True)
        shipments["alternative"], shipments["deadline"], shipments["priority"] = NONE, self.network.steps, 1
        return Scenario(name, self.network, shipments, np.zeros(0, DISRUPTION), USUAL_WEIGHTS, PENALTIES)


@functools.cache
def six_nodes() -> SixNodes:
    names, capacity, services = list(PLACES), MOST_SHIPMENTS * SIZES[1], []
    for pair in itertools.combinations(range(len(names)), 2):
        one, other = (names[end] for end in pair)
        distance, air = math.dist(PLACES[one], PLACES[other]), FACTORS["air"]
        flight = air.loading_hours + distance / air.speed + CHARTER_HOURS * (AIRPORT not in pair)
        services += both_ways(one, other, "truck", distance)
        services += both_ways(one, other, "air", distance, hours=flight, capacity=capacity)
        for mode in (mode for mode, lines in LINES.items() if pair in lines):
            services += both_ways(one, other, mode, distance, capacity=capacity)
    terminals = [
        Terminal(name=name, x=x, y=y, transfer_hours=0.5, transfer_cost=TRANSFER_COST)
        for name, (x, y) in PLACES.items()
    ]
    return SixNodes(build_network(terminals, services, 168, Terms(step_hours=0.5)))
