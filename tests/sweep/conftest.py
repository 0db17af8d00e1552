from pathlib import Path

import pytest
import yaml

from wayside.storage.claim import Claim
from wayside.storage.paths import locate
from wayside.sweep.checks import check_sweep
from wayside.sweep.config import Sweep
from wayside.sweep.folder import SweepFolder
from wayside.training.progress import Progress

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


@pytest.fixture
def sweep_folder(sweep_file):
    """Opens such a sweep in out/, without Ray."""

    def open_folder(*lines):
        sweep = Sweep(sweep_file(*lines))
        return SweepFolder(Claim(locate("out"), locate("out")), sweep, check_sweep(sweep), Progress())

    return open_folder
