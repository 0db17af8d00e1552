"""Groups of trains that are in each other's way."""

import numpy as np

from wayside_envs.compiled import Record, inline, kernel
from wayside_envs.rail.interlocking import time_through
from wayside_envs.rail.scene import NONE, TICK
from wayside_envs.twister import next_integer, next_is_below


@kernel
def gather(
    visits: np.ndarray, first_visit: np.ndarray, journeys: np.ndarray, group: np.ndarray, size: int, dice: Record
) -> int:
    """Add up to `size - 1` trains to `group[0]`, in random order, and return how many the group then has."""
    count = 1
    for _ in range(3 * size):
        if count == size:
            break
        journey = journeys[group[next_integer(dice, 0, count - 1)]]
        other = _waited_for(visits, first_visit, journey, dice) if next_is_below(dice, 0.6) else NONE
        if other == NONE:
            other = _next_behind(visits, journey, dice)
        if other != NONE and can_replan(journeys[other]) and not is_among(group, count, other):
            place = next_integer(dice, 1, count)
            group[count] = group[place]
            group[place] = other
            count += 1
    return count


@inline
def can_replan(journey: Record) -> bool:
    return journey.at > journey.berth + 1


@inline
def is_among(group: np.ndarray, count: int, index: int) -> bool:
    while count > 0 and group[count - 1] != index:
        count -= 1
    return count > 0


@inline
def _waited_for(visits: np.ndarray, first_visit: np.ndarray, journey: Record, dice: Record) -> int:
    """One of the trains that this one waits for, drawn by the length of the wait."""
    chosen, total = NONE, 0
    for visit in range(journey.at - 1, journey.berth, -1):
        before = visits[visit + 1]
        wait = min(visits[visit].enter - time_through(before.enter, journey.pace, before.halt_until), 30 * TICK)
        if wait > 0 and first_visit[visits[visit].block] != visit:
            total += wait
            if next_is_below(dice, wait / total):
                chosen = visit
    if chosen == NONE:
        return NONE
    ahead = first_visit[visits[chosen].block]
    while visits[ahead].behind != chosen:
        ahead = visits[ahead].behind
    return visits[ahead].train


@inline
def _next_behind(visits: np.ndarray, journey: Record, dice: Record) -> int:
    """The train that comes next somewhere on this one's route."""
    behind = visits[next_integer(dice, journey.berth + 1, journey.at)].behind
    return NONE if behind == NONE else visits[behind].train
