"""Where a generated network's traffic enters and turns, and the routes that follow from that."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

from wayside_envs.ranges import ends
from wayside_envs.signals.generators.junctions import STRAIGHT
from wayside_envs.signals.generators.networks import Layout
from wayside_envs.signals.scenario import NONE, group_starts

UNEVENNESS = 0.8
"""The spread of the logarithm of the entries' traffic, at an irregularity of 1."""
BALANCING_ROUNDS = 8


class Pattern(NamedTuple):
    entries: np.ndarray
    """Roads."""
    rates: np.ndarray
    """By entry, in vehicles a second, up to a factor that holds for all."""
    onward: np.ndarray
    """By road: the roads that follow it, filled up with NONE."""
    chances: np.ndarray
    """Beside `onward`, accumulated."""
    flows: np.ndarray
    """By movement, at those rates."""


def draw_pattern(layout: Layout, turning: Any, rng: np.random.Generator) -> Pattern:
    network, roads = layout.network, len(layout.network.first_lane) - 1
    sizes, road_of = np.diff(network.first_lane) * layout.traffic, network.lanes["road"].astype(np.int64)
    joined = road_of[network.movements["source"]] * roads + road_of[network.movements["target"]]
    pairs, example, pair_of = np.unique(joined, return_index=True, return_inverse=True)
    (sources, targets), is_turn = np.divmod(pairs, roads), layout.turns[example] != STRAIGHT
    turns = rng.uniform(*ends(turning), len(pairs)) * is_turn * np.sqrt(sizes[targets] / sizes[sources])
    weights = np.where(is_turn, turns, np.maximum(1 - np.bincount(sources, turns)[sources], 0.2))
    shares = weights / np.bincount(sources, weights)[sources]

    entries = np.setdiff1d(np.arange(roads), targets)
    inflow = np.zeros(roads)
    inflow[entries] = sizes[entries] * rng.lognormal(0, UNEVENNESS * layout.irregularity, len(entries))
    passing_on = scipy.sparse.csc_matrix((shares, (targets, sources)), (roads, roads))
    road_flows = scipy.sparse.linalg.spsolve(scipy.sparse.identity(roads, format="csc") - passing_on, inflow)

    column = np.arange(len(pairs)) - group_starts(sources, roads)[sources]
    onward, chances = np.full((roads, column.max() + 1), NONE, np.int32), np.zeros((roads, column.max() + 1))
    onward[sources, column], chances[sources, column] = targets, shares
    flows = _spread(road_flows[sources] * shares, pair_of, network.movements["source"])
    return Pattern(entries, inflow[entries], onward, chances.cumsum(axis=1), flows)


def _spread(pair_flows: np.ndarray, pair_of: np.ndarray, lanes: np.ndarray) -> np.ndarray:
    """Share the flow from one road to another between its movements, so that their lanes carry about the same."""
    weights = np.ones(len(lanes))
    for _ in range(BALANCING_ROUNDS):
        flows = pair_flows[pair_of] * weights / np.bincount(pair_of, weights)[pair_of]
        weights = flows / np.bincount(lanes, flows)[lanes]
    return flows


def walk_routes(pattern: Pattern, starts: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Turn at random until the edge of the map. Returns the roads, and where each vehicle's start among them."""
    walkers, roads = [np.arange(len(starts), dtype=np.int32)], [starts.astype(np.int32)]
    while len(roads[-1]):
        going = pattern.onward[roads[-1], 0] != NONE
        here = roads[-1][going]
        chances = pattern.chances[here]
        walkers.append(walkers[-1][going])
        roads.append(pattern.onward[here, (chances < rng.random((len(here), 1)) * chances[:, -1:]).sum(axis=1)])
    firsts = np.concatenate([[0], np.bincount(np.concatenate(walkers)).cumsum()])
    routes = np.empty(firsts[-1], np.int32)
    for leg, (who, where) in enumerate(zip(walkers, roads, strict=True)):
        routes[firsts[who] + leg] = where
    return routes, firsts
