"""A scenario as a choice of one itinerary for each shipment, within shared limits.

The model grants what no policy has: it knows every order and disruption ahead, books beyond the radius, and may
overfill any terminal for the usual charge. Disruptions and growth that depend on the policy are left out.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from wayside_envs.cargo.bound_search import Tariff, Timetable, search_itineraries
from wayside_envs.cargo.scenario import SPARE, Penalties, Scenario

MOST_TRIES = 300_000_000
"""The departures that one round of searches may try, shared evenly among the shipments."""
TRY_EFFORT = 4
"""A departure that a search tries takes about this many times as long as one in a sweep."""


class Limits(NamedTuple):
    """Views of a vector with a value for each limit."""

    capacity: np.ndarray
    """By step and service."""
    handling: np.ndarray
    """By shift and terminal."""
    storage: np.ndarray
    """By step, up to and including the end, and terminal."""


class Model:
    """The limits, and the itineraries found so far. The first of each shipment stays at its origin."""

    def __init__(self, scenario: Scenario) -> None:
        network, weights = scenario.network, scenario.weights
        services, terminals, steps = network.services, network.terminals, network.steps
        self.scenario, self.sizes = scenario, scenario.shipments["size"]
        self._shifts = np.arange(steps) // network.shift
        self._shapes = (steps, len(services)), (self._shifts[-1] + 1, len(terminals)), (steps + 1, len(terminals))
        self._starts = np.cumsum([0, *(rows * columns for rows, columns in self._shapes)])
        self.limits = np.empty(self._starts[-1])
        """In tonnes."""
        capacity, handling, storage = self.split(self.limits)
        capacity[:], handling[:], storage[:] = _capacity(scenario).T, terminals["handling"], terminals["storage"]
        self.first_storage = int(self._starts[2])
        self.excess_cost = scenario.penalties.overflow * network.step_hours
        """Of a tonne above storage for a step, and so the highest price that storage can have."""
        self._leg_costs = weights.cost * services["cost"] + weights.carbon * services["carbon"]
        leaving = np.argsort(services["origin"], kind="stable")
        self._timetable = Timetable(
            services=services,
            leaving=leaving,
            first=np.searchsorted(services["origin"][leaving], np.arange(len(terminals) + 1)),
            largest=np.minimum(capacity, terminals["handling"][services["origin"]]),
            transfer_steps=terminals["transfer_steps"].astype(np.int64),
            transfer_cost=weights.cost * terminals["transfer_cost"],
            step_cost=float(weights.time * network.step_hours),
            step_hours=float(network.step_hours),
            penalties=Penalties(*map(float, scenario.penalties)),
        )
        self.limits += SPARE
        self.effort = 0
        """A count of the work done, which stands in for time so that results repeat."""
        self.owners, self.costs = np.zeros(0, np.int64), np.zeros(0)
        """Each itinerary's shipment, and its part of the objective for one tonne."""
        self.legs = np.zeros((0, 3), np.int64)
        """Itinerary, service and departure."""
        self._uses = sparse.csr_array((0, len(self.limits)))
        """Itineraries by limits. A stay in storage is -1 at its first step and 1 after its last."""
        self._add(np.arange(len(self.sizes)), self.legs)

    def split(self, values: np.ndarray) -> Limits:
        return Limits(*map(np.reshape, np.split(values, self._starts[1:-1]), self._shapes))

    def allowed(self, prices: np.ndarray) -> np.ndarray:
        """The nearest prices at which the bound holds."""
        prices = np.maximum(prices, 0)
        prices[self.first_storage :] = np.minimum(prices[self.first_storage :], self.excess_cost)
        return prices

    def bound(self, prices: np.ndarray) -> float:
        """The Lagrangian bound at allowed prices. Adds the itineraries that they make the cheapest."""
        shipments, services = self.scenario.shipments, self._timetable.services
        capacity, handling, rent = self.split(self._summed(prices))
        fare = capacity + handling[self._shifts][:, services["origin"]] + self._leg_costs
        fare[self._timetable.largest == 0] = np.inf
        costs, found = self.cheapest(prices)[0], []
        for destination in np.unique(shipments["destination"]):
            group = np.flatnonzero(shipments["destination"] == destination)
            patience = MOST_TRIES // len(shipments)
            legs, tried = search_itineraries(self._timetable, Tariff(fare, rent), shipments, group, costs, patience)
            self.effort += fare.size + TRY_EFFORT * (rent.size + tried)
            found.append(legs)
        legs = np.concatenate(found)
        owners, legs[:, 0] = np.unique(legs[:, 0], return_inverse=True)
        self._add(owners, legs[np.argsort(legs[:, 0], kind="stable")])
        priced = prices > 0
        return float((self.sizes * costs).sum() - (prices[priced] * self.limits[priced]).sum())

    def cheapest(self, prices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each shipment's lowest cost among the itineraries found, and the first itinerary that has it."""
        self.effort += TRY_EFFORT * (self._uses.nnz + len(prices))
        priced = self.costs + self._uses @ self._summed(prices)
        costs, choices = np.full(len(self.sizes), np.inf), np.full(len(self.sizes), len(priced))
        np.minimum.at(costs, self.owners, priced)
        best = np.flatnonzero(priced == costs[self.owners])
        np.minimum.at(choices, self.owners[best], best)
        return costs, choices

    def loads(self, itineraries: np.ndarray, shares: np.ndarray | float = 1.0) -> np.ndarray:
        """The tonnes that count against each limit."""
        loads = self._uses[itineraries].T @ (shares * self.sizes[self.owners[itineraries]])
        stock = self.split(loads).storage
        stock[:] = -stock.cumsum(axis=0)
        return loads

    def usage(self, limits: np.ndarray) -> sparse.csr_array:
        """The tonnes that each itinerary puts on each of these limits."""
        terminals = self._shapes[2][1]
        counts = np.where(limits < self.first_storage, 1, (limits - self.first_storage) // terminals + 1)
        rows = np.repeat(np.arange(len(limits)), counts)
        earlier = np.arange(len(rows)) - np.repeat(counts.cumsum() - counts, counts)
        signs = np.where(limits < self.first_storage, 1.0, -1.0)[rows]
        sums = sparse.csr_array((signs, (rows, limits[rows] - earlier * terminals)), (len(limits), len(self.limits)))
        return sparse.csr_array((sums @ self._uses.T).multiply(self.sizes[self.owners]))

    def _summed(self, prices: np.ndarray) -> np.ndarray:
        summed = prices.copy()
        rent = self.split(summed).storage
        rent[:] = rent.cumsum(axis=0) - rent
        return summed

    def _add(self, owners: np.ndarray, legs: np.ndarray) -> None:
        """New itineraries, which `legs` numbers from 0 in order."""
        timetable, steps, shipments = self._timetable, self.scenario.network.steps, self.scenario.shipments[owners]
        number, service, departure = legs.T
        origin, there = timetable.services["origin"][service], timetable.services["destination"][service]
        arrival = departure + timetable.services["duration"][service]
        diverts = there == shipments["alternative"][number]
        delivers = diverts | (there == shipments["destination"][number])

        end, penalty = np.full(len(owners), steps), np.full(len(owners), timetable.penalties.undelivered)
        end[number[delivers]] = arrival[delivers]
        penalty[number[delivers]] = timetable.penalties.diverted * diverts[delivers]
        penalty += timetable.penalties.late * timetable.step_hours * np.maximum(0, end - shipments["deadline"])
        paid = np.bincount(number, self._leg_costs[service] + timetable.transfer_cost[there] * ~delivers, len(owners))
        costs = paid + timetable.step_cost * (end - shipments["release"]) + shipments["priority"] * penalty

        def entries(kind: int, sign: int, itinerary: np.ndarray, when: np.ndarray, where: np.ndarray) -> np.ndarray:
            limit = self._starts[kind] + when.astype(np.int64) * self._shapes[kind][1] + where
            return np.stack([np.full(len(limit), sign), itinerary, limit])

        everyone, stops = np.arange(len(owners)), ~delivers
        last = np.diff(number, append=len(owners)) > 0
        place, stranded = shipments["origin"].copy(), np.setdiff1d(everyone, number[delivers])
        place[number[last]] = there[last]
        signs, rows, columns = np.hstack(
            [
                entries(0, 1, number, departure, service),
                entries(1, 1, number, self._shifts[departure], origin),
                entries(2, -1, everyone, shipments["release"], shipments["origin"]),
                entries(2, -1, number[stops], arrival[stops], there[stops]),
                entries(2, 1, number, departure, origin),
                entries(2, 1, stranded, end[stranded], place[stranded]),
            ]
        )
        uses = sparse.csr_array((signs.astype(np.float64), (rows, columns)), (len(owners), len(self.limits)))
        self._uses = sparse.csr_array(sparse.vstack([self._uses, uses], format="csr"))
        self.legs = np.concatenate([self.legs, legs + np.array([len(self.owners), 0, 0])])
        self.owners, self.costs = np.concatenate([self.owners, owners]), np.concatenate([self.costs, costs])


def _capacity(scenario: Scenario) -> np.ndarray:
    """By service and step, under the certain disruptions, and without the departures that would arrive too late."""
    network, services = scenario.network, scenario.network.services
    share = (np.arange(network.steps) + services["duration"][:, None] <= network.steps).astype(np.float64)
    for disruption in scenario.certain_disruptions():
        calls = (services["origin"] == disruption["terminal"]) | (services["destination"] == disruption["terminal"])
        hit = calls & (disruption["modes"] >> services["mode"] & 1 == 1), slice(disruption["start"], disruption["end"])
        share[hit] = np.minimum(share[hit], 1 - disruption["severity"])
    return np.where(share > 0, network.capacity, 0) * share
