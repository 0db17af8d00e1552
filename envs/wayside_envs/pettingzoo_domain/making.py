"""Making the environment that the options name."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any, TypeAlias

import gymnasium
from gymnasium.envs.registration import EnvSpec
from pettingzoo import AECEnv, ParallelEnv

from wayside_envs.errors import InputError
from wayside_envs.pettingzoo_domain.finding import find_maker
from wayside_envs.pettingzoo_domain.from_gymnasium import FromGymnasium
from wayside_envs.pettingzoo_domain.settings import Options

Env: TypeAlias = ParallelEnv | AECEnv


@dataclass(frozen=True)
class Recipe:
    """The key to all that is remembered of an environment. A notebook may give its name to a new class."""

    options_json: str
    maker: Any = field(hash=False)
    options: Options = field(compare=False)


def recipe_of(options: Options) -> Recipe:
    if not options.env:
        raise InputError(
            "the option env is not set; give an import path, such as package.module:env, or a Gymnasium id, such as "
            "rware:rware-tiny-2ag-v2"
        )
    with _making(options):
        return Recipe(options.model_dump_json(), find_maker(options.env), options)


def make_env(options: Options, stage_kwargs: str = "{}") -> Env:
    maker, kwargs = recipe_of(options).maker, options.model_dump()["kwargs"] | json.loads(stage_kwargs)
    with _making(options):
        env = _make_registered(maker, kwargs) if isinstance(maker, EnvSpec) else maker(**kwargs)
    if isinstance(env, gymnasium.Env):
        return FromGymnasium(env)
    if not isinstance(env, Env):
        raise InputError(f"{options.env!r} makes a {type(env).__name__}, not a PettingZoo or Gymnasium environment")
    return env


@contextmanager
def _making(options: Options) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise InputError(f"cannot make the environment {options.env!r}: {cause}") from error


def _make_registered(spec: EnvSpec, kwargs: dict[str, Any]) -> gymnasium.Env:
    """Without Gymnasium's checkers, which cost time and warn of lists of rewards."""
    # `make` would keep `max_episode_steps` for its own wrapper, also where the environment has that argument.
    own = {key: _like(spec.kwargs[key], kwargs.pop(key)) for key in spec.kwargs if key in kwargs}
    spec = replace(spec, kwargs=spec.kwargs | own, order_enforce=False, disable_env_checker=True)
    return gymnasium.make(spec, **kwargs)


def _like(registered: Any, given: Any) -> Any:
    """A config gives the member of an enum by its name or its value."""
    if not isinstance(registered, Enum):
        return given
    members = type(registered).__members__
    return members[given] if isinstance(given, str) and given in members else type(registered)(given)


class EnvPool:
    """Keeps environments between episodes, since making one can cost more than playing it."""

    def __init__(self, options: Options, scenes: int) -> None:
        self._options, self._most_idle = options, max(scenes, 4)
        self._in_use: dict[int, tuple[str, Env]] = {}
        self._idle: list[tuple[str, Env]] = []
        """The longest unused first."""

    def lend(self, scene: int, stage_kwargs: str) -> Env:
        """Takes back the scene's last environment."""
        if scene in self._in_use:
            self._idle.append(self._in_use.pop(scene))
        fitting = [place for place, (kwargs, _) in enumerate(self._idle) if kwargs == stage_kwargs]
        env = self._idle.pop(fitting[-1])[1] if fitting else make_env(self._options, stage_kwargs)
        self._in_use[scene] = stage_kwargs, env
        if len(self._idle) > self._most_idle:
            self._idle.pop(0)[1].close()
        return env

    def close(self) -> None:
        for _, env in [*self._in_use.values(), *self._idle]:
            env.close()
