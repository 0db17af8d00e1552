"""A policy's networks at play: each gets its agents' rows, and each agent its own memory."""

from collections.abc import Callable, Mapping

import numpy as np

from wayside.policy.architecture import SHARED, Architecture
from wayside_envs.contract import CHOOSING, Rows

Actor = Callable[[Rows, np.ndarray | None], tuple[np.ndarray, np.ndarray | None]]
"""From prepared rows and their agents' memory to a number for each row and action, and the new memory.

The numbers are logits, or the means of continuous actions. Those of masked actions mean nothing.
"""


class Actors:
    def __init__(self, architecture: Architecture, actors: Mapping[str, Actor], memory_size: int) -> None:
        self._architecture, self._actors = architecture, actors
        self._memory = np.zeros((0, 0, memory_size), np.float32)
        """By scene and agent."""

    def __call__(self, rows: Rows) -> tuple[np.ndarray, np.ndarray | None]:
        """The outputs for prepared rows, and the memory that each agent had before its row."""
        before = self._recall(rows) if self._memory.shape[2] else None
        if self._architecture.sharing == "shared":
            outputs, after = self._actors[SHARED](rows, before)
        else:
            outputs, after = np.empty(rows.mask.shape, np.float32), None if before is None else np.empty_like(before)
            for name, own in self._architecture.members(rows).items():
                outputs[own], memory = self._actors[name](rows.take(own), None if before is None else before[own])
                if after is not None:
                    after[own] = memory
        if after is not None:
            self._memory[rows.scene, rows.agent] = after * (rows.status == CHOOSING)[:, None]
        return outputs, before

    def _recall(self, rows: Rows) -> np.ndarray:
        scenes, agents, _ = self._memory.shape
        missing = max(rows.scene.max(initial=0) + 1 - scenes, 0), max(rows.agent.max(initial=0) + 1 - agents, 0)
        if any(missing):
            # Doubling, since agents may come one by one.
            more = (0, missing[0]), (0, missing[1] and max(missing[1], agents)), (0, 0)
            self._memory = np.pad(self._memory, more)
        return self._memory[rows.scene, rows.agent]
