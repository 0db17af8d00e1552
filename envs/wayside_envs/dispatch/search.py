"""A* for one train over its operations and the gaps in their queues, with all other routes and orders as they are.

A gap is safe if the train could use it at infinite speed, since the plan's times then still rise along every route
and queue. What it would hold up the train behind at its real speed has a price, so the search weighs waiting, going
round and going first against each other.
"""

from typing import NamedTuple

import numpy as np

from wayside_envs.compiled import Record, inline, kernel
from wayside_envs.dispatch.costs import cost_after, cost_at, update_slack
from wayside_envs.dispatch.plan import FOREVER, NONE, TICK_BITS, Plan, widen
from wayside_envs.dispatch.problem import UNBOUNDED
from wayside_envs.dispatch.routes import extend, last_ahead
from wayside_envs.dispatch.timing import end_time, first_second, follower, released, update_times
from wayside_envs.dispatch.versions import mix
from wayside_envs.heap import pop, push

STATE_BITS = 22
STATES_AN_OPERATION, LEAST_STATES = 8, 1 << 15
RANKS_A_UNIT, LAST_RANK = 4, 1 << 40
HASTE = 0.02
"""What a second of waiting or of a longer way counts for, in the ledger's units, even where it costs nothing."""
GROUP_ROOM = 12

STATE = np.dtype(
    [
        ("order", np.int64),  # the tick after which it starts, if trains took no time
        ("closes", np.int64),  # the tick at which another train is to take one of its resources
        ("second", np.int64),  # when it starts at the train's own speed
        ("cost", np.float64),  # so far
        ("deadline", np.int64),  # the second after which staying costs the train `behind` something
        ("price", np.float64),  # of each second beyond
        ("paid", np.float64),  # for holding up `victim`, the last train that it did
        ("behind", np.int32),
        ("victim", np.int32),
        ("operation", np.int64),
        ("parent", np.int64),
        ("same_operation", np.int32),  # the state found before it at this operation
        ("is_beaten", np.bool_),
        ("is_bookmark", np.bool_),  # it only stands for the gaps from `order` on, which have not been tried yet
    ],
    align=True,
)
QUERY = np.dtype(
    [
        ("push_price", np.float64),  # the share of what the trains that it holds up would lose which it pays
        ("trust", np.float64),  # the share of their slack that it takes to be real
        ("longest_push", np.int64),  # seconds; a gap that is too short by more is used only if no other is left
        ("trespass", np.float64),  # for using the place where a route ends that has been cut short; in units, as below
        ("noise", np.float64),  # the most that is added at random to an alternative
        ("salt", np.int64),  # decides that, and breaks ties
        ("greed", np.float64),  # added to a state's rank for each second still to go
        ("patience", np.float64),  # of two states in one gap, the later is beaten unless it saves this much a second
        ("overruled", np.int64),  # a train that it may hold up for nothing, or NONE
        ("overruled_until", np.int64),
        ("avoided", np.int64),  # an operation that it may not use, or NONE
        ("limit", np.int64),  # states
        ("states", np.int64),
        ("open", np.int64),
    ],
    align=True,
)


class Search(NamedTuple):
    query: np.ndarray
    """One element."""
    states: np.ndarray
    heap: np.ndarray
    group: np.ndarray
    """The trains to be replanned together."""

    @classmethod
    def for_plan(cls, plan: Plan) -> "Search":
        size = max(LEAST_STATES, STATES_AN_OPERATION * int((plan.trains["exit"] - plan.trains["origin"]).max()))
        return cls(np.zeros(1, QUERY), np.empty(size, STATE), np.empty(size, np.int64), np.zeros(GROUP_ROOM, np.int64))


@inline
def ask_plainly(search: Search) -> None:
    query = search.query[0]
    query.push_price, query.trust, query.longest_push, query.trespass = 1.0, 0.7, 1800, 30.0
    query.noise, query.salt, query.greed, query.patience = 0.0, 0, 0.1, 1.0
    query.overruled, query.avoided, query.limit = NONE, NONE, len(search.states) // 4


