from collections import Counter

import numpy as np
import pytest
import torch

from toy_domains import Source
from tracks import draw, train
from wayside.config import load_experiment
from wayside.learning.algorithm import algorithm_config
from wayside.learning.draw import draw_actions
from wayside.learning.env_runner import ArrayRunner, Request
from wayside.learning.seeds import TRAINING_SEEDS
from wayside.learning.supply import CappedSupply
from wayside_envs.rail.files.writing import write_scenario
from wayside_envs.rail.network import EAST
from wayside_envs.rail.scenario import Scenario


def test_actions_are_drawn_with_the_probabilities_of_the_allowed_logits():
    logits = np.tile(np.log(np.float32([1, 1e30, 3, 4, 5])) + 200, (800, 1))
    mask = np.tile([True, False, True, True, False], (800, 1))
    actions, log_probabilities = draw_actions(logits, mask, (np.arange(800) + 0.5) / 800)
    assert Counter(actions) == {0: 100, 2: 300, 3: 400}
    assert np.exp(log_probabilities) == pytest.approx(np.array([1, 0, 3, 4])[actions] / 8, rel=1e-4)


@pytest.mark.parametrize("logit", [0, -1e30, np.nan])
def test_no_chance_or_logit_draws_a_masked_action(logit):
    mask = np.tile([False, True, True, False], (2, 1))
    actions, _ = draw_actions(np.full((2, 4), logit, np.float32), mask, np.array([0, np.nextafter(1, 0)]))
    assert set(actions) <= {1, 2}


def supply_of(sizes, weights, cap):
    supply = CappedSupply([Source(size) for size in sizes], cap)
    supply.follow(np.array(weights), np.random.default_rng(0))
    return supply


def test_scenes_stay_empty_above_the_cap_and_fill_when_there_is_room():
    supply = supply_of([532, 25], [1, 0], cap=1100)
    assert [supply(scene) is not None for scene in range(4)] == [True, True, False, False]
    supply.follow(np.array([0, 1]), np.random.default_rng(1))
    assert [supply.finish(0).source, supply.finish(1).source] == [0, 0]
    sizes = [scenario.agent_count for scenario in map(supply, range(30)) if scenario]
    assert sizes == [532] + [25] * 22


def test_a_scenario_above_the_cap_is_played_alone():
    supply = supply_of([532], [1], cap=100)
    assert supply(0).agent_count == 532
    assert supply(1) is None


def test_the_cap_does_not_favour_small_scenarios_and_seeds_are_not_those_of_evaluation():
    supply, playing, scenarios = supply_of([90, 5], [0.3, 0.7], cap=100), [], []
    for scene in range(6000):
        if scenario := supply(scene):
            playing.append(scene)
            scenarios.append(scenario)
        else:
            supply.finish(playing.pop(0))
        assert supply.live_agents <= 100
    assert np.mean([scenario.agent_count == 90 for scenario in scenarios]) == pytest.approx(0.3, abs=0.03)
    assert min(scenario.seed for scenario in scenarios) >= TRAINING_SEEDS.start > 10**9


def sample(runner, iteration, decisions):
    return runner.sample(request=Request(iteration, decisions, np.ones(1), runner.module.get_state()))


@pytest.mark.parametrize("policies", ["shared", "per_group"])
def test_fragments_neither_lose_nor_repeat_a_decision(experiment, policies):
    """In one scene whose fragments end after every call, each reward must reach exactly one decision."""
    toy = experiment("resources.scenes=1", "learning.gamma=1e-30", f"policies={policies}")
    runner, batches, scores = ArrayRunner(config=algorithm_config(toy), worker_index=0), [], []
    for iteration in range(200):
        fragment = sample(runner, iteration, decisions=1)
        batches += fragment.batches.values()
        scores += [episode.metrics["score"] for episode in fragment.episodes]
        if len(scores) == 20:
            break
    per_episode = 6 * 2 + 6 * 3
    assert sum(len(batch["actions"]) for batch in batches) == 20 * per_episode
    assert sum(batch["value_targets"].sum() for batch in batches) == pytest.approx(sum(scores) * per_episode, abs=1e-3)
    for batch in batches:
        shown = batch["obs"].argmax(axis=1)
        wanted = (shown + ~batch["action_mask"].all(axis=1)) % 4
        assert batch["value_targets"] == pytest.approx((batch["actions"] == wanted).astype(float), abs=1e-6)


def test_a_runner_records_the_probabilities_and_values_that_the_learner_computes(experiment):
    runner = ArrayRunner(config=algorithm_config(experiment("domain=toy_domains:RELAY")), worker_index=0)
    module = runner.module["shared"]
    with torch.no_grad():
        module.actor[-1].weight *= 200
        module.critic[-1].weight *= 200
        module.track_returns(mean=3, variance=4)
        batch = {name: torch.from_numpy(array) for name, array in sample(runner, 0, 3000).batches["shared"].items()}
        outputs = module.forward_train(batch)
    distribution = torch.distributions.Categorical(logits=outputs["action_dist_inputs"])
    torch.testing.assert_close(batch["action_logp"], distribution.log_prob(batch["actions"]))
    torch.testing.assert_close(batch["value_targets"] - batch["advantages"], 3 + 2 * outputs["vf_preds"])


def test_scenarios_without_any_choice_are_an_error_and_no_endless_loop(tmp_path):
    apart = draw([(0, 0), (0, 3)], [(2, 0), (2, 3)])
    write_scenario(Scenario.build("apart", apart, [train(apart, (0, 1), EAST, (2, 1))], 5), tmp_path / "apart.pkl")
    hopeless = load_experiment("rail-quick", [f"curriculum.stages={tmp_path}", "generator={}"])
    runner = ArrayRunner(config=algorithm_config(hopeless), worker_index=0)
    request = Request(0, 10, np.ones(1), runner.module.get_state())
    assert "no agent had a choice" in str(runner.sample(request=request))


def test_each_runner_and_iteration_has_its_own_chance(experiment):
    config = algorithm_config(experiment())

    def signs(runner, iteration):
        return (
            sample(ArrayRunner(config=config, worker_index=runner), iteration, 300).batches["shared"]["obs"].tobytes()
        )

    assert signs(1, 0) == signs(1, 0)
    assert len({signs(1, 0), signs(2, 0), signs(1, 1), signs(2, 1)}) == 4
