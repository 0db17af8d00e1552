"""What an intersection sees: for each phase, what it would do for the traffic. No size depends on the layout."""

import math
from dataclasses import replace

import numpy as np

from wayside_envs.compiled import Record, entry, inline, kernel
from wayside_envs.contract import Spec
from wayside_envs.signals.bounds import patience
from wayside_envs.signals.control import (
    ACTIONS,
    ALL_STOP,
    BINS,
    COMING,
    EXCHANGES,
    NEVER,
    OVERRIDE,
    PARTS,
    Control,
    has,
    lowest,
)
from wayside_envs.signals.controller import is_lit
from wayside_envs.signals.scenario import NEIGHBOURS, NONE, STEP, YELLOW
from wayside_envs.signals.sensing import (
    CRUISING,
    RANGE,
    SPACING,
    STALLING,
    fullness,
    is_green,
    is_queued,
    shortness,
    way_on,
)

PHASE_SCALES = {
    "current": 1,
    "all_stop": 1,
    "override": 1,
    "leaving": 8,  # vehicles that would cross in this step with priority
    "yielding": 4,  # and those that would have to give way
    "next": 8,  # in the step after
    "later": 16,
    "arriving": 6,  # those of this step that are not queued, and so would be spared a stop
    "imminent": 3,  # the same, within the first 5 seconds
    "cut_off": 6,  # those of this step that have green now and would lose it
    "queued": 16,
    "newly": 12,  # queued vehicles that do not have green now
    "longest": 10,  # the longest queue that it serves
    "lanes": 4,  # lanes from which a vehicle would leave in this step
    "blocked": 8,  # vehicles with green, behind one with red
    "stalled": 8,  # vehicles behind one that something other than the light holds up; they count as not leaving
    "freed": 8,  # those behind one that waits for a gap, where it would have priority
    "waited": 400,
    "longest_wait": 60,
    "meets_green": 6,  # vehicles of these two steps by the light at their next signal, the nearer the more
    "meets_red": 6,
    "no_room": 4,  # and by how much of the way there is taken by its queue
    "pressure": 16,  # queues served, less the queues that they feed
    "released": 6,  # vehicles that are still before another signal, by its light
    "held": 6,
    "usage": 4,  # vehicles that its movements have lately carried in a step
    "obstructed": 4,
    "emergency": 1,
    "change_time": 6,  # seconds until all its waiting vehicles have green
    "by_4": 2,  # vehicles that would cross within 4 seconds, and could still stop
    "by_6": 3,
    "by_8": 4,
    "by_14": 8,
    "rate": 0.5,  # the most vehicles a second that it would serve, from now to any time
    "rate_span": 10,  # that time
    "cut_soon": 2,  # vehicles of the next 6 seconds that have green now, and would have to stop
    "transit": 1,  # buses and trams, the sooner the more
    "walkers": 3,  # pedestrians at red
    "walk_due": 0.5,  # 1 when their credit is used up, and a half 10 seconds before
    "red_for": 60,  # the longest that one of its links has been waited for
    "coming_6": 2,  # vehicles with green at the signal before that would come within 6 seconds
    "coming_12": 4,
    "coming_24": 8,
    "held_near": 3,  # those that are queued at red there, the shorter the road from there the more
    "holds_up": 6,  # those that are queued there, by how much of that road its own queue takes
    "spilling": 1,  # lanes, by how near their queue is to holding up other traffic
    "overflow": 6,  # queued vehicles beyond that point
    "short_green": 3,  # as `meets_green`, the shorter the road the more. A light of its own counts as in this phase.
    "short_red": 3,
    "short_yielding": 1,  # those of `short_green` that would have to give way there
    "overfills": 2,  # those that would meet red there, and find no room
}
"""An action's features, each with the value that is squashed to 1."""
(
    CURRENT, IS_ALL_STOP, IS_OVERRIDE, LEAVING, YIELDING, NEXT, LATER, ARRIVING, IMMINENT, CUT_OFF, QUEUED, NEWLY,
    LONGEST, LANES, BLOCKED, STALLED, FREED, WAITED, LONGEST_WAIT, MEETS_GREEN, MEETS_RED, NO_ROOM, PRESSURE, RELEASED,
    HELD, USAGE, OBSTRUCTED, EMERGENCY, CHANGE_TIME, BY_4, BY_6, BY_8, BY_14, RATE, RATE_SPAN, CUT_SOON, TRANSIT,
    WALKERS, WALK_DUE, RED_FOR, COMING_6, COMING_12, COMING_24, HELD_NEAR, HOLDS_UP, SPILLING, OVERFLOW, SHORT_GREEN,
    SHORT_RED, SHORT_YIELDING, OVERFILLS,
) = range(len(PHASE_SCALES))  # fmt: skip

