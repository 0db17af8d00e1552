"""One run, taken through each way in which its processes can end."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from curves import assert_unbroken, checkpoints, curves
from wayside.storage.checkpoint_state import read_state
from wayside.training.loop import open_run, train
from wayside_envs.errors import InputError

ENDLESS = "stop.decisions=1e12"
WAYSIDE = [sys.executable, "-m", "wayside"]
KILLED_IN_A_CHECKPOINT = """
import os, signal, sys
from pathlib import Path
from wayside.cli.main import main

def fsync_or_die(descriptor, fsync=os.fsync):
    fsync(descriptor)
    if Path("die").exists() and any(Path("run").glob("checkpoints/.*.partial/checkpoint.json")):
        os.kill(os.getpid(), signal.SIGKILL)

os.fsync = fsync_or_die
main(sys.argv[1:])
"""


@pytest.fixture
def start(config_file, tmp_path):
    """Starts `wayside train` in a process group of its own, as a shell would. Its output goes to `log`."""
    started = []
    variables = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    variables["PYTHONPATH"] = str(Path(__file__).parents[1])

    def start_training(*arguments, program=WAYSIDE):
        with (tmp_path / "log").open("w") as log:
            command = [*program, "train", config_file, "--out", "run", *arguments]
            started.append(
                psutil.Popen(
                    command,
                    cwd=tmp_path,
                    env=variables,
                    stdout=log,
                    stderr=subprocess.STDOUT,
                    start_new_session=True,
                )
            )
        return started[-1]

    yield start_training
    for driver in started:
        with suppress(psutil.NoSuchProcess):
            for process in [*driver.children(recursive=True), driver]:
                process.kill()


def wait_for(condition):
    deadline = time.monotonic() + 240
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.3)
    return result


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def title(process):
    with suppress(psutil.NoSuchProcess):
        return "".join(process.cmdline()[:1])
    return ""


def runners(driver):
    return [child for child in driver.children(recursive=True) if "ArrayRunner" in title(child)]


def latest(run):
    return max(checkpoints(run), default=0)


def ends_with_its_family(driver, end):
    family = driver.children(recursive=True)
    assert {"raylet", "gcs_server"} <= {process.name() for process in family}
    agents = [
        process for process in family if title(process).strip() in ("ray::DashboardAgent", "ray::RuntimeEnvAgent")
    ]
    end()
    status = driver.wait(240)
    if status == -signal.SIGKILL:
        # These two spend a minute on telling the dead head that their node has died.
        for agent in agents:
            with suppress(psutil.NoSuchProcess):
                agent.kill()
    wait_for(lambda: not any(map(is_alive, family)))
    return status


def test_a_run_outlives_its_runner_sigkill_ctrl_c_and_sigterm(start, run, experiment, ray_running, tmp_path):
    driver = start(ENDLESS, "resources.runners=1", program=[sys.executable, "-c", KILLED_IN_A_CHECKPOINT])
    wait_for(lambda: latest(run) > 9000)
    with pytest.raises(InputError, match="another process is writing"), open_run(experiment(), run, resume=True):
        pass
    (lost,) = wait_for(lambda: runners(driver))
    lost.kill()
    wait_for(lambda: [runner for runner in runners(driver) if runner != lost])
    before = latest(run)
    wait_for(lambda: latest(run) > before + 9000)
    assert ends_with_its_family(driver, (tmp_path / "die").touch) == -signal.SIGKILL
    assert all(50 < size < 5000 for _, size in curves(run)["memory/largest_runner_mb"])
    assert latest(run) < curves(run)["curriculum/stage"][-1][0]
    assert list(run.glob("checkpoints/.*.partial"))

    # A terminal sends Ctrl-C to the whole group. `ray job stop` reaches the driver, and not the cluster.
    for send, number, count in ((os.killpg, signal.SIGINT, 1), (os.kill, signal.SIGTERM, 0)):
        before = latest(run)
        driver = start(ENDLESS, f"resources.runners={count}", "validation.every=1e12", "--resume")
        wait_for(lambda: "decisions," in (tmp_path / "log").read_text())
        assert ends_with_its_family(driver, lambda: send(driver.pid, number)) == 128 + number  # noqa: B023
        output = (tmp_path / "log").read_text()
        assert f"Resuming toy in run after {before:,} decisions" in output
        assert output.endswith(f"checkpoint is run/checkpoints/{latest(run):012}; --resume goes on from it\n")
        assert latest(run) > before
        assert_unbroken(run)

    goal = latest(run) + 3000
    train(experiment(f"stop.decisions={goal}"), run, resume=True)
    assert goal <= read_state(run / "checkpoints" / f"{latest(run):012}")["decisions"] < goal + 1500
    assert_unbroken(run)
    stages = [stage for _, stage in curves(run)["curriculum/stage"]]
    assert stages == sorted(stages)
    assert (stages[0], stages[-1]) == (1, 2)
    assert not list(run.rglob(".*.partial"))
