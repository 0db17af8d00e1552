"""What `wayside submit` uploads for a teacher, in a run and in a sweep."""

import shutil
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest

from wayside.cluster.bundle import pack
from wayside.config import load_experiment
from wayside.sweep.checks import check_sweep
from wayside.sweep.config import Sweep

STORED = Path(__file__).parents[1] / "stored" / "run-1"
TEACHERS = "{grid: [../earlier, rail/greedy, rail/pretrained]}"


@pytest.mark.parametrize("verb", ["train", "sweep"])
def test_a_stored_teacher_travels_without_the_rest_of_its_run(verb, tmp_path, monkeypatch):
    shutil.copytree(STORED, tmp_path / "user/earlier")
    (tmp_path / "user/project").mkdir()
    monkeypatch.chdir(tmp_path / "user/project")
    Path("train.yaml").write_text(
        "{domain: rail, stop: {minutes: 1}, curriculum: {stages: rail/small}, teacher: {policy: ../earlier}}"
    )
    Path("sweep.yaml").write_text(f"{{base: train.yaml, space: {{teacher.policy: {TEACHERS}}}}}")
    expected = load_experiment("train.yaml")

    _, _, config, *overrides = pack(f"{verb}.yaml", [], tmp_path / "job.zip")
    with ZipFile(tmp_path / "job.zip") as archive:
        archive.extractall(tmp_path / "job")
        sent = [Path(name).name for name in archive.namelist() if not name.endswith(".yaml")]
    monkeypatch.chdir(tmp_path / "job")
    shutil.rmtree(tmp_path / "user")

    assert sent == ["policy.json", "policy.safetensors"]
    found = load_experiment(config, overrides) if verb == "train" else check_sweep(Sweep(config, overrides))[0]
    simulator = found.domain.simulator(1, lambda _: found.stages[0][0].draw(0), found.options)
    rows = simulator.reset()
    np.testing.assert_array_equal(found.teacher(simulator, 0)(rows), expected.teacher(simulator, 0)(rows))
