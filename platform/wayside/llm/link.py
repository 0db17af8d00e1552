"""One host, with a secret that goes nowhere else."""

import contextlib
from typing import Any
from urllib.parse import SplitResult, urlsplit

from wayside.serving.tokens import is_loopback
from wayside_envs.errors import InputError, RunError

CONNECT_SECONDS, ANSWER_SECONDS = 10, 300
SHORTEST_SECRET = 8


class LinkError(InputError):
    """The other side does not serve us as we are set up. That is no fault of an action."""


def read_url(url: str, given_as: str) -> SplitResult:
    """The message does not quote the URL, which may hold a secret."""
    with contextlib.suppress(ValueError):
        parts = urlsplit(url.strip())
        is_plain = not {"@", "\\"} & set(parts.netloc)  # Else readers of URLs disagree on where the host ends.
        if is_plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts
    raise InputError(f"{given_as}: should be a URL such as http://127.0.0.1:8000, with no user or password in it")


class Link:
    """What the clients of a model's endpoint and of a Wayside server share: the secret, and reading an answer."""

    def __init__(self, url: SplitResult, secret: str | None, secret_hint: str) -> None:
        self._url, self._secret, self._secret_hint = url, secret, secret_hint
        self.place = f"{url.scheme}://{url.netloc}"
        self.root = self.place + url.path.rstrip("/")
        """Without the URL's query, so it may be shown."""
        self._may_use_proxy = not is_loopback(url.hostname)

    def hide(self, text: str) -> str:
        """A stand-in such as `x`, for a server that needs no key, is left alone: it would match ordinary words."""
        is_real = self._secret and len(self._secret) >= SHORTEST_SECRET
        return text.replace(str(self._secret), "[hidden]") if is_real else text

    def _sign(self, request: Any) -> Any:
        if self._secret:
            request.headers["Authorization"] = f"Bearer {self._secret}"
        return request

    def _read(self, response: Any) -> Any:
        """The JSON of a response of requests or httpx."""
        status = response.status_code
        place, failure = (
            f"{self.place}: HTTP {status}",
            RunError if status in (408, 429) or status >= 500 else LinkError,
        )
        if status in (401, 403):  # Such answers tend to quote a part of the key.
            raise LinkError(f"{place}: access is denied; {self._secret_hint}")
        if 300 <= status < 400:
            raise LinkError(f"{place}: redirects are not followed; give the final URL")
        try:
            data = response.json()
        except (ValueError, RecursionError):
            raise failure(f"{place}: the answer is not JSON") from None
        if status >= 400:
            cause = data.get("detail") or data.get("error") or data if isinstance(data, dict) else data
            raise failure(f"{place}: {self.hide(str(cause)):.300}")
        return data
