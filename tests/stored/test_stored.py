"""What earlier releases stored must open whole. The folders here are never changed."""

import shutil
from pathlib import Path

import pytest

from curves import assert_unbroken, checkpoints
from wayside.config import load_experiment
from wayside.evaluate import evaluate
from wayside.player import load_player
from wayside.train import train
from wayside_envs.registry import open_sources

RUN = Path(__file__).with_name("run-1")


@pytest.mark.parametrize("part", ["policy", "checkpoints/000000004980"])
def test_a_policy_of_format_1_scores_what_it_did(part):
    domain, options, factory = load_player(RUN / part)
    rows = evaluate(domain, options, factory, open_sources(domain, "rail/medium"), range(3))
    assert [row["score"] for row in rows] == pytest.approx([0.265083, 0.331171, 0.297467], abs=1e-6)


def test_a_run_of_format_1_resumes(ray_running, tmp_path, capsys):
    run = shutil.copytree(RUN, tmp_path / "run")
    train(load_experiment(run / "config.yaml", ["stop.decisions=6000"]), run, resume=True)
    assert "after 4,980 decisions" in capsys.readouterr().out
    assert checkpoints(run)[-1] >= 6000
    assert_unbroken(run)
