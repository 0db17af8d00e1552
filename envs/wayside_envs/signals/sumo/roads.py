"""A SUMO net as a `Network`, read beside a running libsumo or TraCI."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate, pairwise, permutations
from typing import Any

import numpy as np
import sumolib

from wayside_envs.errors import InputError
from wayside_envs.signals.neighbours import find_neighbours
from wayside_envs.signals.scenario import INTERSECTION, LANE, LINK, MAX_LANES, MOVEMENT, NONE, RIVAL, STAGE, Network
from wayside_envs.signals.sumo.messages import Way, Wiring
from wayside_envs.signals.sumo.plans import PROTECTED, UNLIT, Plan, read_plan
from wayside_envs.signals.sumo.programs import GREEN, Program
from wayside_envs.signals.sumo.vehicles import ACCESS
from wayside_envs.signals.waits import with_planned_waits

ROAD_TYPE_SPEEDS = (11.0, 19.0)
"""A signal is on an arterial or a highway if its fastest approach is above these."""
BREADTH, COURSE_POINTS = 3.0, 40
"""Two ways across a junction are in each other's way while their centre lines are nearer than this."""


def read_network(sumo: Any, programs: dict[str, list[Program]]) -> tuple[Network, Wiring]:
    """`programs` has those of an episode, for each signal that may be an agent."""
    net = sumolib.net.readNet(sumo.simulation.getOption("net-file"), withInternal=True, withPedestrianConnections=True)
    lanes = _driven_lanes(net)
    numbers, links = {lane: number for number, lane in enumerate(lanes)}, _links(lanes)
    by_signal = _by_signal(links)
    plans = {name: plan for name, own in programs.items() if name in by_signal and (plan := read_plan(sumo, name, own))}
    if not plans:
        raise InputError("the network has no traffic light with two or more green phases")

    roads = {edge: road for road, edge in enumerate(dict.fromkeys(lane.getEdge() for lane in lanes))}
    shapes = [lane.getShape() for lane in lanes]
    spans = pairwise(accumulate(map(len, shapes), initial=0))
    described = np.array(
        [
            (roads[x.getEdge()], x.getLength(), x.getSpeed(), *at, _barred(x))
            for x, at in zip(lanes, spans, strict=True)
        ],
        LANE,
    )
    firsts = dict(zip(plans, accumulate((len(plan.links) for plan in plans.values()), initial=0), strict=False))
    movements, gives_way = (
        np.array([*_movements(net, links, numbers, plans, firsts)], MOVEMENT),
        sorted(_gives_way(links)),
    )
    rivals = [(firsts[name] + a, firsts[name] + b, foe) for name, plan in plans.items() for a, b, foe in plan.rivals]
    network = Network(
        lanes=described,
        movements=movements,
        gives_way=np.array(gives_way, np.int32).reshape(-1, 2),
        intersections=np.array([_intersection(by_signal[name], plan) for name, plan in plans.items()], INTERSECTION),
        stages=np.array([(n, *stage) for n, plan in enumerate(plans.values()) for stage in plan.stages], STAGE),
        links=np.array([(n, *link) for n, plan in enumerate(plans.values()) for link in plan.links], LINK),
        rivals=np.array(rivals, RIVAL),
        neighbours=find_neighbours(described, movements, len(plans)),
        points=np.concatenate(shapes).astype(np.float32),
        names=tuple(plans),
        clearances=_clearances(net, links, gives_way),
        crossings=np.array([at for plan in plans.values() for at in plan.crossings], np.float32).reshape(-1, 2),
    )
    return with_planned_waits(network), Wiring(tuple(edge.getID() for edge in roads), firsts, _ways(links, plans))


def _links(lanes: list[Any]) -> list[Any]:
    kept = set(lanes)
    return [link for lane in lanes for link in lane.getOutgoing() if link.getToLane() in kept]


def _by_signal(links: list[Any]) -> dict[str, list[Any]]:
    by_signal = defaultdict(list)
    for link in links:
        if link.getTLSID() and link.getTLLinkIndex() >= 0:
            by_signal[link.getTLSID()].append(link)
    return by_signal


def _barred(lane: Any) -> int:
    return sum(bit for name, bit in ACCESS.items() if not lane.allows(name))


def _driven_lanes(net: Any) -> list[Any]:
    """All but the pavements."""
    lanes = []
    for edge in net.getEdges(withInternal=False):
        lanes += (own := [lane for lane in edge.getLanes() if any(map(lane.allows, ACCESS))])
        if len(own) > MAX_LANES:
            raise InputError(f"the edge '{edge.getID()}' has more than {MAX_LANES} lanes, which is the limit")
    return lanes


def _movements(
    net: Any, links: list[Any], numbers: dict[Any, int], plans: dict[str, Plan], firsts: dict[str, int]
) -> Iterator[tuple]:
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
        bits = [
            sum((letter in kinds) << at for at, letter in enumerate(letters)) for kinds in (GREEN + UNLIT, PROTECTED)
        ]
        ends = numbers[link.getFromLane()], numbers[link.getToLane()]
        barred = functools.reduce(int.__or__, map(_barred, [link.getFromLane(), *inside, link.getToLane()]))
        light = firsts[name] + index if name and index >= 0 else NONE
        yield *ends, length, speed, wait_at, signals.get(name, NONE), *bits, light, barred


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
    return x, y, len(plan.states), 0, road_type


def _ways(links: list[Any], plans: dict[str, Plan]) -> dict[tuple[str, int], list[Way]]:
    ways = defaultdict(list)
    for number, link in enumerate(links):
        if link.getTLSID() in plans:
            way = Way(number, (link.getFrom().getID(), link.getTo().getID()), link.getFromLane().getID())
            ways[link.getTLSID(), link.getTLLinkIndex()].append(way)
    return dict(ways)
