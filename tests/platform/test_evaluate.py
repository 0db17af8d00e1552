import json
import math
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from relay_domain import RELAY, Generator, Options, Race

from wayside.cli.main import main
from wayside.evaluate import evaluate, print_comparison, summarize
from wayside.policy import NetworkPolicy

pytestmark = pytest.mark.usefixtures("folder")
FASTEST = ["evaluate", "--domain", "relay_domain:RELAY", "relay/fastest"]


def test_a_result_depends_only_on_policy_scenario_and_seed():
    sources = [Race("a", Generator(runners=9)), Race("b", Generator(runners=20))]
    together = evaluate(RELAY, Options(), RELAY.baselines["random"], sources, [4, 5, 6])
    assert [(row["scenario"], row["seed"]) for row in together] == [(name, seed) for name in "ab" for seed in (4, 5, 6)]
    assert len({row["score"] for row in together[3:]}) > 1
    assert evaluate(RELAY, Options(), RELAY.baselines["random"], sources[1:], [6]) == together[-1:]


def test_the_summary_has_means_and_an_interval_like_the_textbooks():
    scores = np.random.default_rng(1).normal(5, 2, 400)
    rows = [{"scenario": "a", "seed": seed, "score": score, "delay": math.nan} for seed, score in enumerate(scores)]
    rows[0]["delay"], rows[1]["delay"] = 1, 2
    margin = 1.96 * scores.std() / 20
    assert summarize(rows) == {
        "episodes": 400,
        "score": pytest.approx(scores.mean()),
        "score_interval": pytest.approx([scores.mean() - margin, scores.mean() + margin], abs=margin / 10),
        "delay": 1.5,
    }
    assert summarize(rows[:1])["score_interval"] is None


def test_labels_are_printed_as_text(capsys):
    print_comparison({"[red]a[/b]\x1b[2J": [{"score": 0.25}], "b": [{"score": 1.0, "late": 0.00031}]})
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert lines[0] == ["episodes", "score", "95%", "interval", "late"]
    assert ["[red]a[/b]\\x1b[2J", "1", "0.2500", "-", "-"] in lines
    assert ["b", "1", "1.0000", "-", "0.0003"] in lines


def test_the_command_writes_each_episode_and_the_summary(capsys, monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    Path("solo.json").write_text('{"runners": 1}')
    command = [*FASTEST, "relay/pair", "--episodes", "2", "--seed", "7", "solo.json", "--option", "prize=10"]
    assert main([*command, "--json=~/out/result.json"]) == 0
    result = json.loads(Path("out/result.json").read_text())
    assert result["episodes"] == [
        {"scenario": name, "seed": seed, "score": score, "steps": steps}
        for name, score, steps in [("relay/pair", 80, 7), ("solo", 40, 3)]
        for seed in (7, 8)
    ]
    assert (result["summary"]["score"], result["summary"]["steps"]) == (60, 5)
    assert ["solo", "40.0000"] in [line.split() for line in capsys.readouterr().out.splitlines()]


def test_saved_actions_never_share_a_file():
    paths = ["x/a.json", "y/A.json", "y/a-seed1.json"]
    for runners, path in enumerate(map(Path, paths), 1):
        path.parent.mkdir(exist_ok=True)
        path.write_text(f'{{"runners": {runners}}}')
    assert main([*FASTEST, *paths, "relay/pair", "--episodes", "2", "--save-actions", "saved"]) == 0
    assert {path.stem: len(json.loads(path.read_text())) for path in Path("saved").iterdir()} == {
        **{"a": 3, "a-seed1": 3, "A-2": 6, "A-2-seed1": 6},
        **{"a-seed1-2": 9, "a-seed1-seed1": 9, "relay_pair": 6, "relay_pair-seed1": 6},
    }


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ([*FASTEST, "relay/pear"], "did you mean 'relay/pair'?"),
        ([*FASTEST, "new\nline"], "new\\nline: no such file"),
        ([*FASTEST[:3], "relay/fastes", "relay/pair"], "did you mean 'relay/fastest'?"),
        ([*FASTEST, "relay/pair", "--option", "price=1"], "price: unknown key; did you mean 'prize'?"),
        ([*FASTEST, "relay/pair", "--json", "solo.json/x"], "solo.json/x: cannot be written"),
        ([*FASTEST, "relay/pair", "--json", "."], "cannot be written"),
        ([*FASTEST, "relay/pair", "--save-actions", "solo.json"], "solo.json: cannot be written"),
        ([*FASTEST, "solo.json", "--json", "solo.json"], "is among the inputs"),
        ([*FASTEST, ".", "--json", "solo.json"], "is among the inputs"),
        ([*FASTEST, "x" * 300], "x: File name too long"),
        (["evaluate", ".", "solo.json"], "holds no policy"),
        (["evaluate", "~no-such-user/run", "solo.json"], "no such run"),
        (["train", "~no-such-user.yaml"], "no such file or shipped config"),
        (["train", "nothing.yaml"], "no such file or shipped config"),
        (["train", "solo.json", "--out", "x", "a"], "'a' is not of the form key=value"),
        (["evaluate", "logiflow/pretrained", "rail/small"], "belongs to the domain rail"),
        (["bench", "pettingzoo"], "no benchmark for pettingzoo"),
    ],
)
def test_bad_input_is_one_line_before_any_work(command, message, capsys, monkeypatch):
    monkeypatch.setattr(RELAY, "simulator", None)
    Path("solo.json").write_text("{}")
    assert main(command) == 2
    output = capsys.readouterr()
    assert (output.out, output.err.count("\n")) == ("", 1)
    assert message in output.err
    assert Path("solo.json").read_text() == "{}"


