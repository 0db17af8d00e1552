"""Which phases the controller lets a policy ask for: those that somebody calls for, and that keep each wait bounded.

Every waiting link has a home phase. Were the homes served in the order of their first calls, each for its `turn`, a
link would get its green by a known time. Once that only just meets its bound, the controller goes in that order.
"""

from wayside_envs.compiled import Record, inline, kernel
from wayside_envs.signals.control import ALL_STOP, CARRIED, NEVER, Control, has, lowest
from wayside_envs.signals.controller import find_openings, is_lit, request, show_step
from wayside_envs.signals.scenario import NONE

FIRST_CALL, SERVING, TURN = range(3)
"""The columns of `Control.bounds`."""


@kernel
def follow_plans(control: Control) -> None:
    """Bring each signal's plan into force when its time comes. An episode starts in the plan's first phase."""
    clock, plans = control.clock[0], control.plans
    for index, signal in enumerate(control.signals):
        is_new = not clock.has_begun
        while signal.plan + 1 < len(plans) and plans[signal.plan + 1].intersection == index:
            if plans[signal.plan + 1].since > clock.now:
                break
            signal.plan, is_new = signal.plan + 1, True
        if is_new:
            signal.usable = _uncontained(control, signal, plans[signal.plan].phases)
        if not clock.has_begun:
            signal.phase = signal.previous = lowest(plans[signal.plan].phases if clock.is_stepped else signal.usable)
            show_step(control, signal, signal.phase, signal.phase)
            for phase in range(signal.phases):
                signal.turns[phase] = _turn(control, signal, phase)


@inline
def _turn(control: Control, signal: Record, phase: int) -> int:
    green, clearance = 0, 0
    for index in range(signal.first_link, signal.end_link):
        link = control.links[index]
        if has(link.green, phase):
            green, clearance = max(green, link.min_green), max(clearance, link.clearance)
    return green + clearance + control.clock[0].interval + 1


@inline
def _uncontained(control: Control, signal: Record, phases: int) -> int:
    """Without the phases to whose greens and priorities another one only adds, such as the steps of a change."""
    for phase in range(signal.phases - 1, -1, -1):
        containing = phases & ~(1 << phase)
        for index in range(signal.first_link, signal.end_link):
            link = control.links[index]
            containing &= link.green if has(link.green, phase) else -1
            containing &= link.protected if has(link.protected, phase) else -1
        if containing:
            phases &= ~(1 << phase)
    return phases


@kernel
def register_calls(control: Control) -> None:
    """Loops can miss a vehicle, so with them alone every red for vehicles is bounded, called for or not."""
    clock = control.clock[0]
    for signal in control.signals:
        signal.callers = 0
    for link in control.links:
        if link.is_walk:
            _count_pedestrians(control, link)
        is_waited_for = link.callers > 0 if link.is_walk else link.occupied or clock.has_detectors
        if is_waited_for and not (is_lit(link) or link.is_unlit):
            link.called_at = min(link.called_at, clock.now - clock.interval)
        elif is_lit(link) or link.is_unlit or link.is_walk:
            link.called_at = NEVER
        link.occupied = False
    for signal in control.signals:
        signal.credit = min(signal.credit, signal.most_credit * max(signal.callers / CARRIED, 1))


@inline
def _count_pedestrians(control: Control, link: Record) -> None:
    """Each brings the plan's mean wait as credit, and uses it up at red. A push button tells only of the first."""
    clock, signal = control.clock[0], control.signals[link.intersection]
    callers, arrived = link.waiting, link.arrived
    if clock.has_detectors:
        callers = min(link.waiting, 1)
        arrived = 1 if callers > link.callers and not is_lit(link) else 0
    signal.credit += arrived * link.mean_wait
    if callers and not is_lit(link):
        signal.credit -= callers * clock.interval
        signal.callers, signal.calls = signal.callers + callers, signal.calls | link.green
    if callers:
        signal.is_settled = False
    link.callers, link.arrived = callers, 0


@inline
def patience(signal: Record, link: Record, now: int) -> float:
    """How long a crossing that is called for can be put off, before the mean wait exceeds the plan's."""
    return signal.credit / max(signal.callers, 1) - (link.opens_at - now)


