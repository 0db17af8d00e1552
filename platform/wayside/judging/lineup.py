"""From what a user names to policies that meet on equal terms, and the scenarios on which they do."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

from wayside.document import Document
from wayside.judging.advice import AdviceError, as_assignment
from wayside.judging.names import distinct_labels
from wayside.player import (
    Options,
    Player,
    PolicyLike,
    as_domain,
    baselines_of,
    fetched,
    find_checkpoints,
    find_export,
    is_language_model,
    load_player,
    shipped_policies,
)
from wayside.policy import NetworkPolicy
from wayside.policy.description import Acting
from wayside.storage.outputs import resolved
from wayside.storage.paths import is_uri, locate
from wayside.storage.setting_files import with_local_files
from wayside_envs.contract import Domain, Settings, Source
from wayside_envs.errors import InputError
from wayside_envs.paths import user_path
from wayside_envs.registry import domain_of, open_sources, suggest

MAX_SEED = 2**31

Scenarios = str | Path | Mapping[str, Any]
"""A built-in name, a file, folder or zip by its path or URI, or a generator's settings."""
Policies = Sequence[PolicyLike] | Mapping[str, PolicyLike]
"""A mapping gives them labels."""


class Words(NamedTuple):
    policies: Policies
    scenarios: Sequence[Scenarios]


def tell_apart(words: Sequence[str], domain_name: str | None) -> tuple[list[str], list[str]]:
    """The policies and the scenarios. A name comes before a path, and a path that holds no policy is a scenario."""
    named = as_domain(domain_name)
    found: dict[str, list[str]] = {"policy": [], "scenario": []}
    for word in words:
        found[_kind_of(word, named or domain_of(word))].append(word)
    for kind, listed in found.items():
        if not listed:
            raise InputError(f"no {kind} among the arguments")
    return found["policy"], found["scenario"]


def with_checkpoints(policies: Policies) -> dict[str, PolicyLike]:
    """By label. Each run gives way to its checkpoints."""
    labelled = _labelled(policies)
    found: dict[str, PolicyLike] = {}
    for label, policy in labelled.items():
        checkpoints = _checkpoints(policy) if isinstance(policy, str | Path) else {}
        found |= {f"{label.rstrip('/')}/{name}": place for name, place in checkpoints.items()} or {label: policy}
    if found.keys() == labelled.keys():
        raise InputError("checkpoints: none of the policies is a run with checkpoints")
    return found


def load_players(
    words: Words, domain_name: str | Domain | None, assignments: Options, acting: Acting | None = None
) -> dict[str, Player]:
    """By label. All get the same options: those that the trained policies agree on, with the user's changes."""
    policies, named = _labelled(words.policies), as_domain(domain_name)
    if not policies:
        raise InputError("no policy is given")
    changes = assignments if isinstance(assignments, str | Mapping) else [*assignments]
    known = [policy.domain for policy in policies.values() if isinstance(policy, NetworkPolicy)]
    players: dict[str, Player] = {}
    # A language model or a factory takes the domain of the other policies, or else that of the scenarios.
    for label, policy in sorted(policies.items(), key=lambda entry: _lacks_domain(entry[1])):
        if _lacks_domain(policy):
            hints = [player.domain for player in players.values()]
            hints += filter(None, (domain_of(word) for word in words.scenarios if isinstance(word, str)))
        else:
            hints = [domain for domain in known if isinstance(policy, str | Path) and not domain_of(str(policy))]
        players[label] = load_player(policy, named or next(iter(hints), None), changes, acting)
    (first, leader), *others = players.items()
    for label, player in others:
        if player.domain.name != leader.domain.name:
            raise InputError(
                f"{first} is for the domain {leader.domain.name} and {label} for {player.domain.name}; "
                "their scores cannot be compared"
            )
    trained = {label: player for label, player in players.items() if player.network}
    if acting and not trained:
        raise InputError(f"acting: only a trained policy has a choice of how to act, and {first} is none")
    _check_same_options(trained)
    options = next(iter(trained.values()), leader).options
    return {label: players[label].under(options) for label in policies}


