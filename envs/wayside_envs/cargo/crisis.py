"""Disruptions, the bookings that they break, overloads, and the pressure that makes more of them."""

from wayside_envs.cargo.booking import arrival_of, ends_at, enqueue, has_room, reserve, schedule, settle_in, unschedule
from wayside_envs.cargo.scenario import DISRUPTED, MODES, NONE, SPARE
from wayside_envs.cargo.scene import ORDERED, UNDER_WAY, UNLIMITED, Scene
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
                if space.head != UNLIMITED or space.step < now + scene.runs[space.service].dwell:
                    continue
                left = space.planned * (1 - threat.severity) if threat.severity < 1 else 0.0
                space.capacity = min(space.capacity, left)
                is_short |= not has_room(space, 0.0)
    if is_short:
        _break_bookings(scene)
    if threat.delay > 0:
        _delay(scene, threat)


@inline
def _break_bookings(scene: Scene) -> None:
    """The least important shipments lose their places first, and with them the rest of their trips."""
    control, count = scene.control[0], 0
    for step in range(control.step, len(scene.ticks)):
        index = scene.ticks[step].due
        while index != NONE:
            cargo = scene.cargo[index]
            if cargo.state != ORDERED and not cargo.fixed and _first_broken(scene, scene.trips[index]) != NONE:
                enqueue(scene, index, count)
                count += 1
            index = cargo.following
    for place in range(count):
        index = scene.pending[place]
        cargo, trip = scene.cargo[index], scene.trips[index]
        broken = _first_broken(scene, trip)
        if broken == NONE:
            continue
        is_aboard = broken == 0 and trip.steps[0] < control.step
        kept = scene.spaces[_first_short(scene, trip.spaces[0])].head
        reserve(scene, trip, -cargo.size)
        trip.count, trip.delivers = broken, False
        if is_aboard:
            _put_off(scene, cargo, trip, kept)
        reserve(scene, trip, cargo.size)
        _bump(scene, cargo)
        _call_up(scene, index)


@inline
def _first_broken(scene: Scene, trip: Record) -> int:
    for leg in range(trip.count):
        if trip.spaces[leg] != UNLIMITED:
            if _first_short(scene, trip.spaces[leg]) != UNLIMITED:
                return leg
        elif scene.control[0].step <= trip.steps[leg] < scene.links[scene.runs[trip.services[leg]].link].closed_until:
            return leg
    return NONE


@inline
def _first_short(scene: Scene, number: int) -> int:
    """The part of a departure that ends with its first overbooked stretch, or UNLIMITED."""
    short = UNLIMITED
    while number != UNLIMITED:
        short = short if has_room(scene.spaces[scene.spaces[number].stretch], 0.0) else number
        number = scene.spaces[number].head
    return short


@inline
def _put_off(scene: Scene, cargo: Record, trip: Record, kept: int) -> None:
    """End the leg that is under way at an earlier call."""
    service = scene.spaces[kept].service
    trip.services[0], trip.spaces[0], trip.arrivals[0] = service, kept, arrival_of(scene, service, trip.steps[0])
    trip.count, trip.delivers = 1, ends_at(cargo, scene.runs[service].destination)


@inline
def _bump(scene: Scene, cargo: Record) -> None:
    cargo.bumped, cargo.dispatched = True, False
    scene.control[0].broken += 1


@kernel
def _call_up(scene: Scene, index: int) -> None:
    """After a change of its trip: a shipment that has yet to leave is due now, and any other when it arrives."""
    cargo, now = scene.cargo[index], scene.control[0].step
    if scene.trips[index].steps[0] >= now:
        cargo.wait = cargo.wait if cargo.fixed else DISRUPTED
        unschedule(scene, index)
        schedule(scene, index, now)
    elif scene.trips[index].arrivals[0] >= now:
        unschedule(scene, index)
        settle_in(scene, index)


@kernel
def _delay(scene: Scene, threat: Record) -> None:
    """A trip ends where it would miss its connection."""
    steps = scene.rules[0].steps
    for mode in range(len(MODES)):
        for due in range(scene.control[0].step, min(threat.end, steps) * (threat.modes >> mode & 1)):
            known = scene.delays[threat.terminal, mode, due]
            scene.delays[threat.terminal, mode, due] = max(known, min(threat.delay, steps - due))
    for index in range(len(scene.cargo)):
        cargo, trip = scene.cargo[index], scene.trips[index]
        if not (cargo.state == UNDER_WAY or cargo.fixed) or not _is_delayed(scene, trip):
            continue
        reserve(scene, trip, -cargo.size)
        for leg in range(trip.count):
            trip.arrivals[leg] = arrival_of(scene, trip.services[leg], trip.steps[leg])
            if leg + 1 < trip.count and not cargo.fixed and not _connects(scene, trip, leg):
                trip.count, trip.delivers = leg + 1, False
                _bump(scene, cargo)
                break
        reserve(scene, trip, cargo.size)
        if cargo.state == UNDER_WAY:
            _call_up(scene, index)


@inline
def _is_delayed(scene: Scene, trip: Record) -> bool:
    is_delayed = False
    for leg in range(trip.count):
        is_delayed |= arrival_of(scene, trip.services[leg], trip.steps[leg]) != trip.arrivals[leg]
    return is_delayed


@inline
def _connects(scene: Scene, trip: Record, leg: int) -> bool:
    link = scene.links[scene.runs[trip.services[leg + 1]].link]
    return trip.arrivals[leg] + scene.yards[link.origin].transfer_steps + link.cutoff <= trip.steps[leg + 1]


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