@kernel
def complete_route(plan: Plan, search: Search, last: int) -> bool:
    """Plan the best way on from the operation at which a route ends. Changes nothing if none is found."""
    states, query, operations = search.states, search.query[0], plan.operations
    goal = plan.trains[operations[last].train].exit
    _begin(plan, query, states[0], last)
    number, query.states, query.open = 0, 1, 0
    while number != NONE and (states[number].operation != goal or states[number].is_bookmark):
        if not states[number].is_beaten:
            _expand(plan, search, number)
        if query.open and query.states < query.limit:
            key, query.open = pop(search.heap, query.open)
            number = ~key & ((1 << STATE_BITS) - 1)
        else:
            number = NONE
    for found in range(query.states):
        operations[states[found].operation].last_state = NONE
    plan.ledger[0].work += 3 * query.states
    if number == NONE:
        return False
    length = 0
    while number:
        search.heap[length], number, length = number, states[number].parent, length + 1
    for place in range(length - 1, -1, -1):
        state = states[search.heap[place]]
        extend(plan, states[state.parent].operation, state.operation, state.order)
    update_times(plan)
    return True


@inline
def _begin(plan: Plan, query: Record, start: Record, last: int) -> None:
    operation = plan.operations[last]
    start.operation, start.order = last, max(operation.time, plan.ledger[0].clock)
    start.second, start.cost, start.victim, start.paid = operation.time >> TICK_BITS, 0.0, NONE, 0.0
    start.is_beaten = start.is_bookmark = False
    _clear_behind(start)
    for visit in range(operation.first_visit, operation.end_visit):
        _note_behind(plan, query, start, follower(plan.visits, visit), plan.visits[visit].release)


@inline
def _expand(plan: Plan, search: Search, number: int) -> None:
    state, query = search.states[number], search.query[0]
    operation = plan.operations[state.operation]
    count = 1 if state.is_bookmark else operation.end_successor - operation.first_successor
    turn = mix(query.salt, state.operation) % count if count > 1 and query.salt else 0
    for place in range(count - 1, -1, -1):
        if state.is_bookmark:
            parent, successor, look = state.parent, state.operation, state.order
        else:
            parent, successor, look = (
                number,
                plan.successors[operation.first_successor + (place + turn) % count],
                state.order,
            )
        if successor != query.avoided:
            _try_gaps(plan, search, parent, successor, look)


@inline
def _try_gaps(plan: Plan, search: Search, parent: int, number: int, look: int) -> None:
    """Offer a state for each gap from the tick `look` on, up to the first that is long enough, and then a bookmark."""
    query, before, operation = search.query[0], search.states[parent], plan.operations[number]
    previous, unit = plan.operations[before.operation], plan.ledger[0].unit
    ready = max(before.second + previous.duration, first_second(plan, operation))
    look = max(look, min((ready - query.longest_push) << TICK_BITS, before.closes - 1))
    toll = HASTE * (previous.duration + operation.to_go - previous.to_go)
    if query.noise and previous.end_successor - previous.first_successor > 1:
        toll += query.noise * (mix(query.salt, number) & 1023) / 1024
    is_exit, fits = operation.first_successor == operation.end_successor, False
    while look < before.closes and query.states < len(search.states):
        state = search.states[query.states]
        state.operation, state.parent, state.is_bookmark, state.is_beaten = number, parent, fits, False
        state.order, state.second, state.cost = before.order, ready, before.cost + unit * toll
        state.victim, state.paid = before.victim, before.paid
        _clear_behind(state)
        if fits:
            state.order, state.second = look, max(ready, look >> TICK_BITS)
        else:
            _find_gap(plan, query, state, operation, look)
        if state.order >= before.closes:
            return
        is_too_short = state.closes >> TICK_BITS < state.second + operation.duration - query.longest_push
        if state.closes == FOREVER or not (is_exit or (is_too_short and state.closes < before.closes)):
            state.cost += unit * HASTE * (state.second - ready) + cost_at(plan, operation, state.second)
            _charge_push(query, state, before, state.second)
            _charge_push(query, state, state, state.second + operation.duration)
            _offer(search, state, operation, unit)
        if fits:
            return
        look, fits = state.closes, not is_exit and state.closes >> TICK_BITS > state.second + operation.duration


