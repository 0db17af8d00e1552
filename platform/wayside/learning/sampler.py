"""Getting fragments from the runners, also when some are lost or frozen."""

import logging
import time
from collections import deque
from collections.abc import Callable
from typing import Any

import ray

from wayside.learning.env_runner import Fragment, Request
from wayside_envs.errors import RunError

logger = logging.getLogger(__name__)

LAG = 1
"""With remote runners, the updates between the weights that sample a batch and those that learn from it."""
OUTAGE_SECONDS = 600
"""How long a run waits for a node when all its runners are gone."""
SLOWNESS = 5
"""A runner may take this many times as long as the slowest of the latest fragments."""
STARTING_SECONDS = 300
"""What a runner may take on top of that for its first fragment, for which it may have to compile."""
POLL_SECONDS = 0.2


class Sampler:
    def __init__(self, runners: Any, timeout: float | None, request: Callable[[int], Request]) -> None:
        """`runners` is an `EnvRunnerGroup`, and `request` says what to ask for in an iteration."""
        self._runners, self._timeout, self._request = runners, timeout, request
        self.is_interrupted: Callable[[], bool] = lambda: False
        """Once this holds, no runner is waited for."""
        self._actors = dict(runners.foreach_env_runner(_identify, local_env_runner=False))
        self._asked: dict[int, set[int]] = {}
        """The runners that owe a fragment, by iteration."""
        self._warm: set[int] = set()
        self._durations: deque[float] = deque([0.0], maxlen=100)
        self._restarts, self._last_fragment = 0, time.monotonic()

    def restart(self) -> None:
        """Abandon the episodes in progress, and the fragments that were asked for."""
        for iteration in [*self._asked]:
            self._fetch(iteration)
        self._restarts += 1

    def ask_through(self, first: int) -> None:
        """Requests queue at the remote runners, so these go from one fragment straight to the next."""
        for iteration in range(first, first + LAG + 1) if self._actors else ():
            if iteration not in self._asked:
                self._asked[iteration] = set(self._runners.healthy_env_runner_ids())
                # Stored once, and fetched once by each node.
                arguments = {"request": ray.put(self._request(iteration)._replace(restarts=self._restarts))}
                self._runners.foreach_env_runner_async("sample", _tag(iteration), kwargs=arguments)

    def collect(self, iteration: int) -> list[Fragment]:
        if self._actors:
            self.ask_through(iteration)
            results = self._fetch(iteration)
        else:
            request = self._request(iteration)._replace(restarts=self._restarts)
            results = [self._runners.local_env_runner.sample(request=request)]
        fragments = []
        for result in results:
            if isinstance(result, Exception):
                raise result
            fragments.append(result)
        if fragments:
            self._last_fragment = time.monotonic()
        elif time.monotonic() - self._last_fragment > OUTAGE_SECONDS:
            raise RunError(f"all runners are lost, and none came back in {OUTAGE_SECONDS} seconds")
        elif not self.is_interrupted():
            time.sleep(0.5)
        return fragments

    def _fetch(self, iteration: int) -> list[Fragment | Exception]:
        """Wait for every runner that is alive, and keep to their order, so that timing decides nothing."""
        results: dict[int, Fragment | Exception] = {}
        owing, waited = self._asked.pop(iteration), 0.0
        while owing:
            results |= dict(self._runners.fetch_ready_async_reqs(tags=_tag(iteration), timeout_seconds=POLL_SECONDS))
            self._warm &= (healthy := set(self._runners.healthy_env_runner_ids()))
            for later in self._asked.values():
                later &= healthy
            owing = (owing - results.keys()) & healthy
            if self.is_interrupted():
                break
            # Counted, and not read off a clock, so that a laptop's sleep is not held against its runners.
            waited += POLL_SECONDS
            for runner in [runner for runner in owing if waited > self._patience(runner)]:
                self._replace(runner, waited)
                owing.remove(runner)
        self._durations += [
            own.seconds for runner, own in results.items() if isinstance(own, Fragment) and runner in self._warm
        ]
        self._warm |= results.keys()
        return [results[runner] for runner in sorted(results)]

    def _patience(self, runner: int) -> float:
        if self._timeout is None:
            return float("inf")
        return max(self._timeout, SLOWNESS * max(self._durations)) + (0 if runner in self._warm else STARTING_SECONDS)

    def _replace(self, runner: int, waited: float) -> None:
        logger.warning(f"Runner {runner} has not answered for {waited:.0f} seconds, and is being replaced")
        ray.kill(self._actors[runner], no_restart=False)
        self._warm.discard(runner)
        for later in self._asked.values():
            later.discard(runner)
        # If the episodes have only become much slower, the next runner gets twice as long.
        self._durations.append(2 * waited / SLOWNESS)


def _identify(runner: Any) -> tuple[int, Any]:
    return runner.worker_index, ray.get_runtime_context().current_actor


def _tag(iteration: int) -> str:
    return f"sample {iteration % (LAG + 1)}"
