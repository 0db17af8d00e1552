"""The Gymnasium environment and the domain, as a user meets them."""

import json
import math

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from wayside_envs.errors import InputError
from wayside_envs.logiflow.baselines import heuristic
from wayside_envs.logiflow.domain import LOGIFLOW
from wayside_envs.logiflow.published import Move
from wayside_envs.logiflow.tasks import TASKS
from wayside_envs.registry import load_domain, open_sources


def make(task="hard"):
    return gymnasium.make(f"wayside_envs.logiflow:logiflow/{task}")


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
@pytest.mark.parametrize("task", TASKS)
def test_it_passes_the_checker_and_keeps_to_its_spaces(task):
    check_env(make(task).unwrapped)
    env, ended, steps = make(task), False, 0
    env.reset(seed=1)
    env.action_space.seed(1)
    while not ended:
        observation, reward, ended, cut_off, info = env.step(env.action_space.sample())
        assert observation in env.observation_space and 0 <= reward <= 1 and not cut_off
        assert json.loads(json.dumps(info)) == info
        assert not observation["loads"][observation["visible"] == 0].any()
        steps += 1
    assert steps == TASKS[task].steps and info["metrics"]["invalid_moves"] > steps / 2
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(Move(0, 4))


def test_the_published_request_plays():
    env = make()
    env.reset(seed=2)  # Its first step draws no disruption.
    observation, *_, info = env.step({"reasoning": "", "source_node": 2, "dest_node": 5, "shipment_volume": 18.5})
    assert info["in_transit_shipments"] == [{"source": 2, "dest": 5, "volume": 18.5, "remaining_steps": 2}]
    assert observation["arrivals"][5, 1] == observation["arrivals"].sum() == 18.5
    assert info["observed_node_loads"][2] == 55 + 12 - 18.5 - 4.25


def test_the_heuristic_gets_its_published_rewards_here_too():
    env, ended, total = make("easy"), False, 0
    _, seen = env.reset(seed=0)
    while not ended:
        _, reward, ended, _, seen = env.step(heuristic(seen, env.unwrapped.simulator.true_loads()))
        total += reward
    assert total == pytest.approx(35.149) and seen["cumulative_score"] == seen["metrics"]["score"] == 0.768


def test_episodes_without_a_seed_differ():
    env, scenarios = make(), set()
    env.reset(seed=0)
    for _ in range(3):
        scenarios.add(env.unwrapped.simulator.scenarios[0])
        env.reset()
    assert len(scenarios) == 3


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        (Move(12, 4), "source_node"),
        (Move(0, -1), "dest_node"),
        (Move(np.int64(12), 4), "source_node.* not 12$"),
        (Move(0, 4, np.float32(61)), "shipment_volume.* not 61.0$"),
        (Move(0.5, 4), "source_node"),
        ({"source_node": 0}, "dest_node"),
        *((action, "a Move or a dict") for action in (5, None, (8, 11))),
        ({"source_node": 0, "dest_node": 4, "volume": 3}, "unknown key 'volume'"),
        *((Move(0, 4, volume), "shipment_volume") for volume in (0, 60.01, math.nan, "3", np.ones(2))),
    ],
)
def test_an_action_outside_the_schema_is_refused_and_changes_nothing(action, cause):
    env, fresh = make(), make()
    env.reset(seed=0)
    fresh.reset(seed=0)
    with pytest.raises(InputError, match=cause):
        env.step(action)
    assert env.step(Move(8, 11))[4] == fresh.step(Move(8, 11))[4]


def test_the_domain_opens_its_tasks_and_no_files(tmp_path):
    assert load_domain("logiflow") is LOGIFLOW
    (named,), (generated,) = open_sources(LOGIFLOW, "logiflow/easy"), open_sources(LOGIFLOW, {"task": "easy"})
    assert named == generated and named.draw(0) == named.draw(101) != named.draw(1)
    with pytest.raises(InputError, match="reads no files"):
        open_sources(LOGIFLOW, tmp_path)


def test_the_benchmark_times_steps():
    (line,) = LOGIFLOW.bench(LOGIFLOW.bench_source(1), 0.01)
    assert line.ours > 0 and not line.peer_name
    with pytest.raises(InputError, match="one controller"):
        LOGIFLOW.bench_source(2)
