"""The one typed config that is a whole experiment."""

from itertools import pairwise
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from wayside.policy.architecture import Network, Sharing, code_to_play
from wayside.policy.transforms import Transforms
from wayside_envs.contract import Settings

SELF = "self"
MAX_DECISIONS = 10**15


def _as_scenario_list(value: Any) -> list[Any]:
    entries = value if isinstance(value, list) else [value]
    for entry in entries:
        if not isinstance(entry, str | dict):
            raise ValueError(f"should be a built-in name, a path or a generator's settings, not {entry!r:.60}")
    return entries


Scenarios = Annotated[list[Any], BeforeValidator(_as_scenario_list)]
"""A built-in name, a file, folder or zip, a generator's settings, or a list of those."""


def _goes_forward(schedule: Any) -> Any:
    if isinstance(schedule, list) and any(later[0] < earlier[0] for earlier, later in pairwise(schedule)):
        raise ValueError("the shares of the run should rise from point to point")
    return schedule


Share = Annotated[float, Field(ge=0, le=1)]
Weight = Annotated[float, Field(ge=0, le=1000)]
_IN_ORDER = AfterValidator(_goes_forward)
Shares = Annotated[Share | Annotated[list[tuple[Share, Share]], Field(min_length=1)], _IN_ORDER]
Weights = Annotated[Weight | Annotated[list[tuple[Share, Weight]], Field(min_length=1)], _IN_ORDER]
"""One value, or points of `[share of the run, value]` with straight lines between them."""


def value_at(schedule: Any, moment: float) -> float:
    """Before its first point and after its last, a schedule stays level."""
    return float(np.interp(moment, *np.transpose(schedule)) if isinstance(schedule, list | tuple) else schedule)


class Learning(Settings):
    batch_size: int = Field(default=32_000, ge=2, le=10_000_000)
    """Decisions sampled for each update, over all runners."""
    minibatch_size: int = Field(default=1000, ge=2, le=10_000_000)
    """Decisions in each gradient step."""
    epochs: int = Field(default=2, ge=1, le=100)
    """Passes over each batch."""
    learning_rate: float = Field(default=1e-3, gt=0, le=1)
    """Adam's step size at the start of the run."""
    final_learning_rate: float = Field(default=1e-4, ge=0, le=1)
    """Adam's step size at the end of the run."""
    gamma: float = Field(default=0.995, gt=0, le=1)
    """The discount per unit of simulated time."""
    gae_lambda: float = Field(default=0.95, ge=0, le=1)
    """How far advantages rely on rewards (1) and not on the critic (0)."""
    clip: float = Field(default=0.2, gt=0, le=1)
    """PPO's limit on the relative change of an action's probability."""
    entropy: float = Field(default=0.01, ge=0, le=10)
    """The weight of the entropy bonus at the start of the run."""
    final_entropy: float = Field(default=0.001, ge=0, le=10)
    """The weight of the entropy bonus at the end of the run."""
    value_weight: float = Field(default=0.5, ge=0, le=100)
    """The weight of the critic's loss."""
    max_gradient_norm: float = Field(default=0.5, gt=0)
    """Longer gradients are scaled down to this."""
    group_size: int = Field(default=1, ge=1, le=1024)
    """Episodes that are played on each drawn scenario, and so share its chance."""
    baseline: Literal["critic", "group"] = "critic"
    """What a return is measured against: the critic's value, or the returns in the other episodes of its group."""

    @model_validator(mode="after")
    def _minibatch_fits(self) -> Self:
        if self.minibatch_size > self.batch_size:
            raise ValueError(f"minibatch_size ({self.minibatch_size}) is above batch_size ({self.batch_size})")
        if self.baseline == "group" and self.group_size == 1:
            raise ValueError("`baseline: group` needs a group_size above 1")
        return self


class Teacher(Settings):
    policy: str
    """A baseline, a shipped or stored policy, a policy factory's import path, or `self` for each group's best."""
    code: list[str] = Field(default=[])
    """The import paths that a stored teacher may use."""
    imitation: Weights = 1.0
    """The weight of the loss for imitating it."""
    acts: Shares = 0.0
    """The share of decisions in which its action is played."""
    ppo: Weights = 1.0
    """The weight of PPO's loss and entropy bonus. The critic always learns."""

    @property
    def is_self(self) -> bool:
        return self.policy == SELF

    def has_part_left(self, progress: float) -> bool:
        """Whether it still labels or acts, now or later."""
        schedules = self.imitation, self.acts
        later = [value for own in schedules if isinstance(own, list) for share, value in own if share > progress]
        return any(later) or any(value_at(own, progress) for own in schedules)


