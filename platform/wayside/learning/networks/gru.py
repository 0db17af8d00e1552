"""A network that remembers its agent's earlier rows."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from wayside.learning.networks.mlp import Head, Inputs, common_values, flat_pixels
from wayside.policy.mlp import pixel_count
from wayside_envs.contract import Spec


class Gru(nn.Module):
    """The observation also goes straight to the last layers, so the memory need hold only the past."""

    def __init__(self, spec: Spec, hidden: Sequence[int], width: int) -> None:
        super().__init__()
        self.spec, self.memory_size = spec, width
        self.embedding = nn.Sequential(nn.Linear(spec.common_size + pixel_count(spec), width), nn.ReLU(inplace=True))
        self.recurrence = nn.GRU(width, width)
        self.head = Head(spec, hidden, pixel_count(spec) + width)

    def forward(self, inputs: Inputs, memory: Tensor) -> tuple[Tensor, Tensor]:
        memory = self.recurrence(self._embedded(inputs)[None], memory[None])[0][0]
        return self.head(inputs, *flat_pixels(inputs), memory), memory

    def unroll(self, inputs: Inputs, memory: Tensor, step_sizes: Tensor) -> Tensor:
        """What `forward` gives step by step, with all that does not depend on the step done at once."""
        memories = self.recurrence(PackedSequence(self._embedded(inputs), step_sizes), memory[None])[0].data
        return self.head(inputs, *flat_pixels(inputs), memories)

    def _embedded(self, inputs: Inputs) -> Tensor:
        return self.embedding(torch.cat([common_values(inputs, self.spec), *flat_pixels(inputs)], dim=1))
