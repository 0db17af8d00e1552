"""Whose episode a request reaches, and how many episodes there are."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import requests
from websockets.sync.client import connect

from wayside_envs.dialect import Game
from wayside_envs.logiflow.domain import LOGIFLOW
from wayside_envs.logiflow.tasks import TaskSource

MOVE = {"source_node": 8, "dest_node": 10, "shipment_volume": 3}


def reset(url, client=requests, **body):
    return client.post(f"{url}/reset", json=body)


def step(url, client=requests, **body):
    return client.post(f"{url}/step", json={"action": MOVE, **body})


def steps_of(url, handle):
    return requests.get(f"{url}/state", params={"episode_id": handle}).json()["step_count"]


def say(socket, kind, **data):
    socket.send(json.dumps({"type": kind, "data": data}))
    return json.loads(socket.recv(10))["data"]


def test_the_plain_sequence_always_works_and_leaves_room(serve):
    url = serve("logiflow", most=1)
    assert step(url).status_code == 404
    for task in ("easy", "hard", "medium", "easy"):
        handle = reset(url, task_id=task).json()["episode_id"]
        assert reset(url, task_id="nowhere").status_code == 422
        for count in (1, 2):
            reply = step(url).json()
            assert (reply["episode_id"], reply["task"], reply["step_count"]) == (handle, task, count)


def test_a_step_without_a_handle_never_falls_back_to_an_older_episode(serve):
    url, jar = serve("logiflow"), requests.Session()
    for put_out_of_reach in [
        lambda: reset(url, episode_id="named"),
        lambda: step(url, episode_id=reset(url).json()["episode_id"]),
        lambda: requests.get(f"{url}/state", params={"task_id": reset(url).json()["episode_id"]}),
        lambda: reset(url, jar) and step(url, jar),
        lambda: reset(url, jar),
        lambda: reset(url) and requests.post(f"{url}/close"),
    ]:
        older = reset(url).json()["episode_id"]
        assert put_out_of_reach().ok
        refused = step(url)
        assert (refused.status_code, steps_of(url, older)) == (404, 0)
        assert "episode_id" in refused.json()["detail"]


def test_user_agents_keep_plain_clients_apart(serve):
    url, tasks = serve("logiflow"), ("easy", "hard")
    for task in tasks:
        requests.post(f"{url}/reset", json={"task": task}, headers={"User-Agent": task})
    for task in tasks:
        assert requests.post(f"{url}/step", json={"action": MOVE}, headers={"User-Agent": task}).json()["task"] == task


def test_a_graded_episode_makes_room_unless_it_goes_on(serve):
    url = serve("logiflow", most=1)
    for _ in range(3):
        handle = reset(url).json()["task_id"]
        assert step(url, task_id=handle).ok
        assert requests.post(f"{url}/grader", json={"task_id": handle, "trajectory": [MOVE]}).ok
    assert step(url, task_id=handle).ok
    assert reset(url).status_code == 429


def test_a_step_without_a_handle_never_reaches_a_client_who_uses_one(serve):
    url = serve("logiflow")
    handle = reset(url).json()["episode_id"]
    assert requests.post(f"{url}/step", json={"action": MOVE}, headers={"User-Agent": "other"}).status_code == 404
    step(url, episode_id=handle)
    with connect(f"ws{url[4:]}/ws") as socket:
        say(socket, "reset", episode_id="mine")
        assert step(url).status_code == step(url, episode_id="mine").status_code == 404
        assert say(socket, "state")["episode_id"] == "mine"
    assert steps_of(url, handle) == 1


def test_whole_episodes_follow_each_other_without_handles(serve):
    url = serve("logiflow")
    for task, length in (("easy", 50), ("medium", 70)):
        reset(url, task_id=task)
        assert [step(url).json()["done"] for _ in range(length)] == [False] * (length - 1) + [True]
        assert step(url).status_code == 409
        assert requests.get(f"{url}/state").json()["task"] == task


def test_cookies_tell_clients_apart_and_let_them_start_over(serve):
    url, clients = serve("logiflow", most=3), {"easy": requests.Session(), "hard": requests.Session()}
    for _ in range(4):
        for task, client in clients.items():
            assert reset(url, client, task_id=task).ok
        for task, client in clients.items():
            assert [step(url, client).json()[key] for key in ("task", "step_count")] == [task, 2]


def test_a_chosen_handle_cannot_take_over_an_episode(serve):
    url = serve("logiflow")
    assert reset(url, episode_id="run-1").json()["episode_id"] == "run-1"
    step(url, episode_id="run-1")
    assert reset(url, episode_id="run-1").status_code == 409
    assert steps_of(url, "run-1") == 1
    requests.post(f"{url}/close", json={"episode_id": "run-1"})
    assert reset(url, episode_id="run-1").ok


def test_a_full_server_refuses_and_drops_no_running_episode(serve):
    url, client = serve("logiflow", most=2), requests.Session()
    handle = reset(url, client).json()["episode_id"]
    step(url, client, episode_id=handle)
    with connect(f"ws{url[4:]}/ws") as first, connect(f"ws{url[4:]}/ws") as second:
        for _ in range(2):
            assert "observation" in say(first, "reset")
        assert say(second, "reset")["code"] == "CAPACITY_REACHED"
        assert reset(url, client).status_code == 429
        first.send('{"type": "close"}')
        assert list(first) == []
        assert "observation" in say(second, "reset")
        while not step(url, client, episode_id=handle).json()["done"]:
            pass
        assert reset(url).ok


def test_resets_at_the_same_moment_keep_to_the_bound(serve):
    url = serve("logiflow", most=3)
    with ThreadPoolExecutor(12) as pool:
        statuses = sorted(pool.map(lambda _: reset(url).status_code, range(12)))
    assert statuses == [200] * 3 + [429] * 9


def test_idle_episodes_expire(serve):
    url = serve("logiflow", most=2)
    handle = reset(url).json()["episode_id"]
    with connect(f"ws{url[4:]}/ws") as socket:
        say(socket, "reset")
        serve.episodes.idle_seconds = 0.001
        time.sleep(0.01)
        assert "idle" in step(url, episode_id=handle).json()["detail"]
        assert say(socket, "step", **MOVE)["code"] == "SESSION_ERROR"
        assert reset(url).ok


def test_an_episode_whose_simulator_fails_is_closed_and_no_action_is_blamed(serve, failing_simulator, capsys):
    url = serve("logiflow")
    reset(url)
    for failed in (requests.post(f"{url}/grader", json={"trajectory": [MOVE]}), step(url)):
        assert failed.status_code == 500
        assert "simulator failed" in failed.json()["detail"]
        assert "private" not in failed.text
    assert step(url).status_code == 404
    with connect(f"ws{url[4:]}/ws") as socket:
        say(socket, "reset")
        assert [say(socket, "step", **MOVE)["code"] for _ in range(2)] == ["EXECUTION_ERROR", "SESSION_ERROR"]
    assert capsys.readouterr().err.count("private/city.sumocfg: SUMO ended") == 3


def test_others_step_while_a_reset_takes_its_time(serve, monkeypatch):
    url, begun, released = serve("logiflow"), threading.Event(), threading.Event()
    handle, draw = reset(url).json()["episode_id"], TaskSource.draw
    monkeypatch.setattr(TaskSource, "draw", lambda *given: (begun.set(), released.wait(20), draw(*given))[-1])
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(reset, url)
        assert begun.wait(20)
        assert step(url, episode_id=handle).ok
        assert not slow.done()
        released.set()
        assert slow.result().ok


def test_a_hundred_episodes_at_once_each_get_their_own_replies(serve):
    url, everyone = serve("logiflow/hard"), threading.Barrier(100)

    def move(seed):
        return MOVE | {"shipment_volume": 1 + seed / 100}

    def play(seed):
        if seed % 2:
            handle = reset(url, seed=seed).json()["episode_id"]
            everyone.wait(60)
            return [step(url, action=move(seed), episode_id=handle).json()["observation"] for _ in range(4)]
        with connect(f"ws{url[4:]}/ws", open_timeout=60) as socket:
            say(socket, "reset", seed=seed)
            everyone.wait(60)
            return [say(socket, "step", **move(seed))["observation"] for _ in range(4)]

    with ThreadPoolExecutor(100) as pool:
        for seed, observations in enumerate(pool.map(play, range(100))):
            game = Game(LOGIFLOW, LOGIFLOW.options(), TaskSource("hard").draw(seed))
            for observation in observations:
                game.step(game.dialect.read(move(seed)))
                assert observation == game.observe()
