"""The networks of one policy."""

from collections.abc import Mapping
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.distribution.torch.torch_distribution import TorchCategorical, TorchDiagGaussian
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import Tensor, nn

from wayside.learning.columns import AGENT_MASK, AGENTS, MEMORY, STEP_SIZES, SUMMARY
from wayside.learning.networks import build_network, critic_spec, memory_size, rate, unroll
from wayside.learning.networks.attention import SetAttention
from wayside.learning.networks.mlp import ENTITIES, ENTITY_MASK, IMAGE, MASK, OBS, Head, Mlp, common_values
from wayside.policy import LOG_STD, mlp
from wayside.policy.actors import Actor
from wayside.policy.architecture import Architecture

FORBIDDEN_LOGIT = -1e9
FIRST_LOG_STD = -0.5
STATISTICS_RATE = 0.05
"""The weight of one batch in the running statistics of returns."""
MIN_RETURN_STD = 1e-4


class ActorCritic(TorchRLModule):
    """A local actor, and a separate critic that predicts returns in units of their running spread.

    The critic is a network of the actor's kind with one output, or an MLP that reads the actor's memory.
    """

    return_mean: Tensor
    return_variance: Tensor
    batches_seen: Tensor

    def setup(self) -> None:
        settings = cast(dict[str, Any], self.model_config)
        self.architecture = cast(Architecture, settings["architecture"])
        self.spec, self.centralized = self.architecture.spec, bool(settings["centralized_critic"])
        with torch.random.fork_rng(devices=[]):
            torch.random.default_generator.manual_seed(settings["seed"])
            self.actor = build_network(self.architecture, self.spec)
            self.memory_size = memory_size(self.actor)
            self._build_critic()
        if self.spec.continuous:
            self.log_std = nn.Parameter(torch.full((len(self.spec.actions),), FIRST_LOG_STD))
        self.action_dist_cls = TorchDiagGaussian if self.spec.continuous else TorchCategorical
        self.register_buffer("return_mean", torch.tensor(0.0))
        self.register_buffer("return_variance", torch.tensor(1.0))
        self.register_buffer("batches_seen", torch.tensor(0))
        if settings["start"]:
            self.set_state(with_actor(self.get_state(), settings["start"], self.architecture))
        # PPO compares the chances of now with those at sampling, so dropout and batch statistics have to stay off.
        self.actor.eval()
        for layer in self.modules():
            if isinstance(layer, nn.RNNBase):
                # On a GPU, cuDNN takes a recurrent layer's gradient only in training mode.
                layer.train().dropout = 0.0

    def _build_critic(self) -> None:
        spec, network = self.spec, self.architecture.network
        more = self.memory_size + (spec.summary_size if self.centralized else 0)
        if self.centralized and network.critic_agents:
            agent_size = spec.common_size + len(spec.groups)
            self.critic_attention = SetAttention(spec.common_size + more, agent_size, network.width, network.heads)
            more += network.width
        reads = critic_spec(self.architecture, more)
        self.critic = Mlp(reads, network.hidden) if self.memory_size else build_network(self.architecture, reads)
        if not isinstance(getattr(self.critic, "head", self.critic), Head):
            # Pop-Art needs a last layer that it knows.
            self.critic_output = nn.Linear(1, 1)
            nn.init.ones_(self.critic_output.weight)
            nn.init.zeros_(self.critic_output.bias)

    def as_actor(self) -> Actor:
        return partial(rate, self.actor)

    def get_initial_state(self) -> dict[str, Any]:
        return {MEMORY: torch.zeros(self.memory_size)} if self.memory_size else {}

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        """Without a mask, all actions are allowed; without `state_in`, the agents remember nothing yet."""
        inputs = {key: batch[key] for key in (OBS, MASK, ENTITIES, ENTITY_MASK, IMAGE) if key in batch}
        rows, results = len(inputs[OBS]), {}
        mask = inputs.setdefault(MASK, inputs[OBS].new_ones(rows, len(self.spec.actions), dtype=torch.bool))
        if not self.memory_size:
            outputs = self.actor(inputs)
        elif STEP_SIZES in batch:
            outputs = unroll(self.actor, inputs, batch[MEMORY][: batch[STEP_SIZES][0]], batch[STEP_SIZES])
        else:
            state = batch.get(Columns.STATE_IN) or {MEMORY: inputs[OBS].new_zeros(rows, self.memory_size)}
            outputs, memory = self.actor(inputs, state[MEMORY])
            results[Columns.STATE_OUT] = {MEMORY: memory}
        if self.spec.continuous:
            return results | {Columns.ACTION_DIST_INPUTS: torch.cat([outputs, self.log_std.expand_as(outputs)], dim=1)}
        return results | {Columns.ACTION_DIST_INPUTS: torch.where(mask, outputs, FORBIDDEN_LOGIT)}

    def _forward_train(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        return {**self._forward(batch), Columns.VF_PREDS: self._normalized_values(batch)}

    def values(self, batch: Mapping[str, Tensor]) -> Tensor:
        """Predicted returns, in the reward's own units."""
        return self._normalized_values(batch) * self._return_std() + self.return_mean

    def normalize(self, returns: Tensor) -> Tensor:
        return (returns - self.return_mean) / self._return_std()

    @torch.no_grad()
    def track_returns(self, mean: float, variance: float) -> None:
        """Take in a batch's statistics, and rescale the last layer so that `values` stays as it was (Pop-Art)."""
        old_mean, old_std = self.return_mean.clone(), self._return_std()
        self.batches_seen += 1
        rate = max(STATISTICS_RATE, 1 / int(self.batches_seen))
        shift = mean - old_mean
        self.return_mean += rate * shift
        self.return_variance.copy_((1 - rate) * (self.return_variance + rate * shift**2) + rate * variance)
        # The first statistics only set the units: an untrained critic has no predictions worth keeping.
        if self.batches_seen > 1:
            head: Any = getattr(self.critic, "head", self.critic)
            last: Any = head[-1] if isinstance(head, Head) else self.critic_output
            last.weight.mul_(old_std / self._return_std())
            last.bias.copy_((last.bias * old_std + old_mean - self.return_mean) / self._return_std())

    def _return_std(self) -> Tensor:
        return self.return_variance.sqrt().clamp(min=MIN_RETURN_STD)

    def _normalized_values(self, batch: Mapping[str, Tensor]) -> Tensor:
        known = [common_values(batch, self.spec), *(batch[key] for key in (SUMMARY, MEMORY) if key in batch)]
        own = torch.cat(known, dim=1) if len(known) > 1 else known[0]
        if AGENTS in batch:
            own = torch.cat([own, self.critic_attention(own, batch[AGENTS], batch[AGENT_MASK])], dim=1)
        inputs = {key: batch[key] for key in (ENTITIES, ENTITY_MASK, IMAGE) if key in batch}
        values = self.critic(inputs | {OBS: own, MASK: own.new_ones(len(own), 1, dtype=torch.bool)})
        return (self.critic_output(values) if hasattr(self, "critic_output") else values).squeeze(1)


def actor_weights(state: Mapping[str, np.ndarray], architecture: Architecture) -> mlp.Weights:
    """The part of an `ActorCritic`'s state that an export holds."""
    return {exported: state[name] for name, exported in _exported_names(state, architecture).items()}


def with_actor(state: Mapping[str, np.ndarray], weights: mlp.Weights, architecture: Architecture) -> mlp.Weights:
    """An `ActorCritic`'s state with an export's actor."""
    return {**state, **{name: weights[exported] for name, exported in _exported_names(state, architecture).items()}}


def updates_seen(states: Mapping[str, Mapping[str, np.ndarray]]) -> int:
    """The version of the weights of all policies, read from the weights themselves."""
    return max(int(state["batches_seen"]) for state in states.values())


def _exported_names(state: Mapping[str, np.ndarray], architecture: Architecture) -> dict[str, str]:
    names = {name: name.removeprefix("actor.") for name in state if name.startswith("actor.")}
    if architecture.network.is_mlp:
        # Torch counts the ReLUs among the layers, and the export does not.
        names = {name: f"{int(own.partition('.')[0]) // 2}.{own.partition('.')[2]}" for name, own in names.items()}
    return names | ({LOG_STD: LOG_STD} if LOG_STD in state else {})
