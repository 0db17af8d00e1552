"""A real S3 server that goes away while a run writes to it."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from curves import assert_unbroken, checkpoints
from object_store import s3_server, sealed
from stand_in_run import assert_complete, go_on, open_run
from wayside.storage import lock, mirror
from wayside.storage.paths import local_copy
from wayside_envs.errors import InputError, RunError

INTERRUPTED = """
import sys, time
from stand_in_run import go_on, open_run
from wayside.config import load_experiment
from wayside.storage import claim, lock

claim.INTERRUPTED_SECONDS = lock.RELEASE_SECONDS = 0.5
with open_run(load_experiment(sys.argv[1]), sys.argv[2]) as folder:
    print("open", flush=True)
    input()
    go_on(folder, until=2000)
    print("stuck", flush=True)
    time.sleep(600)
"""


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@sealed
def test_a_run_goes_on_through_an_outage_and_then_catches_up(experiment, monkeypatch, caplog):
    toy = experiment("validation.episodes=1")
    monkeypatch.setattr(lock, "RENEWAL_SECONDS", 0.2)
    monkeypatch.setattr(lock, "MISSED_RENEWALS", 1000)
    monkeypatch.setattr(mirror, "LONGEST_PAUSE_SECONDS", 0.2)
    with s3_server() as s3:
        uri = s3.uri("team/night")
        with open_run(toy, uri) as folder:
            validator = go_on(folder, until=1000)
            wait_for(lambda: "team/night/validation.json" in s3.objects())
            s3.fault = "drop"
            go_on(folder, 5000, validator)
            wait_for(lambda: "The work goes on" in caplog.text)
            assert not any("5000" in key for key in s3.objects())
            assert checkpoints(folder.place.local) == [2000, 4000, 5000]
            s3.fault = None
            with pytest.raises(InputError, match="another process is writing"), open_run(toy, uri, resume=True):
                pass
            validator.finish()
        assert "can be written again" in caplog.text
        assert_complete(local_copy(uri), toy)
        assert not [key for key in s3.objects() if "3000" in key or "1000" in key or ".lock" in key]
        # It was pruned during the outage, and so did not wait in memory.
        assert not [path for _, path, _ in s3.requests if "3000" in path]
        # A key for the prefix alone allows these: its own objects, and listings of them.
        for method, path, query in s3.requests:
            is_listing = method == "GET" and "prefix=team/night/" in query.replace("%2F", "/")
            assert path.startswith("/bucket/team/night") or is_listing, (method, path, query)


@sealed
def test_a_store_that_stays_away_stops_the_run_and_no_work_is_lost(experiment, tmp_path, monkeypatch):
    toy = experiment("validation.episodes=1")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(lock, "RELEASE_SECONDS", 0.1)
    message = r"s3://bucket/night\?.*: has taken nothing for .*kept in runs/toy-.*last good checkpoint is runs/toy-"
    with s3_server() as s3, pytest.raises(RunError, match=message), open_run(toy, s3.uri("night")) as folder:
        s3.fault = "drop"
        validator = go_on(folder, until=2000)
        monkeypatch.setattr(mirror, "OUTAGE_SECONDS", 0)
        go_on(folder, 5000, validator)
        pytest.fail("the run goes on")
    (kept,) = Path("runs").iterdir()
    with open_run(toy, kept, resume=True) as folder:
        assert folder.latest == 2000
        go_on(folder).finish()
    assert_complete(kept, toy)


@sealed
def test_ctrl_c_ends_a_run_whose_store_does_not_answer(config_file, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with s3_server() as s3:
        command = [sys.executable, "-c", INTERRUPTED, config_file, s3.uri("night")]
        with subprocess.Popen(command, cwd=tmp_path, text=True, **pipes) as process:
            try:
                assert process.stdout.readline() == "open\n"
                s3.fault = "hang"
                print(file=process.stdin, flush=True)
                assert process.stdout.readline() == "stuck\n"
                process.send_signal(signal.SIGINT)
                errors = process.communicate(timeout=60)[1]
            finally:
                process.kill()
    assert process.returncode == -signal.SIGINT, errors
    (kept,) = (tmp_path / "runs").iterdir()
    assert f"The work is kept in runs/{kept.name}" in errors
    assert checkpoints(kept) == [1000, 2000]
    assert_unbroken(kept)
