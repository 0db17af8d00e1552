"""A scenario as a choice of one itinerary for each shipment, within shared limits.

The model grants what no policy has: it knows every order and disruption ahead, books beyond the radius, and may
overfill any terminal for the usual charge. Disruptions and growth that depend on the policy are left out.
"""

import numpy as np

from wayside_envs.cargo import bound_columns
from wayside_envs.cargo.bound_columns import Columns, Layout
from wayside_envs.cargo.bound_search import START, TIE, Tariff, Timetable, search_itineraries
from wayside_envs.cargo.scenario import NONE, SPARE, Penalties, Scenario
from wayside_envs.cargo.tables import layout_of

MOST_TRIES = 300_000_000
"""The departures that one round of searches may try, shared evenly among the shipments."""
TRY_EFFORT = 4
"""A departure that a search tries takes about this many times as long as one in a sweep."""
MOST_LANES, MOST_CELLS = 16, 1 << 23
"""A sweep serves so many destinations at once, if that times its nodes is no more than the second."""


class Model:
    """The limits, and the itineraries found so far. The first of each shipment goes no further than its fixed legs."""

    def __init__(self, scenario: Scenario) -> None:
        network, weights, bookings = scenario.network, scenario.weights, scenario.bookings
        services, terminals, steps = network.services, network.terminals, network.steps
        self.scenario, self.sizes = scenario, np.ascontiguousarray(scenario.shipments["size"])
        room, shifts = scenario.room(), np.arange(steps) // network.shift
        departures, self.layout = _layout(scenario, room, shifts[-1] + 1)
        self.limits = self.layout.limits
        leaving = np.argsort(services["origin"], kind="stable")
        self._timetable = Timetable(
            services=services,
            leg_costs=weights.cost * services["cost"] + weights.carbon * services["carbon"],
            leaving=leaving.astype(np.uint32),
            first=np.searchsorted(services["origin"][leaving], np.arange(len(terminals) + 1)).astype(np.uint32),
            largest=_largest(scenario, room),
            departures=departures,
            shifts=shifts.astype(np.uint32),
            delays=scenario.delays(),
            least_steps=np.ascontiguousarray(layout_of(network).ideals[..., 0]),
            transfer_steps=terminals["transfer_steps"].astype(np.int64),
            transfer_cost=weights.cost * terminals["transfer_cost"],
            step_cost=float(weights.time * network.step_hours),
            step_hours=float(network.step_hours),
            penalties=Penalties(*map(float, scenario.penalties)),
        )
        self._starts = _starts(scenario)
        self._fixed = np.column_stack([bookings[name] for name in ("shipment", "service", "departure")]).astype(
            np.int64
        )
        self.effort = 0
        """A count of the work done, which stands in for time so that results repeat."""
        self.columns = Columns(np.zeros(0, np.int64), np.zeros(0), np.zeros(1, np.int64), np.zeros((0, 2), np.int64))
        self.legs = np.zeros((0, 3), np.int64)
        """Itinerary, service and departure."""
        everyone, hard = np.arange(len(self.sizes)), slice(self.layout.first_storage)
        self._add(everyone, self.legs)
        self.limits[hard] = np.maximum(self.limits[hard], self.loads(everyone)[hard])
        self.limits += SPARE
        self._alone = np.full(len(everyone), -np.inf)
        """What each costs without prices, once that is known. One that pays no more needs no search."""

    def allowed(self, prices: np.ndarray) -> np.ndarray:
        """The nearest prices at which the bound holds."""
        prices, storage = np.maximum(prices, 0), slice(self.layout.first_storage, None)
        prices[storage] = np.minimum(prices[storage], self.layout.excess_cost)
        return prices

    def bound(self, prices: np.ndarray) -> float:
        """The Lagrangian bound at allowed prices. Adds the itineraries that they make the cheapest."""
        costs, priced = self.search(prices), prices > 0
        return float(self.sizes @ costs - prices[priced] @ self.limits[priced])

    def search(self, prices: np.ndarray, shipments: np.ndarray | None = None) -> np.ndarray:
        """Add the cheapest itineraries of all or some shipments. Gives each one's least cost."""
        totals, tariff, found = self.priced(prices), self._tariff(prices), [self._fixed[:0]]
        costs, patience = totals[self.cheapest(totals)], MOST_TRIES // len(self.sizes)
        is_open = costs > self._alone + TIE
        for group, lanes in self._grouped(np.flatnonzero(is_open) if shipments is None else shipments):
            legs, tried = search_itineraries(
                self._timetable, tariff, self.scenario.shipments, self._starts, group, lanes, totals, costs, patience
            )
            sweep = self._timetable.largest.size + TRY_EFFORT * tariff.rent.size
            self.effort += sweep * (2 + int(lanes.max()) // 4) + TRY_EFFORT * tried
            found.append(legs)
        legs = np.concatenate(found)
        self._add(np.unique(legs[:, 0]), legs)
        if shipments is None and not prices.any():
            self._alone = costs
        return costs

    def priced(self, prices: np.ndarray) -> np.ndarray:
        self.effort += len(self.columns.uses) + len(prices)
        return bound_columns.priced(self.layout, self.columns, prices)

    def cheapest(self, totals: np.ndarray) -> np.ndarray:
        return bound_columns.cheapest(self.columns, totals, len(self.sizes))

    def loads(self, itineraries: np.ndarray, shares: np.ndarray | float = 1.0) -> np.ndarray:
        """The tonnes that count against each limit."""
        tonnes = shares * self.sizes[self.columns.owners[itineraries]]
        return bound_columns.loads(self.layout, self.columns, itineraries, tonnes)

    def broken(self, itineraries: np.ndarray, shares: np.ndarray | float = 1.0) -> np.ndarray:
        return np.flatnonzero(self.loads(itineraries, shares) > self.limits + SPARE)

    def objective(self, chosen: np.ndarray) -> float:
        """Of an itinerary for each shipment, in their order."""
        excess = (self.loads(chosen) - self.limits + SPARE)[self.layout.first_storage :]
        return float(self.sizes @ self.columns.costs[chosen] + self.layout.excess_cost * excess[excess > SPARE].sum())

    def usage(self, limits: np.ndarray, itineraries: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each use of one of these limits by one of these itineraries: their places, and the tonnes."""
        row_of, stores = np.full(len(self.limits), NONE, np.int32), bool((limits >= self.layout.first_storage).any())
        row_of[limits] = np.arange(len(limits))
        rows, places = bound_columns.incidence(self.layout, self.columns, itineraries, row_of, stores).T
        return rows, places, self.sizes[self.columns.owners[itineraries[places]]]

    def _tariff(self, prices: np.ndarray) -> Tariff:
        layout = self.layout
        fares, part = prices[layout.stretch], layout.head
        while part.any():
            fares, part = fares + prices[layout.stretch[part]], layout.head[part]
        handling = prices[layout.first_handling : layout.first_storage].reshape(-1, layout.terminals)
        storage = prices[layout.first_storage :].reshape(-1, layout.terminals)
        return Tariff(fares, handling, storage.cumsum(axis=0) - storage)

    def _grouped(self, shipments: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Those that can share a sweep, with the numbers that their destinations have in it."""
        shipments = shipments[~self._starts["is_delivered"][shipments]]
        width = int(np.clip(MOST_CELLS // (len(self.limits) - self.layout.first_storage), 1, MOST_LANES))
        sweeps, lanes = divmod(
            np.unique(self.scenario.shipments["destination"][shipments], return_inverse=True)[1], width
        )
        return [(shipments[sweeps == sweep], lanes[sweeps == sweep]) for sweep in np.unique(sweeps)]

    def _add(self, owners: np.ndarray, legs: np.ndarray) -> None:
        """An itinerary for each of these shipments, of its fixed legs and then its own among `legs`."""
        if len(self._fixed):
            legs = np.concatenate([self._fixed[np.isin(self._fixed[:, 0], owners)], legs])
        legs = legs[np.argsort(legs[:, 0], kind="stable")]
        legs[:, 0] = owners.searchsorted(legs[:, 0])
        old, new = (
            self.columns,
            bound_columns.tabulate(self._timetable, self.layout, self.scenario.shipments, owners, legs),
        )
        self.legs = np.concatenate([self.legs, legs + np.array([len(old.owners), 0, 0])])
        new = new._replace(first_use=new.first_use[1:] + len(old.uses))
        self.columns = Columns(*map(np.concatenate, zip(old, new, strict=True)))


def _layout(scenario: Scenario, room: np.ndarray, shifts: int) -> tuple[np.ndarray, Layout]:
    """Also the number of each departure, by step and service. Those of stretches with a limit are that limit's."""
    network, services, terminals = scenario.network, scenario.network.services, scenario.network.terminals
    is_through = (services["head"] != NONE)[:, None]
    limited = ((network.capacity > 0) & np.isfinite(room) & ~is_through).nonzero()
    through, step = ((network.capacity > 0) & is_through).nonzero()
    numbers, count = np.zeros(room.shape, np.uint32), 1 + len(limited[0])
    numbers[limited], numbers[through, step] = np.arange(1, count), count + np.arange(len(step))
    parts = services[through]
    handling, storage = np.tile(terminals["handling"], shifts), np.tile(terminals["storage"], network.steps + 1)
    return np.ascontiguousarray(numbers.T), Layout(
        limits=np.concatenate([[np.inf], room[limited], handling, storage]),
        stretch=np.concatenate([np.arange(count), numbers[parts["last"], step + parts["last_after"]]]),
        head=np.concatenate([np.zeros(count, np.int64), numbers[parts["head"], step]]),
        first_handling=count,
        first_storage=count + len(handling),
        terminals=len(terminals),
        excess_cost=float(scenario.penalties.overflow * network.step_hours),
    )


def _largest(scenario: Scenario, room: np.ndarray) -> np.ndarray:
    """By step and service. Nothing takes a departure that is in the past, or that would arrive after the end."""
    network, services, steps, largest = scenario.network, scenario.network.services, scenario.network.steps, room.copy()
    for service in np.flatnonzero(services["head"] != NONE):
        head, last, after = services[["head", "last", "last_after"]][service].item()
        parts = np.minimum(largest[head, : steps - after], room[last, after:])
        largest[service, : steps - after] = np.minimum(largest[service, : steps - after], parts)
    largest[np.arange(steps) + services["duration"][:, None] > steps] = 0
    largest[:, : scenario.now] = 0
    return np.ascontiguousarray(np.minimum(largest.T, network.terminals["handling"][services["origin"]]))


def _starts(scenario: Scenario) -> np.ndarray:
    network, shipments, bookings = scenario.network, scenario.shipments, scenario.bookings
    starts, last = np.zeros(len(shipments), START), bookings[np.diff(bookings["shipment"], append=NONE) != 0]
    starts["terminal"], starts["ready"] = shipments["origin"], shipments["release"]
    booked, there = last["shipment"], network.services["destination"][last["service"]]
    starts["terminal"][booked], starts["is_booked"][booked] = there, True
    starts["ready"][booked] = np.minimum(last["arrival"] + network.terminals["transfer_steps"][there], network.steps)
    starts["is_delivered"] = (starts["terminal"] == shipments["destination"]) | (
        starts["terminal"] == shipments["alternative"]
    )
    return starts
