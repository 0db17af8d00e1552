"""The PettingZoo view."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from wayside.views.scene import Scene
from wayside.views.spaces import action_space, blank_observation, box, mask_key, observation_space
from wayside_envs.contract import CUT_OFF, ENDED, Domain, Settings, Source


class _Idle(NamedTuple):
    """What each live agent is given when it has no choice."""

    observations: dict[str, dict[str, np.ndarray]]
    rewards: dict[str, float]
    endings: dict[str, bool]
    infos: dict[str, dict]


class ParallelView(ParallelEnv):
    """Every live agent observes at every step.

    One that has no choice just now sees its latest observation again, has only action 0 allowed, and need not be
    given an action. A masked action counts as the first allowed one.
    """

    def __init__(
        self, domain: Domain, sources: Sequence[Source], options: Settings, render_mode: str | None = None
    ) -> None:
        self._scene = scene = Scene(domain, sources, options, render_mode)
        self.render_mode = render_mode
        self.metadata = {"name": f"{domain.name}_v{domain.version}", **scene.render_metadata}
        self.possible_agents = list(scene.names)
        self.agents: list[str] = []
        self.observation_spaces = dict.fromkeys(scene.names, observation_space(scene.spec))
        self.action_spaces = {name: action_space(scene.spec) for name in scene.names}
        self.state_space = box(scene.spec.summary_size)
        mask = np.zeros(len(scene.spec.actions), np.int8)
        mask[0] = not scene.spec.continuous
        self._no_choice = {mask_key(scene.spec): mask}
        self._idle = _Idle({}, {}, {}, {})

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def state(self) -> np.ndarray:
        return self._scene.summary

    def render(self) -> np.ndarray | None:
        return self._scene.render()

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        self._scene.reset(seed)
        self.agents = self._scene.names[: self._scene.agent_count]
        blank = blank_observation(self._scene.spec)
        self._idle = _Idle(
            observations=dict.fromkeys(self.agents, blank | self._no_choice),
            rewards=dict.fromkeys(self.agents, 0.0),
            endings=dict.fromkeys(self.agents, False),
            infos={name: {} for name in self.agents},
        )
        observations, _, _, infos = self._observe()
        return observations, infos

    def step(self, actions: dict[str, Any]) -> tuple[dict, dict, dict, dict, dict]:
        earned, ended = self._scene.step(actions)
        observations, rewards, terminations, infos = self._observe()
        rewards.update(earned)
        truncations = self._idle.endings.copy()
        for name, turn in ended.items():
            observations[name] = turn.observation
            infos[name] = turn.info() | self._scene.metrics
            terminations[name], truncations[name] = turn.status == ENDED, turn.status == CUT_OFF
            for by_agent in self._idle:
                del by_agent[name]
        if ended:
            self.agents = list(self._idle.endings)
        return observations, rewards, terminations, truncations, infos

    def _observe(self) -> _Idle:
        """Copying a dict is many times faster than filling one. Keeping the copy sheds the gaps of ended agents."""
        given, kept = self._idle, _Idle._make(by_agent.copy() for by_agent in self._idle)
        if any(given.infos.values()):  # The caller has written into one.
            infos: dict[str, dict] = {name: {} for name in given.infos}
            given, kept = given._replace(infos=infos), kept._replace(infos=infos.copy())
        for name, turn in self._scene.choosing.items():
            given.observations[name], given.infos[name] = dict(turn.observation), turn.info()
            kept.observations[name] = turn.observation | self._no_choice
        self._idle = kept
        return given
