"""The signals domain's batched simulator, and what it shares with other engines."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field

from wayside_envs.batch import Scene as AnyScene
from wayside_envs.batch import SceneBatch, Table
from wayside_envs.contract import CHOOSING, Rows, Settings, Supply
from wayside_envs.signals.control import LINEAR_DELAY, NO_PROGRAM, Control
from wayside_envs.signals.lights import changes_of, save_changes
from wayside_envs.signals.neighbours import find_partners
from wayside_envs.signals.observation import SPEC
from wayside_envs.signals.programs import planned_actions
from wayside_envs.signals.rows import Losses, metrics
from wayside_envs.signals.scenario import NONE, Scenario
from wayside_envs.signals.state import Scene, start_scene
from wayside_envs.signals.stepping import advance

REWARD_OPTIONS = ("upstream_share", "neighbour_share", "spillback_share", "linear_delay")


class Options(Settings):
    protocol: Literal["controller", "resco"] = "controller"
    """`resco` has no controller: a choice every 10 s, 3 s of yellow and no other rule. The tasks always have that."""
    interval: Literal[1, 2, 5, 10] = 2
    """Under the controller: the seconds between two readings of the sensors, and so between two choices."""
    sensors: Literal["vehicles", "detectors"] = "vehicles"
    """`detectors` gives only loops at and before the stop lines, and push buttons."""
    begin: float | None = Field(default=None, ge=0)
    """For SUMO's files: the second at which an episode starts, in place of the config's."""
    end: float | None = Field(default=None, gt=0)
    """And the one at which it ends."""
    upstream_share: float = Field(default=0.0, ge=0, le=1)
    """The share of a vehicle's delay that the signal before also pays. It affects learning, not the score."""
    neighbour_share: float = Field(default=0.0, ge=0, le=0.5)
    """The share of its reward that a signal takes from the nearest one within 60 m. It too affects only learning."""
    spillback_share: float = Field(default=0.0, ge=0, le=1)
    """The share of a vehicle's wait that the signal after also pays, where its queue fills the road between the two."""
    linear_delay: float = Field(default=LINEAR_DELAY, ge=1, le=10_000)
    """Beyond this delay for each vehicle, the reward for learning grows only as its logarithm."""
    engine: Literal["fast", "sumo"] = "fast"
    """What plays a `.sumocfg` in training."""
    referee: Literal["fast", "sumo"] = "sumo"
    """What plays it in validation and evaluation."""
    variety: float = Field(default=0.0, ge=0, le=3)
    """How far training in the fast engine varies a `.sumocfg`'s demand and drivers from episode to episode."""


def start_control(scenario: Scenario, options: Options) -> Control:
    control = Control.start(scenario, scenario.has_detectors or options.sensors == "detectors")
    clock = control.clock
    for name in REWARD_OPTIONS:
        clock[name] = getattr(options, name)
    if options.protocol == "controller" and not (scenario.graded or scenario.is_stepped):
        clock["is_stepped"], clock["interval"] = False, options.interval
    if options.neighbour_share:
        control.signals["partner"] = find_partners(scenario.network)
    return control


class SignalBatch(SceneBatch[AnyScene]):
    """The base of every engine. Its scenes have a field `control`."""

    def __init__(self, scenes: int, supply: Supply, options: Options, record: bool = False) -> None:
        super().__init__(SPEC, scenes, supply)
        self.options, self.record = options, record
        self.program = NO_PROGRAM
        """If set before an episode's first step, this runs its lights to the end."""
        self._planned: np.ndarray | None = None

    def control(self, scene: int) -> Control:
        return self.scenes[scene].control  # type: ignore[attr-defined]

    def plan_actions(self, rows: Rows) -> np.ndarray:
        actions = np.zeros(len(rows.scene), np.int64)
        for scene in self.scenes:
            control, own = self.control(scene), slice(*rows.scene.searchsorted((scene, scene + 1)))
            plans = control.clock, control.signals, control.plans, self.scenarios[scene].network.stages
            actions[own] = planned_actions(*plans, rows.agent[own], rows.mask[own])
        self._planned = np.where(rows.status == CHOOSING, actions, NONE)
        return actions

    def step(self, actions: np.ndarray) -> Rows:
        """A program that is overruled at once leaves the lights to the actions. Later it cannot hand them back."""
        planned = self._planned
        if self.program and planned is not None and not np.array_equal(np.where(planned < 0, NONE, actions), planned):
            if any(self.control(scene).clock["program"][0] for scene in self.scenes):
                raise ValueError(
                    "a program runs the lights to the end of the episode, so its actions cannot be changed"
                )
            self.program = NO_PROGRAM
        self._planned = None
        return super().step(actions)


class QueueSimulator(SignalBatch[Scene]):
    def start_scene(self, scenario: Any) -> Scene:
        return start_scene(scenario, start_control(scenario, self.options), self.record)

    def advance(self, scenes: Any, running: np.ndarray, choices: np.ndarray, table: Table) -> tuple[int, int]:
        return advance(scenes, running, choices, table, self.program)

    def save_actions(self, scene: int, stem: Path) -> None:
        scenario = self.scenarios[scene]
        save_changes(changes_of(scenario.network, self.scenes[scene].shown, None, scenario.begin), stem)

    def metrics(self, scene: int) -> dict[str, float]:
        traffic, scenario = self.scenes[scene].traffic, self.scenarios[scene]
        counters = traffic.counters[0]
        drivers = traffic.drivers[: counters["due"]]
        transit = drivers["lost"][drivers["is_transit"]]
        losses = Losses(
            *counters[["due", "arrived", "waiting", "entering", "standing", "slowing"]].tolist(),
            worst_delay=drivers["lost"].max(initial=0),
            transit_delay=transit.sum() / max(len(transit), 1),
            pedestrian_wait=counters["walk_wait"] / max(counters["walked"], 1),
            longest_red=counters["longest_red"],
        )  # type: ignore[misc]
        results = metrics(self.control(scene), scenario, losses)
        if scenario.graded:
            rescues = drivers["lost"][drivers["emergency"]]
            results["red_runs"] = float(counters["red_runs"])
            results["emergency_delay"] = float(rescues.mean()) if len(rescues) else 0.0
        return results
