import math

import pytest

from wayside.storage.paths import locate
from wayside.sweep.config import SweepConfig
from wayside.sweep.ranking import Group, ranked
from wayside.sweep.search import propose
from wayside.sweep.trial_folder import Round, TrialFolder
from wayside.training.progress import Progress


def trial(*scores, status="finished", name="001", **point):
    made = TrialFolder(locate(name), point, 0, Progress())
    made.state.status = status
    made.state.rounds = [Round(decisions=index, score=score) for index, score in enumerate(scores)]
    return made


def interval(group, bounds=(-math.inf, math.inf)):
    return group.entry(SweepConfig(base=""), bounds)["score_interval"]


def test_seeds_give_a_mean_and_students_interval():
    group = Group([trial(9, 1), trial(9, 2), trial(9, 3)])
    half = 4.303 / math.sqrt(3)
    assert group.score == 2
    assert interval(group) == pytest.approx([2 - half, 2 + half], abs=1e-3)
    assert interval(group, (0, 4)) == [0, 4]
    assert interval(Group([trial(1)])) is None


def test_no_setting_wins_on_its_surviving_seeds_or_on_an_early_score():
    order = [
        Group([trial(0, 0, -1), trial(0, 0, -1)]),
        Group([trial(0, 0, -2), trial(0, 0, -2)]),
        Group([trial(0, 4, 99), trial(0, 2, status="stopped")]),
        Group([trial(50, status="stopped"), trial(50, status="stopped")]),
        Group([trial(0, 0, 99), trial(status="failed")]),
        Group([trial(99, status="failed"), trial(status="failed")]),
    ]
    assert ranked(order[::-1]) == order
    assert [group.score for group in order] == [-1, -2, 3, 50, 99, None]


def test_optuna_closes_in_on_the_best_and_away_from_failures():
    space = {"x": {"uniform": [0, 1]}, "kind": {"choice": ["sound", "failing"]}}
    config, tried = SweepConfig(base="", space=space, search="optuna", samples=40), []
    for _ in range(config.samples):
        point = propose(config, tried)
        status = "finished" if point["kind"] == "sound" else "failed"
        tried.append(Group([trial(-abs(point["x"] - 0.8), status=status, **point)]))
    # By chance, one in five would be sound and this near.
    assert sum(group.status == "finished" and group.score > -0.2 for group in tried[-20:]) >= 12


def test_optuna_tries_no_setting_twice():
    config, tried = SweepConfig(base="", space={"x": {"grid": [1, 2, 3]}}, search="optuna", samples=9), []
    while point := propose(config, tried):
        tried.append(Group([trial(point["x"], **point)]))
    assert sorted(group.point["x"] for group in tried) == [1, 2, 3]
