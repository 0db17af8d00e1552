"""Writing a submission, which needs no flatland-rl. test_flatland_bridge.py plays one."""

import re
from pathlib import Path

import pytest

from wayside.cli.main import main
from wayside.policy import NetworkPolicy
from wayside.policy.architecture import SHARED, Architecture, Network
from wayside_envs.rail.domain import RAIL
from wayside_envs.rail.simulator import SPEC, Options

OWN_NETWORK = """
import torch

class Linear(torch.nn.Linear):
    def __init__(self, spec):
        super().__init__(spec.observation_size, len(spec.actions))

    def forward(self, inputs):
        return super().forward(inputs["obs"])
"""


def test_both_dockerfiles_install_only_the_submissions_own_requirements(network, tmp_path):
    assert main(["export", str(network), str(folder := tmp_path / "out")]) == 0
    for name in ("Dockerfile", "starterkit.Dockerfile"):
        assert re.findall(r"pip install .*-r (.*)", (folder / name).read_text()) == ["submission/requirements.txt"]
    assert re.findall(r"^(flatland.*|torch|ray|numpy)", (folder / "submission/requirements.txt").read_text(), re.M) == [
        "flatland-rl==4.3.0"
    ]


@pytest.mark.parametrize("file", [None, "rail_network.py", "rail_networks/linear.py"])
def test_another_network_brings_torch_and_the_users_own_code(file, tmp_path, monkeypatch):
    from wayside.learning.networks import build_actor

    network, flags = Network(kind="gru"), []
    if file:
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).write_text(OWN_NETWORK)
        monkeypatch.syspath_prepend(tmp_path)
        code = f"{file.removesuffix('.py').replace('/', '.')}:Linear"
        network, flags = Network.model_validate({"class": code}), ["--option", f"code={code}"]
    architecture = Architecture(SPEC, network)
    weights = {name: value.numpy() for name, value in build_actor(architecture).state_dict().items()}
    NetworkPolicy(RAIL, Options(), {SHARED: weights}, architecture=architecture).save(tmp_path / "policy")
    assert main(["export", str(tmp_path / "policy"), str(tmp_path / "out"), *flags]) == 0

    submission = tmp_path / "out/submission"
    assert re.search("^torch>=", (submission / "requirements.txt").read_text(), re.MULTILINE)
    if file:
        assert (submission / "vendor" / file).read_text() == OWN_NETWORK
        assert f"'code': [{code!r}]" in (submission / "my_policy.py").read_text()


def test_export_overwrites_nothing_and_leaves_nothing_half_done(tmp_path, monkeypatch, capsys):
    (tmp_path / "Dockerfile").write_text("mine")
    assert main(["export", "rail/random", str(tmp_path)]) == 2
    assert "already exists" in capsys.readouterr().err
    assert main(["export", "rail/nonesuch", str(tmp_path / "new")]) == 2

    def disk_full(*_, **__):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_text", disk_full)
        assert main(["export", "rail/random", str(tmp_path / "new")]) == 2
    assert "No space left" in capsys.readouterr().err
    monkeypatch.setattr(RAIL, "exporter", None)
    assert main(["export", "rail/random", str(tmp_path / "new")]) == 2
    assert "no format to export to" in capsys.readouterr().err
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("Dockerfile", "mine")]
