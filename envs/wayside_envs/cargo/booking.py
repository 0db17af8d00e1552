"""Taking and giving up room on departures, in handling and in storage, and the agenda of who is due when."""

from typing import Any

import numpy as np

from wayside_envs.cargo.scenario import FIXED, NONE, SPARE
from wayside_envs.cargo.scene import UNLIMITED, Scene
from wayside_envs.compiled import Record, inline, kernel


@inline
def time_cost(rules: Record, cargo: Record, arrival: float) -> float:
    late = max(arrival - cargo.deadline, 0.0)
    return rules.time_weight * (arrival - cargo.release) + rules.late * cargo.priority * late


@inline
def delay_cost(rules: Record, cargo: Record, arrival: float, delay: float) -> float:
    return time_cost(rules, cargo, arrival + delay) - time_cost(rules, cargo, arrival)


@inline
def has_room(space: Record, size: float) -> bool:
    return space.load + size <= space.capacity + SPARE


@inline
def can_take(scene: Scene, number: int, size: float) -> bool:
    """Whether there is room on each of a space's stretches."""
    while number != UNLIMITED and has_room(scene.spaces[scene.spaces[number].stretch], size):
        number = scene.spaces[number].head
    return number == UNLIMITED


@inline
def next_departure(scene: Scene, link: Record, step: int, size: float) -> tuple[int, int, int]:
    """The step, space and gate of the first with room. The step is at or past the end if there is none."""
    rules, gates = scene.rules[0], scene.yards[link.origin].gates
    step, space = max(step, link.closed_until), UNLIMITED
    while step < rules.steps:
        if link.row != NONE:
            space = scene.next_space[link.row, step]
            while not can_take(scene, space, size):
                space += 1
            step = scene.spaces[space].step
        if gates == UNLIMITED or step >= rules.steps:
            break
        shift = np.int64(np.uint32(step) // np.uint32(rules.shift))
        if has_room(scene.spaces[gates + shift], size):
            return step, space, gates + shift
        step = (shift + 1) * rules.shift
    return step, space, UNLIMITED


@inline
def arrival_of(scene: Scene, service: int, departure: int) -> int:
    """With the delays that are known by now."""
    run = scene.runs[service]
    due = departure + run.duration
    if len(scene.delays) and due <= scene.rules[0].steps:
        return due + scene.delays[run.destination, run.mode, due]
    return due


@inline
def stay_after(scene: Scene, trip: Record, leg: int) -> tuple[int, int, Any]:
    """The terminal that a leg leads to, and the steps from and until which the trip keeps the shipment there."""
    run = scene.runs[trip.services[leg]]
    arrival = trip.arrivals[leg]
    if leg + 1 < trip.count:
        return run.destination, arrival, np.int64(trip.steps[leg + 1])
    if trip.delivers:
        return run.destination, arrival, arrival
    return run.destination, arrival, min(arrival + scene.yards[run.destination].transfer_steps, scene.rules[0].steps)


@inline
def last_full_step(scene: Scene, terminal: int, since: int, until: int, size: float) -> int:
    """At which the terminal cannot store so much more, or NONE."""
    most = scene.yards[terminal].storage + SPARE - size
    if scene.yards[terminal].peak > most:
        for step in range(until - 1, since - 1, -1):
            if scene.stock[terminal, step] > most:
                return step
    return NONE


@inline
def fits(scene: Scene, trip: Record, size: float) -> bool:
    for leg in range(trip.count):
        terminal, since, until = stay_after(scene, trip, leg)
        if not (can_take(scene, trip.spaces[leg], size) and has_room(scene.spaces[trip.gates[leg]], size)):
            return False
        if last_full_step(scene, terminal, since, until, size) != NONE:
            return False
    return True


@inline
def reserve(scene: Scene, trip: Record, size: float) -> None:
    """All that the trip needs once it has started. A negative size gives it back."""
    for leg in range(trip.count):
        number = trip.spaces[leg]
        while number != UNLIMITED:
            scene.spaces[scene.spaces[number].stretch].load += size
            number = scene.spaces[number].head
        scene.spaces[trip.gates[leg]].load += size
        terminal, since, until = stay_after(scene, trip, leg)
        _store(scene, terminal, since, until, size)


@inline
def _store(scene: Scene, terminal: int, since: int, until: int, size: float) -> None:
    yard = scene.yards[terminal]
    if yard.storage < np.inf:
        stock, peak, is_higher = scene.stock[terminal], yard.peak, False
        for step in range(np.uint64(since), np.uint64(until)):
            stock[step] += size
            is_higher |= stock[step] > peak  # Unlike a maximum, this is vectorised.
        for step in range(since, until if is_higher else since):
            yard.peak = max(yard.peak, stock[step])


@kernel
def hold_fixed_bookings(scene: Scene) -> None:
    for booking in scene.bookings:
        cargo, trip, run = scene.cargo[booking.shipment], scene.trips[booking.shipment], scene.runs[booking.service]
        link, gate, space = scene.links[run.link], np.int64(scene.yards[run.origin].gates), UNLIMITED
        if link.row != NONE:
            space = scene.next_space[link.row, booking.departure]
            while scene.spaces[space].service != booking.service:
                space += 1
        gate += booking.departure // scene.rules[0].shift * (gate != UNLIMITED)
        leg, trip.count, trip.delivers = trip.count, trip.count + 1, ends_at(cargo, run.destination)
        trip.steps[leg], trip.arrivals[leg] = booking.departure, booking.departure + run.duration
        trip.services[leg], trip.spaces[leg], trip.gates[leg] = booking.service, space, gate
        cargo.fixed, cargo.wait = True, FIXED
    for index in range(len(scene.cargo) if len(scene.bookings) else 0):
        reserve(scene, scene.trips[index], scene.cargo[index].size)


@kernel
def settle_in(scene: Scene, index: int) -> None:
    """Stay until the booked departure, or for a shift if there is none, and be due at the next terminal or then."""
    cargo, trip, rules = scene.cargo[index], scene.trips[index], scene.rules[0]
    step = scene.control[0].step
    until = due = rules.now if step < rules.now else min(step + rules.shift, rules.steps)
    if trip.count:
        terminal, due, _ = stay_after(scene, trip, 0)
        until = trip.steps[0]
        if not ends_at(cargo, terminal):
            due = min(due + scene.yards[terminal].transfer_steps, rules.steps)
    if until > cargo.until:
        _store(scene, cargo.terminal, cargo.until, until, cargo.size)
    else:
        _store(scene, cargo.terminal, until, cargo.until, -cargo.size)
    cargo.until = until
    schedule(scene, index, due)


@inline
def ends_at(cargo: Record, terminal: int) -> bool:
    return terminal == cargo.destination or terminal == cargo.alternative


@inline
def schedule(scene: Scene, index: int, step: int) -> None:
    cargo, tick = scene.cargo[index], scene.ticks[step]
    cargo.due, cargo.following, tick.due = step, tick.due, index


@inline
def unschedule(scene: Scene, index: int) -> None:
    cargo = scene.cargo[index]
    tick = scene.ticks[cargo.due]
    if tick.due == index:
        tick.due = cargo.following
        return
    before = scene.cargo[tick.due]
    while before.following != index:
        before = scene.cargo[before.following]
    before.following = cargo.following


@inline
def enqueue(scene: Scene, index: int, count: int) -> None:
    """Add to the first `count` pending shipments. Higher priority, an earlier deadline and a lower number go last."""
    cargo = scene.cargo[index]
    while count:
        other = scene.cargo[scene.pending[count - 1]]
        if cargo.priority != other.priority:
            if cargo.priority > other.priority:
                break
        elif cargo.deadline < other.deadline or (cargo.deadline == other.deadline and index < scene.pending[count - 1]):
            break
        scene.pending[count] = scene.pending[count - 1]
        count -= 1
    scene.pending[count] = index


@inline
def claim(scene: Scene, cargo: Record, trip: Record, size: float) -> None:
    """Tell others that an announced order wants these spaces. A negative size withdraws that."""
    for leg in range(trip.count):
        _bid(scene, trip.spaces[leg], size, cargo.bid)
        _bid(scene, trip.gates[leg], size, cargo.gate_bid)


@inline
def _bid(scene: Scene, number: int, size: float, bid: float) -> None:
    while number != UNLIMITED:
        space, number = scene.spaces[scene.spaces[number].stretch], scene.spaces[number].head
        space.claimed += size
        space.bids += size * bid
        space.squared_bids += size * bid * bid
