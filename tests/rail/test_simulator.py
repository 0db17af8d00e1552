"""The batched contract, as the rail simulator keeps it."""

from collections import Counter

import numpy as np
import pytest

from tracks import passing_loop, play_out, simulator_for, train
from wayside_envs.contract import CHOOSING, ENDED, Rows, random_policy
from wayside_envs.rail.baselines import shortest_path
from wayside_envs.rail.domain import RAIL
from wayside_envs.rail.network import EAST, NORTH, WEST
from wayside_envs.rail.observation import FEATURES
from wayside_envs.rail.render import RailViewer
from wayside_envs.rail.scenario import Malfunctions, Scenario
from wayside_envs.rail.scene import GO, PUSH
from wayside_envs.rail.shaping import REWARD_PARTS, REWARD_UNIT, TIME_COST

LINE = passing_loop()
MIXED = {"stations": (3, 8), "trains": (1, 40), "speeds": (1, 0.6), "malfunction_rate": 0.005, "period": (30, 90)}


def scenarios(count):
    return [RAIL.sources(MIXED, None)[0].draw(seed) for seed in range(count)]


def all_rows(simulator, baseline):
    policy, calls = baseline(simulator, 0), [simulator.reset()]
    while len(calls[-1].scene):
        calls.append(simulator.step(policy(calls[-1])))
    return calls[:-1]


def test_rows_come_only_with_a_choice_and_each_train_ends_once():
    simulator, ended, episodes = simulator_for(scenarios(12), scenes=5), Counter(), 0
    for rows in all_rows(simulator, random_policy):
        assert (np.diff(rows.scene) >= 0).all()
        assert (rows.mask.sum(axis=1)[rows.status == CHOOSING] > 1).all()
        assert rows.mask[:, 0].all()
        assert np.abs(rows.observation).max() <= 2
        assert np.isfinite(rows.summary).all()
        for key, status in zip(zip(rows.scene, rows.agent, strict=True), rows.status, strict=True):
            assert not ended[key]
            ended[key] += status == ENDED
        for scene, scenario, _ in rows.episodes:
            assert [ended.pop((scene, agent)) for agent in range(scenario.agent_count)] == [1] * scenario.agent_count
            episodes += 1
    assert episodes == 12


def test_scenes_side_by_side_score_as_they_do_alone():
    drawn = scenarios(9)
    together = {
        episode.scenario: episode.metrics
        for rows in all_rows(simulator_for(drawn, scenes=4), shortest_path)
        for episode in rows.episodes
    }
    assert together == {scenario: play_out(scenario, shortest_path)[0] for scenario in drawn}


def test_rewards_add_up_to_what_a_train_lost_after_its_first_choice():
    """It could be there in step 19, when it is due, but waits off the map from step 1 to step 10."""
    scenario = Scenario.build("late", LINE, [train(LINE, (0, 18), WEST, (0, 1), arrival=19)], 100)
    simulator = simulator_for([scenario])
    rows, reward, elapsed = simulator.reset(), 0, 1
    while not rows.episodes:
        rows = simulator.step(np.array([GO if elapsed == 10 else 0]))
        reward, elapsed = reward + rows.reward[0], elapsed + rows.elapsed[0]
    assert (elapsed, simulator.agent_steps) == (28, 28)
    assert rows.episodes[0].metrics["score"] == pytest.approx(1 - 9 / 100)
    assert reward == pytest.approx(-9 * (1 + TIME_COST) / REWARD_UNIT)


def test_a_train_pays_for_keeping_another_waiting():
    trains = [train(LINE, (0, 2), EAST, (0, 18), [([(0, 5)], EAST, 100, 30)]), train(LINE, (0, 1), EAST, (0, 18))]
    scenario = Scenario.build("queue", LINE, trains, 100)

    def total(blame):
        calls = all_rows(simulator_for([scenario], blame=blame), shortest_path)
        return np.array([sum(rows.reward[rows.agent == agent].sum() for rows in calls) for agent in (0, 1)])

    paid = (total(0) - total(1)) * REWARD_UNIT
    assert paid[0] == pytest.approx(25 * TIME_COST, rel=1e-3)  # the other stands behind it from step 6 to step 30
    assert paid[1] == 0
    rows = Rows.concatenate(all_rows(simulator_for([scenario]), shortest_path))
    assert rows.reward_parts[:, REWARD_PARTS.index("blame")].sum() * REWARD_UNIT == pytest.approx(-paid[0], rel=1e-3)


