"""Replanning one train, and the two ways of replanning a group. Each starts from the train `workspace.group[0]`."""

import numpy as np

from wayside_envs.compiled import Record, inline, kernel
from wayside_envs.rail.adopting import adopt_draft
from wayside_envs.rail.interlocking import time_to_leave, update_times
from wayside_envs.rail.planner.itinerary import aim, planned_cost
from wayside_envs.rail.planner.neighbours import can_replan, gather, is_among
from wayside_envs.rail.planner.plan import cut_short
from wayside_envs.rail.planner.search import find_route
from wayside_envs.rail.planner.workspace import NOTABLE_LOSS, Workspace, track_cost
from wayside_envs.rail.scene import NONE, TICK, Scene
from wayside_envs.twister import next_integer

ATTEMPT_STATES = 5_000
"""A search for an improvement is given up after this many."""
LEAST_OWN_GAIN = 0.5
GROUP_LEEWAY = 5.0
"""A group's new routes may cost this much more than the old, since trains outside it may gain."""
LONGEST_GUESS = 200.0


@kernel
def replan(
    plan: Scene, workspace: Workspace, index: int, delay: int, bound: float, push_price: float, limit: int
) -> bool:
    """Give a train the best route that costs less than the bound, with the stops that suit a delay of so many ticks."""
    train, journey, query = plan.railway.trains[index], plan.journeys[index], workspace.search.query[0]
    least, haste = aim(workspace.guide, plan.visits, journey, index, delay)
    if least >= bound:
        return False
    query.train, query.pace, query.limit = index, journey.pace, limit
    query.bound, query.push_price, query.greed = bound, push_price / TICK, haste * workspace.tuning.greed
    leaves = time_to_leave(train, journey, plan.visits[journey.at], plan.railway.episode[0])
    last = find_route(workspace.search, workspace.guide, train, journey.at, leaves, plan.draft)
    if last != NONE:
        adopt_draft(plan, index, last)
    return last != NONE


@inline
def push_ahead(plan: Scene, workspace: Workspace, planned: np.ndarray) -> int:
    """One train finds a better route at the expense of others, and those that lose most make the best of it in turn.

    Returns how many of the group have new routes.
    """
    group, dice, count, loss = workspace.group, workspace.dice[0], 0, 0.0
    price = workspace.tuning.push_price / (1 << next_integer(dice, 0, 4))
    while count < workspace.tuning.group and group[count] != NONE:
        index = group[count]
        bound = (
            workspace.standings[index].cost
            + loss
            + track_cost(workspace.guide, workspace.routes, index)
            - LEAST_OWN_GAIN
        )
        if not replan(
            plan, workspace, index, _guess_delay(workspace.standings[index], dice), bound, price, ATTEMPT_STATES
        ):
            break
        update_times(plan)
        count += 1
        group[count], loss, price = NONE, NOTABLE_LOSS, workspace.tuning.push_price
        for other in planned:
            rise = (
                planned_cost(workspace.guide, plan.visits, plan.calls, plan.journeys, other)
                - workspace.standings[other].cost
            )
            if rise > loss and can_replan(plan.journeys[other]) and not is_among(group, count, other):
                group[count], loss = other, rise
    return count


@inline
def reorder(plan: Scene, workspace: Workspace) -> int:
    """Take away the routes of a group, and plan them one after another.

    Returns the size of the group, or NONE if one of it is left without a route.
    """
    guide, dice, leeway = workspace.guide, workspace.dice[0], GROUP_LEEWAY
    size = next_integer(dice, 1, workspace.tuning.group)
    group = workspace.group[: gather(plan.visits, plan.first_visit, plan.journeys, workspace.group, size, dice)]
    for index in group:
        leeway += regret(workspace, index)
        cut_short(plan.visits, plan.first_visit, plan.journeys[index])
    for index in group:
        bound = aim(guide, plan.visits, plan.journeys[index], index, 0)[0] + leeway
        delay = _guess_delay(workspace.standings[index], dice)
        if not replan(plan, workspace, index, delay, bound, workspace.tuning.push_price, ATTEMPT_STATES):
            return NONE
        leeway = bound - workspace.search.query[0].bound
    update_times(plan)
    return len(group)


@inline
def regret(workspace: Workspace, index: int) -> float:
    alone = aim(workspace.guide, workspace.routes.visits, workspace.routes.journeys[index], index, 0)[0]
    return workspace.standings[index].cost + track_cost(workspace.guide, workspace.routes, index) - alone


@inline
def _guess_delay(standing: Record, dice: Record) -> int:
    """Ticks that a train may lose to others, drawn from none to well above what it now loses."""
    return int(min(max(standing.regret, 0.0), LONGEST_GUESS) * TICK) * next_integer(dice, 0, 5) // 3
