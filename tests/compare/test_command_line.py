import json
import os
from importlib.metadata import version
from pathlib import Path

import pytest
import typer

from compare.fares import NAME
from wayside.cli.main import app, main


def parsed(name, *words):
    return typer.main.get_command(app).commands[name].make_context(name, [*words]).params


def test_some_options_take_several_values_and_any_may_stand_between_arguments():
    given = parsed("compare", "a", "--on", "x", "y", "--seed", "3", "b", "--on=z", "c", "--", "--on", "d", "e")
    assert ([*given["words"]], [*given["on"]]) == (["a", "b", "c", "--on", "d", "e"], ["x", "y", "z"])
    given = parsed("bench", "rail", "--agents", "25", "532", "--scenario", "a", "b")
    assert (given["domain"], [*given["agents"]], [*given["scenario"]]) == ("rail", [25, 532], ["a", "b"])
    assert [*parsed("train", "quick", "a=1", "--out", "s3://b/x", "b=-2")["overrides"]] == ["a=1", "b=-2"]


@pytest.mark.parametrize(
    "words",
    [
        [],
        ["evaluat"],
        ["evaluate", "a"],
        ["evaluate", "a", "b", "--episodes", "0"],
        ["evaluate", "a", "b", "--acting", "best"],
        ["compare", "a", "--on"],
        ["compare", "a", "--on", "--checkpoints"],
        ["bench", "--seconds", "nan"],
        ["replay", "a", "b", "c"],
    ],
)
def test_a_command_that_is_wrongly_written_has_status_2(words, capsys):
    assert main(words) == 2
    output = capsys.readouterr()
    assert (output.out, "Error" in output.err) == ("", True)


def test_the_version_and_the_help(capsys):
    assert (main(["--version"]), capsys.readouterr().out) == (0, f"{version('wayside')}\n")
    assert main(["-h"]) == 0
    assert "...\n" not in capsys.readouterr().out.partition("Commands:")[2]


def test_a_file_name_need_not_be_text():
    name = os.fsdecode(b"caf\xe9.json")
    Path(name).write_text("1")
    assert main(["compare", "--domain", NAME, "fares/cab", "--on", name, "--json", f"out-{name}"]) == 0
    assert json.loads(Path(f"out-{name}").read_text())["episodes"][0]["scenario"] == "caf\\udce9"


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("wayside ev", "evaluate"),
        ("wayside train rail-qu", "rail-quick"),
        ("wayside evaluate logiflow/pre", "logiflow/pretrained"),
        ("wayside evaluate logiflow/pull logiflow/ea", "logiflow/easy"),
        ("wayside compare a --on logiflow/easy logiflow/ha", "logiflow/hard"),
        ("wayside evaluate a b --acting s", "sampled"),
    ],
)
def test_a_shell_gets_completions(line, offered, monkeypatch, capsys):
    asking = {"_WAYSIDE_COMPLETE": "complete_bash", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
    for name, value in asking.items():
        monkeypatch.setenv(name, value)
    assert (main([]), capsys.readouterr().out.split()) == (0, [offered])
