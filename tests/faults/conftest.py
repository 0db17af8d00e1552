import pytest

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
def toy_config():
    return TOY


@pytest.fixture
def run(tmp_path):
    return tmp_path / "run"
