"""A first plan in which every train reaches its exit.

Trains are planned one after another: those that begin on the track, and then the rest by departure. Until its turn, a
train on the track is taken to get out of the way in time. If one cannot, all begins again with that one earlier in the
order, and with other routes.
"""

import numpy as np

from wayside_envs.compiled import Record, entry, inline
from wayside_envs.dispatch.costs import survey
from wayside_envs.dispatch.plan import NONE, TICK_BITS, Plan, widen
from wayside_envs.dispatch.problem import LONGEST_SPAN
from wayside_envs.dispatch.routes import extend, is_pinned
from wayside_envs.dispatch.search import Search, ask_plainly, complete_route
from wayside_envs.dispatch.timing import update_times
from wayside_envs.dispatch.versions import roll_back, save
from wayside_envs.twister import next_integer

MOST_ATTEMPTS, MOST_WORK = 2000, 200_000_000
TRESPASS = 1000.0


@entry
def lay_first_plan(plan: Plan, search: Search, order: np.ndarray, dice: np.ndarray) -> bool:
    """Whether one was found. It may start operations after their upper bounds."""
    survey(plan)
    for stays in (False, True):  # Of two that enter one resource in the same second, only the later can stay.
        for train in plan.trains:
            first = plan.operations[train.origin + 1]
            if is_pinned(first, train, train.origin + 1) and stays == (first.soonest_end != first.soonest):
                extend(plan, train.origin, train.origin + 1, widen(first.earliest) << TICK_BITS)
    update_times(plan)
    save(plan)
    for attempt in range(MOST_ATTEMPTS):
        place = _plan_in_order(plan, search, order, attempt, dice[0])
        if place == NONE:
            save(plan)
            return True
        roll_back(plan)
        if plan.ledger[0].work > MOST_WORK:
            break
        for earlier in range(place, next_integer(dice[0], 0, max(place - 1, 0)), -1):
            order[earlier - 1], order[earlier] = order[earlier], order[earlier - 1]
    return False


@inline
def _plan_in_order(plan: Plan, search: Search, order: np.ndarray, attempt: int, dice: Record) -> int:
    """Returns the place of the first train that finds no route, or NONE."""
    query = search.query[0]
    for place in range(len(order)):
        origin = plan.trains[order[place]].origin
        last = origin if plan.operations[origin].next == NONE else origin + 1
        ask_plainly(search)
        query.trespass, query.limit = TRESPASS, len(search.states)
        if attempt:
            query.salt, query.noise = next_integer(dice, 0, 1 << 30), 4.0 ** next_integer(dice, 0, min(attempt, 7))
        if not complete_route(plan, search, last):
            query.longest_push, query.patience, query.greed = LONGEST_SPAN, np.float64(LONGEST_SPAN), 10.0
            if not complete_route(plan, search, last):
                return place
    return NONE
