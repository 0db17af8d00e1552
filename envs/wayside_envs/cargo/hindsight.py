"""Plans of whole shipments, by integer programming over the itineraries that the bound's searches find."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from highspy import HighsVarType, kSolutionStatusFeasible

from wayside_envs.cargo.bound_columns import pack
from wayside_envs.cargo.bound_model import Model
from wayside_envs.cargo.bound_program import Program
from wayside_envs.cargo.scenario import FIXED, HELD, LEG, Plan

PLAN_GAP, PLAN_NODES = 2e-3, 50
SPREADS = (0.05, 0.1, 0.2, 0.5) * 5
"""Whole shipments need more itineraries than shares do. Prices that are shaken by so much give them."""
SURCHARGE = 1000
"""At so many times the prices, each shipment finds a way round all that is scarce."""
REPAIR_GAP, REPAIR_ROUNDS, REPAIRS = 0.01, 5, 10
"""While a plan is further than this above the bound, so many shipments a round look for the room that is left."""


class Progress(NamedTuple):
    seconds: float
    objective: float
    """Of the best plan so far."""
    bound: float

    @property
    def gap(self) -> float:
        """By what share of the bound the objective is above it."""
        return max(self.objective / self.bound - 1, 0.0) if self.bound > 0 else math.nan if self.objective else 0.0

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s: objective {self.objective:,.0f}, at most {self.gap:.2%} above the best possible"


@dataclass(frozen=True)
class Hindsight:
    """It unpacks into the plan and its objective."""

    plan: Plan
    objective: float
    bound: float
    gap: float

    def __iter__(self) -> Iterator[Any]:
        return iter((self.plan, self.objective))


def best_plan(
    model: Model,
    bound: float,
    prices: np.ndarray,
    started: float,
    seconds: float,
    progress: Callable[[Progress], object] | None,
) -> Hindsight:
    search = _Search(model, bound, prices, started, seconds, progress)
    search.run()
    scenario, last = model.scenario, search.progress()
    itinerary, service, departure = model.legs[np.isin(model.legs[:, 0], search.chosen)].T
    legs, terms, delays = np.empty(len(service), LEG), scenario.network.services[service], scenario.delays()
    legs["shipment"], legs["service"], legs["departure"] = model.columns.owners[itinerary], service, departure
    legs["arrival"] = departure + terms["duration"]
    if len(delays):
        legs["arrival"] += delays[terms["destination"], terms["mode"], legs["arrival"]]
    legs = legs[np.argsort(legs["shipment"], kind="stable")]
    place = np.arange(len(legs)) - legs["shipment"].searchsorted(legs["shipment"])
    fixed = np.bincount(scenario.bookings["shipment"], minlength=scenario.agent_count)
    legs["wait"] = np.where(place < fixed[legs["shipment"]], FIXED, HELD)
    plan = Plan(legs, model.sizes, scenario.certain_disruptions(), np.zeros(scenario.network.steps))
    return Hindsight(plan, last.objective, bound, last.gap)


@dataclass
class _Search:
    model: Model
    bound: float
    prices: np.ndarray
    started: float
    seconds: float
    report: Callable[[Progress], object] | None
    objective: float = math.inf

    def progress(self) -> Progress:
        return Progress(time.monotonic() - self.started, self.objective, self.bound)

    def run(self) -> None:
        model, rng = self.model, np.random.default_rng(0)
        model.search(model.allowed(self.prices * SURCHARGE))
        self._pack()
        for spread in SPREADS:
            if self._is_done(PLAN_GAP):
                return
            model.search(model.allowed(self.prices * rng.lognormal(0, spread, len(self.prices))))
        self._pack()
        for number in range(1 + REPAIR_ROUNDS):
            if self._is_done(REPAIR_GAP if number else PLAN_GAP):
                return
            before = self.objective
            self._seek_room()
            self._choose()
            if number and self.objective >= (1 - PLAN_GAP) * before:
                return

    def _is_done(self, gap: float) -> bool:
        return self.objective <= (1 + gap) * self.bound or self.progress().seconds >= self.seconds

    def _consider(self, chosen: np.ndarray) -> None:
        chosen = chosen[self.model.columns.owners[chosen].argsort()]
        if (objective := self.model.objective(chosen)) < self.objective:
            self.objective, self.chosen = objective, chosen
            if self.report:
                self.report(self.progress())

    def _losses(self) -> np.ndarray:
        """How far above the bound each itinerary puts any plan that has it."""
        totals, owners = self.model.priced(self.prices), self.model.columns.owners
        return self.model.sizes[owners] * (totals - totals[self.model.cheapest(totals)][owners])

    def _pack(self) -> None:
        """Of itineraries that lose as little, those that pay the highest prices come first."""
        model = self.model
        order = np.lexsort([model.columns.costs - model.priced(self.prices), self._losses().round(6)])
        self._consider(pack(model.layout, model.columns, model.sizes, order))

    def _choose(self) -> None:
        """Storage joins the program where it has a price or a plan overfills it."""
        model, hard = self.model, self.model.layout.first_storage
        useful = np.union1d(np.flatnonzero(self._losses() <= self.objective - self.bound), self.chosen)
        program = Program(model, mip_rel_gap=PLAN_GAP, mip_max_nodes=PLAN_NODES)
        solver, at_risk = program.solver, model.broken(useful)
        program.add_itineraries(useful)
        program.add_limits(np.union1d(at_risk[at_risk < hard], np.flatnonzero(self.prices)))
        solver.changeColsIntegrality(len(useful), program.places, np.full(len(useful), HighsVarType.kInteger))
        solver.cbMipImprovingSolution.subscribe(
            lambda event: self._consider(useful[np.asarray(event.data_out.mip_solution)[program.places] > 0.5])
        )
        while (left := self.seconds - self.progress().seconds) > 0:
            solver.setOptionValue("time_limit", left)
            solver.setSolution(len(useful), program.places, np.isin(useful, self.chosen).astype(np.float64))
            solver.run()
            if solver.getInfo().primal_solution_status != kSolutionStatusFeasible:
                return
            self._consider(chosen := useful[program.shares() > 0.5])
            if not program.add_limits(model.broken(chosen)):
                return

    def _seek_room(self) -> None:
        """Add the best itineraries that fit beside the others', for the shipments that lose most by having company.

        Prices miss these where a limit has room for a share of a shipment but not for all of it.
        """
        model, costs = self.model, self.model.columns.costs
        losses, prohibitive = model.sizes * (costs[self.chosen] - costs[model.cheapest(costs)]), costs.max()
        for owner in np.argsort(-losses, kind="stable")[:REPAIRS]:
            is_full = model.loads(np.delete(self.chosen, owner)) + model.sizes[owner] > model.limits
            model.search(model.allowed(prohibitive * is_full), np.array([owner]))
