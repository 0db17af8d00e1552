"""Each command on each domain, from the installed wheel and with nothing of the checkout in reach."""

import io
import json
import re
import shlex
import subprocess
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipFile

import pytest
import requests
import yaml
from PIL import Image


class Case(NamedTuple):
    domain: str
    scenario: str
    policy: str
    """The best that comes with the domain."""
    options: tuple[str, ...] = ()

    @property
    def flags(self):
        return [f"--option={option}" for option in self.options]


CASES = [
    Case("rail", "rail/small", "rail/pretrained"),
    Case("cargo", "cargo/task_3_multimodal", "cargo/pretrained"),
    Case("signals", "signals/easy", "signals/pretrained"),
    Case("dispatch", "dispatch/small", "dispatch/pretrained"),
    Case("logiflow", "logiflow/easy", "logiflow/pretrained"),
    Case("pettingzoo", "pettingzoo/default", "pettingzoo/random", ("env=mpe2.simple_spread_v4",)),
]


@pytest.fixture(scope="module", params=CASES, ids=lambda case: case.domain)
def case(request):
    return request.param


@pytest.fixture(scope="module")
def config(case, installed):
    settings = {
        "domain": case.domain,
        "options": dict(option.split("=") for option in case.options),
        "stop": {"decisions": 200},
        "network": {"hidden": [8]},
        "learning": {"batch_size": 100, "minibatch_size": 50, "epochs": 1},
        "resources": {"runners": 0, "scenes": 2},
        "curriculum": {"stages": case.scenario},
        "validation": {"episodes": 1, "baselines": ["random"]},
    }
    (installed.work / f"{case.domain}.yaml").write_text(yaml.safe_dump(settings))
    return f"{case.domain}.yaml"


@pytest.fixture(scope="module")
def run(case, config, wayside, installed):
    wayside("train", config, "--out", f"runs/{case.domain}")
    return installed.work / "runs" / case.domain


def test_the_wheel_has_every_file_of_the_packages(installed):
    names = [re.sub("^(bridge|envs|platform)/", "", name) for name in installed.sources]
    names = [re.sub("^configs/", "wayside_configs/", name) for name in names]
    assert "wayside_envs/cargo/pretrained/policy.safetensors" in names
    assert [name for name in names if not (installed.site / name).is_file()] == []


def test_nothing_of_the_checkout_can_be_imported(installed):
    script = """
import importlib.metadata as metadata, importlib.util as util, json, sys
names = "wayside", "wayside_configs", "wayside_envs", "wayside_flatland"
homes = [util.find_spec(name).origin for name in names] + [str(metadata.distribution("wayside").locate_file(""))]
print(json.dumps([homes, sys.path, [finder.__module__ for finder in sys.meta_path]]))
"""
    homes, path, finders = json.loads(installed.run("python", "-c", script))
    assert all(Path(home).is_relative_to(installed.site) for home in homes)
    folders = [installed.work / folder for folder in path if folder not in installed.borrowed]
    assert not any(folder.is_relative_to(installed.root) for folder in folders)
    assert all(finder.startswith("_frozen_importlib") for finder in finders)


def test_list_names_what_is_shipped(installed):
    listed = installed.run("wayside", "list").split()
    configs = [Path(name).stem for name in installed.sources if re.fullmatch(r"configs/.*\.yaml", name)]
    assert {*configs, *(name for case in CASES for name in (case.scenario, case.policy))} <= {*listed}


def test_a_shipped_config_trains_with_a_runner_on_a_ray_of_its_own(installed):
    small = "stop.decisions=200", "learning.batch_size=100", "learning.minibatch_size=50", "validation.episodes=1"
    installed.run("wayside", "train", "logiflow", *small, "resources.runners=1", "resources.scenes=2", "--out", "own")
    assert json.loads((installed.work / "own/policy/policy.json").read_text())["domain"] == "logiflow"


def test_train_and_evaluate(case, run, wayside, tmp_path):
    assert json.loads((run / "policy/policy.json").read_text())["domain"] == case.domain
    wayside("evaluate", run, case.scenario, "--episodes=2", "--json", tmp_path / "scores.json", *case.flags)
    found = json.loads((tmp_path / "scores.json").read_text())
    first, second = (episode["score"] for episode in found["episodes"])
    assert found["summary"]["score"] == pytest.approx((first + second) / 2)


