"""The movements of one junction, who gives way to whom, and its phases. Traffic keeps to the right."""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np

from wayside_envs.signals.generators.settings import Phasing

STRAIGHT, RIGHT, LEFT = range(3)
"""In order of priority."""
BEND = math.radians(30)
"""The largest angle that still counts as straight on."""
RIGHT_ARROW = 0.5
"""The chance, at an irregularity of 1, that an arm's right turn is also green in phases that it does not cross."""
CLEARING_PHASE = 0.5
"""The chance, for each of two joined junctions, of a phase in which the other lets its turning traffic through."""


class Arm(NamedTuple):
    bearing: float
    """Away from the junction, anticlockwise from the east."""
    entering: range
    """Lanes, from the kerb outwards."""
    leaving: range
    has_pocket: bool


class Way(NamedTuple):
    """A movement, with the arms that it joins."""

    source: int
    target: int
    origin: int
    goal: int
    turn: int


class Junction(NamedTuple):
    place: tuple[float, float]
    arms: list[Arm]
    ways: list[Way]
    phases: list[set[Way]]
    """Empty without a signal."""

    @property
    def main_street(self) -> tuple[int, ...]:
        """The arms of the widest through street."""
        return max(find_axes(self.arms), key=lambda axis: (len(axis), len(self.arms[axis[0]].leaving)))


def find_ways(arms: list[Arm]) -> list[Way]:
    """`arms` are in anticlockwise order."""
    ways = []
    for origin, arm in enumerate(arms):
        turns = {goal: _turn(arm, other) for goal, other in enumerate(arms) if goal != origin}
        for goal, turn in turns.items():
            sources, targets = _lanes_for(arm, turn, set(turns.values())), arms[goal].leaving
            if turn == LEFT:
                sources, targets = sources[::-1], targets[::-1]
            for rank, source in enumerate(sources):
                ways.append(Way(source, targets[min(rank, len(targets) - 1)], origin, goal, turn))
    return ways


def _turn(origin: Arm, goal: Arm) -> int:
    angle = (goal.bearing - origin.bearing) % math.tau - math.pi
    return STRAIGHT if abs(angle) < BEND else LEFT if angle > 0 else RIGHT


def _lanes_for(arm: Arm, turn: int, turns: set[int]) -> range:
    lanes = arm.entering
    if STRAIGHT not in turns:
        return lanes[: (len(lanes) + 1) // 2] if turn == RIGHT else lanes[len(lanes) // 2 :]
    if turn == STRAIGHT:
        return lanes[:-1] if arm.has_pocket and LEFT in turns else lanes
    return lanes[:1] if turn == RIGHT else lanes[-1:]


def conflict(one: Way, other: Way) -> bool:
    """Whether they merge or cross. Around the junction, each arm has its way out and then its way in."""
    if one.origin == other.origin:
        return False
    if one.goal == other.goal:
        return True
    low, high = sorted((2 * one.origin + 1, 2 * one.goal))
    return (low < 2 * other.origin + 1 < high) != (low < 2 * other.goal < high)


def find_axes(arms: list[Arm]) -> list[tuple[int, ...]]:
    """The arms, with opposite ones in pairs. The north-south street comes first."""
    pairs = [(a, b) for a, b in combinations(range(len(arms)), 2) if _turn(arms[a], arms[b]) == STRAIGHT]
    singles = [(index,) for index in range(len(arms)) if not any(index in pair for pair in pairs)]
    return sorted([*pairs, *singles], key=lambda axis: -abs(math.sin(arms[axis[0]].bearing)))


def find_phases(
    arms: list[Arm], ways: list[Way], phasing: tuple[Phasing, ...], irregularity: float, rng: np.random.Generator
) -> list[set[Way]]:
    phases: list[set[Way]] = []
    for axis in find_axes(arms):
        scheme = phasing[rng.integers(len(phasing))]
        for phase in _phases_of_axis(arms, ways, [axis[index] for index in rng.permutation(len(axis))], scheme):
            if phase and phase not in phases:
                phases.append(phase)
    for origin in range(len(arms)):
        if rng.random() < RIGHT_ARROW * irregularity:
            for way in (way for way in ways if way.origin == origin and way.turn == RIGHT):
                for phase in phases:
                    if not any(conflict(way, other) for other in phase):
                        phase.add(way)
    return phases + [set()] * (len(phases) < 2)


def join_phases(one: Junction, other: Junction, rng: np.random.Generator) -> list[Junction]:
    """The two with phases of the same number, in which the street between them has green at both or at neither."""
    bearing = math.atan2(other.place[1] - one.place[1], other.place[0] - one.place[0])

    def by_street(junction: Junction) -> tuple[list[set[Way]], list[set[Way]]]:
        is_along = [abs(math.sin(arm.bearing - bearing)) < math.sin(BEND) for arm in junction.arms]
        along = [phase for phase in junction.phases if any(is_along[way.origin] for way in phase if way.turn != RIGHT)]
        return [phase for phase in junction.phases if phase not in along], along

    (across, along), (other_across, other_along) = by_street(one), by_street(other)
    pairs = [
        (own[min(at, len(own) - 1)], others[min(at, len(others) - 1)])
        for own, others in ((across, other_across), (along, other_along))
        for at in range(max(len(own), len(others)))
    ]
    clearing = (across[0], other_along[0]), (along[0], other_across[0])
    pairs += [pair for pair in clearing if rng.random() < CLEARING_PHASE]
    return [junction._replace(phases=[pair[side] for pair in pairs]) for side, junction in enumerate((one, other))]


def find_crossings(arms: list[Arm], phases: list[set[Way]], is_exclusive: bool) -> list[int]:
    """By arm: a bit for each phase in which pedestrians may cross it. Adds a phase for those that have no other."""

    def suits(arm: int, phase: set[Way]) -> bool:
        """Only the turns of a parallel street may meet them."""
        met = [way for way in phase if arm in (way.origin, way.goal)]
        is_parallel = any(way.turn == STRAIGHT for way in phase)
        return not met or (is_parallel and all(way.goal == arm and way.turn != STRAIGHT for way in met))

    greens = [sum(suits(arm, phase) << bit for bit, phase in enumerate(phases)) for arm in range(len(arms))]
    if all(greens) and not is_exclusive:
        return greens
    phases.append(set())
    return [green * (not is_exclusive) | 1 << len(phases) - 1 for green in greens]


def _phases_of_axis(arms: list[Arm], ways: list[Way], axis: list[int], scheme: Phasing) -> list[set[Way]]:
    sides = [{way for way in ways if way.origin == origin} for origin in axis]
    both = set().union(*sides)
    if len(axis) == 1 or scheme == "permissive":
        return [both]
    lefts = {way for way in both if way.turn == LEFT}
    # Only a turn with a lane of its own can be held at red while its neighbours go.
    through = both - {way for way in lefts if arms[way.origin].has_pocket}
    turning_side = next((side for side in sides if side & lefts), both)
    schemes = {
        "lagging": [both, lefts],
        "protected": [through, lefts],
        "split": sides,
        "leading": [turning_side, both],
        "dual": [lefts, sides[0], through, sides[1]],
    }
    return schemes[scheme]
