"""The run's folder without Ray: stand-in checkpoints, on a disk and on an object store."""

import json
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from curves import assert_unbroken, checkpoints, curves
from object_store import ObjectStore
from toy_domains import SIGNS
from wayside.config import load_experiment
from wayside.evaluate import print_comparison
from wayside.policy import NetworkPolicy
from wayside.storage import lock
from wayside.storage.checkpoint_state import write_state
from wayside.storage.paths import locate, new_folder
from wayside.storage.run_folder import open_run
from wayside.training import validation
from wayside_envs.contract import random_policy
from wayside_envs.errors import InputError

URI = "fsspec+objects://bucket/run"
BEST = 2000


@pytest.fixture(autouse=True)
def empty_store(monkeypatch):
    monkeypatch.setattr(ObjectStore, "objects", {})


def policy(toy, step):
    """At `BEST` it follows the signs. At any other step it avoids them."""
    return NetworkPolicy(toy.domain, toy.options, {"shared": [(np.eye(4) * (1 if step == BEST else -1), np.zeros(4))]})


def go_on(run, until=5000):
    """What training does to a folder, with a checkpoint and a validation for each 1,000 decisions."""

    def write(folder):
        write_state(Path(folder), {"decisions": step, "seconds": 0})
        policy(run.experiment, step).save(Path(folder) / "policy")

    run.begin(policy(run.experiment, 0))
    if run.latest and run.latest not in run.validator.scores:
        run.validate(run.latest)
    for step in range((run.latest or 0) + 1000, until + 1, 1000):
        for point in (step - 500, step):
            run.log({"curriculum/stage": 1}, point)
        run.add_checkpoint(step, write)
        run.validate(step)
        run.advance_baselines()


def assert_complete(run, toy):
    assert checkpoints(run) == [BEST, 4000, 5000]
    assert not (run / "damaged").exists()
    np.testing.assert_array_equal(
        NetworkPolicy.load(run / "policy", toy.domain, toy.options).actors["shared"][0][0], np.eye(4)
    )
    steps = {tag: [step for step, _ in points] for tag, points in curves(run).items()}
    assert steps["curriculum/stage"] == [*range(500, 5001, 500)]
    assert steps["validation/score"] == steps["validation/lead"] == [*range(1000, 5001, 1000)]
    assert_unbroken(run)


def test_a_disk_can_be_resumed_after_each_write(experiment, run, tmp_path, monkeypatch):
    toy, moments = experiment("validation.episodes=1"), []
    monkeypatch.setattr(os, "fsync", lambda _: moments.append(shutil.copytree(run, tmp_path / str(len(moments)))))
    with open_run(toy, f"file://{run}") as folder:
        go_on(folder)
        folder.finish()
    monkeypatch.setattr(os, "fsync", lambda _: None)
    assert len(moments) > 40
    for moment in moments:
        with open_run(toy, moment, resume=True) as folder:
            go_on(folder)
            folder.finish()
        assert_complete(moment, toy)


def test_an_object_store_can_be_resumed_after_each_write(experiment, tmp_path, monkeypatch):
    toy, moments = experiment("validation.episodes=1"), []
    with monkeypatch.context() as patch:
        patch.setattr(ObjectStore, "after_change", lambda: moments.append(dict(ObjectStore.objects)))
        with open_run(toy, URI) as folder:
            go_on(folder)
            folder.finish()
    monkeypatch.setattr(lock, "MISSED_RENEWALS", 0)
    assert len(moments) > 40
    for number, moment in enumerate(moments):
        ObjectStore.objects = moment
        with open_run(toy, URI, resume=True) as folder:
            go_on(folder)
            folder.finish()
        locate(URI).download(tmp_path / str(number))
        assert_complete(tmp_path / str(number), toy)


def test_a_lease_keeps_others_out_until_it_is_not_renewed(monkeypatch):
    monkeypatch.setattr(lock, "RENEWAL_SECONDS", 0.02)
    monkeypatch.setattr(lock, "MISSED_RENEWALS", 1000)
    with lock.locked(locate(URI)) as check:
        with pytest.raises(InputError, match="another process"), lock.locked(locate(URI)):
            pass
        check()

    monkeypatch.setattr(lock, "MISSED_RENEWALS", 2)
    ObjectStore.objects["bucket/run/.lock"] = b"killed 1"
    with lock.locked(locate(URI)) as check:
        check()
    monkeypatch.setattr(lock, "RENEWAL_SECONDS", 1000)
    with lock.locked(locate(URI)) as check:
        ObjectStore.objects["bucket/run/.lock"] = b"successor 1"
        with pytest.raises(InputError, match="another process"):
            check()
    assert ObjectStore.objects == {"bucket/run/.lock": b"successor 1"}


def refused(toy, run, message, resume=True):
    before = {file: file.read_bytes() for file in run.rglob("*") if file.is_file()}
    with pytest.raises(InputError, match=message), open_run(toy, run, resume):
        pass
    assert {file: file.read_bytes() for file in run.rglob("*") if file.is_file()} == before


