"""The compiled rules against their plain twin, and what a policy gets to see of them."""

import random
from itertools import cycle

import numpy as np
import pytest

from logiflow_twin import Twin
from wayside_envs.contract import CHOOSING, ENDED, random_policy
from wayside_envs.logiflow.published import Move
from wayside_envs.logiflow.simulator import LogiFlowSimulator
from wayside_envs.logiflow.stepping import REWARD_SCALE
from wayside_envs.logiflow.tasks import ARCS, TASKS, WEIGHTS, Scenario


def started(*scenarios):
    simulator = LogiFlowSimulator(len(scenarios), scenarios.__getitem__)
    return simulator, simulator.reset()


def assert_alike(simulator, twin):
    seen, order = simulator.observe(), twin.order()
    assert simulator.scenes[0].state[0]["loads"].tolist() == twin.loads
    assert (seen["last_reward"], seen["dynamic_pressure"]) == (twin.rewards[-1], twin.pressure)
    assert (seen["cumulative_score"], seen["priority_backlog"]) == (twin.score(), twin.backlog)
    disruptions = [(each.node, each.kind, each.severity, each.left) for each in twin.disruptions]
    assert [tuple(each.values()) for each in seen["active_disruptions"]] == disruptions
    parcels = [(each.source, each.dest, each.volume, each.left) for each in twin.parcels]
    assert [tuple(each.values()) for each in seen["in_transit_shipments"]] == parcels
    if twin.t < twin.task.steps:
        assert (seen["incoming_load"], seen["event"]) == (order.volume, order.kind)
        assert seen["visible_node_ids"] == twin.visible()
        shown = [round(load, 2) if node in twin.visible() else None for node, load in enumerate(twin.loads)]
        assert seen["observed_node_loads"] == shown


def any_move(rng, last):
    """Repeats, missing arcs, excess, and volumes on which `round` is easy to get wrong."""
    ends = rng.choice([rng.choice(ARCS)] * 4 + [last[:2]] * 3 + [(rng.randrange(12), rng.randrange(12))])
    return Move(*ends, rng.choice([None, rng.uniform(0.001, 60), rng.randrange(5, 9000, 10) / 1000, 2.675, 0.125]))


@pytest.mark.parametrize("stock", [1, 3, 12])
def test_any_moves_play_as_in_the_twin(stock):
    """Twelve times the stock reaches what the tasks hardly do: overloads, cascades and high pressure."""
    twins, most_pressure = [], 0
    for seed, task in zip([*range(20), 2**32, 2**70 + 3], cycle(TASKS)):
        (simulator, rows), twin, rng = started(Scenario(task, seed)), Twin(task, seed), random.Random(seed)
        simulator.scenes[0].state["loads"] *= stock
        twin.loads, move = [load * stock for load in twin.loads], Move(0, 4)
        while not rows.episodes:
            move = any_move(rng, move) if stock < 12 or twin.t > 30 else Move(0, 4, 1)
            simulator.propose(move)
            assert simulator.intended_move(0) == (*move[:2], move[2] or twin.order().volume)
            rows, invalid = simulator.step(rows.mask.argmax(axis=1)), twin.invalid
            twin.step(*move)
            assert_alike(simulator, twin)
            assert simulator.last_move()[1] == (twin.invalid == invalid)
            most_pressure = max(most_pressure, twin.pressure)
        assert twin.t == twin.task.steps and rows.episodes[0].metrics["score"] == twin.score()
        twins.append(twin)
    assert stock == 1 or all(any(getattr(twin, tally) for twin in twins) for tally in ("hits", "invalid", "delivered"))
    assert stock < 12 or (any(twin.cascades for twin in twins) and most_pressure > 0.6)


def test_actions_send_all_they_can_and_fail_only_by_a_new_disruption():
    for seed, task in zip(range(9), cycle(TASKS)):
        (simulator, rows), twin = started(Scenario(task, seed)), Twin(task, seed)
        policy = random_policy(simulator, seed)
        while not rows.episodes:
            (source, dest), order = ARCS[(actions := policy(rows))[0]], twin.order()
            most = min(twin.loads[source] + order.volume * (source == order.supplier), max(25, 1.8 * order.volume), 60)
            intended, rows = simulator.intended_move(actions[0]), simulator.step(actions)
            move, valid = simulator.last_move()
            assert move == intended == (source, dest, pytest.approx(most, abs=0.01))
            twin.step(*move)
            assert_alike(simulator, twin)
            assert valid or any(each.severity >= 0.6 for each in twin.at(source)) or source == order.supplier


