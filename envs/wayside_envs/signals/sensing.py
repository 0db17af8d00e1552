"""From an engine's sightings to what the intersections know: the vehicles of each approach, nearest first."""

from wayside_envs.compiled import Record, inline, kernel
from wayside_envs.signals.control import EXCHANGES, Control, has, uniform
from wayside_envs.signals.scenario import NEIGHBOURS, NONE

RANGE = 300.0
"""Sensors see this far from the stop line, and further only along a queue."""
CRAWLING = 2.0
QUEUE_SLACK, QUEUE_SPACING = 30.0, 15.0
"""A crawling vehicle is queued if it is within the slack, plus the spacing for each vehicle before it."""
CALLING, CALLING_ON = 200.0, 120.0
"""A vehicle calls for a green from this far, and for one at the signal after that from this far."""
STALLING = 4.0
"""A vehicle that has stood this long, as the first at a green light, is held up by something else."""
SENDS, HOLDS, TAKES, TAKES_QUEUE = (
    EXCHANGES.index(name) for name in ("sends_green", "holds_green", "takes_green", "takes_queue")
)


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


@kernel
def read_approaches(control: Control) -> None:
    """Drop what is out of range, count the queues, place the calls, and tell the next signals what is on its way."""
    for index, signal in enumerate(control.signals):
        signal.calls, signal.queued = 0, 0
        for slot in range(NEIGHBOURS):
            for kind in range(len(EXCHANGES)):
                control.exchanges[index, slot, kind] = 0
    for approach in control.approaches:
        approach.queue = 0
        for place in range(approach.first, approach.end):
            sighting = control.seen[place]
            gate, queued = control.gates[sighting.movement], is_queued(sighting, place - approach.first)
            if sighting.distance > RANGE and not queued:
                approach.end = place
                break
            approach.queue += queued
            control.signals[gate.intersection].queued += queued
            _call(control, gate, sighting, queued, place == approach.first)
            if sighting.then != NONE and sighting.then_distance < 2 * RANGE:
                _announce(control, gate, sighting)


@inline
def _call(control: Control, gate: Record, sighting: Record, queued: bool, is_first: bool) -> None:
    signal = control.signals[gate.intersection]
    if not has(gate.green, signal.phase):
        signal.calls |= gate.green if queued or sighting.distance < CALLING else 0
    elif is_first and sighting.waited >= STALLING:
        signal.calls = -1
    elif not has(gate.protected, signal.phase) and queued:
        signal.calls |= gate.protected
    if queued and gate.link != NONE:
        control.links[gate.link].occupied = True


@inline
def _announce(control: Control, gate: Record, sighting: Record) -> None:
    nearness, later = 1 - sighting.then_distance / (2 * RANGE), control.gates[sighting.then]
    goes, meets_red = is_green(control, gate), not is_green(control, later)
    if goes:
        later.released += nearness
    else:
        later.held += nearness
    if meets_red and sighting.then_distance < CALLING_ON:
        control.signals[later.intersection].calls |= later.green
    for slot in range(NEIGHBOURS):
        if control.signals[later.intersection].neighbours[slot] == gate.intersection:
            control.exchanges[later.intersection, slot, (SENDS if goes else HOLDS) + meets_red] += nearness**2
        if goes and control.signals[gate.intersection].neighbours[slot] == later.intersection:
            exchange = control.exchanges[gate.intersection, slot]
            exchange[TAKES + meets_red] += nearness**2
            exchange[TAKES_QUEUE] = max(exchange[TAKES_QUEUE], control.approaches[later.approach].queue)


@inline
def is_green(control: Control, gate: Record) -> bool:
    return has(gate.green, control.signals[gate.intersection].phase)
