"""ReLU layers: a network of their own, and the last part of every other kind."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from wayside.policy.mlp import layer_widths, pixel_count
from wayside_envs.contract import Spec

OBS, MASK, ENTITIES, ENTITY_MASK, IMAGE = "obs", "action_mask", "entities", "entity_mask", "image"
"""The keys of a network's inputs."""
ROW_BLOCK = 128
"""oneDNN compiles and keeps code for every shape that it meets, so it gets whole blocks of rows."""
BULK_ROWS = 1000
"""With fewer, and no gradient to take, changing to oneDNN's layout costs more than it saves."""

Inputs = Mapping[str, Tensor]


class Head(nn.Sequential):
    """From a row's observation, and what else is known of the row, to a number for each action."""

    def __init__(self, spec: Spec, hidden: Sequence[int], more_inputs: int = 0) -> None:
        *inner, last = (nn.Linear(*sizes) for sizes in pairwise(layer_widths(spec, hidden, more_inputs)))
        super().__init__(*(part for layer in inner for part in (layer, nn.ReLU(inplace=True))), last)
        self.spec = spec
        for layer in (*inner, last):
            # A small last layer starts the policy near uniform and the values near the mean.
            nn.init.orthogonal_(layer.weight, 0.01 if layer is last else math.sqrt(2))
            nn.init.zeros_(layer.bias)

    def forward(self, inputs: Inputs, *more: Tensor) -> Tensor:
        common = common_values(inputs, self.spec)
        common = torch.cat([common, *more], dim=1) if more else common
        if not self.spec.action_features:
            return self._through_layers(common)
        mask = inputs[MASK]
        rows, actions = mask.nonzero(as_tuple=True)
        own = inputs[OBS][:, self.spec.common_size :].unflatten(1, (mask.shape[1], -1))
        ratings = self._through_layers(torch.cat([common.index_select(0, rows), own[rows, actions]], dim=1))
        return common.new_zeros(mask.shape).index_put_((rows, actions), ratings[:, 0])

    def _through_layers(self, values: Tensor) -> Tensor:
        """On AMD processors, oneDNN multiplies large matrices twice as fast as torch's default library."""
        is_bulk = torch.is_grad_enabled() or len(values) >= BULK_ROWS
        if is_bulk and values.is_cpu and torch.backends.mkldnn.is_available():
            return super().forward(in_whole_blocks(values).to_mkldnn()).to_dense()[: len(values)]
        return super().forward(values)


class Mlp(Head):
    """Reads an image as so many more values."""

    def __init__(self, spec: Spec, hidden: Sequence[int]) -> None:
        super().__init__(spec, hidden, pixel_count(spec))

    def forward(self, inputs: Inputs) -> Tensor:  # type: ignore[override]
        return super().forward(inputs, *flat_pixels(inputs))


def common_values(inputs: Inputs, spec: Spec) -> Tensor:
    return inputs[OBS][:, : spec.common_size] if spec.action_features else inputs[OBS]


def flat_pixels(inputs: Inputs) -> list[Tensor]:
    """None or one, to be joined to other values."""
    return [inputs[IMAGE].flatten(1) / 255] if IMAGE in inputs else []


def in_whole_blocks(values: Tensor, block: int = ROW_BLOCK) -> Tensor:
    return nn.functional.pad(values, (0, 0) * (values.dim() - 1) + (0, -len(values) % block))
