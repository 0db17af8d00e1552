"""The cargo domain's batched simulator."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from wayside_envs.batch import SceneBatch, Table
from wayside_envs.cargo import scene as state
from wayside_envs.cargo.files.plans import write_plan
from wayside_envs.cargo.metrics import metrics
from wayside_envs.cargo.observation import COMMON, COMMON_1, OF_ACTION, OF_ACTION_1, SUMMARY
from wayside_envs.cargo.offers import SPARE_TRIPS
from wayside_envs.cargo.records import MAX_STEPS, WeightSettings
from wayside_envs.cargo.reward import PARTS
from wayside_envs.cargo.rivals import OF_RIVAL, RIVALS
from wayside_envs.cargo.scenario import LEG, NONE, Plan, Scenario
from wayside_envs.cargo.scene import ACTIONS, Scene
from wayside_envs.cargo.stepping import advance
from wayside_envs.cargo.tables import layout_of, tariff_of
from wayside_envs.cargo.weights import reweighted
from wayside_envs.contract import CHOOSING, Rows, Settings, Spec, Supply

SPEC = Spec(
    observation_size=len(COMMON) + len(ACTIONS) * len(OF_ACTION),
    summary_size=len(SUMMARY),
    actions=ACTIONS,
    groups=("shipment",),
    action_features=len(OF_ACTION),
    features=COMMON,
    action_feature_names=OF_ACTION,
    entities=RIVALS,
    entity_features=OF_RIVAL,
    reward_parts=PARTS,
)
VERSION_1_SPEC = replace(
    SPEC,
    observation_size=len(COMMON_1) + len(ACTIONS) * len(OF_ACTION_1),
    action_features=len(OF_ACTION_1),
    features=COMMON_1,
    action_feature_names=OF_ACTION_1,
    entities=0,
    entity_features=(),
)
RECORDED_LEGS, BLAMED_LEGS, WISHES = 256, 8, 16
"""Room in the logs, for each shipment on average. Blame does without what does not fit."""
_ALL_STEPS = MAX_STEPS + 1


class Options(Settings):
    weights: WeightSettings | None = None
    """Replaces the weights of every scenario. Only their ratios count."""
    blame: float = Field(default=1.0, ge=0, le=100)
    """The share of what its bookings cost others that a shipment pays. It affects learning, not the score."""
    market: bool = True
    """Whether to price scarce space from the announced orders. Without, it is faster and those features are empty."""

    def applied(self, scenario: Scenario) -> Scenario:
        return reweighted(scenario, self.weights.as_weights()) if self.weights else scenario


def start_scene(scenario: Scenario, options: Options, record: bool) -> Scene:
    """The first call of `advance` fills in the shipments."""
    network, count, steps = scenario.network, scenario.agent_count, scenario.network.steps
    (pairs, cargo), blame = _targets(scenario), options.blame
    layout, tariff = layout_of(network), tariff_of(network, scenario.weights, pairs, scenario.penalties.diverted)
    hours, weights, penalties = network.step_hours, scenario.weights, scenario.penalties
    rules = (
        *(weights.time * hours, weights.cost, weights.carbon, *(weight / (sum(weights) or 1) for weight in weights)),
        *(penalties.late * hours, penalties.undelivered, penalties.diverted, penalties.overflow * hours),
        *(scenario.surge, blame, tariff.unit, tariff.pace, layout.tonnes),
        *(steps, network.shift, scenario.radius or len(network.terminals), scenario.now, scenario.notice),
        *(layout.all_limited, record, layout.is_sparse, options.market),
    )
    control = np.zeros(1, state.CONTROL)
    control["step"] = -1
    legs = min(steps, RECORDED_LEGS) if record else BLAMED_LEGS * (blame > 0)
    quotes = np.zeros(len(layout.spaces), state.QUOTE)
    quotes["discount"], quotes["keenest"], quotes["marginal"] = 1, NONE, NONE
    return Scene(
        rules=np.array([rules], state.RULES),
        control=control,
        shipments=scenario.shipments,
        threats=scenario.disruptions,
        happened=np.zeros(len(scenario.disruptions), np.bool_),
        delays=np.zeros_like(scenario.delays()),
        bookings=scenario.bookings,
        cargo=cargo,
        trips=np.empty(count + SPARE_TRIPS, state.TRIP),
        pending=np.empty(count, np.int32),
        ticks=np.zeros(steps + 1, state.TICK),
        yards=_copy(tariff.yards),
        stock=np.zeros((len(network.terminals), steps)),
        spaces=_copy(layout.spaces),
        links=_copy(layout.links),
        runs=tariff.runs,
        next_space=layout.next_space,
        hops=layout.hops,
        routes=tariff.routes,
        connections=np.zeros(state.CONNECTIONS * layout.is_sparse, state.ROUTE),
        labels=np.empty(state.LABELS * layout.is_sparse, state.LABEL),
        queue=np.empty(state.LABELS * layout.is_sparse, np.int32),
        settled=np.empty(len(network.terminals), np.int32),
        orders=np.empty(2 * count * options.market, state.ORDER),
        options=np.empty((2 * count * options.market, state.OPTIONS), state.OPTION),
        quotes=quotes,
        quoted=np.empty(len(quotes), np.uint32),
        ideals=tariff.ideals,
        trail=np.empty(count * legs, state.TRAIL),
        wishes=np.empty(count * WISHES * (blame > 0), state.TRIP),
    )


def _targets(scenario: Scenario) -> tuple[tuple[tuple[int, int], ...], np.ndarray]:
    """The pairs of destination and alternative, and the shipments' state with the target of each."""
    shipments, terminals = scenario.shipments, len(scenario.network.terminals)
    cargo, flexible = np.zeros(len(shipments), state.CARGO), np.flatnonzero(shipments["alternative"] != NONE)
    cargo["target"] = shipments["destination"]
    if not len(flexible):
        return (), cargo
    codes = shipments["destination"][flexible] * terminals + shipments["alternative"][flexible]
    codes, inverse = np.unique(codes, return_inverse=True)
    cargo["target"][flexible] = terminals + inverse
    return tuple(divmod(code, terminals) for code in codes.tolist()), cargo


