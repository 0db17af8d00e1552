"""What a trip costs, and which of its stops are worth serving."""

from typing import NamedTuple

import numpy as np

from wayside_envs.compiled import Record, inline, kernel
from wayside_envs.rail.distances import CELL_COST, UNREACHABLE
from wayside_envs.rail.interlocking import time_through, time_to_leave
from wayside_envs.rail.network import NOWHERE, STOP
from wayside_envs.rail.planner.tuning import Tuning
from wayside_envs.rail.reward import running_time
from wayside_envs.rail.routing import MISSED_STOP, NO_ROUTE, best_goal
from wayside_envs.rail.scene import NONE, TICK, Scene
from wayside_envs.rail.state import CANCELLED, LATE, NOT_ARRIVED, STOP_LATE, STOP_MISSED

STOP_RESERVE, TARGET_RESERVE = 20.0, 100.0
"""Steps of slack that are worth keeping."""

LEG = np.dtype(
    [
        ("stop", np.int32),  # counted from the origin
        ("beyond", np.int32),  # the platform that comes next in the itinerary, or NONE
        ("ticks", np.int64),  # to get there
        ("before", np.int32),  # while stops are being chosen: the best way here, when it is left, and its cost
        ("leaves", np.int64),
        ("cost", np.float64),
    ],
    align=True,
)


class Guide(NamedTuple):
    """The track and the timetable, and by platform the itinerary of the train that is being planned."""

    nodes: np.ndarray
    cells_to: np.ndarray
    costs_to: np.ndarray
    trains: np.ndarray
    stops: np.ndarray
    platforms: np.ndarray
    episode: np.ndarray
    reopens: np.ndarray
    onward: np.ndarray
    """As in a scene, but NO_ROUTE at the stops that are left out."""
    legs: np.ndarray
    risk: float
    track_price: float
    """For a unit of routing cost."""

    @classmethod
    def through(cls, plan: Scene, tuning: Tuning) -> "Guide":
        railway = plan.railway
        return cls(
            nodes=railway.nodes,
            cells_to=railway.cells_to,
            costs_to=plan.costs_to,
            trains=railway.trains,
            stops=railway.stops,
            platforms=railway.platforms,
            episode=railway.episode,
            reopens=railway.reopens,
            onward=np.zeros_like(plan.onward),
            legs=np.zeros(len(railway.platforms), LEG),
            risk=float(tuning.risk),
            track_price=tuning.track_price / CELL_COST,
        )


@inline
def _penalty(guide: Guide, train: Record, number: int, arrival: int) -> float:
    """Flatland's, for coming to a stop or the target at this time."""
    episode, step = guide.episode[0], arrival / TICK
    late = max(step - guide.stops[number].latest_arrival, 0.0)
    if number < train.target:
        return episode.weights[STOP_LATE] * late
    return episode.weights[LATE] * late + (episode.weights[NOT_ARRIVED] if step > episode.max_steps else 0.0)


@inline
def call_cost(guide: Guide, train: Record, number: int, arrival: int) -> float:
    """The penalty, and a price for having less time in hand than the reserve."""
    weights, overdue = guide.episode[0].weights, arrival / TICK - guide.stops[number].latest_arrival
    if number < train.target:
        exposure = weights[STOP_LATE] * min(max(overdue + STOP_RESERVE, 0.0), STOP_RESERVE)
    else:
        exposure = weights[LATE] * max(overdue + TARGET_RESERVE, 0.0)
    return _penalty(guide, train, number, arrival) + guide.risk * exposure


@inline
def missing_cost(guide: Guide, stops: int) -> float:
    return guide.episode[0].weights[STOP_MISSED] * stops


@inline
def departure(guide: Guide, number: int) -> int:
    return max(min(guide.stops[number].earliest_departure, guide.episode[0].max_steps), 0)


@kernel
def aim(guide: Guide, visits: np.ndarray, journey: Record, index: int, delay: int) -> tuple[float, float]:
    """Set a train's itinerary as if it were to lose so many ticks.

    Returns its cost on an empty railway, and what the time for a unit of routing cost would add to that.
    """
    train, here, pace = guide.trains[index], visits[journey.at], journey.pace
    enters = time_to_leave(train, journey, here, guide.episode[0]) - (0 if here.node == NOWHERE else pace)
    _choose_stops(guide, train, pace, here.stop, enters + delay)
    goal, way = next_goal(guide, train, here.stop, train.node)
    if goal == NONE:
        return np.inf, 0.0
    arrival, hold_up = enters + guide.cells_to[guide.platforms[goal].row, train.node] * pace, 30 * TICK
    cost = cost_if_alone(guide, train, pace, here.stop, goal, arrival)
    haste = (cost_if_alone(guide, train, pace, here.stop, goal, arrival + hold_up) - cost) / hold_up
    return cost + guide.track_price * (way % MISSED_STOP), haste * pace / CELL_COST


