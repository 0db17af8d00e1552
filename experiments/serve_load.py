"""Load test: `wayside serve` beside the `openenv` package's own server, both hosting the same `Game`.

    python experiments/serve_load.py [--scenario logiflow/hard] [--policy logiflow/random] [--clients 100] [--rounds 7]

Every client plays a seed of its own, and every reply must equal that of the same episode played in this process.
The `openenv` server keeps no episode between HTTP requests, so it is timed over WebSocket only.
"""

import argparse
import asyncio
import contextlib
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import aiohttp
import psutil
from pydantic import ConfigDict
from pydantic_core import from_json

from wayside.cli.terminal import print_table
from wayside.player import load_player
from wayside.serving.messages import encode
from wayside.serving.tasks import Tasks, open_tasks
from wayside_envs.dialect import Game, as_data, dialect_of


class Script(NamedTuple):
    """An episode's actions, and what each must lead to."""

    seed: int
    actions: list[Any]
    results: list[tuple[Any, float, bool]]


def write_script(scenario: str, policy: str, seed: int) -> Script:
    domain, options, advisor = load_player(policy)
    tasks, script = Tasks(domain, options, [scenario]), Script(seed, [], [])
    game = Game(domain, options, tasks.draw(tasks.find(None), seed), advisor, seed)
    while not game.done:
        script.actions.append(as_data(action := game.advice()))
        reward = game.step(action)
        script.results.append((from_json(encode(game.observe())), reward, game.done))
    return script


async def over_socket(session: aiohttp.ClientSession, script: Script) -> list[Any]:
    messages = [
        {"type": "reset", "data": {"seed": script.seed}},
        *({"type": "step", "data": a} for a in script.actions),
    ]
    replies = []
    async with session.ws_connect("/ws", compress=15) as link:  # The openenv client offers compression too.
        for message in messages:
            await link.send_str(encode(message).decode())
            replies.append(await link.receive_str())
    return replies[1:]


async def over_http(session: aiohttp.ClientSession, script: Script) -> list[Any]:
    handle = (await (await session.post("/reset", json={"seed": script.seed})).json())["episode_id"]
    replies = [
        await (await session.post("/step", json={"episode_id": handle, "action": a})).read() for a in script.actions
    ]
    await session.post("/close", json={"episode_id": handle})
    return replies


def wrong_replies(script: Script, replies: list[Any]) -> int:
    wrong = 0
    for text, (observation, reward, done) in zip(replies, script.results, strict=True):
        reply = from_json(text)
        reply = reply.get("data", reply)
        # The openenv server moves an observation's own `reward` and `done` out of it.
        seen = {key: (reply | reply.get("observation", {})).get(key) for key in observation}
        wrong += (seen, reply.get("reward"), reply.get("done")) != (observation, reward, done)
    return wrong


async def one_round(server: psutil.Process, port: int, client: Any, scripts: list[Script]) -> tuple[float, float, int]:
    """Steps per second, the server's processor seconds per step, and the number of wrong replies."""
    connector, jar = aiohttp.TCPConnector(limit=0), aiohttp.DummyCookieJar()
    async with aiohttp.ClientSession(f"http://127.0.0.1:{port}", connector=connector, cookie_jar=jar) as session:
        start, busy = time.perf_counter(), sum(server.cpu_times()[:2])
        replies = await asyncio.gather(*(client(session, script) for script in scripts))
        seconds, busy = time.perf_counter() - start, sum(server.cpu_times()[:2]) - busy
    steps = sum(len(script.actions) for script in scripts)
    return steps / seconds, busy / steps, sum(map(wrong_replies, scripts, replies))


@contextlib.contextmanager
def running(*command: str) -> Iterator[tuple[psutil.Process, int]]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with psutil.Popen([sys.executable, *command, "--port", str(port)], stderr=subprocess.PIPE) as server:
        try:
            while not any(each.status == "LISTEN" for each in server.net_connections()):
                if server.poll() is not None:
                    sys.exit(server.stderr.read().decode())
                time.sleep(0.2)
            yield server, port
        finally:
            server.kill()


def serve_with_openenv(scenario: str, port: int, clients: int, compress: bool) -> None:
    """As OpenEnv's template does it, but with a loose observation model, which spares it the validation."""
    import uvicorn
    from openenv.core.env_server import Action, Environment, Observation, State, create_fastapi_app

    tasks = open_tasks([scenario], None, [])
    dialect = dialect_of(tasks.domain)

    class AnyAction(Action):
        model_config = ConfigDict(extra="allow")

    class AnyObservation(Observation):
        model_config = ConfigDict(extra="allow")

    class Hosted(Environment):
        SUPPORTS_CONCURRENT_SESSIONS = True

        def reset(self, seed: int = 0, **_: Any) -> Observation:
            self.game = Game(tasks.domain, tasks.options, tasks.draw(tasks.find(None), seed))
            return self.observed(None)

        def step(self, action: Action, **_: Any) -> Observation:
            return self.observed(self.game.step(dialect.read(action.model_extra)))

        def observed(self, reward: float | None) -> Observation:
            return AnyObservation(**self.game.observe() | {"reward": reward, "done": self.game.done})

        @property
        def state(self) -> State:
            return State(step_count=self.game.steps)

    app = create_fastapi_app(Hosted, AnyAction, AnyObservation, max_concurrent_envs=2 * clients)
    uvicorn.run(app, host="127.0.0.1", port=port, log_level="critical", ws_per_message_deflate=compress)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenario", default="logiflow/hard")
    parser.add_argument("--policy", default="logiflow/random")
    parser.add_argument("--clients", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--peer", choices=["default", "uncompressed"], help=argparse.SUPPRESS)
    parser.add_argument("--port", type=int, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.peer:
        return serve_with_openenv(given.scenario, given.port, given.clients, given.peer == "default")

    scripts = [write_script(given.scenario, given.policy, seed) for seed in range(1, given.clients + 1)]
    peer = __file__, f"--scenario={given.scenario}", f"--clients={given.clients}"
    with (
        running("-m", "wayside", "serve", given.scenario, f"--max-episodes={2 * given.clients}") as ours,
        running(*peer, "--peer=default") as theirs,
        running(*peer, "--peer=uncompressed") as tuned,
    ):
        entries = {
            "wayside, /ws": (*ours, over_socket),
            "openenv, /ws": (*theirs, over_socket),
            "openenv, /ws, compression off": (*tuned, over_socket),
            "wayside, HTTP": (*ours, over_http),
        }
        for entry in entries.values():
            asyncio.run(one_round(*entry, scripts[:2]))
        rounds = [[asyncio.run(one_round(*entry, scripts)) for entry in entries.values()] for _ in range(given.rounds)]

    lines = []
    for name, results in zip(entries, zip(*rounds, strict=True), strict=True):
        rates, costs, wrong = zip(*results, strict=True)
        spread = f"{min(rates):,.0f} to {max(rates):,.0f}"
        cost = f"{1e6 * statistics.median(costs):.0f}"
        lines.append([name, f"{statistics.median(rates):,.0f}", spread, cost, str(sum(wrong))])
    print(f"{given.clients} episodes at once, {sum(len(s.actions) for s in scripts):,} steps a round")
    print_table(["", "steps/s", "range", "CPU µs/step", "wrong"], lines)
    if any(line[-1] != "0" for line in lines):
        sys.exit("some replies were wrong")


if __name__ == "__main__":
    main()
