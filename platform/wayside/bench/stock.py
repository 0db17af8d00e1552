"""The peer: RLlib's own PPO, with the network, epochs and batches of a Wayside config."""

import time
from collections.abc import Callable
from itertools import cycle
from typing import Any, cast

import numpy as np
import torch
from gymnasium import spaces
from ray.rllib.algorithms.ppo import PPO, PPOConfig
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.rllib.utils.metrics import NUM_AGENT_STEPS_SAMPLED
from ray.tune import register_env

from wayside.bench.workload import Networks
from wayside.config import Experiment
from wayside.learning.quiet import QuietAlgorithm
from wayside.views.rllib import RLlibEnv
from wayside.views.spaces import box
from wayside_envs.contract import Rows

RUNNERS = 2
VIEW_AGENTS, FREE_AGENTS = 1600, 200
"""A runner plays scenes side by side up to this many agents: the sizes that suited stock RLlib best of those tried."""
FREE_EPISODE_STEPS = 200
FREE_ROWS = 1000
"""The free environment shows so many different rows."""


class StockPPO(QuietAlgorithm, PPO):
    pass


class PeerModule(TorchRLModule, ValueFunctionAPI):
    """Our networks, for the dicts of `RLlibEnv(masks=True)` or for vectors that end with the mask."""

    def setup(self) -> None:
        settings = cast(dict[str, Any], self.model_config)
        self.networks = Networks(settings["spec"], settings["hidden"])

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        observation, mask = self._parts(batch[Columns.OBS])
        return {Columns.ACTION_DIST_INPUTS: self.networks.logits(observation, mask > 0)}

    def compute_values(self, batch: dict[str, Any], embeddings: Any = None) -> torch.Tensor:
        return self.networks.values(self._parts(batch[Columns.OBS])[0])

    def _parts(self, seen: Any) -> tuple[torch.Tensor, torch.Tensor]:
        if isinstance(seen, dict):
            return seen["observation"], seen["action_mask"]
        return seen.tensor_split([self.networks.spec.observation_size], dim=1)


class _CountedView(RLlibEnv):
    decisions = 0

    def step(self, action_dict: dict) -> Any:
        self.decisions += len(self._scene.choosing)
        return super().step(action_dict)


class _FreeEnv(MultiAgentEnv):
    """Costs next to nothing, and every agent acts in every step. It gives vectors, which RLlib handles fastest."""

    decisions = 0

    def __init__(self, agents: int, vectors: np.ndarray, actions: int) -> None:
        super().__init__()
        names: list[Any] = [f"agent_{index}" for index in range(agents)]
        self.agents = self.possible_agents = names
        self.observation_spaces = dict.fromkeys(names, box(vectors.shape[1]))
        self.action_spaces = dict.fromkeys(names, spaces.Discrete(actions))
        shown, steps = cycle(vectors), max(1, len(vectors) // agents)
        self._observations = cycle([{name: next(shown) for name in names} for _ in range(steps)])
        self._rewards = dict.fromkeys(names, 0.01)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        self._steps = 0
        return dict(next(self._observations)), {}

    def step(self, action_dict: dict) -> Any:
        self._steps += 1
        self.decisions += len(action_dict)
        ended = {"__all__": self._steps == FREE_EPISODE_STEPS}
        return dict(next(self._observations)), dict(self._rewards), ended, {"__all__": False}, {}


def on_view(experiment: Experiment) -> PPOConfig:
    """Stock PPO on the experiment's first stage."""
    domain, sources, options = experiment.domain, experiment.stages[0], experiment.options
    return _config(experiment, lambda _: _CountedView(domain, sources, options, masks=True), VIEW_AGENTS)


def on_free_environment(experiment: Experiment, batch: Rows) -> PPOConfig:
    """Stock PPO on as many agents as the experiment's, who see rows of this batch, with nothing to simulate."""
    rows = batch.take(np.random.default_rng(0).permutation(len(batch.agent))[:FREE_ROWS])
    vectors = np.concatenate([rows.observation, rows.mask], axis=1, dtype=np.float32)
    agents, actions = experiment.stages[0][0].max_agents, len(experiment.spec.actions)
    return _config(experiment, lambda _: _FreeEnv(agents, vectors, actions), FREE_AGENTS)


def decisions_per_second(config: PPOConfig, seconds: float) -> float:
    """Sampled and trained, over whole iterations after the first."""
    algorithm = StockPPO(config)
    runners = cast(Any, algorithm.env_runner_group)

    def decisions() -> int:
        return sum(runners.foreach_env_runner(_decisions_of, local_env_runner=False))

    try:
        algorithm.train()
        before, start = decisions(), time.perf_counter()
        while True:
            algorithm.train()
            if (elapsed := time.perf_counter() - start) >= seconds:
                return (decisions() - before) / elapsed
    finally:
        algorithm.stop()


def _decisions_of(runner: Any) -> int:
    return sum(env.unwrapped.decisions for env in runner.env.envs)


def _count_idle_agents(*, env_runner: Any, metrics_logger: Any, **kwargs: Any) -> None:
    """RLlib's count of an agent that took no step in a sample is NaN, on which its own training step fails."""
    for agent in env_runner.env.envs[0].unwrapped.possible_agents:
        metrics_logger.log_value((NUM_AGENT_STEPS_SAMPLED, agent), 0, reduce="sum")


def _config(experiment: Experiment, make_env: Callable[[Any], MultiAgentEnv], agents: int) -> PPOConfig:
    learning = experiment.config.learning
    network = {"spec": experiment.spec, "hidden": experiment.config.network.hidden}
    register_env("wayside-bench", make_env)
    scenes = max(1, agents // experiment.stages[0][0].max_agents)
    return (
        PPOConfig()
        .environment("wayside-bench")
        .env_runners(num_env_runners=RUNNERS, num_envs_per_env_runner=scenes, sample_timeout_s=None)
        .multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared", count_steps_by="agent_steps")
        .rl_module(rl_module_spec=RLModuleSpec(PeerModule, model_config=network))
        .training(
            train_batch_size_per_learner=learning.batch_size,
            minibatch_size=learning.minibatch_size,
            num_epochs=learning.epochs,
            lr=learning.learning_rate,
            lambda_=learning.gae_lambda,
            clip_param=learning.clip,
            entropy_coeff=learning.entropy,
            grad_clip=learning.max_gradient_norm,
            use_kl_loss=False,
        )
        .callbacks(on_sample_end=_count_idle_agents)
        .fault_tolerance(restart_failed_env_runners=False)
        .debugging(log_level="ERROR", log_sys_usage=False)
    )
