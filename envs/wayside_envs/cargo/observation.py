"""What a choosing shipment sees. Every value comes from terminals within its radius and the services between them."""

import numpy as np

from wayside_envs.cargo.booking import delay_cost, stay_after
from wayside_envs.cargo.market import covered_notice, quote_trip
from wayside_envs.cargo.scenario import SPARE
from wayside_envs.cargo.scene import ACTIONS, KEEP, UNLIMITED, Scene
from wayside_envs.compiled import Record, inline

COMMON_1 = (
    *("time_weight", "cost_weight", "carbon_weight", "size", "urgency", "time_left", "clock", "at_origin", "bumped"),
    *("cheapest", "dearest", "least_price", "priced_so_far", "stock", "disrupted", "warned"),
    *("all_limited", "surge"),
)
OF_ACTION_1 = (
    *("extra", "priced_extra", "price", "kept", "waits", "slack", "scarce_legs", "demand", "tightness", "stake"),
    *("lead", "last_load", "handling", "risk", "trouble", "stock", "unbooked", "idle"),
)
"""Those of version 1."""
COMMON = (*COMMON_1, "least_market_price", "covered_notice", "open_orders")
OF_ACTION = (*OF_ACTION_1, "market_extra", "market_price", "market_demand", "leftover", "rival_gain", "dear_lead")
SUMMARY = "mean_size", "pressure", "unfinished", "missed"
COST_SCALE = 0.5
"""Costs are squashed in this share of a typical journey's."""

MARKET_SCALE = 0.1
"""And differences at the market's prices in this share, since a choice turns on small ones."""

WIDTH, COMMON_SIZE = len(OF_ACTION), len(COMMON)
_SHARES = "kept", "waits", "scarce_legs", "tightness", "last_load", "trouble"
_IS_SQUASHED = np.array([name not in _SHARES for name in OF_ACTION] * len(ACTIONS), np.float32)
"""The actions' values are written as ratios, and squashed in one vectorised pass."""


@inline
def squash(value: float, scale: float) -> float:
    return value / (abs(value) + scale)


def unsquash(value: np.ndarray) -> np.ndarray:
    """In units of the scale."""
    return value / np.maximum(1 - np.abs(value), 1e-7)


@inline
def describe(scene: Scene, index: int, first: int, mask: np.ndarray, observation: np.ndarray) -> float:
    """Gives the cost of the cheapest itinerary. The shipment's own booking must be lifted."""
    cargo, rules, now = scene.cargo[index], scene.rules[0], scene.control[0].step
    held, scale = scene.trips[index], COST_SCALE * rules.unit
    per_cost, per_pace = 1 / scale, 1 / rules.pace
    cheapest, dearest, least, best = np.inf, 0.0, np.inf, held
    for action in range(held.count == 0, len(ACTIONS)):
        trip = held if action == KEEP else scene.trips[first + action]
        if mask[action]:
            cheapest, dearest = min(cheapest, trip.cost), max(dearest, trip.cost)
            if trip.cost + trip.price < least:
                least, best = trip.cost + trip.price, trip

    for feature in range(len(_IS_SQUASHED)):
        observation[COMMON_SIZE + feature] = 0
    least_in_market = _describe_market(scene, index, first, mask, observation)
    for action in range(len(ACTIONS)):
        at, trip = COMMON_SIZE + action * WIDTH, held if action == KEEP else scene.trips[first + action]
        if action == KEEP and held.count == 0:
            delay = delay_cost(rules, cargo, best.arrival, rules.shift)
            observation[at] = (least + delay - cheapest) * per_cost
            observation[at + 1] = delay * per_cost
            observation[at + 4], observation[at + 18] = 1, delay / (MARKET_SCALE * rules.unit)
            observation[at + 5] = (cargo.deadline - best.arrival - rules.shift) * per_pace
        elif mask[action]:
            observation[at] = (trip.cost - cheapest) * per_cost
            observation[at + 1] = (trip.cost + trip.price - least) * per_cost
            observation[at + 2] = trip.price * per_cost
            observation[at + 3] = action == KEEP
            observation[at + 5] = (cargo.deadline - trip.arrival) * per_pace
            _describe_legs(scene, cargo, trip, observation, at, per_pace)
    for feature in range(len(_IS_SQUASHED)):
        value = observation[COMMON_SIZE + feature]
        observation[COMMON_SIZE + feature] = value / (abs(value) * _IS_SQUASHED[feature] + np.float32(1))

    yard = scene.yards[cargo.terminal]
    observation[0], observation[1], observation[2] = rules.time_share, rules.cost_share, rules.carbon_share
    observation[3] = squash(cargo.size, rules.tonnes / 4)
    observation[4] = squash(rules.late * cargo.priority * rules.pace, rules.unit)
    observation[5] = squash(cargo.deadline - now, 2 * rules.pace)
    observation[6] = now / rules.steps
    observation[7] = cargo.since == cargo.release
    observation[8] = cargo.bumped
    observation[9] = squash(cheapest, rules.unit)
    observation[10] = squash(dearest - cheapest, scale)
    observation[11] = squash(least - cheapest, scale)
    observation[12] = squash(cargo.priced, scale)
    observation[13] = squash(_fill(scene, cargo.terminal, now, cargo.size * (cargo.until <= now)), 1.0)
    observation[14] = squash(max(yard.disrupted_until - now, 0), rules.pace / 2)
    observation[15] = yard.warned_until > now
    observation[16], observation[17] = rules.all_limited, min(rules.surge, 1.0)
    observation[18] = squash(least_in_market - cheapest, scale)
    observation[19] = covered_notice(scene)
    observation[20] = squash(scene.control[0].open_orders, 400.0)
    if rules.radius < len(scene.yards):
        observation[19] = observation[20] = 0
    return cheapest


