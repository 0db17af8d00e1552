"""LogiFlow's published action and observation, and their text."""

from typing import Any

import numpy as np
from pydantic import Field

from wayside_envs.dialect import Dialect, Message
from wayside_envs.logiflow.published import Move, Observation
from wayside_envs.logiflow.simulator import LogiFlowSimulator
from wayside_envs.logiflow.tasks import BLOCKING, CAPACITIES, MAX_VOLUME, NODES, SUCCESSORS, volume_limit

NO_MOVE = Move(0, 0)
"""The task has no way to wait, so a pass is a move along no arc, and is penalised as one."""


class Action(Message):
    reasoning: str = Field(default="", max_length=4000)
    """Has no effect on the episode."""
    source_node: int = Field(ge=0, lt=NODES)
    dest_node: int = Field(ge=0, lt=NODES)
    shipment_volume: float | None = Field(default=None, gt=0, le=MAX_VOLUME)
    """If left out, the volume of the coming order."""


class LogiFlowDialect(Dialect):
    action, observation = Action, Observation
    rules = (
        "Move freight to the retailers, nodes 10 and 11, one move a step. Reply with JSON: "
        '{"reasoning": TEXT, "source_node": NODE, "dest_node": NODE, "shipment_volume": NUMBER}'
    )
    simulator: LogiFlowSimulator

    def observe(self) -> Observation:
        return self.simulator.observe()

    def hear(self, action: Action | None) -> None:
        move = Move(action.source_node, action.dest_node, action.shipment_volume) if action else NO_MOVE
        self.simulator.propose(move)
        self.asks = False

    def word(self, actions: np.ndarray) -> Action:
        source, dest, volume = self.simulator.intended_move(int(actions[0]))
        return Action(source_node=source, dest_node=dest, shipment_volume=volume)

    def reward(self) -> float:
        return float(self.simulator.scenes[0].state["reward"][0])

    def state(self) -> dict[str, Any]:
        return {**self.observe(), "node_loads": self.simulator.true_loads(), "node_capacities": CAPACITIES}

    def verdict(self, metrics: dict[str, float]) -> dict[str, Any]:
        return {"components": self.simulator.parts()}

    @classmethod
    def describe(cls, observation: Observation) -> str:
        blocked = {each["node"] for each in observation["active_disruptions"] if each["severity"] >= BLOCKING}
        order = observation["incoming_load"]
        lines = [
            f"Step {observation['step_count'] + 1} of {observation['max_steps']}. "
            f"Order: {order:.1f} at node {observation['pending_source_node']}. "
            f"Send at most {int(volume_limit(order))}.",
            "node: load > next nodes",
        ]
        for node, (load, successors) in enumerate(zip(observation["observed_node_loads"], SUCCESSORS, strict=True)):
            onward = "blocked" if node in blocked else f"> {' '.join(map(str, successors))}"
            lines.append(f"{node}: {'?' if load is None else int(load)} {onward if successors else 'retail'}")
        return "\n".join(lines)
