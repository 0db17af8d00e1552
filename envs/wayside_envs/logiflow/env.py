"""The task as a Gymnasium environment, with the published action and step reward."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from wayside_envs.errors import InputError
from wayside_envs.logiflow.published import Move, Observation
from wayside_envs.logiflow.scene import LONGEST_TRAVEL
from wayside_envs.logiflow.simulator import LogiFlowSimulator
from wayside_envs.logiflow.tasks import KINDS, MAX_VOLUME, NODES, TASKS, TaskSource

MAX_LOAD = 5000.0
"""Above all the freight of an episode."""


class LogiFlowEnv(gymnasium.Env):
    """`info` is the published observation. After the last step it also has `metrics`."""

    def __init__(self, task: str = "easy") -> None:
        if task not in TASKS:
            raise InputError(f"unknown task {task!r}; known: {', '.join(TASKS)}")
        self._source = TaskSource(task)
        self._scenario = self._source.draw(0)
        self.simulator = LogiFlowSimulator(1, lambda _: self._scenario)
        self._allowed: np.ndarray | None = None
        """An action that the simulator accepts, while an episode runs."""
        self.action_space = spaces.Dict(
            source_node=spaces.Discrete(NODES),
            dest_node=spaces.Discrete(NODES),
            shipment_volume=spaces.Box(0.01, MAX_VOLUME, (), np.float64),
        )
        self.observation_space = spaces.Dict(
            step_count=spaces.Discrete(TASKS[task].steps + 1),
            visible=spaces.MultiBinary(NODES),
            loads=spaces.Box(0, MAX_LOAD, (NODES,)),
            severities=spaces.Box(0, 1, (NODES,)),
            arrivals=spaces.Box(0, MAX_LOAD, (NODES, LONGEST_TRAVEL - 1)),
            pending_source_node=spaces.Discrete(NODES),
            preferred_retailer=spaces.Discrete(NODES),
            event=spaces.Discrete(len(KINDS) - 1),
            incoming_load=spaces.Box(0, MAX_VOLUME, (1,)),
            dynamic_pressure=spaces.Box(0, 1, (1,)),
        )

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        """Seed 0 plays the task's default seed. Without a seed, each episode is a new one."""
        super().reset(seed=seed)
        self._scenario = self._source.draw(int(self.np_random.integers(1, 2**62)) if seed is None else seed)
        self._allowed = self.simulator.reset().mask.argmax(axis=1)
        seen = self.simulator.observe()
        return _as_arrays(seen), dict(seen)

    def step(self, action: Move | Mapping[str, Any]) -> tuple[dict, float, bool, bool, dict]:
        if self._allowed is None:
            raise gymnasium.error.ResetNeeded("no episode is running: call reset first")
        self.simulator.propose(_as_move(action))
        rows, seen = self.simulator.step(self._allowed), self.simulator.observe()
        self._allowed = None if rows.episodes else rows.mask.argmax(axis=1)
        info = {**seen, "metrics": rows.episodes[0].metrics} if rows.episodes else dict(seen)
        return _as_arrays(seen), seen["last_reward"], bool(rows.episodes), False, info


def _as_move(action: Move | Mapping[str, Any]) -> Move:
    if not isinstance(action, Mapping | Move):
        raise InputError(f"an action is a Move or a dict of {', '.join(Move._fields)}, not {action!r:.40}")
    if isinstance(action, Mapping) and (unknown := action.keys() - {*Move._fields, "reasoning"}):
        raise InputError(f"the action has the unknown key {unknown.pop()!r:.40}; known: {', '.join(Move._fields)}")
    values = [action.get(name) for name in Move._fields] if isinstance(action, Mapping) else action
    return Move._make(values)


def _as_arrays(seen: Observation) -> dict[str, Any]:
    severities, arrivals = np.zeros(NODES, np.float32), np.zeros((NODES, LONGEST_TRAVEL - 1), np.float32)
    for disruption in seen["active_disruptions"]:
        severities[disruption["node"]] = max(severities[disruption["node"]], disruption["severity"])
    for shipment in seen["in_transit_shipments"]:
        arrivals[shipment["dest"], shipment["remaining_steps"] - 1] += shipment["volume"]
    return {
        "step_count": np.int64(seen["step_count"]),
        "visible": np.array([load is not None for load in seen["observed_node_loads"]], np.int8),
        "loads": np.array([load or 0 for load in seen["observed_node_loads"]], np.float32),
        "severities": severities,
        "arrivals": arrivals,
        "pending_source_node": np.int64(seen["pending_source_node"]),
        "preferred_retailer": np.int64(seen["preferred_retailer"]),
        "event": np.int64(KINDS.index(seen["event"])),
        "incoming_load": np.array([seen["incoming_load"]], np.float32),
        "dynamic_pressure": np.array([seen["dynamic_pressure"]], np.float32),
    }