TOTAL_SCALES = {
    "queued": 24,
    "moving": 24,
    "waited": 600,
    "approaches": 8,
    "phases": 4,
    "green_for": 40,
    "flow": 8,
    "unruliness": 0.5,
    "interval": 10,
    "detectors": 1,
    "clearance": 6,
    "min_green": 7,
    "slowing": 6,  # the moving vehicles, by how far they are below the limit
    "stalled": 8,
    "released": 12,
    "held": 12,
    "holds_up": 6,
    "sent_queued": 16,
    "sent_red": 12,
}
(
    ALL_QUEUED, ALL_MOVING, ALL_WAITED, APPROACHES, PHASES, GREEN_FOR, FLOW, UNRULINESS, INTERVAL, DETECTORS, CLEARANCE,
    MIN_GREEN, ALL_SLOWING, ALL_STALLED, ALL_RELEASED, ALL_HELD, ALL_HOLDS_UP, SENT_QUEUED, SENT_RED,
) = range(len(TOTAL_SCALES))  # fmt: skip
OF_CURRENT = (
    LEAVING, YIELDING, NEXT, LATER, ARRIVING, QUEUED, LONGEST, BLOCKED, STALLED, NO_ROOM, RELEASED, USAGE,
    BY_4, BY_6, RATE, RATE_SPAN, WALKERS, BY_8, BY_14, COMING_12, SHORT_RED, OVERFILLS,
)  # fmt: skip
OF_RIVALS = (
    LEAVING, NEXT, LATER, ARRIVING, NEWLY, LONGEST, LONGEST_WAIT, RELEASED, HELD, EMERGENCY,
    RATE, CHANGE_TIME, TRANSIT, WALKERS, WALK_DUE, RED_FOR, BY_14, COMING_12, HELD_NEAR, SPILLING, OVERFLOW,
)  # fmt: skip
"""The common features repeat these of the current phase, and give the highest of these among the other phases."""
NEIGHBOUR_SCALES = {"distance": 200, "queued": 24, "green_for": 20, "changing": 1} | dict.fromkeys(EXCHANGES, 3)

WIDTH, TOTALS = len(PHASE_SCALES), len(TOTAL_SCALES)
COMMON = TOTALS + len(OF_CURRENT) + len(OF_RIVALS)
SUMMARY = ("lost", "queued", "time_left")
_NAMES = tuple(PHASE_SCALES)
SPEC = Spec(
    observation_size=COMMON + len(ACTIONS) * WIDTH,
    summary_size=len(SUMMARY),
    actions=ACTIONS,
    groups=("intersection",),
    action_features=WIDTH,
    features=(
        *TOTAL_SCALES,
        *(f"current_{_NAMES[feature]}" for feature in OF_CURRENT),
        *(f"rival_{_NAMES[feature]}" for feature in OF_RIVALS),
    ),
    action_feature_names=_NAMES,
    entities=NEIGHBOURS,
    entity_features=tuple(NEIGHBOUR_SCALES),
    reward_parts=PARTS,
)
_FIRST_FEATURES = (*SPEC.features[:8], *SPEC.features[TOTALS:][:12], *SPEC.features[TOTALS + len(OF_CURRENT) :][:10])
VERSION_1_SPEC = replace(
    SPEC,
    observation_size=len(_FIRST_FEATURES) + len(ACTIONS) * CHANGE_TIME,
    action_features=CHANGE_TIME,
    features=_FIRST_FEATURES,
    action_feature_names=_NAMES[:CHANGE_TIME],
    entities=0,
    entity_features=(),
)

_PHASE_UNITS = 1 / np.array([*PHASE_SCALES.values()], np.float32)
_TOTAL_UNITS = 1 / np.array([*TOTAL_SCALES.values()], np.float32)
_NEIGHBOUR_UNITS = 1 / np.array([*NEIGHBOUR_SCALES.values()], np.float32)
_NO_UNITS = np.zeros_like(_NEIGHBOUR_UNITS)
BIN, BRAKING = 2.0, 4.5
"""The seconds in a bin of `Control.departures`, and how hard a driver brakes for a yellow light."""
HEADWAYS = (1.4, 2.0, 3.3)
"""Between the vehicles of a queue that clears, by kind."""
ACCELERATION = 2.0
OPEN_ROAD = 45.0
"""A vehicle that stands with this much road before it is stalled, as is one that stays first at a green light."""


