"""Which signals exchange traffic, and which are so close together that they work as one junction."""

import heapq
from collections import defaultdict

import numpy as np
from scipy.spatial import KDTree

from wayside_envs.signals.scenario import NEIGHBOUR, NEIGHBOURS, NONE, Network

NEAR = 60.0
"""From centre to centre. The road between such signals holds a few vehicles, so one's queue is the other's doing."""
FURTHEST = 600.0


def find_neighbours(lanes: np.ndarray, movements: np.ndarray, count: int) -> np.ndarray:
    """By intersection: the nearest ones to or from which a road leads through no other signal."""
    roads, lengths = lanes["road"].tolist(), dict(lanes[["road", "length"]].tolist())
    onward, exits = defaultdict(set), defaultdict(set)
    for source, target, signal in movements[["source", "target", "intersection"]].tolist():
        onward[roads[source]].add((roads[target], signal))
        exits[signal].add(roads[target])
    distances: list[dict[int, float]] = [{} for _ in range(count)]
    for start in range(count):
        heap, reached = sorted((lengths[road], road) for road in exits[start]), set(exits[start])
        while heap and heap[0][0] < FURTHEST:
            distance, road = heapq.heappop(heap)
            for target, signal in onward[road]:
                if signal == NONE and target not in reached:
                    reached.add(target)
                    heapq.heappush(heap, (distance + lengths[target], target))
                elif signal not in (NONE, start):
                    distances[start][signal] = distances[signal][start] = min(
                        distance, distances[start].get(signal, distance)
                    )
    neighbours = np.full((count, NEIGHBOURS), np.array((NONE, 0), NEIGHBOUR))
    for own, found in zip(neighbours, distances, strict=True):
        nearest = sorted(found.items(), key=lambda pair: pair[::-1])[:NEIGHBOURS]
        own[: len(nearest)] = nearest
    return neighbours


def find_partners(network: Network) -> np.ndarray:
    """By intersection: the nearest other one, or itself if none is near."""
    places, own = np.column_stack([network.intersections[axis] for axis in "xy"]), np.arange(len(network.names))
    _, nearest = KDTree(places).query(places, k=[2], distance_upper_bound=NEAR)
    return np.where(nearest[:, 0] < len(own), nearest[:, 0], own)
