"""Finding what makes an environment by its name, also in a process that has not run the user's notebook or script."""

import importlib
import pkgutil
from contextlib import suppress
from types import ModuleType
from typing import Any

import gymnasium

_NOT_FOUND = AttributeError, gymnasium.error.Error

received: dict[str, Any] = {}
"""The makers that came from another process, by name."""


def find_maker(name: str) -> Any:
    """A callable for an import path, and Gymnasium's `EnvSpec` for an id."""
    try:
        return _registered(name) if _is_id(name) else _imported(name)
    except _NOT_FOUND:
        if name not in received:
            raise
        return received[name]


def makers_to_send(name: str) -> dict[str, Any]:
    """The maker by its name, if no module that another process could import has it. Imports nothing."""
    if name.startswith(("__main__:", "__main__.")) or (_is_id(name) and ":" not in name):
        with suppress(*_NOT_FOUND, ImportError):
            return {name: find_maker(name)}
    return {}


def _is_id(name: str) -> bool:
    """No import path has a hyphen, and a Gymnasium id has one before its version."""
    return "-" in name


def _imported(path: str) -> Any:
    maker = pkgutil.resolve_name(path)
    return getattr(maker, "parallel_env", None) or maker.env if isinstance(maker, ModuleType) else maker


def _registered(name: str) -> Any:
    module, _, env_id = name.rpartition(":")
    if module:
        importlib.import_module(module)
    return gymnasium.spec(env_id)
