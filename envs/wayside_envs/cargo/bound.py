"""A lower bound on the objective of every policy, and the best plan in hindsight.

The bound is Lagrangian: it holds at any prices for the limits, so the search for good prices can stop at any time.
Small steps bring them close. Column generation with HiGHS then finds the best, that of the linear program.
"""

import hashlib
import math
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache, cached
from scipy import sparse

from wayside_envs.cargo.bound_model import Model
from wayside_envs.cargo.scenario import HELD, LEG, SPARE, Plan, Scenario

MOST_EFFORT = 2_500_000_000
"""In the unit of `Model.effort`, which is a few nanoseconds."""
ROUNDS, STEPS, FIRST_STEP, DECAY, MOMENTUM = 10, 10, 0.1, 0.75, 0.7
"""The ascent takes so many steps between searches. The first is this share of the mean cost of a tonne."""
MOST_PROGRAMS, TOLERANCE = 60, 1e-6
MOST_SUMS = 10_000_000
"""The limits in a program, times the steps."""
PLAN_GAP, PLAN_NODES = 2e-3, 200
PLAN_SPREADS = (0.05, 0.1, 0.2, 0.5) * 5
"""Whole shipments need more itineraries than shares do. Prices that are shaken by so much give them."""
PLAN_SURCHARGE = 1000
"""At so many times the prices, each shipment finds a way round all that is scarce."""
REPAIR_GAP, REPAIR_ROUNDS, REPAIRS = 0.01, 5, 10
"""While a plan is further than this above the bound, so many shipments a round look for the room that is left."""


class Bound(NamedTuple):
    value: float
    prices: np.ndarray
    """For a tonne of each limit. `Model.split` tells them apart."""


class Hindsight(NamedTuple):
    plan: Plan
    objective: float


class Program(NamedTuple):
    """Its variables are a share for each itinerary, and then the excess for each limit of storage."""

    costs: np.ndarray
    usage: sparse.csr_array
    choice: sparse.csr_array
    """Adds up the shares of each shipment."""


def appraisal(scenario: Scenario, objective: float) -> dict[str, float]:
    """The `bound`, and the `gap`: by what share of the bound the objective is above it."""
    bound = lower_bound(scenario)
    if math.isclose(objective, bound, rel_tol=1e-9, abs_tol=1e-6):
        return {"bound": objective, "gap": 0.0}
    return {"bound": bound, "gap": objective / bound - 1 if bound > 0 else math.nan}


def _digest(scenario: Scenario) -> bytes:
    network = scenario.network
    digest = hashlib.sha256(repr((scenario.weights, scenario.penalties, network.step_hours, network.shift)).encode())
    tables = network.terminals, network.services, scenario.shipments, scenario.disruptions
    for array in (network.capacity, *(table[name] for table in tables for name in table.dtype.names or ())):
        digest.update(repr(array.shape).encode() + array.tobytes())
    return digest.digest()


@cached(LRUCache(10_000), key=_digest)
def lower_bound(scenario: Scenario) -> float:
    return best_bound(Model(scenario)).value


def best_bound(model: Model) -> Bound:
    """Exact if no limit is in the way."""
    prices = np.zeros(len(model.limits))
    best = Bound(model.bound(prices), prices)
    if not len(_broken(model, model.cheapest(prices)[1])):
        return best
    return _generate_columns(model, _ascend(model, best))


def best_in_hindsight(scenario: Scenario) -> Hindsight:
    """The best plan that HiGHS finds among the itineraries of the bound, with no shipment split."""
    model, rng = Model(scenario), np.random.default_rng(0)
    least, prices = best_bound(model)
    for spread in PLAN_SPREADS:
        model.bound(model.allowed(prices * rng.lognormal(0, spread, len(prices))))
    model.bound(model.allowed(prices * PLAN_SURCHARGE))
    objective, chosen, limits = _choose(model, np.flatnonzero(prices))
    for _ in range(REPAIR_ROUNDS):
        if objective <= (1 + REPAIR_GAP) * least:
            break
        _seek_room(model, chosen)
        if (repaired := _choose(model, limits))[0] >= (1 - TOLERANCE) * objective:
            break
        objective, chosen, limits = repaired
    itinerary, service, departure = model.legs[np.isin(model.legs[:, 0], chosen)].T
    legs = np.empty(len(service), LEG)
    legs["shipment"], legs["service"], legs["departure"] = model.owners[itinerary], service, departure
    legs["arrival"], legs["wait"] = departure + scenario.network.services["duration"][service], HELD
    legs = legs[np.argsort(legs["shipment"], kind="stable")]
    plan = Plan(legs, model.sizes, scenario.certain_disruptions(), np.zeros(scenario.network.steps))
    return Hindsight(plan, objective)


