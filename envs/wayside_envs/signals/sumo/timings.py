"""Each link's yellow, clearance and minimum green, as a signal's own program gives them."""

import math
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from wayside_envs.signals.scenario import SHORTEST_GREEN, SHORTEST_WALK, YELLOW
from wayside_envs.signals.sumo.programs import GREEN, Interval

AMPLE_CLEARANCE, AMPLE_WALK_CLEARANCE, WALKING_SPEED = 8, 12, 1.2
"""A longer time until a rival's green is no clearance, unless the change itself or the walk across takes that long."""


class Timing(NamedTuple):
    yellow: int
    clearance: int
    min_green: int


def read_timing(intervals: list[Interval], link: int, rivals: set[int], crossing_length: float) -> Timing:
    """The shortest that the program gives. `crossing_length` is 0 for a link of vehicles."""
    ends = [
        at for at, one in enumerate(intervals) if intervals[at - 1].state[link] in GREEN and not _is_green(one, link)
    ]
    if not ends:
        return Timing(0, 0, 0)
    yellows, clearances, greens = [], [], []
    for end in ends:
        onward = intervals[end:] + intervals[:end]
        yellows.append(sum(one.seconds for one in takewhile(lambda one: one.state[link] in "yY", onward)))
        change = sum(one.seconds for one in takewhile(lambda one: one.state[link] in "yY" or _is_red(one), onward))
        ample = max(AMPLE_WALK_CLEARANCE, crossing_length / WALKING_SPEED) if crossing_length else AMPLE_CLEARANCE
        clearances.append(min([max(ample, change), *_rivals_start(onward, rivals)]))
        green = list(takewhile(lambda one: _is_green(one, link), reversed(onward)))
        # A longer green is for the plan's traffic and no minimum, unless it is the `minDur` of an actuated phase.
        least = min(sum(one.longest for one in green), SHORTEST_WALK if crossing_length else SHORTEST_GREEN)
        greens.append(max([least, *(one.shortest for one in green if one.shortest < one.longest)]))
    yellow = min(filter(None, yellows), default=0)
    return Timing(math.ceil(yellow), math.ceil(max(min(clearances), yellow)), math.ceil(min(greens)))


def strictest(timings: list[Timing], is_walk: bool) -> Timing:
    """Over the programs of an episode. A link whose green ends in none of them gets the usual times."""
    timing = Timing(*map(max, zip(*timings, strict=True)))
    usual = Timing(0, AMPLE_WALK_CLEARANCE, SHORTEST_WALK) if is_walk else Timing(YELLOW, YELLOW, SHORTEST_GREEN)
    return timing if timing.min_green else usual


def _is_green(interval: Interval, link: int) -> bool:
    return interval.state[link] in GREEN


def _is_red(interval: Interval) -> bool:
    return set(interval.state).isdisjoint(GREEN)


def _rivals_start(intervals: list[Interval], rivals: set[int]) -> Iterator[float]:
    """The times at which one of them gets green, or priority."""
    time, before = 0.0, intervals[-1].state
    for interval in intervals:
        if any("gG".find(interval.state[rival]) > "gG".find(before[rival]) for rival in rivals):
            yield time
        time, before = time + interval.longest, interval.state
