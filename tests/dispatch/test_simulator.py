"""The simulator and its safety layer, against hand-worked numbers and plain Python."""

from dataclasses import replace
from math import inf

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test

import wayside
from dispatch_problems import cost, document, events_of, objective, optimum, play, problem, random_document, step, train
from wayside_envs.contract import CHOOSING, random_policy
from wayside_envs.dispatch.domain import DISPATCH
from wayside_envs.dispatch.files import document_of
from wayside_envs.dispatch.observation import BRIEF, COMMON, FEATURES, OF_ACTION, OF_ENTITY, expand
from wayside_envs.dispatch.simulator import SPEC, Options
from wayside_envs.registry import open_sources

DISTURBED = {"late_departures": 0.5, "running_delays": 2}
LOOP = [step("loop1", 10), step("loop2", 30)]


def line(seed=1, **settings):
    return open_sources(DISPATCH, settings)[0].draw(seed)


def starts(simulator, index):
    return [event["time"] for event in events_of(simulator) if event["train"] == index]


def first_conflict(content):
    simulator = DISPATCH.referee(problem(content), Options())
    rows = simulator.reset()
    while rows.mask[-1].sum() == 1:
        rows = simulator.step(np.zeros(len(rows.agent), int))
    return simulator, rows


def test_trains_that_begin_facing_each_other_meet_in_the_loop():
    east = train(step("west", 100, start_ub=0), LOOP, step("east", 100))
    west = train(step("east", 200, start_ub=0), LOOP, step("west", 100))
    simulator, metrics = play(problem(content := document(east, west)), "planner")
    assert starts(simulator, 0) == [0, 100, 200, 300] and starts(simulator, 1) == [0, 200, 210, 310]
    assert metrics["objective"] == objective(content, events_of(simulator)) == 610
    assert metrics["unavoidable"] == 210 + 310


def test_two_trains_cannot_swap_places_and_no_solution_is_written(tmp_path, caplog):
    facing = train(step("a", start_ub=0), step("b")), train(step("b", start_ub=0), step("a"))
    simulator, metrics = play(problem(document(*facing)), "greedy")
    simulator.save_actions(0, tmp_path / "test")
    assert metrics == {"score": 0, "feasible": 0} and not [*tmp_path.iterdir()]
    assert "test: no feasible plan was found" in caplog.text


def test_an_upper_bound_decides_the_order_and_one_that_cannot_be_kept_is_named(caplog):
    first, second = train(step(), step("a", 100)), train(step(), step("a", 100, start_lb=10, start_ub=50))
    for policy in DISPATCH.baselines:
        assert starts(play(problem(document(first, second, coeffs=[9, 1])), policy)[0], 0) == [0, 110, 210]
    first[1]["start_ub"] = 50
    assert play(problem(document(first, second)), "greedy")[1]["feasible"] == 0
    assert "operation 1 starts after its start_ub" in caplog.text


def test_the_longest_release_time_of_a_stay_holds_but_not_for_the_train_itself():
    first = train(step("a", 10, release=100, start_ub=0), step("a", 10, release=5), step("b", 10), step("a", 10))
    simulator, _ = play(problem(document(first, train(step(), step("a", 1)))), "planner")
    assert starts(simulator, 0) == [0, 10, 20, 30, 40] and starts(simulator, 1) == [0, 110, 111]


def test_an_exit_keeps_its_resources():
    stays = [step() | {"successors": [1]}, step("a") | {"successors": []}]
    simulator, _ = play(problem(document(stays, train(step(), step("a", 10, start_lb=50)))), "random")
    assert starts(simulator, 0) == [0, 60]
    parked = [step("a", start_ub=0) | {"successors": []}]
    assert play(problem(document(parked, parked)), "random")[1]["feasible"] == 0


def test_a_step_in_the_cost_counts_from_its_threshold():
    own = train(step(), step("a", 100))
    for threshold, expected in ((99, 7 + 2), (100, 7), (101, 0)):
        content = {"trains": [own], "objective": [cost(0, own, threshold, coeff=2, increment=7)]}
        assert play(problem(content), "greedy")[1]["objective"] == expected


@pytest.mark.parametrize("options", [{}, DISTURBED], ids=["calm", "disturbed"])
def test_random_play_keeps_every_rule(options):
    feasible = 0
    for seed in range(150):
        content = random_document(seed)
        simulator, metrics = play(problem(content, seed), "random", seed, **options)
        if metrics["feasible"]:
            feasible += 1
            assert (
                metrics["objective"]
                == objective(content, events_of(simulator))
                == simulator.scenes[0].plan.ledger["cost"]
            )
    assert feasible > 90


def test_the_planner_finds_the_optimum_of_tiny_problems_and_no_policy_loses_a_feasible_plan():
    optimal = []
    for seed in range(100):
        content = random_document(seed, most_trains=3)
        if sum(map(len, content["trains"])) > 15:
            continue
        best = optimum(content)
        found = [play(problem(content), name, effort=0.3)[1].get("objective", inf) for name in ("planner", "random")]
        assert best <= min(found) and (best < inf) == (max(found) < inf), seed
        optimal.append(found[0] == best)
    assert len(optimal) > 50 and np.mean(optimal) >= 0.95


