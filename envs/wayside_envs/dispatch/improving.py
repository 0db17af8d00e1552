"""Planning from Python: a first plan, and searches with a budget."""

import numpy as np

from wayside_envs.dispatch.annealing import Spell, anneal
from wayside_envs.dispatch.first_plan import lay_first_plan
from wayside_envs.dispatch.plan import FOREVER, Plan
from wayside_envs.dispatch.problem import Problem
from wayside_envs.dispatch.search import Search
from wayside_envs.twister import TWISTER, WORDS

LONGEST_SPELL, USUAL_SPELLS = 10_000_000, 10
"""Between spells the temperature falls, and the user can interrupt."""
SPELL_AN_OPERATION = 20
"""The least work of a spell, so that copying the plan after it takes little of the time."""
HOTTEST, COLDEST = 1.0, 0.02
"""Temperatures, as shares of what an affected train typically loses to the others."""
WORK_A_PAIR = 1_000_000
"""A search that is longer than this for each pair of trains heats up again."""
MENDING_WORK, MENDING_SPELLS, MENDING_HEAT = 200_000_000, 100, 1000.0


def dice_for(seed: int) -> np.ndarray:
    dice = np.zeros(1, TWISTER)
    dice["key"], dice["position"] = np.random.default_rng(seed).integers(2**32, size=WORDS), WORDS
    return dice


def first_plan(problem: Problem, plan: Plan, search: Search) -> bool:
    """Whether all trains reach their exits. Where that breaks upper bounds, a search tries to mend it."""
    entries = plan.operations[plan.trains["origin"] + 1]
    is_on_track = (entries["latest"] == entries["earliest"]) & (entries["first_visit"] < entries["end_visit"])
    # A train that takes a resource for hours comes after those that it would shut out.
    turns = problem.departures + [train.operations["duration"].max() for train in problem.trains]
    order, dice = np.lexsort((turns, ~is_on_track)), dice_for(0)
    if not lay_first_plan(plan, search, order, dice) or plan.operations["time"].max() >= FOREVER:
        return False
    work = min(MENDING_WORK, WORK_A_PAIR * len(order) ** 2) // MENDING_SPELLS
    for _ in range(MENDING_SPELLS):
        if not plan.ledger[0]["overrun"]:
            break
        anneal(plan, plan, search, order, Spell(work, MENDING_HEAT * float(plan.ledger[0]["unit"])), dice)
    return True


def improve(plan: Plan, search: Search, trains: np.ndarray, work: int, dice: np.ndarray, heat: float = 1.0) -> None:
    """Anneal, starting each attempt from one of these trains, and end with the best plan that was seen."""
    least = plan.operations["least_cost"][plan.trains["origin"][trains]]
    if not work or not (plan.trains["cost"][trains] > least).any():
        return
    best, rounds = plan.copy(), max(work // (WORK_A_PAIR * len(trains) ** 2), 1)
    affordable = work // rounds // (SPELL_AN_OPERATION * len(plan.operations))
    spells = max(work // rounds // LONGEST_SPELL, min(USUAL_SPELLS, affordable), 1)
    for share in np.tile(np.geomspace(COLDEST, HOTTEST, spells)[::-1], rounds):
        regrets = plan.trains["cost"][trains] - least
        if not (regrets > 0).any():
            break
        temperature = float(heat * share * np.median(regrets[regrets > 0]))
        anneal(plan, best, search, trains, Spell(work // rounds // spells, temperature), dice)
        if _rank(plan) < _rank(best):
            best.become(plan)
    plan.become(best)


def _rank(plan: Plan) -> tuple[int, float]:
    return plan.ledger[0]["overrun"], plan.ledger[0]["cost"]
