"""Each shipment's cheapest itinerary through space and time, when it pays a price for every limit that it uses.

All costs are for one tonne. A node is a step and a terminal at which a shipment is ready to leave.
"""

import heapq
from typing import Any, NamedTuple

import numpy as np

from wayside_envs.cargo.scenario import NONE, SPARE, Penalties
from wayside_envs.compiled import Record, entry, inline, kernel

TIE = 1e-9
"""An itinerary has to be this much cheaper to count as better."""


class Timetable(NamedTuple):
    """What does not depend on the prices. Costs are weighted as in the objective."""

    services: np.ndarray
    leaving: np.ndarray
    """The services in order of their origin."""
    first: np.ndarray
    """Where each terminal's services start in `leaving`."""
    largest: np.ndarray
    """By step and service: the largest shipment that can depart."""
    transfer_steps: np.ndarray
    transfer_cost: np.ndarray
    step_cost: float
    step_hours: float
    penalties: Penalties


class Tariff(NamedTuple):
    fare: np.ndarray
    """By step and service: the leg's cost and the prices of its capacity and handling. Infinite without a departure."""
    rent: np.ndarray
    """By step and terminal: the prices of storage, summed over all earlier steps."""


class Outlook(NamedTuple):
    """By node, for all the shipments to one destination: what none of them can beat from there."""

    cheapest: np.ndarray
    """The cost to come without lateness, with time counted from step 0."""
    soonest: np.ndarray
    """The step at which it ends."""


class Labels(NamedTuple):
    """By node: the best way there so far. `seeker` tells for which shipment, so that nothing needs clearing."""

    seeker: np.ndarray
    cost: np.ndarray
    parent: np.ndarray
    service: np.ndarray


