"""The three graded tasks, through their own interface, and the shipped policies."""

import numpy as np
import pytest
from pydantic import ValidationError

from crossings import crossroads, play, scenario, start
from wayside.player import load_player
from wayside_envs.contract import random_policy
from wayside_envs.errors import InputError
from wayside_envs.signals.built_in import PASS_MARKS, built_in
from wayside_envs.signals.tasks import Action, IntersectionAction, Orders, grade_all_tasks, grade_task, observe


def order(phase, seconds=10, override=False, intersection=0):
    return IntersectionAction(
        intersection_id=intersection, phase=phase, green_duration=seconds, priority_override=override
    )


def all_stop(observation):
    return Action(actions=[order("ALL_STOP", intersection=at.intersection_id) for at in observation.intersections])


def longest_queue(observation):
    lanes = [max(at.lanes, key=lambda lane: lane.queue_length) for at in observation.intersections]
    return Action(actions=[order(lane.green_in[0], 20, intersection=index) for index, lane in enumerate(lanes)])


def mean(metric, policy, source, episodes):
    played = play(load_player(policy).factory, *map(source.draw, range(episodes)))
    return np.mean([metrics[metric] for metrics in played])


def test_all_stop_fails_every_task_and_a_sensible_rule_passes():
    assert [(grade.threshold, grade.passed) for grade in grade_all_tasks(all_stop).values()] == [
        (0.6, False),
        (0.5, False),
        (0.4, False),
    ]
    assert all(grade.passed for grade in grade_all_tasks(longest_queue).values())


@pytest.mark.parametrize("task", ["medium", "hard"])
def test_random_fails_on_every_seed(task):
    assert (
        max(metrics["score"] for metrics in play(random_policy, *map(built_in(task).draw, range(10))))
        < PASS_MARKS[task]
    )


@pytest.mark.parametrize("task", PASS_MARKS)
def test_pretrained_passes(task):
    assert mean("score", "signals/pretrained", built_in(task), 5) > PASS_MARKS[task] + 0.1


def test_pretrained_has_less_delay_than_every_rule():
    source = built_in("grid-16", steps=180)
    rules = [
        mean("delay", f"signals/{name}", source, 2) for name in ("fixed-time", "actuated", "max-pressure", "max-flow")
    ]
    assert mean("delay", "signals/pretrained", source, 2) < 0.9 * min(rules)


@pytest.mark.parametrize(
    ("rule", "scores"),
    [("fixed-time", [0.701284, 0.40147]), ("actuated", [0.740038, 0.446482]), ("max-pressure", [0.829107, 0.495571])],
)
def test_the_rules_score_what_they_did_in_version_1(rule, scores):
    played = play(load_player(f"signals/{rule}").factory, built_in("medium").draw(7), built_in("hard").draw(7))
    assert [metrics["score"] for metrics in played] == pytest.approx(scores, abs=1e-6)


def test_a_grade_is_the_mean_reward_at_seed_7():
    seen = []

    def carry_on(observation):
        seen.append(observation)
        return Action(actions=[])

    grade = grade_task(carry_on, "medium")
    assert grade.metrics == play(lambda *_: lambda rows: np.zeros(1, int), built_in("medium").draw(7))[0]
    assert [observation.step_count for observation in seen] == [*range(100)]
    assert seen[-1].episode_reward == pytest.approx(sum(observation.reward for observation in seen))
    assert 0 < 100 * grade.score - seen[-1].episode_reward <= 1
    lanes = {lane.direction: lane for lane in seen[-1].intersections[0].lanes}
    assert {direction: lane.green_in for direction, lane in lanes.items()} == {
        "N": ["NS_GREEN"],
        "S": ["NS_GREEN"],
        "E": ["EW_GREEN"],
        "W": ["EW_GREEN"],
    }
    assert lanes["E"].density > 0.9 and lanes["E"].avg_wait_time > 100 and lanes["E"].queue_length > 30
    assert sum(lanes["N"].vehicle_mix.values()) == pytest.approx(1)
    assert any(lane.obstruction for observation in seen for lane in observation.intersections[0].lanes)


def shown(given, emergencies=()):
    """The phase and its remaining time after each of these orders."""
    simulator, rows = start(scenario(crossroads(), [(0, [0, 2])], 20, emergencies=emergencies, graded=True))
    orders, states = Orders(simulator), []
    for one in given:
        orders.give(*[one] * (one is not None))
        rows = simulator.step(orders.actions(rows))
        state = observe(simulator, orders).intersections[0]
        states.append((state.current_phase[:2], state.phase_duration_remaining))
    return states


def test_a_green_time_holds_against_later_orders():
    given = [order("EW_GREEN", 25), order("NS_GREEN"), order("NS_GREEN"), order("NS_GREEN"), None]
    assert shown(given) == [("EW", 15), ("EW", 5), ("EW", 0), ("NS", 0), ("NS", 0)]


def test_the_override_ends_a_hold_and_serves_an_emergency_vehicle_first():
    given = [order("EW_GREEN", 120), order("ALL_STOP", 20, override=True), None]
    assert shown(given) == [("EW", 110), ("AL", 10), ("AL", 0)]
    assert shown(given, emergencies=[0]) == [("EW", 110), ("NS", 10), ("NS", 0)]


def test_bad_orders_are_refused_and_change_nothing():
    simulator, rows = start(built_in("hard").draw(0))
    orders = Orders(simulator)
    for bad, message in [
        (order("EW_GREEN", intersection=4), "the highest is 3"),
        (order("GREEN", intersection=1), "unknown phase 'GREEN'"),
        (order("ALL_STOP"), "twice"),
    ]:
        with pytest.raises(InputError, match=message):
            orders.give(order("EW_GREEN"), bad)
    assert orders.actions(rows).tolist() == [0, 0, 0, 0]
    with pytest.raises(ValidationError):
        order("NS_GREEN", 121)
    with pytest.raises(InputError, match="did you mean 'hard'"):
        grade_task(all_stop, "Hard")