@inline
def squash(value: float) -> float:
    """Keeps 0, 1 and the sign, and stays within 3."""
    root = math.sqrt(abs(value))
    return math.copysign(3 * root / (2 + root), value)


@inline
def _squash_all(values: np.ndarray, units: np.ndarray) -> None:
    for feature in range(len(units)):
        values[feature] = squash(values[feature] * units[feature])


@inline
def squash_queue(vehicles: int) -> float:
    return squash(vehicles * _TOTAL_UNITS[ALL_QUEUED])


def phase_feature(observations: np.ndarray, name: str) -> np.ndarray:
    """By row and action: a feature in its own units again."""
    return _unsquashed(observations[:, COMMON + _NAMES.index(name) :: WIDTH], float(PHASE_SCALES[name]))


def total_feature(observations: np.ndarray, name: str) -> np.ndarray:
    return _unsquashed(observations[:, SPEC.features.index(name), None], float(TOTAL_SCALES[name]))[:, 0]


@entry
def _unsquashed(squashed: np.ndarray, scale: float) -> np.ndarray:
    values = np.empty(squashed.shape, np.float32)
    for place, value in np.ndenumerate(squashed):
        root = (value + value) / (np.float32(3) - abs(value))
        values[place] = root * abs(root) * np.float32(scale)
    return values


