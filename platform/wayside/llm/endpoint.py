"""An OpenAI-compatible chat endpoint, through the `openai` client and its retries."""

import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple
from urllib.parse import SplitResult, parse_qsl

import openai

from wayside.llm.link import ANSWER_SECONDS, CONNECT_SECONDS, Link, LinkError
from wayside_envs.errors import RunError

RETRIES = 40
"""The client waits as `Retry-After` says, or else up to 8 seconds each time: over 3.5 minutes in all."""
QUICK_RETRIES = 4
"""All that an address gets that has never answered, since it is likely wrong. After these, a wait is announced."""
PATIENCE_SECONDS = 900
LONGEST_WAIT_SECONDS = 120
"""Asked to wait longer, the client would not try again at all."""
HEADERS = {"accept", "accept-encoding", "connection", "content-length", "content-type", "host", "user-agent"}
"""The client would add others from the environment, such as OpenAI's organisation and custom headers with keys."""
RAW_RESPONSE = "x-stainless-raw-response"
"""The client's note to itself that we read the answer."""
CUT_OFF = dict.fromkeys(["length", "model_length", "max_tokens"], "at max_tokens") | {
    "content_filter": "by a content filter",
    "abort": "by the endpoint",
    "error": "by the endpoint",
}
"""By `finish_reason`."""


class Reply(NamedTuple):
    text: str
    cut_off: str | None
    """How, unless the model ended it."""


class _GivingUp(openai.OpenAIError):
    """Ends the client's retries."""


class Endpoint(Link):
    def __init__(self, url: SplitResult, key: str | None, key_hint: str, note: Callable[[str], object]) -> None:
        super().__init__(url, key, key_hint)
        self._note, self._attempts, self._started, self._status = note, 0, 0.0, None
        self._has_answered = False
        hooks: dict[str, list[Any]] = {"request": [self._before_attempt], "response": [self._after_attempt]}
        self._client = openai.OpenAI(
            base_url=self.root,
            default_query=dict(parse_qsl(url.query)),
            api_key="unused",  # Else it would take OPENAI_API_KEY to any host. `_sign` adds the key.
            max_retries=RETRIES,
            timeout=openai.Timeout(ANSWER_SECONDS, connect=CONNECT_SECONDS),
            http_client=openai.DefaultHttpxClient(
                follow_redirects=False, trust_env=self._may_use_proxy, event_hooks=hooks
            ),
        )

    def complete(self, request: dict[str, Any]) -> Reply:
        match self._read(self._post(request)):
            case {"choices": [{"message": dict(message)} as choice, *_]} as completion:
                cut_off = CUT_OFF.get(str(choice.get("finish_reason")).lower())
                if _is_at_limit(request, completion):  # Some servers say "stop" all the same.
                    cut_off = CUT_OFF["length"]
                return Reply(self.hide(_text(message.get("content"))), cut_off)
        raise LinkError(f"{self.place}: the answer is not a chat completion; check API_BASE_URL")

    def _post(self, request: dict[str, Any]) -> Any:
        self._attempts, self._started = 0, time.monotonic()
        try:
            return self._client.chat.completions.with_raw_response.create(
                model=request["model"], messages=request["messages"], extra_body=request
            ).http_response
        except openai.APIStatusError as error:
            return error.response
        except (openai.APIConnectionError, _GivingUp):
            raise RunError(f"{self.place}: {self._trouble()}; gave up after {self._attempts} tries") from None

    def _before_attempt(self, request: Any) -> None:
        is_unheard_of = self._attempts > QUICK_RETRIES and not self._has_answered
        if is_unheard_of or time.monotonic() - self._started > PATIENCE_SECONDS:
            raise _GivingUp
        if self._attempts == QUICK_RETRIES + 1:
            self._note(f"wayside: {self.place}: {self._trouble()}; trying again for some minutes")
        self._attempts, self._status = self._attempts + 1, None
        for name in set(request.headers) - HEADERS - {RAW_RESPONSE}:
            del request.headers[name]
        self._sign(request)

    def _after_attempt(self, response: Any) -> None:
        if response.status_code == 200:
            response.status_code = _status_in_body(response)
        if _seconds_until(response.headers.get("retry-after", "")) > LONGEST_WAIT_SECONDS:
            response.headers.pop("retry-after-ms", None)
            response.headers["retry-after"] = str(LONGEST_WAIT_SECONDS)
        self._has_answered, self._status = True, response.status_code

    def _trouble(self) -> str:
        return f"HTTP {self._status}" if self._status else "no answer"


def _status_in_body(response: Any) -> int:
    """A gateway may send 200 before the model has answered, and can then tell of a fault only in the body."""
    content = response.read().lstrip()
    try:
        data = response.json()
    except (ValueError, RecursionError):
        return 502 if content[:1] in (b"", b"{") else 200  # Broken off, unlike the page at a wrong address.
    match data:
        case {"error": {"code": int(code)}} | {"choices": [{"error": {"code": int(code)}}, *_]} if 400 <= code < 600:
            return code
    return 200


def _seconds_until(retry_after: str) -> float:
    """The header holds seconds or a date."""
    with suppress(ValueError):
        return float(retry_after)
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0


def _text(content: Any) -> str:
    """Of a list of parts, only the text counts, and not those with the model's thinking."""
    match content:
        case str():
            return content
        case list():
            return "".join(map(_text, content))
        case {"type": "text" | "output_text", "text": str(text)}:
            return text
    return ""


def _is_at_limit(request: dict[str, Any], completion: dict[str, Any]) -> bool:
    match completion.get("usage"), request.get("max_completion_tokens") or request.get("max_tokens"):
        case {"completion_tokens": int(used)}, int(limit):
            return used >= limit > 0
    return False
