"""Prices for scarce space, at which the announced orders would just fit into the room that is left.

They are the duals of the linear program over those orders, smoothed: each order spreads itself over its itineraries by
a softmax of what they save, and a few rounds of proportional scaling in each step keep the prices up to date.
Space beyond the notice would seem free, so each order also stands for one like it, a notice later.
"""

import numpy as np

from wayside_envs.cargo.booking import delay_cost
from wayside_envs.cargo.connections import find_connections
from wayside_envs.cargo.offers import first_offer, follow, least_cost, route_count, route_of
from wayside_envs.cargo.scenario import NONE, SPARE
from wayside_envs.cargo.scene import ACTIONS, KEEP, LATER, OPTIONS, ROUND, UNLIMITED, USES, Scene
from wayside_envs.compiled import Record, inline, kernel

TEMPERATURE = 0.05
"""Of the softmax, as a share of a typical journey's cost."""
DEPARTURES = 4
"""How many departures in a row an order considers on each route."""
ROUNDS, MOST_ROUNDS = 4, 40
"""In a step, and in one in which all orders are new."""
FADING = 8
"""As announcements dry up, expected orders count by this power of the share of the notice that is still covered."""
MOST_EXPONENT, MOST_CHANGE = 80.0, 8.0
"""A saving counts for at most so many temperatures, and a round changes a discount by at most this factor."""


@kernel
def enter_market(scene: Scene, index: int) -> None:
    """Add an order that has just been announced, and expect one like it to come after all that can be known."""
    cargo, rules, control = scene.cargo[index], scene.rules[0], scene.control[0]
    if not rules.has_market or scene.trips[index].count == 0:
        return
    control.fresh_orders, control.last_release = control.fresh_orders + 1, max(control.last_release, cargo.release)
    for is_expected in range(1 + (rules.notice > 0 and control.step < cargo.release < rules.steps - rules.notice)):
        later, order = is_expected * rules.notice, scene.orders[control.open_orders]
        order.shipment, order.row, order.size = index, index + is_expected * len(scene.cargo), cargo.size
        _postpone(cargo, later)
        if rules.searches and is_expected:
            find_connections(scene, cargo, max(cargo.release, rules.now), cargo.size)
        order.options, order.is_expected = _list_options(scene, index, scene.options[order.row]), is_expected
        _postpone(cargo, -later)
        control.open_orders += 1


@inline
def _postpone(cargo: Record, steps: int) -> None:
    cargo.release, cargo.ready, cargo.deadline = cargo.release + steps, cargo.ready + steps, cargo.deadline + steps


@inline
def _list_options(scene: Scene, index: int, options: np.ndarray) -> int:
    """The order's itineraries that take scarce space and beat its fallback. Gives their number."""
    cargo, rules, trip, count = scene.cargo[index], scene.rules[0], scene.trips[first_offer(scene, ROUND)], 0
    fallback = _fallback(scene, cargo, scene.trips[index], trip)
    for number in range(route_count(scene)):
        route, start = route_of(scene, cargo, number), max(cargo.release, rules.now)
        for _ in range(DEPARTURES):
            if not _follows_below(scene, cargo, route, start, fallback, trip) or not trip.limited:
                break
            count, start = _offer(scene, options, count, trip, fallback - trip.cost), _too_late_for(scene, trip)
    return count


@kernel
def offer_bargain(scene: Scene, index: int, first: int, mask: np.ndarray) -> None:
    """Put in the place of LATER the itinerary that is best at the market's prices, if no action has it."""
    cargo, held, trip, least = scene.cargo[index], scene.trips[index], scene.trips[first_offer(scene, ROUND)], np.inf
    for action in range(held.count == 0, len(ACTIONS)):
        offered = held if action == KEEP else scene.trips[first + action]
        if mask[action]:
            least = min(least, offered.cost + quote_trip(scene, offered)[0])
    least -= SPARE * scene.rules[0].unit
    for number in range(route_count(scene)):
        route, start = route_of(scene, cargo, number), scene.control[0].step
        for _ in range(DEPARTURES):
            if not _follows_below(scene, cargo, route, start, least, trip):
                break
            total = trip.cost + quote_trip(scene, trip)[0]
            if total < least:
                scene.trips[first + LATER], mask[LATER], least = trip, True, total
            if not trip.limited:
                break
            start = _too_late_for(scene, trip)


