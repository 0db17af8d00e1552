"""What a model's endpoint may answer, against a mock on loopback."""

import json
import pickle
import socket
import subprocess
import sys
import time

import pytest

from wayside.llm.model import Model
from wayside_envs.errors import InputError, RunError
from wayside_envs.logiflow.dialect import LogiFlowDialect

MOVE = '{"source_node": 8, "dest_node": 10, "shipment_volume": 1.5}'
DRAFT = MOVE.replace("10", "11")
KEY = "sk-key-of-the-tests"


class Asking(LogiFlowDialect):
    @classmethod
    def describe(cls, observation):
        return "Your move."


def take_turn(model=None):
    return (model or Model(print)).take_turn(Asking, None, lambda action: 0.0)


def completion(content, finish_reason="stop", **more):
    return 200, {"choices": [{"message": {"content": content}, "finish_reason": finish_reason}], **more}, {}


def script(*answers):
    """The last answer is repeated."""
    waiting = list(answers)

    def answer(request):
        if (next_one := waiting.pop(0) if len(waiting) > 1 else waiting[0]) is ConnectionError:
            raise ConnectionError
        return next_one

    return answer


@pytest.fixture
def waits(monkeypatch):
    """The clock moves by sleeping, at once."""
    slept, real = [], time.monotonic
    monkeypatch.setattr(time, "sleep", slept.append)
    monkeypatch.setattr(time, "monotonic", lambda: real() + sum(slept))
    return slept


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (completion(f"<think>Perhaps {DRAFT}, but"), "ends before its thinking"),
        (completion(f"<think>Perhaps {DRAFT}, but", "length"), "cut off at max_tokens"),
        (completion(f"Perhaps {DRAFT}, but", "length"), "cut off at max_tokens"),
        (completion(f"Perhaps {DRAFT}, but", usage={"completion_tokens": 2048}), "cut off at max_tokens"),
        (completion(f"Well.</think>{DRAFT} or rather", "MAX_TOKENS"), "cut off at max_tokens"),
        (completion(DRAFT, "content_filter"), "content filter"),
        (completion([{"type": "text", "text": "<think>"}, {"type": "text", "text": DRAFT}]), "before its thinking"),
        (completion([{"type": "reasoning", "text": DRAFT}]), "no JSON object"),
    ],
)
def test_a_draft_is_never_played(endpoint, answer, cause):
    endpoint.answer = script(answer)
    turn = take_turn()
    assert turn.action is None
    assert cause in turn.error


@pytest.mark.parametrize(
    "content",
    [
        f"<think>{DRAFT}?</think>{MOVE}",
        f"{DRAFT}?</think>{MOVE}",
        [{"type": "text", "text": MOVE[:9]}, {"type": "text", "text": MOVE[9:]}],
        [{"type": "thinking", "thinking": [{"type": "text", "text": DRAFT}]}, {"type": "text", "text": MOVE}],
    ],
)
def test_the_answer_after_the_thinking_is_played(endpoint, content):
    endpoint.answer = script(completion(content, usage={"completion_tokens": 2047}))
    assert take_turn().action.model_dump(exclude_unset=True) == json.loads(MOVE)


def test_faults_that_pass_are_waited_out(endpoint, waits):
    faults = [ConnectionError, (500, {}, {}), (529, {}, {}), (429, {}, {"Retry-After": "55"}), ConnectionError]
    endpoint.answer = script(*faults, MOVE)
    assert take_turn().error is None
    assert (len(endpoint.calls), waits[3]) == (6, pytest.approx(55, abs=1))


@pytest.mark.parametrize(
    "body",
    [
        {"error": {"code": 502, "message": "upstream failed"}},
        {"choices": [{"message": {"content": DRAFT}, "finish_reason": "error", "error": {"code": 429}}]},
        b'{"choices": [{"mess',
        b" \n",
    ],
)
def test_a_fault_behind_status_200_is_waited_out(endpoint, waits, body):
    endpoint.answer = script((200, body, {}), MOVE)
    assert take_turn().action.model_dump(exclude_unset=True) == json.loads(MOVE)


@pytest.mark.parametrize(
    ("body", "cause"), [(b"<html>", "not JSON"), ({"error": {"code": 402, "message": "no credit"}}, "402: .*no credit")]
)
def test_a_refusal_behind_status_200_is_not(endpoint, waits, body, cause):
    endpoint.answer = script((200, body, {}), MOVE)
    with pytest.raises(InputError, match=cause):
        take_turn()


@pytest.mark.parametrize("until", ["180", "Fri, 01 Jan 2100 00:00:00 GMT"])
def test_a_long_retry_after_is_waited_out_in_parts(endpoint, waits, until):
    endpoint.answer = script((429, {}, {"Retry-After": until}), MOVE)
    assert take_turn().error is None
    assert waits == [pytest.approx(120, abs=1)]


@pytest.mark.parametrize("fault", [(429, {"error": f"slow down, {KEY}"}, {}), (503, {}, {}), ConnectionError])
def test_a_lasting_fault_ends_the_run_only_after_minutes(endpoint, waits, monkeypatch, fault):
    monkeypatch.setenv("API_KEY", KEY)
    endpoint.answer, model = script(MOVE, fault), Model((notes := []).append)
    take_turn(model)
    with pytest.raises(RunError, match=r"HTTP (429|503)|no answer") as failure:
        take_turn(model)
    assert 200 < sum(waits) < 400
    assert ["trying again" in note for note in notes] == [True]
    assert KEY not in str(failure.value)


def test_patience_has_an_end(endpoint, waits):
    endpoint.answer = script((429, {}, {"Retry-After": "60"}))
    with pytest.raises(RunError, match="HTTP 429"):
        take_turn()
    assert 840 < sum(waits) < 1000


def test_a_wrong_address_or_request_fails_soon(endpoint, waits, monkeypatch):
    endpoint.answer = script((404, {"error": "no such model"}, {}))
    with pytest.raises(InputError, match="HTTP 404: no such model") as failure:
        take_turn()
    assert (waits, str(pickle.loads(pickle.dumps(failure.value)))) == ([], str(failure.value))
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("API_BASE_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}/v1")
        with pytest.raises(RunError, match="no answer; gave up after 5 tries"):
            take_turn()
    assert sum(waits) < 16


def test_the_clients_own_variables_reach_no_request(endpoint, monkeypatch):
    for name in ("OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Api-Key: {KEY}\nAuthorization: Bearer {KEY}")
    for name in ("OPENAI_BASE_URL", "http_proxy"):
        monkeypatch.setenv(name, f"{endpoint.url}/elsewhere")
    monkeypatch.delenv("no_proxy")
    monkeypatch.setenv("API_BASE_URL", f"{endpoint.url}/v1?api-version=3")
    endpoint.answer = script(MOVE)
    assert take_turn().error is None
    [call] = endpoint.calls
    assert (call["path"], call["key"]) == ("/v1/chat/completions?api-version=3", None)
    assert KEY not in call["headers"]


def test_playing_a_policy_does_not_import_the_client():
    code = "import sys, wayside.llm.run; sys.exit('openai' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
