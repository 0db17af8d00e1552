"""Jobs on a head and two more nodes, each a host of its own whose name stands for 127.0.1.1."""

import os
import re
import signal
import sys
from pathlib import Path

import psutil
import pytest
import yaml

from cluster.sealed_cluster import DASHBOARD, HEAD, PATIENCE, SealedCluster, wait_until
from curves import checkpoints, curves
from wayside.player import load_player

DOMAIN = "cluster.filed_domain:FILED"
SCENES, AGENTS = 8, 12
thorough = pytest.mark.skipif(not os.environ.get("WAYSIDE_THOROUGH"), reason="needs WAYSIDE_THOROUGH=1")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with SealedCluster.start(tmp_path_factory.mktemp("cluster")) as started:
        (started.head_only / "twelve.txt").write_text(str(AGENTS))
        yield started


@pytest.fixture
def project(cluster, tmp_path):
    """A user's folder, with configs/toy.yaml."""
    config = {
        "domain": DOMAIN,
        "stop": {"decisions": 20_000},
        "network": {"hidden": [32]},
        "learning": {"batch_size": 1000, "minibatch_size": 250, "learning_rate": 0.01},
        "resources": {"runners": 2, "scenes": SCENES},
        "curriculum": {"stages": str(cluster.head_only / "twelve.txt")},
    }
    (tmp_path / "configs").mkdir()
    (tmp_path / "configs" / "toy.yaml").write_text(yaml.safe_dump(config))
    return tmp_path


def curve(run, tag):
    return [value for _, value in curves(run).get(tag, [])]


def contents(run):
    files = {file.relative_to(run).as_posix(): file for file in run.rglob("*") if file.is_file()}
    return {name: file.read_bytes() for name, file in files.items() if not name.startswith(".") and "/." not in name}


def submit(cluster, project, *arguments, address=DASHBOARD, **variables):
    command = ["wayside", "submit", "configs/toy.yaml", "--address", address, *arguments]
    return cluster.run(*command, cwd=project, **variables)


def test_a_job_as_typed_outlives_a_node_and_its_results_outlive_the_job(cluster, project):
    brake = project / "brake"
    brake.touch()
    command = ["ray", "job", "submit", "--working-dir", ".", "--", "wayside", "train", "configs/toy.yaml"]
    job = cluster.spawn(*command, f"options.brake={brake}", "stop.decisions=60e3", cwd=project)

    def found(pattern):
        assert job.poll() is None, job.output()
        return list(cluster.home.glob(f"wayside-results/runs/{pattern}"))

    def wait_for_runners(count):
        def logged_twice():
            return found("toy-*") and curve(run, "curriculum/live_agents")[-2:] == [count * SCENES * AGENTS] * 2

        wait_until(logged_twice, f"batches from {count} runners")

    run = wait_until(lambda: found("toy-*/tensorboard/*"), "the run's folder")[0].parents[1]
    wait_for_runners(2)
    cluster.kill_node(cluster.nodes[0])
    wait_for_runners(1)
    job_id = re.search(r"raysubmit_\w+", job.output())[0]
    status, output = cluster.run("wayside", "fetch", job_id, "--address", DASHBOARD, cwd=project)
    assert (status, output) == (0, f"Copied the run to runs/{job_id}\n")
    early = curve(project / "runs" / job_id, "curriculum/live_agents")
    assert early == curve(run, "curriculum/live_agents")[: len(early)] != []
    cluster.nodes.append(cluster.add_node())
    wait_for_runners(2)
    brake.unlink()

    assert job.wait(PATIENCE) == 0, job.output()
    assert str(run) in job.output()
    assert curve(run, "validation/score")[-1] == 1
    assert load_player(run, DOMAIN).domain.name == "filed"
    assert max(curve(run, "learning/policy_lag")) == 1
    assert 1 < max(curve(run, "learning/decision_age")) < 2


