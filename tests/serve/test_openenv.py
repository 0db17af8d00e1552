"""Against the `openenv` package's own client and validator, and a browser."""

import json
import re
import signal
import subprocess
import sys

import jsonschema
import pytest
import requests
from openenv import GenericEnvClient
from openenv.core.env_server import Action


class Move(Action):
    source_node: int
    dest_node: int


def test_the_command_passes_openenv_validate_and_stops_on_ctrl_c():
    command = [sys.executable, "-m", "wayside", "serve", "logiflow", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(found[0] for line in server.stderr if (found := re.search(r"http://127.0.0.1:\d+", line)))
            validate = [sys.executable, "-m", "openenv.cli", "validate", "--url", url, "--json", "--timeout", "60"]
            report = json.loads(subprocess.run(validate, capture_output=True, timeout=120).stdout)
            assert (report["passed"], report["mode"]) == (True, "simulation"), report
            server.send_signal(signal.SIGINT)
            assert (server.wait(30), server.stderr.read()) == (130, "")
        finally:
            server.kill()


def test_the_openenv_client_plays_the_published_round_robin(serve):
    """The original's reward sum and score on `medium`, from a rule written out here."""
    successors = {0: (4, 5), 1: (4, 6), 2: (5, 6), 3: (4, 5, 6)}
    url = serve("logiflow", token="a-token-of-the-tests")
    with GenericEnvClient(url, headers={"Authorization": "Bearer a-token-of-the-tests"}).sync() as client:
        result, total = client.reset(task_id="medium", seed=0, episode_id="first"), 0
        with pytest.raises(RuntimeError, match="dest_node"):
            client.step({"source_node": 2})
        while not result.done:
            source, step = result.observation["pending_source_node"], result.observation["step_count"]
            onward = successors[source]
            result = client.step(Move(source_node=source, dest_node=onward[step % 3 % len(onward)]))
            total += result.reward
        assert (total, result.metadata["score"]) == (pytest.approx(35.858), 0.472)
        assert [client.state()[key] for key in ("episode_id", "step_count")] == ["first", 70]


@pytest.mark.parametrize("scenario", ["rail/small", "logiflow/hard", "signals/hard", "cargo/supply-hard"])
def test_replies_fit_the_schemas(serve, scenario):
    url = serve(scenario)
    schemas, reply = requests.get(f"{url}/schema").json(), requests.post(f"{url}/reset").json()
    jsonschema.validate(reply["observation"], schemas["observation"])
    reply = requests.post(f"{url}/step", json={"action": {"pass": True}}).json()
    jsonschema.validate(reply["observation"], schemas["observation"])
    jsonschema.validate(requests.get(f"{url}/state").json(), schemas["state"])
    assert set(reply["observation"]) <= set(schemas["observation"]["properties"])


def test_the_pages_work_without_the_network(serve, open_page):
    url = serve("rail/small")
    requests.post(f"{url}/reset")
    handle = requests.post(f"{url}/step", json={"action": {"pass": True}}).json()["episode_id"]
    docs = open_page(url)
    docs.get_by_text("/step", exact=True).click()
    docs.get_by_text('"agent"').first.wait_for()

    with open_page(f"{url}/web").expect_response(re.compile("web/frame")) as polled:
        pass
    assert polled.value.ok
    assert handle not in polled.value.text()