@kernel
def offer(control: Control, signal: Record) -> bool:
    """Set `offered`, and return whether it leaves a choice. If it does not, the controller takes the only phase."""
    clock, current = control.clock[0], 1 << signal.phase
    signal.offered = current
    if signal.is_changing or signal.ready_at >= clock.now + clock.interval:
        return False
    offered = signal.usable & (current | signal.calls)
    if not (offered and clock.has_begun):
        offered = signal.usable
    bounded = _bounded(control, signal)
    signal.is_pressed = bounded != NONE
    if signal.is_pressed:
        offered = offered & bounded if offered & bounded else bounded
    if offered != current:
        find_openings(control, signal)
    if signal.has_crossings and offered != current:
        offered = _for_pedestrians(control, signal, offered)
    if offered & (offered - 1) or not clock.has_begun:
        signal.offered = offered
        return True
    request(control, signal, lowest(offered))
    return False


@inline
def _bounded(control: Control, signal: Record) -> int:
    """The phases after which every red still ends in time, or NONE if all do."""
    clock, bounds = control.clock[0], control.bounds
    oldest = _find_homes(control, signal)
    slack, next_phases = NEVER, 0
    for phase in range(signal.phases):
        if bounds[phase, FIRST_CALL] != NEVER:
            served_at = clock.now + signal.turns[signal.phase]
            for other in range(signal.phases):
                if other != phase and bounds[other, FIRST_CALL] <= bounds[phase, FIRST_CALL]:
                    served_at += bounds[other, TURN]
            slack = min(slack, bounds[phase, FIRST_CALL] + signal.max_red - served_at)
            if bounds[phase, FIRST_CALL] == oldest:
                next_phases |= bounds[phase, SERVING]
    # A free choice may put any phase in between, and a walk may start late in it.
    if slack > signal.longest_minimum * (1 + signal.has_crossings) + signal.longest_clearance + clock.interval:
        return NONE
    return next_phases | (signal.usable & 1 << signal.phase if slack >= clock.interval else 0)


@inline
def _find_homes(control: Control, signal: Record) -> int:
    """Fills `Control.bounds`, and returns the time of the first call of all."""
    bounds, oldest = control.bounds, NEVER
    for phase in range(signal.phases):
        bounds[phase, FIRST_CALL], bounds[phase, SERVING], bounds[phase, TURN] = NEVER, signal.usable, 0
    for index in range(signal.first_link, signal.end_link):
        link = control.links[index]
        if link.called_at != NEVER and link.green & signal.usable:
            home = lowest(link.green & signal.usable)
            bounds[home, FIRST_CALL] = min(bounds[home, FIRST_CALL], link.called_at)
            bounds[home, SERVING] &= link.green
            oldest = min(oldest, link.called_at)
    for home in range(signal.phases):
        for phase in range(signal.phases if bounds[home, FIRST_CALL] != NEVER else 0):
            if has(bounds[home, SERVING], phase):
                bounds[home, TURN] = max(bounds[home, TURN], signal.turns[phase])
    return oldest


@inline
def _for_pedestrians(control: Control, signal: Record, offered: int) -> int:
    """Of these phases, those that serve the crossing that was called for first, if the credit is about to run out."""
    clock, kept, first = control.clock[0], offered, NEVER
    for index in range(signal.first_link, signal.end_link):
        link = control.links[index]
        is_due = link.callers > 0 and link.called_at < first and patience(signal, link, clock.now) < clock.interval
        if is_due and link.green & offered:
            first, kept = link.called_at, link.green & offered
        elif is_due and first == NEVER and link.green & signal.usable:
            kept = offered & ~(1 << signal.phase)  # Others come before it, so the present green at least has to end.
    return kept


@inline
def offer_step(control: Control, signal: Record) -> None:
    """Without the controller: any phase and the all-stop, once the minimum green has passed."""
    clock = control.clock[0]
    signal.offered = 1 << signal.phase
    if signal.phase == ALL_STOP or clock.now - signal.green_since >= clock.min_green:
        signal.offered |= control.plans[signal.plan].phases | 1 << ALL_STOP
