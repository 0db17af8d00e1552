"""PPO and MAPPO as RLlib algorithms."""

import copy
import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from ray.exceptions import RayError
from ray.rllib.callbacks.utils import make_callback
from ray.rllib.core import COMPONENT_LEARNER, COMPONENT_OPTIMIZER, COMPONENT_RL_MODULE, DEFAULT_MODULE_ID
from ray.rllib.utils.metrics import ENV_RUNNER_RESULTS, LEARNER_RESULTS

from wayside.cluster.resources import check_resources
from wayside.config import Experiment
from wayside.config.schema import value_at
from wayside.judging.statistics import metric_means
from wayside.launcher import on_cluster
from wayside.learning.algorithm_config import MAPPOConfig, PPOConfig
from wayside.learning.columns import Batch
from wayside.learning.curriculum import Curriculum
from wayside.learning.env_runner import Finished, Fragment, Request
from wayside.learning.evaluation import evaluation_results
from wayside.learning.footprint import check_memory
from wayside.learning.learner import BatchFacts, Scheduled, training_data
from wayside.learning.metrics import Report
from wayside.learning.results import episode_results, learner_results, sources_and_scores
from wayside.learning.rl_module import ActorCritic, actor_weights, updates_seen
from wayside.learning.sampler import RunnerSampler, Sampler
from wayside.learning.saving import SavingAlgorithm
from wayside.learning.worker_sampler import WorkerSampler
from wayside.policy import NetworkPolicy
from wayside.policy.architecture import SHARED
from wayside_envs.errors import InputError, RunError


