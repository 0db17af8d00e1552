"""The bound is below every policy, and as high as brute force says that it can be."""

import itertools
import math
import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import linprog

from cargo_checker import BrokenRuleError, World, check_plan, records
from cargo_worlds import built_in, liner_scenario, play, random_scenario
from wayside_envs.cargo import bound, bound_model, hindsight
from wayside_envs.cargo.bound import appraisal, best_bound, best_in_hindsight, lower_bound
from wayside_envs.cargo.bound_model import Model
from wayside_envs.cargo.domain import CARGO
from wayside_envs.cargo.scenario import SPARE, Weights

WORLDS = pytest.mark.parametrize("kind", [random_scenario, liner_scenario])


def tiny(kind, seed, shipments):
    return kind(seed, terminals=3, services=4, shipments=shipments, steps=6, disruptions=2, feedback=False)


@WORLDS
def test_no_policy_beats_the_bound(kind):
    for seed in range(1000, 1060):
        scenario = kind(seed)
        for policy in ("random", "greedy", "congestion-aware"):
            assert lower_bound(scenario) <= play(scenario, policy)[1]["objective"] * (1 + 1e-9) + 1e-6


@pytest.mark.parametrize(("module", "limit"), [(bound, "MOST_EFFORT"), (bound_model, "MOST_TRIES")])
def test_it_holds_when_the_work_runs_out(monkeypatch, module, limit):
    scenarios = [random_scenario(seed) for seed in range(1000, 1020)]
    full = np.array([lower_bound(scenario) for scenario in scenarios])
    monkeypatch.setattr(module, limit, 50)
    cut = np.array([best_bound(Model(scenario)).value for scenario in scenarios])
    assert (cut <= full * (1 + 1e-6) + 1e-6).all() and (cut < 0.99 * full).any() and (cut > 0.5 * full).any()


@pytest.mark.parametrize(("seed", "name"), list(enumerate(["task_1_time", "task_2_cost", "task_3_multimodal"])))
def test_it_is_the_optimum_of_the_six_node_tasks(seed, name):
    scenario = built_in(name, seed)
    world = World(scenario)
    journeys = [
        min(_simple_paths(world, one, [one.origin], 0), key=lambda way: world.travel(one, way)[0]["objective"])
        for one in world.shipments
    ]
    optimum = world.play(journeys, [one.size for one in world.shipments], [])[0]["objective"]
    assert lower_bound(scenario) == pytest.approx(optimum, rel=1e-9)


def _simple_paths(world, shipment, visited, ready):
    """By every mode, and with no wait, since all these services run at every step."""
    for number, service in enumerate(world.services):
        arrival, there = ready + service.duration, service.destination
        if service.origin != visited[-1] or there in visited or arrival > world.steps:
            continue
        then = arrival + world.terminals[there].transfer_steps
        onward = [[]] if there == shipment.destination else _simple_paths(world, shipment, [*visited, there], then)
        yield from ([(number, ready), *rest] for rest in onward)


@WORLDS
def test_it_is_below_the_best_of_all_plans_and_exact_for_one_shipment(kind):
    for seed in range(40):
        scenario = tiny(kind, seed, shipments=2)
        world, optimum = World(scenario), math.inf
        sizes, disruptions = [one.size for one in world.shipments], records(scenario.disruptions)
        for journeys in itertools.product(*map(world.all_journeys, world.shipments)):
            with suppress(BrokenRuleError):
                optimum = min(optimum, world.play(journeys, sizes, disruptions)[0]["objective"])
        assert lower_bound(scenario) <= optimum + 1e-6
        assert check_plan(scenario, best_in_hindsight(scenario).plan)["objective"] >= optimum - 1e-6
        if len(sizes) == 1 and scenario.network.terminals["storage"].min() >= sizes[0]:
            assert lower_bound(scenario) == pytest.approx(optimum)


@WORLDS
def test_it_equals_the_linear_program_over_all_itineraries(kind):
    contended = 0
    for seed in range(30):
        scenario = tiny(kind, seed, shipments=10)
        assert lower_bound(scenario) == pytest.approx(_relaxed_optimum(scenario), rel=1e-5, abs=1e-3)
        model = Model(scenario)
        contended += lower_bound(scenario) > 1.01 * model.bound(np.zeros(len(model.limits)))
    assert contended >= 5


