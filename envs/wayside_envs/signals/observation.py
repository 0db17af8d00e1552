"""What an intersection sees: for each phase, what it would do for the traffic. No size depends on the layout."""

import math

import numpy as np

from wayside_envs.compiled import Record, inline, kernel
from wayside_envs.contract import Spec
from wayside_envs.signals.control import ACTIONS, ALL_STOP, OVERRIDE, Control
from wayside_envs.signals.reward import PARTS
from wayside_envs.signals.scenario import NONE, STEP, YELLOW
from wayside_envs.signals.sensing import RANGE, is_green, is_queued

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
}
"""An action's features, each with the value that is squashed to 1."""
(
    CURRENT, IS_ALL_STOP, IS_OVERRIDE, LEAVING, YIELDING, NEXT, LATER, ARRIVING, IMMINENT, CUT_OFF, QUEUED, NEWLY,
    LONGEST, LANES, BLOCKED, STALLED, FREED, WAITED, LONGEST_WAIT, MEETS_GREEN, MEETS_RED, NO_ROOM, PRESSURE, RELEASED,
    HELD, USAGE, OBSTRUCTED, EMERGENCY,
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
}
ALL_QUEUED, ALL_MOVING, ALL_WAITED, APPROACHES, PHASES, GREEN_FOR, FLOW, UNRULINESS = range(len(TOTAL_SCALES))
OF_CURRENT = (LEAVING, YIELDING, NEXT, LATER, ARRIVING, QUEUED, LONGEST, BLOCKED, STALLED, NO_ROOM, RELEASED, USAGE)
OF_RIVALS = (LEAVING, NEXT, LATER, ARRIVING, NEWLY, LONGEST, LONGEST_WAIT, RELEASED, HELD, EMERGENCY)
"""The common features repeat these of the current phase, and give the highest of these among the other phases."""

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
    reward_parts=PARTS,
)

_PHASE_UNITS = 1 / np.array([*PHASE_SCALES.values()], np.float32)
_TOTAL_UNITS = 1 / np.array([*TOTAL_SCALES.values()], np.float32)
HEADWAYS = (1.4, 2.0, 3.3)
"""Between the vehicles of a queue that clears, by kind."""
CRUISING, ACCELERATION, SPACING = 11.0, 2.0, 7.5
STALLING, OPEN_ROAD = 4.0, 45.0
"""A vehicle is stalled if it has stood this long, as the first at a green light or with this much road before it."""


@inline
def squash(value: float) -> float:
    """Keeps 0, 1 and the sign, and stays within 3."""
    root = math.sqrt(abs(value))
    return math.copysign(3 * root / (2 + root), value)


def phase_feature(observations: np.ndarray, name: str) -> np.ndarray:
    """By row and action: a feature in its own units again."""
    squashed = observations[:, COMMON + [*PHASE_SCALES].index(name) :: WIDTH]
    return np.sign(squashed) * (2 * squashed / (3 - abs(squashed))) ** 2 * PHASE_SCALES[name]


def total_feature(observations: np.ndarray, name: str) -> np.ndarray:
    squashed = observations[:, [*TOTAL_SCALES].index(name)]
    return (2 * squashed / (3 - squashed)) ** 2 * TOTAL_SCALES[name]


@kernel
def observe(control: Control, signal: Record, out: np.ndarray) -> None:
    """`out` comes with the features that `add_movement` adds. Also finds the phase for the override."""
    signal.rescue, nearest = NONE, np.inf
    for index in range(signal.first_approach, signal.end_approach):
        approach = control.approaches[index]
        _add_approach(control, signal, approach, out)
        for place in range(approach.first, approach.end):
            sighting = control.seen[place]
            if sighting.emergency and sighting.distance < nearest:
                nearest, signal.rescue = sighting.distance, _phase_for(control, signal, approach, place)
    out[APPROACHES], out[PHASES] = signal.end_approach - signal.first_approach, signal.phases
    out[GREEN_FOR], out[FLOW] = control.clock[0].now - signal.green_since, signal.flow
    out[UNRULINESS] = 1 - signal.compliance
    for feature in range(TOTALS):
        out[feature] = squash(out[feature] * _TOTAL_UNITS[feature])
    out[_start(signal.phase) + CURRENT], out[_start(ALL_STOP) + IS_ALL_STOP] = 1, 1
    for phase in range(signal.phases + 1):
        start = _start(phase if phase < signal.phases else ALL_STOP)
        for feature in range(WIDTH):
            out[start + feature] = squash(out[start + feature] * _PHASE_UNITS[feature])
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


@inline
def add_movement(gate: Record, phases: int, out: np.ndarray) -> None:
    for phase in range(phases):
        if gate.green >> phase & 1:
            start = _start(phase)
            out[start + RELEASED] += gate.released
            out[start + HELD] += gate.held
            out[start + USAGE] += gate.usage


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
        leaves = max(leaves + HEADWAYS[sighting.kind], _travel_time(sighting), 0 if flowing else YELLOW + 1)
        queue, ahead = queue + queued, sighting.distance
        out[ALL_QUEUED if queued else ALL_MOVING] += 1
        out[ALL_WAITED] += sighting.waited
        is_leaving = flowing and leaves < STEP and unstalled == -1
        out[_start(ALL_STOP) + CUT_OFF] += is_leaving
        for phase in range(signal.phases):
            start = _start(phase)
            if not unblocked >> phase & 1:
                out[start + CUT_OFF] += is_leaving
                out[start + BLOCKED] += gate.green >> phase & 1
                continue
            out[start + EMERGENCY] += sighting.emergency * STEP / max(leaves, STEP)
            if queued:
                out[start + QUEUED] += 1
                out[start + LONGEST] = max(out[start + LONGEST], queue)
                out[start + WAITED] += sighting.waited
                out[start + LONGEST_WAIT] = max(out[start + LONGEST_WAIT], sighting.waited)
            if not unstalled >> phase & 1:
                out[start + STALLED] += 1
                continue
            out[start + FREED] += unstalled != -1
            out[start + PRESSURE] += queued
            out[start + NEWLY] += queued and not flowing
            if leaves < STEP:
                out[start + (LEAVING if gate.protected >> phase & 1 else YIELDING)] += 1
                out[start + LANES] += place == approach.first
                out[start + OBSTRUCTED] += approach.obstructed
                out[start + ARRIVING] += not queued
                out[start + IMMINENT] += not queued and leaves < STEP / 2
            else:
                out[start + (NEXT if leaves < 2 * STEP else LATER)] += 1
            if sighting.then != NONE:
                _add_downstream(control, sighting, leaves < 2 * STEP, queued / max(approach.queue, 1), out, start)


@inline
def _add_downstream(control: Control, sighting: Record, soon: bool, share: float, out: np.ndarray, start: int) -> None:
    """What awaits a vehicle at its next signal. `share` is its part of its own lane's queue."""
    later, way = control.gates[sighting.then], max(sighting.then_distance - sighting.distance, SPACING)
    if way < 2 * RANGE:
        queue = control.approaches[later.approach].queue
        out[start + PRESSURE] -= share * queue
        if soon:
            out[start + (MEETS_GREEN if is_green(control, later) else MEETS_RED)] += (1 - way / (2 * RANGE)) ** 2
            out[start + NO_ROOM] += min(1, queue * SPACING / way) ** 2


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
    phase = signal.phase if phases >> signal.phase & 1 else 0
    while not phases >> phase & 1:
        phase += 1
    return phase
