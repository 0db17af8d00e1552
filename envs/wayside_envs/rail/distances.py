"""How far every node is from each platform, worked out when first asked for and kept with the network."""

from collections.abc import Sequence

import numpy as np

from wayside_envs.compiled import entry
from wayside_envs.errors import InputError

UNREACHABLE = 1 << 24
CELL_COST, WRONG_SIDE_COST = 4, 7
"""Routes keep to the right where there is a choice, so that opposing trains seldom want the same track."""

MAX_ENTRIES = 250_000_000
_AVOIDED = -1


class Distances:
    """Two tables with a row for each goal and a column for each node: `cells` to go, and the routing `costs`."""

    def __init__(self, nodes: np.ndarray) -> None:
        self.cells = np.empty((0, len(nodes)), np.int32)
        self.costs = np.empty((0, len(nodes)), np.int32)
        self._row = np.full(len(nodes), -1, np.int32)
        self._used = 0
        self._wrong_side = nodes["wrong_side"].astype(np.uint8)
        exits = nodes["exits"].ravel()
        by_exit = np.argsort(exits, kind="stable")
        self._sources = (by_exit // 2).astype(np.uint32)
        self._first_source = np.searchsorted(exits[by_exit], np.arange(len(nodes) + 1)).astype(np.uint32)

    def rows(self, goals: np.ndarray) -> np.ndarray:
        """The row of each goal node. Read `cells` and `costs` after this call: it may replace them with larger ones."""
        rows = self._row[goals]
        if rows.min(initial=0) < 0:
            self._add(np.unique(goals[rows < 0]))
            rows = self._row[goals]
        return rows

    def avoiding(self, goal: int, nodes: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """A row of `cells` and one of `costs` for the ways that touch none of these nodes. They are not kept."""
        cells, costs = np.empty((2, 1, len(self._row)), np.int32)
        self._fill(cells, costs, np.array([goal]), nodes)
        return cells[0], costs[0]

    def _add(self, goals: np.ndarray) -> None:
        needed, width = self._used + len(goals), len(self._row)
        if needed * width > MAX_ENTRIES:
            raise InputError(f"{needed} platforms times {width} track positions is above the limit of {MAX_ENTRIES}")
        if needed > len(self.cells):
            spare = np.empty((max(needed, min(2 * self._used, MAX_ENTRIES // width)) - self._used, width), np.int32)
            self.cells = np.concatenate([self.cells[: self._used], spare])
            self.costs = np.concatenate([self.costs[: self._used], spare])
        self._fill(self.cells[self._used : needed], self.costs[self._used : needed], goals)
        self._row[goals], self._used = np.arange(self._used, needed), needed

    def _fill(self, cells: np.ndarray, costs: np.ndarray, goals: np.ndarray, avoided: Sequence[int] = ()) -> None:
        for table, weights in ((cells, (1, 1)), (costs, (CELL_COST, WRONG_SIDE_COST))):
            table[:], table[:, avoided] = UNREACHABLE, _AVOIDED
            _fill_costs(table, goals.astype(np.uint32), weights, self._wrong_side, self._sources, self._first_source)
            table[:, avoided] = UNREACHABLE


@entry
def _fill_costs(
    table: np.ndarray,
    goals: np.ndarray,
    weights: tuple[int, int],
    sides: np.ndarray,
    sources: np.ndarray,
    first: np.ndarray,
) -> None:
    """Dijkstra's search, backwards from each row's goal. Entering a node costs the weight of its side.

    With only two weights it needs no heap: a queue for each side stays in order by itself.
    """
    right, wrong = np.empty(len(sides), np.uint32), np.empty(len(sides), np.uint32)
    for row, node in enumerate(goals):
        costs = table[row]
        if costs[node] == _AVOIDED:
            continue
        costs[node], cost = 0, weights[sides[node]]
        right_head = right_end = wrong_head = wrong_end = 0
        while cost < UNREACHABLE:
            for place in range(first[node], first[node + np.uint32(1)]):
                source = sources[place]
                if costs[source] == UNREACHABLE:
                    costs[source] = cost
                    right[right_end], wrong[wrong_end] = source, source
                    right_end, wrong_end = right_end + 1 - sides[source], wrong_end + sides[source]
            by_right = costs[right[right_head]] + weights[0] if right_head < right_end else UNREACHABLE
            by_wrong = costs[wrong[wrong_head]] + weights[1] if wrong_head < wrong_end else UNREACHABLE
            if by_right <= by_wrong:
                node, cost, right_head = right[right_head], by_right, right_head + 1
            else:
                node, cost, wrong_head = wrong[wrong_head], by_wrong, wrong_head + 1
