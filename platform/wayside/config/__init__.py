"""The one typed config that is a whole experiment, and its loading."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from wayside.document import Document, Key
from wayside.player import find_export, shipped_policies
from wayside.policy import NetworkPolicy, policy_ids
from wayside_envs.contract import Domain, Settings, Source, Spec
from wayside_envs.errors import InputError
from wayside_envs.paths import user_path
from wayside_envs.registry import load_domain, open_sources, suggest

MAX_DECISIONS = 10**15


def _as_scenario_list(value: Any) -> list[Any]:
    entries = value if isinstance(value, list) else [value]
    for entry in entries:
        if not isinstance(entry, str | dict):
            raise ValueError(f"should be a built-in name, a path or a generator's settings, not {entry!r:.60}")
    return entries


Scenarios = Annotated[list[Any], BeforeValidator(_as_scenario_list)]
"""A built-in name, a file, folder or zip, a generator's settings, or a list of those."""


class Network(Settings):
    hidden: list[Annotated[int, Field(ge=1, le=8192)]] = Field(default=[128, 128], min_length=1, max_length=16)
    """The widths of the ReLU layers, in the actor and in the critic."""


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

    @model_validator(mode="after")
    def _minibatch_fits(self) -> Self:
        if self.minibatch_size > self.batch_size:
            raise ValueError(f"minibatch_size ({self.minibatch_size}) is above batch_size ({self.batch_size})")
        return self


class Resources(Settings):
    runners: int = Field(default=2, ge=0, le=4096)
    """Processes that simulate. With 0, the process that learns does."""
    scenes: int = Field(default=48, ge=1, le=65_536)
    """Episodes that each runner plays side by side."""
    agents: int = Field(default=6000, ge=1, le=10_000_000)
    """The cap on live agents in each runner, which bounds its memory."""
    learners: int = Field(default=0, ge=0, le=256)
    """Processes that share each minibatch and average their gradients. With 0, the command's own process learns."""
    gpu: bool = False
    """Whether each learner uses a CUDA device."""


class Stop(Settings):
    decisions: int | None = Field(default=None, ge=1, le=MAX_DECISIONS)
    """Stop after learning from this many decisions."""
    minutes: float | None = Field(default=None, gt=0, le=1_000_000)
    """Stop after this much time."""

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if self.decisions is None and self.minutes is None:
            raise ValueError("give decisions, minutes or both")
        return self

    def shares(self, decisions: int, seconds: float) -> list[float]:
        """How much is spent of each budget that is given: decisions first, then minutes."""
        spent = (decisions, self.decisions), (seconds / 60, self.minutes)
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
    """In adaptive mode, the share of episodes that is spread evenly."""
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
    """MAPPO's critic also sees a summary of the scene."""
    policies: Literal["shared", "per_group"] = "shared"
    """One policy for all agents, or one for each of the domain's groups."""
    start_from: str | None = None
    """A trained policy whose actor the run starts with: a run, a checkpoint, an export or a shipped name."""
    network: Network = Network()
    learning: Learning = Learning()
    resources: Resources = Resources()
    stop: Stop
    curriculum: CurriculumSettings
    validation: Validation = Validation()


@dataclass(frozen=True)
class Experiment:
    """A checked config with its scenarios loaded. It pickles."""

    name: str
    config: Config
    domain: Domain
    options: Settings
    spec: Spec
    stages: list[list[Source]]
    stage_names: list[str]
    validation: list[Source]
    start: NetworkPolicy | None = None


