import csv
import json
import sys
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import cloudpickle
import pytest

from compare.fares import FARES, NAME, WAYS, always, save_policy
from wayside.cli import episode_progress
from wayside.cli.main import main
from wayside.judging import matches, parallel
from wayside.player import load_player

COMPARE = ["compare", "--domain", NAME]
RULES = ["fares/cab", "fares/plane"]


def found(*words):
    assert main([*COMPARE, *words, "--json", "found.json"]) == 0
    return json.loads(Path("found.json").read_text())


def printed(capsys):
    return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]


def read_csv(name):
    with Path(name).open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_the_figures_are_those_worked_by_hand(capsys):
    save_policy("net")
    result = found(*RULES, "net", "--on", "fares/pair", "--episodes", "4", "--seed", "2", "--csv", "found.csv")
    # The delays are 2, 3, 4 and 0, and half of each counts. The network takes the train.
    assert [(own["policy"], own["mean"], own["iqm"]) for own in result["policies"]] == [
        ("fares/cab", -10.125, -10.25),
        ("fares/plane", -6.125, -6.25),
        ("net", -5.125, -5.25),
    ]
    assert [[*own.values()] for own in result["differences"]] == [
        ["fares/plane", "fares/cab", 4, [4, 4], 4, 0, 0],
        ["net", "fares/cab", 5, [5, 5], 4, 0, 0],
        ["net", "fares/plane", 1, [1, 1], 4, 0, 0],
    ]
    lines = printed(capsys)
    # The mean's error is 0.427 and t is 3.182; skew adds 0.569 above. For the IQM they are 0.354 and 12.706.
    assert "net -5.1250 -6.4838 to -3.1969 -5.2500 -9.7423 to -0.7577" in lines
    assert lines[lines.index("Differences from fares/plane, in the same episodes:") + 3].startswith("net +1.0000")
    assert [
        (line["policy"], line["against"], line["mean"], line["mean_low"][:6]) for line in read_csv("found.csv")[2:4]
    ] == [
        ("net", "", "-5.125", "-6.483"),
        ("fares/plane", "fares/cab", "4.0", "4.0"),
    ]


def test_the_episodes_are_those_of_evaluate_however_the_words_are_ordered():
    Path("solo.json").write_text("1")
    save_policy("net")
    result = found("fares/random", "net", "--on", "fares/crowd", "solo.json", "--episodes", "3")
    assert found("fares/crowd", "fares/random", "--episodes", "3", "solo.json", "net", "./solo.json") == result
    alone = ["evaluate", "--domain", NAME, "fares/random", "fares/crowd", "solo.json", "--episodes", "3"]
    assert main([*alone, "--json", "alone.json"]) == 0
    episodes = json.loads(Path("alone.json").read_text())["episodes"]
    assert result["episodes"][:6] == [{"policy": "fares/random", **row} for row in episodes]


def test_a_metric_is_compared_where_all_have_it(capsys):
    result = found(*RULES, "fares/pair", "--episodes", "5", "--metric", "rest")
    # The cab has no rest after a delay of 4.
    assert (result["counted"], result["left_out"]) == (4, 1)
    assert [own["mean"] for own in result["policies"]] == [1.5, 6.5]
    assert [own["scenarios"] for own in result["policies"]] == [{"fares/pair": 1.5}, {"fares/pair": 6.5}]
    assert "Left out for all, since some policy has no rest there: 1 of the episodes." in printed(capsys)


def test_all_play_under_the_options_of_the_trained_policies(capsys):
    save_policy("taxed", tax=10, hint=1)
    save_policy("hinted", tax=10, hint=2)
    result = found("fares/plane", "taxed", "hinted", "fares/pair", "--episodes", "1")
    assert [own["metrics"]["cost"] for own in result["policies"]] == [19, 14, 14]
    assert result["options"]["tax"] == 10
    assert "with the options tax=10.0" in printed(capsys)[-1]


def test_options_that_change_the_score_must_be_settled(capsys):
    save_policy("taxed", tax=10)
    save_policy("free")
    assert main([*COMPARE, "taxed", "fares/plane", "free", "fares/pair"]) == 2
    error = capsys.readouterr().err
    assert ("taxed was trained with tax=10.0 and free with tax=0" in error, "--option tax=10.0" in error) == (
        True,
        True,
    )
    [difference] = found("taxed", "free", "fares/pair", "--option", "tax=3")["differences"]
    assert (difference["mean"], difference["equal"]) == (0, 10)


def test_checkpoints_are_played_oldest_first(capsys):
    for folder in ["run/checkpoints/10", "run/checkpoints/.11.partial", "run"]:
        save_policy(f"{folder}/policy")
    save_policy("run/checkpoints/9/policy", WAYS | {"cab": (0, 0)})
    result = found("fares/plane", "run", "fares/pair", "--checkpoints", "--episodes", "1")
    means = [(own["policy"], own["mean"]) for own in result["policies"]]
    assert means == [("fares/plane", -5), ("run/checkpoints/9", -9), ("run/checkpoints/10", -4)]
    assert "run@10 +5.0000 - 1 0 0" in printed(capsys)


