"""Getting fragments from the runners, also when some are lost or frozen."""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import ray

from wayside.learning.env_runner import Fragment, Request
from wayside.learning.patience import OUTAGE_SECONDS, POLL_SECONDS, Patience
from wayside_envs.errors import RunError

logger = logging.getLogger(__name__)

LAG = 1
"""With remote runners, the updates between the weights that sample a batch and those that learn from it."""


class Sampler(ABC):
    noun: ClassVar[str]

    def __init__(self, request: Callable[[int], Request]) -> None:
        """`request` says what to ask for in an iteration."""
        self._request, self._restarts, self._last_fragment = request, 0, time.monotonic()
        self.is_interrupted: Callable[[], bool] = lambda: False
        """Once this holds, nobody is waited for."""

    def restart(self) -> None:
        """Abandon the episodes in progress, and the fragments that were asked for."""
        self._restarts += 1

    @abstractmethod
    def ask_through(self, first: int) -> None:
        """Have sampling go on, from this iteration, while the driver does other things."""

    def collect(self, iteration: int) -> list[Fragment]:
        fragments = []
        for result in self._results(iteration):
            if isinstance(result, Exception):
                raise result
            fragments.append(result)
        if fragments:
            self._last_fragment = time.monotonic()
        elif time.monotonic() - self._last_fragment > OUTAGE_SECONDS:
            raise RunError(f"all {self.noun} are lost, and none came back in {OUTAGE_SECONDS} seconds")
        elif not self.is_interrupted():
            time.sleep(0.5)
        return fragments

    @abstractmethod
    def _results(self, iteration: int) -> list[Fragment | Exception]: ...

    def _next_request(self, iteration: int) -> Request:
        return self._request(iteration)._replace(restarts=self._restarts)


class RunnerSampler(Sampler):
    noun = "runners"

    def __init__(self, runners: Any, timeout: float | None, request: Callable[[int], Request]) -> None:
        """`runners` is an `EnvRunnerGroup`."""
        super().__init__(request)
        self._runners, self.patience = runners, Patience(timeout)
        self._actors = dict(runners.foreach_env_runner(_identify, local_env_runner=False))
        self._asked: dict[int, set[int]] = {}
        """The runners that owe a fragment, by iteration."""
        self._warm: set[int] = set()

    def restart(self) -> None:
        for iteration in [*self._asked]:
            self._fetch(iteration)
        super().restart()

    def ask_through(self, first: int) -> None:
        """Requests queue at the remote runners, so these go from one fragment straight to the next."""
        for iteration in range(first, first + LAG + 1) if self._actors else ():
            if iteration not in self._asked:
                self._asked[iteration] = set(self._runners.healthy_env_runner_ids())
                # Stored once, and fetched once by each node.
                arguments = {"request": ray.put(self._next_request(iteration))}
                self._runners.foreach_env_runner_async("sample", _tag(iteration), kwargs=arguments)

    def _results(self, iteration: int) -> list[Fragment | Exception]:
        if not self._actors:
            return [self._runners.local_env_runner.sample(request=self._next_request(iteration))]
        self.ask_through(iteration)
        return self._fetch(iteration)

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
            for runner in [runner for runner in owing if waited > self.patience.seconds(runner in self._warm)]:
                self._replace(runner, waited)
                owing.remove(runner)
        self.patience.durations += [
            own.seconds for runner, own in results.items() if isinstance(own, Fragment) and runner in self._warm
        ]
        self._warm |= results.keys()
        return [results[runner] for runner in sorted(results)]

    def _replace(self, runner: int, waited: float) -> None:
        logger.warning(f"Runner {runner} has not answered for {waited:.0f} seconds, and is being replaced")
        ray.kill(self._actors[runner], no_restart=False)
        self._warm.discard(runner)
        for later in self._asked.values():
            later.discard(runner)
        self.patience.double(waited)


def _identify(runner: Any) -> tuple[int, Any]:
    return runner.worker_index, ray.get_runtime_context().current_actor


def _tag(iteration: int) -> str:
    return f"sample {iteration % (LAG + 1)}"
