"""What users write for the domain, and the scenarios that come of it."""

from dataclasses import dataclass, replace
from typing import Any

from pydantic import Field, JsonValue

from wayside_envs.contract import Settings
from wayside_envs.pettingzoo_domain import finding


class Options(Settings):
    env: str = ""
    """A Gymnasium id, or the import path of what makes the environment, or of a module with `parallel_env` or `env`."""
    kwargs: dict[str, JsonValue] = Field(default={})
    """Its arguments. They describe the largest case, since a policy's sizes come from them."""
    summed_info: tuple[str, ...] = ()
    """The numbers in `info` that are added up over an episode. Of the others, the last value is reported."""

    def __getstate__(self) -> dict[Any, Any]:
        """An environment from a notebook's cell travels to runners and workers with the options that name it."""
        return super().__getstate__() | {"makers": finding.makers_to_send(self.env)}

    def __setstate__(self, state: dict[Any, Any]) -> None:
        finding.received.update(state["makers"])
        super().__setstate__(state)


class Stage(Settings):
    max_steps: int = Field(default=10_000, ge=1)
    """An episode is cut off after this many steps or, if it is turn-based, turns of one agent."""
    kwargs: dict[str, JsonValue] = Field(default={})
    """Arguments that replace single ones of `options.kwargs`."""


@dataclass(frozen=True)
class Game:
    """Both a source and its scenarios, which differ only in the seed for `reset`."""

    name: str
    agent_count: int
    max_steps: int
    kwargs: str = "{}"
    """Those of the stage, as JSON."""
    seed: int = 0

    @property
    def max_agents(self) -> int:
        return self.agent_count

    def draw(self, seed: int) -> "Game":
        return replace(self, seed=int(seed))
