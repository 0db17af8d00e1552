import pytest

from browser import chromium, open_page  # noqa: F401
from wayside.launcher import prepare_ray, ray_session

# Before any test module imports Ray.
prepare_ray()


@pytest.fixture(scope="session")
def ray_running():
    """The one local Ray of a test session. Its room for three runners is more than CI has cores."""
    with ray_session(3):
        yield
