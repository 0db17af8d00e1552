"""Our policies inside the real flatland-rl, and the submission folder."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import flatland
import numpy as np
import pandas as pd
import pytest
from flatland.envs.persistence import RailEnvPersister
from flatland.envs.rail_env_action import RailEnvActions
from flatland.envs.rewards import ECML2026Rewards

from shared_data import CURRICULUM, needs_data
from wayside.cli.main import main
from wayside.evaluate import evaluate
from wayside.player import load_player
from wayside.policy import SHARED, NetworkPolicy
from wayside_envs.errors import InputError
from wayside_envs.rail.domain import RAIL
from wayside_envs.rail.files.writing import write_scenario
from wayside_envs.rail.lockstep import Lockstep
from wayside_envs.rail.scene import GO
from wayside_envs.rail.simulator import SPEC, Options
from wayside_flatland import submission
from wayside_flatland.live import DivergenceError, read_scenario
from wayside_flatland.policy import Observation, Policy, ShortestPath

BUSY = {"stations": 4, "networks": 1, "trains": 14, "speeds": (1, 0.6, 0.5)}
HEAVY = {"malfunction_rate": 0.03, "malfunction_duration": (0, 8), "departure_delay_rate": 0.2}


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    """An export with random weights, so that its choices hang on every feature of the observation."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("network")
    hidden = rng.normal(size=(32, SPEC.observation_size)), np.zeros(32)
    output = rng.normal(size=(len(SPEC.actions), 32)), 30 * np.eye(len(SPEC.actions))[GO]
    NetworkPolicy(RAIL, Options(), {SHARED: [hidden, output]}).save(folder)
    return folder


def generated(seed=0, **settings):
    return RAIL.sources(BUSY | HEAVY | settings, None)[0].draw(seed)


def saved(scenario, folder):
    write_scenario(scenario, folder / "scenario.pkl")
    return folder / "scenario.pkl"


def load(path):
    return RailEnvPersister.load_new(str(path), obs_builder=Observation(), rewards=ECML2026Rewards())[0]


def act(policy, env):
    return policy.act_many(env.get_agent_handles(), observations=list(env._get_observations().values()))


def play(policy, env, until=lambda env: env.dones["__all__"]):
    """The actions, a row a step, and Flatland's score."""
    log, totals = [], np.zeros(env.get_num_agents())
    while not until(env):
        actions = act(policy, env)
        log.append([action.value for action in actions.values()])
        totals += [float(reward) for reward in env.step(actions)[1].values()]
    return log, env.rewards.normalize(*totals, num_agents=len(totals), max_episode_steps=env._max_episode_steps)


def evaluated(policy, path, folder):
    """The same from `evaluate`."""
    [row] = evaluate(*load_player(policy), RAIL.sources(path, None), [0], save_actions=folder)
    return np.load(folder / f"{path.stem}.npy").tolist(), pytest.approx(row["score"], abs=1e-9)


def has_breakdown(env):
    return any(agent.malfunction_handler.num_malfunctions for agent in env.agents)


@pytest.mark.parametrize("name", [*RAIL.baselines, "network"])
@pytest.mark.parametrize("seed", range(2))
def test_actions_and_score_equal_evaluate_under_heavy_malfunctions(name, seed, network, tmp_path):
    policy, path = network if name == "network" else f"rail/{name}", saved(generated(seed), tmp_path)
    env = load(path)
    assert play(Policy(policy), env) == evaluated(policy, path, tmp_path)
    assert has_breakdown(env)


@needs_data
def test_a_curriculum_file_equals_evaluate(network, tmp_path):
    with zipfile.ZipFile(CURRICULUM) as archive:
        [name] = [name for name in archive.namelist() if Path(name).name.startswith("26_")]
        path = Path(archive.extract(name, tmp_path))
    assert play(Policy(network), load(path)) == evaluated(network, path, tmp_path)


def test_the_policy_gets_the_very_rows_that_the_simulator_alone_gives_it(tmp_path):
    seen = []

    def watched(simulator, seed):
        rule = RAIL.baselines["shortest-path"](simulator, seed)
        seen.append([])
        return lambda rows: seen[-1].append([column.tobytes() for column in rows.arrays.values()]) or rule(rows)

    path, policy = saved(generated(trains=30), tmp_path), ShortestPath()
    policy._player = policy._player._replace(factory=watched)
    play(policy, load(path))
    evaluate(*policy._player, RAIL.sources(path, None), [0])
    assert len(seen[0]) > 50
    assert seen[0] == seen[1]


def test_actions_before_the_first_breakdown_do_not_depend_on_the_random_state(network, tmp_path):
    scenario = generated(malfunction_rate=0.001, departure_delay_rate=0)
    logs = [
        play(Policy(network), load(saved(scenario.redrawn(seed), tmp_path)), has_breakdown)[0] for seed in (1, 2, 3)
    ]
    calm, _ = play(Policy(network), load(saved(replace(scenario, malfunctions=()), tmp_path)))
    assert len({len(log) for log in logs}) == 3 and np.any(max(logs, key=len))
    assert all(log == calm[: len(log)] for log in logs)


def test_no_source_of_chance_reaches_the_mirror(tmp_path):
    scenario = generated()
    env = load(saved(scenario, tmp_path))
    del env.np_random, env.effects_generator, env.malfunction_generator, env.random_seed, env.seed_history
    mirrors = [
        Lockstep(s, Options(), RAIL.baselines["random"], 0).scene.railway for s in (read_scenario(env), scenario)
    ]
    assert not any(len(railway.hazards) for railway in mirrors)
    assert np.array_equal(mirrors[0].twisters, mirrors[1].twisters)


