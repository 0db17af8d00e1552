"""An episode on a server, with the methods of a local `Game`."""

import contextlib
import secrets
from typing import Any

import pydantic_core

from wayside.llm.link import Link, LinkError, read_url
from wayside.serving.messages import encode
from wayside.serving.tokens import TOKEN, read_secret
from wayside_envs.contract import Domain
from wayside_envs.dialect import Game, Message, as_data
from wayside_envs.errors import InputError


class RemoteGame:
    """A policy needs a simulator to look at, so it advises on a local `twin`, which has to keep in step."""

    def __init__(self, url: str, domain: Domain, task: str, seed: int, twin: Game | None) -> None:
        self._link, self._twin = Link(read_url(url, "url"), read_secret(TOKEN), f"check {TOKEN}"), twin
        about = self._link.ask("/metadata")
        if not isinstance(about, dict) or (about.get("name"), about.get("version")) != (
            domain.name,
            str(domain.version),
        ):
            raise LinkError(self._link.place, f"is not a Wayside server for version {domain.version} of {domain.name}")
        self._handle = {"episode_id": secrets.token_urlsafe(16)}
        self._reply = self._link.ask("/reset", self._handle | {"task": task, "seed": seed})
        self.live_view = f"{self._link.address('/web')}?episode_id={self._handle['episode_id']}"
        self._trajectory: list[dict[str, Any]] = []

    @property
    def done(self) -> bool:
        return self._reply["done"]

    def observe(self) -> Any:
        return self._reply["observation"]

    def advice(self) -> Message | None:
        assert self._twin
        if pydantic_core.from_json(encode(self._twin.observe())) != self.observe():
            cause = "its scenario or options differ, or the policy acts on the simulator by other means than actions"
            raise LinkError(self._link.place, f"the server's episode is not the one that the policy sees: {cause}")
        return self._twin.advice()

    def step(self, action: Message | None) -> float:
        try:
            self._reply = self._link.ask("/step", self._handle | {"action": as_data(action)})
        except LinkError as error:
            if error.status == 422:
                raise InputError(error.cause) from None
            raise
        self._trajectory.append(as_data(action))
        if self._twin:
            self._twin.step(action)
        return self._reply["reward"]

    def grade(self) -> dict[str, Any]:
        return self._link.ask("/grader", self._handle | ({} if self.done else {"trajectory": self._trajectory}))

    def close(self) -> None:
        with contextlib.suppress(LinkError):
            self._link.ask("/close", self._handle)
