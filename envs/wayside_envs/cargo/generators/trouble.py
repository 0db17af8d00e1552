"""Drawing disruptions ahead, each with the pressure and the cause that it takes to happen."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wayside_envs.cargo.scenario import ALL_MODES, BURST, CASCADE, DISRUPTION, FAILURE, NONE, WEATHER, Network

FEEDBACK, CASCADE_FEEDBACK = 1.4, 0.8
"""Under the pressure P, disruptions are 1 + 1.4 P times as likely, and cascades 1 + 0.8 P times."""
CLOSING = 0.6
"""Severities are drawn from 0.25 to 0.85. One of at least this closes the terminal, and becomes 1."""
_FIELDS = "terminal", "kind", "modes", "start", "end", "cause", "threshold", "severity"


@dataclass(frozen=True)
class Hazard:
    network: Network
    rate: float
    """Disruptions at each step, for each unit of risk in the network."""
    cascade_rate: float
    """The chance in each shift that a disrupted or overloaded terminal disrupts one downstream."""
    duration: tuple[int, int]
    modes: int = ALL_MODES
    """Those that weather and cascades hit."""
    failures: float = 0.0
    """The share of disruptions that are a supplier's failure, which hits all modes, if `suppliers` has the terminal."""
    suppliers: int = 0
    """The first so many terminals are suppliers."""
    delays: float = 0.0
    """The share of certain weather that delays arrivals, by up to half its length, in place of cutting capacity."""

    @cached_property
    def _risk(self) -> np.ndarray:
        return np.cumsum(self.network.terminals["risk"])

    @cached_property
    def _downstream(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The ends of the services that have a limit, with running shares that add up to 1 for each origin."""
        services = self.network.services[~np.isinf(self.network.capacity).all(axis=1)]
        origins = services["origin"]
        return origins, services["destination"], np.cumsum(1 / np.bincount(origins)[origins])

    def by_risk(self, shares: np.ndarray) -> np.ndarray:
        """Terminals, from numbers that are uniform between 0 and 1."""
        return self._risk.searchsorted(shares * self._risk[-1], side="right")

    def draw(self, rng: np.random.Generator, scale: float, bursts: np.ndarray) -> np.ndarray:
        """`bursts` has a terminal, a start and an end for each burst of demand. They join in with no severity."""
        steps, (origins, destinations, shares) = self.network.steps, self._downstream
        own = rng.poisson(scale * self.rate * self._risk[-1] * steps * (1 + FEEDBACK))
        chances = shares[-1] * steps / self.network.shift if scale and len(shares) else 0
        count = own + rng.poisson(self.cascade_rate * chances * (1 + CASCADE_FEEDBACK))
        place, start, length, luck, severity, failing = rng.random((6, count))
        drawn: np.ndarray = np.zeros(count + len(bursts), DISRUPTION)
        terminal, kind, modes, begins, ends, cause, threshold, severities = (drawn[name] for name in _FIELDS)
        terminal[:own], kind[:own], cause[:], modes[:count] = self.by_risk(place[:own]), WEATHER, NONE, self.modes
        fails = np.flatnonzero((terminal[:own] < self.suppliers) & (failing[:own] < self.failures))
        kind[fails], modes[fails] = FAILURE, ALL_MODES
        threshold[:own] = (luck[:own] * (1 + FEEDBACK) - 1) / FEEDBACK
        if count > own:
            along = shares.searchsorted(place[own:] * shares[-1])
            terminal[own:count], kind[own:count], cause[own:count] = destinations[along], CASCADE, origins[along]
            threshold[own:count] = (luck[own:] * (1 + CASCADE_FEEDBACK) - 1) / CASCADE_FEEDBACK
        begins[:count] = start * steps
        ends[:count] = begins[:count] + self.duration[0] + length * (self.duration[1] - self.duration[0] + 1)
        severity = 0.25 + 0.6 * severity
        severities[:count] = np.where(severity < CLOSING, severity, 1)
        late = np.flatnonzero((threshold[:own] <= 0) & (failing[:own] > 1 - self.delays))
        drawn["delay"][late], severities[late] = np.ceil(severity[late] * (ends[late] - begins[late]) / 2), 0
        (terminal[count:], begins[count:], ends[count:]), kind[count:] = bursts.T, BURST
        return drawn.take(begins.argsort(kind="stable"))
