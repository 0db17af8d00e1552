"""The rail domain's batched simulator."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field

from wayside_envs.batch import SceneBatch, Table
from wayside_envs.contract import Rows, Settings, Spec, Supply
from wayside_envs.rail.files.writing import write_played
from wayside_envs.rail.observation import FEATURES, SUMMARY
from wayside_envs.rail.reward import metrics
from wayside_envs.rail.routing import survey
from wayside_envs.rail.scenario import MAX_STEPS, Scenario
from wayside_envs.rail.scene import ACTIONS, CALL, CONTROL, DRAFT, JOURNEY, NONE, VISIT, Scene
from wayside_envs.rail.shaping import REWARD_PARTS
from wayside_envs.rail.state import Railway
from wayside_envs.rail.stepping import FORECAST_AGE, advance

SPEC = Spec(len(FEATURES), len(SUMMARY), ACTIONS, groups=("train",), features=FEATURES, reward_parts=REWARD_PARTS)
SHARED_DRAFT = 4096
DETOUR_MARGIN = 256
"""Cells by which a route can grow beyond the longest in the timetable."""


class Options(Settings):
    rewards: Literal["ecml2026", "default"] = "ecml2026"
    """Which of Flatland's sets of penalties makes the score."""
    blame: float = Field(default=1.0, ge=0, le=100)
    """The share of what other trains lose by waiting for it that a train pays. It affects learning, not the score."""


def start_scene(scenario: Scenario, rewards: str, record: bool, drafts: np.ndarray) -> Scene:
    """Scenes share `drafts` as scratch space where it is long enough, so that it stays in the processor's cache."""
    railway, count = Railway.start(scenario, rewards), scenario.agent_count
    costs_to, onward = scenario.network.distances.costs, np.zeros(len(scenario.platforms), np.int64)
    journeys, calls = np.zeros(count, JOURNEY), np.zeros(len(scenario.stops), CALL)
    berth_size = survey(railway, costs_to, onward, journeys, calls) + DETOUR_MARGIN
    berth_count = min(count, scenario.network.resource_count)
    return Scene(
        railway=railway,
        control=np.array([(berth_count, -FORECAST_AGE, False)], CONTROL),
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


class RailSimulator(SceneBatch[Scene]):
    def __init__(self, scenes: int, supply: Supply, options: Options, record: bool = False) -> None:
        super().__init__(SPEC, scenes, supply)
        self.options, self._record = options, record
        self._drafts = np.empty(SHARED_DRAFT, DRAFT)
        self._most_steps = MAX_STEPS

    def step(self, actions: np.ndarray, most_steps: int = MAX_STEPS) -> Rows:
        """With `most_steps`, a scene also stops after that many steps, and may then have no rows."""
        self._most_steps = most_steps
        return super().step(actions)

    def start_scene(self, scenario: Scenario) -> Scene:
        return start_scene(scenario, self.options.rewards, self._record, self._drafts)

    def advance(self, scenes: Any, running: np.ndarray, choices: np.ndarray, table: Table) -> tuple[int, int]:
        return advance(scenes, running, choices, table, self.options.blame, self._most_steps)

    def metrics(self, scene: int) -> dict[str, float]:
        return metrics(self.scenes[scene].railway)

    def actions(self, scene: int) -> np.ndarray:
        """Flatland's actions so far, a row a step and a column a train. Needs `record=True`."""
        return self.scenes[scene].log[: self.scenes[scene].railway.episode[0]["step"]]

    def save_actions(self, scene: int, stem: Path) -> None:
        """The scenario goes beside the actions, since they hold only under its own malfunctions."""
        write_played(self.scenarios[scene], stem.with_name(f"{stem.name}.pkl"))
        np.save(stem.with_name(f"{stem.name}.npy"), self.actions(scene))
