"""Loading a config: from a file or a mapping to an experiment, with all that it names opened and checked."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from wayside.config.schema import Config
from wayside.config.trained import starting_policy, teacher_of
from wayside.document import Document, Key
from wayside.policy import NetworkPolicy
from wayside.policy.architecture import Architecture, policy_ids
from wayside.policy.transforms import Reward, reward_of
from wayside.storage.paths import is_uri, local_copy
from wayside.storage.setting_files import with_local_files
from wayside.storage.watching import Opened, open_watched
from wayside_envs.contract import Domain, PolicyFactory, Settings, Source, Spec
from wayside_envs.errors import InputError
from wayside_envs.registry import load_domain, suggest


@dataclass(frozen=True)
class Experiment:
    """A checked config with its scenarios and its code loaded. It pickles."""

    name: str
    config: Config
    domain: Domain
    options: Settings
    spec: Spec
    stages: list[list[Source]]
    stage_names: list[str]
    validation: list[Source]
    architecture: Architecture
    reward: Reward
    """What the learner gets for rows."""
    start: NetworkPolicy | None = None
    teacher: PolicyFactory | None = None
    opened: dict[str, Opened] = field(default_factory=dict, repr=False)
    """What each entry of `scenarios` gave, by `entry_key`."""

    @property
    def max_agents(self) -> int:
        return max(source.max_agents for sources in (*self.stages, self.validation) for source in sources)

    def continuing(self, stored: Architecture) -> "Experiment":
        """For going on with stored networks, which stay what they began as.

        The domain may have gained features since, and `start_from` may name another policy by now.
        """
        config, start = self.config, self.start
        if start:
            config, named = _with_actor(config, stored), start.architecture
            if (named.network.of_actor(), named.spec) != (stored.network.of_actor(), stored.spec):
                start = None
        return replace(self, config=config, start=start, architecture=stored.changed(config.network, config.transforms))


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
    return build_experiment(name, document, opening_once())


def is_sweep(document: Document) -> bool:
    return "domain" not in document.data and not document.data.keys().isdisjoint(["base", "space"])


def opening_once() -> Callable[..., Opened]:
    """An opener that reads scenarios once, however many entries and experiments name them."""
    known: dict[str, Opened] = {}

    def open_once(domain: Domain, scenarios: Any, options: Settings) -> Opened:
        if (key := repr((domain.name, entry_key(scenarios), options))) not in known:
            known[key] = open_watched(domain, scenarios, options)
        return known[key]

    return open_once


def build_experiment(name: str, document: Document, opener: Callable[..., Opened]) -> Experiment:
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
    _check_baselines(document, config, domain, options)

    opened: dict[str, Opened] = {}

    def open_entries(entries: list[Any], key: Key) -> list[Source]:
        sources = []
        for index, entry in enumerate(entries):
            with document.checking(domain.generator, (*key, index), ("generator",)):
                opened[entry_key(entry)] = opener(domain, _on_this_machine(config, domain, entry), options)
                sources += opened[entry_key(entry)].sources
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
    _check_stages(document, config, domain, names)
    _check_learning(document, config)
    with document.checking(Config, ("start_from",)):
        start = starting_policy(config, domain, options)
    with document.checking(Config, ("teacher", "policy")):
        teacher = teacher_of(config, domain, options)
    with document.checking(Config, ("transforms", "reward")):
        reward = reward_of(config.transforms.reward, spec)
    config = _resolved(config, options, start)
    agents = max(source.max_agents for sources in (*stages, validation) for source in sources)
    architecture = _architecture(document, config, spec, agents, start)
    return Experiment(
        name, config, domain, options, spec, stages, names, validation, architecture, reward, start, teacher, opened
    )


def _check_baselines(document: Document, config: Config, domain: Domain, options: Settings) -> None:
    named: dict[Key, str] = {
        ("validation", "baselines", index): rule for index, rule in enumerate(config.validation.baselines or [])
    }
    if config.curriculum.rival is not None:
        named["curriculum", "rival"] = config.curriculum.rival
        if config.curriculum.mode != "staged":
            raise document.error(("curriculum", "rival"), "has no effect without `mode: staged`")
    for key, rule in named.items():
        if rule not in domain.baselines:
            raise document.error(key, f"{domain.name} has no baseline {rule!r}; it has {', '.join(domain.baselines)}")
        if rule not in domain.baselines_under(options):
            raise document.error(key, f"{rule} cannot play under these options")


def _check_stages(document: Document, config: Config, domain: Domain, names: list[str]) -> None:
    curriculum, (_, highest) = config.curriculum, domain.score_range
    rules: dict[Key, float | None] = {("curriculum", "advance", "score"): curriculum.advance.score}
    is_listed = isinstance(curriculum.stages, list)
    for index in range(len(names)) if is_listed else ():
        rules["curriculum", "stages", index, "advance", "score"] = curriculum.rule(index).score
    for key, score in rules.items():
        if score is not None and score > highest:
            raise document.error(key, f"{score:g} cannot be reached, since scores of {domain.name} end at {highest:g}")
    for index, stage in enumerate(names[:-1]):
        if curriculum.mode == "staged" and not curriculum.rule(index).is_set:
            cause = f"the stage {stage!r} never ends; give it, or the curriculum, advance.score or advance.decisions"
            raise document.error(("curriculum", "stages") + ((index,) if is_listed else ()), cause)


def _check_learning(document: Document, config: Config) -> None:
    if config.network.critic_agents and config.algorithm != "mappo":
        raise document.error(("network", "critic_agents"), "has no effect without `algorithm: mappo`")
    # A policy to start from brings its own kind.
    if config.network.unread and not config.start_from:
        cause = f"has no effect on {config.network.own_class or config.network.kind}"
        raise document.error(("network", min(config.network.unread)), cause)
    if config.teacher and config.teacher.is_self:
        if config.learning.group_size == 1:
            raise document.error(("teacher", "policy"), "`self` picks the best of a group; set learning.group_size")
        if "acts" in config.teacher.model_fields_set and np.any(config.teacher.acts):
            raise document.error(("teacher", "acts"), "has no effect, since `self` labels an episode once it is over")


def _architecture(
    document: Document, config: Config, spec: Spec, agents: int, start: NetworkPolicy | None
) -> Architecture:
    """Built up part by part, so that an error names its key."""
    with document.checking(Config, ("policies",)):
        ids = policy_ids(config.policies, spec, agents)
    if start:
        if start.architecture.ids != ids:
            raise document.error(("start_from",), f"{config.start_from}: has networks for other agents than these")
        return start.architecture.changed(config.network, config.transforms)
    with document.checking(Config, ("transforms", "observation")):
        Architecture(spec, transforms=config.transforms)
    with document.checking(Config, ("network",)):
        architecture = Architecture(spec, config.network, config.transforms, config.policies, ids)
        if architecture.own_class:
            from wayside.learning.networks import try_own_class

            try_own_class(architecture, config.algorithm == "mappo")
    return architecture


def scenario_settings(config: Config, entry: Any) -> Any:
    """An entry of `scenarios`, with what it takes from `generator`."""
    return _merged(config.generator, entry) if isinstance(entry, dict) else entry


def entry_key(entry: Any) -> str:
    return entry if isinstance(entry, str) else json.dumps(entry, sort_keys=True, default=str)


def _on_this_machine(config: Config, domain: Domain, entry: Any) -> Any:
    """With a download in place of each URI."""
    if isinstance(entry, str):
        return local_copy(entry) if is_uri(entry) else entry
    return with_local_files(domain.generator, scenario_settings(config, entry))


def find_config(name_or_path: str | Path) -> Path:
    path, shipped = local_copy(name_or_path), shipped_configs()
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
    config = config.model_copy(update={"options": options.model_dump(mode="json"), "curriculum": curriculum})
    return _with_actor(config, start.architecture) if start else config


def _with_actor(config: Config, trained: Architecture) -> Config:
    """With the settings that a trained actor fixes."""
    network = config.network.model_copy(update=trained.network.of_actor())
    transforms = config.transforms.model_copy(update={"observation": trained.transforms.observation})
    return config.model_copy(update={"network": network, "transforms": transforms})


def _merged(common: Any, own: Any) -> Any:
    if isinstance(common, Mapping) and isinstance(own, Mapping):
        return {**common, **{name: _merged(common.get(name), value) for name, value in own.items()}}
    return own
