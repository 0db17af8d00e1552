"""What each shipment's bookings cost the others, worked out in hindsight. It shapes learning, and no metric.

One more tonne on a full departure would have gone to a shipment that found it full. That one would have saved on its
own trip, and left its other spaces to yet others. Going through such wishes backwards in time prices every space.
"""

import numpy as np

from wayside_envs.cargo.booking import can_take, has_room
from wayside_envs.cargo.connections import find_connections
from wayside_envs.cargo.crisis import MISSED_DEADLINES
from wayside_envs.cargo.offers import first_offer, follow, least_cost, route_count, route_of
from wayside_envs.cargo.scenario import NONE, SPARE
from wayside_envs.cargo.scene import ROUND, UNLIMITED, Scene
from wayside_envs.compiled import Record, inline, kernel

KNOCK_ON = 0.95
"""The share of a freed trip's dearest space that counts. Summing all of its spaces would grow without bound."""
FIRST_COME = 0.3
"""The chance that a freed place would go to the first who wishes for it, although a later one gains more."""
MOST_WISHES = 12
"""For the full departures of one leg, and for its full shifts."""
CROWDING = 10
"""One more tonne costs the network its own total, and this times the share of all totals that is avoidable."""


@kernel
def note_wishes(scene: Scene, index: int, taken: Record) -> None:
    """Log each better itinerary that one full space rules out. `taken` must not be reserved yet."""
    control, rules, found = scene.control[0], scene.rules[0], scene.trips[first_offer(scene, ROUND)]
    cargo, before, limit = scene.cargo[index], control.wished, taken.cost + taken.price
    if rules.searches:
        find_connections(scene, cargo, control.step, 0.0)
    for number in range(route_count(scene)):
        route = route_of(scene, cargo, number)
        if route.count == 0 or least_cost(rules, cargo, route, control.step) >= limit:
            continue
        is_stuck, ready = not follow(scene, cargo, route, control.step, found), control.step
        for leg in range(min(found.count + is_stuck, route.count)):
            link, is_found = scene.links[route.links[leg]], leg < found.count
            gates, step = scene.yards[link.origin].gates, found.steps[leg] if is_found else rules.steps
            if link.row != NONE:
                _wish_for(
                    scene, cargo, route, scene.next_space[link.row, ready], scene.next_space[link.row, step], limit
                )
            if gates != UNLIMITED:
                _wish_for(scene, cargo, route, gates + ready // rules.shift, gates + step // rules.shift, limit)
            if is_found:
                ready = min(found.arrivals[leg] + scene.yards[link.destination].transfer_steps, rules.steps)
    if control.wished > before:
        scene.wishes[control.wished] = taken
        scene.wishes[control.wished].denied, scene.wishes[control.wished].shipment = NONE, index
        control.wished += 1


@inline
def _wish_for(scene: Scene, cargo: Record, route: Record, first: int, stop: int, limit: float) -> None:
    control = scene.control[0]
    for number in range(first, min(stop, first + MOST_WISHES)):
        if can_take(scene, number, cargo.size) or control.wished + 2 > len(scene.wishes):
            continue
        full = np.uint32(number)
        while has_room(scene.spaces[scene.spaces[full].stretch], cargo.size):
            full = scene.spaces[full].head
        denied = scene.spaces[full].stretch
        space = scene.spaces[denied]
        if space.capacity < cargo.size:
            continue
        wish, load, space.load = scene.wishes[control.wished], space.load, space.capacity - cargo.size
        is_possible = follow(scene, cargo, route, control.step, wish)
        space.load, wish.denied = load, denied
        if is_possible and _uses(wish, number):
            if wish.cost >= limit:
                return
            control.wished += 1


@inline
def _uses(trip: Record, number: int) -> bool:
    uses = False
    for leg in range(trip.count):
        uses |= trip.spaces[leg] == number or trip.gates[leg] == number
    return uses


@inline
def _price(scene: Scene, number: int, denied: int) -> float:
    """Of a space's stretches, but for the one that was denied."""
    price = 0.0
    while number != UNLIMITED:
        stretch, number = scene.spaces[number].stretch, scene.spaces[number].head
        price += scene.spaces[stretch].price * (stretch != denied)
    return price


@inline
def _price_misses(scene: Scene) -> None:
    """A missed deadline raises the pressure for good, and so the size of every later shipment."""
    ticks, objective = scene.ticks, SPARE
    for index in range(len(scene.cargo)):
        objective += scene.cargo[index].total
    growth = scene.rules[0].surge * (1 + CROWDING * (1 - scene.control[0].ideal / objective))
    for index in range(len(scene.cargo)):
        cargo = scene.cargo[index]
        ticks[max(cargo.release - 1, 0)].miss += growth * cargo.total
    later, expired = 0.0, len(scene.cargo)
    for step in range(len(ticks) - 1, -1, -1):
        later += ticks[step].miss * MISSED_DEADLINES / max(expired, 1)
        ticks[step].miss, expired = later, expired - ticks[step].deadlines
    for index in range(len(scene.cargo)):
        cargo = scene.cargo[index]
        cargo.blame += ticks[cargo.deadline].miss * (cargo.due > cargo.deadline)


@kernel
def share_out_blame(scene: Scene) -> None:
    _price_misses(scene)
    control, taken, choice, cargo = scene.control[0], 0.0, 0, scene.cargo[0]
    for number in range(control.wished - 1, -1, -1):
        trip, dearest = scene.wishes[number], 0.0
        for leg in range(trip.count):
            for used in (trip.spaces[leg], trip.gates[leg]):
                dearest = max(dearest, _price(scene, used, trip.denied))
        if trip.denied == NONE:
            cargo = scene.cargo[trip.shipment]
        miss = scene.ticks[cargo.deadline].miss * (trip.arrival > cargo.deadline) / cargo.size
        total = trip.cost + miss + KNOCK_ON * dearest
        if trip.denied == NONE:
            taken, choice = total, number
            continue
        space, gain = scene.spaces[trip.denied], taken - total
        if gain > space.price:
            space.price, space.priced_by = gain, choice
        elif gain > 0 and space.priced_by != choice:
            space.price, space.priced_by = space.price + FIRST_COME * (gain - space.price), choice
    for number in range(min(control.logged, len(scene.trail))):
        leg = scene.trail[number]
        cargo = scene.cargo[leg.shipment]
        cargo.blame += cargo.size * (_price(scene, leg.space, NONE) + scene.spaces[leg.gate].price)
