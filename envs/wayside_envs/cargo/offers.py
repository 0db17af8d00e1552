"""Turning routes into itineraries that have room now, as far as a shipment can see."""

import numpy as np

from wayside_envs.cargo.booking import arrival_of, claim, delay_cost, ends_at, last_full_step, next_departure, time_cost
from wayside_envs.cargo.connections import find_connections
from wayside_envs.cargo.scenario import NONE, SPARE
from wayside_envs.cargo.scene import ACTIONS, ITINERARIES, KEEP, LATER, ROUND, UNLIMITED, Scene
from wayside_envs.compiled import Record, inline, kernel

SPARE_TRIPS = (ROUND + 1) * len(ACTIONS)
"""The offers of each seat, and of one more as scratch."""
STORAGE_TRIES = 4
"""How often a start is put off so that a stay on the way misses a full terminal."""
MARGIN = 1.05
"""A route is not looked at if it must cost this much more than an itinerary that takes no scarce departure."""
TAIL_ROUTES = 3
CLAIM_ROUTES = 2


@inline
def first_offer(scene: Scene, seat: int) -> int:
    return len(scene.cargo) + seat * len(ACTIONS)


@inline
def displacement(space: Record, size: float) -> float:
    """What the claims that would no longer fit have bid, taking bids as evenly spread and the lowest as losing."""
    short = space.load + space.claimed + size - space.capacity
    if short <= 0 or space.claimed <= SPARE:
        return 0.0
    mean = space.bids / space.claimed
    spread = np.sqrt(3 * max(space.squared_bids / space.claimed - mean * mean, 0.0))
    lost = min(short, size)
    return max(mean + spread * (min((2 * short - lost) / space.claimed, 2.0) - 1), 0.0) * lost / size


@inline
def _walk(scene: Scene, cargo: Record, route: Record, start: int, cutoff: float, trip: Record) -> int:
    """Take each leg's first departure with room. Gives 0, a later start to try, or NONE if it is no use."""
    rules, arrival, ready, count, end = scene.rules[0], 0, start, 0, cargo.terminal
    put_off, trip.count = start, 0
    while count < route.count:
        link = scene.links[route.links[count]]
        if scene.hops[cargo.terminal, link.destination] > rules.radius:
            break
        earliest = ready + link.cutoff if count else max(ready, cargo.ready + link.cutoff)
        step, space, gate = next_departure(scene, link, earliest, cargo.size)
        put_off += step - ready
        if step >= rules.steps or least_cost(rules, cargo, route, put_off) > cutoff:
            return NONE
        full = last_full_step(scene, end, arrival, step, cargo.size) if count else NONE
        if full != NONE:
            return trip.steps[0] + full + 1 - arrival
        service = link.service if space == UNLIMITED else scene.spaces[space].service
        trip.steps[count], trip.services[count], trip.spaces[count], trip.gates[count] = step, service, space, gate
        end, arrival = link.destination, arrival_of(scene, service, step)
        if arrival > rules.steps:
            return NONE
        trip.arrivals[count] = arrival
        ready, count = arrival + scene.yards[end].transfer_steps, count + 1
        trip.count = count
    trip.delivers = ends_at(cargo, end)
    if (arrival if trip.delivers else ready + 1) > rules.steps:
        return NONE
    full = NONE if trip.delivers else last_full_step(scene, end, arrival, ready, cargo.size)
    return 0 if full == NONE else trip.steps[0] + full + 1 - arrival


@inline
def _appraise(scene: Scene, cargo: Record, trip: Record) -> None:
    """What is not booked counts as on an empty network."""
    rules, cost, price, limited = scene.rules[0], 0.0, 0.0, False
    for leg in range(trip.count):
        run = scene.runs[trip.services[leg]]
        cost += run.weighted + scene.yards[run.destination].transfer
        number = trip.spaces[leg]
        while number != UNLIMITED:
            price += displacement(scene.spaces[scene.spaces[number].stretch], cargo.size)
            number = scene.spaces[number].head
        price += displacement(scene.spaces[trip.gates[leg]], cargo.size)
        limited |= trip.spaces[leg] != UNLIMITED
    run = scene.runs[trip.services[trip.count - 1]]
    yard, arrival = scene.yards[run.destination], trip.arrivals[trip.count - 1]
    diversion = rules.diverted * cargo.priority
    if trip.delivers:
        rest = time_cost(rules, cargo, arrival) - yard.transfer + diversion * (run.destination != cargo.destination)
        trip.arrival = arrival
    else:
        rest = np.inf
        for number in range(TAIL_ROUTES):
            route = scene.routes[cargo.target, run.destination, number]
            end = arrival + yard.transfer_steps + route.steps
            total = route.cost + time_cost(rules, cargo, end) + diversion * route.diverts
            if route.count and total < rest:
                rest, trip.arrival = total, end
    trip.cost, trip.price, trip.limited = cost + rest, price, limited


@inline
def _follow(scene: Scene, cargo: Record, route: Record, start: int, cutoff: float, trip: Record) -> bool:
    for _ in range(STORAGE_TRIES):
        start = _walk(scene, cargo, route, start, cutoff, trip)
        if start <= 0:
            break
    if start == 0:
        _appraise(scene, cargo, trip)
    return start == 0


@kernel
def follow(scene: Scene, cargo: Record, route: Record, start: int, trip: Record) -> bool:
    """Fill `trip` with the route's earliest itinerary from `start` on, if it has one, or else with its first legs."""
    return _follow(scene, cargo, route, start, np.inf, trip)


