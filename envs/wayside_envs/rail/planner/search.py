"""A* for one train over node, next stop and gap in the block's queue, with all other plans as they are.

As in a draft, a gap is safe if the train could use it at infinite speed. What it would hold up the train behind at its
real speed has a price, so the search weighs waiting, going round and going first against each other.
"""

from typing import NamedTuple

import numpy as np

from wayside_envs.compiled import Record, inline, kernel
from wayside_envs.heap import pop, push
from wayside_envs.rail.interlocking import leave_time, time_open, time_through
from wayside_envs.rail.network import NOWHERE
from wayside_envs.rail.planner.itinerary import Guide, call_cost, cost_if_alone, departure, missing_cost, next_goal
from wayside_envs.rail.routing import MISSED_STOP, NO_ROUTE, entry_cost
from wayside_envs.rail.scene import NONE, PAST, TICK
from wayside_envs.rail.state import has_platform

MOST_STATES = 1 << 17
RANKS_A_POINT = 256
LONGEST_PUSH = 60 * TICK

STATE = np.dtype(
    [
        ("earliest", np.int64),  # these as in a draft
        ("time", np.int64),
        ("node", np.int32),
        ("halt_until", np.int32),
        ("goal", np.int32),  # NONE at the target
        ("ahead", np.int32),
        ("behind", np.int32),
        ("stop", np.int32),  # the one after the last that was served
        ("cost", np.float64),  # so far
        ("total", np.float64),  # with the least that is still to come
        ("parent", np.int32),
        ("place", np.int32),  # in the route
        ("gap", np.int32),
        ("same_gap", np.int32),  # the state found before it in this gap
        ("victim", np.int32),  # the last train that it held up, and by how many ticks
        ("pushed", np.int32),
        ("is_beaten", np.bool_),
    ],
    align=True,
)
QUERY = np.dtype(
    [
        ("train", np.int32),
        ("pace", np.int32),
        ("longest", np.int32),  # cells in a route
        ("limit", np.int32),  # states
        ("bound", np.float64),  # only routes that cost less are of interest; in the end, the cost of the one found
        ("push_price", np.float64),  # for a tick
        ("greed", np.float64),  # added to a state's rank for each unit of routing cost still to go
        ("states", np.int32),
        ("open", np.int32),
        ("found", np.int32),  # the best state at the target so far, or NONE
        ("work", np.int64),  # states of all searches, and their equivalent in other work
    ],
    align=True,
)


class Search(NamedTuple):
    visits: np.ndarray
    first_visit: np.ndarray
    query: np.ndarray
    """One element."""
    states: np.ndarray
    heap: np.ndarray
    """Of the open states, each as its rank and its number in one integer."""
    last_in_gap: np.ndarray
    """A gap has the number of the visit behind it. Those at the ends of queues come after, by block."""

    @classmethod
    def over(cls, visits: np.ndarray, first_visit: np.ndarray) -> "Search":
        buffers = np.empty(MOST_STATES, STATE), np.empty(MOST_STATES, np.int64)
        gaps = np.full(len(visits) + len(first_visit), NONE, np.int32)
        return cls(visits, first_visit, np.zeros(1, QUERY), *buffers, gaps)


@kernel
def find_route(search: Search, guide: Guide, train: Record, at: int, leaves: int, draft: np.ndarray) -> int:
    """Draft the best route on from the visit `at`, and return the last place used, or NONE if none is found."""
    query, start, here = search.query[0], search.states[0], search.visits[at]
    start.earliest, start.time, start.node, start.halt_until = PAST + 1, leaves, here.node, here.halt_until
    start.ahead, start.behind = NONE, _other_train(search.visits, here.behind, query.train)
    start.stop, start.cost, start.place, start.victim, start.pushed = here.stop, 0.0, 0, NONE, 0
    query.states, query.open, query.found, query.longest = 1, 0, NONE, len(draft) - 3
    number = 0
    while number != query.found and query.states < query.limit:
        if number == 0 or not search.states[number].is_beaten:
            _expand(search, guide, train, number)
        if query.open == 0:
            break
        number = _pop(search.heap, query)
    for number in range(1, query.states):
        search.last_in_gap[search.states[number].gap] = NONE
    query.work += query.states
    if query.found == NONE:
        return NONE
    _write_draft(search.states, guide.nodes, query.found, draft)
    draft[0].block = here.block
    return search.states[query.found].place


@inline
def _expand(search: Search, guide: Guide, train: Record, number: int) -> None:
    before = search.states[number]
    if before.place >= search.query[0].longest:
        return
    if before.node == NOWHERE:
        one, other = train.start, NOWHERE
    else:
        one, other = guide.nodes[before.node].exits[0], guide.nodes[before.node].exits[1]
    for way in range(2):
        node = other if way else one
        if node != NOWHERE:
            keeps_goal = number > 0 and other == NOWHERE
            goal = before.goal if keeps_goal else next_goal(guide, train, before.stop, node)[0]
            if goal != NONE:
                _try_gaps(search, guide, train, number, node, goal)


