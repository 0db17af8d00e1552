"""The rail domain's batched simulator."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field

from wayside_envs.contract import Episode, Rows, Settings, Simulator, Spec, Supply
from wayside_envs.rail.observation import FEATURES, SUMMARY
from wayside_envs.rail.reward import metrics
from wayside_envs.rail.routing import survey
from wayside_envs.rail.scenario import MAX_STEPS, Scenario
from wayside_envs.rail.scene import ACTIONS, CALL, CONTROL, DRAFT, JOURNEY, NONE, VISIT, Scene
from wayside_envs.rail.state import Railway
from wayside_envs.rail.stepping import FORECAST_AGE, Table, advance, list_choices, replace_scene, scene_list

SPEC = Spec(len(FEATURES), len(SUMMARY), ACTIONS, groups=("train",))
SHARED_DRAFT = 4096
DETOUR_ROOM = 256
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
    berth_size = survey(railway, costs_to, onward, journeys, calls) + DETOUR_ROOM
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


class RailSimulator(Simulator):
    def __init__(self, scenes: int, supply: Supply, options: Options, record: bool = False) -> None:
        self.scenes: dict[int, Scene] = {}
        """The latest state of each scene, which the compiled code updates in place."""
        self._scenarios: dict[int, Scenario] = {}
        self._supply, self.options, self._record = supply, options, record
        self._running = np.zeros(scenes, np.bool_)
        self._compiled: Any = None
        self._table = Table(*Rows.blank(0, SPEC)[:-1])
        self._drafts = np.empty(SHARED_DRAFT, DRAFT)
        self._sizes = np.zeros(scenes, np.int64)
        self._row_count = 0
        self._has_room = True

    def reset(self) -> Rows:
        self._running[:] = False
        self._row_count, self._has_room = 0, True
        return self.step(np.zeros(0, np.int64))

    def step(self, actions: np.ndarray, most_steps: int = MAX_STEPS) -> Rows:
        """With `most_steps`, a scene also stops after that many steps, and may then have no rows."""
        choices = self._choices(np.asarray(actions))
        if self._has_room or not self._running.any():
            self._start_scenarios()
        if self._compiled is None:
            return Rows.blank(0, SPEC)
        was_running = self._running.copy()
        self._row_count, train_steps = advance(
            self._compiled, self._running, choices, self._table, self.options.blame, most_steps
        )
        self.agent_steps += train_steps
        ended = (was_running != self._running).nonzero()[0].tolist()
        episodes = [Episode(n, self._scenarios[n], metrics(self.scenes[n].railway)) for n in ended]
        self._has_room = bool(ended)
        return Rows._make([*(column[: self._row_count].copy() for column in self._table), episodes])

    def actions(self, scene: int) -> np.ndarray:
        """Flatland's actions so far, a row a step and a column a train. Needs `record=True`."""
        return self.scenes[scene].log[: self.scenes[scene].railway.episode[0]["step"]]

    def save_actions(self, scene: int, stem: Path) -> None:
        np.save(stem.with_name(f"{stem.name}.npy"), self.actions(scene))

    def _choices(self, actions: np.ndarray) -> np.ndarray:
        table, count = self._table, self._row_count
        if actions.shape != (count,) or (count and actions.dtype.kind not in "iu"):
            raise ValueError(f"expected {count} whole numbers as actions, not {actions.dtype} of shape {actions.shape}")
        choices, bad = list_choices(table.scene, table.agent, table.status, table.mask, actions.astype(np.int64))
        if bad != NONE:
            place = f"scene {table.scene[bad]}, train {table.agent[bad]}"
            raise ValueError(f"{place}: action {actions[bad]} is not allowed now")
        return choices

    def _start_scenarios(self) -> None:
        for number in np.flatnonzero(~self._running).tolist():
            if (scenario := self._supply(number)) is None:
                continue
            self._scenarios[number] = scenario
            self.scenes[number] = scene = start_scene(scenario, self.options.rewards, self._record, self._drafts)
            if self._compiled is None:
                self._compiled = scene_list(scene, len(self._running))
            replace_scene(self._compiled, number, scene)
            self._running[number], self._sizes[number] = True, scenario.agent_count
        trains = int(self._sizes[self._running].sum())
        if trains > len(self._table.scene):
            self._table = Table(*Rows.blank(2 * trains, SPEC)[:-1])