def _choose(model: Model, limits: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """The objective, an itinerary for each shipment, and `limits` with those that had to join them."""
    from scipy.optimize import milp

    count = len(model.costs)
    while True:
        costs, usage, choice = _program(model, limits)
        result = milp(
            costs,
            constraints=[(usage, -np.inf, model.limits[limits]), (choice, 1, 1)],
            integrality=np.arange(len(costs)) < count,
            options={"mip_rel_gap": PLAN_GAP, "node_limit": PLAN_NODES},
        )
        chosen = np.flatnonzero(result.x[:count] > 0.5)
        if not len(broken := np.setdiff1d(_broken(model, chosen), limits)):
            return float(result.fun), chosen, limits
        limits = np.union1d(limits, broken)


def _seek_room(model: Model, chosen: np.ndarray) -> None:
    """Add the best itineraries that fit beside the others', for the shipments that lose most by having company.

    Prices miss these where a limit has room for a share of a shipment but not for all of it.
    """
    owners, prohibitive = model.owners[chosen], model.costs.max()
    losses = model.sizes[owners] * (model.costs[chosen] - model.cheapest(np.zeros(len(model.limits)))[0][owners])
    for place in np.argsort(-losses, kind="stable")[:REPAIRS]:
        is_full = model.loads(np.delete(chosen, place)) + model.sizes[owners[place]] > model.limits
        model.bound(model.allowed(prohibitive * is_full))


def _ascend(model: Model, best: Bound) -> Bound:
    """Raise the price of each limit that the cheapest itineraries break, and lower the others."""
    prices, direction = best.prices, np.zeros(len(best.prices))
    stride = np.full(len(prices), FIRST_STEP * best.value / model.sizes.sum())
    stride[model.first_storage :] = min(stride[0], 2 * FIRST_STEP * model.excess_cost)
    round_effort = model.effort * (1 + STEPS // 4)
    for _ in range(ROUNDS):
        if model.effort + round_effort > MOST_EFFORT:
            break
        before = model.effort
        for _ in range(STEPS):
            excess = np.minimum(model.loads(model.cheapest(prices)[1]) / model.limits - 1, 1)
            direction += (1 - MOMENTUM) * (excess - direction)
            prices = model.allowed(prices + stride * direction)
        best = _better(best, Bound(model.bound(prices), prices))
        stride, round_effort = stride * DECAY, model.effort - before
    return best


def _generate_columns(model: Model, best: Bound) -> Bound:
    """A limit joins the program once it has a price or a solution breaks it."""
    from scipy.optimize import linprog

    limits = np.flatnonzero(best.prices)
    for _ in range(MOST_PROGRAMS):
        count, size = len(model.costs), len(model.costs) + len(limits)
        pivots = min((MOST_EFFORT - model.effort) // size, 100 * size)
        if pivots < len(limits) or len(limits) * model.scenario.network.steps > MOST_SUMS:
            break
        costs, usage, choice = _program(model, limits)
        ones, options = np.ones(len(model.sizes)), {"maxiter": pivots}
        result = linprog(costs, usage, model.limits[limits], choice, ones, method="highs-ds", options=options)
        if not result.success:
            break
        model.effort += result.nit * size + 100 * (usage.nnz + size)
        prices = np.zeros(len(model.limits))
        prices[limits] = -result.ineqlin.marginals
        prices = model.allowed(prices)
        best = _better(best, Bound(model.bound(prices), prices))
        broken = np.setdiff1d(_broken(model, np.arange(count), result.x[:count]), limits)
        if not len(broken) and (len(model.costs) == count or result.fun - best.value <= TOLERANCE * best.value):
            break
        limits = np.union1d(limits, broken)
    return best


def _program(model: Model, limits: np.ndarray) -> Program:
    count, stores = len(model.costs), np.flatnonzero(limits >= model.first_storage)
    excess = sparse.csr_array((-np.ones(len(stores)), (stores, np.arange(len(stores)))), (len(limits), len(stores)))
    costs = np.concatenate([model.costs * model.sizes[model.owners], np.full(len(stores), model.excess_cost)])
    choice = sparse.csr_array((np.ones(count), (model.owners, np.arange(count))), (len(model.sizes), len(costs)))
    return Program(costs, sparse.hstack([model.usage(limits), excess], format="csr"), choice)


def _broken(model: Model, itineraries: np.ndarray, shares: np.ndarray | float = 1.0) -> np.ndarray:
    return np.flatnonzero(model.loads(itineraries, shares) > model.limits + SPARE)


def _better(one: Bound, other: Bound) -> Bound:
    return other if other.value > one.value else one
