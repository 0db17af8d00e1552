"""The networks of one policy."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from itertools import pairwise
from typing import Any, cast

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import nn

from wayside.policy import Layers, actor_widths
from wayside_envs.contract import Spec

MASK, SUMMARY = "action_mask", "summary"
"""The columns that we add to RLlib's. Only MAPPO's batches have a summary."""

FORBIDDEN_LOGIT = -1e9
STATISTICS_RATE = 0.05
"""The weight of one batch in the running statistics of returns."""
MIN_RETURN_STD = 1e-4
ROW_BLOCK = 128
"""oneDNN compiles and keeps code for every shape that it meets, so it gets whole blocks of rows."""


class ActorCritic(TorchRLModule):
    """A local actor, and a separate critic that predicts returns in units of their running spread."""

    return_mean: torch.Tensor
    return_variance: torch.Tensor
    batches_seen: torch.Tensor

    def setup(self) -> None:
        settings = cast(dict[str, Any], self.model_config)
        generator = torch.Generator().manual_seed(settings["seed"])
        self.spec, hidden = cast(Spec, settings["spec"]), settings["hidden"]
        # Small last layers start the policy near uniform and the values near the mean.
        self.actor = relu_network(actor_widths(self.spec, hidden), generator)
        self.critic = relu_network([self.spec.common_size + settings["summary_size"], *hidden, 1], generator)
        self.register_buffer("return_mean", torch.tensor(0.0))
        self.register_buffer("return_variance", torch.tensor(1.0))
        self.register_buffer("batches_seen", torch.tensor(0))

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        logits = self._rate(partial(_apply_in_bulk, self.actor), batch[Columns.OBS], batch[MASK])
        return {Columns.ACTION_DIST_INPUTS: torch.where(batch[MASK], logits, FORBIDDEN_LOGIT)}

    def logits(self, observation: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """For sampling. Those of masked actions mean nothing."""
        return self._rate(self.actor, torch.from_numpy(observation), torch.from_numpy(mask)).numpy()

    def _rate(self, actor: Callable, observation: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        if not self.spec.action_features:
            return actor(observation)
        rows, actions = mask.nonzero(as_tuple=True)
        common, own = observation.tensor_split([self.spec.common_size], dim=1)
        inputs = torch.cat([common.index_select(0, rows), own.unflatten(1, (mask.shape[1], -1))[rows, actions]], dim=1)
        return observation.new_zeros(mask.shape).index_put_((rows, actions), actor(inputs)[:, 0])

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
        common = batch[Columns.OBS][:, : self.spec.common_size]
        inputs = torch.cat([common, batch[SUMMARY]], dim=1) if SUMMARY in batch else common
        return _apply_in_bulk(self.critic, inputs).squeeze(1)


def actor_layers(state: Mapping[str, np.ndarray]) -> Layers:
    """The actor within an `ActorCritic`'s state."""
    arrays = [array for name, array in state.items() if name.startswith("actor.")]
    return list(zip(arrays[::2], arrays[1::2], strict=True))


def with_actor(state: Mapping[str, np.ndarray], layers: Layers) -> dict[str, np.ndarray]:
    """An `ActorCritic`'s state with another actor."""
    names = [name for name in state if name.startswith("actor.")]
    return {**state, **dict(zip(names, [array for layer in layers for array in layer], strict=True))}


def updates_seen(states: Mapping[str, Mapping[str, np.ndarray]]) -> int:
    """The version of the weights of all policies, read from the weights themselves."""
    return max(int(state["batches_seen"]) for state in states.values())


def _apply_in_bulk(network: nn.Module, inputs: torch.Tensor) -> torch.Tensor:
    """On AMD processors, oneDNN multiplies large matrices twice as fast as torch's default library."""
    if inputs.is_cpu and torch.backends.mkldnn.is_available():
        padded = nn.functional.pad(inputs, (0, 0, 0, -len(inputs) % ROW_BLOCK))
        return network(padded.to_mkldnn()).to_dense()[: len(inputs)]
    return network(inputs)


def relu_network(widths: list[int], generator: torch.Generator) -> nn.Sequential:
    *hidden, last = (nn.Linear(inputs, outputs) for inputs, outputs in pairwise(widths))
    for layer in (*hidden, last):
        nn.init.orthogonal_(layer.weight, 0.01 if layer is last else math.sqrt(2), generator)
        nn.init.zeros_(layer.bias)
    return nn.Sequential(*(part for layer in hidden for part in (layer, nn.ReLU(inplace=True))), last)