def test_a_domain_that_cannot_save_actions_says_so(capsys):
    command = ["evaluate", "pettingzoo/random", "pettingzoo/default", "--option", "env=zoo_games:Nim"]
    assert main([*command, "--save-actions", "saved"]) == 2
    assert "cannot save its actions" in capsys.readouterr().err


def test_ctrl_c_is_quiet_and_keeps_an_earlier_result(capsys, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(RELAY, "simulator", interrupt)
    Path("result.json").write_text("earlier")
    assert main([*FASTEST, "relay/pair", "--json", "result.json"]) == 130
    assert (capsys.readouterr().err, Path("result.json").read_text()) == ("", "earlier")


def test_a_shipped_policy_is_played_listed_and_suggested_by_name(capsys, monkeypatch):
    NetworkPolicy(RELAY, Options(), {"shared": [(np.eye(3), np.zeros(3))]}).save(Path("shipped"))
    monkeypatch.setattr(RELAY, "pretrained", {"champion": Path("shipped")})
    monkeypatch.setattr("wayside_envs.registry.domain_names", lambda: ["relay_domain:RELAY"])
    assert main([*FASTEST[:3], "relay/champion", "relay/pair", "--json", "named.json"]) == 0
    assert main([*FASTEST[:3], "shipped", "relay/pair", "--json", "stored.json"]) == 0
    assert Path("named.json").read_text() == Path("stored.json").read_text()
    capsys.readouterr()
    assert (main(["list"]), main([*FASTEST[:3], "relay/champin", "relay/pair"])) == (0, 2)
    output = capsys.readouterr()
    assert "relay/champion" in output.out
    assert "did you mean 'relay/champion'?" in output.err


def test_list_shows_configs_scenarios_and_policies(capsys, monkeypatch):
    Path("quick.yaml").write_text("# A short race.\n# More.\n")
    NetworkPolicy(RELAY, Options(), {"shared": [(np.eye(3), np.zeros(3))]}).save(Path("runs/mine/policy"))
    monkeypatch.setattr("wayside.config.shipped_configs", lambda: {"quick": Path("quick.yaml")})
    monkeypatch.setattr("wayside_envs.registry.domain_names", lambda: ["relay_domain:RELAY"])
    assert main(["list"]) == 0
    lines = {" ".join(line.split()) for line in capsys.readouterr().out.splitlines()}
    assert {"quick A short race.", "relay/pair Two runners", "relay/fastest Sprints whenever it may."} <= lines
    assert "runs/mine A run of yours." in lines


def imported_by(*command):
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
    python = [sys.executable, "-X", "importtime", "-m", "wayside"]
    done = subprocess.run([*python, *command], env=environment, capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_help_and_evaluate_import_nothing_that_they_do_not_need():
    assert imported_by("--help") & {"typer", "numpy", "pydantic", "rich"} == {"typer"}
    NetworkPolicy(RELAY, Options(), {"shared": [(np.eye(3), np.zeros(3))]}).save(Path("export"))
    imported = imported_by(*FASTEST[:3], "export", "relay/pair", "--json", "scores.json")
    assert imported & {"safetensors", "ray", "torch", "pyarrow", "joblib", "scipy"} == {"safetensors"}
