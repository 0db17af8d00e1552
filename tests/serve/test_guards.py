"""What the server refuses, and that an episode survives it."""

import json

import pytest
import requests
from hypothesis import given, settings
from hypothesis import strategies as st
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from wayside.cli.main import main
from wayside.serving import run
from wayside_envs.errors import InputError

MOVE = {"source_node": 8, "dest_node": 10, "shipment_volume": 3}
JSON = {"Content-Type": "application/json"}
TOKEN = "a-token-of-the-tests"


def test_bad_requests_name_their_cause_and_change_nothing(serve, tmp_path):
    url = serve("logiflow")
    requests.post(f"{url}/reset", json={})
    before = requests.get(f"{url}/state").json()
    huge = b'{"action": "' + b"x" * 2**20 + b'"}'
    for path, body, status, cause in [
        ("step", {"action": MOVE | {"dest_node": 12}}, 422, "dest_node"),
        ("step", {"action": MOVE | {"dest_node": True}}, 422, "dest_node"),
        ("step", {"action": MOVE | {"shipment_volume": float("nan")}}, 422, "shipment_volume"),
        ("step", {"action": MOVE | {"reward": 1}}, 422, "reward: unknown key"),
        ("step", {"action": MOVE | {"\ud800": 1}}, 422, ""),
        ("step", {"action": {}}, 422, "source_node: is missing"),
        ("step", {"action": None}, 422, "JSON object"),
        ("step", {"action": MOVE, "episode_id": ""}, 404, "no such episode"),
        ("step", {"action": MOVE, "task_id": "easy"}, 404, "'easy' is a task"),
        ("step", {"action": MOVE, "episode_id": "a", "task_id": "b"}, 422, "different values"),
        ("step", MOVE, 422, "action: is missing"),
        ("step", [1], 422, "JSON object"),
        ("step", b"", 422, "the body: is missing"),
        ("step", b'{"action": ', 400, "not valid JSON"),
        ("step", b"\xff\xfe\xfd", 400, "body"),
        ("step", b"[" * 10**5, 400, "body"),
        ("step", huge, 413, "1 MiB"),
        ("step", iter([huge]), 413, "1 MiB"),
        ("reset", {"task_id": str(tmp_path)}, 422, "unknown task"),
        ("reset", {"task_type": "os:system"}, 422, "unknown task"),
        ("reset", {"task": {"agents": 10**9}}, 422, "task: should be a valid string"),
        ("reset", {"options": {"env": "os:system"}}, 422, "options: unknown key"),
        ("reset", {"seed": 10**30}, 422, "seed"),
        ("reset", {"episode_id": "a\r\nb"}, 422, "episode_id"),
        ("grader", {"trajectory": [MOVE], "score": 1}, 422, "score: unknown key"),
        ("grader", {"trajectory": [MOVE, MOVE | {"reward": 9}]}, 422, "trajectory.1: reward"),
        ("grader", {"trajectory": [0] * 100_001}, 422, "at most 100000"),
        ("grader", {}, 409, "trajectory"),
    ]:
        data = json.dumps(body) if isinstance(body, dict | list) else body
        reply = requests.post(f"{url}/{path}", data=data, headers=JSON)
        assert reply.status_code == status, (body, reply.text)
        assert cause in reply.json()["detail"]
    assert requests.get(f"{url}/state").json() == before


