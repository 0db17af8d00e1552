"""Position, state, speed and every penalty equal flatland-rl's after every step.

The ladder's longer episodes take Flatland minutes, so they are played to the end only with WAYSIDE_THOROUGH=1.
"""

import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest

from tracks import NO_FLATLAND, play_out, random_actions, scripted

pytest.importorskip("flatland", reason=NO_FLATLAND)

from flatland.env_generation.env_generator import env_generator
from flatland.envs.observations import GlobalObsForRailEnv
from flatland.envs.persistence import RailEnvPersister

from flatland_twin import Twin
from shared_data import CURRICULUM, FLATLAND_3, LADDER, THOROUGH, needs_data, needs_flatland_3
from wayside.cli.main import main
from wayside_envs.contract import random_policy
from wayside_envs.rail.baselines import shortest_path
from wayside_envs.rail.domain import RAIL
from wayside_envs.rail.files.writing import write_scenario
from wayside_envs.rail.reward import metrics
from wayside_envs.rail.state import DONE

pytestmark = pytest.mark.flatland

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


def evaluate_and_replay(policy, scenarios, folder, *flags, rewards="ecml2026"):
    """The scores of `wayside evaluate`, each checked by Flatland's replay of the actions on the file in `folder`."""
    saved, results = scenarios.with_name("saved"), scenarios.with_name("results.json")
    command = ["evaluate", policy, str(scenarios), "--option", f"rewards={rewards}", *flags]
    assert main([*command, "--save-actions", str(saved), "--json", str(results)]) == 0
    twins = [
        Twin(folder / f"{actions.stem}.pkl", rewards).run(scripted(np.load(actions))) for actions in saved.glob("*.npy")
    ]
    scores = sorted(episode["score"] for episode in json.loads(results.read_text())["episodes"])
    assert sorted(metrics(twin.railway)["score"] for twin in twins) == scores
    return twins


@needs_flatland_3
def test_a_sample_of_flatland_3_scores_as_in_flatland(tmp_path):
    sample = ["test-00_level-0", "test-01_level-3", "test-02_level-5", "test-06_level-8", "test-08_level-0"]
    with zipfile.ZipFile(FLATLAND_3) as archive:
        archive.extractall(folder := tmp_path / "sample", [f"{name}.pkl" for name in sample])
    twins = evaluate_and_replay("rail/planner", folder, folder, "--episodes", "1", rewards="default")
    trains = {twin.scenario.name: twin.trains for twin in twins}
    assert sorted(trains) == sample
    for name, across_the_track in [("test-06_level-8", [30, 33, 41]), ("test-08_level-0", [4, 5, 62, 63])]:
        assert not trains[name]["entered"][across_the_track].any()
        assert (trains[name]["state"] == DONE).mean() > 0.8


def test_saved_actions_replay_on_the_saved_scenario_where_the_file_has_no_random_state(tmp_path):
    settings = {"stations": 4, "trains": 8, "networks": 1, "malfunction_rate": 0.02, "departure_delay_rate": 0.2}
    write_scenario(RAIL.sources(settings, None)[0].draw(0).redrawn(1), path := tmp_path / "unseeded.pkl")
    path.write_bytes(pickle.dumps(pickle.loads(path.read_bytes()) | {"np_random_state": None}))
    twins = evaluate_and_replay("rail/greedy", path, tmp_path / "saved", "--episodes", "3")
    assert len({metrics(twin.railway)["score"] for twin in twins}) == 3


def test_the_benchmark_times_flatland():
    lines = RAIL.bench(RAIL.sources("small", None)[0], seconds=0.01)
    assert [line.peer_name for line in lines] == ["flatland-rl, no observations"] * 2
    assert all(line.ours > 0 and line.peer > 0 for line in lines)
