"""A SUMO net as a `Network`. Runs in a SUMO process."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from itertools import permutations
from typing import Any

import numpy as np
import sumolib

from wayside_envs.errors import InputError
from wayside_envs.signals.scenario import INTERSECTION, LANE, MAX_LANES, MOVEMENT, NONE, STAGE, Network
from wayside_envs.signals.sumo.messages import Wiring
from wayside_envs.signals.sumo.plans import Plan, read_plan

GREENS, PROTECTED = "GgsoO", "GO"
"""The states in which a link may go. `s` is a turn on red after a stop, and `o` and `O` are lights that are off."""
ROAD_TYPE_SPEEDS = (11.0, 19.0)
"""A signal is on an arterial or a highway if its fastest approach is above these."""
BREADTH, COURSE_POINTS = 3.0, 40
"""Two ways across a junction are in each other's way while their centre lines are nearer than this."""

Turn = tuple[str, str, str]
"""From an edge to an edge, for a class of vehicle. Both edges are the same for the start of a route."""


def read_network(path: str, turns: set[Turn]) -> tuple[Network, Wiring]:
    net = sumolib.net.readNet(path, withInternal=True, withPedestrianConnections=True)
    plans_for_cars = _plans(_by_signal(_links(_driven_lanes(net, turns, {}))))
    lanes = _driven_lanes(net, turns, plans_for_cars)
    numbers, links = {lane: number for number, lane in enumerate(lanes)}, _links(lanes)
    plans = _plans(by_signal := _by_signal(links))
    if not plans:
        raise InputError("the network has no traffic light with two or more green phases")

    roads = {edge: road for road, edge in enumerate(dict.fromkeys(lane.getEdge() for lane in lanes))}
    shapes = [lane.getShape() for lane in lanes]
    ends = np.cumsum([0, *map(len, shapes)]).tolist()
    described = [(roads[x.getEdge()], x.getLength(), x.getSpeed(), ends[n], ends[n + 1]) for n, x in enumerate(lanes)]
    gives_way = sorted(_gives_way(links))
    network = Network(
        lanes=np.array(described, LANE),
        movements=np.array(list(_movements(net, links, numbers, plans)), MOVEMENT),
        gives_way=np.array(gives_way, np.int32).reshape(-1, 2),
        intersections=np.array([_intersection(by_signal[name], plan) for name, plan in plans.items()], INTERSECTION),
        stages=np.array([(n, *stage) for n, plan in enumerate(plans.values()) for stage in plan.stages], STAGE),
        points=np.concatenate(shapes).astype(np.float32),
        names=tuple(plans),
        clearances=_clearances(net, links, gives_way),
    )
    states = tuple(plan.states for plan in plans.values())
    return network, Wiring(tuple(edge.getID() for edge in roads), states, _link_movements(net, links, plans))


def _links(lanes: list[Any]) -> list[Any]:
    kept = set(lanes)
    return [link for lane in lanes for link in lane.getOutgoing() if link.getToLane() in kept]


def _by_signal(links: list[Any]) -> dict[str, list[Any]]:
    by_signal = defaultdict(list)
    for link in links:
        if link.getTLSID() and link.getTLLinkIndex() >= 0:
            by_signal[link.getTLSID()].append(link)
    return by_signal


def _plans(by_signal: dict[str, list[Any]]) -> dict[str, Plan]:
    return {
        name: plan
        for name, own in sorted(by_signal.items())
        if (plan := read_plan(name, [link.getTLLinkIndex() for link in own]))
    }


def _is_never_green(link: Any, plans: dict[str, Plan]) -> bool:
    plan, index = plans.get(link.getTLSID()), link.getTLLinkIndex()
    return plan is not None and index >= 0 and not any(state[index] in GREENS for state in plan.states)


def _driven_lanes(net: Any, turns: set[Turn], plans: dict[str, Plan]) -> list[Any]:
    """Those for cars, and one for buses or bikes where a route has no other way, or no green in these plans."""
    edges = net.getEdges(withInternal=False)
    kept = {lane for edge in edges for lane in edge.getLanes() if lane.allows("passenger")}
    for source, target, kind in sorted(turns):
        edge = net.getEdge(source)
        links = edge.getConnections(net.getEdge(target))
        own = [link for link in links if link.getFromLane().allows(kind) and link.getToLane().allows(kind)]
        is_starved = own and all(_is_never_green(link, plans) for link in own)
        ways = [(link.getFromLane(), link.getToLane()) for link in (own if is_starved else links)]
        ways = ways if source != target else [(lane,) for lane in edge.getLanes()]
        if not ways:
            raise InputError(f"a route goes from the edge '{source}' to '{target}', and no lane joins them")
        if not any(kept.issuperset(way) for way in ways):
            kept.update(max(ways, key=lambda way: all(lane.allows(kind) for lane in way)))
    for edge in edges:
        if len(kept.intersection(edge.getLanes())) > MAX_LANES:
            raise InputError(f"the edge '{edge.getID()}' has more than {MAX_LANES} lanes, which is the limit")
    return [lane for edge in edges for lane in edge.getLanes() if lane in kept]


