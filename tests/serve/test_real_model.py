"""`wayside agent` against a real model behind `transformers serve`. It costs half a minute, so it runs on request."""

import os
import socket
import subprocess
import sys
import time

import pytest

from wayside.cli.main import main

MODEL = os.environ.get("WAYSIDE_TEST_MODEL")


@pytest.mark.skipif(not MODEL, reason="set WAYSIDE_TEST_MODEL, for example to HuggingFaceTB/SmolLM2-135M-Instruct")
def test_a_real_model_plays_two_steps(monkeypatch, capsys):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", MODEL, "--dtype=float32"]
    with subprocess.Popen([*command, "--host=127.0.0.1", f"--port={address[1]}"]) as server:
        try:
            while server.poll() is None and not is_listening(address):
                time.sleep(0.5)
            monkeypatch.setenv("API_BASE_URL", "http://{}:{}/v1".format(*address))
            monkeypatch.setenv("MODEL_NAME", MODEL)
            monkeypatch.setenv("MODEL_OPTIONS", '{"temperature": 0, "max_tokens": 32}')
            assert main(["agent", "logiflow/easy", "--max-steps", "2"]) == 0
        finally:
            server.kill()
    out, err = capsys.readouterr()
    assert [line.split()[0] for line in out.splitlines()] == ["[START]", "[STEP]", "[STEP]", "[END]"]
    unusable = 2 - out.count("error=null")
    assert f"Unusable replies: {unusable} of 2." in err
    assert out.count('action={"pass": true}') == unusable


def is_listening(address):
    with socket.socket() as client:
        return client.connect_ex(address) == 0