def test_sweep(case, config, wayside, installed):
    sweep, out = installed.work / f"sweep-{case.domain}.yaml", installed.work / "sweeps" / case.domain
    sweep.write_text(yaml.safe_dump({"base": config, "space": {"learning.clip": {"grid": [0.3]}}, "rounds": 1}))
    wayside("sweep", sweep.name, "--out", out)
    assert yaml.safe_load((out / "best.yaml").read_text())["learning"]["clip"] == 0.3


def test_compare(case, run, wayside, tmp_path):
    flags = "--episodes=2", "--workers=1", "--json", tmp_path / "scores.json", *case.flags
    wayside("compare", run, case.policy, "--on", case.scenario, *flags)
    episodes = json.loads((tmp_path / "scores.json").read_text())["episodes"]
    assert len({(episode["policy"], episode["seed"]) for episode in episodes}) == 4


def test_report(case, run, wayside):
    wayside("report", run, "--on", case.scenario, "--episodes=1", "--workers=1", *case.flags)
    page = (run / "report.html").read_text()
    assert "<svg" in page and f"{case.domain}/random" in page


def test_replay(case, wayside, tmp_path):
    command = "replay", case.policy, case.scenario, *case.flags, "--out"
    if case.domain == "pettingzoo":
        assert "no viewer" in wayside(*command, tmp_path / "episode.html", status=2)
        return
    wayside(*command, tmp_path / "episode.html")
    assert "<canvas" in (tmp_path / "episode.html").read_text()
    wayside(*command, tmp_path / "episode.gif")
    with Image.open(tmp_path / "episode.gif") as animation:
        assert animation.n_frames > 5


def test_export(case, run, wayside, tmp_path):
    if case.domain not in ("rail", "signals"):
        assert "no format to export to" in wayside("export", run, tmp_path / "out", *case.flags, status=2)
        return
    wayside("export", run, tmp_path / "out")
    (weights,) = (file for file in (tmp_path / "out").rglob("policy.safetensors") if "pretrained" not in file.parts)
    assert weights.read_bytes() == (run / "policy/policy.safetensors").read_bytes()


def test_serve_and_agent(case, wayside, installed, tmp_path):
    agent = "agent", case.scenario, "--policy", case.policy, "--seed=1", *case.flags
    with installed.start("wayside", "serve", case.scenario, "--port=0", *case.flags, stderr=subprocess.PIPE) as server:
        try:
            said = ""
            while "Serving at" not in said and (line := server.stderr.readline()):
                said += line
            assert "Serving at" in said
            url = re.search(r"http://\S+", said)[0]
            assert requests.get(f"{url}/web", timeout=60).ok
            served = wayside(*agent, "--url", url)
        finally:
            server.terminate()
    wayside("evaluate", case.policy, case.scenario, "--seed=1", "--json", tmp_path / "scores.json", *case.flags)
    (episode,) = json.loads((tmp_path / "scores.json").read_text())["episodes"]
    for output in (served, wayside(*agent)):
        assert re.search(r"\[END\] .* score=(\S+)", output)[1] == f"{episode['score']:.2f}"


def test_bench(case, wayside, tmp_path):
    command = "bench", case.domain, "--simulator", "--seconds=0.01", "--json", tmp_path / "bench.json"
    if case.domain == "pettingzoo":
        assert "no benchmark" in wayside(*command, status=2)
        return
    wayside(*command, "--scenario", case.scenario)
    assert min(line["ours"] for line in json.loads((tmp_path / "bench.json").read_text())["lines"]) > 0


def test_submit_sends_a_job_that_trains_from_its_own_files(case, config, run, wayside, job_server, tmp_path):
    assert "not accepted" in wayside("submit", config, "--address", job_server.url, "--out=result", status=2)
    ZipFile(io.BytesIO(job_server.received["PUT"])).extractall(tmp_path)
    program, *arguments = shlex.split(json.loads(job_server.received["POST"])["entrypoint"])
    assert program == "wayside"
    wayside(*arguments, folder=tmp_path)
    weights = "policy/policy.safetensors"
    assert (tmp_path / "result" / weights).read_bytes() == (run / weights).read_bytes()