def test_a_socket_outlives_bad_messages(serve):
    with connect(f"ws{serve('logiflow')[4:]}/ws") as socket:

        def say(message):
            socket.send(message if isinstance(message, str | bytes) else json.dumps(message))
            return json.loads(socket.recv(10))["data"]

        assert say({"type": "step", "data": MOVE})["code"] == "SESSION_ERROR"
        say({"type": "reset", "data": {"task_id": "hard"}})
        say({"type": "step", "data": MOVE})
        before = say({"type": "state"})
        for message, code in [
            ("{", "INVALID_JSON"),
            (b"\xff", "INVALID_JSON"),
            ("[" * 10**5, "INVALID_JSON"),
            ("[]", "UNKNOWN_TYPE"),
            ({"type": "jump"}, "UNKNOWN_TYPE"),
            ({"type": "step"}, "VALIDATION_ERROR"),
            ({"type": "step", "data": MOVE | {"reasoning": "x" * 2**21}}, "VALIDATION_ERROR"),
            ({"type": "reset", "data": {"task": "nowhere"}}, "VALIDATION_ERROR"),
        ]:
            assert say(message)["code"] == code

        keys = st.sampled_from(["source_node", "dest_node", "shipment_volume", "reasoning", "pass", "seed"])
        values = st.recursive(st.none() | st.integers(61) | st.text(), lambda inner: st.lists(inner, max_size=2))

        @settings(derandomize=True, deadline=None, max_examples=60, database=None)
        @given(st.dictionaries(keys, values))
        def is_refused(action):
            assert say({"type": "step", "data": action})["code"] == "VALIDATION_ERROR"

        is_refused()
        assert say({"type": "state"}) == before


def test_other_web_origins_cannot_drive_it(serve):
    url = serve("logiflow")
    port = url.rpartition(":")[2]
    for headers, status in [
        ({"Origin": url}, 200),
        ({"Host": f"localhost:{port}"}, 200),
        ({"Host": f"[::1]:{port}"}, 200),
        ({"Origin": "https://shop.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": f"shop.example:{port}", "Origin": f"http://shop.example:{port}"}, 403),
        ({"Host": "127.0.0.1.shop.example"}, 403),
        ({"Host": "["}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "iframe"}, 403),
        ({"Content-Type": "text/plain"}, 415),
    ]:
        assert requests.post(f"{url}/reset", data="{}", headers=JSON | headers).status_code == status, headers
    with pytest.raises(InvalidStatus, match="403"), connect(f"ws{url[4:]}/ws", origin="https://shop.example"):
        pass


def test_a_token_guards_all_but_health(serve):
    url, bearer = serve("logiflow", token=TOKEN), {"Authorization": f"Bearer {TOKEN}"}
    assert requests.get(f"{url}/health").ok
    for path in ("state", "schema", "metadata", "docs", "openapi.json", "web", "web/frame"):
        assert requests.get(f"{url}/{path}").status_code == 401
    for wrong in ("", "Bearer", f"Bearer {TOKEN}x", "Bearer é", "Basic ?é", TOKEN):
        assert requests.post(f"{url}/reset", headers={"Authorization": wrong}).status_code == 401
    assert requests.post(f"{url}/reset", headers=bearer | {"Host": "server.example"}).ok
    assert requests.post(f"{url}/reset", headers=bearer | {"Origin": "https://shop.example"}).status_code == 403
    assert requests.get(f"{url}/web", auth=("anyone", TOKEN)).ok
    with pytest.raises(InvalidStatus, match="401"), connect(f"ws{url[4:]}/ws"):
        pass
    with connect(f"ws{url[4:]}/ws", additional_headers=bearer) as socket:
        assert socket.ping().wait(10)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example"])
def test_another_address_needs_a_token(host, monkeypatch, capsys):
    def listen(host, port):
        raise InputError("would listen")

    monkeypatch.setattr(run, "listen", listen)
    for token, said in [("", "set WAYSIDE_TOKEN"), ("tiny-one", "at least 16"), (TOKEN, "would listen")]:
        monkeypatch.setenv("WAYSIDE_TOKEN", token)
        assert main(["serve", "logiflow", "--host", host]) == 2
        error = capsys.readouterr().err
        assert said in error
        assert not token or token not in error


def test_bad_command_lines_get_one_line(serve, capsys):
    taken = serve("logiflow").rpartition(":")[2]
    for words, said in [
        (["logiflow", "rail/small"], "one domain"),
        (["logiflow/eazy"], "logiflow/easy"),
        (["map.pkl"], "name its domain"),
        (["logiflow", "--port", taken], "in use"),
    ]:
        assert main(["serve", *words]) == 2
        [line] = capsys.readouterr().err.splitlines()
        assert said in line
