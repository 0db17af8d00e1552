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
START = np.dtype([("terminal", "i4"), ("ready", "i4"), ("is_booked", "?"), ("is_delivered", "?")], align=True)
"""Where a shipment is once it has made its fixed legs, if it `is_booked` on any."""


class Timetable(NamedTuple):
    """What does not depend on the prices. Costs are weighted as in the objective."""

    services: np.ndarray
    leg_costs: np.ndarray
    leaving: np.ndarray
    """The services in order of their origin."""
    first: np.ndarray
    """Where each terminal's services start in `leaving`."""
    largest: np.ndarray
    """By step and service: the largest shipment that can depart."""
    departures: np.ndarray
    """By step and service: the departure's number, or 0 if it has no limit."""
    shifts: np.ndarray
    """By step."""
    delays: np.ndarray
    least_steps: np.ndarray
    """From each terminal to each."""
    transfer_steps: np.ndarray
    transfer_cost: np.ndarray
    step_cost: float
    step_hours: float
    penalties: Penalties


class Tariff(NamedTuple):
    fares: np.ndarray
    """By departure: the prices of its stretches."""
    handling: np.ndarray
    """By shift and terminal."""
    rent: np.ndarray
    """By step and terminal: the prices of storage, summed over all earlier steps."""


class Outlook(NamedTuple):
    """By step, terminal and lane: the least cost to come without lateness, with time counted from step 0."""

    ready: np.ndarray
    arrived: np.ndarray


class Labels(NamedTuple):
    """By node: the best way there so far. `seeker` tells for which shipment, so that nothing needs clearing."""

    seeker: np.ndarray
    cost: np.ndarray
    parent: np.ndarray
    service: np.ndarray


