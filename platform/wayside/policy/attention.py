"""The built-in attention network in NumPy, so that it plays without torch. `learning/networks` has its twin."""

from collections.abc import Sequence

import numpy as np

from wayside.policy import mlp
from wayside_envs.contract import Rows, Spec

HIGHEST_SCORE = 30


def weight_shapes(spec: Spec, hidden: Sequence[int], width: int, heads: int) -> dict[str, tuple[int, ...]]:
    """By torch's names, in which a ReLU between two layers takes a number too."""
    layers = {key.partition("."): shape for key, shape in mlp.weight_shapes(spec, hidden, width).items()}
    return {
        "attention.own.weight": (width, spec.common_size),
        "attention.own.bias": (width,),
        "attention.entity.weight": (width, len(spec.entity_features)),
        "attention.score.weight": (heads, width),
        "attention.score.bias": (heads,),
    } | {f"head.{2 * int(index)}.{part}": shape for (index, _, part), shape in layers.items()}


def rate(weights: mlp.Weights, spec: Spec, rows: Rows, memory: None) -> tuple[np.ndarray, None]:
    """An `Actor`, once it has its first two arguments."""
    present, heads = rows.entity_mask[:, :, None], len(weights["attention.score.bias"])
    own = rows.observation[:, : spec.common_size] @ weights["attention.own.weight"].T + weights["attention.own.bias"]
    embedded = np.maximum(np.where(present, rows.entities, 0) @ weights["attention.entity.weight"].T + own[:, None], 0)
    scores = embedded @ weights["attention.score.weight"].T + weights["attention.score.bias"]
    shares = np.exp(np.minimum(scores, HIGHEST_SCORE)) * present
    shares /= 1 + shares.sum(axis=1, keepdims=True)
    seen = (embedded * shares.repeat(own.shape[1] // heads, axis=2)).sum(axis=1)
    count = sum(name.startswith("head.") for name in weights)
    layers = [(weights[f"head.{index}.weight"], weights[f"head.{index}.bias"]) for index in range(0, count, 2)]
    return mlp.rate(layers, spec, rows, memory, seen)
