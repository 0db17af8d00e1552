"""JSON over HTTP to one host, with a secret that goes nowhere else."""

import contextlib
from typing import Any
from urllib.parse import SplitResult, urlsplit

import requests
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from wayside.serving.tokens import is_loopback
from wayside_envs.errors import InputError

TIMEOUTS = 10, 300
"""Seconds to connect, and to wait for an answer."""
SHORTEST_SECRET = 8


class LinkError(InputError):
    """The other side cannot be reached, or does not serve us. `status` and `cause` are its answer, if it gave one."""

    def __init__(self, place: str, cause: str, status: int | None = None) -> None:
        super().__init__(f"{place}: {f'HTTP {status}: ' if status else ''}{cause}")
        self.status, self.cause = status, cause


def read_url(url: str, given_as: str) -> SplitResult:
    """The message does not quote the URL, which may hold a secret."""
    with contextlib.suppress(ValueError):
        parts = urlsplit(url.strip())
        is_plain = not {"@", "\\"} & set(parts.netloc)  # Else readers of URLs disagree on where the host ends.
        if is_plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts
    raise InputError(f"{given_as}: should be a URL such as http://127.0.0.1:8000, with no user or password in it")


class Link:
    def __init__(self, url: SplitResult, secret: str | None, secret_hint: str, retries: Retry | int = 0) -> None:
        self._url, self._secret, self._secret_hint = url, secret, secret_hint
        self.place = f"{url.scheme}://{url.netloc}"
        self._session = requests.Session()
        self._session.mount(f"{url.scheme}://", HTTPAdapter(max_retries=retries))
        self._session.trust_env = not is_loopback(url.hostname)  # A proxy has no business with this machine.
        self._session.auth = self._sign  # Also keeps the passwords in ~/.netrc out.

    def ask(self, path: str, body: Any = None) -> Any:
        """A GET, or with a body a POST."""
        url, method = self._url._replace(path=self._url.path.rstrip("/") + path).geturl(), "POST" if body else "GET"
        try:
            response = self._session.request(method, url, json=body, timeout=TIMEOUTS, allow_redirects=False)
        except requests.RequestException as error:
            raise LinkError(self.place, f"no answer ({type(error).__name__})") from None
        if response.status_code in (401, 403):  # Such answers tend to quote a part of the key.
            raise LinkError(self.place, f"access is denied; {self._secret_hint}", response.status_code)
        if response.is_redirect:
            raise LinkError(self.place, "redirects are not followed; give the final URL", response.status_code)
        try:
            data = response.json()
        except (ValueError, RecursionError):
            raise LinkError(self.place, f"{path} did not answer in JSON", response.status_code) from None
        if not response.ok:
            cause = data.get("detail") or data.get("error") or data if isinstance(data, dict) else data
            raise LinkError(self.place, self.hide(str(cause))[:300], response.status_code)
        return data

    def address(self, path: str) -> str:
        """To show to the user, so without the URL's query."""
        return self.place + self._url.path.rstrip("/") + path

    def hide(self, text: str) -> str:
        """A stand-in such as `x`, for a server that needs no key, is left alone: it would match ordinary words."""
        is_real = self._secret and len(self._secret) >= SHORTEST_SECRET
        return text.replace(str(self._secret), "[hidden]") if is_real else text

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self._secret:
            request.headers["Authorization"] = f"Bearer {self._secret}"
        return request
