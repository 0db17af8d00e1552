"""Plain, cookie, handle and socket clients with one address and one user agent, in random order."""

import json
import random
from collections import Counter
from itertools import count

import pytest
from starlette.testclient import TestClient

from wayside.serving.app import build_app
from wayside.serving.episodes import Episodes
from wayside.serving.limits import Limits
from wayside.serving.tasks import open_tasks

MOVE = {"source_node": 8, "dest_node": 10, "shipment_volume": 3}
ROUTES = ["reset"] * 3 + ["step"] * 6 + ["state", "grader", "close", "web/frame"]


class Client:
    """Keeps its own account of its episode. Every reset has a seed of its own, which tells the episodes apart."""

    def __init__(self, kind, http, seeds):
        self.kind, self.http, self.seeds = kind, http, seeds
        self.handle = self.cookie = self.seed = None
        self.steps = 0

    def send(self, route):
        body = {"step": {"action": MOVE}, "grader": {"trajectory": []}}.get(route, {})
        if route == "reset":
            body = {"seed": (seed := next(self.seeds))} | ({"episode_id": f"own-{seed}"} if self.kind == "own" else {})
        elif self.kind in ("handle", "own"):
            body["episode_id"] = self.handle
        self.http.cookies.clear()
        headers = {"Cookie": self.cookie} if self.kind == "cookie" and self.cookie else {}
        if route in ("state", "web/frame"):
            reply = self.http.get(f"/{route}", params=body, headers=headers)
        else:
            reply = self.http.post(f"/{route}", json=body, headers=headers)
        if reply.is_success and route == "reset":
            self.handle, self.seed, self.steps = reply.json()["episode_id"], seed, 0
            self.cookie = reply.headers["set-cookie"].partition(";")[0]
        self.steps += reply.is_success and route == "step"
        if reply.is_success and route == "close":
            self.seed = None
        return reply

    def is_at(self, reply):
        return (reply.json()["seed"], reply.json()["step_count"]) == (self.seed, self.steps)


@pytest.fixture
def http():
    episodes = Episodes(open_tasks(["logiflow/hard"], None, ()), Limits())
    with TestClient(build_app(episodes), base_url="http://127.0.0.1") as client:
        yield client


@pytest.mark.parametrize("seed", range(8))
def test_no_order_of_requests_brings_a_named_episode_within_reach_of_others(http, seed):
    rng, seeds, seen = random.Random(seed), count(1), Counter()
    kinds = ["plain"] * (1 + seed % 2) + ["handle", "cookie", *rng.choices(["handle", "cookie", "own"], k=seed % 3)]
    clients = [Client(kind, http, seeds) for kind in kinds]
    secrets, moved_on, views = set(), set(), {"plain": set(), "named": set()}
    with http.websocket_connect("ws://127.0.0.1/ws") as socket:

        def say(kind, **data):
            socket.send_text(json.dumps({"type": kind, "data": data}))
            return socket.receive_json()["data"]

        say("reset", seed=0)
        secrets.add(say("state")["episode_id"])
        for _ in range(250):
            client, route = rng.choice(clients), rng.choice(ROUTES)
            if client.kind == "plain":  # It may ask anything, also before a reset of its own.
                reply = client.send(route)
                assert not any(secret in reply.text + str(reply.headers) for secret in secrets)
                assert reply.status_code in (200, 404, 409)
                if reply.is_success and route in ("step", "state"):
                    assert reply.json()["seed"] not in moved_on
                seen[reply.status_code] += route == "step"
            else:
                route = "reset" if client.seed is None else route
                if route not in ("reset", "web/frame"):
                    moved_on.add(client.seed)
                reply = client.send(route)
                assert reply.is_success
                assert route not in ("step", "state") or client.is_at(reply)
                secrets.add(client.handle)
            if reply.is_success and route == "web/frame":
                views["plain" if client.kind == "plain" else "named"].add(reply.json()["key"])
        assert say("state")["step_count"] == 0
    assert not views["plain"] & views["named"]
    assert seen[200] and seen[409]


@pytest.mark.parametrize("seed", range(3))
def test_one_plain_script_always_gets_its_own_episode_beside_clients_that_name_theirs_at_the_reset(http, seed):
    rng, seeds = random.Random(seed), count(1)
    script, *others = clients = [Client(kind, http, seeds) for kind in ("plain", "own", "cookie")]
    assert others[1].send("reset").is_success and others[1].send("step").is_success
    last = None
    for _ in range(200):
        client, route = rng.choice([script, *clients]), rng.choice(ROUTES[:-1])
        route = "reset" if client.seed is None else route
        if client is script:
            route = last = "step" if route == last == "reset" else route
        reply = client.send(route)
        assert reply.is_success
        assert route not in ("step", "state") or client.is_at(reply)
