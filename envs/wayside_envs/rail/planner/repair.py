"""Planning the trains that are new, and neighbourhood search: replan a few, and keep the result if it costs less."""

import numpy as np

from wayside_envs.compiled import entry, inline
from wayside_envs.rail.interlocking import update_times
from wayside_envs.rail.planner.itinerary import is_doomed, planned_cost
from wayside_envs.rail.planner.moves import push_ahead, regret, reorder, replan
from wayside_envs.rail.planner.neighbours import can_replan
from wayside_envs.rail.planner.plan import CANCELLED_FOR_GOOD, drop, in_siding, open_siding
from wayside_envs.rail.planner.search import MOST_STATES
from wayside_envs.rail.planner.workspace import Workspace, copy_routes, note_costs, track_cost
from wayside_envs.rail.scenario import MAX_TIME
from wayside_envs.rail.scene import NONE, TICK, Scene
from wayside_envs.rail.state import DONE
from wayside_envs.twister import next_is_below

LEAST_GAIN = 0.01
LEAST_REGRET = 1.0


@entry
def repair(plan: Scene, workspace: Workspace, budget: int) -> int:
    """Give new trains a route, and improve the plan until the budget is spent. Returns what is left of that."""
    update_times(plan)
    _plan_new_trains(plan, workspace)
    query, planned = workspace.search.query[0], plan.railway.active[: plan.railway.episode[0].active]
    note_costs(workspace.guide, workspace.routes, planned, workspace.standings)
    query.work = copy_routes(workspace.routes, workspace.saved, planned)
    while query.work < budget:
        index = workspace.group[0] = _most_promising(
            plan.journeys, planned, workspace.standings, workspace.tuning.least_promise
        )
        if index == NONE:
            break
        standing = workspace.standings[index]
        standing.regret = regret(workspace, index)
        standing.attempts += 1
        query.work += len(planned)
        if standing.regret < LEAST_REGRET:
            continue
        changed = (
            reorder(plan, workspace) if next_is_below(workspace.dice[0], 0.5) else push_ahead(plan, workspace, planned)
        )
        if changed > 0 and _gain(workspace, planned, workspace.group[:changed]) > LEAST_GAIN:
            note_costs(workspace.guide, workspace.routes, planned, workspace.standings)
            query.work += 2 * copy_routes(workspace.routes, workspace.saved, planned)
        elif changed != 0:
            query.work += 2 * copy_routes(workspace.saved, workspace.routes, planned)
    if workspace.tuning.cancels and not plan.railway.episode[0].full_service:
        _cancel_doomed_trains(plan, workspace, planned)
    return budget - query.work


@inline
def _cancel_doomed_trains(plan: Scene, workspace: Workspace, planned: np.ndarray) -> None:
    for index in planned:
        journey = plan.journeys[index]
        if in_siding(plan.visits, journey):
            may_enter_now = plan.first_visit[plan.visits[journey.at - 1].block] == journey.at - 1
            is_due = may_enter_now and plan.railway.trains[index].departure <= plan.railway.episode[0].step + 1
            if is_doomed(workspace.guide, plan.visits, plan.calls, journey, index, is_due):
                drop(plan.visits, plan.first_visit, plan.berths, plan.control[0], journey)
                journey.ask_at = CANCELLED_FOR_GOOD


@inline
def _plan_new_trains(plan: Scene, workspace: Workspace) -> None:
    """In the order of departure. One that finds no route tries as if it were too late for any stop."""
    episode = plan.railway.episode[0]
    for index in plan.railway.by_departure:
        train, journey = plan.railway.trains[index], plan.journeys[index]
        if train.departure > episode.step + workspace.tuning.horizon or plan.control[0].spare_berths == 0:
            return
        if journey.at != NONE or train.state == DONE or journey.ask_at == CANCELLED_FOR_GOOD:
            continue
        open_siding(plan, index)
        for delay in (0, 2 * MAX_TIME * TICK):
            if replan(plan, workspace, index, delay, np.inf, workspace.tuning.push_price, MOST_STATES):
                update_times(plan)
                workspace.standings[index].cost = -np.inf  # so that it is the first to be looked at
                break
        else:
            drop(plan.visits, plan.first_visit, plan.berths, plan.control[0], journey)
            episode.active -= 1


@inline
def _most_promising(journeys: np.ndarray, planned: np.ndarray, standings: np.ndarray, least: float) -> int:
    chosen = NONE
    for index in planned:
        promise = standings[index].regret / (1 + standings[index].attempts) ** 2
        if promise > least and can_replan(journeys[index]):
            chosen, least = index, promise
    return chosen


@inline
def _gain(workspace: Workspace, planned: np.ndarray, changed: np.ndarray) -> float:
    """How much less the whole plan costs than the saved one."""
    guide, routes, gain = workspace.guide, workspace.routes, 0.0
    for index in planned:
        gain += workspace.standings[index].cost - planned_cost(
            guide, routes.visits, routes.calls, routes.journeys, index
        )
    for index in changed:
        gain += track_cost(guide, workspace.saved, index) - track_cost(guide, routes, index)
    return gain
