"""An RLlib EnvRunner that plays a batched simulator and returns columns that are ready to learn from."""

import logging
import math
import time
import traceback
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import gymnasium
import numpy as np
import torch
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.callbacks.utils import make_callback
from ray.rllib.core.columns import Columns
from ray.rllib.env import INPUT_ENV_SINGLE_SPACES
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.utils import force_list

from wayside.learning.columns import LABELLED, LABELS, MEMORY, OWN_CHOICE, Batch
from wayside.learning.draw import draw_actions, draw_continuous
from wayside.learning.episodes import HOOKS, Episodes
from wayside.learning.footprint import resident_megabytes
from wayside.learning.learner import BatchFacts
from wayside.learning.rl_module import updates_seen
from wayside.learning.rollout import EPISODE, VERSION, Rollout
from wayside.learning.scene_agents import SceneAgents
from wayside.learning.seeds import Purpose, stream
from wayside.learning.supply import CappedSupply
from wayside.policy.actors import Actors
from wayside_envs.checking.rows import check_actions
from wayside_envs.checking.rules import ContractError
from wayside_envs.contract import CHOOSING, Policy, Rows, Scenario
from wayside_envs.errors import InputError

if TYPE_CHECKING:
    from wayside.learning.algorithm_config import PPOConfig

MOST_IDLE_EPISODES = 1000


class Request(NamedTuple):
    """All that a runner needs for one fragment, so that a restarted one needs nothing else."""

    iteration: int
    decisions: int
    source_weights: np.ndarray
    module_state: dict[str, Any]
    teacher_share: float | None = None
    """Of the decisions, those that the teacher takes. None once the teacher has no part left in the run."""
    restarts: int = 0
    """When this changes, the runner abandons the episodes in progress."""
    seconds: float = math.inf
    """The runner makes do with fewer decisions if it would take longer."""


class Finished(NamedTuple):
    """An episode of training."""

    source: int
    agents: float
    metrics: dict[str, float]
    total_return: float
    steps: float
    weight: int = 1
    """Above 1, these are the means of that many episodes."""


class Fragment(NamedTuple):
    batches: dict[str, Batch]
    """The decisions whose outcome became known, by policy id."""
    decisions: int
    episodes: list[Finished]
    env_steps: int
    agent_steps: int
    live_agents: int
    seconds: float
    simulator_seconds: float
    version: int
    """Of the weights that sampled it."""
    ages: int
    """The updates that its decisions waited for their outcome, summed."""
    logged: dict[str, Any]
    """What callbacks gave the runner's `MetricsLogger`."""
    megabytes: float
    """The resident size of its process."""
    facts: dict[str, BatchFacts] | None = None
    """In place of the batches, where those stay with the learner that sampled them."""


