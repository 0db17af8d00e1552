"""The classes to name in Flatland's `--policy` and `--obs-builder`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import flatland
import numpy as np
from flatland.envs.observations import FullEnvObservation
from flatland.envs.rail_env import RailEnv
from flatland.envs.rail_env_action import RailEnvActions
from flatland.envs.rail_env_policy import RailEnvPolicy

from wayside.player import load_player
from wayside_envs.errors import InputError
from wayside_envs.rail.lockstep import Lockstep
from wayside_envs.rail.simulator import Options
from wayside_flatland import FLATLAND_VERSION
from wayside_flatland.live import DivergenceError, follow, read_scenario

RAIL = "wayside_envs.rail.domain:RAIL"
"""By import path, since a submission's copy of the code has no entry points."""
ACTIONS = [RailEnvActions(number) for number in range(5)]


class Observation(FullEnvObservation):
    """Every train observes the environment itself. What the policy sees is worked out from the mirror."""


class Policy(RailEnvPolicy):
    """Plays a baseline, run, checkpoint or export: the argument, or else $WAYSIDE_POLICY, or else rail/pretrained."""

    name: str | None = None
    """What a subclass plays when it is given no argument."""

    def __init__(
        self, policy: str | Path | None = None, seed: int = 0, options: Mapping[str, Any] | None = None
    ) -> None:
        """`options` are changes to those that the policy has stored, as `--option` makes them."""
        super().__init__()
        if flatland.__version__ != FLATLAND_VERSION:
            raise InputError(
                f"flatland-rl {flatland.__version__} has other rules than those that Wayside's policies play by; "
                f"install flatland-rl=={FLATLAND_VERSION}"
            )
        policy = policy or self.name or os.environ.get("WAYSIDE_POLICY") or "rail/pretrained"
        self._player = load_player(policy, RAIL, options or {})
        self._seed = seed
        self._episode: tuple[RailEnv, Lockstep] | None = None
        self._actions = np.zeros(0, np.int8)

    def act_many(self, handles: list[int], observations: Sequence[Any], **kwargs: Any) -> dict[int, RailEnvActions]:
        env = observations[0]
        if not isinstance(env, RailEnv):
            raise InputError(f"the environment's observation builder must be {__name__}.Observation")
        self._actions = self._mirror_of(env).actions()
        actions = self._actions.tolist()
        return {handle: ACTIONS[actions[handle]] for handle in handles}

    def _mirror_of(self, env: RailEnv) -> Lockstep:
        step = env._elapsed_steps
        if step == 0 or self._episode is None or self._episode[0] is not env:
            _, options, factory = self._player
            self._episode = env, Lockstep(read_scenario(env), cast(Options, options), factory, self._seed)
        if step - self._episode[1].step not in (0, 1):
            raise DivergenceError(
                f"asked to act at step {step}, but the last was {self._episode[1].step}; none may be left out"
            )
        mirror = self._episode[1]
        if step > mirror.step:
            follow(env, mirror, self._actions)
        return mirror


class Pretrained(Policy):
    name = "rail/pretrained"


class Planner(Policy):
    name = "rail/planner"


class Greedy(Policy):
    name = "rail/greedy"


class ShortestPath(Policy):
    name = "rail/shortest-path"
