"""From an engine's sightings to what the intersections know: the vehicles of each approach, nearest first."""

from wayside_envs.compiled import Record, inline, kernel
from wayside_envs.signals.control import Control, uniform
from wayside_envs.signals.scenario import NONE

RANGE = 300.0
"""Sensors see this far from the stop line, and further only along a queue."""
CRAWLING = 2.0
QUEUE_SLACK, QUEUE_SPACING = 30.0, 15.0
"""A crawling vehicle is queued if it is within the slack, plus the spacing for each vehicle before it."""


@inline
def is_queued(sighting: Record, ahead: int) -> bool:
    return sighting.speed < CRAWLING and sighting.distance < QUEUE_SLACK + QUEUE_SPACING * ahead


@kernel
def sort_sightings(control: Control) -> None:
    clock, approaches, gates, seen = control.clock[0], control.approaches, control.gates, control.seen
    for approach in approaches:
        approach.end = 0
    for place in range(clock.sighted):
        approaches[gates[control.sightings[place].movement].approach].end += 1
    taken = 0
    for approach in approaches:
        size = approach.end
        approach.first, approach.end = taken, taken
        taken += size
    for index in range(clock.sighted):
        sighting = control.sightings[index]
        distance, approach = sighting.distance, approaches[gates[sighting.movement].approach]
        if clock.noise > 0:
            if uniform(clock) < clock.noise:
                continue
            distance *= 1 + clock.noise * (2 * uniform(clock) - 1)
        place = approach.end
        while place > approach.first and seen[place - 1].distance > distance:
            seen[place] = seen[place - 1]
            place -= 1
        seen[place] = sighting
        seen[place].distance = distance
        approach.end += 1
    for approach in approaches:
        _drop_unseen(control, approach)


@inline
def _drop_unseen(control: Control, approach: Record) -> None:
    """Also counts the queue, and tells the next signals what is on its way to them."""
    approach.queue = 0
    for place in range(approach.first, approach.end):
        sighting = control.seen[place]
        queued = is_queued(sighting, place - approach.first)
        if sighting.distance > RANGE and not queued:
            approach.end = place
            break
        approach.queue += queued
        if sighting.then != NONE and sighting.then_distance < 2 * RANGE:
            nearness, later = 1 - sighting.then_distance / (2 * RANGE), control.gates[sighting.then]
            if is_green(control, control.gates[sighting.movement]):
                later.released += nearness
            else:
                later.held += nearness


@inline
def is_green(control: Control, gate: Record) -> bool:
    return gate.green >> control.signals[gate.intersection].phase & 1 == 1
