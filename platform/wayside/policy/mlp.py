"""The built-in MLP in NumPy, so that it plays without torch."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from math import prod

import numpy as np

from wayside_envs.contract import Rows, Spec

Weights = dict[str, np.ndarray]
Layers = Sequence[tuple[np.ndarray, np.ndarray]]
"""Each layer's weight, of shape (outputs, inputs), and bias. All but the last are followed by a ReLU."""


def layer_widths(spec: Spec, hidden: Sequence[int], more_inputs: int) -> list[int]:
    """From the inputs to the outputs. `more_inputs` come between the common values and those of an action."""
    outputs = 1 if spec.action_features else len(spec.actions)
    return [spec.common_size + more_inputs + spec.action_features, *hidden, outputs]


def pixel_count(spec: Spec) -> int:
    return prod(spec.image) if spec.image else 0


def weight_shapes(spec: Spec, hidden: Sequence[int], more_inputs: int = 0) -> dict[str, tuple[int, ...]]:
    shapes: dict[str, tuple[int, ...]] = {}
    for index, (inputs, outputs) in enumerate(pairwise(layer_widths(spec, hidden, pixel_count(spec) + more_inputs))):
        shapes |= {f"{index}.weight": (outputs, inputs), f"{index}.bias": (outputs,)}
    return shapes


def as_weights(layers: Layers) -> Weights:
    return {
        f"{index}.{part}": array
        for index, layer in enumerate(layers)
        for part, array in zip(("weight", "bias"), layer, strict=True)
    }


def as_layers(weights: Mapping[str, np.ndarray]) -> Layers:
    count = sum(name.endswith(".bias") for name in weights)
    return [(weights[f"{index}.weight"], weights[f"{index}.bias"]) for index in range(count)]


def rate(layers: Layers, spec: Spec, rows: Rows, memory: None, *more: np.ndarray) -> tuple[np.ndarray, None]:
    """An `Actor`, once it has its first two arguments."""
    common = rows.observation[:, : spec.common_size]
    if spec.image:
        common = np.hstack([common, rows.image.reshape(len(common), pixel_count(spec)) / np.float32(255)])
    common = np.hstack([common, *more]) if more else common
    if not spec.action_features:
        return _forward(layers, common), None
    own = rows.observation[:, spec.common_size :].reshape(*rows.mask.shape, spec.action_features)
    outputs = np.zeros(rows.mask.shape, np.float32)
    outputs[rows.mask] = _forward(layers, np.hstack([common[rows.mask.nonzero()[0]], own[rows.mask]]))[:, 0]
    return outputs, None


def _forward(layers: Layers, values: np.ndarray) -> np.ndarray:
    for weight, bias in layers[:-1]:
        values = np.maximum(values @ weight.T + bias, 0)
    weight, bias = layers[-1]
    return values @ weight.T + bias
