"""The kinds of network, and the user's own, behind one protocol. Needs torch, but not Ray.

A network is a torch module built from a `Spec`. It maps a dict of inputs to a number for each row and action. One with
a `memory_size` above 0 also takes each row's memory, and returns the new memory beside its outputs.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from wayside.learning.networks.attention import Attention
from wayside.learning.networks.cnn import Cnn
from wayside.learning.networks.gru import Gru
from wayside.learning.networks.mlp import ENTITIES, ENTITY_MASK, IMAGE, MASK, OBS, Inputs, Mlp
from wayside.policy.actors import Actor
from wayside.policy.architecture import Architecture
from wayside.policy.mlp import Weights
from wayside_envs.contract import Rows, Spec
from wayside_envs.errors import InputError


def build_network(architecture: Architecture, spec: Spec) -> nn.Module:
    """Draws its weights from torch's global generator."""
    network = architecture.network
    if architecture.own_class:
        return _build_own(architecture, spec)
    if network.kind == "gru":
        return Gru(spec, network.hidden, network.width)
    if network.kind == "attention":
        return Attention(spec, network.hidden, network.width, network.heads)
    if network.kind == "cnn":
        return Cnn(spec, network.hidden, network.width)
    return Mlp(spec, network.hidden)


def build_actor(architecture: Architecture) -> nn.Module:
    with torch.random.fork_rng(devices=[]):
        return build_network(architecture, architecture.spec)


def critic_spec(architecture: Architecture, more_inputs: int) -> Spec:
    """A critic reads a row's common values and these further ones, and has one output."""
    spec = architecture.spec
    unnamed: dict[str, Any] = {"features": (), "action_feature_names": (), "continuous": False}
    size = spec.common_size + more_inputs
    return replace(spec, observation_size=size, actions=("value",), action_features=0, **unnamed)


def try_own_class(architecture: Architecture, centralized_critic: bool) -> None:
    """As the actor and, unless it has a memory, as the critic."""
    if memory_size(build_actor(architecture)):
        return
    network = architecture.network
    more = architecture.spec.summary_size + network.width * bool(network.critic_agents) if centralized_critic else 0
    try:
        with torch.random.fork_rng(devices=[]):
            build_network(architecture, critic_spec(architecture, more))
    except InputError as error:
        role = "It is the critic here, whose Spec has one action, no feature names and its own observation_size"
        raise InputError(f"{error}. {role}") from error


def memory_size(network: nn.Module) -> int:
    return int(getattr(network, "memory_size", 0))


def input_arrays(rows: Rows) -> dict[str, np.ndarray]:
    arrays = {OBS: rows.observation, MASK: rows.mask, ENTITIES: rows.entities, ENTITY_MASK: rows.entity_mask}
    return {key: array for key, array in (arrays | {IMAGE: rows.image}).items() if array is not None}


@torch.no_grad()
def rate(network: nn.Module, rows: Rows, memory: np.ndarray | None) -> tuple[np.ndarray, np.ndarray | None]:
    """An `Actor`, once it has its network."""
    inputs = {key: torch.from_numpy(array) for key, array in input_arrays(rows).items()}
    if memory is None:
        return network(inputs).numpy(), None
    outputs, after = network(inputs, torch.from_numpy(memory))
    return outputs.numpy(), after.numpy()


def unroll(network: nn.Module, inputs: Inputs, memory: Tensor, step_sizes: Tensor) -> Tensor:
    """The outputs for sequences that start with this memory, laid out as in torch's `PackedSequence`."""
    if isinstance(network, Gru):
        return network.unroll(inputs, memory, step_sizes)
    outputs, start = [], 0
    for size in step_sizes.tolist():
        output, memory = network({key: value[start : start + size] for key, value in inputs.items()}, memory[:size])
        outputs.append(output)
        start += size
    return torch.cat(outputs)


def load_actors(architecture: Architecture, weights: Mapping[str, Weights]) -> tuple[dict[str, Actor], int]:
    """Each policy's actor, and the size of an agent's memory."""
    actors: dict[str, Actor] = {}
    for name, own in weights.items():
        network = build_actor(architecture).eval()
        network.load_state_dict({key: torch.tensor(own[key]) for key in network.state_dict()})
        actors[name] = partial(rate, network)
    return actors, memory_size(network)


def _build_own(architecture: Architecture, spec: Spec) -> nn.Module:
    """Tries it on blank rows, so that a breach of the protocol is named before anything starts."""
    rows, name = Rows.blank(3, spec), architecture.network.own_class
    rows.mask[:] = True
    try:
        network = architecture.own_class(spec, **architecture.network.kwargs)
        if not isinstance(network, nn.Module):
            raise TypeError("it is no torch.nn.Module")
        memory = np.zeros((3, memory_size(network)), np.float32) if memory_size(network) else None
        outputs, after = rate(network.eval(), rows, memory)
    except Exception as error:
        raise InputError(f"{name}: fails when it is built and called: {type(error).__name__}: {error}") from error
    if outputs.shape != rows.mask.shape or np.shape(after) != np.shape(memory):  # type: ignore[arg-type]
        shapes = f"outputs of shape {rows.mask.shape}" + (
            f" and memory of shape {memory.shape}" if memory is not None else ""
        )
        raise InputError(f"{name}: should give {shapes} for 3 rows, and gives outputs of shape {outputs.shape}")
    return network
