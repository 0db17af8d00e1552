"""The track as a graph. A node is a cell together with the heading of a train in it."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from wayside_envs.errors import InputError
from wayside_envs.rail.distances import Distances

NORTH, EAST, SOUTH, WEST = range(4)
OFFSETS = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])
"""Row and column of the next cell, by heading."""

DO_NOTHING, LEFT, FORWARD, RIGHT, STOP = range(5)
"""Flatland's actions."""

NOWHERE = -1
MAX_SIDE = 2_000
MAX_TRACK_CELLS = 100_000

NODE = np.dtype(
    [
        ("after", np.int32, 5),  # where each action leads; NOWHERE if Flatland calls it invalid
        ("exits", np.int32, 2),  # the different places among those, then NOWHERE
        ("resource", np.int32),  # what a train here occupies: the cell, or one level of a level-free crossing
        ("block", np.int32),  # what the interlocking reserves: the resource, or a few of them together
        ("heading", np.int8),
        ("wrong_side", np.bool_),  # on the left-hand half of a bundle of parallel tracks
    ],
    align=True,
)

Cell = tuple[int, int]
Position = tuple[Cell, int]
"""A cell and a heading."""


class Station(NamedTuple):
    platforms: tuple[Cell, ...]
    scenes: frozenset[str] = frozenset()
    """The named regions of the map that it belongs to."""
    name: str = ""


def transition_bit(heading: int, leaving: int) -> int:
    """The bit in a cell's code that lets a train with this heading leave in that direction."""
    return 1 << (15 - 4 * heading - leaving)


DIAMOND = sum(transition_bit(heading, heading) for heading in range(4))
"""The code of a crossing without switches."""


class Network:
    """A grid of Flatland's 16-bit cell codes, with its level-free crossings and stations.

    `off_track` has the origins of trains that the track does not allow. They are the last nodes, and lead nowhere.
    """

    def __init__(
        self,
        grid: np.ndarray,
        level_free: Iterable[Cell] = (),
        stations: Iterable[Station] = (),
        off_track: Iterable[Position] = (),
    ) -> None:
        _check_grid(grid)
        self.grid = grid.astype(np.uint16)
        self.level_free = frozenset(level_free)
        self.stations = tuple(stations)
        self.places = np.argwhere(self.grid[..., None] >> np.array([12, 8, 4, 0], np.uint16) & 15)
        """Row, column and heading of each node."""
        # A border of NOWHERE at the far edges also answers for index -1.
        self._node_at = np.full((grid.shape[0] + 1, grid.shape[1] + 1, 4), NOWHERE, np.int32)
        self._node_at[tuple(self.places.T)] = np.arange(len(self.places))
        self.places = self.places[_order_along_track(self._moves())]
        self._node_at[tuple(self.places.T)] = np.arange(len(self.places))

        self.nodes = np.zeros(len(self.places), NODE)
        self.nodes["heading"] = self.places[:, 2]
        self.nodes["after"] = self._moves()
        self.nodes["exits"] = _distinct(self.nodes["after"])
        self.nodes["resource"] = self._resources()
        self.nodes["block"] = _blocks(self.nodes)
        self.nodes["wrong_side"] = self._tracks_beside(turn=1) > self._tracks_beside(turn=3)
        self.off_track = {position: node for node, position in enumerate(off_track, len(self.nodes))}
        if self.off_track:
            self._add_off_track_nodes()
        self.resource_count = int(self.nodes["resource"].max()) + 1
        self.distances = Distances(self.nodes)

    def __reduce__(self) -> tuple[Any, ...]:
        return Network, (self.grid, self.level_free, self.stations, tuple(self.off_track))

    def node(self, cell: Cell, heading: int) -> int:
        """The node there, or NOWHERE if no train can be in that cell with that heading."""
        row, column = cell
        inside = 0 <= row < self.grid.shape[0] and 0 <= column < self.grid.shape[1] and 0 <= heading < 4
        return int(self._node_at[row, column, heading]) if inside else NOWHERE

    def nodes_at(self, cells: np.ndarray, headings: np.ndarray) -> np.ndarray:
        """Like `node`, for cells on the grid or next to it."""
        return self._node_at[cells[:, 0], cells[:, 1], headings]

    def nodes_in(self, cell: Cell) -> list[int]:
        return [node for heading in range(4) if (node := self.node(cell, heading)) != NOWHERE]

    def station_name(self, number: int) -> str:
        return self.stations[number].name or f"Station {number}"

    def origin(self, cell: Cell, heading: int) -> int:
        """Like `node`, but also finds those that are off the track."""
        return self.off_track.get((cell, heading), self.node(cell, heading))

    def with_origins(self, origins: Iterable[Position]) -> "Network":
        """This network, or a copy that has a node for each of these origins which lies on the grid."""
        height, width = self.grid.shape
        missing = sorted(
            ((row, column), heading)
            for (row, column), heading in set(origins)
            if 0 <= row < height and 0 <= column < width and 0 <= heading < 4
            if self.origin((row, column), heading) == NOWHERE
        )
        return Network(self.grid, self.level_free, self.stations, [*self.off_track, *missing]) if missing else self

    def _add_off_track_nodes(self) -> None:
        places = np.array([(*cell, heading) for cell, heading in self.off_track])
        nodes = np.zeros(len(places), NODE)
        nodes["after"], nodes["exits"], nodes["heading"] = NOWHERE, NOWHERE, places[:, 2]
        nodes["resource"] = nodes["block"] = self.nodes["resource"].max() + 1 + np.arange(len(nodes))
        self.places, self.nodes = np.concatenate([self.places, places]), np.concatenate([self.nodes, nodes], dtype=NODE)

    def _moves(self) -> np.ndarray:
        rows, columns, heading = self.places.T
        each = np.arange(len(heading))
        can_leave = (self.grid[rows, columns, None] >> (15 - 4 * heading[:, None] - np.arange(4)) & 1).astype(bool)
        ways = can_leave.sum(axis=1)
        for odd, feature in (
            (ways > 2, "a three-way switch"),
            ((ways > 1) & can_leave[each, (heading + 2) % 4], "a switch that reverses trains"),
        ):
            if odd.any():
                row, column, _ = self.places[odd.argmax()]
                raise InputError(f"cell ({row}, {column}): {feature} is not modelled")

        moves = np.empty((len(heading), 5), np.int32)
        for action, turn in ((DO_NOTHING, 0), (LEFT, 3), (FORWARD, 0), (RIGHT, 1), (STOP, 0)):
            wanted = (heading + turn) % 4
            at_switch = np.where(can_leave[each, wanted], wanted, heading)
            leaving = np.where(ways == 1, can_leave.argmax(axis=1), at_switch)
            reached = self._node_at[rows + OFFSETS[leaving, 0], columns + OFFSETS[leaving, 1], leaving]
            moves[:, action] = np.where(can_leave[each, leaving], reached, NOWHERE)
        return moves

    def _resources(self) -> np.ndarray:
        rows, columns, heading = self.places.T
        two_levels = np.zeros(self.grid.shape, bool)
        for cell in self.level_free:
            if self.nodes_in(cell):
                two_levels[cell] = True
        levels = 2 * (rows * self.grid.shape[1] + columns) + two_levels[rows, columns] * (heading % 2)
        _, first_node, resources = np.unique(levels, return_index=True, return_inverse=True)
        return first_node.argsort().argsort()[resources]

    def _tracks_beside(self, turn: int) -> np.ndarray:
        """How many tracks run parallel to each node on one side, up to the first gap."""
        heading = self.places[:, 2]
        count = np.zeros(len(heading), int)
        beside = np.arange(len(heading))
        while (beside != NOWHERE).any():
            rows, columns = (self.places[beside, :2] + OFFSETS[(heading + turn) % 4]).T
            neighbour = self._node_at[rows, columns, heading]
            straight = self.nodes["heading"][self.nodes["after"][neighbour, FORWARD]] == heading
            beside = np.where((beside != NOWHERE) & straight, neighbour, NOWHERE)
            count += beside != NOWHERE
        return count


