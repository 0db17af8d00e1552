"""A lower bound on the objective of every policy, and the best plan in hindsight.

The bound is Lagrangian: it holds at any prices for the limits, so the search for good prices can stop at any time.
Small steps bring them close. Column generation with HiGHS then finds the best, that of the linear program.
"""

import hashlib
import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache, cached
from highspy import HighsModelStatus

from wayside_envs.cargo.bound_columns import ascend, pack
from wayside_envs.cargo.bound_model import Model
from wayside_envs.cargo.bound_program import Program
from wayside_envs.cargo.hindsight import Hindsight, Progress, best_plan
from wayside_envs.cargo.scenario import Scenario
from wayside_envs.errors import InputError

MOST_EFFORT = 2_500_000_000
"""In the unit of `Model.effort`, which is a few nanoseconds."""
ROUNDS, STEPS, FIRST_STEP, DECAY = 4, 24, 0.1, 0.5
"""The ascent takes so many steps between searches. The first is this share of the mean cost of a tonne."""
MOST_PROGRAMS, TOLERANCE = 100, 1e-6
NEAR = 0.05
"""The program starts with the itineraries that are within this share of the mean cost of a tonne of the cheapest."""


class Bound(NamedTuple):
    value: float
    prices: np.ndarray
    """For a tonne of each limit."""


def appraisal(scenario: Scenario, objective: float) -> dict[str, float]:
    """The `bound`, and the `gap`: by what share of the bound the objective is above it."""
    bound = lower_bound(scenario)
    if math.isclose(objective, bound, rel_tol=1e-9, abs_tol=1e-6):
        return {"bound": objective, "gap": 0.0}
    return {"bound": bound, "gap": objective / bound - 1 if bound > 0 else math.nan}


def _digest(scenario: Scenario) -> bytes:
    network = scenario.network
    terms = scenario.weights, scenario.penalties, scenario.now, network.step_hours, network.shift
    digest = hashlib.sha256(repr(terms).encode())
    tables = network.terminals, network.services, scenario.shipments, scenario.disruptions, scenario.bookings
    for array in (network.capacity, *(table[name] for table in tables for name in table.dtype.names or ())):
        digest.update(repr(array.shape).encode() + array.tobytes())
    return digest.digest()


@cached(LRUCache(10_000), key=_digest)
def lower_bound(scenario: Scenario) -> float:
    return best_bound(Model(scenario)).value


def best_bound(model: Model, until: float = math.inf) -> Bound:
    """Exact if no limit is in the way. It stops improving when the monotonic clock reaches `until`."""
    prices = np.zeros(len(model.limits))
    best = Bound(model.bound(prices), prices)
    if not len(model.broken(model.cheapest(model.columns.costs))):
        return best
    return _generate_columns(model, _ascend(model, best, until), until)


def best_in_hindsight(
    scenario: Scenario, seconds: float | None = None, progress: Callable[[Progress], object] | None = None
) -> Hindsight:
    """The best plan that HiGHS finds among the itineraries of the bound, with no shipment split.

    After `seconds` it returns the best so far. `progress`, such as `print`, is told of each better plan.
    """
    if seconds is not None and not seconds > 0:
        raise InputError(f"seconds: should be above 0, or None for no limit, not {seconds}")
    started, model, seconds = time.monotonic(), Model(scenario), seconds or math.inf
    return best_plan(model, *best_bound(model, started + seconds / 2), started, seconds, progress)


def _ascend(model: Model, best: Bound, until: float) -> Bound:
    prices, direction, layout = best.prices.copy(), np.zeros(len(best.prices)), model.layout
    stride = np.full(len(prices), FIRST_STEP * best.value / model.sizes.sum())
    stride[layout.first_storage :] = min(stride[0], 2 * FIRST_STEP * layout.excess_cost)
    round_effort = 2 * model.effort
    for _ in range(ROUNDS):
        if model.effort + round_effort > MOST_EFFORT or time.monotonic() > until:
            break
        before = model.effort
        ascend(layout, model.columns, model.sizes, prices, direction, stride, STEPS)
        model.effort += STEPS * (len(model.columns.uses) + 3 * len(prices))
        best = _better(best, Bound(model.bound(prices), prices.copy()))
        stride, round_effort = stride * DECAY, model.effort - before
    return best


def _generate_columns(model: Model, best: Bound, until: float) -> Bound:
    """A limit joins the program once it has a price or a solution breaks it, and an itinerary once it is cheapest."""
    program, totals = Program(model, presolve="off"), model.priced(best.prices)
    losses = totals - totals[model.cheapest(totals)][model.columns.owners]
    fitting = pack(model.layout, model.columns, model.sizes, np.argsort(losses, kind="stable"))
    program.add_limits(np.flatnonzero(best.prices))
    program.add_itineraries(np.append(np.flatnonzero(losses <= NEAR * best.value / model.sizes.sum()), fitting))
    for _ in range(MOST_PROGRAMS):
        solver, size = program.solver, len(program.itineraries) + len(program.limits)
        pivots = min((MOST_EFFORT - model.effort) // size, 100 * size, 2**30)
        if pivots < len(program.limits) or (left := until - time.monotonic()) <= 0:
            break
        solver.setOptionValue("simplex_iteration_limit", int(pivots))
        solver.setOptionValue("time_limit", solver.getRunTime() + left)
        solver.run()
        if solver.getModelStatus() != HighsModelStatus.kOptimal:
            break
        model.effort += solver.getInfo().simplex_iteration_count * size + 100 * (solver.getNumNz() + size)
        value, prices, broken = (
            solver.getObjectiveValue(),
            program.prices(),
            model.broken(program.itineraries, program.shares()),
        )
        if program.add_limits(broken) + program.add_itineraries(model.cheapest(model.priced(prices))):
            continue
        best = _better(best, Bound(model.bound(prices), prices))
        if value - best.value <= TOLERANCE * best.value:
            break
        if not program.add_itineraries(model.cheapest(model.priced(prices))):
            break
    return best


def _better(one: Bound, other: Bound) -> Bound:
    return other if other.value > one.value else one
