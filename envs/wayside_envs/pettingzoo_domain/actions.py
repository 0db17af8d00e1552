"""From a policy's actions to those of an agent's space."""

import math
from functools import reduce
from typing import Any

import numpy as np
from gymnasium import spaces

from wayside_envs.errors import InputError

MAX_ACTIONS = 100_000
UNBOUNDED = 1e30
"""Some spaces say that they have no bounds with the largest float."""


class Choices:
    """A `Discrete` space."""

    continuous = False

    def __init__(self, space: Any) -> None:
        self.count, self._start = int(space.n), int(space.start)
        self.default = self.decode(0)

    def decode(self, index: int) -> Any:
        return self._start + index

    def allowed(self, mask: Any) -> np.ndarray:
        return np.asarray(mask).ravel() != 0


class Combinations:
    """A `MultiDiscrete` space, with one action for each combination."""

    continuous = False

    def __init__(self, space: Any) -> None:
        self._space, self._shape = space, space.nvec.tolist()
        self.count = math.prod(self._shape)
        self.default = space.start.astype(space.dtype)

    def decode(self, index: int) -> Any:
        return (self._space.start + np.unravel_index(index, self._shape)).astype(self._space.dtype)

    def allowed(self, mask: Any) -> np.ndarray:
        """From one mask for each dimension, apart or joined."""
        parts = np.split(np.hstack(mask), np.cumsum(self._shape[:-1], dtype=int))
        return np.ravel(reduce(np.multiply.outer, parts)) != 0


class Ranges:
    """A `Box`, whose bounds the policy's -1 and 1 stand for."""

    continuous = True

    def __init__(self, space: Any) -> None:
        self._space, self.count = space, space.low.size
        self._low, self._high = (np.ravel(bound).astype(np.float64) for bound in (space.low, space.high))
        self._middle, self._reach = (self._high + self._low) / 2, (self._high - self._low) / 2
        self.default = self.decode(np.zeros(self.count))

    def decode(self, numbers: np.ndarray) -> Any:
        values = np.minimum(np.maximum(self._middle + self._reach * numbers[: self.count], self._low), self._high)
        return values.astype(self._space.dtype).reshape(self._space.shape)


Actions = Choices | Combinations | Ranges


def actions_of(space: spaces.Space, agent: Any) -> Actions:
    actions: Actions
    if isinstance(space, spaces.Discrete):
        actions = Choices(space)
    elif isinstance(space, spaces.MultiDiscrete) and space.nvec.ndim == 1:
        actions = Combinations(space)
    elif isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
        if np.abs(np.array([space.low, space.high], np.float64)).max() > UNBOUNDED:
            raise InputError(f"the actions of {agent} have no bounds to scale to; give their Box a finite low and high")
        actions = Ranges(space)
    else:
        shown = " ".join(str(space).split())
        raise InputError(
            f"the actions of {agent} are {shown}; only Discrete, MultiDiscrete and a Box of floats will do"
        )
    if actions.count > MAX_ACTIONS:
        raise InputError(f"{agent} has {actions.count:,} actions; at most {MAX_ACTIONS:,} will do")
    return actions
