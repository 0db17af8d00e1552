"""The rail domain's batched simulator."""

from abc import abstractmethod
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

import numpy as np
from pydantic import Field, model_validator

from wayside_envs.batch import SceneBatch, Table
from wayside_envs.contract import Rows, Settings, Spec, Supply
from wayside_envs.rail.files.timetables import write_times
from wayside_envs.rail.files.writing import write_played
from wayside_envs.rail.network import DO_NOTHING
from wayside_envs.rail.observation import FEATURES, SUMMARY
from wayside_envs.rail.resuming import take_over
from wayside_envs.rail.reward import metrics
from wayside_envs.rail.routing import survey, tables_round_targets
from wayside_envs.rail.scenario import MAX_STEPS, Scenario
from wayside_envs.rail.scene import ACTIONS, CALL, CONTROL, DRAFT, JOURNEY, NONE, VISIT, Scene
from wayside_envs.rail.shaping import REWARD_PARTS
from wayside_envs.rail.state import Railway, Tables
from wayside_envs.rail.stepping import FORECAST_AGE, advance, read_signals

SPEC = Spec(len(FEATURES), len(SUMMARY), ACTIONS, groups=("train",), features=FEATURES, reward_parts=REWARD_PARTS)
SHARED_DRAFT = 4096
DETOUR_MARGIN = 256
"""Cells by which a route can grow beyond the longest in the timetable."""

AnyScene = TypeVar("AnyScene", bound=Any)


class Options(Settings):
    rewards: Literal["ecml2026", "default"] = "ecml2026"
    """Which of Flatland's sets of penalties makes the score."""
    blame: float = Field(default=1.0, ge=0, le=100)
    """The share of what other trains lose by waiting for it that a train pays. It affects learning, not the score."""
    service: Literal["scored", "full"] = "scored"
    """Under `full`, no policy may leave out a stop or cancel a train, even where the score would gain."""
    control: Literal["interlocking", "flatland"] = "interlocking"
    """Whether trains choose among safe routes, or take Flatland's own five actions and can deadlock."""
    ask: Literal["choices", "always"] = "choices"
    """Under `control: flatland`: whether a train is asked only at junctions, stops and its origin, or in every step."""
    observation: Literal["routes", "tree"] = "routes"
    """Under `control: flatland`: ours, or Flatland's tree observation."""
    tree_depth: int = Field(default=2, ge=1, le=4)
    """The tree observation's `max_depth`."""
    prediction_depth: int = Field(default=0, ge=0, le=500)
    """The `max_depth` of the tree's shortest-path predictor, or 0 for none. That of flatland-rl 4.3.0 has no effect."""

    @model_validator(mode="after")
    def _has_no_idle_setting(self) -> Self:
        for names, switch, needed in (
            (("service",), "control", "interlocking"),
            (("ask", "observation"), "control", "flatland"),
            (("tree_depth", "prediction_depth"), "observation", "tree"),
        ):
            for name in names:
                if getattr(self, name) != Options.model_fields[name].default and getattr(self, switch) != needed:
                    raise ValueError(f"{name}: {getattr(self, name)} needs {switch}: {needed}")
        return self


def start_scene(scenario: Scenario, options: Options, record: bool, drafts: np.ndarray) -> Scene:
    """Scenes share `drafts` as scratch space where it is long enough, so that it stays in the processor's cache."""
    tables = tables_round_targets(scenario) if options.service == "full" else Tables.of(scenario)
    railway, count = Railway.start(scenario, options.rewards, tables), scenario.agent_count
    railway.episode["full_service"] = options.service == "full"
    costs_to, onward = tables.costs, np.zeros(len(scenario.platforms), np.int64)
    journeys, calls = np.zeros(count, JOURNEY), np.zeros(len(scenario.stops), CALL)
    berth_size = survey(railway, costs_to, onward, journeys, calls) + DETOUR_MARGIN
    berth_count = min(count, scenario.network.resource_count)
    scene = Scene(
        railway=railway,
        control=np.array([(berth_count, -FORECAST_AGE, False, False)], CONTROL),
        journeys=journeys,
        calls=calls,
        costs_to=costs_to,
        onward=onward,
        visits=np.empty(berth_count * berth_size, VISIT),
        berths=np.arange(berth_count - 1, -1, -1, dtype=np.int32) * np.int32(berth_size),
        first_visit=np.full(scenario.network.resource_count, NONE, np.int32),
        draft=drafts[:berth_size] if berth_size <= len(drafts) else np.empty(berth_size, DRAFT),
        pending=np.empty(count, np.int32),
        summary=np.zeros(len(SUMMARY), np.float32),
        log=np.zeros((scenario.max_steps * record, count), np.int8),
    )
    if scenario.standings:
        journeys["last_row"] = scenario.step
        take_over(scene, scenario)
    return scene


class RailBatch(SceneBatch[AnyScene]):
    """What the simulators of both kinds of control share. Their scenes have a `railway` and a `log`."""

    def __init__(self, spec: Spec, scenes: int, supply: Supply, options: Options, record: bool) -> None:
        super().__init__(spec, scenes, supply)
        self.options, self._record = options, record
        self._most_steps = MAX_STEPS

    def step(self, actions: np.ndarray, most_steps: int = MAX_STEPS) -> Rows:
        """With `most_steps`, a scene also stops after that many steps, and may then have no rows."""
        self._most_steps = most_steps
        return super().step(actions)

    def metrics(self, scene: int) -> dict[str, float]:
        return metrics(self.scenes[scene].railway)

    @abstractmethod
    def next_actions(self, scene: int) -> np.ndarray:
        """Flatland's action for each train in the coming step, once the choices have been made."""

    def actions(self, scene: int) -> np.ndarray:
        """Flatland's actions so far, a row a step and a column a train. Needs `record=True`."""
        return self.scenes[scene].log[: self.scenes[scene].railway.episode[0]["step"]]

    def save_actions(self, scene: int, stem: Path) -> None:
        """The scenario goes beside the actions, since they hold only under its own malfunctions."""
        write_played(self.scenarios[scene], stem.with_name(f"{stem.name}.pkl"))
        np.save(stem.with_name(f"{stem.name}.npy"), self.actions(scene))
        write_times(self.scenarios[scene], self.scenes[scene].railway, stem.with_name(f"{stem.name}.times.csv"))


class RailSimulator(RailBatch[Scene]):
    """Under the interlocking."""

    def __init__(self, scenes: int, supply: Supply, options: Options, record: bool = False) -> None:
        super().__init__(SPEC, scenes, supply, options, record)
        self._drafts = np.empty(SHARED_DRAFT, DRAFT)

    def start_scene(self, scenario: Scenario) -> Scene:
        return start_scene(scenario, self.options, self._record, self._drafts)

    def advance(self, scenes: Any, running: np.ndarray, choices: np.ndarray, table: Table) -> tuple[int, int]:
        return advance(scenes, running, choices, table, self.options.blame, self._most_steps)

    def next_actions(self, scene: int) -> np.ndarray:
        actions = np.full(len(self.scenes[scene].journeys), DO_NOTHING, np.int8)
        read_signals(self.scenes[scene], actions)
        return actions
