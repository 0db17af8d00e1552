"""Whose episode a request reaches, and how many episodes there are."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from websockets.sync.client import connect

from wayside.serving.limits import Limits
from wayside_envs.dialect import Game
from wayside_envs.logiflow.domain import LOGIFLOW
from wayside_envs.logiflow.tasks import TaskSource

MOVE = {"source_node": 8, "dest_node": 10, "shipment_volume": 3}


def reset(url, client=requests, **body):
    return client.post(f"{url}/reset", json=body)


def step(url, client=requests, **body):
    return client.post(f"{url}/step", json={"action": MOVE, **body})


def grade(url, **body):
    return requests.post(f"{url}/grader", json={"trajectory": [MOVE], **body})


def steps_of(url, handle):
    return requests.get(f"{url}/state", params={"episode_id": handle}).json()["step_count"]


def say(socket, kind, **data):
    socket.send(json.dumps({"type": kind, "data": data}))
    return json.loads(socket.recv(10))["data"]


def test_the_plain_sequence_always_works_and_leaves_room(serve):
    url = serve("logiflow", episodes=1)
    assert step(url).status_code == 404
    for task in ("easy", "hard", "medium", "easy"):
        seed = reset(url, task_id=task).json()["seed"]
        assert reset(url, task_id="nowhere").status_code == 422
        for count in (1, 2):
            reply = step(url).json()
            assert (reply["task"], reply["seed"], reply["step_count"]) == (task, seed, count)
    assert step(url, episode_id=reply["episode_id"]).json()["step_count"] == 3
    assert step(url).status_code == 404


def test_a_plain_request_after_two_resets_is_refused_until_it_is_clear(serve):
    url = serve("logiflow")
    reset(url, task="easy")
    handle = reset(url, task="hard").json()["episode_id"]
    for refused in (step(url), requests.get(f"{url}/state"), requests.post(f"{url}/close"), grade(url)):
        assert refused.status_code == 409
        assert 'send the "episode_id"' in refused.json()["detail"]
    assert step(url, episode_id=handle).json()["step_count"] == 1
    assert [step(url).json()[key] for key in ("task", "step_count")] == ["easy", 2]


def test_a_plain_client_that_was_refused_starts_afresh_with_its_next_reset(serve):
    url = serve("logiflow")
    assert reset(url).ok and reset(url).ok and not step(url).ok
    reset(url, task="hard")
    assert step(url).json()["task"] == "hard"


@pytest.mark.parametrize("by", ["handle", "cookie"])
def test_a_reset_that_looks_like_a_plain_clients_next_is_out_of_its_reach(serve, by):
    url, jar = serve("logiflow"), requests.Session()
    assert reset(url).ok and step(url).ok
    handle = reset(url, jar).json()["episode_id"]
    replies = step(url), step(url), requests.get(f"{url}/state"), requests.post(f"{url}/close")
    assert not any(handle in reply.text + str(reply.headers) for reply in replies)
    assert (step(url, jar) if by == "cookie" else step(url, episode_id=handle)).json()["step_count"] == 1


def test_among_other_clients_a_new_reset_does_not_take_a_plain_one_from_its_episode(serve):
    url = serve("logiflow")
    assert reset(url, task="easy").ok and step(url).ok
    step(url, episode_id=reset(url, task="hard").json()["episode_id"])
    handle = reset(url, task="hard").json()["episode_id"]
    assert step(url).status_code == 409
    step(url, episode_id=handle)
    assert [step(url).json()[key] for key in ("task", "step_count")] == ["easy", 3]


def test_the_live_view_shows_a_named_episode_only_to_who_names_it(serve):
    url, jar = serve("logiflow"), requests.Session()

    def watch(client=requests, **params):
        return client.get(f"{url}/web/frame", params=params)

    handle = reset(url).json()["episode_id"]
    assert watch().status_code == 404
    assert step(url, episode_id=handle).ok and reset(url, jar).ok and step(url, jar).ok
    with connect(f"ws{url[4:]}/ws") as socket:
        say(socket, "reset")
        assert watch().status_code == 404
        assert watch(episode_id=say(socket, "state")["episode_id"]).ok
    assert watch(jar).json()["key"] != watch(episode_id=handle).json()["key"]
    reset(url)
    played = step(url).json()["episode_id"]
    assert watch().json()["key"] == watch(episode_id=played).json()["key"]
    step(url, episode_id=played)
    assert watch().status_code == 404


def test_a_reset_without_a_seed_draws_one_and_returns_it(serve):
    url = serve("logiflow/hard")
    replies = [reset(url).json() for _ in range(12)]
    with connect(f"ws{url[4:]}/ws") as socket:
        replies.append((reply := say(socket, "reset")) | reply["metadata"])
    assert len({reply["seed"] for reply in replies}) == 13
    for reply in replies:
        assert 0 <= reply["seed"] < 2**29
        game = Game(LOGIFLOW, LOGIFLOW.options(), TaskSource("hard").draw(reply["seed"]))
        assert reply["observation"] == game.observe()
    assert reset(url, seed=0).json()["seed"] == 0
    assert "seed: is missing" in grade(url, task="hard").json()["detail"]


def test_user_agents_keep_plain_clients_apart(serve):
    url, tasks = serve("logiflow"), ("easy", "hard")
    for task in tasks:
        requests.post(f"{url}/reset", json={"task": task}, headers={"User-Agent": task})
    for task in tasks:
        assert requests.post(f"{url}/step", json={"action": MOVE}, headers={"User-Agent": task}).json()["task"] == task


def test_a_graded_episode_makes_room_unless_it_goes_on(serve):
    url = serve("logiflow", episodes=1)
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
    url, clients = serve("logiflow", episodes=3), {"easy": requests.Session(), "hard": requests.Session()}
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
    url, client = serve("logiflow", episodes=2), requests.Session()
    handle = reset(url, client).json()["episode_id"]
    step(url, client, episode_id=handle)
    with connect(f"ws{url[4:]}/ws") as first, connect(f"ws{url[4:]}/ws") as second:
        for _ in range(2):
            assert "observation" in say(first, "reset")
            assert "observation" in say(first, "step", **MOVE)
        assert say(second, "reset")["code"] == "CAPACITY_REACHED"
        assert reset(url, client).status_code == 429
        first.send('{"type": "close"}')
        assert list(first) == []
        assert "observation" in say(second, "reset")
        say(second, "step", **MOVE)
        while not step(url, client, episode_id=handle).json()["done"]:
            pass
        assert reset(url).ok
        assert "dropped to make room" in step(url, episode_id=handle).json()["detail"]


def test_requests_at_the_same_moment_keep_to_the_bound(serve):
    url = serve("logiflow", episodes=3)
    with ThreadPoolExecutor(12) as pool:
        handles = list(pool.map(lambda _: reset(url).json()["episode_id"], range(6)))
        replies = list(pool.map(lambda handle: step(url, episode_id=handle), handles * 2))
    assert (
        sorted(reply.json().get("step_count", reply.status_code) for reply in replies) == [1, 1, 1, 2, 2, 2] + [429] * 6
    )


def test_resets_without_a_step_lock_nobody_out_and_lose_nothing(serve):
    url, flood = serve("logiflow/hard", memory_gb=3e-4), requests.Session()
    running, waiting = (reset(url).json() for _ in range(2))
    step(url, episode_id=running["episode_id"])
    for _ in range(300):
        assert reset(url, flood).ok
        assert 0 < serve.episodes.bytes_held <= 3e5
    assert serve.episodes.peek(waiting["episode_id"]).loaded is None
    game = Game(LOGIFLOW, LOGIFLOW.options(), TaskSource("hard").draw(waiting["seed"]))
    game.step(game.dialect.read(MOVE))
    assert step(url, episode_id=waiting["episode_id"]).json()["observation"] == game.observe()
    assert step(url, episode_id=running["episode_id"]).json()["step_count"] == 2
    assert reset(url).ok and step(url).ok


def test_untouched_episodes_make_room_before_finished_ones(serve, monkeypatch):
    monkeypatch.setattr("wayside.serving.episodes.MOST_WITHOUT_GAME", 2)
    url = serve("logiflow", episodes=2)
    graded = reset(url).json()["episode_id"]
    assert step(url, episode_id=graded).ok and grade(url, episode_id=graded).ok
    oldest, *_ = [reset(url).json()["episode_id"] for _ in range(5)]
    assert steps_of(url, graded) == 1
    assert "dropped" in step(url, episode_id=oldest).json()["detail"]


def test_running_episodes_are_bounded_by_their_memory(serve):
    url = serve("logiflow/hard", memory_gb=1e-4)
    handles = []
    while (reply := reset(url)).ok:
        handles.append(step(url, episode_id=reply.json()["episode_id"]).json()["episode_id"])
        assert len(handles) < 20
    assert (reply.status_code, "0.0001 GB" in reply.json()["detail"]) == (429, True)
    for handle in handles:
        assert requests.post(f"{url}/close", json={"episode_id": handle}).ok
    assert (len(handles) > 1, serve.episodes.bytes_held) == (True, 0)
    assert "the episode needs" in reset(serve("logiflow", memory_gb=1e-6)).json()["detail"]


def test_idle_episodes_expire(serve):
    url = serve("logiflow", episodes=2)
    handle = reset(url).json()["episode_id"]
    with connect(f"ws{url[4:]}/ws") as socket:
        say(socket, "reset")
        serve.episodes.limits = Limits(idle_seconds=0.001)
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
