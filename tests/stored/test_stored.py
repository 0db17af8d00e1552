"""What earlier releases stored must open whole. The folders here are never changed."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml

import wayside
from curves import assert_unbroken, checkpoints
from wayside.cli.progress import Display
from wayside.config import load_experiment
from wayside.evaluate import evaluate
from wayside.player import load_player
from wayside.training.loop import train
from wayside_envs.registry import open_sources

STORED = Path(__file__).parent
SCORES = {
    "run-1": ("rail/medium", [0.265083, 0.331171, 0.297467]),
    "run-2": ("signals/medium", [0.351338, 0.631351, 0.394246]),
    "run-3": ("logiflow/medium", [0.817, 0.855, 0.822]),
}
"""By the format of the run's policies: what the version that wrote it scored on three seeds."""


class Counted:
    """Version 1 of signals showed the episode's demand ahead of time, which now takes the user's counts."""

    def __init__(self, source):
        self.name, self.max_agents, self._source = source.name, source.max_agents, source

    def draw(self, seed):
        scenario = self._source.draw(seed)
        return replace(scenario, counts=np.bincount(scenario.routes, minlength=len(scenario.network.first_lane)))


@pytest.mark.parametrize("name", SCORES)
@pytest.mark.parametrize("part", ["policy", "checkpoints/*"])
def test_a_stored_policy_scores_what_it_did(name, part):
    (folder,), (scenario, scores) = (STORED / name).glob(part), SCORES[name]
    domain, options, factory = load_player(folder)
    (source,) = open_sources(domain, scenario)
    rows = evaluate(domain, options, factory, [Counted(source) if domain.name == "signals" else source], range(3))
    assert [row["score"] for row in rows] == pytest.approx(scores, abs=1e-6)


@pytest.mark.parametrize("name", [*SCORES, "run-2-pettingzoo"])
def test_a_stored_run_resumes(name, ray_running, tmp_path, capsys):
    run = shutil.copytree(STORED / name, tmp_path / "run")
    (stored,) = checkpoints(run)
    train(load_experiment(run / "config.yaml", ["stop.decisions=6000"]), run, resume=True, progress=Display(None))
    assert f"after {stored:,} decisions" in capsys.readouterr().out
    assert checkpoints(run)[-1] >= 6000
    assert_unbroken(run)


def test_scores_from_an_earlier_version_of_the_domain_do_not_compete_with_new_ones(ray_running, tmp_path):
    run = shutil.copytree(STORED / "run-2", tmp_path / "run")
    record = json.loads((run / "validation.json").read_text())
    record["scores"] = dict.fromkeys(record["scores"], 7.0)
    record["episodes"] = {label: [row | {"score": 7.0} for row in rows] for label, rows in record["episodes"].items()}
    (run / "validation.json").write_text(json.dumps(record))
    resumed = wayside.train(run / "config.yaml", {"stop.decisions": 6000}, out=run, resume=True)
    assert all(row["score"] <= 1 for rows in resumed.results.values() for row in rows)
    scores = json.loads((run / "validation.json").read_text())["scores"]
    assert scores.keys() > record["scores"].keys() and max(scores.values()) <= 1


def test_a_run_that_started_from_an_earlier_shipped_policy_resumes(ray_running, tmp_path):
    run, quick = tmp_path / "run", {"learning.batch_size": 500, "learning.minibatch_size": 250, "resources.runners": 0}
    first = {"domain": "signals", "start_from": str(STORED / "signals-1"), "curriculum": {"stages": "signals/medium"}}
    wayside.train(first, quick | {"stop.decisions": 500, "validation": {"episodes": 1, "baselines": []}}, out=run)
    # As 0.2.0 wrote it, when that policy had the name.
    earlier = {"start_from": "signals/pretrained", "network": {"hidden": [64, 64]}}
    (run / "config.yaml").write_text(yaml.safe_dump(yaml.safe_load((run / "config.yaml").read_text()) | earlier))
    wayside.train(run / "config.yaml", {"stop.decisions": 2000}, out=run, resume=True)
    assert checkpoints(run)[-1] >= 2000
    assert load_player(run).network.architecture.network.kind == "mlp"
    assert wayside.train(run / "config.yaml", out=run, resume=True).decisions == checkpoints(run)[-1]
