import json
from pathlib import Path

import numpy as np
import pytest

import wayside
from compare.fares import FARES, NAME, WAYS, save_policy
from wayside.cli.main import main

EXPORT = ["export", "--domain", NAME]


def write_note(policy, folder, options):
    acting = json.loads((policy / "policy.json").read_text())["acting"] if isinstance(policy, Path) else None
    (folder / "note.json").write_text(json.dumps([acting or policy, options.tax]))
    if options.tax == 13:
        raise wayside.RunError("bad luck")


@pytest.fixture(autouse=True)
def policies(empty_folder, monkeypatch):
    monkeypatch.setattr(type(FARES), "exporter", f"{__name__}:write_note")
    save_policy("likeliest", tax=2)
    wayside.load_policy("likeliest", domain=FARES, acting="sampled").save(Path("sampled"))


def times(command, policy, *words):
    assert main([command, policy, "fares/crowd", "--domain", NAME, "--episodes", "50", *words, "--json", "out"]) == 0
    return [row["time"] - row["seed"] % 5 for row in json.loads(Path("out").read_text())["episodes"]]


@pytest.mark.parametrize("command", ["evaluate", "compare"])
def test_a_policy_acts_as_it_has_stored_unless_told_otherwise(command):
    sampled = times(command, "sampled")
    assert times(command, "likeliest") == times(command, "sampled", "--acting", "likeliest") == [4] * 50
    assert times(command, "likeliest", "--acting", "sampled") == sampled
    ways = np.array([*WAYS.values()])
    chances = np.exp(-ways.mean(axis=1))
    assert np.mean(sampled) == pytest.approx(np.average(ways[:, 0], weights=chances), abs=0.2)
    assert len(set(sampled)) > 10


def test_a_replay_is_the_sampled_episode_that_is_scored():
    scored = wayside.evaluate_policy("logiflow/pretrained", "logiflow/hard", seed=3, acting="sampled").summary
    sampled, likeliest = (
        wayside.replay("logiflow/pretrained", "logiflow/hard", seed=3, acting=acting).takes[0].metrics
        for acting in ("sampled", "likeliest")
    )
    assert sampled.items() <= scored.items()
    assert sampled != likeliest


def test_a_way_of_acting_that_would_have_no_effect_is_refused():
    with pytest.raises(wayside.InputError, match="only a trained policy has a choice"):
        wayside.evaluate_policy("fares/plane", "fares/pair", domain=FARES, acting="sampled")
    with pytest.raises(wayside.InputError, match="should be 'likeliest' or 'sampled', not 'sample'"):
        wayside.load_policy("sampled", domain=FARES, acting="sample")


@pytest.mark.parametrize(
    ("words", "note"),
    [
        (["sampled"], ["sampled", 2]),
        (["sampled", "--acting", "likeliest", "--option", "tax=5"], ["likeliest", 5]),
        (["fares/plane", "--option", "tax=7"], ["fares/plane", 7]),
    ],
)
def test_an_export_gets_the_options_and_the_way_of_acting(words, note):
    assert main([*EXPORT, *words, "new/out"]) == 0
    assert json.loads(Path("new/out/note.json").read_text()) == note


def test_an_export_overwrites_nothing_and_one_that_fails_leaves_nothing(capsys):
    assert main([*EXPORT, "sampled", "likeliest"]) == main([*EXPORT, "sampled", "out", "--option", "tax=13"]) == 2
    assert "already exists" in capsys.readouterr().err
    assert (Path("likeliest/policy.json").exists(), Path("out").exists()) == (True, False)
