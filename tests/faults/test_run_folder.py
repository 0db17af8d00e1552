"""The run's folder without Ray: stand-in checkpoints, on a disk and on an object store."""

import json
import os
import shutil
import time
from types import SimpleNamespace

import pytest

from curves import curves
from object_store import ObjectStore
from stand_in_run import BEST, assert_complete, go_on, open_run, policy, refused
from toy_domains import SIGNS
from wayside.config import load_experiment
from wayside.evaluate import print_comparison
from wayside.storage import lock
from wayside.storage.mirror import Mirror
from wayside.storage.paths import locate, new_folder
from wayside.training import validation
from wayside.training.validation import RunValidator
from wayside_envs.contract import random_policy
from wayside_envs.errors import InputError, RunError

URI = "fsspec+objects://bucket/run"


@pytest.fixture(autouse=True)
def empty_store(monkeypatch):
    monkeypatch.setattr(ObjectStore, "objects", {})


def test_a_disk_can_be_resumed_after_each_write(experiment, run, tmp_path, monkeypatch):
    toy, moments = experiment("validation.episodes=1"), []
    monkeypatch.setattr(os, "fsync", lambda _: moments.append(shutil.copytree(run, tmp_path / str(len(moments)))))
    with open_run(toy, f"file://{run}") as folder:
        go_on(folder).finish()
    monkeypatch.setattr(os, "fsync", lambda _: None)
    assert len(moments) > 40
    for moment in moments:
        with open_run(toy, moment, resume=True) as folder:
            go_on(folder).finish()
        assert_complete(moment, toy)


@pytest.mark.parametrize("commits_merged", [False, True])
def test_an_object_store_can_be_resumed_after_each_write(experiment, tmp_path, monkeypatch, commits_merged):
    """Commits are merged when the store is slow or down: here, all those of a resumed run."""
    toy, moments, commit = experiment("validation.episodes=1"), [], Mirror.commit

    def commit_and_wait(mirror):
        commit(mirror)
        while mirror._waiting_since:
            time.sleep(0.001)

    with monkeypatch.context() as patch:
        patch.setattr(ObjectStore, "after_change", lambda: moments.append(dict(ObjectStore.objects)))
        patch.setattr(Mirror, "commit", (lambda _: None) if commits_merged else commit_and_wait)
        for until in (1000, 5000):
            with open_run(toy, URI, resume=until > 1000) as folder:
                go_on(folder, until).finish()
    monkeypatch.setattr(lock, "MISSED_RENEWALS", 0)
    monkeypatch.setattr(os, "fsync", lambda _: None)
    assert len(moments) > 30
    reached = []
    for number, moment in enumerate(filter(None, moments)):
        ObjectStore.objects = moment
        with open_run(toy, URI, resume=True) as folder:
            reached.append(folder.latest or 0)
            if "bucket/run/policy/policy.json" in moment:
                assert folder.latest in (1000, 5000)
            go_on(folder).finish()
        locate(URI).download(tmp_path / str(number))
        assert_complete(tmp_path / str(number), toy)
    assert reached == sorted(reached)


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
        with pytest.raises(RunError, match="another process has taken it over"):
            check()
    assert ObjectStore.objects == {"bucket/run/.lock": b"successor 1"}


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
        go_on(folder).finish()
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
        validator = RunValidator(folder)
        clock.now += 250
        go_on(folder, 3000, validator)
    assert played == [2**29, 2**29 + 1]
    assert "validation/lead" not in curves(run)

    with open_run(toy, run, resume=True) as folder:
        results = RunValidator(folder).finish()
    assert played == [*range(2**29, 2**29 + 4)]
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
    scores = {f"validation/{name}": [(1000, 0.5)] for name in ("score", "score_likeliest", "score_sampled")}
    assert logged == {**scores, "validation/late": [(1000, 3)]}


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
