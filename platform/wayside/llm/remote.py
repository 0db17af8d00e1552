"""An episode on a server, with the methods of a local `Game`."""

import contextlib
import secrets
from typing import Any

import pydantic_core
import requests

from wayside.llm.link import ANSWER_SECONDS, CONNECT_SECONDS, Link, LinkError, read_url
from wayside.serving.messages import encode
from wayside.serving.tokens import TOKEN, read_secret
from wayside_envs.contract import Domain
from wayside_envs.dialect import Game, Message, as_data
from wayside_envs.errors import InputError, RunError


class Server(Link):
    """A Wayside server. Nothing is sent twice, since a step that got no answer may have been taken."""

    def __init__(self, url: str) -> None:
        super().__init__(read_url(url, "url"), read_secret(TOKEN), f"check {TOKEN}")
        self._session = requests.Session()
        self._session.trust_env = self._may_use_proxy
        self._session.auth = self._sign  # Also keeps the passwords in ~/.netrc out.

    def ask(self, path: str, body: Any = None) -> Any:
        """A GET, or with a body a POST. An action that the episode refuses raises what a local `Game` would."""
        try:
            response = self._session.request(
                "POST" if body else "GET",
                self.root + path,
                params=self._url.query,
                json=body,
                timeout=(CONNECT_SECONDS, ANSWER_SECONDS),
                allow_redirects=False,
            )
        except requests.RequestException as error:
            raise RunError(f"{self.place}: no answer ({type(error).__name__})") from None
        try:
            return self._read(response)
        except LinkError:
            if (path, response.status_code) == ("/step", 422):
                raise InputError(self.hide(response.json()["detail"])) from None
            raise


class RemoteGame:
    """A policy needs a simulator to look at, so it advises on a local `twin`, which has to keep in step."""

    def __init__(self, url: str, domain: Domain, task: str, seed: int, twin: Game | None) -> None:
        self._link, self._twin = Server(url), twin
        about = self._link.ask("/metadata")
        if not isinstance(about, dict) or (about.get("name"), about.get("version")) != (
            domain.name,
            str(domain.version),
        ):
            raise LinkError(
                f"{self._link.place}: is not a Wayside server for version {domain.version} of {domain.name}"
            )
        self._handle = {"episode_id": secrets.token_urlsafe(16)}
        self._reply = self._link.ask("/reset", self._handle | {"task": task, "seed": seed})
        self.live_view = f"{self._link.root}/web?episode_id={self._handle['episode_id']}"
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
            raise LinkError(f"{self._link.place}: the server's episode is not the one that the policy sees: {cause}")
        return self._twin.advice()

    def step(self, action: Message | None) -> float:
        self._reply = self._link.ask("/step", self._handle | {"action": as_data(action)})
        self._trajectory.append(as_data(action))
        if self._twin:
            self._twin.step(action)
        return self._reply["reward"]

    def grade(self) -> dict[str, Any]:
        return self._link.ask("/grader", self._handle | ({} if self.done else {"trajectory": self._trajectory}))

    def close(self) -> None:
        with contextlib.suppress(LinkError, RunError):
            self._link.ask("/close", self._handle)
