"""The chain from left to right, with its true loads, the parcels under way and the controller's latest move."""

from collections import Counter
from typing import Any

import numpy as np

from wayside_envs.drawing import (
    AMBER,
    BLUE,
    GREEN,
    GREY,
    PALE,
    PURPLE,
    RED,
    SLATE,
    Chart,
    Fact,
    Frame,
    Landmark,
    Layer,
    Size,
    State,
    Stroke,
    Viewer,
    first_state,
)
from wayside_envs.logiflow.simulator import LogiFlowSimulator
from wayside_envs.logiflow.tasks import ARCS, BLOCKING, CAPACITIES, KINDS, NAMES, NODES, TIERS

PLACES = np.array(
    [(1.5 * tier, node - TIERS.index(tier) - (TIERS.count(tier) - 1) / 2) for node, tier in enumerate(TIERS)]
)
CONTROLLER = PLACES.max(axis=0)
"""Where the controller is drawn."""
KIND_WORDS = ["a chance event" if kind == "normal" else kind.replace("_", " ") for kind in KINDS]

NODE_STATES = {
    "visible": State("Visible", SLATE, "disc"),
    "hidden": State("Hidden", GREY, "disc", "The controller cannot see this node now."),
    "disrupted": State("Disrupted", AMBER, "disc", "Slowed by {kind} for another {left}.", trouble=True),
    "blocked": State("Blocked", RED, "disc", "Nothing can leave: {kind}, for another {left}.", trouble=True),
    "overloaded": State("Overloaded", PURPLE, "disc", "It holds more than its capacity.", trouble=True),
}
NODE_FACTS = {
    "load": Fact("Load", decimals=1),
    "capacity": Fact("Capacity"),
    "severity": Fact("Worst disruption", decimals=2),
    "kind": Fact("", "word", words=KIND_WORDS),
    "left": Fact("", "span"),
}
MOVE = "{volume} from {source} to {dest}"
CONTROLLER_STATES = [
    State("Valid move", GREEN, "disc", f"It has sent {MOVE}."),
    State("Invalid move", RED, "disc", f"It was not allowed to send {MOVE}.", trouble=True),
    State("Valid move", GREEN, "disc", "It has not moved yet."),
]
MOVE_FACTS = {
    "source": Fact("", "word", words=NAMES),
    "dest": Fact("", "word", words=NAMES),
    "volume": Fact("", decimals=2),
}
CONTROLLER_FACTS = MOVE_FACTS | {
    "order": Fact("Coming order", decimals=2),
    "supplier": Fact("It lands at", "word", words=NAMES),
    "delivered": Fact("Delivered", decimals=1),
    "pressure": Fact("Pressure", decimals=3),
    "score": Fact("Score so far", decimals=3),
}
PARCEL_STATES = [
    State("Under way", BLUE, "wagon", f"It takes {MOVE}, and arrives at {{arrival}}."),
    State("Unloaded", GREY, "hidden", "It arrived at {arrival}."),
    State("Not sent", GREY, "hidden"),
]
PARCEL_FACTS = MOVE_FACTS | {"arrival": Fact("", "time")}


class LogiFlowViewer(Viewer):
    """The ways are the arcs, then the nodes, then the controller."""

    def __init__(self, simulator: LogiFlowSimulator) -> None:
        super().__init__(simulator)
        self._sent: dict[tuple[Any, ...], int] = {}
        """The simulator forgets when a parcel left, so this has the step before each was first seen."""

    def time(self) -> float:
        return int(self.simulator.scenes[0].state[0]["step"])

    def chart(self) -> Chart:
        parcels = [f"Parcel {number + 1}" for number in range(self.simulator.scenes[0].state[0]["steps"])]
        return Chart(
            ways=[*(PLACES[list(arc)] for arc in ARCS), *PLACES[:, None], [CONTROLLER]],
            strokes=[Stroke(range(len(ARCS)), PALE, Size(0.03, 2))],
            layers=[
                Layer(parcels, PARCEL_STATES, Size(0.1, 7), PARCEL_FACTS),
                Layer(NAMES, list(NODE_STATES.values()), Size(0.36, 14), NODE_FACTS, ("load", "capacity")),
                Layer(["Controller"], CONTROLLER_STATES, Size(0.2, 10), CONTROLLER_FACTS),
            ],
            clock="step",
            landmarks=[
                Landmark(name, *at.tolist())
                for name, at in zip((*NAMES, "Controller"), (*PLACES, CONTROLLER), strict=True)
            ],
        )

    def frame(self) -> Frame:
        seen = self.simulator.observe()
        move, is_valid = self.simulator.last_move()
        controller = {
            "state": int(not is_valid) if seen["step_count"] else 2,
            "way": len(ARCS) + NODES,
            **dict(zip(MOVE_FACTS, move, strict=True)),
            "order": seen["incoming_load"],
            "supplier": seen["pending_source_node"],
            "delivered": self.simulator.scenes[0].state[0]["delivered"],
            "pressure": seen["dynamic_pressure"],
            "score": seen["cumulative_score"],
        }
        return [self._parcels(seen), self._nodes(seen), controller]

    def _nodes(self, seen: Any) -> dict[str, Any]:
        loads, worst = np.array(self.simulator.true_loads()), np.full((NODES, 3), -1.0)
        for each in sorted(seen["active_disruptions"], key=lambda each: each["severity"]):
            worst[each["node"]] = each["severity"], KINDS.index(each["kind"]), each["remaining_steps"]
        severity, kind, left = worst.T
        state = first_state(
            NODE_STATES,
            {
                "blocked": severity >= BLOCKING,
                "overloaded": loads > CAPACITIES,
                "disrupted": severity > 0,
                "visible": np.isin(np.arange(NODES), seen["visible_node_ids"]),
                "hidden": True,
            },
        )
        places = {"state": state, "way": len(ARCS) + np.arange(NODES)}
        return places | {"load": loads, "capacity": CAPACITIES, "severity": severity, "kind": kind, "left": left}

    def _parcels(self, seen: Any) -> dict[str, Any]:
        now, twins = seen["step_count"], Counter[tuple[Any, ...]]()
        for each in seen["in_transit_shipments"]:
            parcel = each["source"], each["dest"], each["volume"], now + each["remaining_steps"]
            twins[parcel] += 1
            self._sent.setdefault((*parcel, twins[parcel]), now - 1)
        table = np.tile([2.0, -1, 0, -1, -1, -1, -1], (seen["max_steps"], 1))
        for row, ((source, dest, volume, arrival, _), sent) in zip(table, self._sent.items(), strict=False):
            along = min((now - sent) / (arrival - sent), 1)
            row[:] = now >= arrival, ARCS.index((source, dest)), along, source, dest, volume, arrival
        return dict(zip(["state", "way", "along", *PARCEL_FACTS], table.T, strict=True))
