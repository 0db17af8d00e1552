from pathlib import Path

import pytest
import yaml

TOY = {
    "domain": "toy_domains:SIGNS",
    "stop": {"decisions": 8000},
    "network": {"hidden": [32]},
    "learning": {"batch_size": 1000, "minibatch_size": 250, "learning_rate": 0.01, "final_learning_rate": 0},
    "resources": {"runners": 0, "scenes": 8},
    "curriculum": {"stages": [{"name": "twelve", "scenarios": {"agents": 12}}]},
    "validation": {"scenarios": {"agents": 9}, "episodes": 8},
}


@pytest.fixture
def sweep_file(tmp_path, monkeypatch):
    """Writes a sweep over the toy config, in the working directory. Its text begins on line 2."""
    monkeypatch.chdir(tmp_path)
    Path("toy.yaml").write_text(yaml.safe_dump(TOY))

    def write(*lines):
        Path("s.yaml").write_text("\n".join(["base: toy.yaml", *lines]))
        return "s.yaml"

    return write
