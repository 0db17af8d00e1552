"""Whether a batch can fit in memory, and how much a process holds."""

from pathlib import Path

import psutil

from wayside.policy.architecture import Architecture
from wayside_envs.contract import Rows
from wayside_envs.errors import InputError

COPIES = 4
"""A batch is held as it is played, as it is joined, on its way to the learner, and there."""
CONTAINER_LIMITS = Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")


def check_memory(architecture: Architecture, batch_size: int, minibatch_size: int) -> None:
    spec, network = architecture.spec, architecture.network
    row = sum(array.nbytes for array in Rows.blank(1, spec).arrays.values())
    row += 4 * (network.critic_agents * spec.common_size + network.width * (network.kind == "gru"))
    # Each layer's outputs and their gradients, in the actor and in the critic.
    outputs = sum(network.hidden) + network.width * (spec.entities + network.critic_agents)
    pixels = 0 if spec.image is None else spec.image[0] * spec.image[1] * (spec.image[2] + 6 * (network.kind == "cnn"))
    needed = COPIES * batch_size * row + 16 * minibatch_size * (outputs + pixels)
    if needed > (present := _memory_limit()):
        raise InputError(
            f"learning.batch_size: {batch_size:,} decisions of {row:,} bytes each, in minibatches of "
            f"{minibatch_size:,}, need about {needed / 1e9:,.1f} GB, and this machine has {present / 1e9:,.1f}"
        )


def resident_megabytes() -> float:
    return psutil.Process().memory_info().rss / 1e6


def _memory_limit() -> int:
    limits = [file.read_text().strip() for file in CONTAINER_LIMITS if file.exists()]
    return min([psutil.virtual_memory().total, *(int(limit) for limit in limits if limit.isdigit())])
