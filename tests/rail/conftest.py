import numpy as np
import pytest

from tracks import NO_FLATLAND
from wayside.policy import NetworkPolicy
from wayside.policy.architecture import SHARED
from wayside_envs.rail.domain import RAIL
from wayside_envs.rail.scene import GO
from wayside_envs.rail.simulator import SPEC, Options


def pytest_runtest_setup(item):
    if item.get_closest_marker("flatland"):
        pytest.importorskip("flatland", reason=NO_FLATLAND)


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    """An export with random weights, so that its choices hang on every feature of the observation."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("network")
    hidden = rng.normal(size=(32, SPEC.observation_size)), np.zeros(32)
    output = rng.normal(size=(len(SPEC.actions), 32)), 30 * np.eye(len(SPEC.actions))[GO]
    NetworkPolicy(RAIL, Options(), {SHARED: [hidden, output]}).save(folder)
    return folder