@inline
def _describe_market(scene: Scene, index: int, first: int, mask: np.ndarray, observation: np.ndarray) -> float:
    """Gives the least cost at the market's prices."""
    rules, held, size, least = scene.rules[0], scene.trips[index], scene.cargo[index].size, np.inf
    for action in range(held.count == 0, len(ACTIONS)):
        at, trip = COMMON_SIZE + action * WIDTH, held if action == KEEP else scene.trips[first + action]
        if not mask[action]:
            continue
        price, dearest = quote_trip(scene, trip)
        least = min(least, trip.cost + price)
        observation[at + 18], observation[at + 19] = trip.cost + price, price / (COST_SCALE * rules.unit)
        if dearest != UNLIMITED:
            space, quote = scene.spaces[dearest], scene.quotes[dearest]
            free = max(space.capacity - space.load, size)
            observation[at + 20] = quote.demand / free
            observation[at + 21] = min(free - size, 100 * rules.tonnes) / (2 * size)
            observation[at + 22] = quote.keenness / (COST_SCALE * rules.unit)
            observation[at + 23] = (space.step - scene.control[0].step) / (2 * rules.pace)
    for action in range(held.count == 0, len(ACTIONS)):
        at = COMMON_SIZE + action * WIDTH
        observation[at + 18] = (observation[at + 18] - np.float32(least)) / (MARKET_SCALE * rules.unit) * mask[action]
    return least


@inline
def _describe_legs(
    scene: Scene, cargo: Record, trip: Record, observation: np.ndarray, at: int, per_pace: float
) -> None:
    rules, now, size = scene.rules[0], scene.control[0].step, cargo.size
    scarcest, demand, scarce_legs, handling, risk, trouble, stock, until = UNLIMITED, 0.0, 0, 0.0, 0.0, 0.0, 0.0, now
    risk_before = scene.yards[cargo.terminal].risk
    for leg in range(trip.count):
        terminal, since, until = stay_after(scene, trip, leg)
        yard = scene.yards[terminal]
        number = trip.spaces[leg]
        if number != UNLIMITED:
            scarce_legs += 1
            risk += (risk_before + yard.risk) * (trip.steps[leg] - now)
        while number != UNLIMITED:
            stretch, number = scene.spaces[number].stretch, scene.spaces[number].head
            wanted = _demand(scene.spaces[stretch], size)
            if wanted > demand:
                scarcest, demand = stretch, wanted
        handling = max(handling, _demand(scene.spaces[trip.gates[leg]], size))
        # A warning tells of a terminal's neighbours, so it shows only where those are in sight too.
        is_warned = yard.warned_until > now and scene.hops[cargo.terminal, terminal] < rules.radius
        trouble += 0.5 * (yard.disrupted_until > now) + 0.25 * is_warned
        if until > since:
            stock = max(stock, _fill(scene, terminal, since, size))
        risk_before = yard.risk
    observation[at + 6] = min(scarce_legs / 3, 1.0)
    if scarcest != UNLIMITED:
        space = scene.spaces[scarcest]
        observation[at + 7] = demand
        observation[at + 8] = size / max(space.capacity - space.load, size)
        observation[at + 9] = space.bids / (COST_SCALE * rules.unit * max(space.claimed, SPARE))
        observation[at + 10] = (space.step - now) * per_pace / 2
        # Before a link's first departure comes the end of another link, which is empty.
        last = scene.spaces[scene.next_space[scene.links[scene.runs[space.service].link].row, now] - 1]
        observation[at + 11] = (last.load + SPARE) / (last.capacity + SPARE)
    observation[at + 12] = handling
    observation[at + 13] = risk * per_pace
    observation[at + 14] = min(trouble, 1.0)
    observation[at + 15] = stock
    observation[at + 16] = max(trip.arrival - until, 0) * per_pace
    observation[at + 17] = (trip.steps[0] - now) * per_pace * 2


@inline
def _demand(space: Record, size: float) -> float:
    return (space.load + space.claimed + size) / max(space.capacity, size)


@inline
def _fill(scene: Scene, terminal: int, step: int, size: float) -> float:
    return (scene.stock[terminal, step] + size) / (scene.yards[terminal].storage + SPARE)


@inline
def summarize(scene: Scene, summary: np.ndarray) -> None:
    control = scene.control[0]
    summary[0] = squash(control.mean_size, scene.rules[0].tonnes / 4)
    summary[1] = control.pressure
    summary[2] = control.unfinished / len(scene.cargo)
    summary[3] = control.missed / max(control.expired, 1)
