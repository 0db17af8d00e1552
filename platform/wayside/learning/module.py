"""The networks of one policy."""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any, cast

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import nn

from wayside.policy import Layers

MASK, SUMMARY = "action_mask", "summary"
"""The columns that we add to RLlib's. Only MAPPO's batches have a summary."""

FORBIDDEN_LOGIT = -1e9
STATISTICS_RATE = 0.05
"""The weight of one batch in the running statistics of returns."""
MIN_RETURN_STD = 1e-4


class ActorCritic(TorchRLModule):
    """A local actor, and a separate critic that predicts returns in units of their running spread."""

    return_mean: torch.Tensor
    return_variance: torch.Tensor
    batches_seen: torch.Tensor

    def setup(self) -> None:
        settings = cast(dict[str, Any], self.model_config)
        generator = torch.Generator().manual_seed(settings["seed"])
        inputs, hidden = settings["observation_size"], settings["hidden"]
        # Small last layers start the policy near uniform and the values near the mean.
        self.actor = relu_network([inputs, *hidden, settings["actions"]], generator)
        self.critic = relu_network([inputs + settings["summary_size"], *hidden, 1], generator)
        self.register_buffer("return_mean", torch.tensor(0.0))
        self.register_buffer("return_variance", torch.tensor(1.0))
        self.register_buffer("batches_seen", torch.tensor(0))

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        logits = _apply_in_bulk(self.actor, batch[Columns.OBS])
        return {Columns.ACTION_DIST_INPUTS: torch.where(batch[MASK], logits, FORBIDDEN_LOGIT)}

    def _forward_train(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        return {**self._forward(batch), Columns.VF_PREDS: self._normalized_values(batch)}

    def values(self, batch: Mapping[str, torch.Tensor]) -> torch.Tensor:
        """Predicted returns, in the reward's own units."""
        return self._normalized_values(batch) * self._return_std() + self.return_mean

    def normalize(self, returns: torch.Tensor) -> torch.Tensor:
        return (returns - self.return_mean) / self._return_std()

    @torch.no_grad()
    def track_returns(self, mean: float, variance: float) -> None:
        """Take in a batch's statistics, and rescale the last layer so that `values` stays as it was (Pop-Art)."""
        old_mean, old_std = self.return_mean.clone(), self._return_std()
        self.batches_seen += 1
        rate = max(STATISTICS_RATE, 1 / int(self.batches_seen))
        shift = mean - old_mean
        self.return_mean += rate * shift
        self.return_variance.copy_((1 - rate) * (self.return_variance + rate * shift**2) + rate * variance)
        # The first statistics only set the units: an untrained critic has no predictions worth keeping.
        if self.batches_seen > 1:
            last = cast(nn.Linear, self.critic[-1])
            last.weight.mul_(old_std / self._return_std())
            last.bias.copy_((last.bias * old_std + old_mean - self.return_mean) / self._return_std())

    def _return_std(self) -> torch.Tensor:
        return self.return_variance.sqrt().clamp(min=MIN_RETURN_STD)

    def _normalized_values(self, batch: Mapping[str, torch.Tensor]) -> torch.Tensor:
        inputs = torch.cat([batch[Columns.OBS], batch[SUMMARY]], dim=1) if SUMMARY in batch else batch[Columns.OBS]
        return _apply_in_bulk(self.critic, inputs).squeeze(1)


def actor_layers(state: Mapping[str, np.ndarray]) -> Layers:
    """The actor within an `ActorCritic`'s state."""
    arrays = [array for name, array in state.items() if name.startswith("actor.")]
    return list(zip(arrays[::2], arrays[1::2], strict=True))


def updates_seen(states: Mapping[str, Mapping[str, np.ndarray]]) -> int:
    """The version of the weights of all policies, read from the weights themselves."""
    return max(int(state["batches_seen"]) for state in states.values())


def _apply_in_bulk(network: nn.Module, inputs: torch.Tensor) -> torch.Tensor:
    """On AMD processors, oneDNN multiplies large matrices twice as fast as torch's default library."""
    if inputs.is_cpu and torch.backends.mkldnn.is_available():
        return network(inputs.to_mkldnn()).to_dense()
    return network(inputs)


def relu_network(widths: list[int], generator: torch.Generator) -> nn.Sequential:
    *hidden, last = (nn.Linear(inputs, outputs) for inputs, outputs in pairwise(widths))
    for layer in (*hidden, last):
        nn.init.orthogonal_(layer.weight, 0.01 if layer is last else math.sqrt(2), generator)
        nn.init.zeros_(layer.bias)
    return nn.Sequential(*(part for layer in hidden for part in (layer, nn.ReLU(inplace=True))), last)
