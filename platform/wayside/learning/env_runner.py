"""An RLlib EnvRunner that plays a batched simulator and returns columns that are ready to learn from."""

import logging
import time
import traceback
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import gymnasium
import numpy as np
import torch
from ray.rllib.core.columns import Columns
from ray.rllib.env import INPUT_ENV_SINGLE_SPACES
from ray.rllib.env.env_runner import EnvRunner

from wayside.learning.advantages import estimate_advantages
from wayside.learning.draw import draw_actions
from wayside.learning.rl_module import MASK, SUMMARY, updates_seen
from wayside.learning.seeds import Purpose, stream
from wayside.learning.supply import CappedSupply
from wayside.policy import policy_ids
from wayside_envs.contract import CHOOSING, Rows
from wayside_envs.errors import InputError

if TYPE_CHECKING:
    from wayside.learning.algorithm import PPOConfig

MOST_IDLE_EPISODES = 1000
VALUE_CHUNK = 1024
"""Rows in one pass of the critic: few enough to stay in the processor's cache."""

Batch = dict[str, np.ndarray]


class Order(NamedTuple):
    """All that a runner needs for one fragment, so that a restarted one needs nothing else."""

    iteration: int
    decisions: int
    source_weights: np.ndarray
    module_state: dict[str, Any]


class Finished(NamedTuple):
    """An episode of training."""

    source: int
    agents: int
    metrics: dict[str, float]


class Fragment(NamedTuple):
    batches: dict[str, Batch]
    """The decisions whose outcome became known, by policy id."""
    episodes: list[Finished]
    agent_steps: int
    live_agents: int
    seconds: float
    simulator_seconds: float
    version: int
    """Of the weights that sampled it."""
    ages: int
    """The updates that its decisions waited for their outcome, summed."""


class _Acted(NamedTuple):
    rows: Rows
    actions: np.ndarray
    log_probabilities: np.ndarray
    versions: np.ndarray


