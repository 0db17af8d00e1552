"""A network that reads an image."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from wayside.learning.networks.mlp import IMAGE, Head, Inputs, in_whole_blocks
from wayside_envs.contract import Spec

LARGEST_MAP = 8
"""Convolutions halve an image until neither side is longer."""
IMAGE_BLOCK = 16


class Cnn(nn.Module):
    def __init__(self, spec: Spec, hidden: Sequence[int], width: int) -> None:
        super().__init__()
        assert spec.image
        *sides, channels = spec.image
        layers: list[nn.Module] = []
        while max(sides) > LARGEST_MAP or len(layers) < 4:
            stride, filters = 2 if max(sides) > LARGEST_MAP else 1, 32 if layers else 16
            layers += [nn.Conv2d(channels, filters, 3, stride, padding=1), nn.ReLU(inplace=True)]
            sides, channels = [math.ceil(side / stride) for side in sides], filters
        self.encoder = nn.Sequential(*layers, nn.Flatten(), nn.Linear(math.prod(sides) * channels, width), nn.ReLU())
        for layer in self.encoder:
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.orthogonal_(layer.weight, math.sqrt(2))
                nn.init.zeros_(torch.as_tensor(layer.bias))
        self.head = Head(spec, hidden, width)

    def forward(self, inputs: Inputs) -> Tensor:
        images = inputs[IMAGE]
        seen = self.encoder(in_whole_blocks(images, IMAGE_BLOCK).permute(0, 3, 1, 2) / 255)
        return self.head(inputs, seen[: len(images)])
