import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from curves import curves
from object_store import sealed
from wayside.config import load_experiment
from wayside.player import load_player
from wayside.training.loop import train
from wayside.training.progress import Progress
from wayside_envs.errors import InputError

TESTS = Path(__file__).parents[1]
CELL = """
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from toy_domains import SIGNS, ToyDomain
from wayside.config import load_experiment
from wayside.training.loop import train
from wayside_envs.contract import ENDED, Settings

class Prize(Settings):
    prize: float = 1

class Doors(ToyDomain):
    name, sizes, options = "<doors>", SIGNS.sizes, Prize

    def play(self, count, rng):
        doors, end = (yield self.rows(np.arange(count))), self.rows(np.arange(count), ENDED)
        end.reward[:] = len({*doors}) / 4
        return end, len({*doors}) / 4

config = {
    "domain": Doors(), "options": {"prize": 2}, "stop": {"decisions": 2000},
    "learning": {"batch_size": 1000}, "curriculum": {"stages": [{"name": "all", "scenarios": {"agents": 8}}]},
}
first = train(load_experiment(config, {"resources.runners": 0}), "first")
second = ThreadPoolExecutor().submit(train, load_experiment(config, {"resources.runners": 1}), "second").result()
for run in (first, second):
    assert (run.policy.domain, run.policy.options.prize, run.policy.acting) == (config["domain"], 2, "sampled")
    assert (run.folder / "policy" / "policy.json").is_file()
    assert run.metrics["episode/score"].decisions[-1] == run.decisions >= 2000
    assert run.metrics["validation/score"].values[-1] == np.mean([row["score"] for row in run.results["trained"]]) > 0.5
    assert "&lt;doors&gt;/random" in run._repr_html_()
"""


def addresses_of_family(process):
    """The local address of each listener, and the remote one of each connection."""
    addresses = set()
    with suppress(psutil.NoSuchProcess):
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                for socket in member.net_connections():
                    if socket.raddr or socket.status == psutil.CONN_LISTEN:
                        addresses.add((socket.raddr or socket.laddr).ip.removeprefix("::ffff:"))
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


@sealed
@pytest.mark.parametrize(("key", "learners"), [("learners", 1), ("workers", 2)])
def test_learners_listen_on_loopback_only(experiment, tmp_path, key, learners):
    class Watch(Progress):
        def update(self, *_):
            family = psutil.Process().children(recursive=True)
            counts.append(sum("RemoteLearner" in "".join(child.cmdline()) for child in family))
            addresses.update(addresses_of_family(psutil.Process()))

    counts, addresses = [], set()
    run = train(experiment(f"resources.{key}={learners}", "stop.decisions=8000"), tmp_path / "run", progress=Watch())
    assert max(counts) == learners
    assert addresses - {"::1"} == {"127.0.0.1"}
    assert run.metrics["validation/score"].values[-1] > 0.9


def test_a_notebook_trains_its_own_domain_twice_and_in_a_thread_and_prints_nothing(tmp_path):
    variables = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    variables["PYTHONPATH"] = str(TESTS)
    cell = subprocess.run([sys.executable, "-c", CELL], cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert (cell.stderr, cell.stdout, cell.returncode) == ("", "", 0)


def test_a_run_explains_itself(experiment, ray_running, tmp_path):
    stages = "[{name: a, scenarios: {agents: 4}, advance: {decisions: 3000}}, {name: b, scenarios: {agents: 9}}]"
    toy = experiment(f"curriculum.stages={stages}", "validation.every=5000", "seed=3")
    run = train(toy, tmp_path / "run").folder

    assert load_experiment(run / "config.yaml").config == toy.config
    description = json.loads((run / "run.json").read_text())
    assert (description["format"], description["seed"]) == (2, 3)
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
    with pytest.raises(InputError, match="the runners need 4 CPUs, and the Ray cluster has 3"):
        train(experiment("resources.runners=4"), tmp_path / "run")
    assert {file.name for file in (tmp_path / "run").iterdir()} <= {".lock"}