class ArrayRunner(EnvRunner):
    def __init__(self, *, config: "PPOConfig", **kwargs: Any) -> None:
        super().__init__(config=config, **kwargs)
        torch.set_num_threads(1)
        logging.getLogger("ray").setLevel(config.log_level)
        self._experiment = experiment = config.experiment
        self._spaces = (config.observation_space, config.action_space)
        self._central_critic = config.central_critic
        self.module = cast(Any, config.get_multi_rl_module_spec().build())
        self._policies = {name: self.module[name] for name in policy_ids(experiment.config.policies, experiment.spec)}
        sources = [source for stage in experiment.stages for source in stage]
        self._supply = CappedSupply(sources, experiment.config.resources.agents)
        self._simulator = experiment.domain.simulator(
            experiment.config.resources.scenes, self._supply, experiment.options
        )
        self.restart()

    def restart(self) -> None:
        """Abandon the episodes in progress."""
        self._supply.clear()
        self._actions: np.ndarray | None = None
        self._open: list[_Acted] = []

    def sample(self, *, order: Order, **kwargs: Any) -> Fragment | Exception:  # type: ignore[override]
        """An error is returned, since RLlib would take a raised one for a lost process and retry for ever."""
        try:
            with torch.no_grad():
                return self._sample(order)
        except Exception as error:
            error.add_note(f"In runner {self.worker_index}:\n{''.join(traceback.format_tb(error.__traceback__))}")
            return error

    def _sample(self, order: Order) -> Fragment:
        start, steps_before = time.perf_counter(), self._simulator.agent_steps
        self.module.set_state(order.module_state)
        version = updates_seen(order.module_state)
        rng = stream(self._experiment.config.seed, Purpose.SAMPLING, self.worker_index, order.iteration)
        self._supply.follow(order.source_weights, rng)
        calls, episodes, decisions, simulator_seconds = [*self._open], [], 0, 0.0
        while decisions < order.decisions:
            call_start = time.perf_counter()
            rows = self._simulator.reset() if self._actions is None else self._simulator.step(self._actions)
            simulator_seconds += time.perf_counter() - call_start
            for scene, scenario, metrics in rows.episodes:
                episodes.append(Finished(self._supply.finish(scene), scenario.agent_count, metrics))
            drawn = draw_actions(self._logits(rows), rows.mask, rng.random(len(rows.mask)))
            calls.append(_Acted(rows, *drawn, np.full(len(rows.mask), version)))
            self._actions = calls[-1].actions
            decisions += np.count_nonzero(rows.status == CHOOSING)
            if not decisions and len(episodes) > MOST_IDLE_EPISODES:
                raise InputError(
                    f"no agent had a choice to make in {MOST_IDLE_EPISODES:,} episodes; check the scenarios"
                )
        batches, versions = self._close(_joined(calls))
        return Fragment(
            batches=batches,
            episodes=episodes,
            agent_steps=self._simulator.agent_steps - steps_before,
            live_agents=self._supply.live_agents,
            seconds=time.perf_counter() - start,
            simulator_seconds=simulator_seconds,
            version=version,
            ages=int((version - versions).sum()),
        )

    def _members(self, rows: Rows) -> dict[str, np.ndarray]:
        """Which rows belong to each policy."""
        if len(self._policies) == 1:
            return dict.fromkeys(self._policies, np.ones(len(rows.group), np.bool_))
        return {name: rows.group == group for group, name in enumerate(self._policies)}

    def _logits(self, rows: Rows) -> np.ndarray:
        if len(self._policies) == 1:
            (policy,) = self._policies.values()
            return policy.logits(rows.observation, rows.mask)
        logits = np.empty(rows.mask.shape, np.float32)
        for name, members in self._members(rows).items():
            logits[members] = self._policies[name].logits(rows.observation[members], rows.mask[members])
        return logits

    def _critic_inputs(self, rows: Rows, indices: np.ndarray) -> Batch:
        summary = {SUMMARY: rows.summary.take(indices, axis=0)} if self._central_critic else {}
        return {Columns.OBS: rows.observation.take(indices, axis=0), **summary}

    def _values(self, rows: Rows) -> np.ndarray:
        values = np.empty(len(rows.status), np.float32)
        for name, members in self._members(rows).items():
            indices = np.flatnonzero(members)
            for start in range(0, len(indices), VALUE_CHUNK):
                chunk = indices[start : start + VALUE_CHUNK]
                inputs = {column: torch.from_numpy(array) for column, array in self._critic_inputs(rows, chunk).items()}
                values[chunk] = self._policies[name].values(inputs).numpy()
        return values

    def _close(self, acted: _Acted) -> tuple[dict[str, Batch], np.ndarray]:
        """Batches of the decisions with an outcome, and their versions. The others are kept for the next fragment."""
        rows, learning = acted.rows, self._experiment.config.learning
        values = self._values(rows)
        advantages, closed = estimate_advantages(rows, values, learning.gamma, learning.gae_lambda)
        self._open = [_taken(acted, np.flatnonzero((rows.status == CHOOSING) & ~closed))]
        columns = {
            MASK: rows.mask,
            Columns.ACTIONS: acted.actions,
            Columns.ACTION_LOGP: acted.log_probabilities,
            Columns.ADVANTAGES: advantages,
            Columns.VALUE_TARGETS: advantages + values,
        }
        batches = {}
        for name, members in self._members(rows).items():
            if len(indices := np.flatnonzero(members & closed)):
                batches[name] = self._critic_inputs(rows, indices)
                batches[name] |= {column: array.take(indices, axis=0) for column, array in columns.items()}
        return batches, acted.versions[closed]

    def get_spaces(self) -> dict[str, tuple[gymnasium.Space, gymnasium.Space]]:
        return dict.fromkeys([INPUT_ENV_SINGLE_SPACES, *self._policies], self._spaces)

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return {}

    def set_state(self, state: dict[str, Any]) -> None:
        """RLlib offers weights to a new runner here. Ours come with each order."""

    def assert_healthy(self) -> None:
        """A runner that could be built can sample."""


def _joined(calls: Sequence[_Acted]) -> _Acted:
    rows, *records = zip(*calls, strict=True)
    return _Acted(Rows.concatenate(rows), *map(np.concatenate, records))


def _taken(acted: _Acted, indices: np.ndarray) -> _Acted:
    return _Acted(acted.rows.take(indices), *(record[indices] for record in acted[1:]))