def test_what_cannot_be_resumed_is_refused_and_left_as_it_is(experiment, run, tmp_path, monkeypatch):
    refused(experiment(), run, "holds no run")
    refused(experiment(), tmp_path, "holds no run")
    refused(experiment(), tmp_path, "already exists", resume=False)
    with pytest.raises(InputError, match="needs --out"), open_run(experiment(), None, resume=True):
        pass
    with open_run(experiment(), run) as folder:
        go_on(folder, until=2000)
    refused(experiment(), run, "already exists.*add --resume", resume=False)
    refused(experiment("learning.epochs=3"), run, "learning.epochs was 2 and is now 3")
    refused(experiment("curriculum.stages.1.scenarios.agents=5"), run, r"stages\.1\.scenarios\.0\.agents was 12")
    with monkeypatch.context() as patch:
        patch.setattr(SIGNS, "version", 2)
        refused(experiment(), run, "domain_version was 1")

    first, second = sorted(run.glob("checkpoints/*/checkpoint.json"))
    second.write_text(json.dumps({"format": 99}))
    refused(experiment(), run, "format 99")
    second.unlink()
    first.write_text(first.read_text().replace('"decisions": 1000', '"decisions": 1001'))
    refused(experiment(), run, "no other checkpoint that is whole")
    shutil.rmtree(run / "checkpoints")
    refused(experiment(), run, "its checkpoints are gone")


@pytest.mark.parametrize("name", ["08", "1e3", "tRUE", "no", "1:30"])
def test_a_run_resumes_from_its_own_config_when_text_looks_like_another_value(experiment, run, name):
    toy = experiment(f"curriculum.stages.0.name='{name}'")
    with open_run(toy, run) as folder:
        go_on(folder, until=1000)
    stored = load_experiment(run / "config.yaml")
    assert stored.stage_names[0] == name
    with open_run(stored, run, resume=True) as folder:
        assert folder.latest == 1000


def test_a_last_event_that_was_cut_short_is_dropped(experiment, run):
    with open_run(experiment(), run) as folder:
        go_on(folder, until=3000)
        folder.log({"curriculum/stage": 1}, 3500)
    (events,) = (run / "tensorboard").iterdir()
    events.write_bytes(events.read_bytes()[:-9])
    with open_run(experiment(), run, resume=True) as folder:
        go_on(folder)
        folder.finish()
    assert_complete(run, experiment())


def test_baselines_play_once_within_their_share_and_are_compared_with_every_score(experiment, run, monkeypatch):
    clock, played = SimpleNamespace(now=0.0), []

    def slow(simulator, seed):
        played.append(seed)
        clock.now += 10
        return policy(experiment(), BEST)

    monkeypatch.setattr(validation, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(SIGNS, "baselines", {"random": random_policy, "slow": slow, "unwanted": None})
    with pytest.raises(InputError, match=r"validation\.baselines.*no baseline 'slwo'"):
        experiment("validation.baselines=[slwo]")
    toy = experiment("validation.baselines=[random, slow]")
    with open_run(toy, run) as folder:
        clock.now += 250
        go_on(folder, until=3000)
    assert played == [0, 1]
    assert "validation/lead" not in curves(run)

    with open_run(toy, run, resume=True) as folder:
        results = folder.finish()
    assert played == [0, 1, 2, 3]
    assert [*results] == ["trained", "untrained", "signs/random", "signs/slow"]
    assert results["trained"] == results["signs/slow"]
    logged = {tag: dict(points) for tag, points in curves(run).items()}
    best = logged["validation/score"][BEST]
    assert logged["validation/best_baseline"] == dict.fromkeys([1000, 2000, 3000], best)
    assert logged["validation/lead"] == pytest.approx({s: v - best for s, v in logged["validation/score"].items()})


def test_validation_logs_the_domains_metrics(experiment, run, monkeypatch):
    row = {"scenario": "toy", "seed": 0, "score": 0.5, "late": 3.0}
    monkeypatch.setattr(validation, "evaluate", lambda *_, **__: [row])
    with open_run(experiment("validation.baselines=[]"), run) as folder:
        go_on(folder, until=1000)
    logged = {tag: points for tag, points in curves(run).items() if tag.startswith("validation/")}
    assert logged == {"validation/score": [(1000, 0.5)], "validation/late": [(1000, 3)]}


def test_results_of_a_ray_job_stay_out_of_its_working_directory(tmp_path, monkeypatch):
    work = tmp_path / "session" / "runtime_resources" / "working_dir_files" / "_ray_pkg_1"
    work.mkdir(parents=True)
    monkeypatch.chdir(work)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert locate("mine").local == work / "mine"

    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    lasting = tmp_path / "wayside-results"
    for out in ("mine", "./mine", work / "mine", f"file://{work}/mine"):
        assert str(locate(out)) == str(lasting / "mine")
    assert locate(tmp_path / "elsewhere").local == tmp_path / "elsewhere"
    assert {folder.parent for folder in {new_folder("toy").local for _ in range(3)}} == {lasting / "runs"}
    assert len(list((lasting / "runs").iterdir())) == 3
    assert not list(work.iterdir())


def test_seven_policies_fit_80_columns_without_wrapping(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    metrics = {f"a_long_metric_{number}": 1234.5 * number for number in range(9)}
    labels = [f"rail/shortest-path-{number}" for number in range(7)]
    print_comparison({label: [{"score": 0.98766, **metrics}] * 2 for label in labels})
    output = capsys.readouterr().out
    lines = [line for line in output.splitlines() if line.strip(" ─")]
    assert max(map(len, lines)) <= 80
    assert all(line.split()[0] in [*labels, *metrics, "episodes"] for line in lines)
    assert [name for name in metrics if name not in output] == ["a_long_metric_0"]
    assert lines[1].split()[:6] == [labels[0], "2", "0.9877", "0.9877", "to", "0.9877"]