@inline
def _try_gaps(search: Search, guide: Guide, train: Record, number: int, node: int, goal: int) -> None:
    """Offer a state for each gap at this node that opens before the train's present one closes."""
    visits, query, before = search.visits, search.query[0], search.states[number]
    ready = before.time if number == 0 else time_through(before.time, query.pace, before.halt_until)
    ready = max(ready, time_open(guide.episode[0], guide.reopens, node))
    closes = -PAST if before.behind == NONE else visits[before.behind].enter
    ahead, behind = NONE, _other_train(visits, search.first_visit[guide.nodes[node].block], query.train)
    while query.states < MOST_STATES:
        if behind == NONE or visits[behind].enter > max(before.earliest, ready - LONGEST_PUSH):
            opens = PAST if ahead == NONE else leave_time(visits, ahead)
            state = search.states[query.states]
            state.earliest, state.time = max(before.earliest, opens + 1), max(ready, opens + TICK)
            if state.earliest >= closes:
                return
            if behind == NONE or state.earliest < visits[behind].enter:
                state.node, state.goal, state.ahead, state.behind = node, goal, ahead, behind
                state.parent, state.place, state.stop = number, before.place + 1, before.stop
                state.cost = before.cost + guide.track_price * entry_cost(guide.nodes[node])
                state.victim, state.pushed = before.victim, before.pushed
                _charge_push(visits, query, state, before.behind, state.time)
                if not _offer(search, guide, train, state):
                    return
        if behind == NONE:
            return
        ahead, behind = behind, _other_train(visits, visits[behind].behind, query.train)


@inline
def _other_train(visits: np.ndarray, visit: int, index: int) -> int:
    while visit != NONE and visits[visit].train == index:
        visit = visits[visit].behind
    return visit


@inline
def _charge_push(visits: np.ndarray, query: Record, state: Record, behind: int, leaves: int) -> None:
    """A train that is held up in one cell after another is paid for once."""
    if behind == NONE:
        return
    delay = leaves + TICK - visits[behind].enter
    paid = state.pushed if visits[behind].train == state.victim else 0
    if delay > paid:
        state.cost += query.push_price * (delay - paid)
        state.victim, state.pushed = visits[behind].train, delay


@inline
def _offer(search: Search, guide: Guide, train: Record, state: Record) -> bool:
    """Keep a new state unless it is beaten. Returns False if it costs so much that later gaps need not be tried."""
    query = search.query[0]
    _make_calls(guide, train, state)
    to_go, rest, leaves = 0, 0.0, state.time
    if state.goal != NONE:
        row, leaves = guide.platforms[state.goal].row, time_through(state.time, query.pace, state.halt_until)
        to_go = (guide.costs_to[row, state.node] + guide.onward[state.goal]) % MISSED_STOP
        arrival = leaves + (guide.cells_to[row, state.node] - 1) * query.pace
        rest = cost_if_alone(guide, train, query.pace, state.stop, state.goal, arrival) + guide.track_price * to_go
    if state.cost + rest >= query.bound:
        return False
    _charge_push(search.visits, query, state, state.behind, leaves)
    state.total = state.cost + rest
    state.gap = len(search.visits) + guide.nodes[state.node].block if state.behind == NONE else state.behind
    if state.total < query.bound and _is_new_best(search.states, search.last_in_gap[state.gap], state):
        state.same_gap, state.is_beaten = search.last_in_gap[state.gap], False
        search.last_in_gap[state.gap] = query.states
        if state.goal == NONE:
            query.found, query.bound = query.states, state.total
        _push(search.heap, query, state.total + query.greed * to_go)
        query.states += 1
    return True


@inline
def _make_calls(guide: Guide, train: Record, state: Record) -> None:
    """Serve the next stop if this is one of its platforms. Touching the target ends the trip, whatever is left."""
    state.halt_until = NONE
    while True:
        stop = guide.legs[state.goal].stop
        number = train.origin + stop
        if number == train.target or not _can_serve(guide, number, state.node):
            break
        state.cost += missing_cost(guide, stop - state.stop) + call_cost(guide, train, number, state.time)
        state.halt_until = max(state.halt_until, departure(guide, number))
        state.stop, state.goal = stop + 1, next_goal(guide, train, stop + 1, state.node)[0]
    if has_platform(guide.stops, guide.platforms, train.target, train.target, state.node):
        state.cost += missing_cost(guide, train.target - train.origin - state.stop)
        state.cost += call_cost(guide, train, train.target, state.time)
        state.goal = NONE


@inline
def _can_serve(guide: Guide, number: int, node: int) -> bool:
    for place in range(guide.stops[number].first_platform, guide.stops[number].end_platform):
        if guide.platforms[place].node == node:
            return guide.onward[place] != NO_ROUTE
    return False


@inline
def _is_new_best(states: np.ndarray, rival: int, state: Record) -> bool:
    """Of the ways to one node, stop and gap, only the cheapest is followed, or the soonest of equally cheap ones."""
    while rival != NONE:
        other = states[rival]
        if other.node == state.node and other.stop == state.stop:
            saving = other.total - state.total
            other.is_beaten = state.time < other.time if abs(saving) < 1e-6 else saving > 0
            return other.is_beaten
        rival = other.same_gap
    return True


@inline
def _push(heap: np.ndarray, query: Record, rank: float) -> None:
    """Open the newest state. It comes before older ones of the same rank."""
    query.open = push(heap, query.open, int(rank * RANKS_A_POINT) * MOST_STATES + MOST_STATES - 1 - query.states)


@inline
def _pop(heap: np.ndarray, query: Record) -> int:
    first, query.open = pop(heap, query.open)
    return MOST_STATES - 1 - first % MOST_STATES


@kernel
def _write_draft(states: np.ndarray, nodes: np.ndarray, number: int, draft: np.ndarray) -> None:
    for place in range(states[number].place, -1, -1):
        state, step = states[number], draft[place]
        step.time, step.node, step.block = state.time, state.node, nodes[state.node].block
        step.halt_until, step.stop = state.halt_until, state.stop
        step.ahead, step.behind, step.rejoins = state.ahead, state.behind, NONE
        number = state.parent
