"""LogiFlow's published action and observation, and their text."""

from typing import Any

import numpy as np
from pydantic import Field

from wayside_envs.dialect import Dialect, Message
from wayside_envs.logiflow.published import Move, Observation
from wayside_envs.logiflow.simulator import LogiFlowSimulator
from wayside_envs.logiflow.tasks import BLOCKING, CAPACITIES, MAX_VOLUME, NODES, SUCCESSORS, volume_limit

ROUTES = " ".join(f"{node}>{','.join(map(str, onward))}" for node, onward in enumerate(SUCCESSORS) if onward)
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
        f"Move freight to retailers 10 and 11. Routes: {ROUTES}. Send at most a node's load, which includes the "
        "order. Reply in JSON: "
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
        """Short, since small models are trained on it and each digit is a token. The loads include the order."""
        supplier, order = observation["pending_source_node"], observation["incoming_load"]
        loads = [
            (load or 0) + order * (node == supplier) for node, load in enumerate(observation["observed_node_loads"])
        ]
        stock = [f"{node}={int(load)}" for node, load in enumerate(loads) if SUCCESSORS[node] and load >= 1]
        blocked = sorted({each["node"] for each in observation["active_disruptions"] if each["severity"] >= BLOCKING})
        return (
            f"Step {observation['step_count'] + 1}/{observation['max_steps']}. "
            f"Order: {int(order)} at {supplier}. Max: {int(volume_limit(order))}.\n"
            f"Loads: {' '.join(stock) or 'none'}\nBlocked: {' '.join(map(str, blocked)) or 'none'}"
        )
