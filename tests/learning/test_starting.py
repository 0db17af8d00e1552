import numpy as np
import pytest
import torch

from wayside.config import load_experiment
from wayside.document import to_yaml
from wayside.policy import NetworkPolicy
from wayside_envs.errors import InputError

PRICES = "domain=toy_domains:PRICES"


def test_one_network_learns_to_rate_every_action(trained_score):
    assert trained_score(PRICES) > 0.9  # By chance, 0.25.


def test_sampling_learning_and_the_export_rate_actions_alike(build, tmp_path):
    algorithm = build(PRICES)
    algorithm.train()
    toy, module = algorithm.experiment, algorithm.config.get_multi_rl_module_spec().build()["shared"]
    module.set_state(algorithm.learner_group.get_weights()["shared"])
    rows = next(toy.domain.play(50, np.random.default_rng(0)))
    observation, mask = torch.from_numpy(rows.observation), torch.from_numpy(rows.mask)
    with torch.no_grad():
        inputs = [observation[:, [0, 1 + 2 * action, 2 + 2 * action]] for action in range(12)]
        plain = torch.cat([torch.nn.Sequential(*module.actor)(one) for one in inputs], dim=1)
        learned = module.forward_inference({"obs": observation, "action_mask": mask})["action_dist_inputs"]
        sampled = torch.from_numpy(module.as_actor()(rows, None)[0])
    torch.testing.assert_close((learned[mask], sampled[mask]), (plain[mask], plain[mask]))
    algorithm.export().save(tmp_path / "policy")
    policy = NetworkPolicy.load(tmp_path / "policy", toy.domain, toy.options)
    assert policy(rows).tolist() == plain.masked_fill(~mask, -np.inf).argmax(dim=1).tolist()


def test_a_run_starts_from_a_trained_actor(build, experiment, tmp_path):
    first = build("network.hidden=[24]")
    first.train()
    first.export().save(tmp_path / "trained")
    start = f"start_from={tmp_path / 'trained'}"
    second = build(start, "network={}", "seed=5")
    np.testing.assert_equal(second.export().actors, first.export().actors)

    (tmp_path / "dump.yaml").write_text(to_yaml(second.experiment.config.model_dump(mode="json")))
    assert load_experiment(tmp_path / "dump.yaml").config.network.hidden == [24]
    refusals = {
        "network.hidden=[8]": r"has network.hidden \[24\]",
        "policies=per_group": "was not trained with",
        PRICES: "is for the domain 'signs'",
        "start_from=nowhere": "nowhere: is not a trained policy",
    }
    for change, message in refusals.items():
        with pytest.raises(InputError, match=message):
            experiment(start, "network={}", change)