def _relaxed_optimum(scenario):
    world, disruptions = World(scenario), records(scenario.disruptions)
    costs, columns, limits = [], [], {}
    aboard, handled = world.fixed_loads([one.size for one in world.shipments])
    for number, shipment in enumerate(world.shipments):
        for journey in world.all_journeys(shipment):
            parts, stays = world.travel(shipment, journey)
            uses = [
                (("storage", at, step), world.terminals[at].storage) for at, *span in stays for step in range(*span)
            ]
            for service, step in journey:
                shift = world.services[service].origin, step // world.shift
                for space in world.stretches(service, step):
                    uses.append((("capacity", *space), max(world.room(*space, disruptions), aboard[space])))
                uses.append((("handling", *shift), max(world.terminals[shift[0]].handling, handled[shift])))
            if all(shipment.size <= limit + SPARE for key, limit in uses if key[0] != "storage"):
                limits |= {key: limit for key, limit in uses if limit < math.inf}
                costs.append(shipment.size * parts["objective"])
                columns.append(Counter({key: shipment.size * n for (key, _), n in Counter(uses).items()} | {number: 1}))
    for key in [key for key in limits if key[0] == "storage"]:
        costs.append(scenario.penalties.overflow * world.hours)
        columns.append(Counter({key: -1}))

    def rows(keys):
        return np.array([[column[key] for column in columns] for key in keys]).reshape(-1, len(columns))

    shipments = range(len(world.shipments))
    return linprog(costs, rows(limits), list(limits.values()), rows(shipments), [1 for _ in shipments]).fun


def test_whole_shipments_come_close_to_it_on_the_corridor():
    scenario = built_in("corridor-500-calm", seed=2)
    plan, objective = best_in_hindsight(scenario)
    metrics = check_plan(scenario, plan)
    assert metrics["objective"] == pytest.approx(objective)
    assert lower_bound(scenario) <= metrics["objective"] <= 1.01 * lower_bound(scenario)
    assert metrics["overflow"] == 0


def test_a_time_limit_gives_the_best_plan_so_far_with_its_gap():
    scenario, told = built_in("sailings"), []
    scenario = replace(scenario, disruptions=scenario.certain_disruptions())
    hasty, patient = best_in_hindsight(scenario, seconds=1e-9), best_in_hindsight(scenario, progress=told.append)
    for result in (hasty, patient):
        assert check_plan(scenario, result.plan)["objective"] == pytest.approx(result.objective)
        assert result.gap == pytest.approx(result.objective / result.bound - 1)
    assert hasty.bound < patient.bound == lower_bound(scenario) and patient.gap < 0.01 < hasty.gap
    objectives = [progress.objective for progress in told]
    assert objectives == sorted(objectives, reverse=True) and objectives[-1] == patient.objective < objectives[0]


@WORLDS
def test_the_plan_in_hindsight_is_no_worse_than_greedy(kind):
    """With seed 3, the itineraries that prices give leave freight behind."""
    for seed in range(10):
        scenario = kind(seed, feedback=False)
        objective = check_plan(scenario, best_in_hindsight(scenario).plan)["objective"]
        assert objective <= (1 + hindsight.PLAN_GAP) * play(scenario, "greedy")[1]["objective"]


def test_it_is_found_once_for_each_scenario_and_weights(monkeypatch):
    first, found = lower_bound(built_in("supply-easy")), []
    assert best_bound(Model(built_in("supply-easy"))).value == first
    monkeypatch.setattr(bound, "best_bound", lambda model: found.append(model) or best_bound(model))
    assert lower_bound(built_in("supply-easy")) == first and not found
    options = CARGO.options(weights={"cost": 0.123})
    assert CARGO.appraise(built_in("supply-easy"), options, {"objective": first})["bound"] < first and len(found) == 1


def test_the_gap():
    scenario = built_in("task_2_cost")
    least = lower_bound(scenario)
    assert appraisal(scenario, 1.25 * least) == pytest.approx({"bound": least, "gap": 0.25})
    assert appraisal(scenario, 0.5 * least)["gap"] == pytest.approx(-0.5)
    assert appraisal(replace(scenario, weights=Weights(0, 0, 0)), 0) == {"bound": 0, "gap": 0}


def test_the_snippet_in_the_manual_runs(tmp_path, monkeypatch):
    root, names = Path(__file__).parents[2], {}
    (tmp_path / "examples").symlink_to(root / "examples")
    monkeypatch.chdir(tmp_path)
    exec(re.findall(r"```python\n(.*?)```", (root / "docs/cargo-bound.md").read_text("utf-8"), re.DOTALL)[0], names)
    scenario = names["scenario"]
    assert lower_bound(scenario) <= names["best"].objective < play(scenario, "greedy")[1]["objective"]
    assert "Ruhr shuttle" in Path("plans/hindsight.plan.csv").read_text("utf-8")