@entry
def search_itineraries(
    timetable: Timetable, tariff: Tariff, shipments: np.ndarray, group: np.ndarray, costs: np.ndarray, patience: int
) -> tuple[np.ndarray, int]:
    """Lower `costs` to the cheapest itinerary's, for a group of shipments that share their destination.

    A search that has tried `patience` departures stops with a cost that no itinerary is below.
    Returns the legs (shipment, service, departure) of the itineraries that beat `costs`, and the departures tried.
    """
    outlook = _look_back(timetable, tariff, shipments[group])
    nodes = tariff.rent.size
    labels = Labels(np.full(nodes, NONE), np.empty(nodes), np.empty(nodes, np.int64), np.empty(nodes, np.int64))
    legs, tried, terminals = [0][:0], 0, tariff.rent.shape[1]
    for number in group:
        costs[number], node, service, effort = _search(
            timetable, tariff, outlook, labels, shipments[number], number, costs[number], patience
        )
        tried += effort
        while node != NONE:
            if service != NONE:
                legs.extend([node // terminals, service, number])
            node, service = labels.parent[node], labels.service[node]
    return np.array(legs[::-1], np.int64).reshape(-1, 3), tried


@entry
def _look_back(timetable: Timetable, tariff: Tariff, shipments: np.ndarray) -> Outlook:
    """Any of the shipments' alternatives may take delivery here, so that one sweep serves them all."""
    steps, terminals, penalties = len(tariff.fare), tariff.rent.shape[1], timetable.penalties
    delivery, priority, earliest = np.full(terminals, np.inf), np.inf, steps
    for shipment in shipments:
        priority, earliest = min(priority, shipment.priority), min(earliest, shipment.release)
    for shipment in shipments:
        if shipment.alternative != NONE:
            delivery[shipment.alternative] = priority * penalties.diverted
    delivery[shipments[0].destination] = 0.0
    ready = Outlook(np.empty(tariff.rent.shape), np.empty(tariff.rent.shape, np.int32))
    arrived = Outlook(np.empty(tariff.rent.shape), np.empty(tariff.rent.shape, np.int32))
    ready.cheapest[steps], ready.soonest[steps] = timetable.step_cost * steps + priority * penalties.undelivered, steps
    for step in range(steps - 1, earliest - 1, -1):
        _rate_arrivals(timetable, tariff, delivery, ready, arrived, step + 1)
        _rate_departures(timetable, tariff, ready, arrived, step)
    return ready


@kernel
def _rate_arrivals(
    timetable: Timetable, tariff: Tariff, delivery: np.ndarray, ready: Outlook, arrived: Outlook, step: int
) -> None:
    for terminal in range(len(delivery)):
        then, cost = _transfer(timetable, tariff, terminal, step)
        delivered = delivery[terminal] + timetable.step_cost * step
        arrived.cheapest[step, terminal] = min(delivered, cost + ready.cheapest[then, terminal])
        arrived.soonest[step, terminal] = step if delivered < np.inf else ready.soonest[then, terminal]


@kernel
def _rate_departures(timetable: Timetable, tariff: Tariff, ready: Outlook, arrived: Outlook, step: int) -> None:
    for terminal in range(tariff.rent.shape[1]):
        cheapest = _rent(tariff, terminal, step, step + 1) + ready.cheapest[step + 1, terminal]
        soonest = ready.soonest[step + 1, terminal]
        for place in range(timetable.first[terminal], timetable.first[terminal + 1]):
            number = timetable.leaving[place]
            fare, service = tariff.fare[step, number], timetable.services[number]
            there, arrival = service.destination, step + service.duration
            if fare < np.inf:
                cheapest = min(cheapest, fare + arrived.cheapest[arrival, there])
                soonest = min(soonest, arrived.soonest[arrival, there])
        ready.cheapest[step, terminal], ready.soonest[step, terminal] = cheapest, soonest


@entry
def _search(
    timetable: Timetable,
    tariff: Tariff,
    outlook: Outlook,
    labels: Labels,
    shipment: Record,
    seeker: int,
    best: float,
    patience: int,
) -> tuple[float, int, int, int]:
    """A*. Returns the cost, the last node and service of an itinerary that beats `best` (or NONE), and the effort."""
    steps, terminals, penalties = len(tariff.fare), tariff.rent.shape[1], timetable.penalties
    queue: list[tuple[float, int, float]] = [(0.0, 0, 0.0)][:0]
    last, last_service, effort = NONE, NONE, 0

    def reach(step: Any, terminal: Any, cost: float, parent: int, service: int, best: float) -> None:
        node = np.int64(step) * terminals + terminal
        hope = cost + outlook.cheapest[step, terminal] + _lateness(timetable, shipment, outlook.soonest[step, terminal])
        if hope < best - TIE and (labels.seeker[node] != seeker or cost < labels.cost[node] - TIE):
            labels.seeker[node], labels.cost[node] = seeker, cost
            labels.parent[node], labels.service[node] = parent, service
            heapq.heappush(queue, (hope, node, cost))

    reach(shipment.release, shipment.origin, -timetable.step_cost * shipment.release, NONE, NONE, best)
    while queue and queue[0][0] < best - TIE:
        hope, node, cost = heapq.heappop(queue)
        if effort >= patience:
            return hope, last, last_service, effort
        if cost > labels.cost[node]:
            continue
        step, terminal = divmod(node, terminals)
        if step == steps:
            total = cost + _ending(timetable, shipment, steps, penalties.undelivered)
            if total < best - TIE:
                best, last, last_service = total, node, NONE
            continue
        reach(step + 1, terminal, cost + _rent(tariff, terminal, step, step + 1), node, NONE, best)
        effort += 1 + timetable.first[terminal + 1] - timetable.first[terminal]
        for number in timetable.leaving[timetable.first[terminal] : timetable.first[terminal + 1]]:
            if shipment.size > timetable.largest[step, number] + SPARE:
                continue
            there, arrival = timetable.services[number].destination, step + timetable.services[number].duration
            paid = cost + tariff.fare[step, number]
            if there == shipment.destination or there == shipment.alternative:
                penalty = 0.0 if there == shipment.destination else penalties.diverted
                total = paid + _ending(timetable, shipment, arrival, penalty)
                if total < best - TIE:
                    best, last, last_service = total, node, number
            else:
                then, transfer = _transfer(timetable, tariff, there, arrival)
                reach(then, there, paid + transfer, node, number, best)
    return best, last, last_service, effort


@inline
def _transfer(timetable: Timetable, tariff: Tariff, terminal: int, arrival: int) -> tuple[int, float]:
    """When a shipment is ready to leave again, and what it pays until then."""
    then = min(arrival + timetable.transfer_steps[terminal], len(tariff.fare))
    return then, timetable.transfer_cost[terminal] + _rent(tariff, terminal, arrival, then)


@inline
def _rent(tariff: Tariff, terminal: int, start: int, end: int) -> float:
    return tariff.rent[end, terminal] - tariff.rent[start, terminal]


@inline
def _ending(timetable: Timetable, shipment: Record, step: int, penalty: float) -> float:
    return timetable.step_cost * step + _lateness(timetable, shipment, step) + shipment.priority * penalty


@inline
def _lateness(timetable: Timetable, shipment: Record, step: int) -> float:
    return shipment.priority * timetable.penalties.late * timetable.step_hours * max(0, step - shipment.deadline)
