import pytest
import yaml

from wayside.config import load_experiment

TOY = {
    "domain": "toy_domains:SIGNS",
    "stop": {"decisions": 8000},
    "network": {"hidden": [16]},
    "learning": {"batch_size": 1000, "minibatch_size": 250, "learning_rate": 0.01},
    "resources": {"runners": 0, "scenes": 8},
    "curriculum": {
        "stages": [
            {"name": "few", "scenarios": {"agents": 6}, "advance": {"decisions": 2000}},
            {"name": "many", "scenarios": {"agents": 12}},
        ]
    },
    "validation": {"every": 3000},
}


@pytest.fixture
def config_file(tmp_path):
    path = tmp_path / "toy.yaml"
    path.write_text(yaml.safe_dump(TOY))
    return path


@pytest.fixture
def experiment(config_file):
    return lambda *overrides: load_experiment(config_file, overrides)


@pytest.fixture
def run(tmp_path):
    return tmp_path / "run"
