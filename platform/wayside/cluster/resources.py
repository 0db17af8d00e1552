"""Whether the machine or the cluster has what a run, a trial or a comparison is about to ask Ray for."""

import logging
import math
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import joblib

from wayside.config.schema import Resources
from wayside.launcher import on_cluster, prepare_ray, ray_session
from wayside_envs.errors import InputError, RunError

if TYPE_CHECKING:
    from wayside.learning.algorithm_config import PPOConfig

logger = logging.getLogger(__name__)

Bundle = dict[str, float]
"""What one process needs."""


def require(needs: Sequence[Bundle], asking: str, wait: float, queues: bool = False) -> float:
    """Make sure that Ray has room, and return the seconds that this took. `asking` goes before "2 CPUs".

    Ray would wait for ever for what its cluster lacks, and two runs that each got half would wait for each other.
    Work that `queues` for busy resources only needs them to exist.
    """
    import ray

    total: Counter[str] = Counter()
    for bundle in needs:
        total.update(bundle)

    def lack(present: Mapping[str, float], wording: str) -> str | None:
        kind = next((kind for kind, amount in total.items() if amount > present.get(kind, 0)), None)
        return (
            kind
            and f"{asking} {total[kind]:g} {kind}{'s' * (total[kind] != 1)}, and {wording} {present.get(kind, 0):g}"
        )

    def absent() -> str | None:
        return lack(ray.cluster_resources(), "the Ray cluster has")

    def short() -> str | None:
        return absent() or (None if queues else lack(ray.available_resources(), "other work leaves"))

    # A local Ray never grows, and only counts.
    if not on_cluster() and (cause := absent()):
        raise InputError(cause)
    if not (cause := short()):
        return 0
    start = time.monotonic()
    if wait:
        logger.warning(f"{cause}. Waiting up to {wait:g} seconds for room")
    if wait and _makes_room([bundle for bundle in needs if bundle], wait):
        return time.monotonic() - start
    raise (InputError if absent() else RunError)((short() or cause) + f" after {wait:g} seconds" * bool(wait))


def _makes_room(needs: list[Bundle], seconds: float) -> bool:
    """An autoscaler adds nodes for a placement group that waits. Ray withdraws it if this process is killed."""
    import ray

    group = ray.util.placement_group(needs)
    try:
        # In short waits, since Ctrl-C does not reach into one.
        return any(group.wait(1) for _ in range(math.ceil(seconds)))
    finally:
        ray.util.remove_placement_group(group)


def check_resources(config: "PPOConfig", wait: float) -> float:
    """For an algorithm that is about to start its runners and learners. Returns the seconds that it waited."""
    import ray
    import torch

    runners, learners = config.num_env_runners, config.num_learners
    if config.num_gpus_per_learner and not (learners and on_cluster()) and not torch.cuda.is_available():
        hint = "; resources.learners=1 puts the learner on a node that has one" if on_cluster() else ""
        raise InputError(f"resources.gpu: torch {torch.__version__} finds no CUDA device on this machine{hint}")
    # Tune starts a trial only once it has reserved the trial's resources.
    if ray.util.get_current_placement_group() is not None:
        return 0
    runner = {"CPU": config.num_cpus_per_env_runner, **config.custom_resources_per_env_runner}
    needs = [{kind: n for kind, n in runner.items() if n}] * runners + [config.learner_bundle] * learners
    nouns = ["runners"] * bool(runners)
    nouns += ["workers" if config.decentralized else "learners"] * bool(learners and config.learner_bundle)
    return require(needs, f"resources: the {' and '.join(nouns)} need", wait, queues=not on_cluster())


def bundles(resources: Resources) -> list[Bundle]:
    """What a trial reserves, in RLlib's order: its own process, its runners, its learners."""
    plain, learners = {"CPU": 1.0}, resources.learner_count
    learning = plain | {"GPU": 1.0} if resources.gpu else plain
    return [plain if learners else learning, *[plain] * resources.runner_count, *[learning] * learners]


@contextmanager
def ray_for_trials(asked: Sequence[Resources], parallel: int | None) -> Iterator[int]:
    """Ray with enough for the largest trial. Yields the most trials at a time."""
    trials = [bundles(resources) for resources in asked]
    cpus, gpus = (max(sum(kind in bundle for bundle in trial) for trial in trials) for kind in ("CPU", "GPU"))
    prepare_ray()
    import ray

    is_shared = on_cluster() or ray.is_initialized()
    with ray_session(cpus * (parallel or max(joblib.cpu_count() // cpus, 1))):
        needs = [{"CPU": 1.0, "GPU": 1.0}] * gpus + [{"CPU": 1.0}] * (cpus - gpus)
        asking = "resources: a trial's own process, runners and learners need"
        require(needs, asking, max(resources.wait for resources in asked), queues=not is_shared)
        yield parallel or int(ray.cluster_resources()["CPU"]) // min(map(len, trials))
