"""The planner keeps the interlocking's rules, solves hand-worked cases, and knows nothing of what is to come."""

import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from rail.test_interlocking import HEAVY, check_order, heavy_scenarios, tangled_scenario
from shared_data import THOROUGH
from tracks import draw, passing_loop, play_out, simulator_for, train
from wayside_envs.contract import random_policy
from wayside_envs.errors import InputError
from wayside_envs.rail.baselines import shortest_path
from wayside_envs.rail.domain import RAIL
from wayside_envs.rail.network import EAST, WEST
from wayside_envs.rail.planner.policy import planner
from wayside_envs.rail.planner.tuning import Tuning
from wayside_envs.rail.scenario import RandomState, Scenario

LOOP = passing_loop()
SINGLE = draw([(0, 0), (0, 29)])
EPISODES = 1000 if THOROUGH else 24
CONGESTED = {
    "stations": 6,
    "trains": 40,
    "period": 60,
    "line_length": (2, 4),
    "speeds": (1, 0.8, 0.5),
    "travel_factor": (1.1, 1.4),
    "malfunction_rate": 1 / 400,
}
hasty = partial(planner, tuning=Tuning(effort=500))


def congested(seed):
    return RAIL.sources(CONGESTED, None)[0].draw(seed)


def play_all(scenarios, baseline, scenes=4, each_call=lambda simulator: None):
    simulator = simulator_for(scenarios, scenes)
    policy, rows, results = baseline(simulator, 0), simulator.reset(), []
    while len(rows.scene):
        each_call(simulator)
        results += [episode.metrics for episode in rows.episodes]
        rows = simulator.step(policy(rows))
    return results


@pytest.mark.parametrize("cancels", [False, True])
def test_every_train_that_is_not_cancelled_gets_home_under_heavy_malfunctions(cancels):
    results = play_all(heavy_scenarios(EPISODES), partial(planner, tuning=Tuning(effort=500, cancels=cancels)))
    assert len(results) == EPISODES and any(r["cancelled"] for r in results) == cancels
    assert {(round(r["arrived"] + r["cancelled"], 9), r["penalty_collision"]) for r in results} == {(1, 0)}


def test_on_tangled_track_every_train_that_has_a_route_gets_home():
    for scenario in map(tangled_scenario, range(EPISODES * 2)):
        result, _ = play_out(scenario, hasty)
        assert (result["penalty_not_arrived"], result["penalty_collision"]) == (0, 0)
        assert result["arrived"] == play_out(scenario, shortest_path)[0]["arrived"]


@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_visits_stays_acyclic(seed):
    small = RAIL.sources(HEAVY | {"stations": 3, "trains": 12, "period": 20}, None)[0]
    assert len(play_all([small.draw(seed), tangled_scenario(seed)], hasty, 1, check_order)) == 2


def test_more_trains_than_cells_all_get_home():
    trains = [train(LOOP, (0, 1), EAST, (0, 18)), train(LOOP, (0, 18), WEST, (0, 1))] * 20
    assert play_out(Scenario.build("crowd", LOOP, trains, 2000), hasty)[0]["arrived"] == 1


def test_it_can_take_over_from_another_policy():
    simulator = simulator_for([replace(congested(0), max_steps=20_000)])
    before, after, rows = random_policy(simulator, 0), hasty(simulator, 0), simulator.reset()
    while not rows.episodes:
        rows = simulator.step((before if simulator.scenes[0].railway.episode["step"][0] < 150 else after)(rows))
    assert (rows.episodes[0].metrics["arrived"], rows.episodes[0].metrics["penalty_collision"]) == (1, 0)


def test_opposing_trains_meet_in_the_loop():
    trains = [train(LOOP, (0, 1), EAST, (0, 18), arrival=21), train(LOOP, (0, 18), WEST, (0, 1), arrival=19)]
    assert play_out(Scenario.build("meet", LOOP, trains, 100), planner)[0]["score"] == 1


def lateness_with_breakdown(baseline):
    """The first train breaks down for 50 steps as it comes to column 9, on either track of the loop."""
    trains = [train(LOOP, (0, 2), EAST, (0, 18)), train(LOOP, (0, 1), EAST, (0, 18), departure=6, arrival=26)]
    simulator = simulator_for([Scenario.build("broken", LOOP, trains, 200)])
    policy, rows = baseline(simulator, 0), simulator.step(np.zeros(0, int), most_steps=1)
    first, has_broken = simulator.scenes[0].railway.trains[0], False
    while not rows.episodes:
        if not has_broken and first["node"] >= 0 and LOOP.places[first["node"], 1] == 9:
            first["down"], has_broken = 50, True
        rows = simulator.step(policy(rows), most_steps=1)
    assert has_broken
    return rows.episodes[0].metrics["penalty_late"] * 2 * 200


def test_a_train_passes_a_broken_one():
    assert lateness_with_breakdown(shortest_path) > 40
    assert lateness_with_breakdown(planner) == 0