@pytest.mark.parametrize("task", TASKS)
def test_each_part_of_the_reward_adds_up_to_its_part_of_the_score(task):
    simulator, rows = started(Scenario(task, 3))
    policy, sums = random_policy(simulator, 0), rows.reward_parts[0].astype(float)
    while not rows.episodes:
        rows = simulator.step(policy(rows))
        assert rows.reward_parts.sum(axis=1) == pytest.approx(rows.reward, abs=1e-6)
        sums += rows.reward_parts[0]
    # At the start all is heading for full marks, but nothing is on its way to retail.
    expected = {name: -rows.episodes[0].metrics[f"lost_{name}"] for name in WEIGHTS}
    expected["retail_delivery"] += WEIGHTS["retail_delivery"]
    assert dict(zip(simulator.spec.reward_parts, sums / REWARD_SCALE, strict=True)) == pytest.approx(expected, abs=1e-6)


def test_the_features_are_what_their_names_say():
    simulator, rows = started(Scenario("medium", 1))
    spec, loads = simulator.spec, TASKS["medium"].loads
    common = dict(zip(spec.features, rows.observation[0, : spec.common_size], strict=True))
    arcs = rows.observation[0, spec.common_size :].reshape(len(ARCS), -1)
    arc = dict(zip(spec.action_feature_names, arcs[spec.actions.index("5>8")], strict=True))
    assert [common[name] for name in ("easy", "medium", "time_left")] == pytest.approx([0, 1, 70 / 50])
    assert [30 * common[name] for name in ("order", "supplier_2", "load_5+0")] == pytest.approx(
        [10.5, loads[2] + 10.5, loads[5]]
    )
    assert (arc["from_warehouse"], 30 * arc["volume"], 30 * arc["left_behind"]) == pytest.approx((1, 25, loads[5] - 25))


def test_hidden_loads_change_neither_observation_nor_mask():
    hidden_senders = 0
    for steps in range(1, 40):
        plain, rows = started(Scenario("medium", steps))
        altered, _ = started(Scenario("medium", steps))
        policy = random_policy(plain, steps)
        for _ in range(steps):
            rows = plain.step(actions := policy(rows))
            altered.step(actions)
        hidden = [node for node, load in enumerate(plain.observe()["observed_node_loads"]) if load is None]
        hidden_senders += any(node < 10 for node in hidden)
        altered.scenes[0].state["loads"][0, hidden] += 40
        altered.start_scene = lambda _, scene=altered.scenes[0]: scene
        again = altered.reset()
        assert np.array_equal(again.observation, rows.observation) and np.array_equal(again.mask, rows.mask)
        assert altered.observe() == plain.observe()
    assert hidden_senders > 3


def test_scenes_of_a_batch_are_independent_and_their_returns_follow_the_score():
    scenarios = [Scenario(task, seed) for seed in (1, 2) for task in TASKS]
    simulator, rows = started(*scenarios)
    returns, episodes = np.zeros(len(scenarios)), []
    for _ in range(190):
        assert rows.mask.any(axis=1).all() and np.abs(rows.observation).max() < 6
        rows = simulator.step(rows.mask.shape[1] - 1 - rows.mask[:, ::-1].argmax(axis=1))
        returns += rows.reward
        assert [episode.scene for episode in rows.episodes] == np.flatnonzero(rows.status == ENDED).tolist()
        assert (rows.elapsed[rows.status != CHOOSING] == 1).all()
        for scene, scenario, metrics in rows.episodes:
            unearned = 1 - WEIGHTS["retail_delivery"]
            assert returns[scene] / REWARD_SCALE + unearned == pytest.approx(metrics["score"], abs=6e-4)
            lost = sum(value for name, value in metrics.items() if name.startswith("lost_"))
            assert lost == pytest.approx(1 - metrics["score"], abs=6e-4)
            returns[scene] = 0
            episodes.append((scenario, metrics))
    assert len(episodes) > 2 * len(scenarios)
    for scenario in scenarios:
        alone, rows = started(scenario)
        while not rows.episodes:
            rows = alone.step(rows.mask.shape[1] - 1 - rows.mask[:, ::-1].argmax(axis=1))
        assert all(metrics == rows.episodes[0].metrics for played, metrics in episodes if played == scenario)
