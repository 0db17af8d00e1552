"""The configs of PPO and MAPPO. This is the one place where an experiment becomes RLlib's attributes."""

import inspect
import math
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

import gymnasium
import numpy as np
from ray.rllib.algorithms import AlgorithmConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.core.learner.learner_group import LearnerGroup
from ray.rllib.core.rl_module import MultiRLModuleSpec, RLModuleSpec
from ray.rllib.utils.schedules.scheduler import Scheduler

from wayside.config import Experiment, load_experiment
from wayside.config.schema import MAX_DECISIONS, Learning, Resources, Validation, value_at
from wayside.document import Document
from wayside.launcher import on_cluster
from wayside.learning.env_runner import ArrayRunner
from wayside.learning.episodes import HOOKS
from wayside.learning.learner import ArrayLearner, Scheduled
from wayside.learning.learner_group import ElasticLearnerGroup
from wayside.learning.rl_module import ActorCritic
from wayside.learning.seeds import Purpose, stream
from wayside.policy.architecture import Architecture, Network
from wayside.policy.transforms import imported
from wayside_envs.errors import InputError
from wayside_envs.registry import suggest

if TYPE_CHECKING:
    from wayside.learning.algorithm import PPO

LEARNING_KEYS = {
    "train_batch_size": "batch_size",
    "minibatch_size": "minibatch_size",
    "num_epochs": "epochs",
    "lr": "learning_rate",
    "final_lr": "final_learning_rate",
    "gamma": "gamma",
    "lambda_": "gae_lambda",
    "clip_param": "clip",
    "entropy_coeff": "entropy",
    "final_entropy_coeff": "final_entropy",
    "vf_loss_coeff": "value_weight",
    "grad_clip": "max_gradient_norm",
}
"""RLlib's attributes, and the keys under `learning` that set them."""
RESOURCE_KEYS = {
    "num_env_runners": "runner_count",
    "num_envs_per_env_runner": "scenes",
    "num_learners": "learner_count",
    "decentralized": "is_decentralized",
    "num_gpus_per_learner": "gpu",
    "sample_timeout_s": "runner_timeout",
}
PLAIN_SETTINGS = (*LEARNING_KEYS, *RESOURCE_KEYS, "seed", "evaluation_interval", "evaluation_duration")
"""Those that a checkpoint keeps."""
CALLBACKS = (
    *HOOKS,
    *("on_algorithm_init", "on_train_result", "on_evaluate_start", "on_evaluate_end", "on_checkpoint_loaded"),
    *("on_environment_created", "on_env_runners_recreated", "on_sample_end"),
)
HONOURED = {
    *(name.removesuffix("_") for name in PLAIN_SETTINGS),
    *(f"callbacks_{name}" for name in CALLBACKS),
    *("env", "env_config", "callbacks", "train_batch_size_per_learner", "model_config", "learner_class"),
    *("num_cpus_per_env_runner", "num_cpus_per_learner", "num_cpus_for_main_process", "placement_strategy"),
    *("custom_resources_per_env_runner", "custom_resources_per_learner", "custom_resources_for_main_process"),
    *("local_gpu_idx", "max_num_env_runner_restarts", "env_runner_health_probe_timeout_s"),
    *("metrics_num_episodes_for_smoothing", "log_level", "log_sys_usage", "held_experiment", "class"),
}
"""As `to_dict` names them. Any other setting has to keep its default."""


@dataclass(frozen=True, eq=False)
class _Held:
    """RLlib and Tune copy a config many times over, and an experiment holds whole maps."""

    experiment: Experiment
    made_from: tuple[Any, Any] = (None, {})
    """The `env` and `env_config` that it stands for."""

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __repr__(self) -> str:
        return self.experiment.name


