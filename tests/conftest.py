import signal

import pytest
import yaml

from browser import chromium, open_page  # noqa: F401
from wayside.config import load_experiment
from wayside.launcher import prepare_ray, ray_session

# Before any test module imports Ray.
prepare_ray()
# A shell starts background jobs with Ctrl-C ignored, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def ray_running():
    """The one local Ray of a test session. Its room for three runners is more than CI has cores."""
    with ray_session(3):
        yield


@pytest.fixture
def config_file(toy_config, tmp_path):
    """Each folder of tests has its own `toy_config`."""
    path = tmp_path / "toy.yaml"
    path.write_text(yaml.safe_dump(toy_config))
    return path


@pytest.fixture
def experiment(config_file):
    return lambda *overrides: load_experiment(config_file, overrides)
