"""What RAY_ADDRESS makes the launcher do. Ray itself is never started."""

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
    monkeypatch.setattr(launcher, "_start_locally", start)
    with pytest.raises(RuntimeError, match="started on loopback"), launcher.ray_session(0):
        pass
