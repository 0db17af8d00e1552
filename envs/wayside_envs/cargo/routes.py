"""The pool of routes from every terminal to every target, from which a shipment's offers are made."""

import heapq

import numpy as np

from wayside_envs.cargo.scenario import NONE
from wayside_envs.cargo.scene import LEGS, ROUTE
from wayside_envs.compiled import entry, inline

ARC = np.dtype(
    [
        ("origin", "i8"),
        ("destination", "i8"),
        ("mark", "i8"),  # random, so that a sum tells sets of links apart
        ("cost", "f8"),  # without time, and with the transfer at its end
        ("least_steps", "f8"),
        ("steps", "f8"),  # with the mean wait for a departure
        ("width", "f8"),
        ("transfer_limit", "f8"),
        ("on_demand", "?"),
        ("limited", "?"),
    ],
    align=True,
)
"""A link, as routes see it."""
_LABEL = np.dtype([("arc", "i8"), ("onward", "i8"), ("terminal", "i8"), ("marks", "i8"), ("path", "i8")], align=True)
ON_DEMAND, FASTEST, CHEAPEST, WIDEST = range(4)
OTHER_ROUTES = 4
"""Beside the cheapest, a pool has the best two on demand, the fastest and the widest."""


@entry
def find_routes(
    arcs: np.ndarray, ends: np.ndarray, transfers: np.ndarray, time_weight: float, diverted: float, cheapest: int
) -> np.ndarray:
    """`ends` has each target's destination and alternative, and `transfers` each terminal's cost and steps."""
    terminals, size = len(transfers), cheapest + OTHER_ROUTES
    routes = np.zeros((len(ends), terminals, size), ROUTE)
    inbound = np.full(terminals + len(arcs), NONE)  # a list for each terminal: its head, then what follows each arc
    for arc in range(len(arcs)):
        inbound[terminals + arc], inbound[arcs[arc].destination] = inbound[arcs[arc].destination], arc
    labels = np.empty(terminals * size, _LABEL)
    for target in range(len(ends)):
        for place in range(len(labels)):
            labels[place].terminal = NONE
        first = 0
        for search, count in enumerate(np.array([2, 1, cheapest, 1])):
            heap = [(0.0, 0.0, NONE, NONE, NONE) for _ in range(0)]
            for which in range(1 + (ends[target, 1] != NONE)):
                end = ends[target, which]
                total = which * diverted - transfers[end, 0] - time_weight * transfers[end, 1]
                rank = -transfers[end, 1] if search == FASTEST else -np.inf if search == WIDEST else 0.0
                heapq.heappush(heap, (rank, total, end, NONE, NONE))
            _search(arcs, inbound, labels, heap, ends[target], search, first, count, time_weight)
            first += count
        for terminal in range(terminals):
            _fill_pool(arcs, labels, terminal, routes[target, terminal], ends[target, 1], transfers)
    return routes


@entry
def _search(
    arcs: np.ndarray,
    inbound: np.ndarray,
    labels: np.ndarray,
    heap: list,
    ends: np.ndarray,
    search: int,
    first: int,
    count: int,
    time_weight: float,
) -> None:
    """Backwards from the ends, giving each terminal its best `count` routes that differ in the links that matter."""
    terminals = len(inbound) - len(arcs)
    size = len(labels) // terminals
    while heap:
        rank, total, terminal, arc, onward = heapq.heappop(heap)
        marks = path = 0
        if arc != NONE:
            marks = labels[onward].marks + arcs[arc].mark * (arcs[arc].limited or search != CHEAPEST)
            path = labels[onward].path + arcs[arc].mark
        place, stop = terminal * size + first, terminal * size + first + count
        while place < stop and labels[place].terminal != NONE and labels[place].marks != marks:
            place += 1
        passed = onward
        while passed != NONE and labels[passed].terminal != terminal:
            passed = labels[passed].onward
        if place == stop or labels[place].terminal != NONE or passed != NONE:
            continue
        label = labels[place]
        label.arc, label.onward, label.terminal, label.marks, label.path = arc, onward, terminal, marks, path
        arc = inbound[terminal]
        while arc != NONE:
            before = arcs[arc]
            is_open = labels[before.origin * size + first + count - 1].terminal == NONE
            is_usable = before.width > 0 and (search != ON_DEMAND or before.on_demand)
            if is_open and is_usable and before.origin != ends[0] and before.origin != ends[1]:
                width = before.width if label.arc == NONE else min(before.width, before.transfer_limit)
                ranked = max(rank, -width) if search == WIDEST else rank + before.steps * (search == FASTEST)
                heapq.heappush(
                    heap, (ranked, total + before.cost + time_weight * before.steps, before.origin, arc, place)
                )
            arc = inbound[terminals + arc]


@inline
def _found_at(position: int, size: int) -> int:
    """A pool has the safe route first, as it cuts the rest short, and the second on demand last but one."""
    if position == size - 2:
        return 1
    return position + (0 < position < size - 1)


@entry
def _fill_pool(
    arcs: np.ndarray,
    labels: np.ndarray,
    terminal: int,
    pool: np.ndarray,
    alternative: int,
    transfers: np.ndarray,
) -> None:
    filled, size = 0, len(pool)
    for position in range(size):
        label = labels[terminal * size + _found_at(position, size)]
        is_new = label.terminal != NONE and label.arc != NONE
        for earlier in range(position):
            other = labels[terminal * size + _found_at(earlier, size)]
            is_new = is_new and not (other.terminal != NONE and other.path == label.path)
        if not is_new:
            continue
        route, cost, steps, least_steps = pool[filled], 0.0, 0.0, 0.0
        while label.arc != NONE:
            arc = arcs[label.arc]
            cost, steps, least_steps = cost + arc.cost, steps + arc.steps, least_steps + arc.least_steps
            if route.count < LEGS:
                route.links[route.count] = label.arc
                route.count += 1
            label = labels[label.onward]
        route.cost, route.steps = cost - transfers[label.terminal, 0], steps - transfers[label.terminal, 1]
        route.least_steps = least_steps - transfers[label.terminal, 1]
        route.diverts = label.terminal == alternative
        filled += 1
