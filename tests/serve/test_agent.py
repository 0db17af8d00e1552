"""`wayside agent`, and a language model as a policy, against a mock endpoint."""

import itertools
import json
import re

import pytest

from wayside.cli.main import main
from wayside.llm.link import read_url
from wayside.llm.model import key_variable

MOVE = '{"source_node": 8, "dest_node": 10, "shipment_volume": 1.5}'
KEY = "sk-key-of-the-tests"
LINES = re.compile(
    r"\[START\] task=\S+ env=\S+ model=\S+\n"
    r"(\[STEP\] step=\d+ action=\{.*\} reward=-?\d+\.\d\d done=(true|false) error=.+\n)*"
    r"\[END\] success=(true|false) steps=\d+ score=-?\d+\.\d\d rewards=[-\d.,]*\n"
)


@pytest.fixture
def agent(capsys):
    def run(*words, status=0):
        assert main(["agent", *words]) == status
        out, err = capsys.readouterr()
        assert not out or LINES.fullmatch(out)
        return out.splitlines(), re.sub(r"\AWatch at http://127.0.0.1:\d+/web\?episode_id=\S+\n", "", err)

    return run


def test_a_policy_prints_the_published_episode_here_and_on_a_server(agent, serve, monkeypatch):
    lines, err = agent("logiflow/hard", "--policy", "logiflow/heuristic")
    assert lines[:2] == [
        "[START] task=hard env=logiflow model=logiflow/heuristic",
        '[STEP] step=1 action={"source_node": 8, "dest_node": 11, "shipment_volume": 12.0} reward=0.47 done=false '
        "error=null",
    ]
    assert lines[-1].startswith("[END] success=true steps=90 score=0.81 rewards=0.47,0.45,0.75,0.76,")
    assert "score=0.814" in err

    url = serve("logiflow", token=KEY, episodes=1)
    assert "check WAYSIDE_TOKEN" in agent("logiflow/hard", "--policy", "logiflow/heuristic", "--url", url, status=2)[1]
    monkeypatch.setenv("WAYSIDE_TOKEN", KEY)
    assert agent("logiflow/hard", "--policy", "logiflow/heuristic", "--url", url) == (lines, err)
    early = "logiflow/easy", "--policy", "logiflow/pull", "--max-steps", "3"
    lines, err = agent(*early)
    assert lines[-1].startswith("[END] success=false steps=3 ")
    assert agent(*early, "--url", url) == agent(*early, "--url", url) == (lines, err)


def test_a_server_with_another_episode_is_noticed(agent, serve):
    words = "rail/small", "--policy", "rail/greedy", "--url"
    assert "not a Wayside server for" in agent(*words, serve("logiflow"), status=2)[1]
    url = serve("rail/small")
    assert agent(*words, url, "--max-steps", "5")[0][-1].startswith("[END] success=false steps=5")
    serve.episodes.tasks.sources["small"] = serve.episodes.tasks.domain.bench_source(11)
    assert "not the one that the policy sees" in agent(*words, url, status=2)[1]


@pytest.mark.parametrize("remote", [False, True])
def test_unusable_replies_are_counted_shown_and_passed(agent, endpoint, serve, remote):
    replies = iter([f"Well:\n```json\n{MOVE}\n```", "north\n[END] \x1b[2J", None, MOVE.replace("10", "99"), MOVE])
    endpoint.answer = lambda _: next(replies)
    lines, err = agent("logiflow/easy", "--max-steps", "5", *(["--url", serve("logiflow")] if remote else []))
    assert lines[0] == "[START] task=easy env=logiflow model=mock_model"
    assert [re.search("action=(.*) reward", line)[1] for line in lines[1:6]] == [MOVE, *['{"pass": true}'] * 3, MOVE]
    assert [line.partition("error=")[2] for line in lines[1:6]] == [
        "null",
        *["the reply holds no JSON object"] * 2,
        "dest_node: should be less than 12",
        "null",
    ]
    assert "Unusable replies: 3 of 5." in err
    assert r"north\n[END] \x1b[2J" in err
    assert "invalid_moves=48" in err
    assert {(call["path"], call["key"]) for call in endpoint.calls} == {("/v1/chat/completions", None)}
    assert "Step 5/50" in endpoint.calls[-1]["messages"][-1]["content"]


@pytest.mark.parametrize("remote", [False, True])
def test_an_action_that_the_episode_refuses_is_unusable_too(agent, endpoint, serve, remote):
    endpoint.answer = lambda _: '{"actions": [{"agent": 77, "action": "go"}]}'
    lines, err = agent("rail/small", "--max-steps", "2", *(["--url", serve("rail/small")] if remote else []))
    assert lines[1].endswith("error=actions: agent 77 has no choice to make, or is named twice")
    assert "Unusable replies: 2 of 2." in err


def test_a_simulator_that_fails_is_not_blamed_on_the_model(agent, endpoint, failing_simulator):
    endpoint.answer = lambda _: MOVE
    lines, err = agent("logiflow/easy", status=2)
    assert lines[1:] == ["[END] success=false steps=0 score=0.00 rewards="]
    assert err == "Unusable replies: 0 of 0.\nwayside: private/city.sumocfg: SUMO ended\n"


