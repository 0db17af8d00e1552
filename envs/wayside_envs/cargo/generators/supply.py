"""The four-tier supply chain of LogiFlow, with freight that is conserved and deadlines that run end to end."""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from wayside_envs.cargo.generators.trouble import Hazard
from wayside_envs.cargo.records import Service, Terminal, Terms, build_network
from wayside_envs.cargo.scenario import SHIPMENT, USUAL_WEIGHTS, Grading, Network, Penalties, Scenario

NODES = {
    # successors, capacity, drain, and by level the standing stock and the risk
    "Supplier North": ((4, 5), 95, 6, (24, 30, 39), (0.10, 0.14, 0.18)),
    "Supplier West": ((4, 6), 92, 5.5, (31, 34, 36), (0.12, 0.15, 0.22)),
    "Supplier Port": ((5, 6), 90, 5, (27, 42, 55), (0.16, 0.32, 0.38)),
    "Supplier Inland": ((4, 5, 6), 88, 5, (22, 25, 30), (0.10, 0.12, 0.16)),
    "Warehouse Alpha": ((7, 8), 130, 9, (46, 58, 70), (0.15, 0.22, 0.30)),
    "Warehouse Beta": ((8, 9), 125, 8.5, (51, 62, 66), (0.18, 0.24, 0.28)),
    "Warehouse Gamma": ((7, 9), 120, 8, (43, 48, 60), (0.14, 0.18, 0.24)),
    "DC Metro": ((10,), 105, 7, (38, 46, 55), (0.16, 0.20, 0.26)),
    "DC Central": ((10, 11), 110, 7, (44, 53, 62), (0.15, 0.22, 0.30)),
    "DC Coastal": ((11,), 105, 6.5, (36, 44, 58), (0.17, 0.28, 0.34)),
    "Retail North": ((), 90, 11, (20, 28, 36), (0.12, 0.15, 0.18)),
    "Retail South": ((), 90, 11, (24, 26, 34), (0.12, 0.16, 0.18)),
}
TIERS = 4, 3, 3, 2
SUPPLIERS, NORTH, SOUTH = TIERS[0], 10, 11
ROADS = (2, 10.0, 5.0), (3, 15.0, 7.5), (2, 10.0, 5.0)
"""Hours, cost and carbon from each tier to the next."""
FLIGHTS = (0, 7), (1, 7), (2, 9), (3, 8)
"""Each supplier can fly a little past the warehouses."""
SHIFT, RUN_OUT, NOTICE, PARCEL = 3, 30, 4, 4.0
HANDLING = 1.5
"""A node handles this many times what the original drains from it."""
PENALTIES = Penalties(late=2.0, undelivered=200.0, diverted=8.0, overflow=2.0)
SURGE, RADIUS = 0.35, 2
URGENT_SHARE = 0.12
ORDERS = np.array([(0, 14, 1), (11, 10, 3), (7, 11, 2)])
"""The extra tonnes, the hours allowed and the priority of an order that is normal, part of a burst, or urgent."""


class Level(NamedTuple):
    order_steps: int
    drain: float
    disruption_rate: float
    cascade_rate: float
    volume: float
    bursts: int
    grading: Grading


LEVELS = {
    "easy": Level(50, 1.0, 0.05, 0.10, 9, 1, Grading(2, 0.42)),
    "medium": Level(70, 0.95, 0.09, 0.16, 10.5, 3, Grading(4, 0.48)),
    "hard": Level(90, 0.85, 0.12, 0.22, 12, 4, Grading(7, 0.56)),
}
BURST_STEPS = 3


@dataclass(frozen=True)
class Chain:
    network: Network
    level: Level
    hazard: Hazard

    @property
    def most_shipments(self) -> int:
        return self.level.order_steps * int(np.ceil((self.level.volume + 6 + ORDERS[:, 0].max()) / PARCEL))

    def draw(self, name: str, rng: np.random.Generator, count: int, trouble: float) -> Scenario:
        """One order a step, at each supplier in turn, split into parcels. `count` is a cap on those."""
        level, steps = self.level, np.arange(self.level.order_steps)
        kinds, suppliers = 2 * (rng.random(len(steps)) < URGENT_SHARE), (steps + rng.integers(SUPPLIERS)) % SUPPLIERS
        retailers = NORTH + rng.integers(2, size=len(steps))
        starts = rng.integers(len(steps) - BURST_STEPS, size=level.bursts * (trouble > 0))
        risks = self.network.terminals["risk"][NORTH:]
        rushed = NORTH + (rng.random(len(starts)) * risks.sum() > risks[0])
        for start, retailer in zip(starts, rushed, strict=True):
            kinds[start : start + BURST_STEPS], retailers[start : start + BURST_STEPS] = 1, retailer
        extra, allowed, priority = ORDERS[kinds].T
        volumes = level.volume + 1.5 * rng.integers(5, size=len(steps)) + extra
        parcels = np.ceil(volumes / PARCEL).astype(np.int64)

        orders = np.zeros(len(steps), SHIPMENT)
        orders["origin"], orders["destination"], orders["alternative"] = suppliers, retailers, NORTH + SOUTH - retailers
        orders["announced"], orders["release"] = np.maximum(steps - NOTICE * (kinds != 1), 0), steps
        orders["deadline"], orders["size"], orders["priority"] = steps + allowed, volumes / parcels, priority
        disruptions = self.hazard.draw(rng, trouble, np.column_stack([rushed, starts, starts + BURST_STEPS]))
        shipments = orders.repeat(parcels)[:count]
        terms = USUAL_WEIGHTS, PENALTIES, RADIUS, SURGE, level.grading
        return Scenario(name, self.network, shipments, disruptions, *terms, notice=NOTICE)


@functools.cache
def supply_chain(name: str) -> Chain:
    level, rank, names = LEVELS[name], list(LEVELS).index(name), list(NODES)
    places = [(tier, (size - 1) / 2 - row) for tier, size in enumerate(TIERS) for row in range(size)]
    terminals, services = [], []
    for (node, (successors, capacity, drain, stock, risk)), (tier, y) in zip(NODES.items(), places, strict=True):
        limits = {"storage": capacity - stock[rank], "handling": round(HANDLING * drain * level.drain * SHIFT, 1)}
        terminals.append(Terminal(name=node, x=200 * tier, y=120 * y, transfer_cost=1, risk=risk[rank], **limits))
        for successor in successors:
            hours, cost, carbon = ROADS[tier]
            ends: dict[str, Any] = {"origin": node, "destination": names[successor]}
            services.append(Service(**ends, mode="truck", hours=hours, cost=cost, carbon=carbon, capacity=10))
            if tier == 1:
                timetable: dict[str, Any] = {"capacity": 15, "departures": (successor % SHIFT,), "period": SHIFT}
                services.append(Service(**ends, mode="rail", hours=hours + 1, cost=5, carbon=1, **timetable))
    for supplier, centre in FLIGHTS:
        ends = {"origin": names[supplier], "destination": names[centre]}
        services.append(Service(**ends, mode="air", hours=2, cost=70, carbon=40, capacity=6))
    network = build_network(terminals, services, level.order_steps + RUN_OUT, Terms(shift_hours=SHIFT))
    rate = level.disruption_rate / network.terminals["risk"].sum()
    return Chain(network, level, Hazard(network, rate, level.cascade_rate, (3, 8), failures=0.5, suppliers=SUPPLIERS))
