"""The algorithms are configured, observed and saved as RLlib's own are."""

import os

import numpy as np
import pytest
import torch

from own_code import Counting
from wayside.learning.algorithm import MAPPO, PPO, MAPPOConfig, PPOConfig, algorithm_config
from wayside_envs.errors import InputError

STAGES = "curriculum.stages=[{name: a, scenarios: {agents: 4}, advance: {decisions: 1500}}, {name: b, scenarios: {}}]"


@pytest.fixture
def built(ray_running):
    algorithms = []
    yield lambda algorithm: algorithms.append(algorithm) or algorithm
    for algorithm in algorithms:
        algorithm.stop()


@pytest.fixture
def weights_after(experiment, built):
    def train(change):
        algorithm = built(change(MAPPOConfig().for_experiment(experiment())).build_algo())
        algorithm.train()
        return np.concatenate([np.ravel(array) for array in algorithm.get_weights()["shared"].values()]).tobytes()

    return train


def test_each_of_rllibs_attributes_changes_what_is_learned(weights_after):
    settings = {"lr": 0.5, "gamma": 0.5, "lambda_": 0.5, "clip_param": 0.01, "entropy_coeff": 0.5, "vf_loss_coeff": 9}
    settings |= {"grad_clip": 0.01, "num_epochs": 1, "minibatch_size": 500, "train_batch_size_per_learner": 600}
    changes = [lambda config, own={name: value}: config.training(**own) for name, value in settings.items()]
    changes += [
        lambda config: config.env_runners(num_envs_per_env_runner=3),
        lambda config: config.debugging(seed=9),
        lambda config: config.rl_module(model_config={"fcnet_hiddens": [8]}),
        lambda config: config.rl_module(model_config={"kind": "gru"}),
        lambda config: config.update_from_dict({"lambda": 0.1}),
    ]
    plain, again = weights_after(lambda config: config), weights_after(lambda config: config)
    assert plain == again
    assert len({plain, *map(weights_after, changes)}) == len(changes) + 1


def test_a_rate_is_constant_or_follows_rllibs_schedule_or_ours(experiment):
    config = algorithm_config(experiment("learning.final_learning_rate=0.002"))
    assert config.scheduled(progress=0.5, env_steps=250).learning_rate == pytest.approx(0.006)
    assert config.training(lr=0.3).scheduled(0.5, 250).learning_rate == 0.3
    assert config.training(lr=[[0, 0.4], [1000, 0]]).scheduled(0.5, 250).learning_rate == pytest.approx(0.3)
    assert config.training(lr=0.3, final_lr=0.1).scheduled(0.5, 250).learning_rate == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda config: config.training(kl_coeff=0.3), "kl_coeff: .* does not honour"),
        (lambda config: config.training(vf_clip_param=10), "vf_clip_param: .* does not honour"),
        (lambda config: config.training(use_gae=False), "use_gae: .* leave it at True"),
        (lambda config: config.env_runners(batch_mode="complete_episodes"), "batch_mode"),
        (lambda config: config.multi_agent(policies={"a", "b"}), "policies"),
        (lambda config: config.evaluation(evaluation_num_env_runners=2), "evaluation_num_env_runners"),
        (lambda config: config.update_from_dict({"gama": 0.9}), "did you mean 'gamma'"),
        (lambda config: config.rl_module(model_config={"fcnet_activation": "tanh"}), "fcnet_activation: unknown"),
        (lambda config: config.training(gamma=2), "gamma: should be less than or equal to 1"),
        (lambda config: config.environment("rail/small"), "the experiment names its own scenarios"),
        (lambda config: PPOConfig(), "names nothing to learn"),
    ],
)
def test_a_setting_that_would_be_ignored_raises(experiment, change, message):
    with pytest.raises(InputError, match=message):
        change(PPOConfig().for_experiment(experiment())).build_algo()


