"""Cargo in the words of the intermodal freight environment: one step routes one cargo."""

import functools
from typing import Any, NotRequired

import numpy as np
from pydantic import Field
from typing_extensions import TypedDict

from wayside_envs.cargo.dispatch import Quote, dispatch, offers
from wayside_envs.cargo.metrics import GRADE, OBJECTIVES
from wayside_envs.cargo.scenario import MODES, NONE, Scenario
from wayside_envs.cargo.scene import ACTIONS, DELIVERED, KEEP, ORDERED, UNDER_WAY
from wayside_envs.cargo.simulator import CargoSimulator
from wayside_envs.contract import CHOOSING, Domain, Rows, Settings, Simulator
from wayside_envs.dialect import Dialect, Message
from wayside_envs.errors import InputError

PASS_MARK = 0.5
MOST_SERVICES = 100
"""A language model is given the services of a network up to this size. Of a larger one it is given the offers."""
MOST_LISTED = 50
"""In an episode with more cargos, an observation lists only those that choose or have just ended."""


class Action(Message):
    task_type: str | None = Field(default=None, max_length=255)
    """If given, it has to be the episode's."""
    cargo_id: int = Field(ge=0, le=10**9)
    """One of `waiting_cargos`."""
    path: list[int] | None = Field(default=None, max_length=100)
    """The nodes from the cargo's position to its destination. It takes the first departures with room."""
    modes: list[str] | None = Field(default=None, max_length=100)
    """One for each edge of the path: truck, rail, ship or air. If left out, the best."""
    offer: int | None = Field(default=None, ge=0, lt=len(ACTIONS))
    """In place of a path: take this offer, and be asked again on the way. 0 keeps the booking, or waits a shift."""


class Service(TypedDict):
    """Cost and carbon are for one tonne. It is one edge of a path, since freight stays aboard at its `calls`."""

    source: int
    target: int
    mode: str
    hours: float
    cost: float
    carbon: float
    calls: NotRequired[list[int]]
    cutoff_hours: NotRequired[float]


class Offer(TypedDict):
    """Cost and carbon are for the whole cargo. A path may end short of the destination, where sight ends."""

    offer: int
    path: list[int]
    modes: list[str]
    departure_hours: float
    arrival_hours: float
    cost: float
    carbon: float


class NextCargo(TypedDict):
    cargo_id: int
    position: int
    destination: int
    alternative: int | None
    tonnes: float
    deadline: float
    offers: list[Offer]


class Turn(TypedDict):
    waiting_cargos: list[int]
    next_cargo: NextCargo | None


class Observation(TypedDict):
    """Times are hours from the start. A cargo appears once it is released, but see MOST_LISTED."""

    task_type: str
    hours: float
    weights: dict[str, float]
    radius: int | None
    current_positions: dict[str, int]
    origins: dict[str, int]
    destinations: dict[str, int]
    deadlines: dict[str, float]
    active_cargos: list[int]
    completed_cargos: list[int]
    remaining_cargos: int
    waiting_cargos: list[int]
    next_cargo: NextCargo | None
    available_nodes: list[int]
    available_edges: list[list[int]]
    services: list[Service]


