"""Jobs on a head and two more nodes."""

import re
import signal
import sys

import psutil
import pytest
import yaml

from cluster.sealed_cluster import DASHBOARD, HEAD, PATIENCE, SealedCluster, wait_until
from curves import curves
from wayside.player import load_player

DOMAIN = "cluster.filed_domain:FILED"
SCENES, AGENTS = 8, 12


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


def test_a_job_that_asks_for_too_much_says_so_and_its_status_comes_back(cluster, project):
    status, output = submit(cluster, project, "resources.runners=3")
    assert status == 2
    assert output.splitlines()[-1] == "wayside: resources: 3 runners need a CPU each, and the Ray cluster has 2"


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


def test_two_learners_on_two_nodes_match_one_stay_identical_and_learn(cluster, project):
    command = [sys.executable, "-m", "cluster.two_learners", project / "configs" / "toy.yaml"]
    status, output = cluster.run(*command, RAY_ADDRESS=HEAD)
    assert status == 0, output
