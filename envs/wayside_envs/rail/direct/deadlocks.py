"""Finding the trains that can never move again."""

import numpy as np

from wayside_envs.compiled import inline, kernel
from wayside_envs.rail.network import NOWHERE
from wayside_envs.rail.state import NOBODY, Railway


@inline
def find_deadlocks(railway: Railway, journeys: np.ndarray, suspects: np.ndarray) -> None:
    """Mark the largest set of trains whose exits are all held within the set, unless they may form a ring.

    Flatland lets a ring of trains move on together, but no two swap places.
    """
    nodes, holder, trains, count = railway.nodes, railway.holder, railway.trains, 0
    for place in range(railway.episode[0].active):
        index = railway.active[place]
        if journeys[index].waits_for != NOBODY and trains[index].node != NOWHERE and not journeys[index].deadlocked:
            journeys[index].boxed_in, suspects[count] = True, index
            count += 1
    count = _release(nodes, holder, trains, journeys, suspects, count)
    if count:
        _release_rings(nodes, holder, trains, journeys, suspects[:count])
        for index in suspects[: _release(nodes, holder, trains, journeys, suspects, count)]:
            journeys[index].deadlocked = True


@inline
def _train_beyond(nodes: np.ndarray, holder: np.ndarray, node: int, way: int) -> int:
    beyond = nodes[node].exits[way]
    return NOBODY if beyond == NOWHERE else holder[nodes[beyond].resource]


@kernel
def _release(
    nodes: np.ndarray, holder: np.ndarray, trains: np.ndarray, journeys: np.ndarray, suspects: np.ndarray, count: int
) -> int:
    """Drop the suspects that have an exit which is free or may become so. Returns how many are left."""
    before = count + 1
    while count < before:
        before, count = count, 0
        for place in range(before):
            index = suspects[place]
            for way in range(2):
                other = _train_beyond(nodes, holder, trains[index].node, way)
                if nodes[trains[index].node].exits[way] != NOWHERE:
                    journeys[index].boxed_in &= other != NOBODY and journeys[other].boxed_in
            if journeys[index].boxed_in:
                suspects[count] = index
                count += 1
    return count


@kernel
def _release_rings(
    nodes: np.ndarray, holder: np.ndarray, trains: np.ndarray, journeys: np.ndarray, suspects: np.ndarray
) -> None:
    for index in suspects:
        journeys[index].in_ring = True
    changed = True
    while changed:
        changed = False
        for index in suspects:
            if journeys[index].in_ring and not _can_follow(nodes, holder, trains, journeys, index):
                journeys[index].in_ring, changed = False, True
    for index in suspects:
        journeys[index].boxed_in, journeys[index].in_ring = not journeys[index].in_ring, False


@inline
def _can_follow(nodes: np.ndarray, holder: np.ndarray, trains: np.ndarray, journeys: np.ndarray, index: int) -> bool:
    """Whether a train of the ring is ahead of this one, and has a third ahead of it."""
    for way in range(2):
        ahead = _train_beyond(nodes, holder, trains[index].node, way)
        if ahead != NOBODY and journeys[ahead].in_ring:
            for its_way in range(2):
                third = _train_beyond(nodes, holder, trains[ahead].node, its_way)
                if third != NOBODY and third != index and journeys[third].in_ring:
                    return True
    return False
