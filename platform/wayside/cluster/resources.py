"""Whether the machine or the cluster has what a run, a trial or a comparison is about to ask Ray for."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

import joblib

from wayside.config.schema import Resources
from wayside.launcher import on_cluster, prepare_ray, ray_session
from wayside_envs.errors import InputError, RunError

if TYPE_CHECKING:
    from ray.rllib.algorithms import AlgorithmConfig

WAIT_SECONDS = 60
"""How long we wait for other work on a cluster to free what we need."""


class Need(NamedTuple):
    kind: str
    amount: int
    reason: str
    """Goes before ", and the Ray cluster has N"."""


def require(*needs: Need, wait: bool) -> None:
    """Ray would wait for ever for what its cluster lacks, and two runs that each got half would wait for each other."""
    import ray

    total, deadline = ray.cluster_resources(), time.monotonic() + WAIT_SECONDS
    for kind, amount, reason in needs:
        if amount > total.get(kind, 0):
            raise InputError(f"{reason}, and the Ray cluster has {total.get(kind, 0):g}")
    while wait:
        free = ray.available_resources()
        short = [f"{n} {kind}s and {free.get(kind, 0):g} are free" for kind, n, _ in needs if n > free.get(kind, 0)]
        if not short:
            return
        if time.monotonic() > deadline:
            raise RunError(f"resources: other work holds the Ray cluster; this run needs {short[0]}")
        time.sleep(0.5)


def check_resources(config: "AlgorithmConfig") -> None:
    """For an algorithm that is about to start its runners and learners."""
    import ray
    import torch

    runners, learners = config.num_env_runners, config.num_learners or 0
    gpu = bool(config.num_gpus_per_learner)
    if gpu and not (learners and on_cluster()) and not torch.cuda.is_available():
        hint = "; resources.learners=1 puts the learner on a node that has one" if on_cluster() else ""
        raise InputError(f"resources.gpu: torch {torch.__version__} finds no CUDA device on this machine{hint}")
    # Tune starts a trial only once it has reserved the trial's resources.
    if ray.util.get_current_placement_group() is None:
        counted, gpus = learners * on_cluster(), learners * gpu
        asking = f"{runners} runners and {counted} learners" if counted else f"{runners} runners"
        cpu_need = Need("CPU", runners + counted, f"resources: {asking} need a CPU each")
        require(cpu_need, Need("GPU", gpus, f"resources.gpu: {gpus} learners need a GPU each"), wait=on_cluster())


def bundles(resources: Resources) -> list[dict[str, float]]:
    """What a trial reserves, in RLlib's order: its own process, its runners, its learners."""
    plain = {"CPU": 1.0}
    learning = plain | {"GPU": 1.0} if resources.gpu else plain
    return [plain if resources.learners else learning, *[plain] * resources.runners, *[learning] * resources.learners]


@contextmanager
def ray_for_trials(asked: Iterable[Resources], parallel: int | None) -> Iterator[int]:
    """Ray with enough for the largest trial. Yields the most trials at a time."""
    trials = [bundles(resources) for resources in asked]
    most = {kind: max(sum(kind in bundle for bundle in trial) for trial in trials) for kind in ("CPU", "GPU")}
    prepare_ray()
    import ray

    is_shared = on_cluster() or ray.is_initialized()
    with ray_session(most["CPU"] * (parallel or max(joblib.cpu_count() // most["CPU"], 1))):
        reason = "resources: a trial needs {} {}s for its own process, runners and learners"
        require(*(Need(kind, n, reason.format(n, kind)) for kind, n in most.items()), wait=is_shared)
        yield parallel or int(ray.cluster_resources()["CPU"]) // min(map(len, trials))
