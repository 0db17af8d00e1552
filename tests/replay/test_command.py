import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import render_test
from PIL import Image, ImageColor, ImageSequence

from wayside.cli.main import main
from wayside.replays.animation import animate
from wayside.replays.picture import Painter
from wayside.views import aec_env, gymnasium_env, parallel_env
from wayside_envs.drawing import AMBER, TEAL
from wayside_envs.errors import InputError
from wayside_envs.rail.domain import RAIL
from wayside_envs.rail.files.writing import write_scenario

QUICK = ["replay", "logiflow/pull", "logiflow/easy"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def refusal(capsys, *words):
    assert main([*words]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    return line


def test_it_prints_the_score_of_evaluate_and_never_replaces_a_page_unasked(capsys):
    assert main(["evaluate", *QUICK[1:], "--seed", "4", "--json", "scores.json"]) == 0
    capsys.readouterr()
    Path("replay-logiflow-easy.html").write_text("mine")
    assert main([*QUICK, "--seed", "4"]) == 0
    assert f"{json.loads(Path('scores.json').read_text())['summary']['score']:.4f}" in capsys.readouterr().out
    assert Path("replay-logiflow-easy.html").read_text() == "mine"
    assert "<title>logiflow/easy, seed 4</title>" in Path("replay-logiflow-easy-2.html").read_text()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([*QUICK, "--out", "film.mp4"], "film.mp4: the name must end in .html or .gif"),
        ([*QUICK, "--against", "rail/greedy"], "logiflow/pull is for the domain logiflow and rail/greedy for rail"),
        ([*QUICK, "--against", "logiflow/pul"], "did you mean 'logiflow/pull'?"),
        (["replay", "pettingzoo/random", "pettingzoo/default"], "the domain pettingzoo has no viewer"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(capsys, words, cause):
    assert cause in refusal(capsys, *words)
    assert not list(Path().iterdir())


def test_one_of_several_files_is_picked_and_no_input_is_overwritten(capsys):
    with zipfile.ZipFile("both.zip", "w") as archive:
        for seed, name in enumerate(["a.pkl", "b.pkl"]):
            write_scenario(RAIL.sources("small", RAIL.options())[0].draw(seed), Path(name))
            archive.write(name)
    both, saved = ["replay", "rail/greedy", "both.zip"], Path("both.zip").read_bytes()
    assert "holds 2 scenarios; choose one, as in --pick a" in refusal(capsys, *both)
    assert "both.zip: holds no scenario 'c'" in refusal(capsys, *both, "--pick", "c")
    Path("link.html").symlink_to("both.zip")
    assert "is among the inputs" in refusal(capsys, *both, "--pick", "b", "--out", "link.html")
    assert Path("both.zip").read_bytes() == saved
    assert main([*both, "--pick", "b", "--out", "B.HTML"]) == 0
    assert "<title>b, seed 0</title>" in Path("B.HTML").read_text()


def pixels_of(colour, picture):
    """Their columns, leaving out the legend."""
    return np.nonzero((np.asarray(picture.convert("RGB"))[:-50] == ImageColor.getrgb(colour)).all(axis=2))[1]


def test_a_gif_shows_each_step_of_both_sides(meeting):
    Path("film.gif").write_bytes(animate("meeting", [meeting, meeting]))
    with Image.open("film.gif") as film:
        frames = [frame.convert("RGB") for frame in ImageSequence.Iterator(film)]
    assert len(frames) == len(meeting.recording.times)
    assert frames[0].getpixel((0, 0)) == (255, 255, 255)
    assert not len(pixels_of(AMBER, frames[3]))
    # The track spans 19 cells between margins of 44 pixels, and column 3 is 3 cells from its end.
    dwelling = pixels_of(TEAL, frames[14])
    assert dwelling.max() > 720
    assert (dwelling % 720).mean() == pytest.approx(44 + 3 * 632 / 19, abs=2)
    assert len(pixels_of(AMBER, frames[14]))


def test_each_domain_is_painted_in_the_colours_of_its_states(take):
    recording = take.recording
    frame = list(recording)[len(recording.times) // 5]
    picture = Painter(recording.chart).paint(0, frame)
    for layer, columns in zip(recording.chart.layers, frame, strict=True):
        states = [layer.states[int(index)] for index in columns["state"]]
        assert any(len(pixels_of(state.colour, picture)) for state in states if state.shape != "hidden")


@pytest.mark.parametrize("scenario", ["rail/small", "cargo/task_1_time", "signals/easy", "logiflow/easy"])
def test_the_views_give_pictures_of_the_present(scenario):
    env = parallel_env(scenario, render_mode="rgb_array")
    with pytest.raises(RuntimeError, match="call reset"):
        env.render()
    observations, _ = env.reset(seed=0)
    first = env.render()
    while env.agents:
        observations = env.step({name: observations[name]["action_mask"].argmax() for name in env.agents})[0]
    last = env.render()
    assert (last.dtype, last.shape[1:], last.shape) == (np.uint8, (720, 3), first.shape)
    assert (first != last).any()
    env.reset(seed=0)
    assert (env.render() == first).all()


@pytest.mark.filterwarnings("ignore:.*not having a spec")
def test_the_checks_of_gymnasium_and_pettingzoo():
    check_env(gymnasium_env("logiflow/easy", render_mode="rgb_array"))
    # It asks for "human" first, only to read the list of modes.
    render_test(lambda render_mode: aec_env("logiflow/easy", render_mode="rgb_array"))


def test_a_view_refuses_what_it_cannot_draw():
    assert parallel_env("rail/small").render() is None
    with pytest.raises(InputError, match="render_mode is 'human'"):
        gymnasium_env("rail/small", render_mode="human")
    with pytest.raises(InputError, match="the domain pettingzoo has no viewer"):
        parallel_env("pettingzoo/default", render_mode="rgb_array", env="mpe2.simple_spread_v4")
