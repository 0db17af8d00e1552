"""Where trains mean to go, and so which track is contested.

A cell is a *haven* for a train if it has no switch or crossing, and no train on the map means to run through it the
other way. The cells up to the next haven are a *section*. A train outside a haven has *committed* itself to its own.
"""

from typing import NamedTuple

import numpy as np

from wayside_envs.compiled import Record, inline, kernel
from wayside_envs.rail.direct.driving import holder_of, next_on_route
from wayside_envs.rail.direct.scene import TRAFFIC, Scene
from wayside_envs.rail.network import NOWHERE, OFFSETS, Network
from wayside_envs.rail.state import NOBODY, STOPPED

ROUTES_AGE = 8
"""A route counts from when it is taken. What a train has left behind is forgotten every so many steps."""
LONGEST_ROUTE, LONGEST_SECTION = 200, 120
AMPLE_ROOM = 4


class Section(NamedTuple):
    length: int
    first_opposed: int
    """The first place that an opposing train is in or has committed itself to, or 0."""
    has_rival: bool
    """Whether a train that chooses earlier in this step is free to enter it from the other end."""
    room: int
    """Havens beyond it that no train ahead needs."""
    traffic: int
    """The most opposing trains that mean to use one of its cells."""


def no_traffic(network: Network) -> np.ndarray:
    """By node. A last element, which stays empty, answers for NOWHERE."""
    traffic, heading = np.zeros(len(network.nodes) + 1, TRAFFIC), network.places[:, 2]
    traffic["reverse"] = [*network.nodes_at(network.places[:, :2] - OFFSETS[heading], (heading + 2) % 4), NOWHERE]
    return traffic


@kernel
def survey_traffic(scene: Scene) -> None:
    episode, control, traffic = scene.railway.episode[0], scene.control[0], scene.traffic
    is_outdated = episode.step >= control.routes_at + ROUTES_AGE
    if is_outdated:
        control.routes_at = episode.step
        for node in range(len(traffic)):
            traffic[node].routes = 0
    for node in scene.marked[: control.marked]:
        traffic[node].committed = 0
    control.marked = 0
    for index in scene.railway.active[: episode.active]:
        train, journey = scene.railway.trains[index], scene.journeys[index]
        if train.node != NOWHERE and (is_outdated or not journey.is_counted):
            _count_route(scene, train, journey)
    for index in scene.railway.active[: episode.active]:
        train, journey = scene.railway.trains[index], scene.journeys[index]
        journey.is_exposed = train.node != NOWHERE and not _is_haven(scene, train.node, journey.beyond)
        journey.haven = _commit(scene, train, journey) if journey.is_exposed else NOWHERE
        journey.obstructed += journey.is_exposed and train.state == STOPPED


@inline
def _count_route(scene: Scene, train: Record, journey: Record) -> None:
    stop, goal, node, journey.is_counted = journey.stop, journey.goal, train.node, True
    for _ in range(LONGEST_ROUTE):
        stop, goal, node = next_on_route(scene, train, stop, goal, node)
        if node == NOWHERE:
            return
        scene.traffic[node].routes += 1


@inline
def _commit(scene: Scene, train: Record, journey: Record) -> int:
    """Returns the haven at the end of the section, if it has one."""
    stop, goal, node = next_on_route(scene, train, journey.stop, journey.goal, train.node)
    for _ in range(LONGEST_SECTION):
        if node == NOWHERE:
            break
        _marked(scene, node).committed += 1
        stop, goal, onward = next_on_route(scene, train, stop, goal, node)
        if _is_haven(scene, node, onward):
            return node
        node = onward
    return NOWHERE


@inline
def bid_for(scene: Scene, length: int) -> None:
    """Tell the trains that choose after this one that it may take so many cells of `scene.route`."""
    for place in range(1, length + 1):
        _marked(scene, scene.route[place].node).bids += 1


@inline
def withdraw_bids(scene: Scene, committed: int) -> None:
    """`committed` is how many nodes were marked before the first bid."""
    for node in scene.marked[: scene.control[0].marked]:
        scene.traffic[node].bids = 0
    scene.control[0].marked = committed


@inline
def _marked(scene: Scene, node: int) -> Record:
    if scene.traffic[node].committed + scene.traffic[node].bids == 0:
        scene.marked[scene.control[0].marked] = node
        scene.control[0].marked += 1
    return scene.traffic[node]


@inline
def against(scene: Scene, node: int) -> Record:
    """The traffic that crosses the border into this node's cell in the other direction."""
    return scene.traffic[scene.traffic[node].reverse]


@inline
def _is_haven(scene: Scene, node: int, onward: int) -> bool:
    is_plain = not scene.is_junction[scene.railway.nodes[node].resource]
    return is_plain and against(scene, node).routes + against(scene, onward).routes == 0


@inline
def next_section(scene: Scene, index: int, length: int) -> Section:
    """Along the first `length` places of `scene.route`."""
    route, journey = scene.route, scene.journeys[index]
    cells, first_opposed, has_rival, free, room, traffic = 0, 0, False, 0, -AMPLE_ROOM, 0
    for place in range(1, length):
        node, onward = route[place].node, route[place + 1].node if place + 1 < length else NOWHERE
        opposing, other = against(scene, node), holder_of(scene, node)
        if cells and opposing.routes:
            break
        if not cells:
            is_coming = other != NOBODY and scene.journeys[other].beyond == scene.traffic[node].reverse
            if not first_opposed and (opposing.committed or is_coming):
                first_opposed = place
            has_rival, traffic = has_rival or opposing.bids > 0, max(traffic, opposing.routes)
        if _is_haven(scene, node, onward):
            bound_here = scene.traffic[node].committed + scene.traffic[node].bids - (journey.haven == node)
            cells, free = cells or place, free + 1 - (other != NOBODY) - bound_here
            room = max(room, free)
        if onward == NOWHERE:
            cells, room = cells or place, AMPLE_ROOM
        if room >= AMPLE_ROOM:
            break
    return Section(cells, first_opposed, has_rival, room, traffic)
