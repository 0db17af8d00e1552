"""The published problems, with their best known solutions."""

import csv
import json
import zipfile
from operator import itemgetter

import numba
import numpy as np
import pytest

from dispatch_problems import events_of, objective, play
from shared_data import DISPLIB, THOROUGH, needs_displib
from wayside_envs.dispatch.files import read_problems
from wayside_envs.dispatch.plan import TICK_BITS
from wayside_envs.dispatch.routes import cut_short, extend
from wayside_envs.dispatch.timing import update_times
from wayside_envs.dispatch.versions import save

pytestmark = needs_displib
ONE_OF_EACH = "nor1_critical_0", "nor2_2", "nor3_2", "smi_close_6", "smi_headway_10", "swi_2", "wab_small_2"


@pytest.fixture(scope="module")
def problems():
    return {own.name: own for own in read_problems(DISPLIB / "problems.zip")}


@pytest.fixture(scope="module")
def best_known():
    rows = csv.DictReader((DISPLIB / "best_known.csv").read_text().splitlines())
    return {row["instance"]: int(row["best_known"]) for row in rows}


def unzipped(archive, name):
    with zipfile.ZipFile(DISPLIB / archive) as opened:
        return json.loads(opened.read(f"{name}.json"))


@numba.njit
def impose(plan, trains, numbers, earliest):
    """The routes and the order of the events. The simulator times them, and starts none before `earliest`."""
    last = plan.trains["origin"].copy()
    for index in range(len(last)):
        last[index] = cut_short(plan, index, plan.ledger[0].clock)
    for place in range(len(trains)):
        number = plan.trains[trains[place]].origin + 1 + numbers[place]
        plan.operations[number].earliest = max(plan.operations[number].earliest, earliest[place])
        if number != last[trains[place]]:
            extend(plan, last[trains[place]], number, (place + 1) << TICK_BITS)
            last[trains[place]] = number
    update_times(plan)
    save(plan)


def following(events, keeps_times):
    def factory(simulator, seed):
        def act(rows):
            simulator.scenes[0].control["is_steered"] = True
            impose(
                simulator.scenes[0].plan,
                *np.array([(own["train"], own["operation"], own["time"] * keeps_times) for own in events]).T.copy(),
            )
            return np.zeros(len(rows.agent), int)

        return act

    return factory


def test_each_best_known_solution_replays_to_its_value(problems, best_known):
    lower = {}
    for name, own in problems.items():
        events = unzipped("best-solutions.zip", name)["events"]
        simulator, metrics = play(own, following(events, keeps_times=True))
        assert metrics["objective"] == best_known[name], name
        assert sorted(map(itemgetter("time", "train", "operation"), events)) == sorted(
            map(itemgetter("time", "train", "operation"), events_of(simulator))
        )
        simulator, metrics = play(own, following(events, keeps_times=False))
        if metrics["objective"] != best_known[name]:
            lower[name] = best_known[name] - objective(unzipped("problems.zip", name), events_of(simulator))
    assert lower == {"nor4_large_4": 1, "wab_large_16": 40}  # These two have a train wait for nothing.


def test_random_play_is_feasible(problems):
    for name in problems if THOROUGH else ONE_OF_EACH:
        simulator, metrics = play(problems[name], "random")
        assert metrics["objective"] == objective(unzipped("problems.zip", name), events_of(simulator)), name


def test_a_short_search_comes_near_the_best_known(problems, best_known):
    for name in ONE_OF_EACH:
        limit = 1.5 if name.startswith("wab") else 1.02
        assert play(problems[name], "planner", effort=1)[1]["objective"] <= limit * best_known[name], name
