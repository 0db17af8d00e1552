import pickle
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from flawed_domain import SPEC, Flawed, Scenario

from wayside_envs.checking import check_domain, playing
from wayside_envs.checking.rules import ContractError, Rule
from wayside_envs.contract import CHOOSING, ENDED, Settings
from wayside_envs.errors import InputError

CONTINUOUS = {"continuous": True}


class Demanding(Settings):
    size: int


def column(name, change):
    return Flawed(spoil=lambda rows: rows._replace(**{name: change(getattr(rows, name))}))


def last_row(name, value):
    def spoil(rows):
        getattr(rows, name)[-1] = value
        return rows

    return Flawed(spoil=spoil)


def episodes(**changes):
    return column("episodes", lambda given: [episode._replace(**changes) for episode in given])


def taken(selection):
    return Flawed(spoil=lambda rows: rows.take(selection(rows))._replace(episodes=rows.episodes))


def baseline(policy, **more):
    return Flawed(baselines={"mine": lambda simulator, seed: policy}, **more)


def meddler(simulator, seed):
    def act(rows):
        for walk in simulator.walks.values():
            walk["total"] += 1
        return np.zeros(len(rows.agent), int)

    return act


def read_only(array):
    array.flags.writeable = False
    return array


BREACHES = [
    (Rule.DECLARATIONS, "name is 'a/b'", Flawed(name="a/b")),
    (Rule.DECLARATIONS, "version is '1'", Flawed(version="1")),
    (Rule.DECLARATIONS, "'blame' is listed", Flawed(learning_options=("blame",))),
    (Rule.DECLARATIONS, "penalties is a str", Flawed(penalties="late")),
    (Rule.DECLARATIONS, "viewer: raised ModuleNotFoundError", Flawed(viewer="no_such_module:Viewer")),
    (Rule.DECLARATIONS, "has no folder", Flawed(pretrained={"best": Path("nowhere")})),
    (Rule.DECLARATIONS, "without the domain's prefix", Flawed(scenarios={"flawed/three": ""})),
    (Rule.DECLARATIONS, "score_range is", Flawed(score_range=(1, 0))),
    (Rule.DECLARATIONS, "no option weights", Flawed(objectives=("score",))),
    (Rule.SETTINGS, "generator is", Flawed(generator=dict)),
    (Rule.SETTINGS, "the option size has no default", Flawed(options=Demanding)),
    (Rule.SETTINGS, "table is a str, and names the file", Flawed(), None, {"table": __file__}),
    (Rule.SPEC, "summary_size is -1", Flawed(sizes={"summary_size": -1})),
    (Rule.SPEC, "at least one action", Flawed(sizes={"actions": ()})),
    (Rule.SPEC, "exceed observation_size by 1", Flawed(sizes={"action_features": 1})),
    (Rule.SPEC, "image is", Flawed(sizes={"image": (2, 3)})),
    (Rule.SPEC, "entities is 2, with 0", Flawed(sizes={"entity_features": ()})),
    (Rule.SPEC, "another Spec", Flawed("spec varies")),
    (Rule.NAMES, "features has 1 names for 2", Flawed(sizes={"features": ("time",)})),
    (Rule.NAMES, "action_feature_names has 1 names for 0", Flawed(sizes={"action_feature_names": ("cost",)})),
    (Rule.NAMES, "reward_parts has 'a' 2 times", Flawed(sizes={"reward_parts": ("a", "a")})),
    (Rule.NAMES, "groups is not a tuple", Flawed(sizes={"groups": "agent"})),
    (Rule.NAMES, "old policies read ['age']", Flawed(version_1_spec=replace(SPEC, features=("time", "age")))),
    (Rule.SOURCES, "it gave []", Flawed("no sources")),
    (Rule.SOURCES, "nonsense: raised UnicodeDecodeError", Flawed("trusts files")),
    (Rule.MAX_AGENTS, "seed 0: 'walk' has 4 agents", Flawed("too many agents")),
    (Rule.DRAW, "drawn again, episode 0, its call 0: other values came in observation", Flawed("draws at random")),
    (Rule.PICKLING, "cannot pickle", Flawed("holds a lock")),
    (Rule.PICKLING, "unpickled, episode 0", Flawed("pickles a part")),
    (Rule.PICKLING, "without the files: raised FileNotFoundError", Flawed("reads its file late"), "three.json"),
    (Rule.CHANCE, "played again", Flawed("rolls dice")),
    (Rule.CHANCE, "played again", Flawed("changes its scenario")),
    (Rule.ISOLATION, "in one scene, episode 1", Flawed("scenes differ")),
    (Rule.RESET, "in mid-episode", Flawed("reset goes on")),
    (Rule.RESET, "in mid-episode", Flawed("remembers")),
    (Rule.PLAYING, "call 0: raised ZeroDivisionError", Flawed(spoil=lambda rows: 1 // 0)),
    (Rule.CONTINUOUS, "is False", Flawed("not continuous", sizes=CONTINUOUS)),
    (Rule.SHAPES, "a tuple was returned", Flawed(spoil=tuple)),
    (Rule.SHAPES, "observation is float64 of shape (6, 2), not float32", column("observation", np.float64)),
    (Rule.SHAPES, "summary is float32 of shape (6,)", column("summary", np.ravel)),
    (Rule.SHAPES, "reward is a list", column("reward", list)),
    (Rule.SHAPES, "image is float32", column("image", np.float32)),
    (Rule.SHAPES, "entity_mask is None", column("entity_mask", lambda _: None)),
    (Rule.SHAPES, "episodes is not a list", column("episodes", lambda _: None)),
    (Rule.FINITE, "call 0, row 5 (scene 2, agent 2): observation is not finite", last_row("observation", np.nan)),
    (Rule.FINITE, "reward is not", last_row("reward", np.inf)),
    (Rule.FINITE, "entities is not", last_row("entity_mask", True)),
    (Rule.RANGES, "scene is 3", last_row("scene", 3)),
    (Rule.RANGES, "agent 3 is not among", last_row("agent", 3)),
    (Rule.RANGES, "group is 2", last_row("group", 2)),
    (Rule.RANGES, "status is 3", last_row("status", 3)),
    (Rule.RANGES, "elapsed is -1", last_row("elapsed", -1)),
    (Rule.ORDER, "row 3", taken(lambda rows: slice(None, None, -1))),
    (Rule.ROWS, "scene 2 (walk): the scene is running, but has no row", taken(lambda rows: rows.scene == 0)),
    (Rule.ROWS, "scene 1 is empty, but has rows", column("scene", lambda scene: scene // 2)),
    (Rule.ROWS, "agent 1 has more than one row", last_row("agent", 1)),
    (Rule.GROUPS, "agent 0 has changed", Flawed(spoil=lambda rows: rows._replace(group=np.int32(rows.elapsed)))),
    (Rule.SUMMARY, "row 5", last_row("summary", 9)),
    (Rule.MASKS, "row 5", last_row("mask", False)),
    (Rule.REWARD_PARTS, "exceed the reward by -2", last_row("reward", 2)),
    (Rule.LAST_ROW, "agent 2 has a row after its last", last_row("status", ENDED)),
    (Rule.LAST_ROW, "agent 0 has had no last row", column("status", lambda s: s * (s != ENDED))),
    (Rule.LAST_ROW, "agent 2 has had no last row", last_row("status", CHOOSING)),
    (Rule.EPISODES, "there is no Episode", column("episodes", lambda _: [])),
    (Rule.EPISODES, "there are 2 Episodes", column("episodes", lambda given: given * 2)),
    (Rule.EPISODES, "scene 1 is empty, but has an Episode", episodes(scene=1)),
    (Rule.EPISODES, "another scenario", episodes(scenario=Scenario(3, 0, "other"))),
    (Rule.ENDING, "after 30 calls", Flawed("never ends")),
    (Rule.METRICS, "there is no score", episodes(metrics={})),
    (Rule.METRICS, "'late' is nan", episodes(metrics={"score": 0, "late": np.nan})),
    (Rule.METRICS, "no metric 'late'", Flawed(penalties=("late",))),
    (Rule.METRICS, "appraise: the metric 'gap' is 'big'", Flawed(appraise=lambda *_: {"gap": "big"})),
    (Rule.SCORE_RANGE, "is outside (0, 1)", Flawed(score_range=(0, 1))),
    (Rule.SUPPLY, "scene 1 is empty and did not ask", Flawed("asks only once")),
    (Rule.SUPPLY, "scene 0 asked before its Episode", Flawed("asks too early")),
    (Rule.EMPTY, "raised AttributeError", Flawed("needs a scenario")),
    (Rule.AGENT_STEPS, "it is 0 after", Flawed("counts no steps")),
    (Rule.OWNERSHIP, "the observation of an earlier call", Flawed("reuses an array")),
    (Rule.OWNERSHIP, "arrays overwritten", Flawed("keeps the mask")),
    (Rule.OWNERSHIP, "mask is read-only", column("mask", read_only)),
    (Rule.REFUSAL, "the masked action 1 of row 5 was taken", Flawed("takes any action")),
    (Rule.REFUSAL, "raised KeyError", Flawed("refuses otherwise")),
    (Rule.REFUSAL, "the metrics are", Flawed("refuses too late")),
    (Rule.IGNORED, "raised ValueError", Flawed("checks the ended")),
    (Rule.IGNORED, "other values came in reward", Flawed("reads masked parts", sizes=CONTINUOUS)),
    (Rule.REFEREE, "referee: raised AttributeError", Flawed(referee=lambda *_: None)),
    (Rule.LEARNING_OPTIONS, "with bonus at its default", Flawed(learning_options=("bonus",)), None, {"bonus": 1}),
    (Rule.BASELINES, "mine, call 1, row 0 (scene 0, agent 0): it chose 1", baseline(lambda rows: rows.scene + 1)),
    (Rule.TEACHING, "mine as a teacher, episode 0: the metrics are", Flawed(baselines={"mine": meddler})),
    (Rule.DECLARATIONS, "'mine' is listed as a steering baseline", Flawed(steering_baselines=("mine",))),
    (Rule.BASELINES, "it gave float32", baseline(lambda rows: rows.reward)),
    (Rule.BASELINES, "raised IndexError", baseline(lambda rows: rows.agent[9])),
    (Rule.BASELINES, "it chose [2.", baseline(lambda rows: rows.mask * 2.0, sizes=CONTINUOUS)),
]


@pytest.mark.parametrize("case", BREACHES, ids=lambda case: f"{case[0].name}: {case[1]}")
def test_each_breach_is_named_with_its_place(case, folder, monkeypatch):
    rule, words, *arguments = case
    monkeypatch.setattr(playing, "MAX_CALLS", 30)
    Path("three.json").write_text("3")
    with pytest.raises(ContractError, match=re.escape(words)) as caught:
        check_domain(*arguments)
    assert caught.value.rule is rule
    assert re.fullmatch(f"{arguments[0].name}[,:] .*{re.escape(rule.value)}", str(caught.value))
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_every_rule_has_a_breach():
    assert {case[0] for case in BREACHES} == set(Rule)


@pytest.mark.parametrize("sizes", [{}, CONTINUOUS])
def test_a_sound_domain_passes(sizes, folder):
    Path("five.json").write_text("5")
    check_domain(Flawed(sizes=sizes), ["flawed/three", {"agents": 1}, "five.json"], {"bonus": 2})


def test_bad_arguments_are_no_breach():
    for arguments, words in [
        ([Flawed], "is not an instance"),
        ([Flawed(), "flawed/four"], "no such file"),
        ([Flawed(), {"agents": "many"}], "agents: Input should be"),
        ([Flawed(), None, {"malus": 1}], "malus"),
    ]:
        with pytest.raises(InputError, match=words) as caught:
            check_domain(*arguments)
        assert not isinstance(caught.value, ContractError)


@pytest.mark.parametrize(
    ("env", "kwargs"),
    [
        ("zoo_games:Market", {}),
        ("zoo_games:Nim", {"sticks": 9, "blind": [6]}),
        ("zoo_games:Shifts", {"awake": [[0, 3], [4]]}),
        ("zoo_games:Dials", {}),
        ("zoo_games:Camera", {}),
        ("zoo_games:Crowd", {"secret": True}),
        ("lbforaging:Foraging-5x5-3p-1f-v3", {}),
        ("rware:rware-tiny-2ag-v2", {"max_steps": 4}),
        ("mpe2.simple_spread_v4", {"N": 2, "continuous_actions": True}),
    ],
)
def test_other_peoples_environments_keep_the_contract(env, kwargs):
    check_domain("pettingzoo", [{"max_steps": 2}, {"max_steps": 8}], {"env": env, "kwargs": kwargs})


@pytest.mark.parametrize("name", ["rail", "cargo", "signals", "logiflow"])
def test_the_shipped_domains_keep_the_contract(name):
    check_domain(name)
