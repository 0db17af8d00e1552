"""Position, state, speed and every penalty equal flatland-rl's after every step.

The ladder's longer episodes take Flatland minutes, so they are played to the end only with WAYSIDE_THOROUGH=1.
"""

import zipfile
from pathlib import Path

import pytest
from flatland.env_generation.env_generator import env_generator
from flatland.envs.observations import GlobalObsForRailEnv
from flatland.envs.persistence import RailEnvPersister

from flatland_twin import Twin, random_actions, scripted
from shared_data import CURRICULUM, LADDER, THOROUGH, needs_data
from tracks import play_out
from wayside_envs.contract import random_policy
from wayside_envs.rail.baselines import shortest_path
from wayside_envs.rail.domain import RAIL
from wayside_envs.rail.files.writing import write_scenario
from wayside_envs.rail.reward import metrics

TRAIN_STEPS = 70_000
"""The length of a comparison on the ladder."""


def compare(path, actions, rewards="ecml2026", train_steps=None):
    twin = Twin(path, rewards)
    steps = train_steps and train_steps // len(twin.trains)
    if actions == "random":
        return twin.run(random_actions(len(twin.trains)), steps)
    ours, log = play_out(twin.scenario, shortest_path if actions == "sensible" else random_policy, rewards=rewards)
    twin.run(scripted(log), steps)
    assert not twin.penalties[:, 0].any()
    assert not twin.over or metrics(twin.railway) == ours
    return twin


@pytest.mark.parametrize("actions", ["random", "sensible", "interlocked"])
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.filterwarnings("ignore:Could not set all required cities")
def test_flatlands_generated_maps(seed, actions, tmp_path):
    env, _, _ = env_generator(
        n_agents=12,
        x_dim=40,
        y_dim=40,
        n_cities=4,
        line_length=2 + seed % 3,
        p_level_free=0.5 * (seed % 2),
        malfunction_interval=100,
        obs_builder_object=GlobalObsForRailEnv(),
        seed=seed,
    )
    RailEnvPersister.save(env, tmp_path / "map.pkl")
    assert compare(tmp_path / "map.pkl", actions, "default" if seed % 2 else "ecml2026").over


@pytest.mark.parametrize("actions", ["random", "interlocked"])
def test_our_generated_networks(actions, tmp_path):
    write_scenario(RAIL.sources("small", None)[0].draw(1), tmp_path / "ours.pkl")
    assert compare(tmp_path / "ours.pkl", actions).over


@needs_data
@pytest.mark.parametrize("actions", ["random", "sensible"])
@pytest.mark.parametrize("number", range(27))
def test_the_curriculum(number, actions, tmp_path):
    with zipfile.ZipFile(CURRICULUM) as archive:
        [name] = [name for name in archive.namelist() if Path(name).name.startswith(f"{number:02}_")]
        assert compare(Path(archive.extract(name, tmp_path)), actions).over


@needs_data
@pytest.mark.parametrize("actions", ["random", "sensible"])
@pytest.mark.parametrize("rung", range(10))
def test_the_ladder(rung, actions):
    [path] = LADDER.glob(f"{rung}_*.pkl")
    twin = compare(path, actions, train_steps=None if THOROUGH else TRAIN_STEPS)
    assert twin.trains["entered"].any()
