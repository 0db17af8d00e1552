"""Grading a trajectory by playing it."""

from collections.abc import Sequence
from typing import Any

from wayside_envs.dialect import Game
from wayside_envs.errors import InputError

MOST_LISTED = 20


def replay(game: Game, trajectory: Sequence[Any]) -> dict[str, Any]:
    """An action that /step would refuse changes nothing here either. The turns that are left at the end are passed."""
    actions = []
    for index, data in enumerate(trajectory):
        try:
            actions.append(game.dialect.read(data))
        except InputError as error:
            raise InputError(f"trajectory.{index}: {error}") from None
    refused = []
    for index, action in enumerate(actions):
        try:
            game.step(action)
        except InputError as error:
            refused.append(f"trajectory.{index}: {error}")
    played = {"complete": game.done, "steps": game.steps, "refused": len(refused), "errors": refused[:MOST_LISTED]}
    return game.grade() | played
