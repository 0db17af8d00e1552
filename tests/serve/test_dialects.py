"""A policy's moves, put into JSON and played from it, give the score that `evaluate` gives."""

import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toy_domains import SIGNS
from wayside.evaluate import evaluate
from wayside.player import load_player
from wayside.serving.grader import replay
from wayside_envs.dialect import Dialect, Game, as_data, find_object
from wayside_envs.errors import InputError
from wayside_envs.registry import open_sources

PLAYS = [
    ("rail/small", "rail/greedy"),
    ("logiflow/hard", "logiflow/resilient"),
    ("logiflow/easy", "logiflow/random"),
    ("signals/medium", "signals/random"),
    ("signals/hard", "signals/max-pressure"),
    ("signals/arterial-10", "signals/max-flow"),
    ("cargo/task_3_multimodal", "cargo/random"),
    ("cargo/supply-easy", "cargo/congestion-aware"),
]


def check_round_trip(domain, options, advisor, source):
    game, said = Game(domain, options, source.draw(3), advisor, 3), []
    while not game.done:
        assert game.dialect.messages(json.loads(json.dumps(game.observe())))[1]["content"]
        said.append(as_data(action := game.advice()))
        assert game.dialect.parse(f"My move is {json.dumps(said[-1])}.") == action
        game.step(action)
    grade = replay(Game(domain, options, source.draw(3)), json.loads(json.dumps(said)))
    [row] = evaluate(domain, options, advisor, [source], [3], appraise=False)
    assert (grade["score"], grade["complete"], grade["refused"]) == (row["score"], True, 0)
    assert game.grade()["score"] == row["score"]
    return game


@pytest.mark.parametrize(("scenario", "policy"), PLAYS)
def test_words_carry_a_policys_whole_play(scenario, policy):
    domain, options, advisor = load_player(policy)
    check_round_trip(domain, options, advisor, open_sources(domain, scenario)[0])


def test_the_default_dialect_serves_a_domain_that_has_none():
    game = check_round_trip(SIGNS, SIGNS.options(), SIGNS.baselines["random"], SIGNS.bench_source(6))
    assert game.total_reward == pytest.approx(game.metrics["score"] * 15)  # Six agents choose 15 times in all.


def test_the_default_dialect_wants_one_allowed_action_for_each_agent():
    game = Game(SIGNS, SIGNS.options(), SIGNS.bench_source(6).draw(0))
    before = game.observe()
    first, second = ({"agent": each["agent"], "action": each["allowed"][-1]} for each in before["agents"])
    for actions, cause in [
        ([first], "agent 3 has a choice to make"),
        ([first, first, second], "named twice"),
        ([first, second | {"agent": 1}], "agent 1 has no choice"),
        ([first, second | {"action": "z"}], "may not 'z'"),
    ]:
        with pytest.raises(InputError, match=cause):
            game.step(Dialect.read({"actions": actions}))
    assert (game.observe(), game.steps, game.dialect.chosen.tolist()) == (
        before,
        0,
        game.dialect.rows.mask.argmax(1).tolist(),
    )


def test_signal_lanes_are_reported_as_their_sensors_see_them():
    domain, options, _ = load_player("signals/random")
    game = Game(domain, options, open_sources(domain, "signals/hard")[0].draw(1))
    control, lengths = game.simulator.control(0), game.simulator.scenarios[0].network.lanes["length"]
    while not game.done:
        lanes = [lane for crossing in game.observe()["intersections"] for lane in crossing["lanes"]]
        for lane, approach in zip(lanes, control.approaches, strict=True):
            seen, stretch = control.seen[approach["first"] : approach["end"]], min(lengths[approach["lane"]], 300)
            waits, kinds = seen["waited"][seen["speed"] < 0.1].tolist() or [0], seen["kind"].tolist() or [1]
            taken = sum((1.7, 7.5, 12.5)[kind] for kind in seen["kind"][seen["distance"] < stretch])
            expected = [
                min(taken / stretch, 1),
                sum(waits) / len(waits),
                *(kinds.count(k) / len(kinds) for k in range(3)),
            ]
            assert [lane["density"], lane["avg_wait_time"], *lane["vehicle_mix"].values()] == pytest.approx(expected)
            assert (lane["queue_length"], lane["emergency"]) == (approach["queue"], seen["emergency"].any())
        for _ in range(10):
            game.step(None)


def test_a_reply_may_think_first():
    assert find_object('<think>{"a": 1}? No.</think> Here: {"a": {"b": "}"}} or {"a": 3}') == {"a": {"b": "}"}}
    assert find_object('{"a": 1}? No.</think>{"a": 2}') == {"a": 2}
    for reply in ('<think>{"a": 1}', '<think>No.</think><think>{"a": 1}', '{"a": 1} <thinking>or', '{"a": 1}</think>'):
        with pytest.raises(InputError):
            find_object(reply)
    for reply in ("", '{"a": {"b": 1}', '{"a":' * 5000, '{"a": ' + "9" * 5000 + "}"):
        with pytest.raises(InputError):
            find_object(reply)


@pytest.mark.parametrize(
    ("start", "end"),
    [
        ("<THINK>", "</Think>"),
        ("<reasoning>", "</reasoning>"),
        ("<seed:think>", "</seed:think>"),
        ("[THINK]", "[/THINK]"),
        ("◁think▷", "◁/think▷"),
        ("<|begin_of_thought|>", "<|end_of_thought|>"),
        ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ],
)
def test_a_draft_is_passed_over_whatever_marks_the_thinking(start, end):
    assert find_object(start + '{"a": 1}? No.' + end + '{"a": 2}') == {"a": 2}
    assert find_object('{"a": 2}' + start + 'Not {"a": 1}.' + end) == {"a": 2}
    with pytest.raises(InputError, match="no JSON object"):
        find_object(start + '{"a": 1}' + end)
    with pytest.raises(InputError, match="ends before its thinking"):
        find_object(start + '{"a": 1}? No')


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([*'{}[]:,"1 ', '"actions"', '"agent"', '"action"', "NaN", "</think>", '{"actions":'])))
def test_any_reply_gives_an_action_or_an_input_error(parts):
    with contextlib.suppress(InputError):
        assert isinstance(Dialect.parse("".join(parts)).actions, list)
