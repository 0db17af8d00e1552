"""The peer: RLlib's own PPO, with the network, epochs and batches of a Wayside config."""

import time
from collections.abc import Callable
from typing import Any, cast

import numpy as np
import torch
from gymnasium import spaces
from ray.rllib.algorithms.ppo import PPO, PPOConfig
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.rllib.utils.metrics import NUM_AGENT_STEPS_SAMPLED
from ray.tune import register_env

from wayside.config import Experiment
from wayside.learning.rl_module import FORBIDDEN_LOGIT, relu_network
from wayside.learning.tidy import TidyAlgorithm
from wayside.views.rllib import RLlibEnv

RUNNERS = 2
VIEW_AGENTS, FREE_AGENTS = 1600, 200
"""A runner plays scenes side by side up to this many agents: the sizes that suited stock RLlib best of those tried."""
FREE_EPISODE_STEPS = 200


class StockPPO(TidyAlgorithm, PPO):
    pass


class MaskedModule(TorchRLModule, ValueFunctionAPI):
    """A separate actor and critic for the observations of `RLlibEnv(masks=True)`."""

    def setup(self) -> None:
        parts, settings = cast(Any, self.observation_space), cast(dict[str, Any], self.model_config)
        widths, generator = [parts["observation"].shape[0], *settings["hidden"]], torch.Generator().manual_seed(0)
        self.actor = relu_network([*widths, parts["action_mask"].shape[0]], generator)
        self.critic = relu_network([*widths, 1], generator)

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        logits, mask = self.actor(batch[Columns.OBS]["observation"]), batch[Columns.OBS]["action_mask"]
        return {Columns.ACTION_DIST_INPUTS: torch.where(mask > 0, logits, FORBIDDEN_LOGIT)}

    def compute_values(self, batch: dict[str, Any], embeddings: Any = None) -> torch.Tensor:
        return self.critic(batch[Columns.OBS]["observation"]).squeeze(-1)


class _CountedView(RLlibEnv):
    decisions = 0

    def step(self, action_dict: dict) -> Any:
        self.decisions += len(self._scene.choosing)
        return super().step(action_dict)


class _FreeEnv(MultiAgentEnv):
    """Costs next to nothing, and every agent acts in every step."""

    decisions = 0

    def __init__(self, agents: int, observation_size: int, actions: int) -> None:
        super().__init__()
        names: list[Any] = [f"agent_{index}" for index in range(agents)]
        self.agents = self.possible_agents = names
        self.observation_spaces = dict.fromkeys(names, spaces.Box(0, 1, (observation_size,)))
        self.action_spaces = dict.fromkeys(names, spaces.Discrete(actions))
        self._observations = dict(
            zip(names, np.random.default_rng(0).random((agents, observation_size), "f"), strict=True)
        )
        self._rewards = dict.fromkeys(names, 0.01)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        self._steps = 0
        return dict(self._observations), {}

    def step(self, action_dict: dict) -> Any:
        self._steps += 1
        self.decisions += len(action_dict)
        ended = {"__all__": self._steps == FREE_EPISODE_STEPS}
        return dict(self._observations), dict(self._rewards), ended, {"__all__": False}, {}


def on_view(experiment: Experiment) -> PPOConfig:
    """Stock PPO on the experiment's first stage."""
    domain, sources, options = experiment.domain, experiment.stages[0], experiment.options
    config = _config(experiment, lambda _: _CountedView(domain, sources, options, masks=True), VIEW_AGENTS)
    hidden = experiment.config.network.hidden
    return config.rl_module(rl_module_spec=RLModuleSpec(MaskedModule, model_config={"hidden": hidden}))


def on_free_environment(experiment: Experiment) -> PPOConfig:
    """Stock PPO and its stock network, on as many agents as the experiment's but with nothing to simulate."""
    sizes = experiment.stages[0][0].max_agents, experiment.spec.observation_size, len(experiment.spec.actions)
    hidden = experiment.config.network.hidden
    network = DefaultModelConfig(fcnet_hiddens=hidden, fcnet_activation="relu", vf_share_layers=False)
    return _config(experiment, lambda _: _FreeEnv(*sizes), FREE_AGENTS).rl_module(model_config=network)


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
    register_env("wayside-bench", make_env)
    scenes = max(1, agents // experiment.stages[0][0].max_agents)
    return (
        PPOConfig()
        .environment("wayside-bench")
        .env_runners(num_env_runners=RUNNERS, num_envs_per_env_runner=scenes, sample_timeout_s=None)
        .multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared", count_steps_by="agent_steps")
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
