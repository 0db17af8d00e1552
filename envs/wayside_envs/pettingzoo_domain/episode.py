"""One episode in progress: what each agent has seen and earned, and the rows that come of it."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from wayside_envs.contract import CHOOSING, ENDED, Rows
from wayside_envs.pettingzoo_domain.layout import Seat
from wayside_envs.pettingzoo_domain.settings import Game

TAKEN_NAMES = frozenset({"score", "team_return", "steps", "decisions", "scenario", "seed", "agents", "policy"})
"""The metrics of every episode, and the columns that stand beside them in results."""


class Due(NamedTuple):
    """The rows of the present call, over all scenes."""

    agents: list["Agent"]
    values: list[float]
    """Each row's slot, reward, elapsed time and status in turn."""


class Agent:
    """Writes into its slot of `latest`, a table with the latest row of every agent of every scene."""

    def __init__(self, name: Any, seat: Seat, slot: int, latest: Rows, due: Due, summed: tuple[str, ...]) -> None:
        self.name, self.slot, self.decode = name, slot, seat.actions.decode
        self.action = seat.actions.default
        """The latest that it chose."""
        self.entered = self.ended = False
        self.total, self.decisions = 0.0, 0
        self.info: dict[Any, Any] = {}
        self._reward, self._elapsed = 0.0, 0
        self._due, self._summed, self._actions, self._write = due, summed, seat.actions, seat.writer.write
        self._vector, self._mask = latest.observation[slot], latest.mask[slot, : seat.actions.count]
        self._plain_shape = seat.writer.plain_shape
        self._plain = self._vector[: seat.writer.size].reshape(self._plain_shape or seat.writer.size)
        self._image = None if latest.image is None else latest.image[slot]
        self._mask[:], self._masked = True, False

    def tell(self, observation: Any, reward: Any, status: int, info: Mapping[Any, Any] | None) -> bool:
        """One step's news. Returns whether they make a row.

        Without an observation there is none, unless it is the last, which then repeats the latest observation.
        """
        self._reward += float(reward)
        self._elapsed += self.entered
        self.entered, mask = True, None
        if info:
            mask = info.get("action_mask")
            sums = {key: self.info.get(key, 0.0) + float(info[key]) for key in self._summed if key in info}
            self.info.update(info)
            self.info.update(sums)
        if type(observation) is np.ndarray and observation.shape == self._plain_shape:
            self._plain[...] = observation
        elif observation is not None:
            self._write(observation, self._vector, self._image)
            if isinstance(observation, Mapping):
                mask = observation.get("action_mask", mask)
        elif status == CHOOSING:
            return False
        if mask is not None or self._masked:
            self._set_mask(mask)
        self._due.agents.append(self)
        self._due.values.extend((self.slot, self._reward, self._elapsed, status))
        self.total += self._reward
        self._reward, self._elapsed, self.ended = 0.0, 0, status != CHOOSING
        return True

    def _set_mask(self, mask: Any) -> None:
        """Without a mask, or with an empty one, all is allowed."""
        self._masked = False
        if mask is not None and hasattr(self._actions, "allowed"):
            self._mask[:] = self._actions.allowed(mask)
            self._masked = bool(self._mask.any())
        if not self._masked:
            self._mask[:] = True


class Match:
    """The agents of one episode."""

    def __init__(self, game: Game, agents: dict[Any, Agent]) -> None:
        self.game, self.agents, self.steps = game, agents, 0

    def finish(self) -> dict[str, float]:
        """Gives a last row to the agents that never entered, or left without a word. Returns the metrics."""
        players = [agent for agent in self.agents.values() if agent.entered]
        for agent in self.agents.values():
            if not agent.ended:
                agent.entered = False
                agent.tell(None, 0.0, ENDED, None)
        total = sum(agent.total for agent in players)
        metrics = {
            "score": total / max(len(players), 1),
            "team_return": total,
            "steps": self.steps,
            "decisions": sum(agent.decisions for agent in players),
        }
        found: dict[str, list[float]] = {}
        for agent in players:
            for key, value in agent.info.items():
                if isinstance(value, np.ndarray | np.generic) and value.ndim == 0:
                    value = value.item()
                if isinstance(key, str) and isinstance(value, Real) and math.isfinite(value):
                    found.setdefault(f"info_{key}" if key in TAKEN_NAMES else key, []).append(float(value))
        return metrics | {name: sum(values) / len(values) for name, values in found.items()}
