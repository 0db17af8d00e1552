"""The signals domain's batched simulator, and what it shares with other engines."""

from typing import Any, Literal

import numpy as np
from pydantic import Field

from wayside_envs.batch import Scene as AnyScene
from wayside_envs.batch import SceneBatch, Table
from wayside_envs.contract import Rows, Settings, Supply
from wayside_envs.signals.control import Control, planned_phases
from wayside_envs.signals.neighbours import share_rewards
from wayside_envs.signals.observation import SPEC
from wayside_envs.signals.rows import Losses, metrics
from wayside_envs.signals.scenario import STEP
from wayside_envs.signals.state import Scene, start_scene
from wayside_envs.signals.stepping import advance


class Options(Settings):
    upstream_share: float = Field(default=0.0, ge=0, le=1)
    """The share of a vehicle's delay that the signal before also pays. It affects learning, not the score."""
    neighbour_share: float = Field(default=0.0, ge=0, le=0.5)
    """The share of its reward that a signal takes from the nearest one within 60 m. It too affects only learning."""
    engine: Literal["fast", "sumo"] = "fast"
    """What plays a `.sumocfg` in training."""
    referee: Literal["fast", "sumo"] = "sumo"
    """What plays it in validation and evaluation."""
    variety: float = Field(default=0.0, ge=0, le=3)
    """How far training in the fast engine varies a `.sumocfg`'s demand and drivers from episode to episode."""


class SignalBatch(SceneBatch[AnyScene]):
    """The base of every engine. Its scenes have a field `control`."""

    def __init__(self, scenes: int, supply: Supply, options: Options) -> None:
        super().__init__(SPEC, scenes, supply)
        self.options = options
        self.follows_plans = False
        """Whether, in this step, the lights run by the fixed-time plans to the second."""
        self._planned: np.ndarray | None = None

    def control(self, scene: int) -> Control:
        return self.scenes[scene].control  # type: ignore[attr-defined]

    def plan_actions(self, rows: Rows) -> np.ndarray:
        """The phases in which the fixed-time plans end the next step.

        If that step is given just these actions, the lights change when the plans say, and not at its start.
        """
        actions = np.zeros(len(rows.scene), np.int64)
        for scene in np.unique(rows.scene).tolist():
            network, end = self.scenarios[scene].network, int(self.control(scene).clock["now"][0]) + STEP - 1
            phases, own = planned_phases(network.stages, network.plans, end), rows.scene == scene
            is_allowed = rows.mask[own, phases[rows.agent[own]]]
            actions[own] = np.where(is_allowed, phases[rows.agent[own]], rows.mask[own].argmax(axis=1))
        self._planned = actions.copy()
        return actions

    def step(self, actions: np.ndarray) -> Rows:
        self.follows_plans = self._planned is not None and np.array_equal(actions, self._planned)
        rows = super().step(actions)
        self._planned = None
        if self.options.neighbour_share:
            share_rewards(rows, self.scenarios, self.options.neighbour_share)
        return rows


class QueueSimulator(SignalBatch[Scene]):
    def start_scene(self, scenario: Any) -> Scene:
        return start_scene(scenario)

    def advance(self, scenes: Any, running: np.ndarray, choices: np.ndarray, table: Table) -> tuple[int, int]:
        return advance(scenes, running, choices, table, self.follows_plans, self.options.upstream_share)

    def metrics(self, scene: int) -> dict[str, float]:
        traffic, scenario = self.scenes[scene].traffic, self.scenarios[scene]
        counters = traffic.counters[0]
        losses = Losses(*counters[["due", "arrived", "waiting", "entering", "standing", "slowing"]].tolist())
        results = metrics(self.control(scene), scenario, losses)
        if scenario.graded:
            drivers = traffic.drivers[: counters["due"]]
            rescues = drivers["lost"][drivers["emergency"]]
            results["red_runs"] = float(counters["red_runs"])
            results["emergency_delay"] = float(rescues.mean()) if len(rescues) else 0.0
        return results
