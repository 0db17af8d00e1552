import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from wayside.serving.episodes import Episodes
from wayside.serving.limits import Limits
from wayside.serving.run import build_server, listen
from wayside.serving.tasks import open_tasks
from wayside_envs.errors import InputError
from wayside_envs.logiflow.simulator import LogiFlowSimulator

SETTINGS = "API_BASE_URL", "MODEL_NAME", "MODEL_OPTIONS", "API_KEY", "HF_TOKEN", "OPENAI_API_KEY", "WAYSIDE_TOKEN"


@pytest.fixture(autouse=True)
def no_settings_of_the_user(monkeypatch):
    for name in SETTINGS:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")


@pytest.fixture
def serve():
    """Starts a real server on loopback, in a thread, and returns its URL. `serve.episodes` are the latest one's."""
    with contextlib.ExitStack() as stack:

        def start(*scenarios, domain=None, token=None, options=(), **limits):
            start.episodes = Episodes(open_tasks(scenarios, domain, options), Limits(**limits))
            listener, server = stack.enter_context(listen("127.0.0.1", 0)), build_server(start.episodes, token)
            thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
            thread.start()
            stack.callback(thread.join, 10)
            stack.callback(setattr, server, "should_exit", True)
            return f"http://127.0.0.1:{listener.getsockname()[1]}"

        yield start


@pytest.fixture
def failing_simulator(monkeypatch):
    """LogiFlow's steps fail as SUMO's do when its process has been killed."""
    step = LogiFlowSimulator.step

    def failing(simulator, actions):
        if len(actions):
            raise InputError("private/city.sumocfg: SUMO ended")
        return step(simulator, actions)

    monkeypatch.setattr(LogiFlowSimulator, "step", failing)


@pytest.fixture
def endpoint(monkeypatch):
    """A mock chat endpoint. `answer(request)` gives a reply's text, or a status, a body and headers.

    If it raises ConnectionError, the connection is dropped.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            call = {"path": self.path, "key": self.headers["Authorization"], "headers": str(self.headers)}
            server.calls.append(call | request)
            try:
                reply = server.answer(request)
            except ConnectionError:
                return
            if not isinstance(reply, tuple):
                reply = 200, {"choices": [{"message": {"role": "assistant", "content": reply}}]}, {}
            self.send_response(reply[0])
            for header in reply[2].items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(reply[1] if isinstance(reply[1], bytes) else json.dumps(reply[1]).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.calls, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("API_BASE_URL", f"{server.url}/v1/")
        monkeypatch.setenv("MODEL_NAME", "mock model")
        yield server
        server.shutdown()