@kernel
def observe(control: Control, signal: Record, out: np.ndarray) -> None:
    """Also finds the phase for the override. Under the controller, the openings of the links must be fresh."""
    clock, signal.rescue, nearest = control.clock[0], NONE, np.inf
    for place in range(len(out)):
        out[place] = 0
    for index in range(signal.first_approach, signal.end_approach):
        approach = control.approaches[index]
        for place in range(approach.first_gate, approach.end_gate):
            _add_movement(control, signal, control.gates[place], out)
        _add_approach(control, signal, approach, out)
        for place in range(approach.first, approach.end):
            sighting = control.seen[place]
            if sighting.emergency and sighting.distance < nearest:
                nearest, signal.rescue = sighting.distance, _phase_for(control, signal, approach, place)
    out[APPROACHES], out[PHASES] = signal.end_approach - signal.first_approach, signal.phases
    _add_links(control, signal, out)
    _add_departures(control, signal, out)
    out[GREEN_FOR], out[INTERVAL] = clock.now - signal.green_since, clock.interval
    out[FLOW] = signal.count if signal.count != NONE else signal.passed / max(clock.now // STEP, 1)
    out[DETECTORS], out[UNRULINESS] = clock.has_detectors, 0 if clock.has_detectors else 1 - signal.compliance
    out[CLEARANCE] = YELLOW if clock.is_stepped else signal.longest_clearance
    out[MIN_GREEN] = clock.min_green if clock.is_stepped else signal.longest_minimum
    out[SENT_QUEUED], out[SENT_RED] = signal.sent_queued, signal.sent_red
    _squash_all(out, _TOTAL_UNITS)
    out[_start(signal.phase) + CURRENT], out[_start(ALL_STOP) + IS_ALL_STOP] = 1, 1
    for phase in range(signal.phases + 1):
        start = _start(phase if phase < signal.phases else ALL_STOP)
        _squash_all(out[start:], _PHASE_UNITS)
        for place, feature in enumerate(OF_RIVALS):
            if phase != signal.phase:
                rival = TOTALS + len(OF_CURRENT) + place
                out[rival] = max(out[rival], out[start + feature])
    for place, feature in enumerate(OF_CURRENT):
        out[TOTALS + place] = out[_start(signal.phase) + feature]
    if signal.rescue != NONE:
        for feature in range(WIDTH):
            out[_start(OVERRIDE) + feature] = out[_start(signal.rescue) + feature]
        out[_start(OVERRIDE) + IS_OVERRIDE] = 1


@kernel
def observe_neighbours(control: Control, index: int, out: np.ndarray, present: np.ndarray) -> None:
    signal, own = control.signals[index], len(_NEIGHBOUR_UNITS) - len(EXCHANGES)
    for slot in range(NEIGHBOURS):
        present[slot] = signal.neighbours[slot] != NONE
        other = control.signals[signal.neighbours[slot]]
        out[slot, 0], out[slot, 1] = signal.distances[slot], other.queued
        out[slot, 2], out[slot, 3] = control.clock[0].now - other.green_since, other.is_changing
        for kind in range(len(EXCHANGES)):
            out[slot, own + kind] = control.exchanges[index, slot, kind]
        _squash_all(out[slot], _NEIGHBOUR_UNITS if present[slot] else _NO_UNITS)


@inline
def _add_movement(control: Control, signal: Record, gate: Record, out: np.ndarray) -> None:
    clock = control.clock[0]
    if gate.link != NONE:
        gate.opens_in = YELLOW if clock.is_stepped else max(control.links[gate.link].opens_at - clock.now, 0)
    out[ALL_RELEASED] += gate.released
    out[ALL_HELD] += gate.held
    out[ALL_HOLDS_UP] += gate.holds_up
    for phase in range(signal.phases):
        if has(gate.green, phase):
            start = _start(phase)
            out[start + RELEASED] += gate.released
            out[start + HELD] += gate.held
            out[start + USAGE] += gate.usage
            out[start + HELD_NEAR] += gate.held_near
            out[start + HOLDS_UP] += gate.holds_up
            for span in range(len(COMING)):
                out[start + COMING_6 + span] += gate.coming[span]


@inline
def _add_links(control: Control, signal: Record, out: np.ndarray) -> None:
    now = control.clock[0].now
    for index in range(signal.first_link, signal.end_link):
        link = control.links[index]
        if link.called_at != NEVER and not is_lit(link):
            due = STEP / (STEP + max(patience(signal, link, now), 0)) if link.callers else 0.0
            for phase in range(signal.phases):
                if has(link.green, phase):
                    start = _start(phase)
                    out[start + WALKERS] += link.callers
                    out[start + WALK_DUE] = max(out[start + WALK_DUE], due)
                    out[start + RED_FOR] = max(out[start + RED_FOR], now - link.called_at)


@inline
def _add_departures(control: Control, signal: Record, out: np.ndarray) -> None:
    """Also clears them for the next intersection."""
    for phase in range(signal.phases):
        start, total = _start(phase), 0.0
        for place in range(BINS):
            total += control.departures[phase, place]
            control.departures[phase, place], seconds = 0, BIN * (place + 1)
            if total > seconds * out[start + RATE]:
                out[start + RATE], out[start + RATE_SPAN] = total / seconds, seconds
            if 4 <= seconds <= 8:
                out[start + BY_4 + place - 1] = total
            elif seconds == 14:
                out[start + BY_14] = total


@inline
def _start(action: int) -> int:
    return COMMON + action * WIDTH


@inline
def _add_approach(control: Control, signal: Record, approach: Record, out: np.ndarray) -> None:
    """Go down the lane, keeping the phases that let all vehicles so far go, and the time at which each would."""
    unblocked, unstalled, leaves, queue, ahead = -1, -1, -np.inf, 0, 0.0
    for place in range(approach.first, approach.end):
        sighting = control.seen[place]
        gate, queued = control.gates[sighting.movement], is_queued(sighting, place - approach.first)
        if sighting.waited >= STALLING:
            if sighting.distance > ahead + OPEN_ROAD:
                unstalled = 0
            elif place == approach.first and is_green(control, gate):
                unstalled = 0 if gate.protected >> signal.phase & 1 else gate.protected
        unblocked &= gate.green
        flowing = unblocked >> signal.phase & 1 == 1
        headway = HEADWAYS[sighting.kind] * sighting.width
        leaves = max(leaves + headway, _travel_time(sighting), 0 if flowing else gate.opens_in + 1)
        can_stop = not flowing or sighting.speed * (sighting.speed - BRAKING) <= 2 * BRAKING * sighting.distance
        queue, ahead = queue + queued, sighting.distance
        out[ALL_QUEUED if queued else ALL_MOVING] += 1
        out[ALL_WAITED] += sighting.waited
        out[ALL_SLOWING] += max(1 - sighting.speed / approach.speed, 0) * (not queued)
        out[ALL_STALLED] += unstalled != -1
        spilling = fullness(approach.queue, approach.storage) if place == approach.first else 0.0
        is_leaving = flowing and leaves < STEP and unstalled == -1
        out[_start(ALL_STOP) + CUT_OFF] += is_leaving
        for phase in range(signal.phases):
            start = _start(phase)
            if not unblocked >> phase & 1:
                out[start + CUT_OFF] += is_leaving
                out[start + CUT_SOON] += is_leaving and can_stop and leaves < 6
                out[start + BLOCKED] += gate.green >> phase & 1
                continue
            out[start + EMERGENCY] += sighting.emergency * STEP / max(leaves, STEP)
            out[start + TRANSIT] += sighting.is_transit * STEP / max(leaves, STEP)
            if not flowing:
                out[start + CHANGE_TIME] = max(out[start + CHANGE_TIME], gate.opens_in)
            out[start + SPILLING] += spilling
            if queued:
                out[start + QUEUED] += 1
                out[start + OVERFLOW] += sighting.distance > approach.storage
                out[start + LONGEST] = max(out[start + LONGEST], queue)
                out[start + WAITED] += sighting.waited
                out[start + LONGEST_WAIT] = max(out[start + LONGEST_WAIT], sighting.waited)
            if not unstalled >> phase & 1:
                out[start + STALLED] += 1
                continue
            if can_stop and leaves < BIN * BINS:
                control.departures[phase, int(leaves / BIN)] += 1
            out[start + FREED] += unstalled != -1
            out[start + PRESSURE] += queued
            out[start + NEWLY] += queued and not flowing
            if leaves < STEP:
                out[start + (LEAVING if gate.protected >> phase & 1 else YIELDING)] += 1
                out[start + LANES] += place == approach.first
                out[start + OBSTRUCTED] += approach.obstructed and not control.clock[0].has_detectors
                out[start + ARRIVING] += not queued
                out[start + IMMINENT] += not queued and leaves < STEP / 2
            else:
                out[start + (NEXT if leaves < 2 * STEP else LATER)] += 1
            if sighting.then != NONE:
                _add_downstream(control, sighting, leaves < 2 * STEP, queued / max(approach.queue, 1), out, start)
                if leaves < 2 * STEP:
                    _add_room(control, sighting, place - approach.first, phase, out)


@inline
def _add_downstream(control: Control, sighting: Record, soon: bool, share: float, out: np.ndarray, start: int) -> None:
    """What awaits a vehicle at its next signal. `share` is its part of its own lane's queue."""
    later, way = control.gates[sighting.then], way_on(sighting)
    if way < 2 * RANGE:
        queue = control.approaches[later.approach].queue
        out[start + PRESSURE] -= share * queue
        if soon:
            out[start + (MEETS_GREEN if is_green(control, later) else MEETS_RED)] += (1 - way / (2 * RANGE)) ** 2
            out[start + NO_ROOM] += fullness(queue, way)


@inline
def _add_room(control: Control, sighting: Record, ahead: int, phase: int, out: np.ndarray) -> None:
    """Whether a vehicle would have to stop on a short road, where it may block the junction behind it."""
    later, way, start = control.gates[sighting.then], way_on(sighting), _start(phase)
    is_own = later.intersection == control.gates[sighting.movement].intersection
    shown = phase if is_own else control.signals[later.intersection].phase
    goes_on = has(later.green, shown)
    taken = control.approaches[later.approach].end - control.approaches[later.approach].first + ahead + 1
    out[start + (SHORT_GREEN if goes_on else SHORT_RED)] += shortness(way)
    out[start + SHORT_YIELDING] += shortness(way) * (goes_on and not has(later.protected, shown))
    out[start + OVERFILLS] += min(max(2 * taken * SPACING / way - 1, 0), 1) * (not goes_on)


@inline
def _travel_time(sighting: Record) -> float:
    """To the stop line, on a free road."""
    top = max(sighting.speed, CRUISING)
    reached = math.sqrt(sighting.speed**2 + 2 * ACCELERATION * sighting.distance)
    if reached < top:
        return (reached - sighting.speed) / ACCELERATION
    return (sighting.distance + (top - sighting.speed) ** 2 / (2 * ACCELERATION)) / top


@inline
def _phase_for(control: Control, signal: Record, approach: Record, last: int) -> int:
    """The phase that lets a lane go furthest towards this vehicle, by preference the current one."""
    phases = (1 << signal.phases) - 1
    for place in range(approach.first, last + 1):
        if not phases & control.gates[control.seen[place].movement].green:
            break
        phases &= control.gates[control.seen[place].movement].green
    return signal.phase if has(phases, signal.phase) else lowest(phases)
