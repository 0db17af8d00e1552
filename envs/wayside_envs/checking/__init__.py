"""Checking a domain against the contract, by playing it."""

import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from numbers import Integral
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cloudpickle
from pydantic import ValidationError

from wayside_envs.checking.declarations import check_attributes, check_file_settings, check_first_spec, check_spec
from wayside_envs.checking.ledger import Record
from wayside_envs.checking.playing import Caller, Careless, Judge, Keeper, Offender, Pupil, Restarter, Scribbler
from wayside_envs.checking.rows import check_metrics
from wayside_envs.checking.rules import ContractError, Rule, at, require
from wayside_envs.contract import Domain, Settings, Source
from wayside_envs.errors import InputError
from wayside_envs.paths import user_path
from wayside_envs.registry import load_domain, open_sources

Scenarios = str | Path | Mapping[str, Any]
SCENES, EPISODES = 3, 4


def check_domain(
    domain: Domain | str,
    scenarios: Scenarios | Sequence[Scenarios] | None = None,
    options: Settings | Mapping[str, Any] | None = None,
) -> None:
    """Plays a domain, and raises `ContractError`, which names the rule and the place, at the first breach.

    `scenarios` is a built-in name, a path, a generator's settings, or a list of these, which are then played side by
    side. The default is the domain's first built-in scenario. A few episodes are played, each about ten times.
    """
    if isinstance(domain, str):
        domain = load_domain(domain)
    if not isinstance(domain, Domain):
        raise InputError(f"{domain!r} is not an instance of wayside_envs.contract.Domain")
    name = str(getattr(domain, "name", type(domain).__name__))
    with at(name, Rule.DECLARATIONS):
        check_attributes(domain)
    if scenarios is None:
        scenarios = next((f"{name}/{first}" for first in domain.scenarios), {})
    entries = [scenarios] if isinstance(scenarios, str | Path | Mapping) else list(scenarios)
    if not entries:
        raise InputError("scenarios is an empty list")
    try:
        settings = options if isinstance(options, Settings) else domain.options.model_validate(options or {})
        opened = [open_sources(domain, entry, settings) for entry in entries]
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{error.title}: {'.'.join(map(str, first['loc']))}: {first['msg']}") from error
    with at(name, Rule.PLAYING):
        _check_declared(domain, settings, entries)
        with at("sources", Rule.SOURCES):
            sources = _check_sources(domain, settings, opened)
        records = _check_playing(domain, settings, sources)
        _check_judging(domain, settings, sources[0])
        _check_teaching(domain, settings, records)
        for entry in entries:
            if not isinstance(entry, Mapping) and user_path(entry).exists():
                with at(f"{entry}, unpickled without the files", Rule.PICKLING):
                    _check_without_files(domain, settings, user_path(entry))


def _check_declared(domain: Domain, options: Settings, entries: list[Scenarios]) -> None:
    with at("settings", Rule.SETTINGS):
        check_file_settings(options.model_dump(exclude=set(domain.code_options)))
        for entry in entries:
            if isinstance(entry, Mapping):
                check_file_settings(domain.generator.model_validate(entry).model_dump())
    with at("spec", Rule.SPEC):
        spec = domain.spec(options)
        check_spec(spec)
        require(spec == domain.spec(options), Rule.SPEC, "a second call gave another Spec")
    if domain.version_1_spec is not None:
        with at("version_1_spec", Rule.SPEC):
            check_first_spec(domain.version_1_spec, spec)


def _check_sources(domain: Domain, options: Settings, opened: list[list[Source]]) -> list[Source]:
    """Returns the source of each episode to play: one of each entry first."""
    for sources in opened:
        require(isinstance(sources, list) and sources, Rule.SOURCES, f"it gave {sources!r:.60}")
        for source in sources:
            named = isinstance(source.name, str) and isinstance(source.max_agents, Integral)
            require(named, Rule.SOURCES, f"a source has the name {source.name!r} and max_agents {source.max_agents!r}")
    with at("with an unknown setting", Rule.SOURCES), suppress(InputError, ValidationError):
        domain.sources({"no such setting": 1}, options)
    with TemporaryDirectory() as folder, at("with a file of nonsense", Rule.SOURCES), suppress(InputError):
        (nonsense := Path(folder, "nonsense")).write_bytes(b"\xff{")
        domain.sources(nonsense, options)
    mixed = [sources[turn % len(sources)] for turn in range(EPISODES) for sources in opened]
    return mixed[: max(EPISODES, len(opened))]


