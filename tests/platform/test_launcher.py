"""How the launcher starts and joins Ray. Ray itself is never started."""

import ntpath
import os
import posixpath
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
import ray

from wayside import launcher
from wayside_envs.errors import InputError


@pytest.fixture(autouse=True)
def no_ray(monkeypatch):
    def refuse(**_):
        raise ConnectionError("No running Ray instance.\nMore lines.")

    monkeypatch.setattr(ray, "is_initialized", lambda: False)
    monkeypatch.setattr(ray, "init", refuse)


@pytest.mark.parametrize(
    ("address", "cause"),
    [("http://127.0.0.1:8265", "use `wayside submit`"), ("auto", r"cannot join auto.*No running Ray instance\.\Z")],
)
def test_an_address_that_cannot_be_joined_is_one_line(monkeypatch, address, cause):
    monkeypatch.setenv("RAY_ADDRESS", address)
    with pytest.raises(InputError, match=cause), launcher.ray_session(0):
        pass


def test_the_address_local_gets_the_ray_that_stays_on_this_machine(monkeypatch):
    def start(runners):
        raise RuntimeError("started on loopback")

    monkeypatch.setenv("RAY_ADDRESS", "local")
    monkeypatch.setattr(launcher, "_local_ray", start)
    with pytest.raises(RuntimeError, match="started on loopback"), launcher.ray_session(0):
        pass


@pytest.mark.parametrize(
    ("system", "variable", "other"), [(posixpath, "HOME", "USERPROFILE"), (ntpath, "USERPROFILE", "HOME")]
)
def test_the_head_finds_the_file_that_keeps_it_from_looking_for_its_cloud(monkeypatch, system, variable, other):
    def start(runtime_env, **_):
        assert Path(system.expanduser("~/ray_bootstrap_config.yaml")).is_file()
        started.append(runtime_env["env_vars"][variable])

    started = []
    monkeypatch.setenv(variable, "/users/ada")
    monkeypatch.delenv(other, raising=False)
    monkeypatch.setattr(ray, "init", start)
    monkeypatch.setattr(ray, "shutdown", lambda **_: None)
    with launcher.ray_session(0):
        assert (os.environ[variable], os.environ.get(other)) == ("/users/ada", None)
    assert started == ["/users/ada"]


def test_ray_stays_until_the_last_thread_that_uses_it_is_done(monkeypatch):
    @contextmanager
    def local_ray(runners):
        events.append("started")
        yield
        events.append("stopped")

    def guest():
        with launcher.ray_session(0):
            joined.set()
            threading.Event().wait(0.2)
            events.append("guest done")

    events, joined = [], threading.Event()
    monkeypatch.setattr(launcher, "_local_ray", local_ray)
    monkeypatch.setattr(ray, "is_initialized", lambda: bool(events))
    with launcher.ray_session(0):
        threading.Thread(target=guest).start()
        joined.wait()
    assert events == ["started", "guest done", "stopped"]
