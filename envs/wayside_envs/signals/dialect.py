"""Signals in the words of the intersection tasks: a step is a list of orders, and the traffic to the next choice."""

from typing import Any

import numpy as np
from pydantic import Field

from wayside_envs.contract import Domain, Rows, Settings, Simulator
from wayside_envs.dialect import Dialect, Message
from wayside_envs.signals import tasks
from wayside_envs.signals.built_in import PASS_MARKS
from wayside_envs.signals.scenario import STEP
from wayside_envs.signals.simulator import SignalBatch


class Order(Message, tasks.IntersectionAction):
    phase: str = Field(max_length=40)
    """One of the intersection's `phases`."""


class Action(Message):
    actions: list[Order]
    """An intersection that is left out carries on."""


class Observation(tasks.Observation):
    metadata: dict[str, float]
    """Has `final_score` once the episode is over."""


class SignalDialect(Dialect):
    action, observation = Action, Observation
    rules = (
        f"You control traffic signals, so that queues and waits stay short. A step is {STEP} seconds, and each change "
        f"of phase loses a few. A phase is held for its green_duration, {tasks.SHORTEST_GREEN} to {tasks.LONGEST_GREEN}"
        " seconds. priority_override ends a hold, and gives an emergency vehicle the green. Reply with JSON only: "
        '{"actions": [{"intersection_id": NUMBER, "phase": "NAME", "green_duration": SECONDS, '
        '"priority_override": false}, ...]}'
    )
    simulator: SignalBatch

    def __init__(self, domain: Domain, options: Settings, simulator: Simulator) -> None:
        super().__init__(domain, options, simulator)
        self._orders = tasks.Orders(self.simulator)
        self._observer = tasks.Observer(self.simulator, self._orders)

    def see(self, rows: Rows) -> None:
        super().see(rows)
        self._metadata = {"final_score": float(rows.episodes[0].metrics["score"])} if rows.episodes else {}

    def observe(self) -> dict[str, Any]:
        return self._observer() | {"metadata": self._metadata}

    def hear(self, action: Action | None) -> None:
        self._orders.give(*(action.actions if action else ()))
        self.chosen, self.asks = self._orders.actions(self.rows), False

    def word(self, actions: np.ndarray) -> Action:
        pairs = zip(self.rows.agent.tolist(), actions.tolist(), strict=True)
        orders = (Order.of(self.simulator, index, action) for index, action in pairs)
        return Action.read({"actions": [order.model_dump() for order in orders]})

    def reward(self) -> float:
        return tasks.mean_terms(self.simulator.control(0).signals["terms"])["reward"]

    def verdict(self, metrics: dict[str, float]) -> dict[str, Any]:
        mark = PASS_MARKS.get(self.simulator.scenarios[0].name.removeprefix("signals/"))
        return {} if mark is None else {"threshold": mark, "passed": metrics["score"] >= mark}

    @classmethod
    def describe(cls, observation: dict[str, Any]) -> str:
        lines = []
        for each in observation["intersections"]:
            lines.append(
                f"Intersection {each['intersection_id']} shows {each['current_phase']}, held for "
                f"{each['phase_duration_remaining']} s more. Phases: {', '.join(each['phases'])}."
            )
            lines += [
                f"- from {lane['direction']} (green in {', '.join(lane['green_in'])}): queue {lane['queue_length']}, "
                f"wait {lane['avg_wait_time']:.0f} s, density {lane['density']:.1f}"
                f"{', obstructed' * lane['obstruction']}{', emergency vehicle' * lane['emergency']}"
                for lane in each["lanes"]
            ]
        return "\n".join(lines)
