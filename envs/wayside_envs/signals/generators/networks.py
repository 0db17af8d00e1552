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
    Junction,
    Way,
    conflict,
    find_crossings,
    find_phases,
    find_ways,
    join_phases,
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
JOINED_WITHIN = 100.0


class Layout(NamedTuple):
    network: Network
    """Without its plans, and the timings of its links for vehicles."""
    turns: np.ndarray
    """By movement: `STRAIGHT`, `RIGHT` or `LEFT`."""
    irregularity: float
    traffic: np.ndarray
    """By road, as for its street."""


def build_network(settings: NetworkSettings, rng: np.random.Generator) -> Layout:
    irregularity, pockets = pick(settings.irregularity, rng), pick(settings.pockets, rng)
    kerbs, joins, more = rng.spawn(3)
    crossings, exclusive = pick(settings.crossings, kerbs), pick(settings.exclusive, kerbs)
    town, site = lay_out(settings, irregularity, rng, more), _Site()
    radius: dict[Point, float] = defaultdict(float)
    for street in town.streets:
        for place in set(street[:2]) & town.junctions.keys():
            radius[place] = max(radius[place], KERB + LANE_WIDTH * street.lanes)
    arms: dict[Point, list[Arm]] = defaultdict(list)
    for street in town.streets:
        directions = street, street._replace(start=street.end, end=street.start)
        roads = []
        for side in directions:
            has_pocket = town.junctions.get(side.end, False) and rng.random() < pockets
            pocket = POCKET * (1 - irregularity * rng.random()) * has_pocket
            roads.append(site.add_direction(side, radius[side.start], radius[side.end], pocket))
        for side, (leaving, _), (_, entering) in zip(directions, roads, roads[::-1], strict=True):
            bearing = math.atan2(side.end[1] - side.start[1], side.end[0] - side.start[0])
            arms[side.start].append(Arm(bearing, entering, leaving, len(entering) > street.lanes))
    junctions = {}
    for place, has_signal in town.junctions.items():
        around = sorted(arms[place], key=lambda arm: arm.bearing)
        ways = find_ways(around)
        phases = find_phases(around, ways, settings.phasing, irregularity, rng) if has_signal else []
        junctions[place] = Junction(place, around, ways, phases)
    for group in _by_controller(junctions, town.streets, pick(settings.joined, joins), joins):
        walks: list[list[int]] = [[] for _ in group]
        if group[0].phases and kerbs.random() < crossings:
            is_exclusive = kerbs.random() < exclusive
            walks = [find_crossings(junction.arms, junction.phases, is_exclusive) for junction in group]
        for junction, own in zip(group, walks, strict=True):
            site.add_junction(junction, own)
        if group[0].phases:
            site.add_signal(group)
    return Layout(*site.finish(settings.left_hand), irregularity, np.array(site.traffic))


def _by_controller(
    junctions: dict[Point, Junction], streets: list[Street], joined: float, rng: np.random.Generator
) -> list[list[Junction]]:
    """Each junction alone, or with the one whose signal it shares."""
    groups = {place: [junction] for place, junction in junctions.items()}
    for start, end, *_ in streets:
        are_free = all(len(groups.get(place, ())) == 1 and junctions[place].phases for place in (start, end))
        if are_free and math.dist(start, end) < JOINED_WITHIN and rng.random() < joined:
            groups[start] = join_phases(junctions[start], groups.pop(end)[0], rng)
    return [*groups.values()]


class _Site:
    """The rows of a network's tables, as they are collected."""

    def __init__(self) -> None:
        self.lanes: list[tuple] = []
        self.points: list[complex] = []
        self.movements: list[tuple] = []
        self.turns: list[int] = []
        self.traffic: list[float] = []
        self.gives_way: list[tuple[int, int]] = []
        self.intersections: list[tuple] = []
        self.links: list[tuple] = []
        self.crossings: list[complex] = []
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
        road = len(self.traffic)
        self.traffic.append(street.traffic)
        for lane in range(lanes):
            origin = start - 1j * heading * LANE_WIDTH * (street.lanes - lane)
            self.lanes.append((road, length, street.speed, len(self.points), len(self.points) + 2, 0))
            self.points += [origin, origin + heading * length]
        return range(len(self.lanes) - lanes, len(self.lanes))

    def add_junction(self, junction: Junction, walks: list[int]) -> None:
        """Its lights belong to the signal that is added next. Without any, the main street has priority."""
        (_, arms, ways, phases), main = junction, junction.main_street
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

    def add_signal(self, group: list[Junction]) -> None:
        lanes = len(group[0].arms[group[0].main_street[0]].leaving)
        place, phases = np.mean([one.place for one in group], axis=0), max(len(one.phases) for one in group)
        self.intersections.append((*place, phases, MAX_RED, min(lanes, 3) - 1))

    def _add_links(self, arms: list[Arm], lights: list[tuple[Way, int, int]], walks: list[int]) -> None:
        """One for the ways from each arm to each other, and one for each crossing."""
        first, signal = len(self.links), len(self.intersections)
        self.links += [(signal, green, protected, 0, 0, 0, 0, 0, 0, False) for _, green, protected in lights]
        for arm, green in zip(arms, walks, strict=False):
            seconds = math.ceil(LANE_WIDTH * (len(arm.entering) + len(arm.leaving)) / WALKING_SPEED)
            self.links.append((signal, green, green, 0, 0, 0, min(seconds, LONGEST_CLEARANCE), 0, 0, True))
            self.crossings.append((self.points[2 * arm.entering[0] + 1] + self.points[2 * arm.leaving[0]]) / 2)
        for one, (way, green, _) in enumerate(lights, first):
            met = [other for other, light in enumerate(lights, first) if conflict(way, light[0])]
            self.rivals += [(one, other, not green & self.links[other][1]) for other in met]
            for side in (way.origin, way.goal) if walks else ():
                crossing, is_foe = first + len(lights) + side, not green & walks[side]
                self.rivals += [(one, crossing, is_foe), (crossing, one, is_foe)]

    def finish(self, left_hand: bool) -> tuple[Network, np.ndarray]:
        movements, places = np.array(self.movements, MOVEMENT), np.array(self.points + self.crossings)
        lanes, intersections = np.array(self.lanes, LANE), np.array(self.intersections, INTERSECTION)
        if left_hand:
            places, intersections["x"] = -places.conjugate(), -intersections["x"]
        points = np.column_stack([places.real, places.imag]).astype(np.float32)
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
            points=points[: len(self.points)],
            names=tuple(map(str, range(len(self.intersections)))),
            crossings=points[len(self.points) :],
        )
        return network, np.array(self.turns)[order]
