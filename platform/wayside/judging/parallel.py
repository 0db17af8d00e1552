"""Running numbered tasks: here, in joblib's workers, or on the Ray cluster that RAY_ADDRESS names."""

import logging
import pickle
import signal
import tempfile
import time
from collections.abc import Callable, Collection
from concurrent.futures import BrokenExecutor
from functools import lru_cache
from pathlib import Path
from statistics import fmean
from typing import Any

from wayside.launcher import ray_session
from wayside_envs.errors import InputError, RunError

START_SECONDS = 2.0
"""About what a worker takes to import and to load the compiled simulator."""
IDLE_SECONDS = 10
"""How long joblib keeps a worker that has nothing to do."""

Job = Callable[[int], Any]
"""Gives a task's result, the same in every process."""
Receiver = Callable[[int, Any], None]

logger = logging.getLogger(__name__)


def in_processes(job: Job, tasks: int, workers: int | None, receive: Receiver) -> None:
    """This process begins, and hands the rest to workers once its pace shows that they would pay for their start."""
    waiting = dict.fromkeys(range(tasks))
    seconds: list[float] = []

    def finish(task: int, result: Any) -> None:
        del waiting[task]
        receive(task, result)

    for task in range(tasks):
        if workers != 1 and (count := paying_workers(seconds, len(waiting))) > 1:
            _in_workers(job, waiting, min(count, workers or _cores()), finish)
            workers = 1
        if task in waiting:
            began = time.monotonic()
            finish(task, job(task))
            seconds.append(time.monotonic() - began)


def paying_workers(seconds: list[float], left: int) -> int:
    """As many as the tasks that are left would keep busy for longer than their start, going by the tasks so far."""
    # The first task also loads the simulator, so unless it was very long it tells nothing.
    telling = seconds[1:] or [first for first in seconds if first >= 3 * START_SECONDS]
    if not telling or sum(telling) < START_SECONDS / 4:
        return 0
    return min(left, int(left * fmean(telling) / (1.5 * START_SECONDS)))


def _cores() -> int:
    import joblib

    return joblib.cpu_count()


def _in_workers(job: Job, waiting: Collection[int], workers: int, finish: Receiver) -> None:
    """`waiting` shrinks as tasks finish. What the workers cannot do is left in it."""
    import cloudpickle
    from joblib import Parallel, delayed

    if workers < 2:
        return
    try:
        frozen = cloudpickle.dumps(job)
    except (pickle.PicklingError, TypeError) as error:
        logger.warning("Playing in one process, since the work cannot be sent to others: %s", error)
        return
    with tempfile.TemporaryDirectory(prefix="wayside-") as folder:
        (file := Path(folder, "job")).write_bytes(frozen)
        while workers > 1 and waiting:
            # An initializer's new argument gets new workers, with the present modules, folder and environment.
            settings = {"initializer": _adopt, "initargs": (file,), "idle_worker_timeout": IDLE_SECONDS}
            pool = Parallel(workers, "loky", "generator_unordered", batch_size=1, **settings)
            try:
                for task, result in pool([delayed(_run_stored)(file, task) for task in waiting]):
                    finish(task, result)
            except (BrokenExecutor, MemoryError):
                workers //= 2
                logger.warning("A worker stopped, perhaps for lack of memory. Going on with %d.", workers)


def _adopt(file: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _stored_job(file)


@lru_cache(maxsize=1)
def _stored_job(file: Path) -> Job:
    return pickle.loads(file.read_bytes())


def _run_stored(file: Path, task: int) -> tuple[int, Any]:
    return task, _stored_job(file)(task)


def on_ray(job: Job, tasks: int, workers: int | None, receive: Receiver) -> None:
    """Ray repeats the tasks of a node that is lost."""
    import cloudpickle

    from wayside.cluster.resources import require
    from wayside.config.schema import Resources

    with ray_session(1):
        import ray

        require([{"CPU": 1}], "the episodes need", Resources().wait, queues=True)
        # As bytes, since Ray would hand out its arrays read-only, and Numba compiles anew for those.
        frozen, run = ray.put(cloudpickle.dumps(job)), ray.remote(_run_frozen)
        running = {run.remote(frozen, task): task for task in range(min(tasks, workers or tasks))}
        waiting = iter(range(len(running), tasks))
        try:
            while running:
                [done], _ = ray.wait(list(running))
                if (task := next(waiting, None)) is not None:
                    running[run.remote(frozen, task)] = task
                receive(running.pop(done), ray.get(done))
        except ray.exceptions.RayTaskError as error:
            # Ray's wrapper has the worker's traceback for a message.
            if isinstance(error.cause, InputError | RunError):
                raise error.cause from None
            raise
        finally:
            for unfinished in running:
                ray.cancel(unfinished)


def _run_frozen(frozen: Any, task: int) -> Any:
    return _thawed(frozen)(task)


@lru_cache(maxsize=1)
def _thawed(frozen: bytes) -> Job:
    return pickle.loads(frozen)
