"""Numbered tasks on the Ray cluster that RAY_ADDRESS names."""

import pickle
from collections.abc import Generator
from functools import lru_cache
from typing import Any

import cloudpickle

from wayside.judging.workers import Job
from wayside.launcher import ray_session
from wayside_envs.errors import InputError


def on_ray(job: Job, tasks: int, at_once: int) -> Generator[tuple[int, Any], None, None]:
    """Each task's number and result, as they come. Ray repeats the tasks of a node that is lost."""
    with ray_session(1):
        import ray

        # As bytes, since Ray would hand out its arrays read-only, and Numba compiles anew for those.
        frozen, run = ray.put(cloudpickle.dumps(job)), ray.remote(_run)
        running = {run.remote(frozen, task): task for task in range(min(tasks, at_once))}
        waiting = iter(range(len(running), tasks))
        try:
            while running:
                [done], _ = ray.wait(list(running))
                if (task := next(waiting, None)) is not None:
                    running[run.remote(frozen, task)] = task
                yield running.pop(done), ray.get(done)
        except InputError as error:
            # Ray's wrapper has the worker's traceback for a message.
            raise InputError(str(getattr(error, "cause", error))) from error
        finally:
            for unfinished in running:
                ray.cancel(unfinished)


def _run(frozen: Any, task: int) -> Any:
    return _thaw(frozen).run(task)


@lru_cache(maxsize=1)
def _thaw(frozen: bytes) -> Job:
    return pickle.loads(frozen)
