"""Flatland's `TreeObsForRailEnv` with its `ShortestPathPredictorForRailEnv`, value for value.

A tree is an array with a row for each node: a node, then its subtrees to the left, forward, right and back.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from wayside_envs.compiled import Record, entry, inline, kernel
from wayside_envs.rail.distances import UNREACHABLE
from wayside_envs.rail.network import DIAMOND, LEFT, NOWHERE, RIGHT, Network
from wayside_envs.rail.state import DONE, NOBODY, Railway

NODE_FEATURES = (
    *("dist_own_target_encountered", "dist_other_target_encountered", "dist_other_agent_encountered"),
    *("dist_potential_conflict", "dist_unusable_switch", "dist_to_next_branch", "dist_min_to_target"),
    *("num_agents_same_direction", "num_agents_opposite_direction", "num_agents_malfunctioning"),
    *("speed_min_fractional", "num_agents_ready_to_depart"),
)
OWN_TARGET, OTHER_TARGET, OTHER_TRAIN, CONFLICT, UNUSABLE_SWITCH, NEXT_BRANCH, TO_TARGET = range(7)
SAME_WAY, OTHER_WAY, MALFUNCTION, SPEED, READY_TO_DEPART = range(7, 12)
BRANCHES = "LFRB"
END = -1

PLACE = np.dtype(
    [
        ("cell", np.int32),
        ("spot", np.int32),  # the cell as the predictor numbers it, which confuses some on a grid higher than wide
        ("leaving", np.int32, 4),  # the next node in each direction, or NOWHERE
        ("transitions", np.int32),  # of the whole cell; a plain crossing counts as straight track
    ]
)
CELL = np.dtype([("train", np.int32), ("off_map", np.int32), ("is_target", np.bool_)], align=True)
STAY = np.dtype([(name, np.int32) for name in ("train", "spot", "heading", "first", "last", "next")])
"""The steps for which a train is predicted to be in one cell, in a list of all such for that cell."""
BRANCH = np.dtype([(name, np.int32) for name in ("node", "distance", "below")])
"""Where a node's stretch of track starts, and the number of nodes in each of its subtrees."""


def node_names(depth: int, name: str = "") -> list[str]:
    """In the order of a tree's rows. The root is `root`, and `LF` is forward after left."""
    below = [node for branch in BRANCHES * (depth > 0) for node in node_names(depth - 1, name + branch)]
    return [name or "root", *below]


class Lookout(NamedTuple):
    places: np.ndarray
    """By node."""
    cells: np.ndarray
    first_stay: np.ndarray
    """By spot."""
    stays: np.ndarray
    branches: np.ndarray
    walks: np.ndarray
    """One element: how many stretches have been explored."""
    last_walk: np.ndarray
    """By node: the last of those that passed it."""
    prediction_depth: int
    """Below 0 without a predictor."""


