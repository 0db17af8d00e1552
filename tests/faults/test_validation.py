"""Which way of acting a run's policies get, and on which seeds they are judged."""

import json

import numpy as np
import pytest

from curves import curves
from stand_in_run import add_checkpoint, go_on, linear_policy, open_run, refused
from toy_domains import SIGNS, ToyDomain
from wayside.config import load_experiment
from wayside.evaluate import evaluate
from wayside.learning.seeds import TRAINING_SEEDS
from wayside.policy import NetworkPolicy
from wayside.storage.validation_record import FIRST_SEED
from wayside.training.validation import RunValidator
from wayside_envs.contract import ENDED
from wayside_envs.registry import load_domain, open_sources


class Doors(ToyDomain):
    """Agents that see the same must spread over four doors. The score is the share of doors in use."""

    name, sizes = "doors", SIGNS.sizes

    def play(self, count, rng):
        agents = np.arange(count)
        doors = yield self.rows(agents)
        return self.rows(agents, ENDED), len({*doors}) / 4


def acting(toy, export):
    return NetworkPolicy.load(export, toy.domain, toy.options).acting


@pytest.mark.parametrize(
    ("domain", "better", "worse"), [(Doors(), "sampled", "likeliest"), (SIGNS, "likeliest", "sampled")]
)
def test_policies_act_in_the_way_that_validates_better(toy_config, run, domain, better, worse):
    toy = load_experiment(toy_config | {"domain": domain})
    network, first, second = linear_policy(toy, np.eye(4)), *(run / f"checkpoints/{n:012}/policy" for n in (1000, 2000))
    with open_run(toy, run) as folder:
        validator = RunValidator(folder)
        folder.begin(network)
        add_checkpoint(folder, 1000, network)
        assert acting(toy, first) == "sampled"
        validator.validate(1000)
        add_checkpoint(folder, 2000, network.with_acting(worse))
        assert acting(toy, first) == acting(toy, second) == better
        results = validator.finish()

    logged = {tag.removeprefix("validation/"): points[-1][1] for tag, points in curves(run).items()}
    assert logged["score"] == logged[f"score_{better}"] > logged[f"score_{worse}"] + 0.2
    for label, name in {"trained": "policy", "untrained": "untrained"}.items():
        stored = NetworkPolicy.load(run / name, toy.domain, toy.options)
        seeds = [episode["seed"] for episode in results[label]]
        assert stored.acting == better
        assert results[label] == evaluate(toy.domain, toy.options, stored.factory, toy.validation, seeds)
    with open_run(toy, run, resume=True) as folder:
        assert RunValidator(folder).finish() == results
    assert acting(toy, run / "policy") == better


@pytest.mark.parametrize("name", ["rail", "cargo", "signals", "logiflow"])
def test_validation_has_seeds_of_its_own_that_every_domain_takes(name):
    seeds = [FIRST_SEED, FIRST_SEED + 99_999]
    assert 10**8 < seeds[0] < seeds[-1] < TRAINING_SEEDS.start
    domain = load_domain(name)
    (source, *_) = open_sources(domain, f"{name}/{next(iter(domain.scenarios))}")
    assert all(source.draw(seed).agent_count > 0 for seed in seeds)


def test_a_stored_run_keeps_the_seeds_that_it_began_with(experiment, run):
    with open_run(experiment(), run) as folder:
        go_on(folder, until=1000)
    scores = json.loads((run / "validation.json").read_text())["scores"]
    (run / "validation.json").write_text(json.dumps({"format": 1, "scores": scores, "episodes": {}}))
    for until in (2000, 3000):
        with open_run(experiment(), run, resume=True) as folder:
            results = go_on(folder, until).finish()
        assert [[episode["seed"] for episode in played] for played in results.values()] == [[0, 1, 2, 3]] * 3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"format": 99, "scores": {}, "episodes": {}}, "has format 99"),
        ({"scores": {}, "episodes": {}}, "damaged.*delete it"),
        ({"format": 1, "scores": {"1000": "high"}, "episodes": {}}, "damaged.*delete it"),
    ],
)
def test_a_record_that_cannot_be_read_is_refused(experiment, run, content, message):
    with open_run(experiment(), run) as folder:
        go_on(folder, until=1000)
    (run / "validation.json").write_text(json.dumps(content))
    refused(experiment(), run, rf"validation\.json: {message}")
