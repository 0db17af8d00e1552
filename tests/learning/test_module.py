import numpy as np
import pytest
import torch
from torch import nn

from wayside.learning.algorithm import algorithm_config


@pytest.fixture
def module(experiment):
    return algorithm_config(experiment("algorithm=ppo")).get_multi_rl_module_spec().build()["shared"]


def test_the_first_statistics_are_those_of_all_returns_so_far(module):
    batches = np.random.default_rng(0).normal([[-300], [50], [700]], [[1], [20], [90]], (3, 100))
    for returns in batches:
        module.track_returns(returns.mean(), returns.var())
    normalized = module.normalize(torch.tensor(batches))
    assert (normalized.mean().item(), normalized.std(correction=0).item()) == pytest.approx((0, 1), abs=1e-5)


def test_new_statistics_leave_the_predictions_as_they_were(module):
    batch = {"obs": torch.eye(4)}
    with torch.no_grad():
        module.critic[-1].weight *= 100
        module.track_returns(mean=5, variance=4)
        before = module.values(batch)
        module.track_returns(mean=-400, variance=10_000)
        assert before.std() > 0.1
        assert module.return_mean == -197.5
        torch.testing.assert_close(module.values(batch), before, atol=1e-3, rtol=0)


def test_returns_that_never_vary_stay_finite(module):
    module.track_returns(mean=7, variance=0)
    assert module.normalize(torch.tensor(7.0)) == 0


def test_training_computes_the_outputs_and_gradients_of_the_plain_networks(module):
    observations = torch.randn(300, 4, generator=torch.Generator().manual_seed(0))
    outputs = module.forward_train({"obs": observations, "action_mask": torch.ones(300, 4, dtype=torch.bool)})
    fast = outputs["action_dist_inputs"], outputs["vf_preds"]
    plain = nn.Sequential(*module.actor)(observations), nn.Sequential(*module.critic)(observations)[:, 0]
    torch.testing.assert_close(fast, plain)
    gradients = [
        torch.autograd.grad(logits.square().sum() + values.square().sum(), [*module.parameters()])
        for logits, values in (fast, plain)
    ]
    torch.testing.assert_close(*gradients)
