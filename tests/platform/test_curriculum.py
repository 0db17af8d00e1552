import json
import math

import numpy as np
import pytest

from wayside.config import load_experiment
from wayside.config.schema import CurriculumSettings
from wayside.learning.curriculum import Curriculum
from wayside_envs.errors import InputError


def build(sizes, **settings):
    stages = [{"name": f"s{index}", "scenarios": "any"} for index in range(len(sizes))]
    return Curriculum(CurriculumSettings(stages=stages, **settings), sizes)


def test_a_stage_ends_when_a_full_window_reaches_the_score():
    curriculum = build([2, 1], advance={"score": 0.75, "window": 4})
    assert math.isnan(curriculum.score)
    curriculum.record([0, 1, 0], [0, 1, 1], 10)
    curriculum.record([], [], 10)
    curriculum.record([1], [0.5], 10)
    assert (curriculum.stage_name, curriculum.score) == ("s0", 0.625)
    curriculum.record([1], [0.5], 10)
    assert (curriculum.stage, curriculum.stage_name) == (1, "s1")


def test_a_few_lucky_episodes_and_rehearsed_ones_do_not_end_a_stage():
    curriculum = build([1, 1, 1], advance={"score": 0.5, "window": 2})
    curriculum.record([0, 0], [1, 1], 1)
    curriculum.record([0, 0, 0, 1], [1, 1, 1, 0.75], 1)
    assert (curriculum.stage, curriculum.score) == (1, 0.75)


def test_the_budget_counts_from_the_start_of_each_stage_and_the_last_stage_stays():
    curriculum = build([1, 1, 1], advance={"score": 9, "decisions": 100})
    stages = []
    for _ in range(7):
        curriculum.record([], [], 60)
        stages.append(curriculum.stage)
    assert stages == [0, 1, 1, 2, 2, 2, 2]


def test_rehearsal_is_split_between_earlier_stages_and_then_their_sources():
    curriculum = build([2, 1, 2, 1], rehearsal=0.2, advance={"decisions": 1})
    assert curriculum.weights().tolist() == [0.5, 0.5, 0, 0, 0, 0]
    curriculum.record([], [], 1)
    curriculum.record([], [], 1)
    assert curriculum.weights() == pytest.approx([0.05, 0.05, 0.1, 0.4, 0.4, 0])


def test_adaptive_mode_favours_the_source_whose_score_moves():
    curriculum = build([1, 1, 1], mode="adaptive", floor=0.3)
    assert curriculum.weights() == pytest.approx([1 / 3] * 3)
    for iteration in range(10):
        curriculum.record([0, 1, 2], [1, iteration / 10, 0], 1)
    assert curriculum.weights() == pytest.approx([0.1, 0.8, 0.1])


def test_adaptive_mode_keeps_to_opened_stages_and_tries_a_new_one():
    curriculum = build([2, 1], mode="adaptive", floor=0.3, advance={"decisions": 3})
    for score in 0, 1:
        curriculum.record([0, 1], [score, 0], 1)
    assert curriculum.weights() == pytest.approx([0.85, 0.15, 0])
    curriculum.record([], [], 1)
    assert curriculum.weights() == pytest.approx([0.45, 0.1, 0.45])


def test_stages_from_a_folder_take_the_files_names():
    curriculum = Curriculum(CurriculumSettings(stages="levels", advance={"decisions": 1}), [1, 1], ["a", "b"])
    curriculum.record([], [], 1)
    assert curriculum.stage_name == "b"


@pytest.mark.parametrize("mode", ["staged", "adaptive"])
def test_a_restored_curriculum_goes_on_the_same_way(mode):
    rng = np.random.default_rng(0)
    settings = {"mode": mode, "advance": {"score": 0.6, "window": 8, "decisions": 90}}
    original = build([2, 3, 1, 2], **settings)
    for _ in range(40):
        restored = build([2, 3, 1, 2], **settings)
        restored.restore(json.loads(json.dumps(original.state(), allow_nan=False)))
        iteration = rng.choice(8, 3, p=original.weights()), rng.random(3), 10
        original.record(*iteration)
        restored.record(*iteration)
        assert restored.state() == original.state()
        assert restored.weights().tolist() == original.weights().tolist()
    assert original.stage == 3


def test_a_stage_seeks_out_the_sources_on_which_the_rival_leads():
    stages = [{"name": "first", "scenarios": "any", "advance": {"decisions": 1}}, {"name": "last", "scenarios": "any"}]
    settings = CurriculumSettings(stages=stages, rehearsal=0.5, floor=0.1, rival="greedy")
    rival = {1: [0.8, 1.0], 2: [0.4, 0.6], 3: [20, 20]}
    curriculum = Curriculum(settings, [1, 3], rival_scores=rival.pop)
    curriculum.record([], [], 1)
    assert curriculum.weights() == pytest.approx([1 / 2, 1 / 6, 1 / 6, 1 / 6])
    # Half a deviation behind, level, and far ahead.
    curriculum.record([1, 2, 3], [0.85, 0.5, 21], 1)
    need = np.array([math.e, 1, math.e**-2])
    assert curriculum.weights() == pytest.approx([1 / 2, *(0.1 / 3 + 0.9 * need / need.sum()) / 2])


def test_the_rival_is_a_baseline_that_plays_the_stages_own_sources():
    stages = "curriculum.stages=[{name: both, scenarios: [{trains: 1, stations: 2}, {trains: 8, stations: 2}]}]"
    changes = [stages, "generator={}", "options={}"]
    curriculum = Curriculum.of(load_experiment("rail-quick", [*changes, "curriculum.rival=shortest-path"]))
    curriculum.record([0, 1], [0.9, 1.0], 1)
    alone, crowded = curriculum.weights()
    assert alone > 3 * crowded
    with pytest.raises(InputError, match=r"curriculum\.rival.*no baseline 'gredy'"):
        load_experiment("rail-quick", ["curriculum.rival=gredy"])
    with pytest.raises(InputError, match="no effect without `mode: staged`"):
        load_experiment("rail-quick", ["curriculum.rival=greedy", "curriculum.mode=adaptive"])