@inline
def _follows_below(scene: Scene, cargo: Record, route: Record, start: int, limit: float, trip: Record) -> bool:
    """Whether the route has an itinerary from `start` on that costs less than the limit."""
    if route.count == 0 or least_cost(scene.rules[0], cargo, route, start) >= limit:
        return False
    return follow(scene, cargo, route, start, trip) and trip.cost < limit


@inline
def _fallback(scene: Scene, cargo: Record, claimed: Record, trip: Record) -> float:
    """The cost of its best itinerary that takes no scarce departure, or else of the one it claims, much later."""
    rules, least = scene.rules[0], np.inf
    start = max(cargo.release, rules.now)
    for number in range(route_count(scene)):
        route = route_of(scene, cargo, number)
        is_unlimited = route.count > 0
        for leg in range(route.count):
            is_unlimited &= scene.links[route.links[leg]].row == NONE
        if is_unlimited and _follows_below(scene, cargo, route, start, least, trip):
            least = trip.cost
    if least < np.inf:
        return least
    return claimed.cost + rules.unit + delay_cost(rules, cargo, claimed.arrival, max(rules.pace, 3 * rules.shift))


@inline
def _too_late_for(scene: Scene, trip: Record) -> int:
    """The first start that misses the trip's first scarce departure."""
    start, leg = trip.steps[0] + 1, 0
    while trip.spaces[leg] == UNLIMITED:
        link = scene.links[scene.runs[trip.services[leg + 1]].link]
        start += trip.steps[leg + 1] - trip.arrivals[leg] - scene.yards[link.origin].transfer_steps - link.cutoff
        leg += 1
    return start


@inline
def _offer(scene: Scene, options: np.ndarray, count: int, trip: Record, saving: float) -> int:
    """Add the trip, if need be in place of the option that saves least. Gives their number."""
    place = count
    for other in range(count):
        if options[other].saving == np.float32(saving) and options[other].spaces[0] == _first_use(scene, trip):
            return count
        if count == OPTIONS and (place == count or options[other].saving < options[place].saving):
            place = other
    if count == OPTIONS and options[place].saving >= saving:
        return count
    option = options[place]
    option.saving, option.count = saving, 0
    option.appeal = np.exp(min(saving / (TEMPERATURE * scene.rules[0].unit), MOST_EXPONENT))
    for use in range(2 * trip.count):
        number = trip.spaces[use] if use < trip.count else trip.gates[use - trip.count]
        while number != UNLIMITED and option.count < USES:
            option.spaces[option.count], number = scene.spaces[number].stretch, scene.spaces[number].head
            option.count += 1
    return min(count + 1, OPTIONS)


@inline
def _first_use(scene: Scene, trip: Record) -> int:
    leg = 0
    while trip.spaces[leg] == UNLIMITED:
        leg += 1
    return scene.spaces[trip.spaces[leg]].stretch


