"""The planner as a baseline: it rewrites the plans in the interlocking, and tells every train to keep to its own."""

import numpy as np

from wayside_envs.contract import CHOOSING, Policy, Rows, Simulator
from wayside_envs.errors import InputError
from wayside_envs.rail.planner.plan import catch_up, plan_for, publish
from wayside_envs.rail.planner.repair import repair
from wayside_envs.rail.planner.tuning import Tuning
from wayside_envs.rail.planner.workspace import Workspace
from wayside_envs.rail.scene import Scene
from wayside_envs.rail.simulator import RailSimulator

MOST_SAVED = 50
"""Effort that is not spent can be saved up for this many steps."""
DEFAULTS = Tuning()


def planner(simulator: Simulator, seed: int, tuning: Tuning = DEFAULTS) -> Policy:
    """Search for the routes, platforms and order of trains with the least penalty, and replan after breakdowns."""
    for name, value in tuning._asdict().items():
        least = 1 if name == "group" else 0
        if not value >= least:
            raise InputError(f"the planner's {name} is {value}; it must be at least {least}")
    if not isinstance(simulator, RailSimulator):
        raise InputError("rail/planner plans in the interlocking, so it cannot play under control: flatland")
    scenes = simulator.scenes
    dispatchers: dict[int, Dispatcher] = {}

    def act(rows: Rows) -> np.ndarray:
        for number in np.unique(rows.scene[rows.status == CHOOSING]).tolist():
            if number not in dispatchers or dispatchers[number].scene is not scenes[number]:
                dispatchers[number] = Dispatcher(scenes[number], seed, tuning)
            dispatchers[number].revise()
        return rows.mask.argmax(axis=1)  # `keep`, unless full service forbids it; the scene ignores either

    return act


class Dispatcher:
    """Plans one episode. Nothing else may change the scene's routes from then on."""

    def __init__(self, scene: Scene, seed: int, tuning: Tuning) -> None:
        self.scene, self._plan = scene, plan_for(scene)
        self._workspace = Workspace.beside(self._plan, tuning, seed)
        self._budget, self._step = MOST_SAVED * tuning.effort, 0

    def revise(self) -> None:
        step, effort = int(self.scene.railway.episode[0]["step"]), self._workspace.tuning.effort
        budget = min(self._budget + (step - self._step) * effort, MOST_SAVED * effort)
        catch_up(self._plan, self.scene)
        self._budget, self._step = repair(self._plan, self._workspace, budget), step
        publish(self._plan, self.scene)