@entry
def search_itineraries(
    timetable: Timetable,
    tariff: Tariff,
    shipments: np.ndarray,
    starts: np.ndarray,
    group: np.ndarray,
    lanes: np.ndarray,
    staying: np.ndarray,
    costs: np.ndarray,
    patience: int,
) -> tuple[np.ndarray, int]:
    """Lower `costs` to the cheapest itinerary's, for a group of shipments. `lanes` numbers their destinations.

    `staying` is the cost of going no further than the fixed legs. A search that has tried `patience` departures stops
    with a cost that no itinerary is below. Returns the legs (shipment, service, departure) that follow the fixed ones
    in the itineraries that beat `costs`, and the departures tried.
    """
    outlook = _look_back(timetable, tariff, shipments, group, lanes)
    nodes, steps, terminals = tariff.rent.size, len(timetable.largest), tariff.rent.shape[1]
    labels = Labels(np.full(nodes, NONE), np.empty(nodes), np.empty(nodes, np.int64), np.empty(nodes, np.int64))
    legs, tried = [0][:0], 0
    for place, number in enumerate(group):
        shipment, start, lane = shipments[number], starts[number], lanes[place]
        paid = -timetable.step_cost * shipment.release
        if start.is_booked:
            paid = staying[number] - _rent(tariff, start.terminal, start.ready, steps)
            paid -= ending(timetable, shipment, steps, timetable.penalties.undelivered)
        if paid + _hope(timetable, outlook, lane, shipment, start.ready, start.terminal) >= costs[number] - TIE:
            continue
        costs[number], node, service, effort = _search(
            timetable, tariff, outlook, lane, labels, shipment, start, paid, number, costs[number], patience
        )
        tried += effort
        while node != NONE:
            if service != NONE:
                legs.extend([node // terminals + timetable.services[service].cutoff, service, number])
            node, service = labels.parent[node], labels.service[node]
    return np.array(legs[::-1], np.int64).reshape(-1, 3), tried


@entry
def _look_back(
    timetable: Timetable, tariff: Tariff, shipments: np.ndarray, group: np.ndarray, lanes: np.ndarray
) -> Outlook:
    """Any alternative of a lane's shipments may take delivery here, so that one sweep serves them all."""
    steps, terminals, penalties, width = len(timetable.largest), tariff.rent.shape[1], timetable.penalties, 0
    for lane in lanes:
        width = max(width, lane + 1)
    delivery, earliest = np.full((terminals, width), np.inf), steps
    ready, arrived = np.empty((steps + 1, terminals, width)), np.empty((steps + 1, terminals, width))
    ready[steps] = np.inf
    for place, number in enumerate(group):
        shipment, lane = shipments[number], lanes[place]
        earliest, delivery[shipment.destination, lane] = min(earliest, shipment.release), 0.0
        if shipment.alternative != NONE:
            diverted = shipment.priority * penalties.diverted
            delivery[shipment.alternative, lane] = min(delivery[shipment.alternative, lane], diverted)
        stranded = timetable.step_cost * steps + shipment.priority * penalties.undelivered
        for terminal in range(terminals if stranded < ready[steps, 0, lane] else 0):
            ready[steps, terminal, lane] = stranded
    for step in range(steps - 1, earliest - 1, -1):
        _rate_arrivals(timetable, tariff, delivery, ready, arrived, step + 1)
        _rate_departures(timetable, tariff, ready, arrived, step)
    return Outlook(ready, arrived)


@kernel
def _rate_arrivals(
    timetable: Timetable, tariff: Tariff, delivery: np.ndarray, ready: np.ndarray, arrived: np.ndarray, step: int
) -> None:
    for terminal in range(len(delivery)):
        then, cost = _transfer(timetable, tariff, terminal, step)
        for lane in range(ready.shape[2]):
            delivered = delivery[terminal, lane] + timetable.step_cost * step
            arrived[step, terminal, lane] = min(delivered, cost + ready[then, terminal, lane])


@kernel
def _rate_departures(timetable: Timetable, tariff: Tariff, ready: np.ndarray, arrived: np.ndarray, step: int) -> None:
    for terminal in range(tariff.rent.shape[1]):
        cheapest, rent = ready[step, terminal], _rent(tariff, terminal, step, step + 1)
        for lane in range(len(cheapest)):
            cheapest[lane] = rent + ready[step + 1, terminal, lane]
        for place in range(timetable.first[terminal], timetable.first[terminal + 1]):
            number = timetable.leaving[place]
            departure = step + timetable.services[number].cutoff
            if departure < len(timetable.largest) and timetable.largest[departure, number] > 0:
                fare = _fare(timetable, tariff, number, step, departure)
                onward = arrived[arrival_step(timetable, number, departure), timetable.services[number].destination]
                for lane in range(len(cheapest)):
                    cost = fare + onward[lane]
                    cheapest[lane] = cost if cost < cheapest[lane] else cheapest[lane]


@entry
def _search(
    timetable: Timetable,
    tariff: Tariff,
    outlook: Outlook,
    lane: int,
    labels: Labels,
    shipment: Record,
    start: Record,
    paid: float,
    seeker: int,
    best: float,
    patience: int,
) -> tuple[float, int, int, int]:
    """A*. Returns the cost, the last node and service of an itinerary that beats `best` (or NONE), and the effort."""
    steps, terminals, penalties = len(timetable.largest), tariff.rent.shape[1], timetable.penalties
    queue: list[tuple[float, int, float]] = [(0.0, 0, 0.0)][:0]
    last, last_service, effort = NONE, NONE, 0

    def reach(step: Any, terminal: Any, cost: float, parent: int, service: int, best: float) -> None:
        node, hope = (
            np.int64(step) * terminals + terminal,
            cost + _hope(timetable, outlook, lane, shipment, step, terminal),
        )
        if hope < best - TIE and (labels.seeker[node] != seeker or cost < labels.cost[node] - TIE):
            labels.seeker[node], labels.cost[node] = seeker, cost
            labels.parent[node], labels.service[node] = parent, service
            heapq.heappush(queue, (hope, node, cost))

    reach(start.ready, start.terminal, paid, NONE, NONE, best)
    while queue and queue[0][0] < best - TIE:
        hope, node, cost = heapq.heappop(queue)
        if effort >= patience:
            return hope, last, last_service, effort
        if cost > labels.cost[node]:
            continue
        step, terminal = divmod(node, terminals)
        step, cost, waited = _wait(
            timetable, tariff, outlook, lane, labels, shipment, seeker, step, terminal, cost, best
        )
        node, effort = (
            step * terminals + terminal,
            effort + waited * (timetable.first[terminal + 1] - timetable.first[terminal]),
        )
        if cost == np.inf:
            continue
        if step == steps:
            total = cost + ending(timetable, shipment, steps, penalties.undelivered)
            if total < best - TIE:
                best, last, last_service = total, node, NONE
            continue
        reach(step + 1, terminal, cost + _rent(tariff, terminal, step, step + 1), node, NONE, best)
        effort += 1 + timetable.first[terminal + 1] - timetable.first[terminal]
        place, end = timetable.first[terminal] - 1, timetable.first[terminal + 1]
        while True:
            place = _next_promising(timetable, tariff, outlook, lane, shipment, step, place + 1, end, best - cost)
            if place == end:
                break
            number = timetable.leaving[place]
            there, departure = timetable.services[number].destination, step + timetable.services[number].cutoff
            arrival = arrival_step(timetable, number, departure)
            paid = cost + _fare(timetable, tariff, number, step, departure)
            if there == shipment.destination or there == shipment.alternative:
                penalty = 0.0 if there == shipment.destination else penalties.diverted
                total = paid + ending(timetable, shipment, arrival, penalty)
                if total < best - TIE:
                    best, last, last_service = total, node, number
            else:
                then, transfer = _transfer(timetable, tariff, there, arrival)
                reach(then, there, paid + transfer, node, number, best)
    return best, last, last_service, effort


@kernel
def _wait(
    timetable: Timetable,
    tariff: Tariff,
    outlook: Outlook,
    lane: int,
    labels: Labels,
    shipment: Record,
    seeker: int,
    step: int,
    terminal: int,
    cost: float,
    best: float,
) -> tuple[int, float, int]:
    """Go on from a node to the first step with a promising departure, which spares the queue most nodes.

    Gives that step, the cost by then, which is infinite if waiting leads to nothing better, and the steps waited.
    """
    first, end, start, terminals = timetable.first[terminal], timetable.first[terminal + 1], step, tariff.rent.shape[1]
    while step < len(timetable.largest):
        if _next_promising(timetable, tariff, outlook, lane, shipment, step, first, end, best - cost) < end:
            break
        step, cost = step + 1, cost + _rent(tariff, terminal, step, step + 1)
        node = step * terminals + terminal
        is_known = labels.seeker[node] == seeker and cost >= labels.cost[node] - TIE
        if is_known or cost + _hope(timetable, outlook, lane, shipment, step, terminal) >= best - TIE:
            return step, np.inf, step - start
        labels.seeker[node], labels.cost[node] = seeker, cost
        labels.parent[node], labels.service[node] = node - terminals, NONE
    return step, cost, step - start


@inline
def _next_promising(
    timetable: Timetable,
    tariff: Tariff,
    outlook: Outlook,
    lane: int,
    shipment: Record,
    step: int,
    first: int,
    end: int,
    budget: float,
) -> int:
    """The first of these places in `leaving` whose service can take the shipment on within the budget, or `end`."""
    for place in range(first, end):
        number = timetable.leaving[place]
        there, departure = timetable.services[number].destination, step + timetable.services[number].cutoff
        if departure < len(timetable.largest) and shipment.size <= timetable.largest[departure, number] + SPARE:
            arrival = arrival_step(timetable, number, departure)
            rest = outlook.arrived[arrival, there, lane] + _lateness(timetable, shipment, arrival)
            if (
                timetable.leg_costs[number] + rest < budget
                and _fare(timetable, tariff, number, step, departure) + rest < budget
            ):
                return place
    return end


@inline
def _hope(timetable: Timetable, outlook: Outlook, lane: int, shipment: Record, step: int, terminal: int) -> float:
    """What no itinerary from this node can beat."""
    least = timetable.least_steps[terminal, shipment.destination]
    if shipment.alternative != NONE:
        least = min(least, timetable.least_steps[terminal, shipment.alternative])
    return outlook.ready[step, terminal, lane] + _lateness(
        timetable, shipment, min(step + least, len(timetable.largest))
    )


@inline
def _fare(timetable: Timetable, tariff: Tariff, service: int, ready: int, departure: int) -> float:
    """With the rent from the cut-off on."""
    origin = timetable.services[service].origin
    fare = timetable.leg_costs[service] + tariff.fares[timetable.departures[departure, service]]
    fare += tariff.handling[timetable.shifts[departure], origin]
    return fare + _rent(tariff, origin, ready, departure) if departure > ready else fare


@inline
def arrival_step(timetable: Timetable, number: int, departure: int) -> int:
    service = timetable.services[number]
    due = departure + service.duration
    return due + timetable.delays[service.destination, service.mode, due] if len(timetable.delays) else due


@inline
def _transfer(timetable: Timetable, tariff: Tariff, terminal: int, arrival: int) -> tuple[int, float]:
    """When a shipment is ready to leave again, and what it pays until then."""
    then = min(arrival + timetable.transfer_steps[terminal], len(timetable.largest))
    return then, timetable.transfer_cost[terminal] + _rent(tariff, terminal, arrival, then)


@inline
def _rent(tariff: Tariff, terminal: int, start: int, end: int) -> float:
    return tariff.rent[end, terminal] - tariff.rent[start, terminal]


@inline
def ending(timetable: Timetable, shipment: Record, step: int, penalty: float) -> float:
    return timetable.step_cost * step + _lateness(timetable, shipment, step) + shipment.priority * penalty


@inline
def _lateness(timetable: Timetable, shipment: Record, step: float) -> float:
    return shipment.priority * timetable.penalties.late * timetable.step_hours * max(0.0, step - shipment.deadline)
