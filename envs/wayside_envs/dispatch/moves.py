"""Replanning a group of trains. The agents' actions and the planner's attempts are all moves of this kind."""

from typing import NamedTuple

from wayside_envs.compiled import inline, kernel
from wayside_envs.dispatch.plan import NONE, Plan
from wayside_envs.dispatch.routes import cut_short
from wayside_envs.dispatch.search import Search, complete_route
from wayside_envs.dispatch.timing import close_up
from wayside_envs.dispatch.versions import tally

NOTABLE_LOSS = 10
"""In the ledger's units."""


class Move(NamedTuple):
    size: int
    """The first so many of the search's group are replanned, in their order."""
    clears: int
    """The routes of so many are taken away at the start. The others keep theirs until their turn."""
    closes_up: bool
    """Whether the other trains then move up, and so forget where they have waited for these."""
    mends: int
    """How often the train that has lost most is then replanned too."""


@kernel
def make_move(plan: Plan, search: Search, move: Move, since: int) -> bool:
    """From this second on. The query's priority and low price hold for the first train only.

    If a train is left without a route, it returns False, and the plan has to be rolled back.
    """
    query, group = search.query[0], search.group
    for place in range(move.clears):
        cut_short(plan, group[place], since)
    if move.closes_up:
        close_up(plan)
    for place in range(min(move.size + move.mends, len(group))):
        if place >= move.size:
            group[place] = _worst_hit(plan, search, place)
            if group[place] == NONE:
                break
        if not complete_route(plan, search, cut_short(plan, group[place], since)):
            return False
        query.overruled, query.push_price = NONE, max(query.push_price, 1.0)
    close_up(plan)
    return True


@inline
def is_in_group(search: Search, size: int, index: int) -> bool:
    while size > 0 and search.group[size - 1] != index:
        size -= 1
    return size > 0


@inline
def _worst_hit(plan: Plan, search: Search, size: int) -> int:
    tally(plan)
    worst, loss = NONE, NOTABLE_LOSS * plan.ledger[0].unit
    for place in range(plan.ledger[0].changed):
        index = plan.changed[place]
        if plan.trains[index].change > loss and not is_in_group(search, size, index):
            worst, loss = index, plan.trains[index].change
    return worst