@inline
def _choose_stops(guide: Guide, train: Record, pace: int, stop: int, enters: int) -> None:
    """By the penalties alone, so that no stop is left out for the sake of the planner's own prices."""
    stops, legs, last = guide.stops, guide.legs, NONE
    for number in range(train.origin + stop, train.target + 1):
        for place in range(stops[number].first_platform, stops[number].end_platform):
            legs[place].stop, legs[place].cost, guide.onward[place] = number - train.origin, np.inf, NO_ROUTE
            if number == train.target or guide.nodes[guide.platforms[place].node].after[STOP] != NOWHERE:
                _choose_way_to(guide, train, pace, stop, enters, place)
            if number == train.target and legs[place].cost < (np.inf if last == NONE else legs[last].cost):
                last = place
    while last != NONE:
        _fill_legs(guide, train, pace, legs[last].stop)
        last = legs[last].before


@inline
def _choose_way_to(guide: Guide, train: Record, pace: int, stop: int, enters: int, place: int) -> None:
    """Straight from where the train is, or from a platform of any earlier stop."""
    leg, first, least = guide.legs[place], guide.stops[train.origin + stop].first_platform, np.inf
    number = train.origin + leg.stop
    for before in range(first - 1, guide.stops[number].first_platform):
        if before < first:
            source, start, cost = train.node, enters, missing_cost(guide, leg.stop - stop)
        else:
            source, start = guide.platforms[before].node, guide.legs[before].leaves - pace
            cost = guide.legs[before].cost + missing_cost(guide, leg.stop - guide.legs[before].stop - 1)
        cells = guide.cells_to[guide.platforms[place].row, source]
        if cells == UNREACHABLE:
            continue
        arrival = start + cells * pace
        penalty = _penalty(guide, train, number, arrival)
        # Lateness at a stop will be paid for again at the target, at twice the price. Of equals, the soonest is best.
        rank = cost + penalty * (1 if number == train.target else 3) + 1e-6 * arrival
        if rank < least:
            least, leg.cost, leg.before = rank, cost + penalty, NONE if before < first else before
            leg.leaves = time_through(arrival, pace, departure(guide, number))


@inline
def _fill_legs(guide: Guide, train: Record, pace: int, stop: int) -> None:
    """Put a stop, with all its platforms, before those that are in the itinerary already."""
    number = train.origin + stop
    for place in range(guide.stops[number].first_platform, guide.stops[number].end_platform):
        leg, node = guide.legs[place], guide.platforms[place].node
        if number == train.target:
            leg.beyond, guide.onward[place] = NONE, 0
        elif guide.nodes[node].after[STOP] != NOWHERE:
            leg.beyond, guide.onward[place] = next_goal(guide, train, stop + 1, node)
            if leg.beyond != NONE:
                leg.ticks = guide.cells_to[guide.platforms[leg.beyond].row, node] * pace


@inline
def next_goal(guide: Guide, train: Record, stop: int, node: int) -> tuple[int, int]:
    return best_goal(guide.stops, guide.platforms, guide.costs_to, guide.onward, train, stop, node)[1:]


@inline
def cost_if_alone(guide: Guide, train: Record, pace: int, stop: int, goal: int, arrival: int) -> float:
    """Of the calls from `stop` on, for a train that comes to the platform `goal` then and keeps to its itinerary."""
    cost = 0.0
    while True:
        leg = guide.legs[goal]
        cost += missing_cost(guide, leg.stop - stop) + call_cost(guide, train, train.origin + leg.stop, arrival)
        if leg.beyond == NONE:
            return cost
        arrival = time_through(arrival, pace, departure(guide, train.origin + leg.stop)) - pace + leg.ticks
        stop, goal = leg.stop + 1, leg.beyond


@kernel
def planned_cost(guide: Guide, visits: np.ndarray, calls: np.ndarray, journeys: np.ndarray, index: int) -> float:
    """Of the calls that a train has still to make, at their planned times."""
    train, journey = guide.trains[index], journeys[index]
    cost = call_cost(guide, train, train.target, visits[journey.berth + 1].enter)
    for number in range(train.origin + visits[journey.at].stop, train.target):
        visit = calls[number].visit
        cost += missing_cost(guide, 1) if visit == NONE else call_cost(guide, train, number, visits[visit].enter)
    return cost


@kernel
def is_doomed(guide: Guide, visits: np.ndarray, calls: np.ndarray, journey: Record, index: int, is_due: bool) -> bool:
    """Whether running a train that has not entered would cost more of Flatland's penalty than cancelling it.

    Until it is due to enter, its plan may yet improve, so only the lateness that nothing can avoid counts.
    """
    train, episode = guide.trains[index], guide.episode[0]
    shortest, target = running_time(train, guide.stops[train.target], guide.platforms, guide.cells_to), train.target
    arrival = visits[journey.berth + 1].enter // TICK if is_due else episode.step + shortest
    running = max(episode.weights[LATE] * (arrival - guide.stops[target].latest_arrival), 0.0)
    if arrival > episode.max_steps:
        running = max(running, episode.weights[NOT_ARRIVED])
    for number in range(train.origin + 1, target if is_due else 0):
        visit = calls[number].visit
        running += missing_cost(guide, 1) if visit == NONE else _penalty(guide, train, number, visits[visit].enter)
    cancelling = episode.weights[CANCELLED] * shortest + missing_cost(guide, target - train.origin - 1)
    return min(running, episode.max_steps) > min(cancelling, episode.max_steps)
