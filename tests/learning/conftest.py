import pytest

from wayside.evaluate import evaluate, summarize
from wayside.learning.algorithm import algorithm_config

TOY = {
    "domain": "toy_domains:SIGNS",
    "stop": {"decisions": 20_000},
    "network": {"hidden": [32]},
    "learning": {"batch_size": 1000, "minibatch_size": 250, "learning_rate": 0.01},
    "resources": {"runners": 0, "scenes": 8},
    "curriculum": {"stages": [{"name": "twelve", "scenarios": {"agents": 12}}]},
}


@pytest.fixture
def toy_config():
    return TOY


@pytest.fixture
def build(experiment, ray_running):
    built = []

    def build_algorithm(*overrides):
        built.append(algorithm_config(experiment(*overrides)).build_algo())
        return built[-1]

    yield build_algorithm
    for algorithm in built:
        algorithm.stop()


@pytest.fixture
def trained_score(build):
    def train_and_evaluate(*overrides):
        algorithm = build(*overrides)
        while not algorithm.train()["done"]:
            pass
        toy = algorithm.experiment
        return summarize(evaluate(toy.domain, toy.options, algorithm.export().factory, toy.validation, range(40)))[
            "score"
        ]

    return train_and_evaluate
