"""The batched simulator of `control: flatland`."""

from typing import Any

import numpy as np

from wayside_envs.batch import Table
from wayside_envs.contract import CHOOSING, Rows, Spec, Supply
from wayside_envs.rail.direct import observation
from wayside_envs.rail.direct.scene import ACTIONS, CONTROL, JOURNEY, WAYPOINT, Scene
from wayside_envs.rail.direct.shaping import REWARD_PARTS
from wayside_envs.rail.direct.stepping import SUMMARY, advance
from wayside_envs.rail.direct.traffic import no_traffic
from wayside_envs.rail.direct.tree import NODE_FEATURES, TreeObserver, node_names
from wayside_envs.rail.network import DO_NOTHING, NOWHERE
from wayside_envs.rail.observation import BRIEF
from wayside_envs.rail.resuming import next_stops
from wayside_envs.rail.routing import survey
from wayside_envs.rail.scenario import Scenario
from wayside_envs.rail.scene import CALL, NONE
from wayside_envs.rail.scene import JOURNEY as SURVEYED
from wayside_envs.rail.simulator import Options, RailBatch
from wayside_envs.rail.state import NOBODY, Railway

ROUTES_SPEC = Spec(
    observation.SIZE,
    len(SUMMARY),
    ACTIONS,
    groups=("train",),
    action_features=observation.WAY_SIZE,
    features=observation.FEATURES,
    action_feature_names=observation.WAY_FEATURES,
    entities=observation.ENTITIES,
    entity_features=observation.ENTITY_FEATURES,
    reward_parts=REWARD_PARTS,
)
TREE_HALVES = np.array([BRIEF] * 7 + [1 / 3, 1 / 3, BRIEF, 1 / 3, 1 / 3])
"""For each of a node's features, the value that is squashed to a half."""
NOT_YET = NOWHERE - 1


def direct_spec(options: Options) -> Spec:
    if options.observation == "routes":
        return ROUTES_SPEC
    names = tuple(f"{node}.{feature}" for node in node_names(options.tree_depth) for feature in NODE_FEATURES)
    return Spec(len(names), len(SUMMARY), ACTIONS, groups=("train",), features=names, reward_parts=REWARD_PARTS)


def start_scene(scenario: Scenario, rewards: str, record: bool) -> Scene:
    railway, count, network = Railway.start(scenario, rewards), scenario.agent_count, scenario.network
    costs_to, onward = network.distances.costs, np.zeros(len(scenario.platforms), np.int64)
    journeys, calls = np.zeros(count, JOURNEY), np.zeros(len(scenario.stops), CALL)
    survey(railway, costs_to, onward, np.zeros(count, SURVEYED), calls)
    journeys["node"], journeys["stop"], journeys["beyond"] = NOT_YET, 1, railway.trains["start"]
    journeys["goal"] = journeys["calling"] = journeys["waits_for"] = NONE
    if scenario.standings:
        journeys["stop"], journeys["last_row"] = next_stops(scenario), scenario.step
    return Scene(
        railway=railway,
        journeys=journeys,
        running_times=calls["running_time"].copy(),
        costs_to=costs_to,
        onward=onward,
        is_junction=np.bincount(network.nodes["resource"]) > 2,
        route=np.zeros(1 + observation.SIGHT, WAYPOINT),
        place_on_route=np.full(network.resource_count, NONE, np.int16),
        first_entrant=np.full(network.resource_count, NOBODY, np.int16),
        pending=np.empty(count, np.int32),
        traffic=no_traffic(network),
        marked=np.empty(len(network.nodes), np.int32),
        control=np.array([(0, 0, bool(scenario.standings))], CONTROL),
        log=np.zeros((scenario.max_steps * record, count), np.int8),
    )


class DirectSimulator(RailBatch[Scene]):
    def __init__(self, scenes: int, supply: Supply, options: Options, record: bool = False) -> None:
        super().__init__(direct_spec(options), scenes, supply, options, record)
        self._observers: dict[int, tuple[Scene, TreeObserver]] = {}

    def start_scene(self, scenario: Scenario) -> Scene:
        return start_scene(scenario, self.options.rewards, self._record)

    def advance(self, scenes: Any, running: np.ndarray, choices: np.ndarray, table: Table) -> tuple[int, int]:
        always = self.options.ask == "always"
        rows, steps = advance(scenes, running, choices, table, self.options.blame, always, self._most_steps)
        if self.options.observation == "routes":
            observation.observe(scenes, table, rows)
        else:
            self._observe_trees(table, rows)
        return rows, steps

    def metrics(self, scene: int) -> dict[str, float]:
        return super().metrics(scene) | {"deadlocked": float(self.scenes[scene].journeys["deadlocked"].mean())}

    def next_actions(self, scene: int) -> np.ndarray:
        trains = self.scenes[scene].railway.trains
        return np.where(trains["is_active"], trains["action"], DO_NOTHING).astype(np.int8)

    def routes(self, rows: Rows) -> np.ndarray:
        """What `observation: routes` shows for the latest rows, whichever observation they have."""
        if self.options.observation == "routes":
            return rows.observation
        table = Table(**Rows.blank(len(rows.agent), ROUTES_SPEC).arrays)
        table.scene[:], table.agent[:], table.status[:] = rows.scene, rows.agent, rows.status
        if len(rows.agent):
            observation.observe(self._compiled, table, len(rows.agent))
        return table.observation

    def _observe_trees(self, table: Table, rows: int) -> None:
        """Squashed like all our values, with 2 for infinity and -1 in a node that is not there."""
        table.observation[:rows] = 0
        choosing = np.flatnonzero(table.status[:rows] == CHOOSING)
        if len(choosing):
            by_scene = np.split(choosing, np.flatnonzero(np.diff(table.scene[choosing])) + 1)
            trees = np.concatenate([self._observer(int(table.scene[own[0]]))(table.agent[own]) for own in by_scene])
            squashed = np.where(trees < 0, -1, 2 - 6 * TREE_HALVES / (trees + 3 * TREE_HALVES))
            table.observation[choosing] = squashed.reshape(len(choosing), -1)

    def _observer(self, number: int) -> TreeObserver:
        scene, depths = self.scenes[number], (self.options.tree_depth, self.options.prediction_depth)
        if number not in self._observers or self._observers[number][0] is not scene:
            self._observers[number] = scene, TreeObserver(self.scenarios[number].network, scene.railway, *depths)
        return self._observers[number][1]
