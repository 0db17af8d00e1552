"""The source of generated scenarios, its settings, and the built-in ones."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from wayside_envs.cargo.generators.corridor import corridor
from wayside_envs.cargo.generators.market import Market
from wayside_envs.cargo.generators.networks import random_market
from wayside_envs.cargo.generators.six_nodes import MOST_SHIPMENTS, SixNodes, six_nodes
from wayside_envs.cargo.generators.supply import Chain, supply_chain
from wayside_envs.cargo.records import WeightSettings
from wayside_envs.cargo.scenario import Scenario, Weights
from wayside_envs.cargo.weights import reweighted
from wayside_envs.contract import Settings
from wayside_envs.ranges import Ranged, ends, pick, span

RANDOM_WEIGHTS = [Weights(time / 5, cost / 5, (5 - time - cost) / 5) for time in range(6) for cost in range(6 - time)]
"""A grid, since routes are found once for each network and set of weights."""
FIRST_EPISODES = {"cargo/task_1_time": (2, 3), "cargo/task_2_cost": (2, 3), "cargo/task_3_multimodal": (2, 5)}
"""At seed 0 these have two shipments, from terminal 0 to these, as in the example requests of the original tasks."""
RANDOM_NETWORKS = "random", "liner", "sailings"
RANDOM_ONLY = "terminals", "networks", "network_seed", "radius"


class GeneratorSettings(Settings):
    """Fresh demand and disruptions, on random networks or a built-in one. A range is drawn from for each scenario."""

    network: Literal[
        "random", "liner", "sailings", "corridor", "six-node", "supply-easy", "supply-medium", "supply-hard"
    ] = "random"
    """The first three are random: with shuttles, with services that call on the way, or with ones that run once."""
    shipments: Ranged[Annotated[int, Field(ge=1, le=10_000)]] | None = None
    """By default 500, or 2 to 4 on six nodes. A supply chain has its own number, which this can only cut short."""
    disruptions: Ranged[Annotated[float, Field(ge=0, le=10)]] = 1.0
    """Multiplies how often they come. With 0 there are no cascades or bursts either. Six nodes never have any."""
    weights: WeightSettings | None = None
    """By default the network's own."""
    random_weights: bool = False
    """Draw the weights for each scenario, in fifths that add up to 1."""
    terminals: Ranged[Annotated[int, Field(ge=3, le=200)]] = 12
    """Of a random network. A range is drawn from for each network."""
    networks: int = Field(default=8, ge=1, le=1_000_000)
    """How many random networks the scenarios are spread over."""
    network_seed: int = Field(default=0, ge=0, lt=2**32)
    """Which pool of networks that is. Pools with different seeds share none."""
    radius: int | None = Field(default=None, ge=1, le=200)
    """How many services away shipments see on a random network. By default there is no limit."""

    @model_validator(mode="after")
    def _applies(self) -> Self:
        for name in RANDOM_ONLY:
            if self.network not in RANDOM_NETWORKS and getattr(self, name) != type(self).model_fields[name].default:
                raise ValueError(f"{name} is for random networks, not for {self.network}")
        if self.network == "six-node" and ends(self.shipments or 1)[1] > MOST_SHIPMENTS:
            raise ValueError(f"the six-node network takes at most {MOST_SHIPMENTS} shipments")
        if self.weights and self.random_weights:
            raise ValueError("give weights or random_weights, not both")
        return self


