"""The Gymnasium view."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

from wayside.views.scene import Scene
from wayside.views.spaces import action_space, blank_observation, box, mask_key, observation_space
from wayside_envs.contract import CUT_OFF, Domain, Settings, Source


class ControllerEnv(gymnasium.Env):
    """A central controller that decides for one choosing agent at a time, and earns the rewards of all.

    The world moves once every choosing agent has its action. A masked action counts as the first allowed one.
    """

    def __init__(
        self, domain: Domain, sources: Sequence[Source], options: Settings, render_mode: str | None = None
    ) -> None:
        self._scene = Scene(domain, sources, options, render_mode)
        self.render_mode, self.metadata = render_mode, self._scene.render_metadata
        self.observation_space = observation_space(self._scene.spec)
        self.action_space = action_space(self._scene.spec)
        self.state_space = box(self._scene.spec.summary_size)
        self._waiting: list[str] = []
        """The choosing agents that have no action yet, the next one last."""
        self._actions: dict[str, Any] = {}

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        self._scene.reset(seed)
        self._waiting, self._actions = list(reversed(self._scene.choosing)), {}
        if self._waiting:
            return self._observe()
        # Nobody ever has a choice in this episode; the first step ends it.
        spec = self._scene.spec
        return blank_observation(spec) | {mask_key(spec): np.ones(len(spec.actions), np.int8)}, {}

    def step(self, action: Any) -> tuple[dict, float, bool, bool, dict]:
        if self._waiting:
            self._actions[self._waiting[-1]] = self._scene.allowed(self._waiting[-1], action)
            self._waiting.pop()
        reward = 0.0
        if not self._waiting:
            earned, ended = self._scene.step(self._actions)
            reward = sum(earned.values())
            self._waiting, self._actions = list(reversed(self._scene.choosing)), {}
            if not self._waiting:
                last = max(ended.values(), key=lambda turn: turn.status == CUT_OFF)
                cut_off = last.status == CUT_OFF
                return last.observation, reward, not cut_off, cut_off, dict(self._scene.metrics)
        observation, info = self._observe()
        return observation, reward, False, False, info

    def state(self) -> np.ndarray:
        return self._scene.summary

    def render(self) -> np.ndarray | None:  # type: ignore[override]
        return self._scene.render()

    def _observe(self) -> tuple[dict, dict]:
        name = self._waiting[-1]
        turn = self._scene.choosing[name]
        return dict(turn.observation), {"agent": name, **turn.info()}
