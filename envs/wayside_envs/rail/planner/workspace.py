"""What the planner keeps beside the plan: how each train stands, and a copy to go back to."""

from typing import NamedTuple

import numpy as np

from wayside_envs.compiled import kernel
from wayside_envs.rail.planner.itinerary import Guide, planned_cost
from wayside_envs.rail.planner.search import Search
from wayside_envs.rail.planner.tuning import Tuning
from wayside_envs.rail.routing import entry_cost
from wayside_envs.rail.scenario import RandomState
from wayside_envs.rail.scene import Scene
from wayside_envs.twister import TWISTER

VISITS_A_STATE = 12
"""Timing or copying this many visits counts as much work as one state of a search."""
NOTABLE_LOSS = 2.0

STANDING = np.dtype(
    [
        ("cost", np.float64),  # of its calls in the saved plan
        ("regret", np.float64),  # how much less it would cost on an empty railway
        ("attempts", np.int64),  # since its cost last rose
    ]
)


class Routes(NamedTuple):
    """All of a plan that an attempt can change."""

    visits: np.ndarray
    first_visit: np.ndarray
    journeys: np.ndarray
    calls: np.ndarray


class Workspace(NamedTuple):
    tuning: Tuning
    guide: Guide
    search: Search
    routes: Routes
    saved: Routes
    standings: np.ndarray
    group: np.ndarray
    """The trains of the current attempt."""
    dice: np.ndarray
    """One random generator, the planner's own."""

    @classmethod
    def beside(cls, plan: Scene, tuning: Tuning, seed: int) -> "Workspace":
        routes = Routes(plan.visits, plan.first_visit, plan.journeys, plan.calls)
        dice = np.zeros(1, TWISTER)
        dice[0] = RandomState.draw(np.random.default_rng(seed))
        return cls(
            tuning=tuning,
            guide=Guide.through(plan, tuning),
            search=Search.over(plan.visits, plan.first_visit),
            routes=routes,
            saved=Routes._make(map(np.empty_like, routes)),
            standings=np.zeros(len(plan.journeys), STANDING),
            group=np.zeros(tuning.group + 1, np.int64),
            dice=dice,
        )


@kernel
def track_cost(guide: Guide, routes: Routes, index: int) -> float:
    cost = 0
    for visit in range(routes.journeys[index].berth + 1, routes.journeys[index].at):
        cost += entry_cost(guide.nodes[routes.visits[visit].node])
    return guide.track_price * cost


@kernel
def note_costs(guide: Guide, routes: Routes, planned: np.ndarray, standings: np.ndarray) -> None:
    """A train whose cost has risen becomes worth new attempts."""
    for index in planned:
        standing, cost = standings[index], planned_cost(guide, routes.visits, routes.calls, routes.journeys, index)
        if cost > standing.cost + NOTABLE_LOSS:
            standing.regret, standing.attempts = max(standing.regret, 0.0) + cost - standing.cost, 0
        standing.cost = cost


@kernel
def copy_routes(source: Routes, copy: Routes, planned: np.ndarray) -> int:
    """Returns the work that this was."""
    size = 0
    for index in planned:
        journey = source.journeys[index]
        copy.journeys[index] = journey
        for visit in range(journey.berth, journey.at + 1):
            copy.visits[visit] = source.visits[visit]
        size += journey.at - journey.berth
    for block in range(len(source.first_visit)):
        copy.first_visit[block] = source.first_visit[block]
    for number in range(len(source.calls)):
        copy.calls[number].visit = source.calls[number].visit
    return size // VISITS_A_STATE
