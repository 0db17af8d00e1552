"""A domain's rows and actions as members of Gymnasium's spaces."""

import operator
from typing import Any

import numpy as np
from gymnasium import spaces

from wayside_envs.contract import Rows, Spec

LARGEST = np.finfo(np.float32).max


def box(*shape: int) -> spaces.Box:
    return spaces.Box(-LARGEST, LARGEST, shape, np.float32)


def mask_key(spec: Spec) -> str:
    """Generic tools hand an `action_mask` to `sample`, which a Box refuses."""
    return "action_parts" if spec.continuous else "action_mask"


def observation_space(spec: Spec) -> spaces.Dict:
    parts: dict[str, spaces.Space] = {
        "observation": box(spec.observation_size),
        mask_key(spec): spaces.Box(0, 1, (len(spec.actions),), np.int8),
    }
    if spec.entities:
        parts["entities"] = box(spec.entities, len(spec.entity_features))
        parts["entity_mask"] = spaces.Box(0, 1, (spec.entities,), np.int8)
    if spec.image:
        parts["image"] = spaces.Box(0, 255, spec.image, np.uint8)
    return spaces.Dict(list(parts.items()))


def observations_of(spec: Spec, rows: Rows) -> list[dict[str, np.ndarray]]:
    key, masks = mask_key(spec), rows.mask.view(np.int8)
    observations = [{"observation": rows.observation[row], key: masks[row]} for row in range(len(masks))]
    more = {"image": rows.image} if spec.image else {}
    if spec.entities:
        more["entities"] = np.where(rows.entity_mask[..., None], rows.entities, np.float32(0))
        more["entity_mask"] = rows.entity_mask.view(np.int8)
    for name, column in more.items():
        for observation, value in zip(observations, column, strict=True):
            observation[name] = value
    return observations


def blank_observation(spec: Spec) -> dict[str, np.ndarray]:
    return observations_of(spec, Rows.blank(1, spec))[0]


def as_vector(observation: dict[str, np.ndarray]) -> np.ndarray:
    """All but the action mask, with a picture scaled to 0 to 1."""
    more = [observation[key].ravel() for key in ("entities", "entity_mask") if key in observation]
    more += [observation["image"].ravel() / np.float32(255)] if "image" in observation else []
    return np.concatenate([observation["observation"], *more], dtype=np.float32) if more else observation["observation"]


def action_space(spec: Spec) -> spaces.Space:
    count = len(spec.actions)
    return spaces.Box(-1, 1, (count,), np.float32) if spec.continuous else spaces.Discrete(count)


def allowed(spec: Spec, agent: str, action: Any, observation: dict[str, np.ndarray]) -> Any:
    """The action if the agent may take it, and else the first that it may take."""
    count = len(spec.actions)
    if spec.continuous:
        numbers = np.array(action, np.float32)
        if numbers.shape != (count,) or not (np.abs(numbers) <= 1).all():
            raise ValueError(f"the action of {agent} is {numbers.tolist()}; it must be {count} numbers from -1 to 1")
        return numbers
    index, mask = operator.index(action), observation["action_mask"]
    if not 0 <= index < count:
        raise ValueError(f"the action of {agent} is {index}; it must be from 0 to {count - 1}")
    return index if mask[index] else int(mask.argmax())