class Resources(Settings):
    runners: int = Field(default=2, ge=0, le=4096)
    """Processes that simulate. With 0, the process that learns does."""
    scenes: int = Field(default=48, ge=1, le=65_536)
    """Episodes that each runner plays side by side."""
    agents: int = Field(default=6000, ge=1, le=10_000_000)
    """The cap on live agents in each runner, which bounds its memory."""
    learners: int = Field(default=0, ge=0, le=256)
    """Processes that share each minibatch and average their gradients. With 0, the command's own process learns."""
    workers: int = Field(default=0, ge=0, le=4096)
    """Processes that each sample and learn, and exchange only gradients. Above 0, they replace the runners."""
    gpu: bool = False
    """Whether each learner or worker uses a CUDA device."""
    runner_timeout: float = Field(default=60, gt=0)
    """The seconds after which a silent runner is replaced, unless fragments have lately taken a fifth as long."""
    wait: float = Field(default=600, ge=0, le=1_000_000)
    """The seconds that a cluster gets to make room for the run, by scaling up or as other work ends."""

    @model_validator(mode="after")
    def _one_way_to_learn(self) -> Self:
        if self.workers and self.learners:
            raise ValueError("workers learn for themselves, so leave learners at 0")
        return self

    @property
    def is_decentralized(self) -> bool:
        return self.workers > 0

    @property
    def runner_count(self) -> int:
        return 0 if self.workers else self.runners

    @property
    def learner_count(self) -> int:
        return self.workers or self.learners


class Stop(Settings):
    decisions: int | None = Field(default=None, ge=1, le=MAX_DECISIONS)
    """Stop after learning from this many decisions."""
    env_steps: int | None = Field(default=None, ge=1, le=MAX_DECISIONS)
    """Stop after this many steps of the environment, in each of which one or more agents choose."""
    minutes: float | None = Field(default=None, gt=0, le=1_000_000)
    """Stop after this much time."""

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if self.decisions is None and self.env_steps is None and self.minutes is None:
            raise ValueError("give decisions, env_steps or minutes")
        return self

    def shares(self, decisions: int, seconds: float, env_steps: int = 0) -> list[float]:
        """How much is spent of each budget that is given: decisions, then steps, then minutes."""
        spent = (decisions, self.decisions), (env_steps, self.env_steps), (seconds / 60, self.minutes)
        return [min(used / limit, 1) for used, limit in spent if limit is not None]


class Advance(Settings):
    """When a stage is over: at the score or at the budget, whichever comes first."""

    score: float | None = None
    """The mean score to reach."""
    window: int = Field(default=200, ge=1, le=1_000_000)
    """The number of the stage's latest episodes in that mean."""
    decisions: int | None = Field(default=None, ge=1, le=MAX_DECISIONS)
    """The budget, counted from the start of the stage."""

    @property
    def is_set(self) -> bool:
        return self.score is not None or self.decisions is not None


class Stage(Settings):
    name: str = Field(min_length=1, coerce_numbers_to_str=True)
    scenarios: Scenarios = Field(min_length=1)
    advance: Advance = Advance()
    """Where this stage differs from the curriculum's common rule."""


class CurriculumSettings(Settings):
    mode: Literal["staged", "adaptive"] = "staged"
    """`staged` samples the current stage; `adaptive` samples the stages so far where the score is changing most."""
    rehearsal: float = Field(default=0.2, ge=0, lt=1)
    """In staged mode, the share of episodes that come from earlier stages."""
    floor: float = Field(default=0.2, gt=0, le=1)
    """In adaptive mode or against a rival, the share of episodes that is spread evenly."""
    rival: str | None = None
    """In staged mode, a baseline. Within a stage, sources are played the more, the less the policy leads it there."""
    advance: Advance = Advance()
    """The rule common to all stages."""
    stages: Annotated[list[Stage], Field(min_length=1)] | str
    """The stages in order; or a folder or zip, for one stage per file in name order."""

    def rule(self, stage: int) -> Advance:
        if isinstance(self.stages, str):
            return self.advance
        return self.advance.model_copy(update=self.stages[stage].advance.model_dump(exclude_unset=True))


class Validation(Settings):
    scenarios: Scenarios = Field(default=[])
    """What the policy is judged on. If none are given, the last stage."""
    episodes: int = Field(default=4, ge=1, le=100_000)
    """Episodes of each scenario."""
    every: int = Field(default=1_000_000, ge=1, le=MAX_DECISIONS)
    """Decisions from one validation to the next."""
    baselines: list[str] | None = None
    """The domain's baselines to compare with, by name. If not given, all."""


class Config(Settings):
    domain: str
    """A registered name such as `rail`, or an import path such as `package.module:DOMAIN`."""
    options: dict[str, Any] = Field(default={})
    """The domain's settings for the whole run."""
    generator: dict[str, Any] = Field(default={})
    """Settings common to all generated scenarios, in stages and validation. A scenario's own come first."""
    seed: int = Field(default=0, ge=0, lt=2**31)
    algorithm: Literal["ppo", "mappo"] = "mappo"
    """MAPPO's critic also sees the scene's global state."""
    policies: Sharing = "shared"
    """One policy for all agents, one for each of the domain's groups, or one for each agent."""
    start_from: str | None = None
    """A trained policy whose actor the run starts with: a run, a checkpoint, an export or a shipped name."""
    network: Network = Network()
    transforms: Transforms = Transforms()
    learning: Learning = Learning()
    teacher: Teacher | None = None
    resources: Resources = Resources()
    stop: Stop
    curriculum: CurriculumSettings
    validation: Validation = Validation()
    callbacks: list[Annotated[str, Field(pattern=r"^[\w.]+:[\w.]+$")]] = Field(default=[])
    """The import paths of subclasses of RLlib's `RLlibCallback`."""

    @property
    def code(self) -> list[str]:
        """What the config lets a stored policy import."""
        return code_to_play(self.network, self.transforms) + (self.teacher.code if self.teacher else [])