def _movements(net: Any, links: list[Any], numbers: dict[Any, int], plans: dict[str, Plan]) -> Iterator[tuple]:
    signals = {name: number for number, name in enumerate(plans)}
    controlled = {(link.getFrom(), link.getTo()): link.getTLSID() for link in links if link.getTLSID() in plans}
    for link in links:
        inside = list(_internal_lanes(net, link))
        length = sum(lane.getLength() for lane in inside)
        speed = min(lane.getSpeed() for lane in inside or [link.getToLane()])
        wait_at = inside[0].getLength() if len(inside) > 1 else 0
        name, index = controlled.get((link.getFrom(), link.getTo()), ""), link.getTLLinkIndex()
        # A link without a light, beside one that has, may always go.
        letters = [state[index] if index >= 0 else "g" for state in plans[name].states] if name else []
        bits = [sum((letter in kinds) << at for at, letter in enumerate(letters)) for kinds in (GREENS, PROTECTED)]
        ends = numbers[link.getFromLane()], numbers[link.getToLane()]
        yield *ends, length, speed, wait_at, signals.get(name, NONE), *bits


def _internal_lanes(net: Any, link: Any) -> Iterator[Any]:
    while link.getViaLaneID():
        yield (lane := net.getLane(link.getViaLaneID()))
        link = lane.getOutgoing()[0]


def _gives_way(links: list[Any]) -> Iterator[tuple[int, int]]:
    """Where two links without lights give way to each other, as in a zip merge, the first has priority."""
    by_junction = defaultdict(list)
    for number, link in enumerate(links):
        by_junction[link.getJunction()].append((number, link))
    for junction, own in by_junction.items():
        if junction.hasFoes():
            pairs = {(a, b) for (a, minor), (b, major) in permutations(own, 2) if junction.forbids(major, minor)}
            yield from ((a, b) for a, b in pairs if a > b or (b, a) not in pairs or links[a].getTLSID())


def _clearances(net: Any, links: list[Any], pairs: list[tuple[int, int]]) -> np.ndarray:
    @functools.cache
    def course(number: int) -> tuple[np.ndarray, np.ndarray]:
        """Points along the way across the junction, as complex numbers, and how far each is from its end."""
        shapes = [lane.getShape() for lane in _internal_lanes(net, links[number])]
        corners = np.array([complex(*point) for shape in shapes for point in shape] or [0])[::-1]
        along = np.cumsum([0, *abs(np.diff(corners))])
        distances = np.linspace(0, along[-1], COURSE_POINTS)
        return np.interp(distances, along, corners), distances

    def clearance(number: int, other: int) -> float:
        points, distances = course(number)
        apart = abs(points[:, None] - course(other)[0]).min(axis=1)
        return distances[np.argmax(apart <= max(BREADTH, apart.min()))]

    return np.array([(clearance(a, b), clearance(b, a)) for a, b in pairs], np.float32).reshape(-1, 2)


def _intersection(links: list[Any], plan: Plan) -> tuple:
    x, y = np.mean([link.getJunction().getCoord() for link in links], axis=0)
    road_type = np.searchsorted(ROAD_TYPE_SPEEDS, max(link.getFromLane().getSpeed() for link in links))
    return x, y, len(plan.states), plan.offset, road_type


def _link_movements(net: Any, links: list[Any], plans: dict[str, Plan]) -> dict[tuple[str, int], int]:
    own = {(link.getTLSID(), link.getTLLinkIndex()): n for n, link in enumerate(links) if link.getTLSID() in plans}
    between = {(links[number].getFrom(), links[number].getTo()): number for number in reversed(own.values())}
    like = {
        (name, index): between[edges]
        for name in plans
        for source, target, index in net.getTLS(name).getConnections()
        if (edges := (source.getEdge(), target.getEdge())) in between
    }
    return like | own