@inline
def is_same(one: Record, other: Record) -> bool:
    if one.count != other.count:
        return False
    for leg in range(one.count):
        if one.services[leg] != other.services[leg] or one.steps[leg] != other.steps[leg]:
            return False
    return True


@inline
def least_cost(rules: Record, cargo: Record, route: Record, start: int) -> float:
    diversion = rules.diverted * cargo.priority * route.diverts
    return route.cost + diversion + time_cost(rules, cargo, start + route.least_steps)


@inline
def route_count(scene: Scene) -> int:
    return len(scene.connections) + scene.routes.shape[2]


@inline
def route_of(scene: Scene, cargo: Record, number: int) -> Record:
    """The pool, and then the connections that were last found. One with a count of 0 is not there."""
    if number < scene.routes.shape[2]:
        return scene.routes[cargo.target, cargo.terminal, number]
    return scene.connections[number - scene.routes.shape[2]]


@inline
def _gather(scene: Scene, cargo: Record, start: int, first: int, most: int) -> tuple[int, float]:
    """Put the best itineraries in `trips` from `first` on, using one place more as scratch.

    Gives their number, and the cost of the best that takes no scarce departure.
    """
    rules, count, worst, safe, cutoff = scene.rules[0], 0, first, np.inf, np.inf
    if rules.searches:
        find_connections(scene, cargo, start, cargo.size)
    for number in range(route_count(scene)):
        route, trip = route_of(scene, cargo, number), scene.trips[first + count]
        if route.count == 0:
            continue
        if least_cost(rules, cargo, route, start) > cutoff or not _follow(scene, cargo, route, start, cutoff, trip):
            continue
        is_new, trip.route = True, number
        if rules.searches or not trip.delivers:
            for other in range(first, first + count):
                is_new = is_new and not is_same(trip, scene.trips[other])
        if not is_new:
            continue
        if not trip.limited:
            safe = min(safe, trip.cost + trip.price)
            cutoff = min(cutoff, MARGIN * safe)
        if count < most:
            count += 1
        elif _total(trip) < _total(scene.trips[worst]):
            scene.trips[worst] = trip
        if count == most:
            for other in range(first, first + count):
                worst = other if _total(scene.trips[other]) > _total(scene.trips[worst]) else worst
            cutoff = min(cutoff, _total(scene.trips[worst]))
    return count, safe


@inline
def _total(trip: Record) -> float:
    return trip.cost + trip.price


@inline
def _best(scene: Scene, first: int, count: int) -> Record:
    best = first
    for other in range(first + 1, first + count):
        best = other if _total(scene.trips[other]) < _total(scene.trips[best]) else best
    return scene.trips[best]


@inline
def make_offers(scene: Scene, index: int, first: int, mask: np.ndarray) -> bool:
    """An itinerary for each action, and whether there is a choice. The shipment's own booking must be lifted."""
    cargo, held, now = scene.cargo[index], scene.trips[index], scene.control[0].step
    count, _ = _gather(scene, cargo, now, first + 1, ITINERARIES)
    if count == 0:
        return False
    best = _best(scene, first + 1, count)
    # The next departure is worth offering where departures are scarce. Else it takes a shift to change anything.
    start = best.steps[0] + (1 if best.spaces[0] != UNLIMITED else scene.rules[0].shift)
    has_later = follow(scene, cargo, route_of(scene, cargo, best.route), start, scene.trips[first + LATER])
    if held.count:
        _appraise(scene, cargo, held)
    has_choice, mask[KEEP] = False, True
    for action in range(1, len(ACTIONS)):
        is_there = has_later if action == LATER else action <= count
        mask[action] = is_there and not is_same(scene.trips[first + action], held)
        has_choice |= mask[action]
    return has_choice


@inline
def announce(scene: Scene, index: int) -> None:
    """An order claims the itinerary that looks best now, and bids what it would lose without those spaces."""
    cargo, rules, first = scene.cargo[index], scene.rules[0], first_offer(scene, ROUND)
    count, otherwise = _gather(scene, cargo, max(cargo.release, rules.now), first, CLAIM_ROUTES)
    if count == 0:
        return
    best = _best(scene, first, count)
    slip = delay_cost(rules, cargo, best.arrival, max(rules.pace, 3 * rules.shift))
    otherwise = min(otherwise, _total(best) + (slip if _can_slip(scene, best) else rules.undelivered * cargo.priority))
    for other in range(first, first + count):
        if not _shares_departure(best, scene.trips[other]):
            otherwise = min(otherwise, _total(scene.trips[other]))
    cargo.bid = max(otherwise - best.cost, 0.0)
    cargo.gate_bid = delay_cost(rules, cargo, best.arrival, 2 * rules.shift)
    scene.trips[index] = best
    claim(scene, cargo, best, cargo.size)


@inline
def _can_slip(scene: Scene, trip: Record) -> bool:
    """Whether none of its departures is the last on its link."""
    can = True
    for leg in range(trip.count):
        can &= trip.spaces[leg] == UNLIMITED or scene.spaces[trip.spaces[leg] + 1].step < scene.rules[0].steps
    return can


@inline
def _shares_departure(one: Record, other: Record) -> bool:
    shares = False
    for leg in range(one.count):
        for others in range(other.count):
            shares |= one.spaces[leg] == other.spaces[others] and one.spaces[leg] != UNLIMITED
    return shares
