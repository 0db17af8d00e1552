"""Starting the server."""

import socket
import sys
from collections.abc import Sequence

import uvicorn

from wayside.cli.terminal import printable
from wayside.serving.app import build_app
from wayside.serving.episodes import Episodes
from wayside.serving.limits import Limits
from wayside.serving.messages import MAX_TRAJECTORY
from wayside.serving.tasks import open_tasks
from wayside.serving.tokens import TOKEN, is_loopback, read_secret
from wayside_envs.errors import InputError

SHORTEST_TOKEN = 16


def token_for(host: str) -> str | None:
    token = read_secret(TOKEN)
    if token is None and not is_loopback(host):
        raise InputError(f"host {host}: other machines could reach it, so set {TOKEN} to a long random text")
    if token and len(token) < SHORTEST_TOKEN:
        raise InputError(f"{TOKEN}: should have at least {SHORTEST_TOKEN} characters")
    return token


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error.strerror}") from error


def build_server(episodes: Episodes, token: str | None) -> uvicorn.Server:
    config = uvicorn.Config(
        build_app(episodes, token),
        log_config=None,  # Its own would close every log handler of the process.
        log_level="warning",
        proxy_headers=False,
        ws_max_size=MAX_TRAJECTORY,  # Past this the socket is closed. Below it, a large message gets an answer.
        ws_per_message_deflate=False,
        timeout_graceful_shutdown=3,
    )
    return uvicorn.Server(config)


def serve(
    scenarios: Sequence[str],
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    assignments: Sequence[str] = (),
    domain_name: str | None = None,
    limits: Limits | None = None,
) -> None:
    """Runs until it is interrupted."""
    token, tasks = token_for(host), open_tasks(scenarios, domain_name, assignments)
    episodes = Episodes(tasks, limits or Limits())
    with listen(host, port) as listener:
        server = build_server(episodes, token)
        # Compiled code loads on its first use, which no client should wait for.
        trial = episodes.new_game(tasks.find(None), 0)
        if not trial.done:
            trial.step(None)
        trial.observe()
        del trial
        address = f"{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        print(printable(f"Tasks of {tasks.domain.name}: {', '.join(tasks.sources)}"), file=sys.stderr)
        print(f"Serving at http://{address} (see /docs and /web)", file=sys.stderr, flush=True)
        server.run([listener])