@pytest.mark.parametrize("order", [1, -1])
def test_the_urgent_train_has_the_single_track_first(order):
    """It enters in step 11 and needs 27 more. The other could set off before it, but has time to spare."""
    urgent = train(SINGLE, (0, 28), WEST, (0, 1), departure=10, arrival=38)
    scenario = Scenario.build("urgent", SINGLE, [train(SINGLE, (0, 1), EAST, (0, 28)), urgent][::order], 200)
    assert play_out(scenario, shortest_path)[0]["score"] < 1
    assert play_out(scenario, planner)[0]["score"] == 1


def test_a_train_goes_round_its_target_to_serve_a_stop_beyond():
    """The target is on the main line beside the loop. The train serves column 16, turns at the end and comes back."""
    stopping = train(LOOP, (0, 1), EAST, (0, 9), [([(0, 16)], EAST, 100, 0)])
    assert play_out(Scenario.build("round", LOOP, [stopping], 200), planner)[0]["score"] == 1


def test_a_stop_that_lies_behind_the_target_is_given_up():
    stopping = train(SINGLE, (0, 1), EAST, (0, 9), [([(0, 16)], EAST, 100, 0)])
    result, _ = play_out(Scenario.build("behind", SINGLE, [stopping], 200), planner)
    assert (result["score"], result["arrived"]) == (1 - 50 / 200, 1)


def test_a_train_takes_the_platform_that_is_free():
    standing = train(LOOP, (0, 2), EAST, (0, 18), [([(0, 9)], EAST, 9, 80)])
    calling = train(LOOP, (0, 1), EAST, (0, 18), [([(0, 9), (1, 9)], EAST, 20, 22)], departure=10, arrival=32)
    assert play_out(Scenario.build("platform", LOOP, [standing, calling], 200), planner)[0]["score"] == 1


@pytest.mark.parametrize(("late", "served", "missed"), [(80, 40, 0), (120, 0, 50)])
def test_a_stop_is_passed_only_if_serving_it_costs_more(late, served, missed):
    """The train comes to the stop in step 10."""
    stopping = train(SINGLE, (0, 1), EAST, (0, 28), [([(0, 9)], EAST, 10 - late, 0)])
    result, _ = play_out(Scenario.build("late", SINGLE, [stopping], 200), planner)
    assert (result["penalty_stop_late"], result["penalty_stop_missed"]) == (served / 200, missed / 200)


@pytest.mark.parametrize("rewards", ["ecml2026", "default"])
def test_a_long_dwell_is_not_given_up_to_gain_slack(rewards):
    stopping = train(SINGLE, (0, 1), EAST, (0, 28), [([(0, 9)], EAST, 10, 300)], arrival=318)
    assert play_out(Scenario.build("dwell", SINGLE, [stopping], 400), planner, rewards=rewards)[0]["score"] == 1


def test_search_halves_the_loss_of_shortest_path_and_beats_first_plans_alone():
    def loss(baseline):
        return 1 - np.mean([result["score"] for result in play_all(map(congested, range(6)), baseline)])

    searched = loss(partial(planner, tuning=Tuning(effort=2000)))
    assert searched < 0.5 * loss(shortest_path)
    assert searched < 0.8 * loss(partial(planner, tuning=Tuning(effort=0)))


@pytest.mark.parametrize(("name", "value"), [("group", 0), ("risk", -1.0), ("push_price", float("nan"))])
def test_a_setting_out_of_range_is_refused(name, value):
    with pytest.raises(InputError, match=f"the planner's {name} is"):
        planner(simulator_for([]), 0, Tuning(**{name: value}))


def test_the_seed_alone_settles_the_result():
    scenario = congested(1)
    result, actions = play_out(scenario, hasty)
    assert np.array_equal(play_out(scenario, hasty)[1], actions)
    assert not np.array_equal(play_out(scenario, hasty, seed=1)[1], actions)
    assert result in play_all([congested(2), congested(3), scenario], hasty, scenes=2)


def test_plans_do_not_depend_on_draws_that_are_still_to_come():
    scenario = congested(1)
    later = tuple(source._replace(earliest=200) for source in scenario.malfunctions)
    futures = [
        replace(scenario, malfunctions=later, random_state=RandomState.draw(np.random.default_rng(seed)))
        for seed in range(2)
    ]
    calm, *disturbed = (play_out(future, hasty)[1] for future in [replace(scenario, malfunctions=()), *futures])
    for actions in disturbed:
        assert np.array_equal(actions[:200], calm[:200])
        assert not np.array_equal(actions, calm)


def test_the_domain_offers_the_planner_without_compiling_it():
    program = """
from wayside_envs.rail.domain import RAIL
from wayside_envs.rail.planner import plan, policy, repair
assert RAIL.baselines["planner"] is policy.planner
assert not (repair.repair.signatures or plan.catch_up.signatures or plan.publish.signatures)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