def open_scenario(domain: Domain, scenario: Scenarios, options: Settings | None = None) -> list[Source]:
    """As `open_sources`, and from a storage URI too."""
    if isinstance(scenario, Mapping):
        with Document.of("scenario", scenario).checking(domain.generator, ()):
            return open_sources(domain, with_local_files(domain.generator, scenario), options)
    if not is_uri(scenario):
        return open_sources(domain, scenario, options)
    with fetched(scenario) as path:
        return open_sources(domain, path, options)


def open_scenarios(player: Player, scenarios: Iterable[Scenarios]) -> dict[str, Source]:
    """By label. One that is named twice is played once, since its copy would pass for further evidence."""
    once = {_identity(scenario): scenario for scenario in scenarios}
    sources = [source for own in once.values() for source in open_scenario(player.domain, own, player.options)]
    if not sources:
        raise InputError("no scenario is given")
    return dict(zip(distinct_labels(source.name for source in sources), sources, strict=True))


def seed_range(seed: int, episodes: int) -> range:
    for name, value, least in [("seed", seed, 0), ("episodes", episodes, 1)]:
        if isinstance(value, bool) or not isinstance(value, Integral) or not least <= value <= MAX_SEED:
            raise InputError(f"{name}: should be a whole number from {least} to {MAX_SEED:,}, not {value!r:.60}")
    return range(seed, seed + episodes)


def _kind_of(word: str, domain: Domain | None) -> str:
    policies = [*baselines_of(domain), *shipped_policies(domain)] if domain else []
    scenarios = [f"{domain.name}/{name}" for name in domain.scenarios] if domain else []
    if word in policies and word in scenarios:
        raise AdviceError(f"{word}: is both a policy and a scenario; name the scenarios apart, as in", on=word)
    if word in policies or is_language_model(word, domain):
        return "policy"
    if word in scenarios:
        return "scenario"
    with fetched(word) as path:
        if not word or not path.exists():
            raise InputError(f"{word}: no such policy, scenario, file or folder{suggest(word, policies + scenarios)}")
        return "policy" if find_export(path) or (path / "run.json").exists() else "scenario"


def _labelled(policies: Policies) -> dict[str, PolicyLike]:
    if isinstance(policies, Mapping):
        return dict(zip(distinct_labels(map(str, policies)), policies.values(), strict=True))
    return dict(zip(distinct_labels(map(_label, policies)), policies, strict=True))


def _label(policy: PolicyLike) -> str:
    if isinstance(policy, str | Path):
        return str(policy).partition("?")[0] if is_uri(policy) else str(policy)
    return "trained" if isinstance(policy, NetworkPolicy) else getattr(policy, "__name__", type(policy).__name__)


def _checkpoints(run: str | Path) -> dict[str, PolicyLike]:
    """By their place within the run."""
    with fetched(run) as path:
        names = [f"checkpoints/{folder.name}" for folder in find_checkpoints(path)]
    return {name: str(locate(run) / name) if is_uri(run) else path / name for name in names}


def _lacks_domain(policy: PolicyLike) -> bool:
    if isinstance(policy, str | Path):
        return is_language_model(str(policy), None)
    return not isinstance(policy, NetworkPolicy)


def _identity(scenario: Scenarios) -> object:
    if isinstance(scenario, Mapping):
        return repr(scenario)
    if not isinstance(scenario, str | Path):
        raise InputError(f"{scenario!r:.60}: is no scenario; give a name, a path or a generator's settings")
    return resolved(scenario) if is_uri(scenario) or user_path(scenario).exists() else scenario


def _check_same_options(trained: dict[str, Player]) -> None:
    for (one, first), (other, second) in pairwise(trained.items()):
        before, after = (player.options.model_dump(mode="json") for player in (first, second))
        for key in before:
            if before[key] != after[key] and key not in first.domain.learning_options:
                raise AdviceError(
                    f"{one} was trained with {as_assignment(key, before[key])} and {other} with "
                    f"{as_assignment(key, after[key])}, so their scores would not mean the same; "
                    "choose one for all, as in",
                    options={key: before[key]},
                )
