import json
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

from wayside.config import load_experiment
from wayside.player import load_player
from wayside.run_folder import RunFolder
from wayside.train import train
from wayside_envs.errors import InputError

TESTS = Path(__file__).parents[1]


def curves(run):
    events = EventAccumulator(str(run / "tensorboard"), size_guidance={"tensors": 0}).Reload()
    tags = events.Tags()["tensors"]
    return {tag: [make_ndarray(point.tensor_proto).item() for point in events.Tensors(tag)] for tag in tags}


def addresses_of_family(process):
    """The local address of each listener, and the remote one of each connection."""
    addresses = set()
    try:
        for member in [process, *process.children(recursive=True)]:
            for socket in member.net_connections():
                if socket.raddr or socket.status == psutil.CONN_LISTEN:
                    addresses.add((socket.raddr or socket.laddr).ip.removeprefix("::ffff:"))
    except (psutil.NoSuchProcess, psutil.AccessDenied):
        pass
    return addresses


def test_the_command_trains_quietly_on_loopback_and_leaves_the_home_alone(config_file, tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    variables = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    command = [Path(sys.executable).with_name("wayside"), "train", config_file, "resources.runners=1"]
    process = psutil.Popen(
        command,
        cwd=tmp_path,
        env=variables | {"HOME": str(home), "PYTHONPATH": str(TESTS)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    addresses = set()
    for _ in range(600):
        addresses |= addresses_of_family(process)
        try:
            output, errors = process.communicate(timeout=0.5)
            break
        except subprocess.TimeoutExpired:
            continue
    else:
        process.terminate()
        pytest.fail("the command hangs")

    assert (process.returncode, errors) == (0, "")
    assert addresses - {"::1"} == {"127.0.0.1"}
    assert not list(home.iterdir())
    assert "100%" in output
    table = {line.split()[0]: line.split()[1:] for line in output.splitlines() if line.strip()}
    assert table["trained"] == ["untrained", "signs/random"]
    assert float(table["score"][0]) == 1 > 0.8 > float(table["score"][1])
    (run,) = (tmp_path / "runs").glob("toy-*")
    assert json.loads((run / "run.json").read_text())["command"].endswith("toy.yaml resources.runners=1")


def test_a_run_explains_itself(experiment, ray_running, tmp_path):
    stages = "[{name: a, scenarios: {agents: 4}, advance: {decisions: 3000}}, {name: b, scenarios: {agents: 9}}]"
    toy = experiment(f"curriculum.stages={stages}", "validation.every=5000", "seed=3")
    run = train(toy, tmp_path / "run")

    assert load_experiment(run / "config.yaml").config == toy.config
    description = json.loads((run / "run.json").read_text())
    assert (description["format"], description["seed"]) == (1, 3)
    assert {"python", "wayside", "ray", "torch"} <= description["versions"].keys()
    (checkpoint,) = (run / "checkpoints").iterdir()
    assert 20_000 <= int(checkpoint.name) < 21_500
    assert len({(folder / "policy" / "policy.safetensors").read_bytes() for folder in (run, checkpoint)}) == 1
    assert load_player(run, "toy_domains:SIGNS").domain is toy.domain

    logged = curves(run)
    assert len(logged["validation/score"]) == 4
    assert logged["validation/score"][-1] == 1
    assert logged["episode/score"][-1] > logged["episode/score"][0] + 0.3
    assert (logged["curriculum/stage"][0], logged["curriculum/stage"][-1]) == (1, 2)
    manual = (TESTS.parent / "docs" / "training.md").read_text()
    assert [tag for tag in logged if f"`{tag}`" not in manual] == []


def test_a_run_never_overwrites_a_folder(experiment, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="already exists"):
        train(experiment(), tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["toy.yaml"]

    monkeypatch.chdir(tmp_path)
    runs = [RunFolder.create(experiment(), None) for _ in range(3)]
    assert len({run.path for run in runs}) == 3
    for run in runs:
        run.close()


def test_a_checkpoint_appears_whole_or_not_at_all_and_the_latest_two_are_kept(experiment, tmp_path):
    def write(folder):
        (Path(folder) / "weights").write_text("whole")

    def write_to_a_full_disk(folder):
        (Path(folder) / "weights").write_text("wh")
        raise OSError("No space left on device")

    run = RunFolder.create(experiment(), tmp_path / "run")
    for decisions in (9, 10, 11):
        run.add_checkpoint(decisions, write)
    with pytest.raises(OSError, match="No space"):
        run.add_checkpoint(12, write_to_a_full_disk)
    run.close()
    kept = {int(folder.name): (folder / "weights").read_text() for folder in (run.path / "checkpoints").iterdir()}
    assert kept == {10: "whole", 11: "whole"}


def test_more_runners_than_a_running_cluster_has_room_for_is_an_error(experiment, ray_running, tmp_path):
    with pytest.raises(InputError, match="4 runners need a CPU each, and the Ray cluster has 3"):
        train(experiment("resources.runners=4"), tmp_path / "run")
    assert not list((tmp_path / "run").iterdir())
