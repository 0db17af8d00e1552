"""A track diagram for a problem, whose file has no geometry.

Each train runs either to the right or to the left. Each resource is a bar that lies to the right of all those before
it, in the nearest lane that is free there. So a line and its loops look as they should, and branches run side by side.
"""

from graphlib import TopologicalSorter
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components, dijkstra

from wayside_envs.dispatch.plan import NONE, Plan

SHORTEST, LONGEST, GAP = 1.0, 6.0, 0.5
"""A bar's length is the square root of the minutes that trains usually spend there, within these limits."""


class Diagram(NamedTuple):
    """By resource. One that no train ever has at its head is not drawn, and lies at NaN."""

    left: np.ndarray
    right: np.ndarray
    lane: np.ndarray
    links: np.ndarray
    """Pairs of resources that follow each other, the left one first."""


def lay_out(plan: Plan, count: int) -> Diagram:
    heads, durations = plan.operations["head"], plan.operations["duration"]
    uses = np.bincount(heads[heads != NONE], minlength=count)
    seconds = np.bincount(heads[heads != NONE], durations[heads != NONE], count) / np.maximum(uses, 1)
    lengths, links = np.sqrt(seconds / 60).clip(SHORTEST, LONGEST), _links(plan, count)
    left, parents = _places(links, lengths + GAP)
    left[uses == 0] = np.nan
    return Diagram(left, left + lengths, _lanes(left, lengths, parents), links)


def _links(plan: Plan, count: int) -> np.ndarray:
    """Trains that move away from one end of the network run to the right. A ring is broken where it turns back."""
    operations = plan.operations
    counts = operations["end_successor"] - operations["first_successor"]
    links = np.column_stack([operations["head"].repeat(counts), operations["head"][plan.successors]])
    is_real = (links != NONE).all(axis=1) & (links[:, 0] != links[:, 1])
    links, trains = links[is_real], operations["train"].repeat(counts)[is_real]
    if not len(links):
        return links
    steps = _steps_from_an_end(_graph(links, count))
    runs_left = np.bincount(trains, steps[links[:, 1]] - steps[links[:, 0]]) < 0
    links = np.unique(np.where(runs_left[trains, None], links[:, ::-1], links), axis=0)
    rings = connected_components(_graph(links, count), connection="strong")[1][links]
    return links[(rings[:, 0] != rings[:, 1]) | (steps[links[:, 0]] < steps[links[:, 1]])]


def _graph(links: np.ndarray, count: int) -> csr_array:
    return coo_array((np.ones(len(links)), tuple(links.astype(np.int32).T)), shape=(count, count)).tocsr()


def _steps_from_an_end(graph: csr_array) -> np.ndarray:
    """In each connected part, from the resource that is furthest from its first."""
    parts = connected_components(graph, directed=False)[1]
    steps = np.zeros(len(parts))
    for _ in range(2):
        order = np.lexsort((-steps, parts))
        ends = order[np.unique(parts[order], return_index=True)[1]]
        steps = dijkstra(graph, directed=False, indices=ends, unweighted=True, min_only=True)
    return steps


def _places(links: np.ndarray, widths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each bar's left end, and the bar that it follows. One that follows none lies just before the next."""
    before: dict[int, list[int]] = {}
    for one, other in links.tolist():
        before.setdefault(other, []).append(one)
    left, parents = np.zeros(len(widths)), np.full(len(widths), NONE)
    for resource in TopologicalSorter(before).static_order():
        if resource in before:
            parent = parents[resource] = max(before[resource], key=lambda own: left[own] + widths[own])
            left[resource] = left[parent] + widths[parent]
    starts = links[parents[links[:, 0]] == NONE]
    left[starts[:, 0]] = np.inf
    np.minimum.at(left, starts[:, 0], left[starts[:, 1]] - widths[starts[:, 0]])
    return left, parents


def _lanes(left: np.ndarray, lengths: np.ndarray, parents: np.ndarray) -> np.ndarray:
    """A track keeps to the lane of the one before it, or moves towards the middle where there is room."""
    lanes, free_from = np.zeros(len(left), np.int64), dict[int, float]()
    for resource in left.argsort(kind="stable")[: np.count_nonzero(~np.isnan(left))].tolist():
        lane, step = 0 if parents[resource] == NONE else int(lanes[parents[resource]]), 1
        inner = lane - int(np.sign(lane))
        if free_from.get(inner, -np.inf) <= left[resource]:
            lane = inner
        while free_from.get(lane, -np.inf) > left[resource]:
            lane, step = lane + step, -step - int(np.sign(step))
        lanes[resource], free_from[lane] = lane, left[resource] + lengths[resource] + GAP / 2
    return lanes
