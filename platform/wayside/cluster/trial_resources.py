"""What a trial reserves, and how many fit."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import joblib

from wayside.config import Resources
from wayside.launcher import on_cluster, prepare_ray, ray_session, wait_for_room
from wayside_envs.errors import InputError


def bundles(resources: Resources) -> list[dict[str, float]]:
    """In RLlib's order: the trial's own process, its runners, its learners."""
    plain = {"CPU": 1.0}
    learning = plain | {"GPU": 1.0} if resources.gpu else plain
    return [plain if resources.learners else learning, *[plain] * resources.runners, *[learning] * resources.learners]


@contextmanager
def room_for_trials(asked: Iterable[Resources], parallel: int | None) -> Iterator[int]:
    """Ray with room for the largest trial. Yields the most trials at a time."""
    needs = [bundles(resources) for resources in asked]
    cpus, gpus = (max(sum(kind in bundle for bundle in need) for need in needs) for kind in ("CPU", "GPU"))
    prepare_ray()
    import ray

    is_own = not on_cluster() and not ray.is_initialized()
    with ray_session(cpus * (parallel or max(joblib.cpu_count() // cpus, 1)) if is_own else 0):
        total = ray.cluster_resources()
        for kind, needed in {"CPU": cpus, "GPU": gpus}.items():
            if needed > total.get(kind, 0):
                raise InputError(
                    f"resources: a trial needs {needed} {kind}s for its own process, runners and learners, "
                    f"and the Ray cluster has {total.get(kind, 0):g}"
                )
        if not is_own:
            wait_for_room(cpus, gpus)
        yield parallel or int(total["CPU"]) // min(map(len, needs))
