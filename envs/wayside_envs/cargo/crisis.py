"""Disruptions, the bookings that they break, overloads, and the pressure that makes more of them."""

from wayside_envs.cargo.booking import enqueue, has_room, reserve, schedule, unschedule
from wayside_envs.cargo.scenario import DISRUPTED, NONE, SPARE
from wayside_envs.cargo.scene import ORDERED, UNLIMITED, Scene
from wayside_envs.compiled import Record, inline, kernel

OVERLOADS, MISSED_DEADLINES, DISRUPTIONS = 0.33, 0.49, 0.18
"""The weights in the pressure of the shares of terminals overloaded, deadlines missed, and terminals disrupted."""


@inline
def start_disruptions(scene: Scene) -> None:
    control, now = scene.control[0], scene.control[0].step
    first = control.next_threat
    while control.next_threat < len(scene.threats) and scene.threats[control.next_threat].start <= now:
        threat = scene.threats[control.next_threat]
        cause = scene.yards[threat.cause]
        is_caused = threat.cause == NONE or cause.disrupted_until >= max(now, 1) or cause.overloaded_at == now - 1
        scene.happened[control.next_threat] = is_caused and control.pressure >= threat.threshold
        control.next_threat += 1
    for number in range(first, control.next_threat):
        if scene.happened[number]:
            _disrupt(scene, scene.threats[number])


@kernel
def _disrupt(scene: Scene, threat: Record) -> None:
    yard, now, is_short = scene.yards[threat.terminal], scene.control[0].step, False
    yard.disrupted_until = max(yard.disrupted_until, threat.end)
    _warn_downstream(scene, threat.terminal, threat.end)
    for number in range(len(scene.links)):
        link = scene.links[number]
        if not (threat.modes >> link.mode & 1 and threat.terminal in (link.origin, link.destination)):
            continue
        if link.row == NONE and threat.severity >= 1:
            link.closed_until, is_short = max(link.closed_until, threat.end), True
        elif link.row != NONE:
            end = min(threat.end, scene.rules[0].steps)
            for departure in range(scene.next_space[link.row, now], scene.next_space[link.row, end]):
                space = scene.spaces[departure]
                left = space.planned * (1 - threat.severity) if threat.severity < 1 else 0.0
                space.capacity = min(space.capacity, left)
                is_short |= not has_room(space, 0.0)
    if is_short:
        _break_bookings(scene)


@inline
def _break_bookings(scene: Scene) -> None:
    """The least important shipments lose their places first, and with them the rest of their trips."""
    control, count = scene.control[0], 0
    for step in range(control.step, len(scene.ticks)):
        index = scene.ticks[step].due
        while index != NONE:
            if scene.cargo[index].state != ORDERED and _first_broken(scene, scene.trips[index]) != NONE:
                enqueue(scene, index, count)
                count += 1
            index = scene.cargo[index].following
    for place in range(count):
        index = scene.pending[place]
        cargo, trip = scene.cargo[index], scene.trips[index]
        broken = _first_broken(scene, trip)
        if broken == NONE:
            continue
        reserve(scene, trip, -cargo.size)
        trip.count, trip.delivers = broken, False
        reserve(scene, trip, cargo.size)
        cargo.bumped, cargo.dispatched, control.broken = True, False, control.broken + 1
        if trip.steps[0] >= control.step:
            cargo.wait = DISRUPTED
            unschedule(scene, index)
            schedule(scene, index, control.step)


@inline
def _first_broken(scene: Scene, trip: Record) -> int:
    for leg in range(trip.count):
        if trip.spaces[leg] != UNLIMITED:
            if not has_room(scene.spaces[trip.spaces[leg]], 0.0):
                return leg
        elif scene.control[0].step <= trip.steps[leg] < scene.links[scene.runs[trip.services[leg]].link].closed_until:
            return leg
    return NONE


@kernel
def _warn_downstream(scene: Scene, terminal: int, until: int) -> None:
    for number in range(len(scene.links)):
        link = scene.links[number]
        if link.origin == terminal and link.row != NONE:
            yard = scene.yards[link.destination]
            yard.warned_until = max(yard.warned_until, until + 1)


@inline
def close_step(scene: Scene) -> None:
    """Charge for overloads, and take the pressure."""
    control, now, overloaded, disrupted = scene.control[0], scene.control[0].step, 0, 0
    for terminal in range(len(scene.yards)):
        yard = scene.yards[terminal]
        disrupted += yard.disrupted_until > now
        excess = scene.stock[terminal, now] - yard.storage
        if excess > SPARE:
            yard.overloaded_at, overloaded = now, overloaded + 1
            control.overflow += excess * scene.rules[0].overflow
            _warn_downstream(scene, terminal, now + 1)
    control.expired += scene.ticks[now].deadlines
    control.missed += scene.ticks[now].unmet
    control.pressure = scene.ticks[now].pressure = (
        OVERLOADS * overloaded / len(scene.yards)
        + MISSED_DEADLINES * control.missed / max(control.expired, 1)
        + DISRUPTIONS * min(2 * disrupted / len(scene.yards), 1.0)
    )