@inline
def _find_gap(plan: Plan, query: Record, state: Record, operation: Record, look: int) -> None:
    """The first from the tick `look` on in which all of the operation's resources are free."""
    operations, visits = plan.operations, plan.visits
    visit, free = operation.first_visit, 0
    while free < operation.end_visit - operation.first_visit:
        ahead = visits[last_ahead(plan, visits[visit], look)]
        free += 1
        if ahead.train != NONE and ahead.train != operation.train:
            opens = end_time(operations, operations[ahead.operation])
            state.order = max(state.order, opens)
            if opens == FOREVER:
                return
            if opens > look:
                look, free = opens, 0
                continue
        visit = visit + 1 if visit + 1 < operation.end_visit else operation.first_visit
    for visit in range(operation.first_visit, operation.end_visit):
        near = visits[visit].near
        if visits[near].train != NONE and visits[near].train != operation.train:
            state.second = max(state.second, released(plan, near) >> TICK_BITS)
            if operations[visits[near].operation].next == NONE:
                state.cost += query.trespass * plan.ledger[0].unit
        _note_behind(plan, query, state, visits[near].behind, visits[visit].release)
        plan.ledger[0].work += 1


@inline
def _clear_behind(state: Record) -> None:
    state.closes, state.deadline, state.behind, state.price = FOREVER, UNBOUNDED, NONE, 0.0


@inline
def _note_behind(plan: Plan, query: Record, state: Record, visit: int, release: int) -> None:
    """Of the trains behind it, only the one that can wait least is paid."""
    index = plan.visits[visit].train
    if index != NONE:
        if plan.trains[index].is_stale:
            update_slack(plan, widen(index))
        behind = plan.operations[plan.visits[visit].operation]
        deadline = (behind.time >> TICK_BITS) + int(query.trust * behind.slack) - release
        state.closes = min(state.closes, behind.time)
        if deadline < state.deadline:
            state.deadline, state.behind, state.price = deadline, index, behind.slack_price


@inline
def _charge_push(query: Record, state: Record, staying: Record, until: int) -> None:
    """A train that is held up in one place after another is paid for once."""
    if until > staying.deadline:
        owed = query.push_price * staying.price * (until - staying.deadline)
        paid = state.paid if staying.behind == state.victim else 0.0
        if owed > paid:
            if staying.behind != query.overruled or staying.second >= query.overruled_until:
                state.cost += owed - paid
            state.victim, state.paid = staying.behind, owed


@inline
def _offer(search: Search, state: Record, operation: Record, unit: float) -> None:
    """Keep a new state unless another in its gap beats it. It comes before older ones of the same rank."""
    query = search.query[0]
    if not state.is_bookmark:
        rival, price = operation.last_state, query.patience * unit
        while rival != NONE:
            other = search.states[rival]
            if other.closes == state.closes and not other.is_beaten:
                if other.cost + price * max(other.second - state.second, 0) <= state.cost:
                    return
                other.is_beaten = state.cost + price * max(state.second - other.second, 0) <= other.cost
            rival = other.same_operation
        state.same_operation, operation.last_state = operation.last_state, query.states
    total = (state.cost + cost_after(operation, state.second)) / unit + query.greed * operation.to_go
    key = (int(min(total * RANKS_A_UNIT, LAST_RANK)) << STATE_BITS) + (~query.states & ((1 << STATE_BITS) - 1))
    query.open = push(search.heap, query.open, key)
    query.states += 1