class PPO(SavingAlgorithm):
    """Each call of `train` learns from one batch."""

    # Algorithm declares these as optional.
    env_runner_group: Any
    learner_group: Any

    @classmethod
    def get_default_config(cls) -> PPOConfig:
        return PPOConfig(cls)

    def setup(self, config: Any) -> None:
        self.started = time.monotonic()
        """When the budget of minutes began."""
        self.is_interrupted: Callable[[], bool] = lambda: False
        """Once this holds, no runner or learner is waited for."""
        self.experiment: Experiment = self.config.experiment
        self.architecture = self.config.architecture
        self.curriculum = Curriculum.of(self.experiment)
        self.decisions, self.env_steps, self._episode_count = 0, 0, 0
        self._latest_episodes: deque[Finished] = deque(maxlen=self.config.metrics_num_episodes_for_smoothing)
        learners, batch_size = max(self.config.num_learners, 1), self.config.total_train_batch_size
        self._minibatch_size = self.config.minibatch_size * learners if self.config.minibatch_size else batch_size
        # No node of a cluster has to hold more than one worker's part.
        parts = learners if self.config.decentralized and on_cluster() else 1
        check_memory(self.architecture, batch_size // parts, self._minibatch_size // parts)
        self.queued_seconds = check_resources(self.config, self.experiment.config.resources.wait)
        """Spent waiting for the cluster to have room, which the budget of minutes leaves out."""
        self.started += self.queued_seconds
        super().setup(config)
        if self.config.num_learners:
            self.learner_group.pool.is_interrupted = lambda: self.is_interrupted()

    @cached_property
    def sampler(self) -> Sampler:
        sampler = (
            WorkerSampler(self.learner_group, self._request)
            if self.config.decentralized
            else RunnerSampler(self.env_runner_group, self.config.sample_timeout_s, self._request)
        )
        sampler.is_interrupted = lambda: self.is_interrupted()
        return sampler

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    def budget_shares(self) -> list[float]:
        return self.experiment.config.stop.shares(self.decisions, self.seconds, self.env_steps)

    def step(self) -> dict[str, Any]:
        try:
            result = super().step()
        except RayError as error:
            what = "a learner failed" if self.config.num_learners else "Ray failed"
            cause = str(error).strip().rpartition("\n")[2]
            raise RunError(f"{what}: {cause}") from error
        return {**result, "done": max(self.budget_shares()) == 1}

    def training_step(self) -> None:
        start = time.perf_counter()
        fragments = self.sampler.collect(self.iteration)
        collected = time.perf_counter()
        batches = _merged([fragment.batches for fragment in fragments])
        facts = _pooled(fragments) | {name: BatchFacts.of(batch) for name, batch in batches.items()}
        lag = self._lag(fragments) if facts else {}
        measures = self._learn(batches, facts) if facts else {}
        learned, exchanging = time.perf_counter(), self._exchanging()

        decisions = sum(own.rows for own in facts.values()) if measures else 0
        episodes = [episode for fragment in fragments for episode in fragment.episodes]
        env_steps = sum(fragment.env_steps for fragment in fragments)
        self.decisions, self.env_steps = self.decisions + decisions, self.env_steps + env_steps
        self.curriculum.record(*sources_and_scores(episodes), decisions)
        self.sampler.ask_through(self.iteration + 1)
        self._log_sampling(fragments, episodes, env_steps)
        self.report = Report(
            decisions=decisions,
            env_steps=env_steps,
            agent_steps=sum(fragment.agent_steps for fragment in fragments),
            live_agents=sum(fragment.live_agents for fragment in fragments),
            episodes=[({**episode.metrics, "agents": episode.agents}, episode.weight) for episode in episodes],
            learning=lag | measures,
            seconds={
                "learning": learned - collected,
                "waiting": collected - start,
                "sampling": sum(fragment.seconds for fragment in fragments) / max(len(fragments), 1),
                "simulating": sum(fragment.simulator_seconds for fragment in fragments) / max(len(fragments), 1),
                **exchanging,
            },
            runner_megabytes=[] if self._samples_here else [fragment.megabytes for fragment in fragments],
        )
        """Of the latest iteration, for TensorBoard."""

    def evaluate(self, parallel_train_future: Any = None) -> dict[str, Any]:
        """Play `evaluation_duration` episodes of each validation scenario, in the better way of acting."""
        arguments: dict[str, Any] = {"algorithm": self, "metrics_logger": self.metrics}
        make_callback("on_evaluate_start", self.callbacks, self.config.callbacks_on_evaluate_start, kwargs=arguments)
        results = evaluation_results(self.experiment, self.export(), self.config.evaluation_duration)
        arguments["evaluation_metrics"] = results
        make_callback("on_evaluate_end", self.callbacks, self.config.callbacks_on_evaluate_end, kwargs=arguments)
        return results

    def export(self) -> NetworkPolicy:
        states, architecture = self.learner_group.get_weights(), self.architecture
        actors = {name: actor_weights(state, architecture) for name, state in states.items()}
        return NetworkPolicy(self.experiment.domain, self.experiment.options, actors, architecture=architecture)

    def get_module(self, module_id: str = DEFAULT_MODULE_ID) -> ActorCritic | None:
        """A copy with the learner's current weights. RLlib's default id stands for the shared policy."""
        name = SHARED if module_id == DEFAULT_MODULE_ID else module_id
        if name not in self.architecture.ids:
            return None
        module = self.config.get_multi_rl_module_spec().rl_module_specs[name].build()
        module.set_state(self.learner_group.get_weights()[name])
        return module

    def set_weights(self, weights: dict[str, Any]) -> None:
        self.learner_group.set_weights(weights)

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """All that the run has learned and spent, as JSON's types and NumPy arrays."""
        learner = copy.deepcopy(self.learner_group.get_state()[COMPONENT_LEARNER])
        return {
            "seed": self.config.run_seed,
            "iteration": self.iteration,
            "decisions": self.decisions,
            "env_steps": self.env_steps,
            "episodes": self._episode_count,
            "seconds": self.seconds,
            "curriculum": self.curriculum.state(),
            "modules": learner[COMPONENT_RL_MODULE],
            "optimizers": {name: stored["state"]["state"] for name, stored in learner[COMPONENT_OPTIMIZER].items()},
        }

    def set_state(self, state: dict[str, Any]) -> None:
        learner = self.learner_group.get_state()[COMPONENT_LEARNER]
        modules, optimizers = state["modules"], learner[COMPONENT_OPTIMIZER]
        moments = copy.deepcopy(state["optimizers"])
        differing = {key for _, key, _ in _shapes(modules) ^ _shapes(learner[COMPONENT_RL_MODULE])}
        if differing == {"critic.0.weight"} and "env_steps" not in state:
            # Format 1, for a domain that has since gained a true global state. Its critic starts afresh.
            fresh, moments = learner[COMPONENT_RL_MODULE], {name: {} for name in moments}
            modules = {
                name: own | {k: v for k, v in fresh[name].items() if "critic" in k} for name, own in modules.items()
            }
        elif differing:
            raise InputError("its networks differ from those of this config")
        for name, own in moments.items():
            optimizers[name]["state"]["state"] = {int(parameter): arrays for parameter, arrays in own.items()}
        self.learner_group.set_state(
            {COMPONENT_LEARNER: {COMPONENT_RL_MODULE: modules, COMPONENT_OPTIMIZER: optimizers}}
        )
        self.curriculum.restore(state["curriculum"])
        self.sampler.restart()
        self._latest_episodes.clear()
        self._iteration, self.decisions = state["iteration"], state["decisions"]
        self.env_steps, self._episode_count = state.get("env_steps", 0), state.get("episodes", 0)
        self.started = time.monotonic() - state["seconds"]

    def cleanup(self) -> None:
        # RLlib would ask each runner to stop, and wait for ever for one that is frozen.
        if getattr(self, "env_runner_group", None):
            self.env_runner_group.reset([])
        super().cleanup()

    @property
    def _samples_here(self) -> bool:
        return not (self.config.num_env_runners or self.config.decentralized)

    def _request(self, iteration: int) -> Request:
        config = self.config
        samplers = config.num_learners if config.decentralized else max(config.num_env_runners, 1)
        decisions = math.ceil(config.total_train_batch_size / samplers)
        teacher, progress = self.experiment.config.teacher, self.budget_shares()[0]
        share = value_at(teacher.acts, progress) if teacher and teacher.has_part_left(progress) else None
        weights = {} if config.decentralized else self.learner_group.get_weights()
        return Request(iteration, decisions, self.curriculum.weights(), weights, share)

    def _exchanging(self) -> dict[str, float]:
        if not self.config.num_learners:
            return {}
        answers = self.learner_group.latest.values()
        return {"exchanging": sum(answer.exchange_seconds for answer in answers) / max(len(answers), 1)}

    def _lag(self, fragments: list[Fragment]) -> dict[str, float]:
        """In updates: how old the runners' weights were at most, and how old the mean decision is."""
        version = updates_seen(self.learner_group.get_weights())
        lags = [version - fragment.version for fragment in fragments]
        sizes = [fragment.decisions for fragment in fragments]
        ages = np.dot(lags, sizes) + sum(fragment.ages for fragment in fragments)
        return {"policy_lag": max(lags), "decision_age": float(ages / sum(sizes))}

    def _learn(self, batches: dict[str, Batch], facts: dict[str, BatchFacts]) -> dict[str, float]:
        """Returns nothing if the update was taken back, since a learner was lost."""
        scheduled = self.config.scheduled(self.budget_shares()[0], self.env_steps)
        results = self.learner_group.update(
            training_data=training_data(batches) if batches else None,
            iteration=self.iteration,
            scheduled=scheduled,
            facts=facts,
            minibatch_size=self._minibatch_size,
        )
        if not results:
            return {}
        sizes = {name: own.rows for name, own in facts.items()}
        by_policy = {name: metric_means([result[name] for result in results if name in result]) for name in sizes}
        # oneDNN's ReLU turns NaN into 0, so the loss alone can look sound.
        weights = [array for state in self.learner_group.get_weights().values() for array in state.values()]
        losses = [value for result in results for own in result.values() for value in own.values()]
        if not all(np.isfinite(numbers).all() for numbers in [losses, *weights]):
            raise RunError(
                f"the loss or a weight is not a finite number after {self.decisions:,} decisions; "
                "lower learning.learning_rate, or check that the domain's observations and rewards are finite"
            )
        self._log({LEARNER_RESULTS: {name: learner_results(by_policy[name], facts[name], scheduled) for name in sizes}})

        def mean(values: Iterable[float]) -> float:
            return float(np.average([*values], weights=[*sizes.values()]))

        measures = {key: mean(own[key] for own in by_policy.values()) for key in next(iter(by_policy.values()))}
        # A return less its advantage is the value that the critic predicted.
        unexplained, variance = (
            mean(f.advantage_std**2 for f in facts.values()),
            mean(f.return_variance for f in facts.values()),
        )
        measures["explained_variance"] = 1 - unexplained / variance if variance else 0.0
        if self.config.num_learners:
            measures["learners"] = len(results)
        taught = self.experiment.config.teacher is not None
        return measures | {
            name: value
            for name, value in scheduled._asdict().items()
            if taught or name not in Scheduled._field_defaults
        }

    def _log_sampling(self, fragments: list[Fragment], episodes: list[Finished], env_steps: int) -> None:
        self._latest_episodes += [episode for episode in episodes if episode.weight == 1]
        self._episode_count += (count := sum(episode.weight for episode in episodes))
        self.metrics.aggregate([fragment.logged for fragment in fragments], key=ENV_RUNNER_RESULTS)
        sampling = episode_results(self._latest_episodes) | {
            "num_episodes": count,
            "num_episodes_lifetime": self._episode_count,
            "num_env_steps_sampled": env_steps,
            "num_env_steps_sampled_lifetime": self.env_steps,
        }
        own = {"score": sampling["score"], "stage": self.curriculum.stage + 1, "decisions": self.decisions}
        self._log({ENV_RUNNER_RESULTS: sampling, **own})

    def _log(self, results: dict[str, Any]) -> None:
        self.metrics.log_dict(results, reduce="item")


class MAPPO(PPO):
    """PPO whose critic also reads the global state of the agent's scene."""

    @classmethod
    def get_default_config(cls) -> MAPPOConfig:
        return MAPPOConfig(cls)


def algorithm_config(experiment: Experiment) -> PPOConfig:
    """Of the algorithm that the experiment names."""
    return (MAPPOConfig() if experiment.config.algorithm == "mappo" else PPOConfig()).for_experiment(experiment)


def _merged(parts: Sequence[dict[str, Batch]]) -> dict[str, Batch]:
    merged = {}
    for name in sorted({name for part in parts for name in part}):
        batches = [part[name] for part in parts if name in part]
        merged[name] = {column: np.concatenate([batch[column] for batch in batches]) for column in batches[0]}
    return merged


def _pooled(fragments: list[Fragment]) -> dict[str, BatchFacts]:
    """Of the batches that stayed with their workers."""
    parts = [fragment.facts for fragment in fragments if fragment.facts]
    names = sorted({name for part in parts for name in part})
    return {name: BatchFacts.pooled([part[name] for part in parts if name in part]) for name in names}


def _shapes(modules: dict[str, dict[str, np.ndarray]]) -> set[tuple[str, str, tuple[int, ...]]]:
    return {(name, key, np.shape(array)) for name, state in modules.items() for key, array in state.items()}
