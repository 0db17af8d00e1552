"""The search as a policy that rewrites the plan, and as one that only chooses among the actions, and so can teach."""

import numpy as np

from wayside_envs.compiled import entry
from wayside_envs.contract import CHOOSING, Policy, Rows, Simulator
from wayside_envs.dispatch.actions import YIELD, try_action
from wayside_envs.dispatch.annealing import Spell, anneal
from wayside_envs.dispatch.baselines import forecast_costs
from wayside_envs.dispatch.disturbances import running_times
from wayside_envs.dispatch.improving import dice_for, improve
from wayside_envs.dispatch.observation import HORIZONS
from wayside_envs.dispatch.plan import TICK_BITS, Plan
from wayside_envs.dispatch.problem import Problem
from wayside_envs.dispatch.scene import Scene
from wayside_envs.dispatch.search import Search
from wayside_envs.dispatch.simulator import DispatchSimulator, Options
from wayside_envs.dispatch.versions import save

WORK_AN_EFFORT = 25_000_000
FULL_SIZE = 20
"""With fewer trains the budget shrinks as their square."""
OPENING_SHARE = 0.2
"""Of the budget, for the first plan, if disturbances are to be expected. They share the rest."""
REPLANNING_HEAT = 0.3
AHEAD = 7200
"""Seconds. A search in mid-episode starts its attempts from the trains that are due out within this time."""
CANDIDATES, WORK_AN_ACTION = 4, 150_000
"""`lookahead` searches on from so many of the actions that `greedy` likes best."""
FROZEN = 600
"""For so many seconds from the start of the wait, `lookahead` leaves the plan as an action has made it."""
TRUST = 0.9
"""The share of a search's gain that counts, since so short a search is partly luck."""


def planner(simulator: Simulator, seed: int) -> Policy:
    """Search for the routes and the order of trains that cost least, and replan after each disturbance."""
    assert isinstance(simulator, DispatchSimulator)
    dispatchers: dict[int, Dispatcher] = {}

    def act(rows: Rows) -> np.ndarray:
        for number in rows.scene[rows.status == CHOOSING].tolist():
            scene = simulator.scenes[number]
            if number in dispatchers and dispatchers[number].scene is scene:
                dispatchers[number].replan()
            else:
                dispatchers[number] = Dispatcher(scene, simulator.scenarios[number], simulator.options, seed)
        return np.full(len(rows.agent), YIELD)

    return act


class Dispatcher:
    """Plans one episode. It knows how often the options disturb trains, and nothing of when they will."""

    def __init__(self, scene: Scene, problem: Problem, options: Options, seed: int) -> None:
        self.scene, self._dice, count = scene, dice_for(seed), problem.agent_count
        self._departures = problem.departures
        hours = running_times(problem, scene.plan).sum() / 3600
        expected = options.late_departures * count + options.running_delays * hours
        budget = options.effort * WORK_AN_EFFORT * min(count / FULL_SIZE, 1) ** 2
        opening = budget * OPENING_SHARE if expected else budget
        self._left, self._share = budget - opening, (budget - opening) / max(expected, 1)
        scene.control["is_steered"] = True
        improve(scene.plan, scene.search, np.arange(count), int(opening), self._dice)

    def replan(self) -> None:
        plan, work = self.scene.plan, min(self._share, self._left)
        self._left -= work
        improve(plan, self.scene.search, _due_out(plan, self._departures), int(work), self._dice, REPLANNING_HEAT)


def lookahead(simulator: Simulator, seed: int) -> Policy:
    """Take the action after which a short search finds the cheapest plan for the next three hours."""
    assert isinstance(simulator, DispatchSimulator)
    dice = dice_for(seed)

    def act(rows: Rows) -> np.ndarray:
        costs = forecast_costs(rows)
        for row in np.flatnonzero(rows.mask.sum(axis=1) > 1).tolist():
            scene, problem = simulator.scenes[rows.scene[row]], simulator.scenarios[rows.scene[row]]
            ready, unit = int(scene.conflict[0]["ready"]), scene.plan.ledger[0]["unit"]
            spell = Spell(WORK_AN_ACTION, 0.0, ready + FROZEN, ready + HORIZONS[-1])
            trial, trains = scene.plan.copy(), _due_out(scene.plan, problem.departures)
            for action in np.argsort(costs[row])[: min(rows.mask[row].sum(), CANDIDATES)].tolist():
                trial.become(scene.plan)
                if action != YIELD:
                    _take_action(trial, scene.search, scene.conflict, action)
                costs[row, action] += TRUST * anneal(trial, trial, scene.search, trains, spell, dice.copy()) / unit
        return costs.argmin(axis=1)

    return act


def _due_out(plan: Plan, departures: np.ndarray) -> np.ndarray:
    """At least one, while any has not ended."""
    waiting = np.flatnonzero(plan.trains["at"] != plan.trains["exit"])
    horizon = max(plan.ledger[0]["clock"] >> TICK_BITS, departures[waiting].min()) + AHEAD
    return waiting[departures[waiting] <= horizon]


@entry
def _take_action(plan: Plan, search: Search, conflict: np.ndarray, action: int) -> None:
    try_action(plan, search, conflict[0], action)
    save(plan)