def _draw(sources: list[Source]) -> list[Any]:
    scenarios = []
    for seed, source in enumerate(sources):
        with at(f"{source.name}, seed {seed}", Rule.DRAW):
            scenarios.append(scenario := source.draw(seed))
            name, count = getattr(scenario, "name", None), getattr(scenario, "agent_count", None)
            fits = isinstance(name, str) and isinstance(count, Integral) and 1 <= int(count) <= source.max_agents
            require(fits, Rule.MAX_AGENTS, f"{name!r} has {count!r} agents, and max_agents is {source.max_agents}")
    return scenarios


def _check_playing(domain: Domain, options: Settings, sources: list[Source]) -> list[Record]:
    """Plays the same episodes again and again, with one thing changed each time, which must not matter."""
    with at("with an empty supply", Rule.EMPTY):
        idle = Caller(domain, options, SCENES)
        idle.rule = Rule.EMPTY
        idle.play([])
    scenarios = _draw(sources)
    first = Keeper(domain, options, SCENES).play(scenarios)

    def again(change: str, caller: Caller, scenarios: list[Any], rule: Rule | None = None) -> None:
        caller.rule = rule = rule or caller.rule
        with at(change, rule):
            try:
                _require_same(caller.play(scenarios), first, rule)
            except ContractError as breach:  # The first play kept every rule, so the change is the cause.
                raise ContractError(rule, breach.finding, breach.place) from breach.__cause__

    again("played again", Caller(domain, options, SCENES), scenarios, Rule.CHANCE)
    again("drawn again", Caller(domain, options, SCENES), _draw(sources), Rule.DRAW)
    with at("pickling a source", Rule.PICKLING):
        copies = cloudpickle.loads(cloudpickle.dumps(sources))
    again("unpickled", Caller(domain, options, SCENES), _draw(copies), Rule.PICKLING)
    again("in one scene", Caller(domain, options, 1), scenarios, Rule.ISOLATION)
    again("with the returned arrays overwritten", Scribbler(domain, options, SCENES), scenarios)
    again("with -1 for the actions that do not count", Careless(domain, options, SCENES), scenarios)
    again("with a masked action tried before each step", Offender(domain, options, SCENES), scenarios)
    again("after a reset in mid-episode", Restarter(domain, options, SCENES), scenarios)
    return first


def _check_teaching(domain: Domain, options: Settings, records: list[Record]) -> None:
    for name, baseline in domain.baselines_under(options).items():
        if name not in domain.steering_baselines:
            with at(f"with the baseline {name} as a teacher", Rule.TEACHING):
                again = Pupil(domain, options, SCENES, baseline).play([record.scenario for record in records])
                _require_same(again, records, Rule.TEACHING)


def _require_same(records: list[Record], expected: list[Record], rule: Rule) -> None:
    for record, other in zip(records, expected, strict=True):
        record.require_same(other, rule)


def _check_judging(domain: Domain, options: Settings, source: Source) -> None:
    with at("referee", Rule.REFEREE):
        (record,) = Judge(domain, options).play([source.draw(0)])
    with at("appraise", Rule.METRICS):
        metrics = record.metrics | domain.appraise(record.scenario, options, record.metrics)
        check_metrics(metrics, domain.score_range)
    for name in *domain.penalties, *domain.objectives:
        require(name in metrics, Rule.METRICS, f"an evaluated episode has no metric {name!r}")
    for name in domain.learning_options:
        if getattr(options, name) != (default := getattr(domain.options(), name)):
            with at(f"with {name} at its default", Rule.LEARNING_OPTIONS):
                (other,) = Judge(domain, options.model_copy(update={name: default})).play([source.draw(0)])
                scores = other.metrics["score"], record.metrics["score"]
                require(scores[0] == scores[1], Rule.LEARNING_OPTIONS, f"the score is {scores[0]}, not {scores[1]}")
    for name, baseline in domain.baselines_under(options).items():
        with at(f"the baseline {name}", Rule.BASELINES):
            Judge(domain, options, baseline).play([source.draw(0)])


def _check_without_files(domain: Domain, options: Settings, path: Path) -> None:
    """Opens a copy of the files, which is gone by the time that the source is unpickled and played."""
    with TemporaryDirectory() as folder:
        copy = Path(folder, path.resolve().name)
        (shutil.copytree if path.is_dir() else shutil.copy)(path, copy)
        try:
            pickled = cloudpickle.dumps(domain.sources(copy, options)[:1])
        except InputError:  # It refers to files beside it, so a copy of it alone shows nothing.
            return
    caller = Caller(domain, options, 1)
    caller.rule = Rule.PICKLING
    caller.play([source.draw(0) for source in cloudpickle.loads(pickled)])