def test_a_row_shows_the_wait_and_what_going_first_would_cost_each_train():
    slow, fast = train(step(), step("a", 600)), train(step(), step("a", 500, start_lb=200))
    simulator, rows = first_conflict(document(slow, fast, train(step(), step("b", 1)), coeffs=[3, 1, 1]))
    seen = dict(zip(FEATURES, rows.observation[-1], strict=False))
    push = SPEC.actions.index("push")
    forecast = dict(
        zip(OF_ACTION, expand(rows.observation[-1, COMMON:], BRIEF).reshape(len(SPEC.actions), -1)[push], strict=True)
    )
    assert rows.agent[-1] == 1 and expand(seen["wait"], BRIEF) == pytest.approx(400, 1e-4)
    assert [forecast[name] for name in ("own", "rival", "others", "total")] == pytest.approx(
        [-400, 2100, 0, 1700], 1e-4
    )
    assert rows.entity_mask[-1].sum() == 1 and rows.entities[-1, 0, OF_ENTITY.index("is_rival")] == 1
    simulator.step(np.full(len(rows.agent), push))
    assert starts(simulator, 0) == [0, 700, 1300]


def test_each_action_does_what_it_forecast_and_the_own_rewards_add_up_to_the_objective():
    simulator = DISPATCH.referee(line(trains=20, on_track=0.3, release_time=60, priorities=False), Options())
    act, rows, earned, checked = random_policy(simulator, 0), simulator.reset(), 0, 0
    ledger = simulator.scenes[0].plan.ledger
    while not rows.episodes:
        actions, before = act(rows), ledger["cost"][0]
        earned += rows.reward_parts[:, 0].sum()
        assert rows.status[-1] == CHOOSING
        forecast = expand(rows.observation[-1, COMMON + actions[-1] * len(OF_ACTION)], BRIEF)
        rows, checked = simulator.step(actions), checked + (actions[-1] > 0)
        assert ledger["cost"][0] - before == pytest.approx(forecast, rel=1e-4, abs=0.01)
    assert checked > 20
    assert -600 * (earned + rows.reward_parts[:, 0].sum()) == pytest.approx(rows.episodes[0].metrics["objective"], 1e-4)


def test_a_disturbance_lengthens_the_run_and_nobody_sees_it_coming():
    lone = problem(document(train(step(), step("a", 3600), step("b", 3600))), seed=3)
    simulator, metrics = play(lone, "greedy", running_delays=2)
    incidents = simulator.scenes[0].incidents
    assert len(incidents) and metrics["objective"] == 7200 + incidents["length"].sum()
    simulator, _ = play(problem(document(train(step(start_ub=0), step("a", 10)))), "greedy", late_departures=1)
    (length,) = simulator.scenes[0].incidents["length"]
    assert starts(simulator, 0) == [0, length, length + 10]

    scenario = line(trains=20)
    one, other = (DISPATCH.referee(replace(scenario, seed=seed), Options(running_delays=0.05)) for seed in (2, 3))
    rows, others, same = one.reset(), other.reset(), 0
    while not (one.scenes[0].control["incidents"] or other.scenes[0].control["incidents"] or rows.episodes):
        assert all(np.array_equal(array, others.arrays[name]) for name, array in rows.arrays.items())
        rows, others, same = one.step(rows.mask.argmax(axis=1)), other.step(rows.mask.argmax(axis=1)), same + 1
    assert same >= 3 and one.scenes[0].incidents.tolist() != other.scenes[0].incidents.tolist()


@pytest.mark.parametrize("options", [{}, DISTURBED], ids=["calm", "disturbed"])
def test_the_policies_rank_as_they_should_and_the_planner_repeats(options):
    lines, totals = [line(seed, trains=14, load=0.8, on_track=0.2) for seed in range(4)], {}
    for policy in ("planner", "greedy", "first-come", "random"):
        played = [play(own, policy, effort=0.2, **options) for own in lines]
        totals[policy] = sum(metrics["objective"] for _, metrics in played)
        assert totals[policy] == sum(
            objective(document_of(own), events_of(sim)) for own, (sim, _) in zip(lines, played, strict=True)
        )
    assert totals["planner"] < totals["greedy"] < min(totals["first-come"], totals["random"])
    assert totals["planner"] == sum(play(own, "planner", effort=0.2, **options)[1]["objective"] for own in lines)


def test_the_contract_holds():
    wayside.check_domain(
        DISPATCH, [{"trains": 3, "stations": 4, "load": 1}, {"trains": 4, "on_track": 1}], DISTURBED | {"effort": 0.05}
    )


def test_the_pettingzoo_view():
    parallel_api_test(wayside.make("dispatch/small"), num_cycles=200)
