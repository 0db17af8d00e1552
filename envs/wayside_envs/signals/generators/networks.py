"""From a town's streets to a network of lanes and movements."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from wayside_envs.ranges import pick
from wayside_envs.signals.generators.junctions import (
    LEFT,
    STRAIGHT,
    Arm,
    Way,
    conflict,
    find_axes,
    find_crossings,
    find_phases,
    find_ways,
)
from wayside_envs.signals.generators.settings import NetworkSettings
from wayside_envs.signals.generators.streets import Point, Street, lay_out
from wayside_envs.signals.neighbours import find_neighbours
from wayside_envs.signals.scenario import INTERSECTION, LANE, LINK, MAX_RED, MOVEMENT, NONE, RIVAL, STAGE, Network

LANE_WIDTH, KERB = 3.2, 4.0
SHORTEST_ROAD, POCKET = 5.0, 60.0
TURNING_SPEEDS = (math.inf, 6.5, 9.0)
"""Straight on, right and left."""
WAITING_POINT = 0.35
"""How far across a signalised junction a left-turner waits for a gap."""
WALKING_SPEED, LONGEST_CLEARANCE = 1.4, 12
"""Pedestrians get the time to cross, or on a wide street to reach its middle."""


class Layout(NamedTuple):
    network: Network
    """Without its plans, and the timings of its links for vehicles."""
    turns: np.ndarray
    """By movement: `STRAIGHT`, `RIGHT` or `LEFT`."""
    irregularity: float


def build_network(settings: NetworkSettings, rng: np.random.Generator) -> Layout:
    irregularity, pockets = pick(settings.irregularity, rng), pick(settings.pockets, rng)
    kerbs = rng.spawn(1)[0]
    crossings, exclusive = pick(settings.crossings, kerbs), pick(settings.exclusive, kerbs)
    town, site = lay_out(settings, irregularity, rng), _Site()
    radius: dict[Point, float] = defaultdict(float)
    for street in town.streets:
        for place in set(street[:2]) & town.junctions.keys():
            radius[place] = max(radius[place], KERB + LANE_WIDTH * street.lanes)
    arms: dict[Point, list[Arm]] = defaultdict(list)
    for street in town.streets:
        sides = street, street._replace(start=street.end, end=street.start)
        roads = []
        for side in sides:
            has_pocket = town.junctions.get(side.end, False) and rng.random() < pockets
            pocket = POCKET * (1 - irregularity * rng.random()) * has_pocket
            roads.append(site.add_direction(side, radius[side.start], radius[side.end], pocket))
        for side, (leaving, _), (_, entering) in zip(sides, roads, roads[::-1], strict=True):
            bearing = math.atan2(side.end[1] - side.start[1], side.end[0] - side.start[0])
            arms[side.start].append(Arm(bearing, entering, leaving, len(entering) > street.lanes))
    for place, has_signal in town.junctions.items():
        around = sorted(arms[place], key=lambda arm: arm.bearing)
        ways = find_ways(around)
        phases = find_phases(around, ways, settings.phasing, irregularity, rng) if has_signal else []
        has_crossings = has_signal and kerbs.random() < crossings
        walks = find_crossings(around, phases, kerbs.random() < exclusive) if has_crossings else []
        site.add_junction(place, around, ways, phases, walks)
    return Layout(*site.finish(settings.left_hand), irregularity)


class _Site:
    """The rows of a network's tables, as they are collected."""

    def __init__(self) -> None:
        self.lanes: list[tuple] = []
        self.points: list[complex] = []
        self.movements: list[tuple] = []
        self.turns: list[int] = []
        self.gives_way: list[tuple[int, int]] = []
        self.intersections: list[tuple] = []
        self.links: list[tuple] = []
        self.rivals: list[tuple[int, int, bool]] = []

    def add_direction(self, street: Street, head_room: float, tail_room: float, pocket: float) -> tuple[range, range]:
        """Returns the lanes at its start and at its end."""
        start, end = complex(*street.start), complex(*street.end)
        heading, length = (end - start) / abs(end - start), max(abs(end - start) - head_room - tail_room, SHORTEST_ROAD)
        pocket, start = min(pocket, length / 2), start + heading * head_room
        first = self._add_road(start, heading, length - pocket, street.lanes, street)
        if not pocket:
            return first, first
        last = self._add_road(start + heading * (length - pocket), heading, pocket, street.lanes + 1, street)
        for source, target in zip([*first, first[-1]], last, strict=True):
            self.movements.append((source, target, 0.1, street.speed, 0, NONE, 0, 0, NONE, 0))
            self.turns.append(STRAIGHT)
        return first, last

    def _add_road(self, start: complex, heading: complex, length: float, lanes: int, street: Street) -> range:
        road = self.lanes[-1][0] + 1 if self.lanes else 0
        for lane in range(lanes):
            origin = start - 1j * heading * LANE_WIDTH * (street.lanes - lane)
            self.lanes.append((road, length, street.speed, len(self.points), len(self.points) + 2, 0))
            self.points += [origin, origin + heading * length]
        return range(len(self.lanes) - lanes, len(self.lanes))

    def add_junction(
        self, place: Point, arms: list[Arm], ways: list[Way], phases: list[set[Way]], walks: list[int]
    ) -> None:
        """Without phases it has no signal, and the widest through street has priority."""
        main = max(find_axes(arms), key=lambda axis: (len(axis), len(arms[axis[0]].leaving)))
        rank = {way: (not phases and way.origin not in main, way.turn) for way in ways}
        numbers = {way: len(self.movements) + index for index, way in enumerate(ways)}
        lights: dict[tuple[int, int], tuple[Way, int, int]] = {}
        for way in ways:
            foes = [other for other in ways if rank[other] < rank[way] and conflict(way, other)]
            green = [bit for bit, phase in enumerate(phases) if way in phase]
            protected = [bit for bit in green if phases[bit].isdisjoint(foes)]
            length = max(abs(self.points[2 * way.target] - self.points[2 * way.source + 1]), SHORTEST_ROAD)
            speed = min(TURNING_SPEEDS[way.turn], self.lanes[way.source][2], self.lanes[way.target][2])
            wait_at = WAITING_POINT * length if phases and way.turn == LEFT else 0
            signal = len(self.intersections) if phases else NONE
            bits = sum(1 << bit for bit in green), sum(1 << bit for bit in protected)
            lights.setdefault((way.origin, way.goal), (way, *bits))
            link = len(self.links) + [*lights].index((way.origin, way.goal)) if phases else NONE
            self.movements.append((way.source, way.target, length, speed, wait_at, signal, *bits, link, 0))
            self.turns.append(way.turn)
            self.gives_way += [(numbers[way], numbers[foe]) for foe in foes]
        if phases:
            self._add_links(arms, [*lights.values()], walks)
            self.intersections.append((*place, len(phases), MAX_RED, min(len(arms[main[0]].leaving), 3) - 1))

    def _add_links(self, arms: list[Arm], lights: list[tuple[Way, int, int]], walks: list[int]) -> None:
        """One for the ways from each arm to each other, and one for each crossing."""
        first, signal = len(self.links), len(self.intersections)
        self.links += [(signal, green, protected, 0, 0, 0, 0, 0, 0, False) for _, green, protected in lights]
        for arm, green in zip(arms, walks, strict=False):
            seconds = math.ceil(LANE_WIDTH * (len(arm.entering) + len(arm.leaving)) / WALKING_SPEED)
            self.links.append((signal, green, green, 0, 0, 0, min(seconds, LONGEST_CLEARANCE), 0, 0, True))
        for one, (way, green, _) in enumerate(lights, first):
            met = [other for other, light in enumerate(lights, first) if conflict(way, light[0])]
            self.rivals += [(one, other, not green & self.links[other][1]) for other in met]
            for side in (way.origin, way.goal) if walks else ():
                crossing, is_foe = first + len(lights) + side, not green & walks[side]
                self.rivals += [(one, crossing, is_foe), (crossing, one, is_foe)]

    def finish(self, left_hand: bool) -> tuple[Network, np.ndarray]:
        movements, points = np.array(self.movements, MOVEMENT), np.array(self.points)
        lanes, intersections = np.array(self.lanes, LANE), np.array(self.intersections, INTERSECTION)
        if left_hand:
            points, intersections["x"] = -points.conjugate(), -intersections["x"]
        order = movements["source"].argsort(kind="stable")
        gives_way = order.argsort()[np.array(self.gives_way, np.int32).reshape(-1, 2)]
        network = Network(
            lanes=lanes,
            movements=movements[order],
            gives_way=gives_way[gives_way[:, 0].argsort(kind="stable")].astype(np.int32),
            intersections=intersections,
            stages=np.zeros(0, STAGE),
            links=np.array(self.links, LINK),
            rivals=np.array(sorted(self.rivals), RIVAL),
            neighbours=find_neighbours(lanes, movements, len(intersections)),
            points=np.column_stack([points.real, points.imag]).astype(np.float32),
            names=tuple(map(str, range(len(self.intersections)))),
        )
        return network, np.array(self.turns)[order]
