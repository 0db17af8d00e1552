"""Writing a submission, which needs no flatland-rl. test_flatland_bridge.py plays one."""

import re
from pathlib import Path

from wayside.cli.main import main
from wayside_envs.rail.domain import RAIL


def test_both_dockerfiles_install_only_the_submissions_own_requirements(network, tmp_path):
    assert main(["export", str(network), str(folder := tmp_path / "out")]) == 0
    for name in ("Dockerfile", "starterkit.Dockerfile"):
        assert re.findall(r"pip install .*-r (.*)", (folder / name).read_text()) == ["submission/requirements.txt"]
    assert re.findall(r"^(flatland.*|torch|ray|numpy)", (folder / "submission/requirements.txt").read_text(), re.M) == [
        "flatland-rl==4.3.0"
    ]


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
