"""From an engine's sightings to what the intersections know: the vehicles of each approach, nearest first."""

from wayside_envs.compiled import Record, inline, kernel
from wayside_envs.signals.control import COMING, EXCHANGES, Control, has, uniform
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
CRUISING, SPACING, HEADWAY = 11.0, 7.5, 2.0
"""A usual speed, the length of a vehicle in a queue, and the time between two that leave one."""
SHORT_ROAD = 100.0
SENDS, HOLDS, TAKES, TAKES_QUEUE = (
    EXCHANGES.index(name) for name in ("sends_green", "holds_green", "takes_green", "takes_queue")
)


@inline
def is_queued(sighting: Record, ahead: int) -> bool:
    return sighting.speed < CRAWLING and sighting.distance < QUEUE_SLACK + QUEUE_SPACING * ahead


@inline
def way_on(sighting: Record) -> float:
    """From the vehicle's next stop line to the one after that."""
    return max(sighting.then_distance - sighting.distance, SPACING)


@inline
def shortness(way: float) -> float:
    return (SHORT_ROAD / (SHORT_ROAD + way)) ** 2


@inline
def fullness(vehicles: int, way: float) -> float:
    return min(1, vehicles * SPACING / way) ** 2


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
        signal.calls, signal.queued, signal.sent_queued, signal.sent_red, signal.holds_up = 0, 0, 0, 0, 0
        for slot in range(NEIGHBOURS + 1):
            for kind in range(len(EXCHANGES)):
                control.exchanges[index, slot, kind] = 0
    for gate in control.gates:
        gate.released, gate.held, gate.held_near, gate.holds_up = 0, 0, 0, 0
        for span in range(len(COMING)):
            gate.coming[span] = 0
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
                _announce(control, gate, sighting, queued, place - approach.first)
        if approach.feeder != NONE and approach.first < approach.end:
            _report_back(control, approach)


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
def _announce(control: Control, gate: Record, sighting: Record, queued: bool, ahead: int) -> None:
    """Truth values serve as factors, which is quicker than branching on them."""
    nearness, later, way = 1 - sighting.then_distance / (2 * RANGE), control.gates[sighting.then], way_on(sighting)
    signal, approach = control.signals[later.intersection], control.approaches[later.approach]
    goes, meets_red = is_green(control, gate), not is_green(control, later)
    later.released += nearness * goes
    later.held += nearness * (not goes)
    later.held_near += shortness(way) * (queued & (not goes))
    due = max(sighting.then_distance / max(sighting.speed, CRUISING), HEADWAY * ahead + way / CRUISING)
    for span, seconds in enumerate(COMING):
        later.coming[span] += goes & (due < seconds)
    held_up, approach.feeder = queued * fullness(approach.queue, way), gate.intersection
    later.holds_up += held_up
    signal.holds_up += held_up * (later.intersection != gate.intersection)
    signal.calls |= later.green * (meets_red & (sighting.then_distance < CALLING_ON))
    sent = control.exchanges[later.intersection, _slot_of(signal, gate.intersection)]
    sent[(SENDS if goes else HOLDS) + meets_red] += nearness**2
    taken = control.exchanges[gate.intersection, _slot_of(control.signals[gate.intersection], later.intersection)]
    taken[TAKES + meets_red] += nearness**2 * goes
    taken[TAKES_QUEUE] = max(taken[TAKES_QUEUE], approach.queue * goes)


@inline
def _slot_of(signal: Record, other: int) -> int:
    found = NEIGHBOURS
    for slot in range(NEIGHBOURS):
        found = slot if signal.neighbours[slot] == other else found
    return found


@inline
def _report_back(control: Control, approach: Record) -> None:
    feeder, first = control.signals[approach.feeder], control.gates[control.seen[approach.first].movement]
    feeder.sent_queued += approach.queue
    feeder.sent_red += (approach.end - approach.first - approach.queue) * (not is_green(control, first))


@inline
def is_green(control: Control, gate: Record) -> bool:
    return has(gate.green, control.signals[gate.intersection].phase)