@kernel
def clear_market(scene: Scene) -> None:
    control, rules, wanted = scene.control[0], scene.rules[0], _take_stock(scene)
    # With a radius, even the pace of the prices must not tell of orders that are out of sight.
    is_blind = rules.radius < len(scene.yards)
    rounds = ROUNDS + (0 if is_blind else MOST_ROUNDS * control.fresh_orders // max(control.open_orders, 1))
    control.trust = 1.0 if is_blind else covered_notice(scene) ** FADING
    control.fresh_orders = 0
    for round_number in range(rounds if wanted else 0):
        for place in range(wanted):
            scene.quotes[scene.quoted[place]].demand = 0
        for place in range(control.open_orders):
            order = scene.orders[place]
            _spread(scene, order, control.trust if order.is_expected else 1.0, round_number == rounds - 1)
        for place in range(wanted):
            space, quote = scene.spaces[scene.quoted[place]], scene.quotes[scene.quoted[place]]
            change = min(max((space.capacity - space.load) / (quote.demand + 1e-300), 1 / MOST_CHANGE), MOST_CHANGE)
            quote.discount = min(max(quote.discount * change, np.exp(-MOST_EXPONENT)), 1.0)


@inline
def covered_notice(scene: Scene) -> float:
    """The share of the usual notice that lies before the last release that is known."""
    control = scene.control[0]
    return min(max(control.last_release - control.step, 0) / max(scene.rules[0].notice, 1), 1.0)


@inline
def _take_stock(scene: Scene) -> int:
    """Drop the orders that are released and the options that no longer fit. Gives the number of spaces in demand."""
    control, kept, wanted = scene.control[0], 0, 0
    for place in range(control.open_orders):
        order = scene.orders[place]
        if control.step > max(scene.cargo[order.shipment].release, scene.rules[0].now):
            continue
        options, count = scene.options[order.row], 0
        for number in range(order.options):
            if _fits(scene, options[number], order.size):
                if count != number:
                    options[count] = options[number]
                wanted, count = _want(scene, options[count], wanted), count + 1
        order.options = count
        scene.orders[kept], kept = order, kept + 1
    control.open_orders = kept
    return wanted


@inline
def _fits(scene: Scene, option: Record, size: float) -> bool:
    fits = True
    for use in range(option.count):
        space = scene.spaces[option.spaces[use]]
        fits &= space.load + size <= space.capacity + SPARE
    return fits


@inline
def _want(scene: Scene, option: Record, wanted: int) -> int:
    for use in range(option.count):
        quote = scene.quotes[option.spaces[use]]
        if quote.round != scene.control[0].step + 1:
            quote.round, quote.keenness, quote.doubt = scene.control[0].step + 1, 0, 0
            quote.keenest = quote.marginal = NONE
            scene.quoted[wanted], wanted = option.spaces[use], wanted + 1
    return wanted


@inline
def _spread(scene: Scene, order: Record, trust: float, is_last: bool) -> None:
    """Add the order's tonnes to the demand for its spaces. Its fallback has a weight of 1."""
    options, total = scene.options[order.row], 1.0
    for number in range(order.options):
        option = options[number]
        option.weight = option.appeal
        for use in range(option.count):
            option.weight *= scene.quotes[option.spaces[use]].discount
        total += option.weight
    per_weight = 1 / total
    is_rival = is_last and not order.is_expected and scene.cargo[order.shipment].release > scene.control[0].step
    for number in range(order.options):
        option = options[number]
        share = option.weight * per_weight
        for use in range(option.count):
            quote = scene.quotes[option.spaces[use]]
            quote.demand += share * order.size * trust
            if is_rival:
                _note_rival(quote, order.shipment, share, option.saving)


@inline
def _note_rival(quote: Record, shipment: int, share: float, saving: float) -> None:
    if share * saving > quote.keenness:
        quote.keenest, quote.keenness, quote.keenest_share = shipment, share * saving, share
    if share * (1 - share) > quote.doubt:
        quote.marginal, quote.doubt, quote.marginal_share = shipment, share * (1 - share), share


@inline
def is_quoted(scene: Scene, number: int) -> bool:
    """Whether any order wants the space now."""
    return scene.quotes[number].round == scene.control[0].step + 1


@inline
def price_of(scene: Scene, discount: float) -> float:
    return -TEMPERATURE * scene.rules[0].unit * np.log(discount) if discount < 1 else 0.0


@inline
def quote_trip(scene: Scene, trip: Record) -> tuple[float, int]:
    """The price of a tonne on all its spaces, and the dearest of those that any order wants, or UNLIMITED."""
    discount, dearest, least = 1.0, UNLIMITED, np.inf
    for use in range(2 * trip.count):
        number = trip.spaces[use] if use < trip.count else trip.gates[use - trip.count]
        while number != UNLIMITED:
            stretch, number = scene.spaces[number].stretch, scene.spaces[number].head
            if is_quoted(scene, stretch):
                own = scene.quotes[stretch].discount
                discount *= own
                if own < least and (use < trip.count or own < 1):
                    dearest, least = stretch, own
    return price_of(scene, max(discount, 1e-300)), dearest
