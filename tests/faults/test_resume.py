"""Faults that stop a run in this process, and what `--resume` makes of the folder."""

import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from curves import assert_unbroken, checkpoints, curves
from object_store import ObjectStore
from toy_domains import ScriptedSimulator
from wayside.cli.progress import Display
from wayside.learning.algorithm import PPO
from wayside.policy import NetworkPolicy
from wayside.storage.checkpoint_state import read_state
from wayside.storage.paths import locate
from wayside.training.loop import train
from wayside_envs.errors import InputError, RunError

pytestmark = pytest.mark.usefixtures("ray_running")


@pytest.fixture
def before_iteration(monkeypatch):
    """Has a function called with the algorithm before each iteration."""
    step = PPO.training_step
    return lambda hook: monkeypatch.setattr(PPO, "training_step", lambda self: (hook(self), step(self))[1])


def newest(run):
    return run / "checkpoints" / f"{checkpoints(run)[-1]:012}"


def contents(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_a_resumed_run_is_the_one_that_was_saved_and_a_finished_one_only_reports(
    experiment, run, tmp_path, before_iteration, capsys
):
    first = train(experiment(), run)
    assert capsys.readouterr() == ("", "")
    saved, stored = read_state(newest(run)), contents(newest(run))

    before_iteration(lambda _: pytest.fail("a finished run trains"))
    second = train(experiment(), run, resume=True, progress=Display(None))
    assert "has spent its budget" in capsys.readouterr().out
    assert (second.headline, second.results) == (first.headline, first.results)

    def save_once(algorithm):
        assert not (run / "policy").exists()
        if not (tmp_path / "again").exists():
            algorithm.save(str(tmp_path / "again"))

    before_iteration(save_once)
    train(experiment("stop.decisions=12000", "resources.scenes=4"), run, resume=True)
    again = read_state(tmp_path / "again")
    assert saved["optimizers"] and saved["curriculum"]["stage"] == 1
    assert contents(tmp_path / "again")[Path("checkpoint.safetensors")] == stored[Path("checkpoint.safetensors")]
    assert all(again[key] == saved[key] for key in ("iteration", "decisions", "curriculum"))
    assert again["seconds"] >= saved["seconds"]
    assert 12_000 <= checkpoints(run)[-1] < 13_500
    assert len(json.loads((run / "run.json").read_text())["resumed"]) == 2
    assert_unbroken(run)


def test_checkpoints_come_by_the_clock_and_minutes_stay_spent(experiment, run, before_iteration):
    def take_twelve_seconds(algorithm):
        seen.append(checkpoints(run)[-1:] == [algorithm.decisions])
        algorithm.started -= 12
        if len(seen) == 5:
            raise RuntimeError("the machine is lost")

    seen, toy = [], experiment("stop={minutes: 1.9}", "stop.decisions=null", "validation.every=1e9")
    before_iteration(take_twelve_seconds)
    with pytest.raises(RuntimeError, match="is lost"):
        train(toy, run)
    # A third iteration would end after more than 30 seconds.
    assert seen == [False, False, True, False, True]
    train(toy, run, resume=True)
    state = read_state(newest(run))
    assert state["seconds"] >= 114
    assert state["iteration"] <= 10


def test_a_signal_breaks_off_a_slow_validation_and_loses_no_training(experiment, run, monkeypatch, capsys):
    def play_slowly(policy, simulator, seed):
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(60)
        pytest.fail("the validation goes on")

    handler = signal.getsignal(signal.SIGTERM)
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="143"):
        patch.setattr(NetworkPolicy, "factory", play_slowly)
        train(experiment(), run)
    assert signal.getsignal(signal.SIGTERM) is handler
    (step,) = checkpoints(run)
    assert_unbroken(run)
    assert "validation/score" not in curves(run)

    train(experiment(), run, resume=True)
    assert curves(run)["validation/score"][0][0] == step


def test_a_nan_loss_leaves_the_last_checkpoint_and_a_damaged_one_is_passed_over(experiment, run, monkeypatch, capsys):
    def spoilt_step(simulator, actions, step=ScriptedSimulator.step):
        rows = step(simulator, actions)
        rows.reward[:] = np.nan if len(checkpoints(run)) == 2 else rows.reward
        return rows

    with monkeypatch.context() as patch, pytest.raises(RunError, match="not a finite number") as stop:
        patch.setattr(ScriptedSimulator, "step", spoilt_step)
        train(experiment(), run)
    assert f"The last good checkpoint is {newest(run)}" in str(stop.value)
    assert all(np.isfinite(array).all() for array in read_state(newest(run))["modules"]["shared"].values())

    older, damaged = checkpoints(run)
    file = newest(run) / "checkpoint.safetensors"
    file.write_bytes(file.read_bytes()[:-50])
    train(experiment(), run, resume=True, progress=Display(None))
    output = capsys.readouterr().out
    assert f"{file}: damaged" in output
    assert f"after {older:,} decisions" in output.partition("Resuming")[2]
    assert (run / "damaged" / f"{damaged:012}" / "checkpoint.json").exists()
    assert len(curves(run)["validation/score"]) == 3
    assert_unbroken(run)


@pytest.fixture
def small_disk(tmp_path):
    """A real filesystem of 1 MB, which lasts as long as the process that mounted it."""
    if not shutil.which("unshare"):
        pytest.skip("needs Linux")
    script = 'mount -t tmpfs -o size=1m small "$0" && echo mounted && read line'
    (tmp_path / "disk").mkdir()
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, tmp_path / "disk"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("this user may not mount a filesystem")
        yield Path(f"/proc/{holder.pid}/root{tmp_path}/disk")


def test_a_full_disk_stops_the_run_with_its_last_checkpoint_whole(experiment, small_disk, before_iteration):
    run, filler = small_disk / "run", small_disk / "filler"

    def fill_the_disk(algorithm):
        if checkpoints(run) and not filler.exists():
            filler.write_bytes(bytes(shutil.disk_usage(small_disk).free - 8192))

    before_iteration(fill_the_disk)
    with pytest.raises(RunError, match=r"checkpoints/\d+: cannot be written: No space left on device\. The last"):
        train(experiment(), run)
    assert [folder.name for folder in (run / "checkpoints").iterdir()] == [newest(run).name]
    assert 3000 <= read_state(newest(run))["decisions"] < 6000

    filler.write_bytes(b"")
    train(experiment(), run, resume=True)
    assert checkpoints(run)[-1] >= 8000
    assert_unbroken(run)


def test_a_run_on_an_object_store_stops_and_resumes(experiment, run, before_iteration, monkeypatch):
    monkeypatch.setattr(ObjectStore, "objects", {})
    uri = "fsspec+objects://bucket/night"
    before_iteration(lambda algorithm: algorithm.iteration == 4 and signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        train(experiment(), uri)
    with pytest.raises(InputError, match="already exists"):
        train(experiment(), uri)
    iterations = []
    before_iteration(lambda algorithm: iterations.append(algorithm.iteration))
    train(experiment(), uri, resume=True)

    assert iterations[0] == 5
    locate(uri).download(run)
    toy = experiment()
    assert NetworkPolicy.load(run / "policy", toy.domain, toy.options).actors
    assert_unbroken(run)
    assert not (run / ".lock").exists()