def test_reward_parts_add_up_to_the_reward_and_scores_stay_in_their_range():
    rows = Rows.concatenate(all_rows(simulator_for(scenarios(6), scenes=3), random_policy))
    np.testing.assert_allclose(rows.reward_parts.sum(axis=1), rows.reward, atol=1e-5)
    assert rows.reward_parts.any(axis=0).all()
    assert all(RAIL.score_range[0] <= episode.metrics["score"] <= RAIL.score_range[1] for episode in rows.episodes)


def test_a_breakdown_costs_lateness_and_time_and_is_excused():
    """Due in step 19 and just in time, it stands from step 5 to step 10."""
    trains, breakdown = [train(LINE, (0, 18), WEST, (0, 1), arrival=19)], Malfunctions.scheduled(0, 5, 6)
    rows = Rows.concatenate(
        all_rows(simulator_for([Scenario.build("", LINE, trains, 100, [breakdown])]), shortest_path)
    )
    parts = dict(zip(REWARD_PARTS, rows.reward_parts.sum(axis=0) * REWARD_UNIT, strict=True))
    assert parts == pytest.approx({"penalty": -6, "time": -6 * TIME_COST, "blame": 0, "excused": 6 * (1 + TIME_COST)})
    assert rows.episodes[0].metrics["score"] == pytest.approx(1 - 6 / 100)


@pytest.mark.parametrize("rule", RAIL.baselines)
def test_a_train_that_cannot_enter_only_gets_its_last_row(rule):
    network = LINE.with_origins([((0, 3), NORTH)])
    trains = [train(network, (0, 3), NORTH, (0, 18)), train(network, (0, 1), EAST, (0, 18))]
    rows = Rows.concatenate(all_rows(simulator_for([Scenario.build("", network, trains, 200)]), RAIL.baselines[rule]))
    assert rows.status[rows.agent == 0].tolist() == [ENDED]
    assert rows.episodes[0].metrics["arrived"] == 0.5


def test_the_viewer_shows_a_train_that_cannot_enter_and_no_track_for_it():
    def drawn(network, heading):
        viewer = RailViewer(simulator_for([Scenario.build("", network, [train(network, (0, 3), heading, (0, 18))], 9)]))
        viewer.reset()
        return viewer.chart(), viewer.frame()[0]

    chart, frame = drawn(LINE.with_origins([((0, 3), NORTH)]), NORTH)
    assert chart.strokes[1] == drawn(LINE, EAST)[0].strokes[1]
    assert chart.ways[frame["way"][0]][1].tolist() == [3.5, 0.5]


def test_a_train_sees_a_broken_one_ahead():
    trains = [train(LINE, (0, 14), EAST, (0, 18), speed="1/2"), train(LINE, (0, 1), EAST, (0, 18), departure=2)]
    simulator = simulator_for([Scenario.build("broken", LINE, trains, 100)])
    simulator.reset()
    simulator.step(np.array([GO]))
    simulator.scenes[0].railway.trains["down"][0] = 36
    rows = simulator.step(np.array([GO]))
    seen = dict(zip(FEATURES, rows.observation[0], strict=True))
    assert rows.agent.tolist() == [1]
    assert (seen["train_near"], seen["train_broken"], seen["train_opposing"]) == pytest.approx((1 - 8 / 24, 58 / 59, 0))
    assert seen["train_slower"] == 0.5


def test_observations_hold_nothing_of_malfunctions_to_come():
    trains = [train(LINE, (0, 1), EAST, (0, 18)), train(LINE, (0, 18), WEST, (0, 1))]
    first_rows = [
        all_rows(simulator_for([Scenario.build("soon", LINE, trains, 100, hazards)]), shortest_path)[:2]
        for hazards in ([], [Malfunctions(1, 20, 20, earliest=9)])
    ]
    for quiet, doomed in zip(*first_rows, strict=True):
        np.testing.assert_array_equal(quiet.observation, doomed.observation)


@pytest.mark.parametrize("actions", [[PUSH], [-1], [6], [GO, GO], [1.0]])
def test_a_bad_action_is_refused_and_changes_nothing(actions):
    simulator = simulator_for([Scenario.build("one", LINE, [train(LINE, (0, 1), EAST, (0, 4))], 100)])
    simulator.reset()
    with pytest.raises(ValueError, match=r"not allowed|expected 1 whole"):
        simulator.step(np.array(actions))
    assert simulator.step(np.array([GO], np.uint8)).episodes[0].metrics["score"] == 1


def test_shortest_path_beats_random():
    means = [
        np.mean([play_out(scenario, rule)[0]["score"] for scenario in scenarios(20)])
        for rule in (shortest_path, random_policy)
    ]
    assert means[0] > means[1] + 0.02