class CargoDialect(Dialect):
    """A cargo earns its efficiency over the number of cargos: paid when first booked, and corrected at its end."""

    action, observation = Action, Observation
    rules = (
        "You route freight so that the weighted sum of hours, cost and carbon is least and nothing is late. "
        'Reply with JSON only, either a whole path and a mode for each edge, {"cargo_id": NUMBER, "path": [NODE, ...], '
        '"modes": ["MODE", ...]}, or one of the offers, if any are listed: {"cargo_id": NUMBER, "offer": NUMBER}'
    )
    simulator: CargoSimulator

    def __init__(self, domain: Domain, options: Settings, simulator: Simulator) -> None:
        super().__init__(domain, options, simulator)
        self._scenario: Scenario = self.simulator.scenarios[0]
        self._credits: dict[int, float] = {}
        self._unpaid = 0.0

    def see(self, rows: Rows) -> None:
        super().see(rows)
        cargo = self.simulator.scenes[0].cargo
        self._standing: Observation | None = None
        self._waiting = {int(rows.agent[row]): row for row in self.choosing}
        for index in rows.agent[rows.status != CHOOSING].tolist():
            self._credit(index, cargo["total"][index] if cargo["state"][index] == DELIVERED else np.inf)

    def observe(self) -> Observation:
        observation = self._standing = self._standing or self._survey(self._listed())
        return {**observation, **self._turn()}

    def _turn(self) -> Turn:
        upcoming = self._next_cargo(next(iter(self._waiting))) if self._waiting else None
        return Turn(waiting_cargos=[*self._waiting], next_cargo=upcoming)

    def _listed(self) -> np.ndarray:
        count = self._scenario.agent_count
        return np.arange(count) if count <= MOST_LISTED else np.sort(self.rows.agent)

    def _survey(self, cargos: np.ndarray) -> Observation:
        """All but who is waiting. Bookings do not change it, so it holds until the simulator steps."""
        scene, scenario, hours = self.simulator.scenes[0], self._scenario, self._scenario.network.step_hours
        known = cargos[scene.cargo["state"][cargos] != ORDERED]
        keys, state, orders = [*map(str, known.tolist())], scene.cargo[known], scenario.shipments[known]

        def by_cargo(values: np.ndarray) -> dict[str, Any]:
            return dict(zip(keys, values.tolist(), strict=True))

        edges, services = self._network
        return Observation(
            task_type=scenario.name.removeprefix("cargo/"),
            hours=int(scene.control["step"][0]) * hours,
            weights=scenario.weights._asdict(),
            radius=scenario.radius,
            current_positions=by_cargo(state["terminal"]),
            origins=by_cargo(orders["origin"]),
            destinations=by_cargo(orders["destination"]),
            deadlines=by_cargo(orders["deadline"] * hours),
            active_cargos=known[state["state"] == UNDER_WAY].tolist(),
            completed_cargos=known[state["state"] == DELIVERED].tolist(),
            remaining_cargos=int(scene.control["unfinished"][0]),
            waiting_cargos=[],
            next_cargo=None,
            available_nodes=[*range(len(scenario.network.terminals))],
            available_edges=edges,
            services=services,
        )

    def hear(self, action: Action | None) -> None:
        cargo = action.cargo_id if action else next(iter(self._waiting))
        if action and (quote := self._book(action)) and cargo not in self._credits:
            self._credit(cargo, quote.objective)
        del self._waiting[cargo]
        self.asks = bool(self._waiting)

    def word(self, actions: np.ndarray) -> Action:
        cargo, row = next(iter(self._waiting.items()))
        if (offer := int(actions[row])) == KEEP:
            return Action(cargo_id=cargo, offer=KEEP)
        quote = offers(self.simulator, 0, cargo)[offer]
        return Action(cargo_id=cargo, path=[*quote.path], modes=[*quote.modes], offer=offer)

    def reward(self) -> float:
        earned, self._unpaid = self._unpaid, 0.0
        return round(earned, 9) + 0.0

    def state(self) -> dict[str, Any]:
        scene, network = self.simulator.scenes[0], self._scenario.network
        disrupted = (scene.yards["disrupted_until"] > scene.control["step"][0]).nonzero()[0].tolist()
        everyone = {**self._survey(np.arange(len(scene.cargo))), **self._turn()}
        return {**everyone, "node_names": network.names, "disrupted_nodes": disrupted}

    def verdict(self, metrics: dict[str, float]) -> dict[str, Any]:
        names = [*(f"{name}_efficiency" for name in OBJECTIVES), *GRADE]
        components = {name: metrics[name] for name in names if name in metrics}
        return {"components": components, "passed": metrics["score"] >= PASS_MARK}

    def http_fields(self, observation: Observation, first: bool) -> dict[str, Any]:
        return {"state": observation, "action_space": _action_schema()} if first else {"state": observation}

    @classmethod
    def describe(cls, observation: Observation) -> str:
        cargo, services = observation["next_cargo"], observation["services"]
        assert cargo
        alternative = "" if cargo["alternative"] is None else f" (or, at a penalty, node {cargo['alternative']})"
        lines = [f"Weights: {', '.join(f'{name} {weight:g}' for name, weight in observation['weights'].items())}."]
        if len(services) <= MOST_SERVICES and observation["radius"] is None:
            lines.append("Services (edge, mode, hours, and cost and carbon a tonne):")
            lines += ["{source}>{target} {mode} {hours:g} {cost:.0f} {carbon:.0f}".format(**each) for each in services]
        else:
            lines.append("Offers (0 keeps the booking, or waits if there is none):")
            lines += [
                "{offer}: path {path} by {by}, leaves at hour {departure_hours:g}, delivers at {arrival_hours:g}, "
                "cost {cost:.0f}, carbon {carbon:.0f}".format(by=", ".join(each["modes"]), **each)
                for each in cargo["offers"]
            ]
        lines.append(
            f"It is hour {observation['hours']:g}. Route cargo {cargo['cargo_id']}, {cargo['tonnes']:.0f} tonnes, from "
            f"node {cargo['position']} to node {cargo['destination']}{alternative} by hour {cargo['deadline']:g}."
        )
        return "\n".join(lines)

    def _book(self, action: Action) -> Quote | None:
        cargo, task = action.cargo_id, self._scenario.name.removeprefix("cargo/")
        if action.task_type is not None and action.task_type.removeprefix("cargo/") != task:
            raise InputError(f"task_type: the episode is of {task!r}, not {action.task_type!r:.60}")
        if cargo not in self._waiting:
            raise InputError(f"cargo_id: cargo {cargo} is not waiting for a route; waiting: {[*self._waiting]}")
        if action.offer is None:
            if action.path is None:
                raise InputError("path: is missing, and so is offer")
            return dispatch(self.simulator, 0, cargo, action.path, action.modes)
        quote = offers(self.simulator, 0, cargo).get(action.offer)
        if quote is None and action.offer != KEEP:
            raise InputError(f"offer: cargo {cargo} has no offer {action.offer}")
        path, modes = ([*quote.path], [*quote.modes]) if quote else (None, None)
        if action.path not in (None, path) or action.modes not in (None, modes):
            raise InputError(f"offer: the path or the modes are not those of offer {action.offer}")
        self.chosen[self._waiting[cargo]] = action.offer
        return quote

    def _credit(self, cargo: int, objective: float) -> None:
        scene, order = self.simulator.scenes[0], self._scenario.shipments[cargo]
        ideal = scene.cargo["size"][cargo] * scene.ideals[order["origin"], order["destination"], 0]
        credit = (float(ideal / objective) if objective > ideal else 1.0) / len(scene.cargo)
        self._unpaid += credit - self._credits.get(cargo, 0.0)
        self._credits[cargo] = credit

    def _next_cargo(self, cargo: int) -> NextCargo:
        state = self.simulator.scenes[0].cargo[cargo]
        return NextCargo(
            cargo_id=cargo,
            position=int(state["terminal"]),
            destination=int(state["destination"]),
            alternative=None if state["alternative"] == NONE else int(state["alternative"]),
            tonnes=float(state["size"]),
            deadline=int(state["deadline"]) * self._scenario.network.step_hours,
            offers=[
                Offer(
                    offer=number,
                    path=[*quote.path],
                    modes=[*quote.modes],
                    departure_hours=quote.departure_hours[0],
                    arrival_hours=quote.arrival_hours,
                    cost=round(quote.cost, 2),
                    carbon=round(quote.carbon, 2),
                )
                for number, quote in offers(self.simulator, 0, cargo).items()
            ],
        )

    @functools.cached_property
    def _network(self) -> tuple[list[list[int]], list[Service]]:
        network = self._scenario.network
        columns = network.services[["origin", "destination", "mode", "duration", "cost", "carbon", "cutoff"]].tolist()
        starts = network.services["origin"].tolist()
        calls = [
            tuple(starts[stretch] for stretch, _ in network.stretches(number)[1:]) for number in range(len(starts))
        ]
        services = []
        for (source, target, mode, steps, cost, carbon, cutoff), on_the_way in sorted(
            {*zip(columns, calls, strict=True)}
        ):
            hours, cost, carbon = steps * network.step_hours, round(cost, 2), round(carbon, 2)
            services.append(
                Service(source=source, target=target, mode=MODES[mode], hours=hours, cost=cost, carbon=carbon)
            )
            if on_the_way:
                services[-1]["calls"] = [*on_the_way]
            if cutoff:
                services[-1]["cutoff_hours"] = cutoff * network.step_hours
        return [[*edge] for edge in sorted({column[:2] for column in columns})], services


@functools.cache
def _action_schema() -> dict[str, Any]:
    return Action.model_json_schema()