class ArrayRunner(EnvRunner):
    config: "PPOConfig"
    # EnvRunner knows neither as what they are here.
    module: Any
    env: Any

    def __init__(self, *, config: "PPOConfig", **kwargs: Any) -> None:
        super().__init__(config=config, **kwargs)
        torch.set_num_threads(1)
        logging.getLogger("ray").setLevel(config.log_level)
        self._experiment, self._architecture = config.experiment, config.architecture
        self.module = config.get_multi_rl_module_spec().build()
        self._modules = {name: self.module[name] for name in self._architecture.ids}
        self._callbacks = [make() for make in force_list(config.callbacks_class)]
        self._hooks = {name: hook for name in (*HOOKS, "on_sample_end") if (hook := self._hook(name))}
        self.env = self._experiment.domain.simulator(
            config.num_envs_per_env_runner, self._next_scenario, self._experiment.options
        )
        if created := self._hook("on_environment_created"):
            created(env_context=self._experiment.options)
        self._restarts: int | None = None
        self._closing_seconds = 0.0
        """What it last took for each decision to make a batch of it."""

    def sample(self, *, request: Request, **kwargs: Any) -> Fragment | Exception:  # type: ignore[override]
        """An error is returned, since RLlib would take a raised one for a lost process and retry for ever."""
        try:
            with torch.no_grad():
                return self._sample(request)
        except Exception as error:
            error.add_note(f"In runner {self.worker_index}:\n{''.join(traceback.format_tb(error.__traceback__))}")
            return error

    def _restart(self) -> None:
        experiment, architecture, scenes = self._experiment, self._architecture, self.config.num_envs_per_env_runner
        sources = [source for stage in experiment.stages for source in stage]
        self._supply = CappedSupply(sources, experiment.config.resources.agents, experiment.config.learning.group_size)
        self._episodes, self._numbers = Episodes(scenes, self._hooks), np.zeros(scenes, np.int64)
        self._rollout = Rollout(self.config, self._modules)
        actors = {name: module.as_actor() for name, module in self._modules.items()}
        self._actors = Actors(architecture, actors, self._modules[architecture.ids[0]].memory_size)
        self._scene_agents = None
        if self.config.centralized_critic and (most := architecture.network.critic_agents):
            self._scene_agents = SceneAgents(architecture.spec, scenes, experiment.max_agents, most)
        self._teacher: Policy | None = None
        self._actions: np.ndarray | None = None

    def _sample(self, request: Request) -> Fragment:
        start, steps_before = time.perf_counter(), self.env.agent_steps
        if request.restarts != self._restarts:
            self._restart()
            self._restarts = request.restarts
        self.module.set_state(request.module_state)
        version = updates_seen(request.module_state)
        rng = stream(self.config.run_seed, Purpose.SAMPLING, self.worker_index, request.iteration)
        self._supply.follow(request.source_weights, rng)
        episodes: list[Finished] = []
        env_steps, simulator_seconds = 0, 0.0
        while self._rollout.ready < request.decisions:
            call_start = time.perf_counter()
            rows = self.env.reset() if self._actions is None else self.env.step(self._actions)
            simulator_seconds += time.perf_counter() - call_start
            steps, decisions = self._episodes.record(rows)
            env_steps += steps
            prepared, columns = self._act(rows, request.teacher_share, rng)
            self._rollout.add(prepared, columns | {VERSION: np.full(len(rows.agent), version)}, decisions)
            episodes += [self._end_episode(scene, rows, metrics) for scene, _, metrics in rows.episodes]
            if not env_steps and len(episodes) > MOST_IDLE_EPISODES:
                cause = f"no agent had a choice to make in {MOST_IDLE_EPISODES:,} episodes; check the scenarios"
                raise InputError(cause)
            ready = self._rollout.ready
            if ready and time.perf_counter() - start + ready * self._closing_seconds > request.seconds:
                break
        played, ready = time.perf_counter(), self._rollout.ready
        batches, versions = self._rollout.close()
        # The first may have had to compile.
        self._closing_seconds = (time.perf_counter() - played) / ready if request.seconds < math.inf else 0
        if "on_sample_end" in self._hooks:
            self._hooks["on_sample_end"](samples=batches)
        return Fragment(
            batches=batches,
            decisions=len(versions),
            episodes=episodes,
            env_steps=env_steps,
            agent_steps=self.env.agent_steps - steps_before,
            live_agents=self._supply.live_agents,
            seconds=time.perf_counter() - start,
            simulator_seconds=simulator_seconds,
            version=version,
            ages=int((version - versions).sum()),
            logged=self.metrics.reduce(),
            megabytes=resident_megabytes(),
        )

    def _act(self, rows: Rows, teacher_share: float | None, rng: np.random.Generator) -> tuple[Rows, Batch]:
        """Choose the next actions. Returns the rows as the learner is to see them, and its other columns."""
        prepared = self._architecture.prepare(rows)
        prepared = prepared._replace(reward=self._experiment.reward(rows), reward_parts=None, episodes=[])
        outputs, memory = self._actors(prepared)
        if self._architecture.spec.continuous:
            log_stds = np.empty_like(outputs)
            for name, own in self._architecture.members(rows).items():
                log_stds[own] = self._modules[name].log_std.numpy()
            actions, log_probabilities = draw_continuous(outputs, log_stds, rows.mask, rng)
        else:
            actions, log_probabilities = draw_actions(outputs, rows.mask, rng.random(len(outputs)))
        columns = {Columns.ACTIONS: actions, Columns.ACTION_LOGP: log_probabilities}
        if memory is not None:
            columns[MEMORY] = memory
        if self._scene_agents:
            columns |= self._scene_agents.around(prepared, rng)
        if self._experiment.config.learning.group_size > 1:
            columns[EPISODE] = self._numbers[rows.scene]
        if self._experiment.teacher:
            columns |= self._taught(rows, actions, teacher_share, rng)
        self._actions = actions.clip(-1, 1) if self._architecture.spec.continuous else actions
        return prepared, columns

    def _taught(self, rows: Rows, actions: np.ndarray, share: float | None, rng: np.random.Generator) -> Batch:
        """The teacher labels every row, and puts its own among the `actions` in this share of them."""
        labels, labelled = actions.copy(), (rows.status == CHOOSING) & (share is not None)
        if share is not None:
            assert self._experiment.teacher
            self._teacher = self._teacher or self._experiment.teacher(self.env, int(rng.integers(2**31)))
            labels[labelled] = self._labels(rows, self._teacher(rows))[labelled]
        is_teachers = rng.random(len(actions)) < (share or 0)
        actions[is_teachers] = labels[is_teachers]
        return {LABELS: labels, LABELLED: labelled, OWN_CHOICE: ~is_teachers}

    def _labels(self, rows: Rows, answer: Any) -> np.ndarray:
        """No simulator refuses a label, and a masked one would swamp the loss."""
        try:
            check_actions(labels := np.asarray(answer), rows, self._architecture.spec)
        except ContractError as breach:
            raise InputError(f"teacher.policy: {breach.finding}, where it should give allowed actions") from breach
        return labels

    def _next_scenario(self, scene: int) -> Scenario | None:
        if (scenario := self._supply(scene)) is not None:
            self._numbers[scene] = number = self._supply.playing[scene].number
            self._episodes.start(scene, f"{self.worker_index}-{self._restarts}-{number}", scenario)
        return scenario

    def _end_episode(self, scene: int, rows: Rows, metrics: dict[str, float]) -> Finished:
        drawn, episode = self._supply.finish(scene), self._episodes.end(scene, rows, metrics)
        self._rollout.end_episode(drawn.number, metrics["score"], episode.agent_steps())
        return Finished(drawn.source, drawn.agents, metrics, episode.get_return(), len(episode))

    def _hook(self, name: str) -> Callable[..., None] | None:
        """None if no callback listens, so that nothing is made for it."""
        listeners = [own for own in self._callbacks if getattr(type(own), name) is not getattr(RLlibCallback, name)]
        functions = getattr(self.config, f"callbacks_{name}")
        return partial(self._call_back, name, listeners, functions) if listeners or functions else None

    def _call_back(self, name: str, listeners: list[RLlibCallback], functions: Any, **arguments: Any) -> None:
        arguments |= {"env_runner": self, "metrics_logger": self.metrics}
        arguments |= {} if name == "on_sample_end" else {"env": self.env}
        arguments |= {"rl_module": self.module} if name in HOOKS else {}
        make_callback(name, listeners, functions, kwargs=arguments)

    def get_spaces(self) -> dict[str, tuple[gymnasium.Space, gymnasium.Space]]:
        return dict.fromkeys([INPUT_ENV_SINGLE_SPACES, *self._modules], self.config.spaces)

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return {}

    def set_state(self, state: dict[str, Any]) -> None:
        """RLlib offers weights to a new runner here. Ours come with each request."""

    def assert_healthy(self) -> None:
        """A runner that could be built can sample."""