class TreeObserver:
    """For one episode. A `prediction_depth` of 0 stands for no predictor.

    That is also what flatland-rl 4.3.0 gives with one: it looks for a list among numbers, and so finds no conflict.
    """

    def __init__(self, network: Network, railway: Railway, depth: int = 2, prediction_depth: int = 0) -> None:
        places, names = _places(network), node_names(depth)
        cells, branches = np.zeros(places["cell"].max() + 1, CELL), np.zeros(len(names), BRANCH)
        for first, end in railway.stops[railway.trains["target"]][["first_platform", "end_platform"]].tolist():
            cells["is_target"][places["cell"][railway.platforms["node"][first:end]]] = True
        cells["train"] = NOBODY
        branches["below"] = [(4 ** (depth - len(name) * (name != "root")) - 1) // 3 for name in names]
        first_stay = np.full(places["spot"].max() + 1, END, np.int32)
        stays = np.zeros(len(railway.trains) * prediction_depth, STAY)
        walks = np.zeros(1, np.int64), np.zeros(len(places), np.int64)
        self._railway = railway
        self._lookout = Lookout(places, cells, first_stay, stays, branches, *walks, prediction_depth or -1)

    def __call__(self, trains: np.ndarray) -> np.ndarray:
        """The trees of these trains now, by train, node and feature. A node that is not there has minus infinity."""
        trains = np.asarray(trains, np.int64)
        if trains.size and not 0 <= trains.min() <= trains.max() < len(self._railway.trains):
            raise ValueError(f"the trains must be numbers from 0 to {len(self._railway.trains) - 1}")
        trees = np.full((len(trains), len(self._lookout.branches), len(NODE_FEATURES)), -np.inf)
        _observe(self._railway, self._lookout, trains, trees)
        return trees


_known: WeakKeyDictionary[Network, np.ndarray] = WeakKeyDictionary()


def _places(network: Network) -> np.ndarray:
    if network not in _known:
        (rows, columns, _), width = network.places.T, network.grid.shape[1]
        places, codes = np.zeros(len(rows), PLACE), network.grid[rows, columns]
        places["cell"] = np.unique(rows * width + columns, return_inverse=True)[1]
        places["spot"] = np.unique(columns * width + rows, return_inverse=True)[1]
        places["transitions"] = np.where(codes == DIAMOND, 2, (codes[:, None] >> np.arange(16) & 1).sum(axis=1))
        places["leaving"] = NOWHERE
        nodes, ways = np.nonzero(network.nodes["exits"] != NOWHERE)
        exits = network.nodes["exits"][nodes, ways]
        places["leaving"][nodes, network.nodes["heading"][exits]] = exits
        _known[network] = places
    return _known[network]


@entry
def _observe(railway: Railway, lookout: Lookout, trains: np.ndarray, trees: np.ndarray) -> None:
    stays = 0
    for index in range(len(railway.trains)):
        train = railway.trains[index]
        cell = lookout.cells[lookout.places[_position(train)].cell]
        if train.node != NOWHERE:
            cell.train = index
        elif train.state != DONE:
            cell.off_map += 1
        if lookout.prediction_depth > 0:
            stays = _predict(railway, lookout, index, stays)
    for row in range(len(trains)):
        _grow(railway, lookout, trains[row], trees[row])
    for index in range(len(railway.trains)):
        cell = lookout.cells[lookout.places[_position(railway.trains[index])].cell]
        cell.train, cell.off_map = NOBODY, 0
    for stay in range(stays):
        lookout.first_stay[lookout.stays[stay].spot] = END


@inline
def _position(train: Record) -> int:
    """A train counts as being at its origin until it enters, and at its target once it has arrived."""
    node = train.wanted if train.state == DONE else train.node
    return train.start if node == NOWHERE else node


@inline
def _to_target(railway: Railway, train: Record, node: int) -> float:
    cells, target = UNREACHABLE, railway.stops[train.target]
    for place in range(target.first_platform, target.end_platform):
        cells = min(cells, railway.cells_to[railway.platforms[place].row, node])
    return np.inf if cells == UNREACHABLE else float(cells)


@inline
def _target_cell(railway: Railway, lookout: Lookout, train: Record) -> int:
    return lookout.places[railway.platforms[railway.stops[train.target].first_platform].node].cell


@inline
def _predict(railway: Railway, lookout: Lookout, index: int, count: int) -> int:
    """Add the stays of one train on its shortest path, at a whole number of steps a cell. Returns their new count."""
    train, depth = railway.trains[index], lookout.prediction_depth
    node, pace, target = _position(train), train.speed_unit // train.top_speed, _target_cell(railway, lookout, train)
    moves = int(min(_to_target(railway, train, node), depth - 1)) if _to_target(railway, train, node) < np.inf else 0
    for move in range(moves + 1):
        stay, place = lookout.stays[count], lookout.places[node]
        is_last = move == moves or place.cell == target or (move + 1) * pace > depth
        stay.train, stay.spot, stay.heading = index, place.spot, railway.nodes[node].heading
        stay.first, stay.last = move * pace, depth if is_last else (move + 1) * pace - 1
        stay.next, lookout.first_stay[place.spot] = lookout.first_stay[place.spot], count
        count += 1
        if is_last:
            break
        node = _shortest_exit(railway, train, railway.nodes[node])
    return count


@inline
def _shortest_exit(railway: Railway, train: Record, here: Record) -> int:
    """The leftmost of equals."""
    best, least = here.exits[0], np.inf
    if here.exits[1] != NOWHERE:
        for action in range(LEFT, RIGHT + 1):
            if here.after[action] != NOWHERE and _to_target(railway, train, here.after[action]) < least:
                best, least = here.after[action], _to_target(railway, train, here.after[action])
    return best


@kernel
def _grow(railway: Railway, lookout: Lookout, index: int, tree: np.ndarray) -> None:
    train, branches, root = railway.trains[index], lookout.branches, tree[0]
    node = _position(train)
    for feature in range(len(root)):
        root[feature] = 0
    root[TO_TARGET], root[MALFUNCTION] = _to_target(railway, train, node), train.down
    root[SPEED] = train.speed / train.speed_unit
    for number in range(len(branches)):
        branches[number].node = NOWHERE
    _branch_out(railway, lookout, 0, node, 0)
    for number in range(1, len(branches)):
        if branches[number].node != NOWHERE:
            _explore(railway, lookout, index, number, tree[number])


@inline
def _branch_out(railway: Railway, lookout: Lookout, number: int, node: int, distance: int) -> None:
    """Where there is only one way on, as at a dead end, it counts as forward."""
    here, below = railway.nodes[node], lookout.branches[number].below
    if below == 0 or here.exits[0] == NOWHERE:
        return
    forward = railway.nodes[here.exits[0]].heading if here.exits[1] == NOWHERE else here.heading
    for side in range(4):
        branch = lookout.branches[number + 1 + side * below]
        branch.node, branch.distance = lookout.places[node].leaving[(forward + side + 3) % 4], distance + 1


@inline
def _explore(railway: Railway, lookout: Lookout, index: int, number: int, out: np.ndarray) -> None:
    """Follow the track to the train's target, a switch or a dead end, or once round a loop."""
    train, node, distance = railway.trains[index], lookout.branches[number].node, lookout.branches[number].distance
    target, pace = _target_cell(railway, lookout, train), 1.0 / (train.top_speed / train.speed_unit)
    for feature in range(len(out)):
        out[feature] = np.inf if feature <= TO_TARGET else feature == SPEED
    lookout.walks[0] += 1
    while True:
        place, here = lookout.places[node], railway.nodes[node]
        closes_loop, lookout.last_walk[node] = lookout.last_walk[node] == lookout.walks[0], lookout.walks[0]
        _note_trains(railway, lookout.cells[place.cell], here.heading, distance, out)
        time = int(distance * pace)
        if out[CONFLICT] == np.inf and time <= lookout.prediction_depth and lookout.first_stay[place.spot] != END:
            out[CONFLICT] = distance if _has_conflict(railway, lookout, index, node, time) else np.inf
        if place.cell == target:
            out[OWN_TARGET], out[NEXT_BRANCH], out[TO_TARGET] = distance, distance, 0
            return
        if lookout.cells[place.cell].is_target:
            out[OTHER_TARGET] = min(out[OTHER_TARGET], distance)
        if here.exits[0] == NOWHERE or closes_loop:
            out[TO_TARGET] = _to_target(railway, train, node)
            return
        if here.exits[1] != NOWHERE or place.transitions == 1:
            out[NEXT_BRANCH], out[TO_TARGET] = distance, _to_target(railway, train, node)
            _branch_out(railway, lookout, number, node, distance)
            return
        if place.transitions > 2:
            out[UNUSABLE_SWITCH] = min(out[UNUSABLE_SWITCH], distance)
        node, distance = here.exits[0], distance + 1


@inline
def _note_trains(railway: Railway, cell: Record, heading: int, distance: int, out: np.ndarray) -> None:
    if cell.train == NOBODY:
        return
    other = railway.trains[cell.train]
    out[OTHER_TRAIN], out[MALFUNCTION] = min(out[OTHER_TRAIN], distance), max(out[MALFUNCTION], other.down)
    out[READY_TO_DEPART] += cell.off_map
    if railway.nodes[other.node].heading == heading:
        out[SAME_WAY] += 1
        out[SPEED] = min(out[SPEED], other.speed / other.speed_unit)
    else:
        out[OTHER_WAY] += 1


@inline
def _has_conflict(railway: Railway, lookout: Lookout, index: int, node: int, time: int) -> bool:
    """Decided at the first of this step, the one before and the one after in which another train is predicted here."""
    place, heading = lookout.places[node], railway.nodes[node].heading
    for step in (time, max(time - 1, 0), min(time + 1, lookout.prediction_depth)):
        has_other, conflicts, number = False, False, lookout.first_stay[place.spot]
        while number != END and not (has_other and conflicts):
            stay = lookout.stays[number]
            if stay.first <= step <= stay.last:
                opposes = stay.heading != heading and place.leaving[(stay.heading + 2) % 4] != NOWHERE
                has_other |= stay.train != index
                conflicts |= opposes or railway.trains[stay.train].state == DONE
            number = stay.next
        if has_other:
            return conflicts
    return False
