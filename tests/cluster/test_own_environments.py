"""Environments from outside the package."""

import re
from pathlib import Path

from wayside.config import load_experiment
from wayside.evaluate import evaluate, summarize
from wayside.learning.algorithm import algorithm_config

PAGE = Path(__file__).parents[2] / "docs" / "adding.md"


def scores_of_random_and_trained(experiment):
    algorithm = algorithm_config(experiment).build_algo()
    while not algorithm.train()["done"]:
        pass
    policies = experiment.domain.baselines["random"], algorithm.export().factory
    algorithm.stop()
    return [
        summarize(evaluate(experiment.domain, experiment.options, policy, experiment.validation, range(30)))["score"]
        for policy in policies
    ]


def test_the_manuals_compiled_domain_is_learned(ray_running, tmp_path, monkeypatch):
    blocks = dict(re.findall(r"^```(\w+)\n(.*?)^```", PAGE.read_text(), re.DOTALL | re.MULTILINE))
    (tmp_path / "trams.py").write_text(blocks["python"])
    (tmp_path / "trams.yaml").write_text(blocks["yaml"])
    monkeypatch.syspath_prepend(tmp_path)
    random, trained = scores_of_random_and_trained(load_experiment(tmp_path / "trams.yaml"))
    assert random < 0.5
    assert trained == 1


def test_a_pettingzoo_environment_that_others_wrote_is_learned(ray_running):
    # With one agent, the task is learned in seconds.
    quick = ["options.kwargs.N=1", "resources.runners=0", "stop.decisions=20e3", "learning.batch_size=1000"]
    random, trained = scores_of_random_and_trained(load_experiment("spread", quick))
    assert random / 1.5 < trained < 0
