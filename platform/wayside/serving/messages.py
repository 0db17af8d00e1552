"""What clients send, and how they are told no."""

import sys
from typing import Annotated, Any

import pydantic_core
from pydantic import Field

from wayside.cli.terminal import printable
from wayside_envs.dialect import EpisodeLost, Message
from wayside_envs.errors import InputError

MAX_MESSAGE, MAX_TRAJECTORY = 1 << 20, 16 << 20
"""In bytes."""
MAX_ACTIONS = 100_000

Name = Annotated[str, Field(max_length=255)]
Seed = Annotated[int, Field(ge=0, le=2**31)]


class Refusal(InputError):
    """An error with an HTTP status of its own. Any other InputError is a 422."""

    def __init__(self, status: int, cause: str) -> None:
        super().__init__(cause)
        self.status = status


class Reset(Message):
    task: Name | None = None
    """One of the tasks in /metadata. Default: the first."""
    task_id: Name | None = None
    """The same as `task`."""
    task_type: Name | None = None
    """The same as `task`."""
    seed: Seed | None = None
    """Gives the episode that `wayside evaluate` plays for it. Default: one is drawn, and returned."""
    episode_id: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.:-]{1,255}$")] | None = None
    """A handle of your own choice, in place of a random one."""

    @property
    def task_name(self) -> str | None:
        return _only_one("task, task_id and task_type", self.task, self.task_id, self.task_type)


class Addressed(Message):
    episode_id: Name | None = None
    """The handle that /reset gave."""
    task_id: Name | None = None
    """The same as `episode_id`."""

    @property
    def handle(self) -> str | None:
        return _only_one("episode_id and task_id", self.episode_id, self.task_id)


class Step(Addressed):
    action: Any
    timeout_s: float | None = None
    """Part of the OpenEnv protocol. It has no effect here."""
    request_id: Name | None = None
    """Likewise."""


class Grade(Addressed):
    trajectory: Annotated[list[Any], Field(max_length=MAX_ACTIONS)] | None = None
    """The actions to replay from the start. Without it, the episode itself is graded, and has to be over."""
    task: Name | None = None
    """Replay on this task and `seed`, in place of those of an episode."""
    seed: Seed | None = None


def report_loss(loss: EpisodeLost) -> Refusal:
    """The cause may name the server's files, so it is printed, and not sent."""
    print(printable(f"wayside: an episode was lost: {loss}"), file=sys.stderr, flush=True)
    return Refusal(500, "the simulator failed, and the episode is lost; the server's output says why")


def encode(data: Any) -> bytes:
    return pydantic_core.to_json(data, inf_nan_mode="null")


def _only_one(keys: str, *values: str | None) -> str | None:
    given = {value for value in values if value is not None}
    if len(given) > 1:
        raise InputError(f"{keys} mean the same, but were given different values")
    return next(iter(given), None)
