"""The view for stock RLlib algorithms. Wayside's own training does not go through it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from ray.rllib.env.multi_agent_env import MultiAgentEnv

from wayside.views.scene import Scene, Turn
from wayside.views.spaces import action_space, as_vector, blank_observation, box, observation_space
from wayside_envs.contract import CUT_OFF, ENDED, Domain, Settings, Source


class RLlibEnv(MultiAgentEnv):
    """Only agents that are choosing, or have just ended, observe. A masked action counts as the first allowed one.

    Observations are plain vectors, which RLlib's default modules take; with `masks`, they are dicts, as in
    the other views. Agents that never have a choice do not appear.
    """

    def __init__(self, domain: Domain, sources: Sequence[Source], options: Settings, masks: bool = False) -> None:
        super().__init__()
        self._scene = scene = Scene(domain, sources, options)
        self._masks = masks
        # RLlib's check looks for the agents of a step in `agents` after it, so ended ones stay listed.
        self.agents, self.possible_agents = list(scene.names), list(scene.names)
        space = observation_space(scene.spec) if masks else box(len(as_vector(blank_observation(scene.spec))))
        self.observation_spaces = dict.fromkeys(scene.names, space)
        self.action_spaces = dict.fromkeys(scene.names, action_space(scene.spec))
        self.state_space = box(scene.spec.summary_size)
        self._playing: set[str] = set()
        """The agents that have observed and not ended."""
        self._held: dict[str, tuple[Turn, float]] = {}

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        self._scene.reset(seed)
        self._playing, self._held = set(self._scene.choosing), {}
        return self._observe(self._scene.choosing)

    def step(self, action_dict: dict) -> tuple[dict, dict, dict, dict, dict]:  # type: ignore[override]
        scene = self._scene
        earned, ended = scene.step(action_dict)
        endings = self._held | {name: (turn, earned[name]) for name, turn in ended.items() if name in self._playing}
        self._playing.difference_update(ended)
        # RLlib closes an episode once all the agents that it knew before this step have ended. If others are only
        # now starting, one ending waits a step.
        self._held = dict([endings.popitem()]) if scene.choosing and not self._playing else {}
        self._playing.update(scene.choosing)

        turns = scene.choosing | {name: turn for name, (turn, _) in endings.items()}
        observations, infos = self._observe(turns)
        rewards = {name: endings[name][1] if name in endings else earned[name] for name in turns}
        terminations = {name: turn.status == ENDED for name, turn in turns.items()}
        truncations = {name: turn.status == CUT_OFF for name, turn in turns.items()}
        truncations["__all__"] = not scene.choosing and any(truncations.values())
        terminations["__all__"] = not scene.choosing and not truncations["__all__"]
        return observations, rewards, terminations, truncations, infos

    def state(self) -> np.ndarray:
        return self._scene.summary

    def _observe(self, turns: dict[str, Turn]) -> tuple[dict[str, Any], dict[str, Any]]:
        observations = {
            name: dict(turn.observation) if self._masks else as_vector(turn.observation) for name, turn in turns.items()
        }
        return observations, {name: turn.info() | self._scene.metrics for name, turn in turns.items()}