@dataclass(frozen=True)
class GeneratedSource:
    settings: GeneratorSettings
    name: str

    @property
    def max_agents(self) -> int:
        return self._shipments[1]

    @property
    def _shipments(self) -> tuple[int, int]:
        if self.settings.shipments:
            return ends(self.settings.shipments)
        if self.settings.network.startswith("supply-"):
            return ends(supply_chain(self.settings.network.removeprefix("supply-")).most_shipments)
        return (2, MOST_SHIPMENTS) if self.settings.network == "six-node" else ends(500)

    def draw(self, seed: int) -> Scenario:
        settings, rng = self.settings, np.random.default_rng(seed)
        scenario = self._world(rng).draw(self.name, rng, pick(self._shipments, rng), pick(settings.disruptions, rng))
        if seed == 0 and self.name in FIRST_EPISODES:
            scenario = replace(scenario, shipments=scenario.shipments[:2])
            scenario.shipments["origin"], scenario.shipments["destination"] = 0, FIRST_EPISODES[self.name]
        if settings.random_weights:
            return reweighted(scenario, RANDOM_WEIGHTS[rng.integers(len(RANDOM_WEIGHTS))])
        return reweighted(scenario, settings.weights.as_weights()) if settings.weights else scenario

    def _world(self, rng: np.random.Generator) -> Market | SixNodes | Chain:
        settings = self.settings
        if settings.network in RANDOM_NETWORKS:
            number = int(rng.integers(settings.networks))
            size = pick(settings.terminals, np.random.default_rng([settings.network_seed, number]))
            shipments = sum(self._shipments) // 2
            return random_market(settings.network, size, shipments, settings.radius, settings.network_seed, number)
        if settings.network.startswith("supply-"):
            return supply_chain(settings.network.removeprefix("supply-"))
        return corridor() if settings.network == "corridor" else six_nodes()


def generated(settings: Any, name: str | None = None) -> GeneratedSource:
    checked = GeneratorSettings.model_validate(settings)
    parts = [
        checked.network != "random" and checked.network,
        checked.network in RANDOM_NETWORKS and f"{span(checked.terminals)} terminals",
        checked.shipments and f"{span(checked.shipments)} shipments",
        checked.disruptions != 1 and f"disruptions x {span(checked.disruptions)}",
        checked.radius and f"radius {checked.radius}",
        checked.random_weights and "random weights",
    ]
    return GeneratedSource(checked, name or ", ".join(str(part) for part in parts if part))


HELD_OUT = {"network_seed": 1_000_000}
"""The pool of the built-in random networks. No shipped config trains on it."""
BUILT_IN: dict[str, tuple[str, dict[str, Any]]] = {
    "task_1_time": ("2 to 4 shipments on six nodes, for time alone", {"network": "six-node", "weights": {"time": 1}}),
    "task_2_cost": ("2 to 4 shipments on six nodes, for cost alone", {"network": "six-node", "weights": {"cost": 1}}),
    "task_3_multimodal": ("2 to 4 shipments on six nodes, for time, cost and carbon", {"network": "six-node"}),
    "supply-easy": ("a four-tier supply chain with room to spare", {"network": "supply-easy"}),
    "supply-medium": ("the supply chain with bursts of demand and a risky port", {"network": "supply-medium"}),
    "supply-hard": ("the supply chain near its limits, with cascading disruptions", {"network": "supply-hard"}),
    "corridor-500": (
        "500 shipments among 12 Rhine-Alpine cities, with too little cheap capacity",
        {"network": "corridor"},
    ),
    "corridor-500-calm": ("the same corridor without disruptions", {"network": "corridor", "disruptions": 0}),
    "regional": ("1,000 shipments on 30 random terminals", HELD_OUT | {"terminals": 30, "shipments": 1000}),
    "liner": (
        "600 shipments on 16 random terminals, with ships and trains that call on the way",
        HELD_OUT | {"network": "liner", "terminals": 16, "shipments": 600},
    ),
    "sailings": (
        "400 shipments on 10 random terminals, with 82 barges and trains that each run once",
        HELD_OUT | {"network": "sailings", "terminals": 10, "shipments": 400},
    ),
    "continental": (
        "10,000 shipments on 200 random terminals, seeing three services far",
        HELD_OUT | {"terminals": 200, "shipments": 10_000, "networks": 2, "radius": 3},
    ),
}