def test_results_stand_under_rllibs_keys(build):
    algorithm = build("domain=toy_domains:RELAY", "stop={env_steps: 150}")
    first, second = algorithm.train(), algorithm.train()
    sampled = second["env_runners"]
    # An episode has two steps, and each of its 12 agents earns the score.
    assert sampled["episode_return_mean"] == pytest.approx(12 * sampled["score"])
    assert (sampled["episode_len_mean"], second["score"], second["stage"]) == (2, sampled["score"], 1)
    steps = [result["num_env_steps_sampled_lifetime"] for result in (first, second)]
    assert steps == [88, 176]
    assert (first["done"], second["done"]) == (False, True)
    learned = second["learners"]["shared"]
    total = learned["policy_loss"] + 0.5 * learned["vf_loss"] - learned["curr_entropy_coeff"] * learned["entropy"]
    assert learned["total_loss"] == pytest.approx(total, abs=1e-5)


@pytest.mark.parametrize("runners", [0, 1])
def test_callbacks_from_yaml_hear_of_the_algorithm_and_its_episodes(build, runners):
    algorithm = build("domain=toy_domains:RELAY", "callbacks=['own_code:Counting']", f"resources.runners={runners}")
    result = algorithm.train()
    sampled = result["env_runners"]
    assert (algorithm.first_stage, result["seen_by_callback"]) == ("twelve", 1)
    assert (sampled["rows"], sampled["ended"]) == (3 * 12, sampled["num_episodes"])
    assert (sampled["process"] == os.getpid()) == (runners == 0)


def test_evaluation_plays_the_validation_scenarios_when_it_is_due(experiment, built):
    heard = []
    config = algorithm_config(experiment("domain=toy_domains:RELAY")).evaluation(evaluation_interval=10)
    config.callbacks(on_evaluate_end=lambda evaluation_metrics, **_: heard.append(evaluation_metrics["score"]))
    algorithm = built(config.evaluation(evaluation_duration=7).build_algo())
    assert algorithm.evaluate()["score"] < 0.6
    results = [algorithm.train() for _ in range(10)]
    assert ["evaluation" in result for result in results] == [False] * 9 + [True]
    played = results[-1]["evaluation"]["env_runners"]
    assert (played["score"], played["episode_return_mean"], played["num_episodes"], heard[1:]) == (1, 12, 7, [1])


def test_a_checkpoint_brings_back_the_algorithm_with_its_settings_and_curriculum(experiment, built, tmp_path):
    config = MAPPOConfig().for_experiment(experiment(STAGES)).training(lr=0.02).callbacks(Counting)
    original = built(config.rl_module(model_config={"kind": "gru"}).build_algo())
    untrained = original.get_module().get_state()
    for _ in range(3):
        original.train()
    restored = built(PPO.from_checkpoint(original.save_to_path(tmp_path / "saved")))

    assert {file.suffix for file in (tmp_path / "saved").rglob("*.*")} == {".json", ".safetensors"}
    assert isinstance(restored, MAPPO)
    assert (restored.config.lr, restored.config.final_lr, restored.curriculum.stage_name) == (0.02, None, "b")
    states = [algorithm.get_module().get_state() for algorithm in (original, restored)]
    np.testing.assert_equal(*states)
    assert not np.array_equal(states[1]["actor.head.0.weight"], untrained["actor.head.0.weight"])
    outputs = restored.get_module("shared").forward_inference({"obs": torch.eye(4)})
    assert outputs["action_dist_inputs"].shape == (4, 4)
    original.sampler.restart()
    assert [own.train()["seen_by_callback"] for own in (original, restored)] == [4, 4]
    np.testing.assert_equal(original.get_weights(), restored.get_weights())


def test_a_scenarios_name_is_enough(built):
    config = PPOConfig().environment("logiflow/easy").env_runners(num_env_runners=0)
    result = built(config.training(train_batch_size=4000).build_algo()).train()
    assert 0 < result["env_runners"]["score"] < 1
