"""The dispatch domain's batched simulator."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from wayside_envs.archives import fault
from wayside_envs.batch import SceneBatch, Table
from wayside_envs.contract import Rows, Settings, Spec, Supply
from wayside_envs.dispatch import observation
from wayside_envs.dispatch.actions import ACTIONS
from wayside_envs.dispatch.disturbances import draw_incidents
from wayside_envs.dispatch.improving import first_plan
from wayside_envs.dispatch.plan import NONE, TICK_BITS, Plan
from wayside_envs.dispatch.problem import UNBOUNDED, Problem
from wayside_envs.dispatch.scene import AGENT, CONFLICT, CONTROL, SETTLED, Scene
from wayside_envs.dispatch.search import Search
from wayside_envs.dispatch.solutions import operation_costs, write_solution
from wayside_envs.dispatch.stepping import REWARD_PARTS, REWARD_UNIT, advance

logger = logging.getLogger(__name__)

SPEC = Spec(
    observation_size=len(observation.FEATURES) + len(ACTIONS) * len(observation.OF_ACTION),
    summary_size=len(observation.SUMMARY),
    actions=ACTIONS,
    groups=("train",),
    action_features=len(observation.OF_ACTION),
    features=observation.FEATURES,
    action_feature_names=observation.OF_ACTION,
    entities=observation.ENTITIES,
    entity_features=observation.OF_ENTITY,
    reward_parts=REWARD_PARTS,
)
PENALTIES = "unavoidable", "avoidable"


class Options(Settings):
    late_departures: float = Field(default=0.0, ge=0, le=1)
    """The share of trains that turn out to be delayed when they are to set out."""
    running_delays: float = Field(default=0.0, ge=0, le=20)
    """How often a train is delayed on its way, in an hour of running."""
    mean_delay: float = Field(default=300.0, ge=1, le=7200)
    """Of both kinds, in seconds."""
    effort: float = Field(default=60.0, gt=0, le=100_000)
    """The planner's budget for an episode. It counts work and not time, and 1 takes at most about a second."""


def start_scene(problem: Problem, options: Options) -> Scene:
    plan = Plan.empty(problem)
    search, control = Search.for_plan(plan), np.zeros(1, CONTROL)
    control["has_plan"] = first_plan(problem, plan, search)
    control["prompted"] = problem.departures.argmin()
    settled = np.zeros(len(plan.operations), SETTLED)
    settled["rival"] = NONE
    incidents = draw_incidents(problem, plan, options.late_departures, options.running_delays, options.mean_delay)
    return Scene(plan, search, control, np.zeros(1, CONFLICT), np.zeros(problem.agent_count, AGENT), settled, incidents)


def is_feasible(scene: Scene) -> bool:
    return bool(scene.control[0]["has_plan"] and not scene.plan.ledger[0]["overrun"])


class DispatchSimulator(SceneBatch[Scene]):
    """A scene's plan is its record too, so it can always save its actions."""

    def __init__(self, scenes: int, supply: Supply, options: Options) -> None:
        super().__init__(SPEC, scenes, supply)
        self.options, self._until = options, UNBOUNDED

    def step(self, actions: np.ndarray, until: int = UNBOUNDED) -> Rows:
        """A scene also stops at the second `until`, and may then have no rows."""
        self._until = until
        return super().step(actions)

    def start_scene(self, scenario: Problem) -> Scene:
        return start_scene(scenario, self.options)

    def advance(self, scenes: Any, running: np.ndarray, choices: np.ndarray, table: Table) -> tuple[int, int]:
        return advance(scenes, running, choices, table, self._until)

    def metrics(self, scene: int) -> dict[str, float]:
        plan = self.scenes[scene].plan
        if not is_feasible(self.scenes[scene]):
            logger.warning("%s", fault(self.scenarios[scene].name, _why_infeasible(self.scenes[scene])))
            return {"score": 0.0, "feasible": 0.0}
        objective, costs = float(operation_costs(plan).sum()), plan.trains["cost"]
        least = plan.operations["least_cost"][plan.trains["origin"]]
        return {
            "score": float(1 / (1 + objective / (REWARD_UNIT * plan.ledger[0]["unit"] * len(costs)))),
            "feasible": 1.0,
            "objective": objective,
            "unavoidable": float(least.sum()),
            "avoidable": objective - float(least.sum()),
            "late": float(np.mean(costs > 0)),
            "worst_train": float(costs.max()),
        }

    def save_actions(self, scene: int, stem: Path) -> None:
        if is_feasible(self.scenes[scene]):
            write_solution(self.scenarios[scene], self.scenes[scene].plan, stem)
        else:
            logger.warning("%s", fault(self.scenarios[scene].name, "no solution is written"))


def _why_infeasible(scene: Scene) -> str:
    if not scene.control[0]["has_plan"]:
        return "no feasible plan was found: in none that was tried can all trains reach their exits"
    operations = scene.plan.operations
    number = int(np.argmax((operations["time"] >> TICK_BITS) - operations["latest"]))
    train = int(operations["train"][number])
    place = f"train {train}, operation {number - scene.plan.trains['origin'][train] - 1}"
    return f"no feasible plan was found: in the best, {place} starts after its start_ub"
