"""Multi-agent reinforcement learning for transport. Each name is imported when it is first used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from wayside_envs.errors import InputError, RunError

if TYPE_CHECKING:
    from wayside.api import compare, evaluate_policy, load_policy, make, replay, train
    from wayside_envs.checking import check_domain

    __version__: str

__all__ = [
    "InputError",
    "RunError",
    "__version__",
    "check_domain",
    "compare",
    "evaluate_policy",
    "load_policy",
    "make",
    "replay",
    "train",
]

# Type checkers would take any misspelt name for one that this supplies.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            return import_module("importlib.metadata").version("wayside")
        if name not in __all__:
            raise AttributeError(f"module 'wayside' has no attribute {name!r}")
        return getattr(import_module("wayside_envs.checking" if name == "check_domain" else "wayside.api"), name)


def __dir__() -> list[str]:
    return __all__