class PPOConfig(AlgorithmConfig):
    """Starts with Wayside's defaults. `for_experiment` or `environment` says what to learn."""

    centralized_critic: ClassVar[bool] = False
    # AlgorithmConfig declares these as optional, or with their defaults' types.
    lr: Any
    final_lr: float | None
    entropy_coeff: Any
    final_entropy_coeff: float | None
    gamma: float
    lambda_: float
    minibatch_size: Any
    num_cpus_per_learner: Any
    num_env_runners: int
    num_envs_per_env_runner: int
    num_learners: int
    decentralized: bool
    env_runner_cls: Any
    evaluation_duration: Any

    def __init__(self, algo_class: type["PPO"] | None = None) -> None:
        from wayside.learning.algorithm import MAPPO, PPO

        super().__init__(algo_class=algo_class or (MAPPO if self.centralized_critic else PPO))
        self.env_runners(env_runner_cls=ArrayRunner, create_local_env_runner=False)
        self.log_level, self.log_sys_usage = "ERROR", False
        self.count_steps_by, self.shuffle_batch_per_epoch = "agent_steps", True
        self.use_critic, self.use_gae, self.use_kl_loss = True, True, False
        # The others sample on while a runner restarts.
        self.env_runner_health_probe_timeout_s = 1.0
        # There are no connectors, and a runner's weights come with each request.
        self._dont_auto_sync_env_runner_states = True
        self.add_default_connectors_to_env_to_module_pipeline = False
        self.add_default_connectors_to_module_to_env_pipeline = False
        self.add_default_connectors_to_learner_pipeline = False
        self.held_experiment: _Held | None = None
        self._take(Learning(), Resources(), Validation())

    def for_experiment(self, experiment: Experiment | str | Path | Mapping[str, Any]) -> Self:
        """Take all settings from an experiment, or from what `load_experiment` takes. Change them afterwards."""
        experiment = experiment if isinstance(experiment, Experiment) else load_experiment(experiment)
        settings, self.held_experiment = experiment.config, _Held(experiment)
        self._take(settings.learning, settings.resources, settings.validation)
        return self.callbacks([_callback(path) for path in settings.callbacks] or RLlibCallback)

    def training(self, **settings: Any) -> Self:
        """As in RLlib, a new `lr` or `entropy_coeff` holds for the whole run, unless its `final_` value is given."""
        for name in ("lr", "entropy_coeff"):
            if name in settings:
                settings.setdefault(f"final_{name}", None)
        # What RLlib's PPO takes and ours does not is set too, for `validate` to refuse it by name.
        for name in [name for name in settings if name not in _BASE_TRAINING]:
            setattr(self, name, settings.pop(name))
        return super().training(**settings)

    def learners(self, *, decentralized: bool | None = None, **settings: Any) -> Self:
        """With `decentralized`, each learner samples for itself, and there are no runners."""
        if decentralized is not None:
            self.decentralized = decentralized
            self.num_env_runners = 0 if decentralized else self.num_env_runners
        return super().learners(**settings)

    def validate(self) -> None:
        if not self.in_evaluation:
            self._refuse_unhonoured()
        super().validate()
        if self.env is None and self.held_experiment is None:
            raise InputError("the config names nothing to learn; call for_experiment or environment")
        if self.held_experiment is None or self.held_experiment.made_from[0] is not None:
            self._open_environment()
        elif self.env is not None or self.env_config:
            raise InputError("env: the experiment names its own scenarios and options; change them there")
        self._check_values()

    @property
    def experiment(self) -> Experiment:
        if self.held_experiment is None:
            self.validate()
        assert self.held_experiment is not None
        return self.held_experiment.experiment

    @property
    def architecture(self) -> Architecture:
        """The experiment's, with the changes in `model_config`."""
        architecture = self.experiment.architecture
        if not self.model_config:
            return architecture
        changes = {"hidden" if key == "fcnet_hiddens" else key: value for key, value in self.model_config.items()}
        document = Document.of("model_config", architecture.network.model_dump() | changes)
        with document.checking(Network, ()):
            network = Network.model_validate(document.data)
            if unread := network.unread & changes.keys():
                raise InputError(f"{min(unread)}: has no effect on {network.own_class or network.kind}")
            if self.experiment.start and network.of_actor() != architecture.network.of_actor():
                raise InputError("the policy in start_from fixes the actor's network")
            return architecture.changed(network, architecture.transforms)

    @property
    def run_seed(self) -> int:
        """RLlib's `seed` would also reseed the caller's global generators, so an experiment leaves it unset."""
        return self.experiment.config.seed if self.seed is None else self.seed

    @property
    def spaces(self) -> tuple[gymnasium.Space, gymnasium.Space]:
        spec = self.architecture.spec
        count = len(spec.actions)
        actions = gymnasium.spaces.Box(-1, 1, (count,)) if spec.continuous else gymnasium.spaces.Discrete(count)
        return gymnasium.spaces.Box(-np.inf, np.inf, (spec.observation_size,)), actions

    @property
    def learner_bundle(self) -> dict[str, float]:
        """What each remote learner takes from the cluster."""
        gpus, cpus = self.num_gpus_per_learner, self.num_cpus_per_learner
        needs = {"CPU": int(not gpus) if cpus == "auto" else cpus, "GPU": gpus}
        return {kind: amount for kind, amount in (needs | (self.custom_resources_per_learner or {})).items() if amount}

    def scheduled(self, progress: float, env_steps: int) -> Scheduled:
        """RLlib's own schedules go by steps of the environment, and ours by the share of the budget."""
        values = []
        for first, final in ((self.lr, self.final_lr), (self.entropy_coeff, self.final_entropy_coeff)):
            is_ours = final is not None and not isinstance(first, list | tuple)
            values.append(value_at([(0, first), (1, final)], progress) if is_ours else value_at(first, env_steps))
        if teacher := self.experiment.config.teacher:
            values += [value_at(teacher.ppo, progress), value_at(teacher.imitation, progress)]
        return Scheduled(*values)

    def get_multi_rl_module_spec(self, **kwargs: Any) -> MultiRLModuleSpec:
        architecture, start, modules = self.architecture, self.experiment.start, {}
        observations, actions = self.spaces
        for index, name in enumerate(architecture.ids):
            settings = {
                "architecture": architecture,
                "centralized_critic": self.centralized_critic,
                "seed": int(stream(self.run_seed, Purpose.WEIGHTS, index).integers(2**63)),
                "start": start.actors[name] if start else None,
            }
            modules[name] = RLModuleSpec(ActorCritic, observations, actions, model_config=settings)
        return MultiRLModuleSpec(rl_module_specs=modules)

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        return RLModuleSpec(ActorCritic)

    def get_default_learner_class(self) -> type[ArrayLearner]:
        return ArrayLearner

    def build_learner_group(self, *, rl_module_spec: Any = None, **kwargs: Any) -> LearnerGroup:
        if self.num_learners:
            return ElasticLearnerGroup(self, rl_module_spec or self.get_multi_rl_module_spec())
        return super().build_learner_group(rl_module_spec=rl_module_spec, **kwargs)

    def build_algo(self, *args: Any, **kwargs: Any) -> "PPO":
        return cast("PPO", super().build_algo(*args, **kwargs))

    def _take(self, learning: Learning, resources: Resources, validation: Validation) -> None:
        for keys, settings in ((LEARNING_KEYS, learning), (RESOURCE_KEYS, resources)):
            for attribute, key in keys.items():
                setattr(self, attribute, getattr(settings, key))
        # RLlib counts a minibatch for each learner.
        self.minibatch_size = math.ceil(learning.minibatch_size / max(resources.learner_count, 1))
        self.num_gpus_per_learner, self.evaluation_duration = int(resources.gpu), validation.episodes
        # Our own local Ray counts only runners, and leaves the sharing of cores to the system.
        self.num_cpus_per_learner = int(on_cluster())

    def _open_environment(self) -> None:
        made_from = self.env, dict(self.env_config)
        if self.held_experiment and self.held_experiment.made_from == made_from:
            return
        if not isinstance(self.env, str) or "/" not in self.env:
            raise InputError(f"env: {self.env!r} is no name such as rail/small; for anything else, use for_experiment")
        config = {
            "domain": self.env.partition("/")[0],
            "options": self.env_config,
            "stop": {"decisions": MAX_DECISIONS},
        }
        stages = {"curriculum": {"stages": [{"name": self.env, "scenarios": self.env}]}}
        self.held_experiment = _Held(load_experiment(config | stages), made_from)

    def _refuse_unhonoured(self) -> None:
        defaults = type(self)().to_dict()
        for key, value in self.to_dict().items():
            name = key.removeprefix("_")
            if name in HONOURED or key.startswith("__") or (key in defaults and value == defaults[key]):
                continue
            hint = (
                f"; leave it at {defaults[key]!r:.60}"
                if key in defaults
                else suggest(name, get_close_matches(name, HONOURED))
            )
            raise InputError(
                f"{name}: Wayside's {'MAPPO' if self.centralized_critic else 'PPO'} does not honour this setting{hint}"
            )

    def _check_values(self) -> None:
        """By the same rules as a YAML file."""
        Scheduler.validate(
            fixed_value_or_schedule=self.entropy_coeff, setting_name="entropy_coeff", description="entropy"
        )
        given = {name: getattr(self, name) for name in LEARNING_KEYS}
        given |= {"train_batch_size": self.total_train_batch_size}
        values = {LEARNING_KEYS[name]: v for name, v in given.items() if not isinstance(v, list | tuple | None)}
        if self.minibatch_size is None:
            values["minibatch_size"] = self.total_train_batch_size
        document = Document.of("the config, in the words of a YAML file's `learning`", values)
        with document.checking(Learning, ()):
            Learning.model_validate(document.data)
        if self.decentralized and (self.num_env_runners or not self.num_learners):
            raise InputError("decentralized: the learners sample, so it needs num_learners above 0 and no runners")
        if self.architecture.network.critic_agents and not self.centralized_critic:
            raise InputError("critic_agents: has no effect on PPO; use MAPPOConfig")


class MAPPOConfig(PPOConfig):
    centralized_critic = True


_BASE_TRAINING = set(inspect.signature(AlgorithmConfig.training).parameters)


def _callback(path: str) -> type[RLlibCallback]:
    found = imported(path)
    if not (isinstance(found, type) and issubclass(found, RLlibCallback)):
        raise InputError(f"callbacks: {path} is no subclass of ray.rllib.callbacks.callbacks.RLlibCallback")
    return found