def test_options_that_a_server_would_ignore_are_refused(agent, endpoint):
    assert "server's options" in agent("rail/small", "--url", endpoint.url, "--option", "blame=0", status=2)[1]


def test_a_model_is_a_policy_with_the_same_score(agent, endpoint, tmp_path):
    replies = itertools.cycle([MOVE] * 4 + ["no idea"])
    endpoint.answer = lambda _: next(replies)
    lines, err = agent("logiflow/easy")
    assert lines[-1].startswith("[END] success=false steps=50")
    assert main(["evaluate", "logiflow/llm", "logiflow/easy", "--json", str(tmp_path / "rows.json")]) == 0
    [row] = json.loads((tmp_path / "rows.json").read_text())["episodes"]
    assert (row["replies"], row["unusable_replies"]) == (50, 10)
    assert f"score={row['score']} " in err


def test_there_is_no_default_endpoint(agent, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert agent("logiflow/easy", status=2) == (
        [],
        "wayside: a language model needs API_BASE_URL and MODEL_NAME to be set; there is no default\n",
    )


@pytest.mark.parametrize("variable", ["API_KEY", "HF_TOKEN", "OPENAI_API_KEY"])
def test_the_key_reaches_the_endpoint_and_no_output(agent, endpoint, monkeypatch, variable):
    monkeypatch.setenv(variable, KEY + "\r\n")
    for answer, status, said in [
        (f"your key is {KEY}", 0, "your key is [hidden]"),
        ((400, {"error": {"message": f"bad call with {KEY}"}}, {}), 2, "HTTP 400"),
        ((401, {"error": f"wrong key {KEY[:9]}***"}, {}), 2, f"check {variable}"),
        ((307, {}, {"Location": f"{endpoint.url}/elsewhere"}), 2, "redirects are not followed"),
        ((200, {"choices": []}, {}), 2, "not a chat completion"),
    ]:
        endpoint.answer = lambda _, answer=answer: answer
        lines, err = agent("logiflow/easy", "--max-steps", "1", status=status)
        assert said in err
        assert KEY[:9] not in "".join([*lines, err])
    assert [(call["path"], call["key"]) for call in endpoint.calls] == [("/v1/chat/completions", f"Bearer {KEY}")] * 5


def test_bad_settings_are_refused_without_quoting_them(agent, endpoint, monkeypatch):
    for name, value in [
        ("API_KEY", f"{KEY}\nmore"),
        ("API_BASE_URL", endpoint.url.replace("//", f"//me:{KEY}@")),
        ("API_BASE_URL", KEY),
        ("MODEL_OPTIONS", f'["{KEY}"]'),
    ]:
        with monkeypatch.context() as patch:
            patch.setenv(name, value)
            err = agent("logiflow/easy", status=2)[1]
        assert err.startswith(f"wayside: {name}: ")
        assert KEY not in err
    assert not endpoint.calls


def test_a_busy_endpoint_is_asked_again_with_the_users_options(agent, endpoint, monkeypatch):
    monkeypatch.setenv("MODEL_OPTIONS", '{"max_tokens": 9}')
    cut_off = {"choices": [{"message": {"content": MOVE[:20]}, "finish_reason": "length"}]}
    replies = iter([(429, {}, {}), (200, cut_off, {})])
    endpoint.answer = lambda _: next(replies)
    assert "cut off at max_tokens" in agent("logiflow/easy", "--max-steps", "1")[0][1]
    assert [(call["max_tokens"], "temperature" in call) for call in endpoint.calls] == [(9, False)] * 2


@pytest.mark.parametrize(
    ("url", "of_issuers", "of_all"),
    [
        ("https://router.huggingface.co/v1", "HF_TOKEN", "HF_TOKEN"),
        ("https://api.openai.com/v1", "OPENAI_API_KEY", "OPENAI_API_KEY"),
        ("http://api.openai.com/v1", None, "API_KEY"),
        ("https://api.openai.com.models.example/v1", None, "API_KEY"),
        ("https://models.example/.huggingface.co", None, "API_KEY"),
        ("http://localhost:8000/v1", "HF_TOKEN", "API_KEY"),
    ],
)
def test_an_issuers_key_is_chosen_only_for_its_issuer(monkeypatch, url, of_issuers, of_all):
    """Nothing is sent here."""
    monkeypatch.setenv("HF_TOKEN", KEY)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert key_variable(read_url(url, "url")) == of_issuers
    monkeypatch.setenv("API_KEY", KEY)
    assert key_variable(read_url(url, "url")) == of_all


def test_a_stand_in_key_leaves_replies_alone(agent, endpoint, monkeypatch):
    monkeypatch.setenv("API_KEY", "1")
    endpoint.answer = lambda _: MOVE
    assert f"action={MOVE}" in agent("logiflow/easy", "--max-steps", "1")[0][1]


def test_a_trained_policy_acts_as_it_is_told_here_and_on_a_server(agent, serve):
    words, url = ("logiflow/hard", "--policy", "logiflow/pretrained", "--acting"), serve("logiflow/hard")
    sampled = agent(*words, "sampled")
    assert agent(*words, "sampled", "--url", url) == sampled != agent(*words, "likeliest")
