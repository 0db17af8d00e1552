import torch

from wayside.bench import stock
from wayside.evaluate import evaluate, summarize


def test_stock_ppo_learns_through_the_multi_agent_view(experiment, ray_running):
    toy = experiment("learning.epochs=8")
    algorithm = stock.StockPPO(
        stock.on_view(toy).env_runners(num_env_runners=0, num_envs_per_env_runner=8).debugging(seed=0)
    )
    try:
        for _ in range(6):
            algorithm.train()
        module = algorithm.get_module("shared")
    finally:
        algorithm.stop()

    def policy(rows):
        observations = {"observation": torch.from_numpy(rows.observation), "action_mask": torch.from_numpy(rows.mask)}
        return module.forward_inference({"obs": observations})["action_dist_inputs"].argmax(dim=1).numpy()

    assert summarize(evaluate(toy.domain, toy.options, lambda *_: policy, toy.validation, range(20)))["score"] > 0.9
