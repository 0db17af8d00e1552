"""The rules for what one call returns, and for what a policy answers."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from wayside_envs.checking.rules import ContractError, Rule, require
from wayside_envs.contract import CHOOSING, CUT_OFF, Episode, Rows, Spec


def require_each(holds: Any, rows: Rows, rule: Rule, finding: str, values: np.ndarray | None = None) -> None:
    """Names the first row for which it does not hold, with its value."""
    if not holds.all():
        row = int(holds.reshape(len(holds), -1).all(axis=1).argmin())
        place = f"row {row} (scene {rows.scene[row]}, agent {rows.agent[row]})"
        raise ContractError(rule, finding if values is None else f"{finding} {values[row]}", place)


def check_rows(rows: Rows, spec: Spec, scenes: int) -> None:
    _check_shapes(rows, spec)
    for name, column in rows.arrays.items():
        require(column.flags.writeable, Rule.OWNERSHIP, f"{name} is read-only")
        if column.dtype.kind == "f":
            absent = ~rows.entity_mask[..., None] if name == "entities" else False
            require_each(np.isfinite(column) | absent, rows, Rule.FINITE, f"{name} is not finite")
    for name, end in ("scene", scenes), ("group", len(spec.groups)), ("status", CUT_OFF + 1), ("elapsed", np.inf):
        column = getattr(rows, name)
        require_each((column >= 0) & (column < end), rows, Rule.RANGES, f"{name} is", column)
    steps = np.diff(rows.scene, prepend=0)
    require_each(steps >= 0, rows, Rule.ORDER, "it follows a row of a later scene")
    require_each(rows.mask.any(axis=1), rows, Rule.MASKS, "its mask allows nothing")
    # A last row may be from an earlier moment of the call.
    choosing = np.flatnonzero(rows.status == CHOOSING)
    first, same = choosing[np.searchsorted(rows.scene[choosing], rows.scene[choosing])], rows.status != CHOOSING
    same[choosing] = (rows.summary[choosing] == rows.summary[first]).all(axis=1)
    require_each(same, rows, Rule.SUMMARY, "its summary differs from another row's")
    if spec.reward_parts:
        gap = rows.reward_parts.sum(axis=1) - rows.reward
        rounding = 1e-5 + 1e-4 * np.abs(rows.reward_parts).sum(axis=1)
        require_each(np.abs(gap) <= rounding, rows, Rule.REWARD_PARTS, "the parts exceed the reward by", gap)


def _check_shapes(rows: Rows, spec: Spec) -> None:
    require(isinstance(rows, Rows), Rule.SHAPES, f"a {type(rows).__name__} was returned")
    listed = isinstance(rows.episodes, list) and all(isinstance(episode, Episode) for episode in rows.episodes)
    require(listed, Rule.SHAPES, "episodes is not a list of Episode")
    for name, given, blank in zip(Rows._fields, rows, Rows.blank(len(rows.scene), spec), strict=True):
        if name != "episodes" and _kind(given) != _kind(blank):
            raise ContractError(Rule.SHAPES, f"{name} is {_words(given)}, not {_words(blank)}")


def _kind(column: Any) -> Any:
    return (column.dtype, column.shape) if isinstance(column, np.ndarray) else type(column)


def _words(column: Any) -> str:
    if isinstance(column, np.ndarray):
        return f"{column.dtype} of shape {column.shape}"
    return "None" if column is None else f"a {type(column).__name__}"


def check_metrics(metrics: Mapping[str, float], score_range: tuple[float, float]) -> None:
    require(isinstance(metrics, Mapping) and "score" in metrics, Rule.METRICS, "there is no score")
    for name, value in metrics.items():
        finite = isinstance(name, str) and isinstance(value, Real) and math.isfinite(value)
        require(finite, Rule.METRICS, f"the metric {name!r} is {value!r}")
    score = metrics["score"]
    require(score_range[0] <= score <= score_range[1], Rule.SCORE_RANGE, f"{score} is outside {score_range}")


def check_actions(actions: np.ndarray, rows: Rows, spec: Spec) -> None:
    shape, kinds = (rows.mask.shape, "f") if spec.continuous else (rows.agent.shape, "iu")
    fits = isinstance(actions, np.ndarray) and actions.shape == shape and actions.dtype.kind in kinds
    require(fits, Rule.BASELINES, f"it gave {_words(actions)} for {len(rows.agent)} rows")
    if spec.continuous:
        allowed = ((np.abs(actions) <= 1) | ~rows.mask).all(axis=1)
    else:
        allowed = (rows.mask & (actions[:, None] == np.arange(len(spec.actions)))).any(axis=1)
    require_each(allowed | (rows.status != CHOOSING), rows, Rule.BASELINES, "it chose", actions)
