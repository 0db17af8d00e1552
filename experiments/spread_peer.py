"""Simple Spread: Wayside's MAPPO beside BenchMARL's, on the same environment and the same test episodes.

    pip install benchmarl mpe2
    python experiments/spread_peer.py --json spread.json

Each side trains in one process with one thread. Wayside's time is that of the whole `wayside train` command; the
peer's is only that of its training loop. Both are scored by the better of likeliest and sampled actions.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from benchmarl.algorithms import MappoConfig
from benchmarl.environments.pettingzoo.common import PettingZooClass
from benchmarl.experiment import Experiment, ExperimentConfig
from benchmarl.models.mlp import MlpConfig
from mpe2 import simple_spread_v4
from tensordict import TensorDict
from torchrl.envs import ExplorationType, PettingZooWrapper, set_exploration_type

import wayside

TASK = {"N": 3, "max_cycles": 100, "local_ratio": 0.5}
"""BenchMARL's own settings of the task."""
TUNED = {
    "gamma": 0.9,
    "on_policy_collected_frames_per_batch": 60_000,
    "on_policy_n_envs_per_worker": 600,
    "on_policy_n_minibatch_iters": 45,
    "on_policy_minibatch_size": 4096,
}
"""Where its fine_tuned/vmas/conf/config.yaml, for particle tasks such as this, differs from its defaults."""
ACTIONS = ["discrete", "continuous"]
TEST_EPISODES = 100


class Spread(PettingZooClass):
    """BenchMARL's task, on the package to which PettingZoo has moved the environment."""

    def get_env_fun(self, num_envs, continuous_actions, seed, device):
        def make():
            env = simple_spread_v4.parallel_env(**TASK, continuous_actions=continuous_actions)
            return PettingZooWrapper(env, return_state=True, categorical_actions=True, seed=seed, device=device)

        return make


def options(continuous):
    return {"env": "mpe2.simple_spread_v4", "kwargs": TASK | {"continuous_actions": continuous}}


def score(policy, continuous, **arguments):
    """The mean return of an agent."""
    settings = {"episodes": TEST_EPISODES, "options": options(continuous), "domain": "pettingzoo", "workers": 1}
    return wayside.evaluate_policy(policy, "pettingzoo/default", **settings, **arguments).summary["score"]


def as_factory(policy, continuous, way):
    def act(rows):
        inputs = TensorDict({"agent": TensorDict({"observation": torch.from_numpy(rows.observation)}, [3])}, [])
        with torch.no_grad(), set_exploration_type(way):
            actions = policy(inputs)["agent", "action"].numpy()
        return 2 * actions - 1 if continuous else actions

    return lambda simulator, seed: act


def clocks():
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return np.array([time.perf_counter(), sum(usage.ru_utime + usage.ru_stime for usage in usages)])


def peer(continuous, seed, steps, settings, folder):
    config = ExperimentConfig.get_from_yaml()
    quiet = {"evaluation": False, "render": False, "loggers": [], "create_json": False, "save_folder": folder}
    for name, value in (settings | quiet | {"max_n_frames": steps, "prefer_continuous_actions": continuous}).items():
        setattr(config, name, value)
    task, model = Spread("SIMPLE_SPREAD", TASK), MlpConfig.get_from_yaml()
    experiment = Experiment(task, MappoConfig.get_from_yaml(), model, seed, config, critic_model_config=model)
    start = clocks()
    experiment.run()
    seconds = clocks() - start
    ways = ExplorationType.DETERMINISTIC, ExplorationType.RANDOM
    return max(score(as_factory(experiment.policy, continuous, way), continuous) for way in ways), *seconds


def ours(continuous, seed, steps, folder):
    changes = [f"options={json.dumps(options(continuous))}", f"seed={seed}", f"stop={{env_steps: {steps}}}"]
    changes += ["resources.runners=0", "validation={episodes: 10, every: 1e9, baselines: []}"]
    start = clocks()
    command = [sys.executable, "-m", "wayside", "train", "spread", *changes, "--out", f"{folder}/ours"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    seconds = clocks() - start
    return score(f"{folder}/ours", continuous), *seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--actions", choices=ACTIONS, nargs="+", default=ACTIONS)
    parser.add_argument("--peer-steps", type=int, default=300_000)
    parser.add_argument("--our-steps", type=int, default=150_000)
    parser.add_argument("--peer-settings", choices=["tuned", "default"], default="tuned")
    parser.add_argument("--json", type=Path)
    given, lines = parser.parse_args(), []
    settings = TUNED if given.peer_settings == "tuned" else {}
    torch.set_num_threads(1)
    for seed in given.seeds:
        for continuous in [actions == "continuous" for actions in given.actions]:
            with tempfile.TemporaryDirectory() as folder:
                sides = {
                    "peer": peer(continuous, seed, given.peer_steps, settings, folder),
                    "wayside": ours(continuous, seed, given.our_steps, folder),
                }
            for side, figures in sides.items():
                line = {"side": side, "continuous": continuous, "seed": seed}
                lines.append(line | dict(zip(("return", "seconds", "processor_seconds"), figures, strict=True)))
                print(json.dumps(lines[-1]), flush=True)
    if given.json:
        given.json.write_text(json.dumps(lines, indent=2))


if __name__ == "__main__":
    main()