def test_submit_takes_the_files_along_and_follows_the_job(cluster, project, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    (elsewhere / "map.txt").write_text("5")
    (project / "my levels").mkdir()
    (project / "my levels" / "easy.txt").write_text("12")
    settings = ["resources.runners=0", "curriculum.stages=my levels", f"validation.scenarios.map={elsewhere}/map.txt"]

    # Ray's own client would follow this variable and not the address.
    status, output = submit(cluster, project, *settings, "--out", "it's; mine", RAY_ADDRESS="http://127.0.0.1:1")
    assert status == 0, output
    run = cluster.home / "wayside-results" / "it's; mine"
    assert "stage easy" in output
    assert "untrained" in output
    assert curve(run, "validation/score")[-1] == 1
    assert str(elsewhere) not in (run / "config.yaml").read_text()
    (copy,) = project.glob("runs/toy-*")
    assert output.endswith(f"Copied the run to runs/{copy.name}\n")
    assert contents(copy) == contents(run)


@thorough
def test_workers_outlive_a_node_and_their_run_is_fetched_while_it_goes_on(cluster, project):
    outlive_a_node(cluster, project, cluster.kill_node)


@thorough
def test_workers_outlive_a_silent_node_on_a_network_with_delay(project, tmp_path):
    with SealedCluster.start(tmp_path, delay=2) as slow:
        outlive_a_node(slow, project, lambda node: slow.network.silence(node.host))


def outlive_a_node(cluster, project, lose):
    (brake := project / "brake").touch()
    command = ["wayside", "submit", "configs/toy.yaml", "--address", DASHBOARD, "--out=shared", "--into=copy"]
    command += [f"options.brake={brake}"]
    follower = cluster.spawn(*command, "resources.workers=2", "stop.decisions=1e9", "validation.every=8e3", cwd=project)
    run, copy = cluster.home / "wayside-results" / "shared", project / "copy"

    def wait_for_workers(count):
        def logged_twice():
            assert follower.poll() is None, follower.output()
            return run.exists() and curve(run, "learning/learners")[-2:] == [count] * 2

        wait_until(logged_twice, f"updates by {count} workers")

    wait_for_workers(2)
    lose(cluster.nodes[0])
    wait_for_workers(1)
    wait_until(lambda: curve(run, "validation/score"), "a validation")
    status, output = cluster.run(*re.search("`(wayside fetch .*)`", follower.output())[1].split(), cwd=project)
    assert (status, output) == (0, "Copied the run to copy\n")
    early = curves(copy)["learning/learners"]
    assert early == curves(run)["learning/learners"][: len(early)]
    assert load_player(copy, DOMAIN).domain.name == "filed"

    cluster.nodes.append(cluster.add_node())
    wait_for_workers(2)
    job = re.search(r"Submitted (\S+)\.", follower.output())[1]
    cluster.run("ray", "job", "stop", "--address", DASHBOARD, job)
    assert follower.wait(PATIENCE) == 1, follower.output()
    assert "Training goes on with 1 of 2 workers" in follower.output()
    assert contents(copy) == contents(run)
    assert checkpoints(copy)[-1] > early[-1][0]
    assert curve(copy, "episode/score")[-1] > 0.8
    assert max(curve(copy, "learning/policy_lag")) == 0
    # The jobs that sent the run have left none of it in their logs.
    logs = Path(cluster.variables["RAY_TMPDIR"], "ray", "session_latest", "logs")
    assert not any("data:" in log.read_text() for log in logs.glob("job-driver-*"))


def test_a_head_without_cpus_scales_up_for_a_run(project, tmp_path):
    with SealedCluster.start(tmp_path, nodes=0, scales_to=1) as growing:
        command = ["wayside", "train", "configs/toy.yaml", "resources.workers=1", "stop.decisions=2000", "--out=run"]
        status, output = growing.run(*command, cwd=project, RAY_ADDRESS=HEAD)
    assert status == 0, output
    assert "the workers need 1 CPU, and the Ray cluster has 0. Waiting up to 600 seconds for room" in output
    assert checkpoints(project / "run")[-1] >= 2000


@thorough
def test_fetch_follows_a_sweep_that_was_submitted_as_typed_and_names_a_job_that_is_not_there(cluster, project):
    sweep = {"base": "configs/toy.yaml", "space": {"learning.epochs": {"grid": [1]}}, "rounds": 1}
    toy = yaml.safe_load((project / "configs" / "toy.yaml").read_text()) | {"resources": {"workers": 1, "scenes": 8}}
    (project / "configs" / "toy.yaml").write_text(yaml.safe_dump(toy))
    (project / "sweep.yaml").write_text(yaml.safe_dump(sweep))
    command = ["ray", "job", "submit", "--no-wait", "--submission-id=mine", "--working-dir=.", "--"]
    assert cluster.run(*command, "wayside", "sweep", "sweep.yaml", "--out=swept", cwd=project)[0] == 0
    status, output = cluster.run("wayside", "fetch", "mine", "--address", DASHBOARD, "--follow", cwd=project)
    assert status == 0, output
    assert "results.json" in contents(project / "runs" / "mine")
    assert contents(project / "runs" / "mine") == contents(cluster.home / "wayside-results" / "swept")

    status, output = cluster.run("wayside", "fetch", "yours", "--address", DASHBOARD, cwd=project)
    assert (status, len(output.splitlines())) == (2, 1), output
    assert "does not exist" in output


def test_a_job_that_asks_for_too_much_says_so_and_its_status_comes_back(cluster, project):
    status, output = submit(cluster, project, "resources.runners=3", "resources.wait=1")
    assert status == 2
    assert (
        output.splitlines()[-1]
        == "wayside: resources: the runners need 3 CPUs, and the Ray cluster has 2 after 1 seconds"
    )


def test_a_job_goes_on_after_ctrl_c_and_the_printed_command_stops_it(cluster, project):
    command = ["wayside", "submit", "configs/toy.yaml", "resources.runners=0", "stop.decisions=1e9"]
    follower = cluster.spawn(*command, "--address", DASHBOARD, cwd=project)
    wait_until(lambda: "Running entrypoint" in follower.output() or follower.poll() is not None, "the job to start")
    psutil.Process(follower.pid).children()[0].send_signal(signal.SIGINT)
    assert follower.wait(PATIENCE) == 130, follower.output()
    status, output = cluster.run(*re.findall("`(ray job stop .*)`", follower.output())[0].split())
    assert status == 0
    assert "was stopped" in output


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"RAY_AUTH_TOKEN": "wrong"}, "the token is missing or wrong"),
        ({"RAY_AUTH_TOKEN": ""}, "the token is missing or wrong"),
        ({"address": "http://127.0.0.1:8266"}, "no Ray job server answers"),
        ({"address": f"http://{HEAD}"}, "no Ray job server answers"),
    ],
)
def test_a_wrong_token_or_address_is_one_line(cluster, project, keywords, cause):
    status, output = submit(cluster, project, **keywords)
    assert (status, len(output.splitlines())) == (2, 1), output
    assert cause in output


def test_two_learners_on_two_nodes_match_one_learn_and_outlive_a_silence(cluster, project):
    command = [sys.executable, "-m", "cluster.two_learners", project / "configs" / "toy.yaml"]
    status, output = cluster.run(*command, RAY_ADDRESS=HEAD)
    assert status == 0, output
