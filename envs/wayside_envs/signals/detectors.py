"""Loop detectors, and what a controller can infer from them.

Each lane has a loop at its stop line and one up to 100 m before it. `read_loops` gives their counts and whether they
are occupied. `track` reads nothing else of the traffic, and keeps a likely picture of the vehicles between the two.
"""

from wayside_envs.compiled import Record, inline, kernel
from wayside_envs.signals.control import TRACKED, Control, has
from wayside_envs.signals.scenario import CAR, NONE

LOOP_LENGTH, SLOW = 8.0, 3.0
"""The advance loop reads as occupied under a vehicle that is slower than this."""
SPACING, ACCELERATION, PACE = 7.0, 2.0, 0.9
"""Of the vehicles in the picture. The last is their share of the speed limit."""
PATIENCE = 4
"""A vehicle that is due at an empty stop line for so long has changed lanes. One that stays on it is held up."""
BEYOND = 3
"""So many vehicles are taken to stand behind an occupied advance loop."""


@kernel
def read_loops(control: Control) -> None:
    for approach in control.approaches:
        approach.entered, approach.at_reach, approach.at_line = 0, False, False
    for place in range(control.clock[0].sighted):
        sighting = control.sightings[place]
        approach = control.approaches[control.gates[sighting.movement].approach]
        approach.entered += sighting.distance <= approach.reach < sighting.was
        approach.at_line |= sighting.distance < LOOP_LENGTH
        approach.at_reach |= abs(sighting.distance - approach.reach) < LOOP_LENGTH / 2 and sighting.speed < SLOW


@kernel
def track(control: Control) -> None:
    for approach in control.approaches:
        usual, left = _usual_gate(control, approach), 0
        for index in range(approach.first_gate, approach.end_gate):
            if control.gates[index].intersection != NONE:
                left += control.gates[index].passed
                control.gates[index].passed = 0
        control.gates[usual].passed = left  # A loop does not tell where they turned.
        approach.idle = 0 if left else approach.idle + control.clock[0].interval
        _drop_first(control, approach, left)
        is_due = approach.tracked > 0 and control.seen[approach.first].waited >= PATIENCE
        _drop_first(control, approach, 1 if is_due and not approach.at_line else 0)
        _move_up(control, approach, left > 0)
        _add_entered(control, approach)
        for place in range(approach.first, approach.end):
            control.seen[place].movement = usual
        if approach.at_line and approach.idle >= PATIENCE:
            control.seen[approach.first].movement = _held_gate(control, approach, usual)


@inline
def _drop_first(control: Control, approach: Record, count: int) -> None:
    approach.tracked = max(approach.tracked - count, 0)
    if count:
        for place in range(approach.first, approach.first + approach.tracked):
            control.seen[place] = control.seen[place + count]


@inline
def _move_up(control: Control, approach: Record, is_flowing: bool) -> None:
    """Each drives on as far as the one before it, or the stop line, lets it."""
    interval, nearest = control.clock[0].interval, 1.0
    for place in range(approach.first, approach.first + approach.tracked):
        vehicle = control.seen[place]
        speed = min(vehicle.speed + ACCELERATION * interval, PACE * approach.speed)
        distance = min(vehicle.distance, max(vehicle.distance - speed * interval, nearest))
        vehicle.speed, vehicle.distance = (vehicle.distance - distance) / interval, distance
        vehicle.waited = 0 if is_flowing or vehicle.speed > 0 else vehicle.waited + interval
        nearest = distance + SPACING


@inline
def _add_entered(control: Control, approach: Record) -> None:
    approach.end, speed = approach.first + approach.tracked, PACE * approach.speed
    if approach.at_line and not approach.tracked:
        _append(control, approach, 1.0, 0.0)
    for _ in range(approach.entered):
        _append(control, approach, max(approach.reach - speed * control.clock[0].interval / 2, 1.0), speed)
    approach.tracked = approach.end - approach.first
    if approach.at_reach and approach.reach > LOOP_LENGTH:
        for _ in range(BEYOND):
            _append(control, approach, approach.reach, 0.0)


@inline
def _append(control: Control, approach: Record, distance: float, speed: float) -> None:
    if approach.end < approach.first + TRACKED:
        vehicle = control.seen[approach.end]
        vehicle.distance, vehicle.speed, vehicle.waited = distance, speed, 0
        vehicle.then, vehicle.kind, vehicle.width = NONE, CAR, 1
        if approach.end > approach.first:
            vehicle.distance = max(distance, control.seen[approach.end - 1].distance + 1)
        approach.end += 1


@inline
def _usual_gate(control: Control, approach: Record) -> int:
    """The lane's movement that is green in the fewest phases, so that any of those lets most of the lane go."""
    usual, fewest = approach.first_gate, 1000
    for index in range(approach.first_gate, approach.end_gate):
        gate, count = control.gates[index], 0
        if gate.intersection != NONE:
            for phase in range(control.signals[gate.intersection].phases):
                count += 2 * has(gate.green, phase) - has(gate.protected, phase)
            count = count if count else 999
            if count < fewest:
                usual, fewest = index, count
    return usual


@inline
def _held_gate(control: Control, approach: Record, usual: int) -> int:
    """A vehicle that stays on the loop at green must be waiting for a movement that is red, or that gives way."""
    signal, held = control.signals[control.gates[usual].intersection], usual
    if has(control.gates[usual].green, signal.phase) and control.clock[0].now - signal.green_since >= PATIENCE:
        for index in range(approach.first_gate, approach.end_gate):
            gate = control.gates[index]
            if gate.intersection != NONE and gate.green and not has(gate.protected, signal.phase):
                held = index
    return held
