"""The batched simulator, which also takes the published action and gives the published observation."""

from numbers import Integral
from typing import Any

import numpy as np

from wayside_envs.batch import SceneBatch, Table
from wayside_envs.contract import Supply
from wayside_envs.errors import InputError
from wayside_envs.logiflow.observation import HORIZON, SENDERS, SPEC
from wayside_envs.logiflow.published import Move, Observation
from wayside_envs.logiflow.scene import Scene, start_scene
from wayside_envs.logiflow.score import parts_so_far
from wayside_envs.logiflow.stepping import advance, next_move, visible_nodes
from wayside_envs.logiflow.tasks import CAPACITIES, KINDS, MAX_VOLUME, NODES, WEIGHTS, Scenario

_TOTALS = ["delivered", "invalid_moves", "bottlenecks", "rewards"]


class LogiFlowSimulator(SceneBatch[Scene]):
    def __init__(self, scenes: int, supply: Supply) -> None:
        super().__init__(SPEC, scenes, supply)
        self._forecast = np.zeros((SENDERS, HORIZON))

    def start_scene(self, scenario: Scenario) -> Scene:
        return start_scene(scenario)

    def advance(self, scenes: Any, running: np.ndarray, choices: np.ndarray, table: Table) -> tuple[int, int]:
        return advance(scenes, running, choices, table, self._forecast), len(choices)

    def metrics(self, scene: int) -> dict[str, float]:
        parts, state = self.parts(scene), self.scenes[scene].state[0]
        return {
            "score": _score(parts),
            **{name: float(state[name]) for name in _TOTALS},
            **{f"lost_{name}": weight * (1 - parts[name]) for name, weight in WEIGHTS.items()},
        }

    def parts(self, scene: int = 0) -> dict[str, float]:
        """The seven parts of the score so far, each from 0 to 1. `tasks.WEIGHTS` has their weights."""
        if not self.scenes[scene].state[0]["step"]:
            return dict.fromkeys(WEIGHTS, 0.0)
        return dict(zip(WEIGHTS, parts_so_far(self.scenes[scene]), strict=True))

    def propose(self, move: Move, scene: int = 0) -> None:
        """Have the next `step` make this move in place of the scene's action, which must still be an allowed one.

        A move that breaks the task's rules is made and penalised. One outside the action's schema is an InputError.
        """
        state = self.scenes[scene].state[0]
        source, dest, volume = map(_plain, move)
        for name, node in (("source_node", source), ("dest_node", dest)):
            if not (isinstance(node, Integral) and 0 <= int(node) < NODES):
                raise InputError(f"{name}: should be a whole number from 0 to {NODES - 1}, not {node!r:.40}")
        if volume is not None and not (isinstance(volume, int | float) and 0 < volume <= MAX_VOLUME):
            raise InputError(f"shipment_volume: should be above 0 and at most {MAX_VOLUME:g}, not {volume!r:.40}")
        state["source"], state["dest"], state["proposed"] = source, dest, True
        state["volume"] = volume or state["order_volume"]

    def intended_move(self, action: int, scene: int = 0) -> Move:
        """The move that the next `step` makes if it is given this action."""
        return Move(*next_move(self.scenes[scene], range(len(SPEC.actions))[action]))

    def last_move(self, scene: int = 0) -> tuple[Move, bool]:
        """The move of the latest step, and whether it was valid."""
        state = self.scenes[scene].state[0]
        return Move(int(state["source"]), int(state["dest"]), float(state["volume"])), bool(state["valid"])

    def true_loads(self, scene: int = 0) -> list[float]:
        """Of all nodes, hidden ones too: for the published baselines and for drawing."""
        return [round(load, 2) for load in self.scenes[scene].state[0]["loads"].tolist()]

    def observe(self, scene: int = 0) -> Observation:
        """After the last step the coming order is an empty one."""
        arrays, state = self.scenes[scene], self.scenes[scene].state[0]
        order, bits = arrays.orders[state["step"]], visible_nodes(arrays)
        shown = [node for node in range(NODES) if bits >> node & 1]
        return Observation(
            task_id=self.scenarios[scene].task,
            step_count=int(state["step"]),
            max_steps=int(state["steps"]),
            visible_node_ids=shown,
            observed_node_loads=[load if n in shown else None for n, load in enumerate(self.true_loads(scene))],
            node_capacities=[capacity if n in shown else None for n, capacity in enumerate(CAPACITIES)],
            active_disruptions=[
                {"node": node, "kind": KINDS[kind], "severity": severity, "remaining_steps": steps}
                for node, kind, steps, severity in arrays.disruptions[: state["disruption_count"]].tolist()
            ],
            in_transit_shipments=[
                {"source": source, "dest": dest, "volume": volume, "remaining_steps": steps}
                for source, dest, steps, _, _, volume in arrays.parcels[: state["parcel_count"]].tolist()
            ],
            pending_source_node=int(order["supplier"]),
            incoming_load=float(state["order_volume"]),
            event=KINDS[order["kind"]],
            preferred_retailer=int(order["retailer"]),
            priority_backlog=int(state["backlog"]),
            dynamic_pressure=float(state["pressure"]),
            cumulative_score=_score(self.parts(scene)),
            last_reward=float(state["reward"]),
        )


def _plain(value: Any) -> Any:
    """The Python number in a NumPy scalar, or in an array of one value."""
    return value.item() if isinstance(value, np.ndarray | np.generic) and value.size == 1 else value


def _score(parts: dict[str, float]) -> float:
    total = 0.0
    for name, weight in WEIGHTS.items():  # Not `sum`, which rounds differently from Python 3.12 on.
        total += weight * parts[name]
    return round(total, 3)
