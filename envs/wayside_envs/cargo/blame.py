"""What each shipment's bookings cost the others, worked out in hindsight. It shapes learning, and no metric.

One more tonne on a full departure would have gone to a shipment that found it full. That one would have saved on its
own trip, and left its other spaces to yet others. Going through such wishes backwards in time prices every space.
"""

from wayside_envs.cargo.booking import has_room, stay_after
from wayside_envs.cargo.offers import first_offer, follow, least_cost
from wayside_envs.cargo.scenario import NONE
from wayside_envs.cargo.scene import ROUND, UNLIMITED, Scene
from wayside_envs.compiled import Record, inline, kernel

KNOCK_ON = 0.8
"""The share of a freed trip's dearest space that counts. Summing all of its spaces would grow without bound."""
FIRST_COME = 0.5
"""The chance that a freed place would go to the first who wishes for it, although a later one gains more."""


@kernel
def note_wishes(scene: Scene, cargo: Record, taken: Record) -> None:
    """Log each better itinerary that one full space rules out. `taken` must not be reserved yet."""
    control, rules, found = scene.control[0], scene.rules[0], scene.trips[first_offer(scene, ROUND)]
    before, limit = control.wished, taken.cost + taken.price
    for number in range(scene.routes.shape[2]):
        route = scene.routes[cargo.target, cargo.terminal, number]
        if route.count == 0:
            break
        if least_cost(rules, cargo, route, control.step) >= limit or not follow(
            scene, cargo, route, control.step, found
        ):
            continue
        ready = control.step
        for leg in range(found.count):
            link = scene.links[route.links[leg]]
            if link.row != NONE:
                _wish_for(scene, cargo, route, scene.next_space[link.row, ready], found.spaces[leg], limit)
            if found.gates[leg] != UNLIMITED:
                _wish_for(
                    scene, cargo, route, scene.yards[link.origin].gates + ready // rules.shift, found.gates[leg], limit
                )
            terminal, arrival, _ = stay_after(scene, found, leg)
            ready = arrival + scene.yards[terminal].transfer_steps
    if control.wished > before:
        scene.wishes[control.wished] = taken
        scene.wishes[control.wished].denied = NONE
        control.wished += 1


@inline
def _wish_for(scene: Scene, cargo: Record, route: Record, first: int, stop: int, limit: float) -> None:
    control = scene.control[0]
    for number in range(first, stop):
        space = scene.spaces[number]
        if has_room(space, cargo.size) or space.capacity < cargo.size or control.wished + 2 > len(scene.wishes):
            continue
        wish, load, space.load = scene.wishes[control.wished], space.load, space.capacity - cargo.size
        is_possible = follow(scene, cargo, route, control.step, wish)
        space.load, wish.denied = load, number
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


@kernel
def share_out_blame(scene: Scene) -> None:
    control, taken, choice = scene.control[0], 0.0, 0
    for number in range(control.wished - 1, -1, -1):
        trip, dearest = scene.wishes[number], 0.0
        for leg in range(trip.count):
            for used in (trip.spaces[leg], trip.gates[leg]):
                dearest = max(dearest, scene.spaces[used].price * (used != trip.denied))
        total = trip.cost + KNOCK_ON * dearest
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
        cargo.blame += cargo.size * (scene.spaces[leg.space].price + scene.spaces[leg.gate].price)
