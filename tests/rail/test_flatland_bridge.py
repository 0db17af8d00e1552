"""Our policies inside the real flatland-rl, and the submission folder."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from dataclasses import replace
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest

from tracks import NO_FLATLAND

pytest.importorskip("flatland", reason=NO_FLATLAND)

import flatland
import pandas as pd
from flatland.envs.persistence import RailEnvPersister
from flatland.envs.rail_env_action import RailEnvActions
from flatland.envs.rewards import ECML2026Rewards
from packaging.requirements import Requirement

from shared_data import CURRICULUM, needs_data
from wayside.cli.main import main
from wayside.evaluate import evaluate
from wayside.player import load_player
from wayside_envs.errors import InputError
from wayside_envs.rail.domain import RAIL
from wayside_envs.rail.files.writing import write_scenario
from wayside_envs.rail.lockstep import Lockstep
from wayside_envs.rail.simulator import Options
from wayside_flatland import submission
from wayside_flatland.live import DivergenceError, read_scenario
from wayside_flatland.policy import Observation, Policy, ShortestPath

pytestmark = pytest.mark.flatland

BUSY = {"stations": 4, "networks": 1, "trains": 14, "speeds": (1, 0.6, 0.5)}
HEAVY = {"malfunction_rate": 0.03, "malfunction_duration": (0, 8), "departure_delay_rate": 0.2}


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


def evaluated(policy, path, folder, options=(), acting=None):
    """The same from `evaluate`."""
    [row] = evaluate(*load_player(policy, None, options, acting), RAIL.sources(path, None), [0], save_actions=folder)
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


def link_only(requirements, folder):
    """Fill a folder with the installed libraries that pip would install for these requirements."""
    pending, linked = [Requirement(line) for line in requirements], set()
    while pending:
        requirement = pending.pop()
        library = distribution(requirement.name)
        assert library.version in requirement.specifier
        if library.name not in linked:
            linked.add(library.name)
            for name in {file.parts[0] for file in library.files} - {"..", "__pycache__"}:
                (folder / name).symlink_to(library.locate_file(name))
            needs = map(Requirement, library.requires or ())
            pending += [need for need in needs if need.marker is None or need.marker.evaluate({"extra": ""})]


@pytest.mark.parametrize(
    ("name", "acting", "rewards"),
    [("network", None, "default"), ("network", "sampled", "ecml2026"), ("rail/planner", None, "default")],
)
def test_a_submission_plays_as_evaluated_with_only_its_requirements(name, acting, rewards, network, tmp_path):
    policy, folder = network if name == "network" else name, tmp_path / "out"
    path = saved(generated(line_length=(3, 4), travel_factor=1), tmp_path)
    log, score = evaluated(policy, path, tmp_path, [f"rewards={rewards}"], acting)
    assert log != evaluated(policy, path, tmp_path)[0]
    flags = ["--option", f"rewards={rewards}", *(["--acting", acting] if acting else [])]
    assert main(["export", str(policy), str(folder), *flags]) == 0
    for package in submission.PACKAGES:  # spares the test the compilation
        for cache in Path(files(package)).rglob("__pycache__"):
            shutil.copytree(cache, folder / "submission/vendor" / cache.relative_to(Path(files(package)).parent))

    (libraries := tmp_path / "libraries").mkdir()
    link_only((folder / "submission/requirements.txt").read_text().split(), libraries)
    variables = dict(re.findall(r"^ENV (POLICY|OBS_BUILDER)=(.+)", (folder / "Dockerfile").read_text(), re.MULTILINE))
    command = [Path(sysconfig.get_path("scripts")) / "flatland-trajectory-generate-from-policy", "--env-path", path]
    judge = {"ecml2026": "ECML2026Rewards", "default": "DefaultRewards"}[rewards]
    command += ["--data-dir", tmp_path, "--snapshot-interval=0", f"--rewards=flatland.envs.rewards.{judge}"]
    environment = os.environ | variables | {"PYTHONPATH": f"{folder}{os.pathsep}{libraries}"}
    subprocess.run([sys.executable, "-S", *command], cwd=folder, env=environment, check=True, timeout=300)

    [result] = pd.read_csv(tmp_path / "event_logs/TrainMovementEvents.trains_arrived.tsv", sep="\t").itertuples()
    assert (result.env_time + 1, result.normalized_reward) == (len(log), score)
