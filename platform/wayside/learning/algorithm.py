"""PPO and MAPPO as RLlib algorithms."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self, cast

import gymnasium
import numpy as np
import ray
from ray.exceptions import RayError
from ray.rllib.core import COMPONENT_LEARNER, COMPONENT_OPTIMIZER, COMPONENT_RL_MODULE
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module import MultiRLModuleSpec, RLModuleSpec
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch

from wayside.cluster.resources import check_resources
from wayside.config import Experiment
from wayside.launcher import on_cluster
from wayside.learning.curriculum import Curriculum
from wayside.learning.env_runner import ArrayRunner, Batch, Fragment, Order
from wayside.learning.learner import MEASURES, ArrayLearner, BatchFacts, Lesson
from wayside.learning.learner_group import LoopbackLearnersConfig
from wayside.learning.metrics import Report
from wayside.learning.rl_module import ActorCritic, actor_layers, updates_seen, with_actor
from wayside.learning.seeds import Purpose, stream
from wayside.learning.tidy import TidyAlgorithm
from wayside.policy import NetworkPolicy, policy_ids
from wayside.storage.checkpoint_state import read_state, write_state
from wayside_envs.errors import InputError

LAG = 1
"""With remote runners, the updates between the weights that sample a batch and those that learn from it."""
OUTAGE_SECONDS = 600
"""How long a run waits for a node when all its runners are gone."""


@dataclass(frozen=True)
class _Uncopied:
    """RLlib copies its config many times over, and an experiment holds whole maps."""

    experiment: Experiment

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


class PPOConfig(LoopbackLearnersConfig):
    observation_space: Any
    action_space: Any

    def __init__(self, algo_class: type["PPO"] | None = None) -> None:
        super().__init__(algo_class=algo_class or PPO)
        self.central_critic = (algo_class or PPO).central_critic
        self.env_runners(env_runner_cls=ArrayRunner, create_local_env_runner=False)
        self.log_level, self.log_sys_usage = "ERROR", False
        # There are no connectors, and a runner's weights come with each order.
        self._dont_auto_sync_env_runner_states = True
        self.add_default_connectors_to_env_to_module_pipeline = False
        self.add_default_connectors_to_module_to_env_pipeline = False
        self.add_default_connectors_to_learner_pipeline = False
        self._held: _Uncopied | None = None

    @property
    def experiment(self) -> Experiment:
        assert self._held is not None, "call for_experiment first"
        return self._held.experiment

    def for_experiment(self, experiment: Experiment) -> Self:
        self._held = _Uncopied(experiment)
        config, spec = experiment.config, experiment.spec
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (spec.observation_size,))
        self.action_space = gymnasium.spaces.Discrete(len(spec.actions))
        sizes = {
            "spec": spec,
            "summary_size": spec.summary_size if self.central_critic else 0,
            "hidden": config.network.hidden,
        }
        modules = {}
        for index, name in enumerate(dict.fromkeys(policy_ids(config.policies, spec))):
            seed = int(stream(config.seed, Purpose.WEIGHTS, index).integers(2**63))
            modules[name] = RLModuleSpec(ActorCritic, model_config={**sizes, "seed": seed})
        self.multi_agent(policies=set(modules))
        self.rl_module(rl_module_spec=MultiRLModuleSpec(rl_module_specs=modules))
        self.learners(
            num_learners=config.resources.learners,
            # Our own local Ray counts only runners, and leaves the sharing of cores to the system.
            num_cpus_per_learner=int(on_cluster()),
            num_gpus_per_learner=int(config.resources.gpu),
        )
        return self.env_runners(num_env_runners=config.resources.runners)

    def build_algo(self, *args: Any, **kwargs: Any) -> "PPO":
        return cast(PPO, super().build_algo(*args, **kwargs))

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        return RLModuleSpec(ActorCritic)

    def get_default_learner_class(self) -> type[ArrayLearner]:
        return ArrayLearner


class PPO(TidyAlgorithm):
    """Each call of `train` learns from one batch. Its result has a `Report` under "report"."""

    central_critic: ClassVar[bool] = False
    # Algorithm declares these as optional.
    config: Any
    env_runner_group: Any
    learner_group: Any

    @classmethod
    def get_default_config(cls) -> PPOConfig:
        return PPOConfig(cls)

    def setup(self, config: Any) -> None:
        self.started = time.monotonic()
        """When the budget of minutes began."""
        check_resources(self.config)
        super().setup(config)
        self.experiment: Experiment = self.config.experiment
        settings, stages = self.experiment.config, self.experiment.stages
        self.curriculum = Curriculum(settings.curriculum, [len(stage) for stage in stages], self.experiment.stage_names)
        if start := self.experiment.start:
            weights = self.learner_group.get_weights()
            self.learner_group.set_weights({name: with_actor(weights[name], start.actors[name]) for name in weights})
        self.decisions = 0
        """Learned from so far."""
        self._ordered = 0
        """The first iteration whose batch has not been ordered from the remote runners."""
        self._last_fragment = time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    def budget_shares(self) -> list[float]:
        return self.experiment.config.stop.shares(self.decisions, self.seconds)

    def step(self) -> dict[str, Any]:
        try:
            result = super().step()
        except RayError as error:
            # RLlib replaces runners by itself, but not learners.
            what = "a learner was lost or failed" if self.config.num_learners else "Ray failed"
            cause = str(error).strip().rpartition("\n")[2]
            raise InputError(f"{what}: {cause}") from error
        return {**result, "report": self._report, "done": max(self.budget_shares()) == 1}

    def training_step(self) -> None:
        start = time.perf_counter()
        fragments = self._collect()
        collected = time.perf_counter()
        batches = _merged([fragment.batches for fragment in fragments], max(self.config.num_learners, 1))
        learning = {**self._lag(fragments), **self._learn(batches)} if batches else {}
        learned = time.perf_counter()

        decisions = sum(len(batch[Columns.ACTIONS]) for batch in batches.values())
        episodes = [episode for fragment in fragments for episode in fragment.episodes]
        self.decisions += decisions
        self.curriculum.record([e.source for e in episodes], [e.metrics["score"] for e in episodes], decisions)
        self._order_through(self.iteration + 1 + LAG)
        self._report = Report(
            decisions=decisions,
            agent_steps=sum(fragment.agent_steps for fragment in fragments),
            live_agents=sum(fragment.live_agents for fragment in fragments),
            episodes=[{**episode.metrics, "agents": episode.agents} for episode in episodes],
            learning=learning,
            seconds={
                "learning": learned - collected,
                "waiting": collected - start,
                "sampling": sum(fragment.seconds for fragment in fragments) / max(len(fragments), 1),
                "simulating": sum(fragment.simulator_seconds for fragment in fragments) / max(len(fragments), 1),
            },
        )

    def export(self) -> NetworkPolicy:
        actors = {name: actor_layers(state) for name, state in self.learner_group.get_weights().items()}
        return NetworkPolicy(self.experiment.domain, self.experiment.options, actors)

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        learner = self.learner_group.get_state()[COMPONENT_LEARNER]
        state = {
            "seed": self.experiment.config.seed,
            "iteration": self.iteration,
            "decisions": self.decisions,
            "seconds": self.seconds,
            "curriculum": self.curriculum.state(),
            "modules": learner[COMPONENT_RL_MODULE],
            "optimizers": {name: stored["state"]["state"] for name, stored in learner[COMPONENT_OPTIMIZER].items()},
        }
        write_state(Path(checkpoint_dir), state)
        self.export().save(Path(checkpoint_dir) / "policy")

    def load_checkpoint(self, checkpoint_dir: str) -> None:  # type: ignore[override]
        """Go on from a checkpoint, with new episodes."""
        state = read_state(Path(checkpoint_dir))
        if _shapes(state["modules"]) != _shapes(self.learner_group.get_weights()):
            raise InputError(f"{checkpoint_dir}: its networks differ from those of this config")
        optimizers = self.learner_group.get_state()[COMPONENT_LEARNER][COMPONENT_OPTIMIZER]
        for name, moments in state["optimizers"].items():
            optimizers[name]["state"]["state"] = {int(parameter): arrays for parameter, arrays in moments.items()}
        learner = {COMPONENT_RL_MODULE: state["modules"], COMPONENT_OPTIMIZER: optimizers}
        self.learner_group.set_state({COMPONENT_LEARNER: learner})
        self.curriculum.restore(state["curriculum"])
        for stale in range(LAG + 1):
            self._fetch(stale)
        self.env_runner_group.foreach_env_runner(lambda runner: runner.restart())
        self._iteration = self._ordered = state["iteration"]
        self.decisions, self.started = state["decisions"], time.monotonic() - state["seconds"]

    def _order(self, iteration: int) -> Order:
        share = math.ceil(self.experiment.config.learning.batch_size / max(self.config.num_env_runners, 1))
        return Order(iteration, share, self.curriculum.weights(), self.learner_group.get_weights())

    def _order_through(self, iteration: int) -> None:
        """Orders queue at the remote runners, so these go from one fragment straight to the next."""
        while self.config.num_env_runners and self._ordered <= iteration:
            # Stored once, and fetched once by each node.
            arguments = {"order": ray.put(self._order(self._ordered))}
            self.env_runner_group.foreach_env_runner_async("sample", _tag(self._ordered), kwargs=arguments)
            self._ordered += 1

    def _fetch(self, iteration: int) -> list[Fragment | Exception]:
        """Wait for every runner that is alive, and keep to their order, so that timing decides nothing."""
        results = self.env_runner_group.fetch_ready_async_reqs(tags=_tag(iteration), timeout_seconds=None)
        return [fragment for _, fragment in sorted(results, key=lambda result: result[0])]

    def _collect(self) -> list[Fragment]:
        if self.config.num_env_runners:
            self._order_through(self.iteration + LAG)
            results = self._fetch(self.iteration)
        else:
            results = [self.env_runner_group.local_env_runner.sample(order=self._order(self.iteration))]
        fragments = []
        for result in results:
            if isinstance(result, Exception):
                raise result
            fragments.append(result)
        if fragments:
            self._last_fragment = time.monotonic()
        elif time.monotonic() - self._last_fragment < OUTAGE_SECONDS:
            time.sleep(0.5)
        else:
            raise InputError(f"all runners are lost, and none came back in {OUTAGE_SECONDS} seconds; use --resume")
        return fragments

    def _lag(self, fragments: list[Fragment]) -> dict[str, float]:
        """In updates: how old the runners' weights were at most, and how old the mean decision is."""
        version = updates_seen(self.learner_group.get_weights())
        lags = [version - fragment.version for fragment in fragments]
        sizes = [sum(len(batch[Columns.ACTIONS]) for batch in fragment.batches.values()) for fragment in fragments]
        ages = np.dot(lags, sizes) + sum(fragment.ages for fragment in fragments)
        return {"policy_lag": max(lags), "decision_age": float(ages / sum(sizes))}

    def _learn(self, batches: dict[str, Batch]) -> dict[str, float]:
        learning, progress = self.experiment.config.learning, self.budget_shares()[0]
        learners = max(self.config.num_learners, 1)
        lesson = Lesson(
            iteration=self.iteration,
            learning_rate=(1 - progress) * learning.learning_rate + progress * learning.final_learning_rate,
            entropy_weight=(1 - progress) * learning.entropy + progress * learning.final_entropy,
            facts={name: BatchFacts.of(batch, learning.minibatch_size, learners) for name, batch in batches.items()},
        )
        sizes = {name: len(batch[Columns.ACTIONS]) for name, batch in batches.items()}
        batch = MultiAgentBatch({name: SampleBatch(batch) for name, batch in batches.items()}, sum(sizes.values()))
        results = self.learner_group.update(batch=batch, lesson=lesson)
        measures = {
            measure: float(
                np.average([[r[name][measure] for name in sizes] for r in results], 1, [*sizes.values()]).mean()
            )
            for measure in MEASURES
        }
        # oneDNN's ReLU turns NaN into 0, so the loss alone can look sound.
        weights = [array for state in self.learner_group.get_weights().values() for array in state.values()]
        if not all(np.isfinite(numbers).all() for numbers in [*measures.values(), *weights]):
            raise InputError(
                f"the loss or a weight is not a finite number after {self.decisions:,} decisions; "
                "lower learning.learning_rate, or check that the domain's observations and rewards are finite"
            )
        # A return less its advantage is the value that the critic predicted.
        unexplained = sum(sizes[name] * facts.advantage_std**2 for name, facts in lesson.facts.items())
        variance = sum(sizes[name] * facts.return_variance for name, facts in lesson.facts.items())
        measures["explained_variance"] = 1 - unexplained / variance if variance else 0.0
        return {**measures, "learning_rate": lesson.learning_rate, "entropy_weight": lesson.entropy_weight}


class MAPPO(PPO):
    """PPO whose critic also reads the summary of the agent's scene."""

    central_critic = True


def algorithm_config(experiment: Experiment) -> PPOConfig:
    algorithm = {"ppo": PPO, "mappo": MAPPO}[experiment.config.algorithm]
    return algorithm.get_default_config().for_experiment(experiment)


def _tag(iteration: int) -> str:
    return f"sample {iteration % (LAG + 1)}"


def _merged(parts: Sequence[dict[str, Batch]], learners: int) -> dict[str, Batch]:
    """Leaves out a policy that has too few decisions to give each learner one."""
    merged = {}
    for name in sorted({name for part in parts for name in part}):
        batches = [part[name] for part in parts if name in part]
        merged[name] = {column: np.concatenate([batch[column] for batch in batches]) for column in batches[0]}
    return {name: batch for name, batch in merged.items() if len(batch[Columns.ACTIONS]) >= learners}


def _shapes(modules: dict[str, dict[str, np.ndarray]]) -> dict[tuple[str, str], tuple[int, ...]]:
    return {(name, key): np.shape(array) for name, state in modules.items() for key, array in state.items()}