def shipped_configs() -> dict[str, Path]:
    folder = Path(str(files("wayside_configs")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def load_experiment(
    config: str | Path | Mapping[str, Any], overrides: Iterable[str] | Mapping[str, Any] = ()
) -> Experiment:
    """Read a config, change it, and open all that it names.

    The config is a shipped name, a path, or a mapping, whose `domain` may be a `Domain`. The overrides are
    `key=value` texts, or values by dotted key.
    """
    if isinstance(config, Mapping):
        name, document = "run", Document.of("config", config)
    else:
        path = find_config(config)
        name, document = path.stem, Document.read(path)
    if is_sweep(document):
        raise InputError(f"{document.place(())}: is a sweep of many experiments; run it with `wayside sweep`")
    document.apply(overrides)
    return build_experiment(name, document)


def is_sweep(document: Document) -> bool:
    return "domain" not in document.data and not document.data.keys().isdisjoint(["base", "space"])


def build_experiment(name: str, document: Document, opener: Callable[..., list[Source]] = open_sources) -> Experiment:
    """Check a config's settings, and open its scenarios."""
    document.check_required()
    given = document.data.get("domain")
    with document.checking(Config, ()):
        config = Config.model_validate(document.data | ({"domain": given.name} if isinstance(given, Domain) else {}))
    with document.checking(Config, ("domain",)):
        domain = given if isinstance(given, Domain) else load_domain(config.domain)
    with document.checking(domain.options, ("options",)):
        options = domain.options.model_validate(config.options)
        spec = domain.spec(options)
    for index, rule in enumerate(config.validation.baselines or []):
        if rule not in domain.baselines:
            cause = f"{domain.name} has no baseline {rule!r}; it has {', '.join(domain.baselines)}"
            raise document.error(("validation", "baselines", index), cause)

    def open_entries(entries: list[Any], key: Key) -> list[Source]:
        sources = []
        for index, entry in enumerate(entries):
            with document.checking(domain.generator, (*key, index), ("generator",)):
                sources += opener(domain, scenario_settings(config, entry), options)
        return sources

    listed = config.curriculum.stages
    entries = list(config.validation.scenarios)
    if isinstance(listed, str):
        stages = [[source] for source in open_entries([listed], ("curriculum", "stages"))]
        names = [source.name for (source,) in stages]
    else:
        stages = [open_entries(s.scenarios, ("curriculum", "stages", i, "scenarios")) for i, s in enumerate(listed)]
        names = [stage.name for stage in listed]
        entries += [entry for stage in listed for entry in stage.scenarios]
    validation = open_entries(config.validation.scenarios, ("validation", "scenarios")) or stages[-1]

    for key, value in config.generator.items():
        if not any(isinstance(entry, dict) and (key not in entry or isinstance(value, dict)) for entry in entries):
            raise document.error(("generator", key), "has no effect, since no generated scenario takes it from here")
    for index, stage in enumerate(names[:-1]):
        if config.curriculum.mode == "staged" and not config.curriculum.rule(index).is_set:
            cause = f"the stage {stage!r} never ends; give it, or the curriculum, advance.score or advance.decisions"
            raise document.error(("curriculum", "stages") + ((index,) if isinstance(listed, list) else ()), cause)
    with document.checking(Config, ("start_from",)):
        start = _starting_policy(config, domain, options)
    return Experiment(name, _resolved(config, options, start), domain, options, spec, stages, names, validation, start)


def _starting_policy(config: Config, domain: Domain, options: Settings) -> NetworkPolicy | None:
    if config.start_from is None:
        return None
    shipped = shipped_policies(domain)
    folder = find_export(shipped.get(config.start_from) or user_path(config.start_from))
    if folder is None:
        raise InputError(f"{config.start_from}: is not a trained policy{suggest(config.start_from, [*shipped])}")
    start = NetworkPolicy.load(folder, domain, options)
    if {*start.actors} != {*policy_ids(config.policies, start.spec)}:
        raise InputError(f"{config.start_from}: was not trained with `policies: {config.policies}`")
    for hidden in start.hidden.values():
        if "hidden" in config.network.model_fields_set and hidden != config.network.hidden:
            raise InputError(f"{config.start_from}: has the hidden layers {hidden}, and network.hidden has others")
    return start


def scenario_settings(config: Config, entry: Any) -> Any:
    """An entry of `scenarios`, with what it takes from `generator`."""
    return _merged(config.generator, entry) if isinstance(entry, dict) else entry


def find_config(name_or_path: str | Path) -> Path:
    path, shipped = user_path(name_or_path), shipped_configs()
    if name_or_path in shipped and not path.is_file():
        return shipped[str(name_or_path)]
    if not path.exists():
        raise InputError(f"{name_or_path}: no such file or shipped config{suggest(path.stem, [*shipped])}")
    return path


def _resolved(config: Config, options: Settings, start: NetworkPolicy | None) -> Config:
    """With the domain's defaults and each stage's rule written out, so that a dump loads as the same experiment."""
    curriculum = config.curriculum
    if isinstance(curriculum.stages, list):
        stages = [stage.model_copy(update={"advance": curriculum.rule(i)}) for i, stage in enumerate(curriculum.stages)]
        curriculum = curriculum.model_copy(update={"stages": stages})
    network = Network(hidden=next(iter(start.hidden.values()))) if start else config.network
    changes = {"options": options.model_dump(mode="json"), "curriculum": curriculum, "network": network}
    return config.model_copy(update=changes)


def _merged(common: Any, own: Any) -> Any:
    if isinstance(common, Mapping) and isinstance(own, Mapping):
        return {**common, **{name: _merged(common.get(name), value) for name, value in own.items()}}
    return own
