"""Demand on an intermodal network: containers, ordered two days ahead, and bursts that come without notice."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wayside_envs.cargo.generators.trouble import Hazard
from wayside_envs.cargo.records import Terms
from wayside_envs.cargo.scenario import NONE, RAIL, SHIP, SHIPMENT, Network, Penalties, Scenario, Weights

RELEASE_HOURS, HORIZON_HOURS, NOTICE_HOURS = 5 * 24, 12 * 24, 48
TERMS = Terms(step_hours=1, shift_hours=6)
WEIGHTS, PENALTIES = Weights(0.2, 0.7, 0.1), Penalties(late=1.0, undelivered=2000.0, diverted=20.0, overflow=1.0)
"""The weights value a tonne-hour at 0.29 dollars and a tonne of carbon at 143."""
SIZES = 6, 24
"""Tonnes, in whole numbers."""
EXPRESS_SHARE, EXPRESS_PRIORITY = 0.2, 3.0
PROMISED_SPEED, EXPRESS_SLACK, SLACK = 50, (6, 30), (30, 96)
"""A deadline allows for the straight line at this speed, and so many hours more."""
BURST_SHARE, BURST_SIZE, BURST_HOURS = 0.1, 16, 6


@dataclass(frozen=True)
class Market:
    network: Network
    flows: np.ndarray
    """How likely each origin and destination are, in any unit."""
    radius: int | None = None
    delays: float = 0.0

    @cached_property
    def _hazard(self) -> Hazard:
        modes = 1 << RAIL | 1 << SHIP
        return Hazard(self.network, 1 / 120, 0.04, (12, 48), modes, failures=0.15, suppliers=2, delays=self.delays)

    @cached_property
    def _lanes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        origins, destinations = self.flows.nonzero()
        x, y = self.network.terminals["x"], self.network.terminals["y"]
        hours = np.hypot(x[origins] - x[destinations], y[origins] - y[destinations]) / PROMISED_SPEED
        return origins, destinations, hours, np.cumsum(self.flows[origins, destinations]) / self.flows.sum()

    @cached_property
    def _lanes_by_risk(self) -> np.ndarray:
        origins, destinations, _, _ = self._lanes
        shares = np.cumsum(self.flows[origins, destinations] * self.network.terminals["risk"][origins])
        return shares / shares[-1]

    def draw(self, name: str, rng: np.random.Generator, count: int, trouble: float) -> Scenario:
        origins, destinations, hours, shares = self._lanes
        where, when, size, kind, slack = rng.random((5, count))
        lanes, release = shares[:-1].searchsorted(where), (when * RELEASE_HOURS).astype(np.int32)
        announced, is_express = np.maximum(release - NOTICE_HOURS, 0), kind < EXPRESS_SHARE

        burst_count = int(count * BURST_SHARE * min(trouble, 3)) // BURST_SIZE
        burst_lanes = self._lanes_by_risk[:-1].searchsorted(where[:burst_count])
        starts, rushed = release[:burst_count].copy(), slice(burst_count * BURST_SIZE)
        lanes[rushed] = burst_lanes.repeat(BURST_SIZE)
        release[rushed] = announced[rushed] = starts.repeat(BURST_SIZE) + slack[rushed][::-1] * BURST_HOURS
        is_express[rushed] = True
        bursts = np.column_stack([origins[burst_lanes], starts, starts + BURST_HOURS])

        shipments = np.empty(count, SHIPMENT)
        shipments["origin"], shipments["destination"], shipments["alternative"] = (
            origins[lanes],
            destinations[lanes],
            NONE,
        )
        shipments["announced"], shipments["release"] = announced, release
        slack = np.where(is_express, _between(EXPRESS_SLACK, slack), _between(SLACK, slack))
        shipments["deadline"] = np.minimum(release + hours[lanes] + slack, HORIZON_HOURS)
        shipments["size"] = np.floor(_between((SIZES[0], SIZES[1] + 1), size))
        shipments["priority"] = np.where(is_express, EXPRESS_PRIORITY, 1)
        disruptions = self._hazard.draw(rng, trouble, bursts)
        return Scenario(
            name, self.network, shipments, disruptions, WEIGHTS, PENALTIES, self.radius, notice=NOTICE_HOURS
        )


def _between(ends: tuple[int, int], shares: np.ndarray) -> np.ndarray:
    return ends[0] + (ends[1] - ends[0]) * shares