def _check_grid(grid: np.ndarray) -> None:
    if grid.ndim != 2 or grid.dtype.kind not in "iu" or grid.size == 0 or grid.min() < 0 or grid.max() > 0xFFFF:
        raise InputError("the grid must be a rectangle of whole numbers from 0 to 65535")
    if max(grid.shape) > MAX_SIDE:
        raise InputError(f"the grid is {grid.shape[0]} by {grid.shape[1]} cells; the limit is {MAX_SIDE} a side")
    if not 0 < (track := np.count_nonzero(grid)) <= MAX_TRACK_CELLS:
        raise InputError(f"the grid has {track} cells of track; it must have 1 to {MAX_TRACK_CELLS}")


def _order_along_track(moves: np.ndarray) -> list[int]:
    """Nodes that follow each other get numbers that do, which spares the simulator most of its cache misses."""
    straight_on = moves[:, FORWARD].tolist()
    order: dict[int, None] = {}
    for node in [*np.setdiff1d(np.arange(len(moves)), straight_on).tolist(), *range(len(moves))]:
        while node != NOWHERE and node not in order:
            order[node] = None
            node = straight_on[node]
    return list(order)


def _distinct(moves: np.ndarray) -> np.ndarray:
    first = moves.max(axis=1)
    return np.stack([first, np.where(moves == first[:, None], NOWHERE, moves).max(axis=1)], axis=1)


def _blocks(nodes: np.ndarray) -> np.ndarray:
    """Flatland punishes braking on a switch with no way straight on, so it is one block with the cells beyond."""
    blocks = nodes["resource"].copy()
    for node in np.flatnonzero(nodes["after"][:, STOP] == NOWHERE):
        for beyond in nodes["exits"][node]:
            if beyond != NOWHERE:
                blocks[blocks == blocks[beyond]] = blocks[node]
    return blocks
