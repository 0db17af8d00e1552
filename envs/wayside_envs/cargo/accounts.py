"""What shipments pay as they travel and when they end."""

from wayside_envs.cargo.booking import can_take, ends_at, has_room, stay_after, time_cost
from wayside_envs.cargo.scenario import (
    DISRUPTED,
    FIXED,
    FULL,
    HANDLING,
    HELD,
    MISSED_CUTOFF,
    NONE,
    SPARE,
    STORAGE,
    TIMETABLE,
)
from wayside_envs.cargo.scene import DELIVERED, LOST, UNLIMITED, Scene
from wayside_envs.compiled import Record, inline, kernel

IMPATIENCE = 0.02
"""Blame for taking a typical journey's time, as a share of its cost. Without it, dawdling can be free."""


@inline
def complete_leg(scene: Scene, index: int) -> None:
    """Move the shipment to the end of its first booked leg."""
    cargo, trip, control = scene.cargo[index], scene.trips[index], scene.control[0]
    run = scene.runs[trip.services[0]]
    terminal, since, until = stay_after(scene, trip, 0)
    _pay_for_stay(scene, cargo, trip.steps[0])
    if control.logged < len(scene.trail):
        leg = scene.trail[control.logged]
        leg.shipment, leg.service, leg.departure, leg.arrival = index, trip.services[0], trip.steps[0], since
        leg.wait, leg.space, leg.gate = cargo.wait, trip.spaces[0], trip.gates[0]
    control.logged += 1
    cargo.cost += run.cost + scene.yards[terminal].transfer_cost * (not ends_at(cargo, terminal))
    cargo.carbon += run.carbon
    cargo.terminal, cargo.since, cargo.until = terminal, since, until
    cargo.ready = since + scene.yards[terminal].transfer_steps
    trip.count -= 1
    cargo.fixed &= trip.count > 0
    cargo.wait = FIXED if cargo.fixed else TIMETABLE
    for number in range(trip.count):
        trip.steps[number], trip.services[number] = trip.steps[number + 1], trip.services[number + 1]
        trip.spaces[number], trip.gates[number] = trip.spaces[number + 1], trip.gates[number + 1]
        trip.arrivals[number] = trip.arrivals[number + 1]


@inline
def _pay_for_stay(scene: Scene, cargo: Record, until: int) -> None:
    """Those in an overloaded terminal share its charge by their tonnes."""
    yard, fee = scene.yards[cargo.terminal], scene.rules[0].overflow * cargo.size
    for step in range(cargo.since, min(until, yard.overloaded_at + 1)):
        stock = scene.stock[cargo.terminal, step]
        if stock - yard.storage > SPARE:
            cargo.overflow += fee * (stock - yard.storage) / stock
            cargo.blame += fee


@inline
def spent(rules: Record, cargo: Record) -> float:
    """So far, for all its tonnes, apart from time and lateness."""
    return cargo.size * (rules.cost_weight * cargo.cost + rules.carbon_weight * cargo.carbon) + cargo.overflow


@inline
def end_penalty(rules: Record, cargo: Record) -> float:
    """For a tonne of priority 1 that has ended."""
    return rules.diverted * (cargo.terminal != cargo.destination) if cargo.state == DELIVERED else rules.undelivered


@kernel
def finish(scene: Scene, index: int) -> None:
    """Deliver the shipment, or give it up at the end of the episode."""
    cargo, control, rules = scene.cargo[index], scene.control[0], scene.rules[0]
    cargo.state = DELIVERED if ends_at(cargo, cargo.terminal) else LOST
    now, size, penalty = control.step, cargo.size, end_penalty(rules, cargo)
    if cargo.state == DELIVERED:
        control.delivered += size
        control.on_time += size * (now <= cargo.deadline)
        scene.ticks[cargo.deadline].unmet -= 1
        _add_ideals(scene, cargo, scene.shipments[index].origin)
    else:
        _pay_for_stay(scene, cargo, now)
    control.time += size * (now - cargo.release)
    control.cost += size * cargo.cost
    control.carbon += size * cargo.carbon
    control.lateness += size * cargo.priority * rules.late * max(now - cargo.deadline, 0)
    control.non_delivery += size * cargo.priority * penalty
    control.unfinished -= 1
    cargo.blame += IMPATIENCE * size * rules.unit * (now - cargo.release) / rules.pace
    cargo.total = spent(rules, cargo) + size * (time_cost(rules, cargo, now) + cargo.priority * penalty)


@inline
def _add_ideals(scene: Scene, cargo: Record, origin: int) -> None:
    control, rules = scene.control[0], scene.rules[0]
    preferred = scene.ideals[origin, cargo.destination]
    other = preferred if cargo.alternative == NONE else scene.ideals[origin, cargo.alternative]
    steps = min(preferred[1], other[1])
    lateness = rules.late * max(cargo.release + steps - cargo.deadline, 0)
    best = min(preferred[0], other[0] + rules.diverted * cargo.priority)
    control.ideal += cargo.size * (best + cargo.priority * lateness)
    control.ideal_time += cargo.size * steps
    control.ideal_cost += cargo.size * min(preferred[2], other[2])
    control.ideal_carbon += cargo.size * min(preferred[3], other[3])


@kernel
def reason_to_wait(scene: Scene, cargo: Record, trip: Record, is_put_off: bool) -> int:
    """What keeps a shipment from the first departure of its trip's first link."""
    rules, now = scene.rules[0], scene.control[0].step
    link, gates = scene.links[scene.runs[trip.services[0]].link], scene.yards[cargo.terminal].gates
    number = UNLIMITED if link.row == NONE else scene.next_space[link.row, now]
    step = now if link.row == NONE else scene.spaces[number].step
    if step == trip.steps[0]:
        return TIMETABLE
    if step < cargo.ready + link.cutoff:
        return MISSED_CUTOFF
    if link.closed_until > now or not can_take(scene, number, cargo.size):
        is_cut = link.closed_until > now
        while number != UNLIMITED:
            space, number = scene.spaces[scene.spaces[number].stretch], scene.spaces[number].head
            is_cut |= space.capacity < space.planned
        return DISRUPTED if is_cut else FULL
    if gates != UNLIMITED and not has_room(scene.spaces[gates + step // rules.shift], cargo.size):
        return HANDLING
    return HELD if is_put_off else STORAGE
