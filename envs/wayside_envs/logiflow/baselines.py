"""The published baselines, and one better. Each reads the observation and all true loads, and names an exact volume."""

import functools
from collections.abc import Callable
from typing import cast

import numpy as np

from wayside_envs.contract import CHOOSING, Policy, PolicyFactory, Rows, Simulator
from wayside_envs.logiflow.published import Move, Observation
from wayside_envs.logiflow.simulator import LogiFlowSimulator
from wayside_envs.logiflow.tasks import (
    BLOCKING,
    CAPACITIES,
    DC,
    NODES,
    RETAIL,
    SUCCESSORS,
    SUPPLIER,
    TASKS,
    TIERS,
    WAREHOUSE,
    volume_limit,
)

Rule = Callable[[Observation, list[float]], Move]

TIER_COSTS = {WAREHOUSE: 0.15, DC: 0.0, RETAIL: -0.25}


def round_robin(seen: Observation, loads: list[float]) -> Move:
    """Send each order whole to its supplier's warehouses in turn."""
    successors = SUCCESSORS[seen["pending_source_node"]]
    return Move(seen["pending_source_node"], successors[seen["step_count"] % 3 % len(successors)])


def heuristic(seen: Observation, loads: list[float]) -> Move:
    """Send from a full visible node to an empty one, the nearer to retail the better."""
    supplier, order = seen["pending_source_node"], seen["incoming_load"]
    senders = [node for node in seen["visible_node_ids"] if SUCCESSORS[node] and loads[node] > 1]
    costs: dict[Move, float] = {}
    for source in senders or [supplier]:
        for dest in SUCCESSORS[source]:
            volume = min(loads[source], 0.65 * (CAPACITIES[dest] - loads[dest]), max(order, 8.0), 18.0)
            if volume > 0:
                cost = (loads[dest] + volume) / CAPACITIES[dest] + TIER_COSTS[TIERS[dest]]
                costs[Move(source, dest, round(volume, 2))] = cost - 0.2 * round(loads[source] / CAPACITIES[source], 3)
    return min(costs, key=costs.__getitem__, default=Move(supplier, SUCCESSORS[supplier][0], order))


def resilient(seen: Observation, loads: list[float]) -> Move:
    """The heuristic, but under stress it picks a safer receiver and sends less."""
    move, pressure = heuristic(seen, loads), seen["dynamic_pressure"]
    if seen["task_id"] == "hard" or not (seen["event"] != "normal" or pressure > 0.45 or seen["priority_backlog"]):
        return move
    source, risks, merits = move.source_node, TASKS[seen["task_id"]].risks, {}
    most = min(loads[source], max(1.0, move.shipment_volume or 0), 14.0)
    for dest in SUCCESSORS[source]:
        free = CAPACITIES[dest] - loads[dest]
        filled = (loads[dest] + min(loads[source], free / 2)) / CAPACITIES[dest]
        if free > 0 and filled <= 0.92:
            merit = 0.45 * (dest == seen["preferred_retailer"]) + 0.12 * TIERS[dest]
            volume = round(min(most, (0.5 if pressure > 0.55 else 0.62) * free), 2)
            merits[Move(source, dest, volume)] = merit - 0.9 * filled - 0.5 * risks[dest]
    best = max(merits, key=merits.__getitem__, default=move)
    return best if best.shipment_volume else move


def pull(seen: Observation, loads: list[float]) -> Move:
    """Empty the fullest node of the tier nearest to retail that holds enough."""
    blocked = {each["node"] for each in seen["active_disruptions"] if each["severity"] >= BLOCKING}

    def expected(node: int) -> float:
        return loads[node] + sum(each["volume"] for each in seen["in_transit_shipments"] if each["dest"] == node)

    for tier, least in ((DC, 8), (WAREHOUSE, 10), (SUPPLIER, 0.1)):
        if senders := [n for n in range(NODES) if TIERS[n] == tier and n not in blocked and loads[n] >= least]:
            source = max(senders, key=loads.__getitem__)
            volume = min(loads[source] - 0.01, volume_limit(seen["incoming_load"]))
            return Move(source, min(SUCCESSORS[source], key=expected), volume)
    return round_robin(seen, loads)


RULES: dict[str, Rule] = {"round-robin": round_robin, "heuristic": heuristic, "resilient": resilient, "pull": pull}


def as_baseline(rule: Rule) -> PolicyFactory:
    """The rule proposes its move to the simulator, and names an allowed action only to keep to the contract."""

    @functools.wraps(rule, assigned=["__doc__"])
    def build(simulator: Simulator, seed: int) -> Policy:
        ours = cast(LogiFlowSimulator, simulator)

        def act(rows: Rows) -> np.ndarray:
            for scene in rows.scene[rows.status == CHOOSING].tolist():
                ours.propose(rule(ours.observe(scene), ours.true_loads(scene)), scene)
            return rows.mask.argmax(axis=1)

        return act

    return build
