"""Cheapest routes through a train's remaining stops, taking no account of other trains."""

import numpy as np

from wayside_envs.compiled import Record, entry, inline, kernel
from wayside_envs.rail.distances import CELL_COST, UNREACHABLE, WRONG_SIDE_COST
from wayside_envs.rail.network import NOWHERE, STOP
from wayside_envs.rail.scenario import Scenario
from wayside_envs.rail.scene import NONE, TICK
from wayside_envs.rail.state import Railway, Tables

MISSED_STOP = 1 << 30
"""The routing cost of a stop that is out of reach."""
NO_ROUTE = 1 << 50


def tables_round_targets(scenario: Scenario) -> Tables:
    """A train ends on touching its target. Where that is on its cheapest way to a stop, these lead round it."""
    plain, nodes = Tables.of(scenario), scenario.platforms
    spans = [slice(first, end) for first, end in scenario.stops[["first_platform", "end_platform"]].tolist()]
    detours: dict[tuple[int, tuple[int, ...]], list[int]] = {}
    for origin, target in scenario.trains[["origin", "target"]].tolist():
        ends = nodes[spans[target]]
        for number in range(origin + 1, target):
            starts, goals = nodes[spans[number - 1]], plain.rows[spans[number]]
            by_target = (
                plain.costs[np.ix_(goals, ends)][..., None] + plain.costs[np.ix_(plain.rows[spans[target]], starts)]
            )
            if (by_target.min(axis=1) <= np.minimum(plain.costs[np.ix_(goals, starts)], UNREACHABLE - 1)).any():
                for place in range(spans[number].start, spans[number].stop):
                    detours.setdefault((int(nodes[place]), tuple(ends.tolist())), []).append(place)
    if not detours:
        return plain
    used, rows = np.unique(plain.rows, return_inverse=True)
    for row, places in enumerate(detours.values(), len(used)):
        rows[places] = row
    cells, costs = zip(*(scenario.network.distances.avoiding(*detour) for detour in detours), strict=True)
    return Tables(rows, np.concatenate([plain.cells[used], cells]), np.concatenate([plain.costs[used], costs]))


@entry
def survey(railway: Railway, costs_to: np.ndarray, onward: np.ndarray, journeys: np.ndarray, calls: np.ndarray) -> int:
    """Work out every train's onward costs and running times. Returns a bound on the longest route, in cells."""
    longest = 0
    for index in range(len(railway.trains)):
        train, journey = railway.trains[index], journeys[index]
        journey.at = NONE
        journey.pace = TICK * train.speed_unit // train.top_speed
        _fill_onward(railway, costs_to, onward, train)
        _fill_running_times(railway, costs_to, onward, train, journey.pace, calls)
        cost = onward[railway.stops[train.origin].first_platform]
        if cost == NO_ROUTE:
            journey.ask_at = railway.episode[0].max_steps
        longest = max(longest, cost % MISSED_STOP // CELL_COST)
    return longest


@inline
def _fill_onward(railway: Railway, costs_to: np.ndarray, onward: np.ndarray, train: Record) -> None:
    stops, platforms = railway.stops, railway.platforms
    for number in range(train.target - 1, train.origin - 1, -1):
        for place in range(stops[number].first_platform, stops[number].end_platform):
            node = platforms[place].node
            if number > train.origin and railway.nodes[node].after[STOP] == NOWHERE:
                onward[place] = NO_ROUTE  # no train can halt there unpunished
            else:
                onward[place] = best_goal(stops, platforms, costs_to, onward, train, number + 1 - train.origin, node)[2]


@inline
def _fill_running_times(
    railway: Railway, costs_to: np.ndarray, onward: np.ndarray, train: Record, pace: int, calls: np.ndarray
) -> None:
    node, stop, ticks = train.start, 0, 0
    for number in range(train.origin, train.target + 1):
        calls[number].visit = NONE
    while train.origin + stop < train.target:
        stop, goal, cost = best_goal(railway.stops, railway.platforms, costs_to, onward, train, stop + 1, node)
        if cost == NO_ROUTE:
            return
        ticks += railway.cells_to[railway.platforms[goal].row, node] * pace + TICK
        calls[train.origin + stop].running_time = ticks // TICK
        node = railway.platforms[goal].node


@kernel
def best_goal(
    stops: np.ndarray,
    platforms: np.ndarray,
    costs_to: np.ndarray,
    onward: np.ndarray,
    train: Record,
    first_stop: int,
    node: int,
) -> tuple[int, int, int]:
    """The first stop within reach from this one on, its best platform, and the cost of the whole rest of the trip."""
    for number in range(train.origin + first_stop, train.target + 1):
        goal, least = NONE, NO_ROUTE
        for place in range(stops[number].first_platform, stops[number].end_platform):
            cost = costs_to[platforms[place].row, node]
            if cost != UNREACHABLE and cost + onward[place] < least:
                goal, least = place, cost + onward[place]
        if goal != NONE:
            stop = number - train.origin
            return stop, goal, least + MISSED_STOP * (stop - first_stop)
    return train.target - train.origin, NONE, NO_ROUTE


@inline
def exit_towards(nodes: np.ndarray, costs_to: np.ndarray, row: int, node: int) -> int:
    one, other = nodes[node].exits[0], nodes[node].exits[1]
    if other == NOWHERE:
        return one
    cheaper = costs_to[row, other] + entry_cost(nodes[other]) < costs_to[row, one] + entry_cost(nodes[one])
    return other if cheaper else one


@inline
def entry_cost(node: Record) -> int:
    return WRONG_SIDE_COST if node.wrong_side else CELL_COST
