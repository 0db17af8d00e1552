"""A language model behind an OpenAI-compatible endpoint, as a player."""

import json
import os
import sys
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import SplitResult

import numpy as np

from wayside.cli.terminal import printable
from wayside.llm.link import LinkError, read_url
from wayside.serving.tokens import is_loopback, read_secret
from wayside_envs.contract import Domain, PolicyFactory, Rows, Settings, Simulator
from wayside_envs.dialect import Dialect, Message, dialect_of
from wayside_envs.errors import InputError

ISSUERS = {"HF_TOKEN": (".huggingface.co", ".huggingface.cloud"), "OPENAI_API_KEY": (".openai.com",)}
"""Keys that are often set for other programs, and the hosts that they belong to."""
DEFAULT_OPTIONS = '{"temperature": 0, "max_tokens": 2048}'
MOST_SHOWN = 5
"""Unusable replies that are quoted for each model. All are counted."""


def key_variable(url: SplitResult) -> str | None:
    """The variable whose key this host may see: its own issuer's, or API_KEY. This machine may see any."""
    issued = [name for name, ends in ISSUERS.items() if url.scheme == "https" and f".{url.hostname}".endswith(ends)]
    allowed = [*issued, "API_KEY", *(ISSUERS if is_loopback(url.hostname) else ())]
    return next((name for name in allowed if read_secret(name)), None)


class Turn(NamedTuple):
    action: Message | None
    reward: Any
    error: str | None = None
    """Why the reply could not be used. The turn was then passed."""


class Model:
    """Set up by API_BASE_URL, MODEL_NAME, MODEL_OPTIONS and a key."""

    def __init__(self, note: Callable[[str], object]) -> None:
        """`note` is told of unusable replies, and of long waits."""
        if missing := [name for name in ("API_BASE_URL", "MODEL_NAME") if not os.environ.get(name, "").strip()]:
            raise InputError(f"a language model needs {' and '.join(missing)} to be set; there is no default")
        url, self.name = read_url(os.environ["API_BASE_URL"], "API_BASE_URL"), os.environ["MODEL_NAME"].strip()
        try:
            self._options = {**json.loads(os.environ.get("MODEL_OPTIONS") or DEFAULT_OPTIONS)}
        except (ValueError, TypeError):
            raise InputError(f"MODEL_OPTIONS: should be a JSON object, such as {DEFAULT_OPTIONS}") from None
        variable = key_variable(url)
        hint = f"check {variable}" if variable else f"set API_KEY ({' and '.join(ISSUERS)} go only to their issuers)"
        from wayside.llm.endpoint import Endpoint  # The openai package is slow to import.

        self._endpoint = Endpoint(url, read_secret(variable) if variable else None, hint, note)
        self._note, self._shown = note, 0

    def take_turn(self, dialect: type[Dialect], observation: Any, play: Callable[[Message | None], Any]) -> Turn:
        """`play` takes the action, or raises InputError."""
        request = {**self._options, "model": self.name, "messages": dialect.messages(observation)}
        reply, cut_off = self._endpoint.complete(request)
        try:
            if cut_off:  # Whatever it holds may be a draft: some models think without an opening tag.
                raise InputError(f"the reply was cut off {cut_off}")
            action = dialect.parse(reply)
            return Turn(action, play(action))
        except LinkError:
            raise
        except InputError as error:
            cause = str(error)
        self._shown += 1
        if self._shown <= MOST_SHOWN:
            self._note(f"wayside: unusable reply, turn passed: {cause}: {reply!r:.300}")
        return Turn(None, play(None), cause)


class ModelPolicy:
    """The model as a policy of the contract, for a referee's one scene."""

    def __init__(self, model: Model, domain: Domain, options: Settings, simulator: Simulator) -> None:
        self._model, self._start = model, lambda: dialect_of(domain)(domain, options, simulator)
        self._dialect: Dialect | None = None
        self.metrics = {"replies": 0, "unusable_replies": 0}

    def __call__(self, rows: Rows) -> np.ndarray:
        self._dialect = dialect = self._dialect or self._start()
        dialect.see(rows)
        while dialect.asks:
            turn = self._model.take_turn(type(dialect), dialect.observe(), dialect.hear)
            self.metrics["replies"] += 1
            self.metrics["unusable_replies"] += turn.error is not None
        return dialect.chosen


def model_baseline(domain: Domain, options: Settings) -> PolicyFactory:
    model = Model(lambda text: print(printable(text), file=sys.stderr))
    return lambda simulator, seed: ModelPolicy(model, domain, options, simulator)
