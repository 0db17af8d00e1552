"""How far every node is from each platform, worked out when first asked for and kept with the network."""

import heapq
from collections.abc import Sequence

import numpy as np

from wayside_envs.compiled import entry
from wayside_envs.errors import InputError

UNREACHABLE = 1 << 24
CELL_COST, WRONG_SIDE_COST = 4, 7
"""Routes keep to the right where there is a choice, so that opposing trains seldom want the same track."""

MAX_ENTRIES = 250_000_000


class Distances:
    """Two tables with a row for each goal and a column for each node: `cells` to go, and the routing `costs`."""

    def __init__(self, nodes: np.ndarray) -> None:
        self.cells = np.empty((0, len(nodes)), np.int32)
        self.costs = np.empty((0, len(nodes)), np.int32)
        self._row = np.full(len(nodes), -1, np.int32)
        self._used = 0
        self._weights = np.where(nodes["wrong_side"], WRONG_SIDE_COST, CELL_COST)
        exits = nodes["exits"].ravel()
        by_exit = np.argsort(exits, kind="stable")
        self._sources = by_exit // 2
        self._first_source = np.searchsorted(exits[by_exit], np.arange(len(nodes) + 1))

    def rows(self, goals: np.ndarray) -> np.ndarray:
        """The row of each goal node. Read `cells` and `costs` after this call: it may replace them with larger ones."""
        rows = self._row[goals]
        if rows.min(initial=0) < 0:
            self._add(np.unique(goals[rows < 0]))
            rows = self._row[goals]
        return rows

    def avoiding(self, goal: int, nodes: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """A row of `cells` and one of `costs` for the ways that touch none of these nodes. They are not kept."""
        rows = np.empty((2, len(self._row)), np.int32)
        for row, weights in zip(rows, (np.ones_like(self._weights), self._weights.copy()), strict=True):
            weights[[*nodes]] = UNREACHABLE
            _fill_costs(row, goal, weights, self._sources, self._first_source)
            row[[*nodes]] = UNREACHABLE
        return rows[0], rows[1]

    def _add(self, goals: np.ndarray) -> None:
        needed, width = self._used + len(goals), len(self._row)
        if needed * width > MAX_ENTRIES:
            raise InputError(f"{needed} platforms times {width} track positions is above the limit of {MAX_ENTRIES}")
        if needed > len(self.cells):
            spare = np.empty((max(needed, min(2 * self._used, MAX_ENTRIES // width)) - self._used, width), np.int32)
            self.cells = np.concatenate([self.cells[: self._used], spare])
            self.costs = np.concatenate([self.costs[: self._used], spare])
        ones = np.ones_like(self._weights)
        for row, goal in enumerate(goals.tolist(), start=self._used):
            _fill_costs(self.cells[row], goal, ones, self._sources, self._first_source)
            _fill_costs(self.costs[row], goal, self._weights, self._sources, self._first_source)
            self._row[goal] = row
        self._used = needed


@entry
def _fill_costs(costs: np.ndarray, goal: int, weights: np.ndarray, sources: np.ndarray, first: np.ndarray) -> None:
    """Dijkstra's search, backwards from the goal. Entering a node costs its weight."""
    costs[:] = UNREACHABLE
    costs[goal] = 0
    frontier = [(0, goal)]
    while frontier:
        cost, node = heapq.heappop(frontier)
        cost += weights[node]
        for source in sources[first[node] : first[node + 1]]:
            if cost < costs[source]:
                costs[source] = cost
                heapq.heappush(frontier, (cost, source))
