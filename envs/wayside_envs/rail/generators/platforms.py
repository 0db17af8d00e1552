"""The platforms of one scene and the distances between them, worked out once for each network."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from wayside_envs.rail.distances import UNREACHABLE
from wayside_envs.rail.network import Network

PLATFORM_DETOUR = 6
"""The most cells that running through an outer platform adds to a route."""


class Platforms(NamedTuple):
    """Here a platform is a cell with a heading. They are numbered by station, and within it by cell."""

    station_starts: np.ndarray
    """The platforms of station s are those from station_starts[s] up to station_starts[s + 1]."""
    distance: np.ndarray
    """Cells from one platform to another."""
    nearest: np.ndarray
    """By platform and station: the platform of that station that is reached first."""
    is_next: np.ndarray
    """By platform and station: whether a train gets there without passing a station of the scene."""
    nodes: np.ndarray
    """The node of each platform, and then the same nodes ordered by station and heading."""
    same_cell: np.ndarray
    """For each platform, the start and end in `nodes` of those in its cell."""
    same_way: np.ndarray
    """Likewise for those of its station that have its heading."""

    @property
    def station_count(self) -> int:
        return len(self.station_starts) - 1

    def has_line(self) -> bool:
        """Whether a train can run from some station to another."""
        # Every platform reaches its own station.
        reachable = np.take_along_axis(self.distance, self.nearest, axis=1) < UNREACHABLE
        return int(reachable.sum()) > len(self.distance)


_known: WeakKeyDictionary[Network, dict[str | None, Platforms]] = WeakKeyDictionary()


def scene_platforms(network: Network, scene: str | None) -> Platforms:
    """The platforms of the stations in a scene, or of all stations. The scene must have one on the track."""
    scenes = _known.setdefault(network, {})
    if scene not in scenes:
        scenes[scene] = _tabulate(network, scene_nodes(network, scene))
    return scenes[scene]


def scene_nodes(network: Network, scene: str | None) -> list[list[int]]:
    """The platform nodes of each station in a scene. A cell that is listed twice counts for one station only."""
    stations = [station for station in network.stations if scene is None or scene in station.scenes]
    owners = {cell: index for index, station in enumerate(stations) for cell in station.platforms}
    nodes: list[list[int]] = [[] for _ in stations]
    for cell, owner in owners.items():
        nodes[owner] += network.nodes_in(cell)
    return [own for own in nodes if own]


def _tabulate(network: Network, stations: list[list[int]]) -> Platforms:
    nodes = np.concatenate(stations).astype(np.int32)
    sizes = [len(own) for own in stations]
    starts = np.cumsum([0, *sizes])
    station = np.repeat(np.arange(len(stations)), sizes)
    goals = network.distances.rows(nodes)
    distance = np.ascontiguousarray(network.distances.cells[np.ix_(goals, nodes)].T)
    nearest = starts[:-1] + np.stack([own.argmin(axis=1) for own in np.hsplit(distance, starts[1:-1])], axis=1)
    is_next = np.array([_next_stations(distance, platform, own) for platform, own in enumerate(nearest)])

    rows, columns, heading = network.places[nodes].T
    cell = np.cumsum(np.diff([station, rows, columns], prepend=-1).any(axis=0))
    way = 4 * station + heading
    by_way = np.concatenate([nodes, nodes[np.argsort(way, kind="stable")]])
    return Platforms(starts, distance, nearest, is_next, by_way, _spans(cell), len(nodes) + _spans(way))


def _next_stations(distance: np.ndarray, platform: int, goals: np.ndarray) -> np.ndarray:
    direct = distance[platform, goals]
    first_part, second_part = distance[platform, :, None], distance[:, goals]
    passed = (first_part > 0) & (first_part < direct) & (first_part + second_part <= direct + PLATFORM_DETOUR)
    return (direct > 0) & (direct < UNREACHABLE) & ~passed.any(axis=0)


def _spans(keys: np.ndarray) -> np.ndarray:
    """Where the run of each key starts and ends once the keys are sorted."""
    ordered = np.sort(keys)
    return np.stack([ordered.searchsorted(keys, "left"), ordered.searchsorted(keys, "right")], axis=1)