def test_names_stay_text_and_stay_apart(capsys):
    names = ['=1+1,"x"', "@a;=b", " -2", "zürich"]
    for folder, travellers in {"one": 1, "two": 2}.items():
        Path(folder).mkdir()
        for name in names:
            Path(f"{folder}/{name}.json").write_text(str(travellers))
    save_policy("+[red]net")
    found("+[red]net", "one", "two", "--episodes", "1", "--episodes-csv", "episodes.csv")
    lines = read_csv("episodes.csv")
    assert {line["policy"] for line in lines} == {"'+[red]net"}
    texts = ["' -2", '\'=1+1,"x"', "'@a;'=b", "zürich"]
    assert [line["scenario"] for line in lines] == texts + [f"{text} (2)" for text in texts]
    assert lines[0]["score"] == "-4.0"
    assert {"+[red]net", "With one episode of a scenario, the intervals are over scenarios."} <= {*printed(capsys)}


def test_a_language_model_shows_its_unusable_replies(monkeypatch, capsys):
    def model_baseline(domain, options):
        def factory(simulator, seed):
            policy = always("cab")(simulator, seed)
            policy.metrics = {"unusable_replies": seed + options.tax}
            return policy

        return factory

    monkeypatch.setitem(sys.modules, "wayside.llm.model", SimpleNamespace(model_baseline=model_baseline))
    save_policy("net", tax=10)
    result = found("llm", "net", "fares/pair", "--episodes", "3")
    assert [row.get("unusable_replies") for row in result["episodes"]] == [10, 11, 12, None, None, None]
    assert "unusable_replies 11.0000 -" in printed(capsys)
    assert b"model_baseline" not in cloudpickle.dumps(load_player("fares/llm", NAME))
    save_policy("llm")
    assert found("llm", "fares/pair", "--episodes", "1")["policies"][0]["mean"] == -4


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["fares/plain", "fares/pair"], "did you mean 'fares/plane'?"),
        ([*RULES, "fares/pear"], "did you mean 'fares/pair'?"),
        (RULES, "no scenario among the arguments"),
        (["solo.json"], "no policy among the arguments"),
        (["solo.json", "--on", "fares/pair"], "solo.json: holds no policy"),
        (["run/policy", "solo.json", "--checkpoints"], "none of the policies is a run with checkpoints"),
        ([*RULES, "solo.json", "--episodes", "600000"], "the limit is 1,000,000"),
        ([*RULES, "solo.json", "--csv", "solo.json"], "is among the inputs"),
        (["run", "solo.json", "--json", "run/run.json"], "is among the inputs"),
        (["run", "solo.json", "--episodes-csv", "run/policy/policy.json"], "is among the inputs"),
        ([*RULES, "solo.json", "--csv", "out", "--json", "./out"], "is named for two outputs"),
    ],
)
def test_bad_input_is_one_line_before_any_work(words, message, capsys, monkeypatch):
    monkeypatch.setattr(type(FARES), "simulator", None)
    save_policy("run/policy")
    files = [Path("solo.json"), Path("run/run.json")]
    for file in files:
        file.write_text("1")
    assert main([*COMPARE, *words]) == 2
    output = capsys.readouterr()
    assert (output.out, output.err.count("\n"), [file.read_text() for file in files]) == ("", 1, ["1", "1"])
    assert message in output.err


def test_policies_of_different_domains_are_refused(capsys):
    assert main(["compare", "rail/greedy", "pettingzoo/random", "rail/small"]) == 2
    assert "rail/greedy is for the domain rail and pettingzoo/random for pettingzoo" in capsys.readouterr().err


def test_an_unknown_metric_stops_at_the_first_match(capsys):
    Path("unlucky.json").write_text("13")
    assert main([*COMPARE, *RULES, "unlucky.json", "--metric", "costs"]) == 2
    assert "unlucky has no metric 'costs'; did you mean 'cost'?" in capsys.readouterr().err


def test_a_log_gets_lines_of_progress(monkeypatch, capsys):
    monkeypatch.setattr(episode_progress, "PLAIN_LINE_SECONDS", 0)
    found(*RULES, "fares/pair", "--episodes", "3", "--workers", "1")
    assert capsys.readouterr().err == "2 of 6 episodes\n4 of 6 episodes\n"


@pytest.mark.parametrize("where", ["processes", "cluster"])
def test_results_are_identical_wherever_they_are_played(where, monkeypatch, request, capsys):
    save_policy("net")
    Path("unlucky.json").write_text("13")
    words = [
        "fares/random",
        "net",
        "fares/plane",
        "fares/crowd",
        "fares/pair",
        "--episodes",
        "11",
        "--acting",
        "sampled",
    ]
    alone = found(*words, "--workers", "1")
    monkeypatch.setattr(FARES, "log", Path("log").absolute())
    monkeypatch.setattr(parallel, "paying_workers", lambda seconds, left: left)
    monkeypatch.setattr(matches, "MAX_TASKS", 8)
    if where == "cluster":
        request.getfixturevalue("ray_running")
        monkeypatch.setenv("RAY_ADDRESS", "auto")
    assert found(*words, "--workers", "2") == alone
    processes = defaultdict(set)
    for process, match in map(str.split, FARES.log.read_text().splitlines()):
        processes[match].add(process)
    assert ({*map(len, processes.values())}, len(processes)) == ({1}, 22)
    assert len(set.union(*processes.values())) >= 2

    capsys.readouterr()
    assert main([*COMPARE, "net", "unlucky.json", "--workers", "1"]) == 2
    assert capsys.readouterr().err == "wayside: unlucky: bad luck\n"