def _copy(records: np.ndarray) -> np.ndarray:
    """NumPy 1 would copy them field by field."""
    return np.frombuffer(bytearray(records.view(np.uint8)), records.dtype)


class CargoSimulator(SceneBatch[Scene]):
    def __init__(self, scenes: int, supply: Supply, options: Options, record: bool = False) -> None:
        super().__init__(SPEC, scenes, lambda scene: (drawn := supply(scene)) and options.applied(drawn))
        self.options, self._record = options, record
        self._most_steps = _ALL_STEPS

    def step(self, actions: np.ndarray, most_steps: int = _ALL_STEPS) -> Rows:
        """With `most_steps`, a scene also stops after that many steps, and may then have no rows."""
        self._most_steps = most_steps
        return super().step(actions)

    def start_scene(self, scenario: Scenario) -> Scene:
        return start_scene(scenario, self.options, self._record)

    def advance(self, scenes: Any, running: np.ndarray, choices: np.ndarray, table: Table) -> tuple[int, int]:
        return advance(scenes, running, choices, table, self._most_steps)

    def metrics(self, scene: int) -> dict[str, float]:
        return metrics(self.scenarios[scene], self.scenes[scene])

    def mask_of(self, scene: int, shipment: int) -> np.ndarray | None:
        """The allowed actions of a shipment that is choosing in the last rows, or None."""
        table = Table._make(None if column is None else column[: self._row_count] for column in self._table)
        rows = np.flatnonzero((table.scene == scene) & (table.agent == shipment) & (table.status == CHOOSING))
        return table.mask[rows[0]].copy() if len(rows) else None

    def reward_vectors(self, scene: int) -> np.ndarray:
        """Each shipment's time, cost and carbon so far, unweighted and negative."""
        cargo, now = self.scenes[scene].cargo, self.scenes[scene].control["step"][0]
        steps = np.where(cargo["state"] >= state.DELIVERED, cargo["due"], now) - cargo["release"]
        hours = np.maximum(steps, 0) * self.scenarios[scene].network.step_hours
        return -cargo["size"][:, None] * np.column_stack([hours, cargo["cost"], cargo["carbon"]])

    def save_actions(self, scene: int, stem: Path) -> None:
        write_plan(self.scenarios[scene], self.plan(scene), stem)

    def plan(self, scene: int) -> Plan:
        """Needs `record=True`. While the episode runs, each shipment's next booked leg is in it too."""
        arrays = self.scenes[scene]
        logged = arrays.control["logged"][0]
        if not self._record or logged > len(arrays.trail):
            raise ValueError(f"a plan needs record=True, and holds {RECORDED_LEGS} legs a shipment on average")
        trips = arrays.trips[: len(arrays.cargo)]
        booked = np.flatnonzero((arrays.cargo["state"] == state.UNDER_WAY) & (trips["count"] > 0))
        first_legs = (trips[name][booked, 0] for name in ("services", "steps", "arrivals"))
        columns = booked, *first_legs, arrays.cargo["wait"][booked]
        legs = np.empty(logged + len(booked), LEG)
        for name, column in zip(LEG.names or (), columns, strict=True):
            legs[name] = np.concatenate([arrays.trail[name][:logged], column])
        legs = legs[np.argsort(legs["shipment"], kind="stable")]
        return Plan(
            legs, arrays.cargo["size"].copy(), arrays.threats[arrays.happened], arrays.ticks["pressure"][:-1].copy()
        )