def test_one_policy_plays_new_and_reset_environments(tmp_path):
    policy = ShortestPath()
    play(policy, load(saved(generated(1, trains=5), tmp_path)))
    # Flatland cannot save how far the draws of departure delays have come.
    path = saved(generated(trains=8, departure_delay_rate=0), tmp_path)
    env = load(path)
    assert play(policy, env) == evaluated("rail/shortest-path", path, tmp_path)
    env.reset(random_seed=1)
    play(policy, env, lambda env: env._elapsed_steps == 30)
    assert act(policy, env) == act(policy, env)
    env.reset(random_seed=2)
    RailEnvPersister.save(env, tmp_path / "reset.pkl")
    assert play(policy, env) == evaluated("rail/shortest-path", tmp_path / "reset.pkl", tmp_path)


def test_changed_actions_and_missed_steps_are_errors(tmp_path):
    path, policy = saved(generated(malfunction_rate=0), tmp_path), ShortestPath()
    env = load(path)
    play(policy, env, lambda env: any(agent.current_configuration for agent in env.agents))
    env.step(dict.fromkeys(act(policy, env), RailEnvActions.STOP_MOVING))
    with pytest.raises(DivergenceError, match=r"after step \d+, Flatland has train \d+ stopped at .* should be moving"):
        act(policy, env)
    with pytest.raises(DivergenceError, match="from step 0"):
        act(ShortestPath(), env)

    env = load(path)
    act(policy, env)
    env.step({})
    env.step({})
    with pytest.raises(DivergenceError, match="at step 2"):
        act(policy, env)


@pytest.mark.parametrize(
    ("setting", "value"), [("acceleration_delta", 0.5), ("braking_delta", -0.5), ("remove_agents_at_target", False)]
)
def test_unmodelled_settings_are_refused_at_once(setting, value, tmp_path):
    env = load(saved(generated(), tmp_path))
    setattr(env, setting, value)
    with pytest.raises(InputError, match=setting):
        act(ShortestPath(), env)


def test_another_observation_builder_or_release_is_refused(monkeypatch):
    with pytest.raises(InputError, match=r"wayside_flatland\.policy\.Observation"):
        ShortestPath().act_many([0], [True])
    monkeypatch.setattr(flatland, "__version__", "4.2.6")
    with pytest.raises(InputError, match=r"4\.2\.6 .* install flatland-rl==4\.3\.0"):
        ShortestPath()


def test_the_variable_names_the_policy_of_the_plain_class_only(monkeypatch):
    monkeypatch.setenv("WAYSIDE_POLICY", "rail/nonesuch")
    with pytest.raises(InputError, match="rail/nonesuch: no such"):
        Policy()
    assert ShortestPath()._player == Policy("rail/shortest-path")._player


@pytest.mark.parametrize("name", ["network", "rail/shortest-path"])
def test_a_submission_runs_in_flatlands_command_without_wayside_ray_or_torch(name, network, tmp_path):
    policy, folder = network if name == "network" else name, tmp_path / "out"
    path = saved(generated(trains=8), tmp_path)
    log, score = evaluated(policy, path, tmp_path)
    assert main(["export", str(policy), str(folder)]) == 0
    for package in submission.PACKAGES:  # spares the test the compilation
        for cache in Path(files(package)).rglob("__pycache__"):
            shutil.copytree(cache, folder / "submission/vendor" / cache.relative_to(Path(files(package)).parent))

    libraries = tmp_path / "libraries"
    libraries.mkdir()
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if not re.match("wayside|ray|torch|gymnasium|pettingzoo|tensorboard|rich", entry.name):
            (libraries / entry.name).symlink_to(entry)
    variables = dict(re.findall(r"^ENV (POLICY|OBS_BUILDER)=(.+)", (folder / "Dockerfile").read_text(), re.MULTILINE))
    command = [Path(sysconfig.get_path("scripts")) / "flatland-trajectory-generate-from-policy", "--env-path", path]
    command += ["--data-dir", tmp_path, "--snapshot-interval=0", "--rewards=flatland.envs.rewards.ECML2026Rewards"]
    environment = os.environ | variables | {"PYTHONPATH": f"{folder}{os.pathsep}{libraries}"}
    subprocess.run([sys.executable, "-S", *command], cwd=folder, env=environment, check=True, timeout=300)

    [result] = pd.read_csv(tmp_path / "event_logs/TrainMovementEvents.trains_arrived.tsv", sep="\t").itertuples()
    assert (result.env_time + 1, result.normalized_reward) == (len(log), score)


def test_export_overwrites_nothing_and_leaves_nothing_half_done(tmp_path, monkeypatch, capsys):
    (tmp_path / "Dockerfile").write_text("mine")
    assert main(["export", "rail/random", str(tmp_path)]) == 2
    assert "already exists" in capsys.readouterr().err
    assert main(["export", "rail/nonesuch", str(tmp_path / "new")]) == 2

    def disk_full(*_, **__):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_text", disk_full)
        assert main(["export", "rail/random", str(tmp_path / "new")]) == 2
    assert "No space left" in capsys.readouterr().err
    monkeypatch.setattr(RAIL, "exporter", None)
    assert main(["export", "rail/random", str(tmp_path / "new")]) == 2
    assert "no format to export to" in capsys.readouterr().err
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("Dockerfile", "mine")]
