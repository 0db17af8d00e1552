import json
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from curves import curves
from wayside.config import load_experiment
from wayside.player import load_player
from wayside.training.loop import train
from wayside_envs.errors import InputError

TESTS = Path(__file__).parents[1]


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
    assert (
        float(table["trained"][1]) == 1 > 0.8 > max(float(table[rival][1]) for rival in ("untrained", "signs/random"))
    )
    (run,) = (tmp_path / "runs").glob("toy-*")
    assert json.loads((run / "run.json").read_text())["command"].endswith("toy.yaml resources.runners=1")


def test_a_run_explains_itself(experiment, ray_running, tmp_path):
    stages = "[{name: a, scenarios: {agents: 4}, advance: {decisions: 3000}}, {name: b, scenarios: {agents: 9}}]"
    toy = experiment(f"curriculum.stages={stages}", "validation.every=5000", "seed=3")
    run = train(toy, tmp_path / "run").local

    assert load_experiment(run / "config.yaml").config == toy.config
    description = json.loads((run / "run.json").read_text())
    assert (description["format"], description["seed"]) == (1, 3)
    assert {"python", "wayside", "ray", "torch"} <= description["versions"].keys()
    checkpoint = max((run / "checkpoints").iterdir())
    assert 20_000 <= int(checkpoint.name) < 21_500
    assert len({(folder / "policy" / "policy.safetensors").read_bytes() for folder in (run, checkpoint)}) == 1
    assert load_player(run, "toy_domains:SIGNS").domain is toy.domain

    logged = {tag: [value for _, value in points] for tag, points in curves(run).items()}
    assert len(logged["validation/score"]) == 4
    assert logged["validation/score"][-1] == 1
    assert logged["episode/score"][-1] > logged["episode/score"][0] + 0.3
    assert (logged["curriculum/stage"][0], logged["curriculum/stage"][-1]) == (1, 2)
    manual = (TESTS.parent / "docs" / "training.md").read_text()
    assert [tag for tag in logged if f"`{tag}`" not in manual] == []


def test_more_runners_than_a_running_cluster_has_room_for_is_an_error(experiment, ray_running, tmp_path):
    with pytest.raises(InputError, match="4 runners need a CPU each, and the Ray cluster has 3"):
        train(experiment("resources.runners=4"), tmp_path / "run")
    assert {file.name for file in (tmp_path / "run").iterdir()} <= {".lock"}
