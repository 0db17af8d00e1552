"""Changes to what a policy sees and earns. Each takes columns by name and the rows, and gives columns by name."""

import pkgutil
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, Field, JsonValue

from wayside_envs.contract import Rows, Settings, Spec
from wayside_envs.errors import InputError
from wayside_envs.registry import suggest

Columns = dict[str, np.ndarray]
"""One value for each row. A feature of each action has one for each row and action."""
Transform = Callable[[Columns, Rows], Columns]
Reward = Callable[[Rows], np.ndarray]


def keep(columns: Columns, rows: Rows, names: list[str], /) -> Columns:
    return {name: columns[name] for name in _known(names, columns)}


def drop(columns: Columns, rows: Rows, names: list[str], /) -> Columns:
    dropped = _known(names, columns)
    return {name: column for name, column in columns.items() if name not in dropped}


def scale(columns: Columns, rows: Rows, /, **factors: float) -> Columns:
    return columns | {name: columns[name] * factors[name] for name in _known(factors, columns)}


def clip(columns: Columns, rows: Rows, limit: float, /) -> Columns:
    if not limit > 0:
        raise ValueError(f"the limit should be above 0, not {limit}")
    return {name: column.clip(-limit, limit) for name, column in columns.items()}


def one_hot(columns: Columns, rows: Rows, /, **counts: int) -> Columns:
    """Replaces a feature that is a whole number from 0 to below its count by one flag for each value."""
    flags = {f"{name}={n}": columns[name] == n for name in _known(counts, columns) for n in range(counts[name])}
    return drop(columns, rows, [*counts]) | flags


def agent_id(columns: Columns, rows: Rows, agents: int, /) -> Columns:
    """Lets one shared network tell the agents apart."""
    return columns | {f"is_agent_{number}": rows.agent == number for number in range(agents)}


def share(columns: Columns, rows: Rows, weight: float, /) -> Columns:
    """Mixes in the mean over the scene's agents that have a row at the same moment."""
    if not 0 <= weight <= 1:
        raise ValueError(f"the weight should be from 0 to 1, not {weight}")
    agents = np.bincount(rows.scene)[rows.scene]
    return {
        name: (1 - weight) * column + weight * np.bincount(rows.scene, column)[rows.scene] / agents
        for name, column in columns.items()
    }


BUILT_IN: dict[str, Callable[..., Columns]] = {
    f.__name__: f for f in (keep, drop, scale, clip, one_hot, agent_id, share)
}


def _is_one_transform(entry: str | dict[str, Any]) -> str | dict[str, Any]:
    if isinstance(entry, dict) and len(entry) != 1:
        raise ValueError("should hold one transform; start each with a dash")
    if ":" not in (name := name_of(entry)) and name not in BUILT_IN:
        raise ValueError(f"{name!r} is no transform, nor a module:function{suggest(name, [*BUILT_IN])}")
    return entry


Entry = Annotated[str | dict[str, JsonValue], AfterValidator(_is_one_transform)]
"""A name or an import path, alone or with its settings."""


class Transforms(Settings):
    observation: list[Entry] = Field(default=[])
    """Applied in this order to the features, wherever the policy plays."""
    reward: list[Entry] = Field(default=[])
    """Applied in this order to the reward's parts, which are then added up. They never change a score."""


def name_of(entry: Entry) -> str:
    return entry if isinstance(entry, str) else next(iter(entry))


def imported(path: str) -> Any:
    if "<" in path:
        raise InputError(f"{path} has no name to be stored under; define it at the top level of a module or a cell")
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot import {path!r}: {error}") from error


def chain(entries: Iterable[Entry]) -> Transform:
    """Imports the user's own functions. The result pickles with them."""
    steps = []
    for entry in entries:
        name = name_of(entry)
        settings = {} if isinstance(entry, str) or entry[name] is None else entry[name]
        steps.append((name, BUILT_IN.get(name) or imported(name), settings))
    return partial(_apply, steps)


def reward_of(entries: list[Entry], spec: Spec) -> Reward:
    """Tried at once on blank rows, so that a wrong name is found before anything starts."""
    reward = partial(_reward, chain(entries) if entries else None, spec.reward_parts)
    with np.errstate(all="ignore"):
        reward(Rows.blank(1, spec))
    return reward


def _reward(transform: Transform | None, names: tuple[str, ...], rows: Rows) -> np.ndarray:
    if transform is None:
        return rows.reward
    parts = dict(zip(names, rows.reward_parts.T.copy(), strict=True)) if names else {"reward": rows.reward.copy()}
    return sum(transform(parts, rows).values(), np.zeros(len(rows.reward))).astype(np.float32)


def _apply(steps: list[tuple[str, Callable[..., Columns], Any]], columns: Columns, rows: Rows) -> Columns:
    for name, function, settings in steps:
        arguments, keywords = ((), settings) if isinstance(settings, dict) else ((settings,), {})
        try:
            columns = function(columns, rows, *arguments, **keywords)
        except KeyError as error:
            raise InputError(f"{name}: {_unknown(str(error.args[0]), columns)}") from error
        except (TypeError, ValueError) as error:
            raise InputError(f"{name}: {error}") from error
        shapes = (rows.agent.shape, rows.mask.shape)
        if not isinstance(columns, dict) or any(np.shape(column) not in shapes for column in columns.values()):
            raise InputError(f"{name}: should return a dict of arrays, each with one value for each row")
    return columns


def _known(names: Iterable[str], columns: Columns) -> list[str]:
    listed = [str(name) for name in ([names] if isinstance(names, str) else names)]
    for name in listed:
        if name not in columns:
            raise ValueError(_unknown(name, columns))
    return listed


def _unknown(name: str, columns: Mapping[str, Any]) -> str:
    return f"there is no {name!r}{suggest(name, [*columns])}"
