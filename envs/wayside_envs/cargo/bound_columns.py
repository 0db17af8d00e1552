"""Itineraries as the columns of a linear program: what each costs, and which limits it counts against.

A vector of limits or prices has those of departures, then handling by shift and terminal, then storage by step and
terminal. Its first stands for no limit.
"""

from typing import NamedTuple

import numpy as np

from wayside_envs.cargo.bound_search import Timetable, arrival_step, ending
from wayside_envs.compiled import entry, kernel

MOMENTUM = 0.7


class Layout(NamedTuple):
    """Of a vector of limits."""

    limits: np.ndarray
    """In tonnes."""
    stretch: np.ndarray
    """By departure: the limit of its last stretch."""
    head: np.ndarray
    """By departure: the one that it goes on from, or 0."""
    first_handling: int
    first_storage: int
    terminals: int
    excess_cost: float
    """Of a tonne above storage for a step, and so the highest price that storage can have."""


class Columns(NamedTuple):
    owners: np.ndarray
    costs: np.ndarray
    """Each one's part of the objective, for a tonne."""
    first_use: np.ndarray
    """Where its uses start, and then where the last one's end."""
    uses: np.ndarray
    """A limit and 0, or for a stay the limits of storage at its first step and after its last."""


@entry
def tabulate(
    timetable: Timetable, layout: Layout, shipments: np.ndarray, owners: np.ndarray, legs: np.ndarray
) -> Columns:
    """`legs` has the itinerary, numbered from 0 in order, the service and the departure."""
    costs, first_use, uses = np.empty(len(owners)), np.zeros(len(owners) + 1, np.int64), [0][:0]
    steps, penalties, leg = len(timetable.largest), timetable.penalties, 0

    def use(limit: int, until: int) -> None:
        if layout.limits[limit] < np.inf and limit != until:
            uses.append(limit)
            uses.append(until)

    def store(terminal: int, step: int) -> int:
        return layout.first_storage + step * layout.terminals + terminal

    for number, owner in enumerate(owners):
        shipment = shipments[owner]
        place, since, cost = shipment.origin, shipment.release, 0.0
        while leg < len(legs) and legs[leg, 0] == number:
            service, step, leg = legs[leg, 1], legs[leg, 2], leg + 1
            departure = timetable.departures[step, service]
            while departure:
                use(layout.stretch[departure], 0)
                departure = layout.head[departure]
            use(layout.first_handling + timetable.shifts[step] * layout.terminals + place, 0)
            use(store(place, since), store(place, step))
            place, since = timetable.services[service].destination, arrival_step(timetable, service, step)
            is_delivered = place == shipment.destination or place == shipment.alternative
            cost += timetable.leg_costs[service] + timetable.transfer_cost[place] * (not is_delivered)
        penalty = penalties.diverted * (place != shipment.destination)
        if place != shipment.destination and place != shipment.alternative:
            use(store(place, since), store(place, steps))
            since, penalty = steps, penalties.undelivered
        costs[number] = cost + ending(timetable, shipment, since, penalty) - timetable.step_cost * shipment.release
        first_use[number + 1] = len(uses) // 2
    return Columns(owners, costs, first_use, np.array(uses, np.int64).reshape(-1, 2))


@entry
def priced(layout: Layout, columns: Columns, prices: np.ndarray) -> np.ndarray:
    """Each column's cost with the prices of what it uses."""
    rent, totals = np.zeros(len(prices) - layout.first_storage), np.empty(len(columns.costs))
    for place in range(layout.terminals, len(rent)):
        rent[place] = rent[place - layout.terminals] + prices[layout.first_storage + place - layout.terminals]
    for number in range(len(totals)):
        total = columns.costs[number]
        for use in range(columns.first_use[number], columns.first_use[number + 1]):
            limit, until = columns.uses[use, 0], columns.uses[use, 1]
            total += rent[until - layout.first_storage] - rent[limit - layout.first_storage] if until else prices[limit]
        totals[number] = total
    return totals


@entry
def cheapest(columns: Columns, totals: np.ndarray, shipments: int) -> np.ndarray:
    """Each shipment's first column with the least total. Its number is that of its very first."""
    choices = np.arange(shipments)
    for number, owner in enumerate(columns.owners):
        if totals[number] < totals[choices[owner]]:
            choices[owner] = number
    return choices


@entry
def loads(layout: Layout, columns: Columns, chosen: np.ndarray, tonnes: np.ndarray) -> np.ndarray:
    """What so many tonnes on these columns put on each limit."""
    found = np.zeros(len(layout.limits))
    for place, number in enumerate(chosen):
        _load(columns, number, tonnes[place], found)
    for limit in range(layout.first_storage + layout.terminals, len(found)):
        found[limit] += found[limit - layout.terminals]
    return found


@kernel
def _load(columns: Columns, number: int, tonnes: float, changes: np.ndarray) -> None:
    for use in range(columns.first_use[number], columns.first_use[number + 1]):
        changes[columns.uses[use, 0]] += tonnes
        if columns.uses[use, 1]:
            changes[columns.uses[use, 1]] -= tonnes


@entry
def ascend(
    layout: Layout,
    columns: Columns,
    sizes: np.ndarray,
    prices: np.ndarray,
    direction: np.ndarray,
    stride: np.ndarray,
    steps: int,
) -> None:
    """Raise the price of each limit that the cheapest columns break, and lower the others."""
    for _ in range(steps):
        load = loads(layout, columns, cheapest(columns, priced(layout, columns, prices), len(sizes)), sizes)
        for limit in range(len(prices)):
            direction[limit] += (1 - MOMENTUM) * (min(load[limit] / layout.limits[limit] - 1, 1.0) - direction[limit])
            most = layout.excess_cost if limit >= layout.first_storage else np.inf
            prices[limit] = min(max(prices[limit] + stride[limit] * direction[limit], 0.0), most)


@entry
def incidence(layout: Layout, columns: Columns, chosen: np.ndarray, row_of: np.ndarray, stores: bool) -> np.ndarray:
    """A row and a place in `chosen` for each use of a limit that has a row. `stores` tells whether storage has any."""
    pairs = [0][:0]
    for place, number in enumerate(chosen):
        for use in range(columns.first_use[number], columns.first_use[number + 1]):
            first, until = columns.uses[use, 0], columns.uses[use, 1]
            for limit in range(first, until * stores if until else first + 1, layout.terminals):
                if row_of[limit] >= 0:
                    pairs.append(row_of[limit])
                    pairs.append(place)
    return np.array(pairs, np.int64).reshape(-1, 2)


@entry
def pack(layout: Layout, columns: Columns, sizes: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Give each shipment the first of its columns in `order` for which there is room, storage aside."""
    choices, load, is_placed = np.arange(len(sizes)), np.zeros(len(layout.limits)), np.zeros(len(sizes), np.bool_)
    for owner in range(len(sizes)):
        _load(columns, owner, sizes[owner], load)
    for number in order:
        owner, fits = columns.owners[number], True
        if is_placed[owner]:
            continue
        _load(columns, owner, -sizes[owner], load)
        _load(columns, number, sizes[owner], load)
        for use in range(columns.first_use[number], columns.first_use[number + 1]):
            fits &= columns.uses[use, 1] > 0 or load[columns.uses[use, 0]] <= layout.limits[columns.uses[use, 0]]
        if fits:
            choices[owner], is_placed[owner] = number, True
        else:
            _load(columns, number, -sizes[owner], load)
            _load(columns, owner, sizes[owner], load)
    return choices
