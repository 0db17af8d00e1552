"""The sizes that fit all of an environment's agents, and each agent's place in them."""

import logging
import re
from contextlib import closing
from enum import Enum, auto
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from wayside_envs.contract import Spec
from wayside_envs.errors import InputError
from wayside_envs.pettingzoo_domain.actions import Actions, actions_of
from wayside_envs.pettingzoo_domain.making import Env, Recipe, make_env
from wayside_envs.pettingzoo_domain.observations import Part, Writer, parts_of, place
from wayside_envs.pettingzoo_domain.settings import Options

MAX_SUMMARY = 4096
"""Every row has a copy of the summary, so one that grows with the agents takes memory by their square."""

logger = logging.getLogger(__name__)


class Summary(Enum):
    """What a centralized critic reads."""

    STATE = auto()
    JOINED = auto()
    """The agents' latest observations, side by side."""
    MEANS = auto()
    """The mean of each group's latest observations, side by side."""
    NOTHING = auto()


class Seat(NamedTuple):
    """One agent."""

    place: int
    """Its index among the agents of the largest case."""
    group: int
    writer: Writer
    actions: Actions


class Layout(NamedTuple):
    spec: Spec
    seats: dict[Any, Seat]
    summary: Summary


class _Survey(NamedTuple):
    parts: dict[Any, list[Part]]
    actions: dict[Any, Actions]
    state_size: int
    """0 without a `state()`."""


def read_state(env: Env) -> np.ndarray:
    state = env.state()
    if isinstance(state, dict | tuple) and hasattr(env, "state_space"):
        state = spaces.flatten(env.state_space, state)
    return np.asarray(state).ravel()


def _survey(options: Options, stage_kwargs: str = "{}") -> _Survey:
    with closing(make_env(options, stage_kwargs)) as env:
        env.reset(seed=0)
        if not getattr(env, "possible_agents", None):
            raise InputError(f"{options.env!r} has no possible_agents, so its agents' spaces cannot be known")
        return _Survey(
            {agent: parts_of(env.observation_space(agent), agent) for agent in env.possible_agents},
            {agent: actions_of(env.action_space(agent), agent) for agent in env.possible_agents},
            _state_size(env, options.env),
        )


def _state_size(env: Env, name: str) -> int:
    try:
        state = read_state(env)
    except NotImplementedError:
        return 0
    except Exception as error:
        # Many environments, PettingZoo's rock-paper-scissors among them, keep data of their own under that name.
        if callable(env.unwrapped.state):
            logger.warning(f"{name}: its state() raises {error!r}, so MAPPO's critic reads the agents' observations")
        return 0
    return state.size if state.dtype.kind in "biuf" else 0


@lru_cache(maxsize=8)
def layout_of(recipe: Recipe) -> Layout:
    """Of the largest case, which the options describe."""
    parts, actions, state_size = _survey(recipe.options)
    kinds = {own.continuous: agent for agent, own in actions.items()}
    if len(kinds) > 1:
        raise InputError(f"{kinds[True]} has continuous actions and {kinds[False]} discrete ones; all need one kind")
    # Rows have one shape, so pictures are kept apart only where all agents' observations have the same parts.
    placed = {agent: place(own, pictures=True) for agent, own in parts.items()}
    if len({tuple((part.path, part.shape) for part in own) for own in placed.values()}) > 1:
        placed = {agent: place(own, pictures=False) for agent, own in parts.items()}
    writers = {agent: Writer(own) for agent, own in placed.items()}
    names = {writer.names() for writer in writers.values()}
    group_of = {agent: re.sub(r"[\W_]*\d+\W*$", "", str(agent)) or "agent" for agent in parts}
    groups = tuple(dict.fromkeys(group_of.values()))
    seats = {
        agent: Seat(index, groups.index(group_of[agent]), writers[agent], actions[agent])
        for index, agent in enumerate(parts)
    }
    sizes = [writer.size for writer in writers.values()]
    if 0 < state_size <= MAX_SUMMARY:
        summary, summary_size = Summary.STATE, state_size
    elif not any(sizes):
        summary, summary_size = Summary.NOTHING, 1
    elif sum(sizes) <= MAX_SUMMARY:
        summary, summary_size = Summary.JOINED, sum(sizes)
    else:
        summary, summary_size = Summary.MEANS, len(groups) * max(sizes)
    spec = Spec(
        observation_size=max(sizes),
        summary_size=summary_size,
        actions=tuple(map(str, range(max(own.count for own in actions.values())))),
        groups=groups,
        features=names.pop() if len(names) == 1 else (),
        image=next(iter(writers.values())).image_shape(),
        continuous=True in kinds,
    )
    return Layout(spec, seats, summary)


@lru_cache(maxsize=256)
def seats_of(recipe: Recipe, stage_kwargs: str) -> dict[Any, Seat]:
    """A stage's agents, each in the place that it has in the largest case. Each part is padded by itself."""
    spec, largest, summary = layout_of(recipe)
    if stage_kwargs == "{}":
        return largest

    def misfit(cause: str) -> InputError:
        return InputError(
            f"the stage with the kwargs {stage_kwargs} does not fit the policy: {cause}; "
            "options.kwargs must describe the largest case"
        )

    parts, actions, state_size = _survey(recipe.options, stage_kwargs)
    if unknown := [agent for agent in parts if agent not in largest]:
        raise misfit(f"it has the agent {unknown[0]}, who is not among the {len(largest)} of the options")
    seats = {}
    for agent, own in actions.items():
        seat = largest[agent]
        if own.continuous != spec.continuous:
            raise misfit(f"the actions of {agent} are {'continuous' if own.continuous else 'discrete'}")
        if own.count > len(spec.actions):
            raise misfit(f"{agent} has {own.count} actions, not {len(spec.actions)}")
        places, placed = {part.path: part for part in seat.writer.parts}, []
        for part in parts[agent]:
            full = places.get(part.path)
            if full is None or (full.picture and part.space.dtype != np.uint8):
                raise misfit(f"{agent} observes {part.name!r}, which has no place")
            placed.append(full._replace(space=part.space))
            if np.greater(placed[-1].shape, full.shape).any():
                raise misfit(f"the {part.name} of {agent} has the shape {placed[-1].shape}, not {full.shape}")
        seats[agent] = seat._replace(writer=Writer(placed), actions=own)
    if summary is Summary.STATE and not 0 < state_size <= spec.summary_size:
        raise misfit(f"its state has {state_size} values, not {spec.summary_size}")
    return seats
