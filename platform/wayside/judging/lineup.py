"""From the words of a command to policies that meet on equal terms, and the scenarios on which they do."""

from collections.abc import Iterable, Sequence
from itertools import count, pairwise
from typing import NamedTuple

from wayside.player import Player, as_assignment, find_checkpoints, find_export, is_language_model, load_player
from wayside.policy import NetworkPolicy
from wayside_envs.contract import Domain, Source
from wayside_envs.errors import InputError
from wayside_envs.paths import user_path
from wayside_envs.registry import domain_of, load_domain, open_sources, suggest


class Words(NamedTuple):
    policies: list[str]
    scenarios: list[str]


def tell_apart(words: Sequence[str], domain_name: str | None) -> Words:
    """Sort a mixed list. A name comes before a path, and a path that holds no policy is a scenario."""
    named = load_domain(domain_name) if domain_name else None
    found = Words([], [])
    for word in words:
        domain, path = named or domain_of(word), user_path(word)
        policies = _names(domain, [*domain.baselines, *domain.pretrained]) if domain else []
        scenarios = _names(domain, domain.scenarios) if domain else []
        if word in policies and word in scenarios:
            raise InputError(f"{word}: is both a policy and a scenario; put the scenarios after --on")
        if word in policies or is_language_model(word, domain):
            found.policies.append(word)
        elif word in scenarios:
            found.scenarios.append(word)
        elif word and path.exists():
            (found.policies if find_export(path) or (path / "run.json").exists() else found.scenarios).append(word)
        else:
            raise InputError(f"{word}: no such policy, scenario, file or folder{suggest(word, policies + scenarios)}")
    for kind, listed in {"policy": found.policies, "scenario": found.scenarios}.items():
        if not listed:
            raise InputError(f"no {kind} among the arguments; write POLICY... --on SCENARIO...")
    return found


def with_checkpoints(policies: Sequence[str]) -> list[str]:
    """Each run gives way to its checkpoints."""
    found = [[str(folder) for folder in find_checkpoints(user_path(policy))] for policy in policies]
    if not any(found):
        raise InputError("--checkpoints: none of the policies is a run with checkpoints")
    return [name for policy, checkpoints in zip(policies, found, strict=True) for name in checkpoints or [policy]]


def load_players(words: Words, domain_name: str | None, assignments: Sequence[str]) -> dict[str, Player]:
    """By label. All get the same options: those that the trained policies agree on, with the user's changes."""
    bare = [policy for policy in words.policies if is_language_model(policy, None)]
    players = {policy: load_player(policy, domain_name, assignments) for policy in words.policies if policy not in bare}
    for policy in bare:
        # A language model takes the domain of the other policies, or else that of the scenarios.
        domains = [*(player.domain for player in players.values()), *filter(None, map(domain_of, words.scenarios))]
        players[policy] = load_player(policy, domain_name or (domains[0].name if domains else None), assignments)
    (first, leader), *others = players.items()
    for policy, player in others:
        if player.domain.name != leader.domain.name:
            raise InputError(
                f"{first} is for the domain {leader.domain.name} and {policy} for {player.domain.name}; "
                "their scores cannot be compared"
            )
    trained = {policy: player for policy, player in players.items() if _is_trained(player)}
    _check_same_options(trained)
    options = next(iter(trained.values()), leader).options
    labels = _distinct(words.policies)
    return {label: players[policy].under(options) for label, policy in zip(labels, words.policies, strict=True)}


def open_scenarios(player: Player, scenarios: Iterable[str]) -> dict[str, Source]:
    """By label. One that is named twice is played once, since its copy would pass for further evidence."""
    once = {user_path(word).resolve() if user_path(word).exists() else word: word for word in scenarios}
    sources = [source for word in once.values() for source in open_sources(player.domain, word, player.options)]
    return dict(zip(_distinct(source.name for source in sources), sources, strict=True))


def _is_trained(player: Player) -> bool:
    return isinstance(getattr(player.factory, "__self__", None), NetworkPolicy)


def _check_same_options(trained: dict[str, Player]) -> None:
    for (one, first), (other, second) in pairwise(trained.items()):
        before, after = (player.options.model_dump(mode="json") for player in (first, second))
        for key in before:
            if before[key] != after[key] and key not in first.domain.learning_options:
                raise InputError(
                    f"{one} was trained with {as_assignment(key, before[key])} and {other} with "
                    f"{as_assignment(key, after[key])}, so their scores would not mean the same; "
                    f"choose one for all, as in --option {as_assignment(key, before[key])}"
                )


def _names(domain: Domain, names: Iterable[str]) -> list[str]:
    return [f"{domain.name}/{name}" for name in names]


def _distinct(names: Iterable[str]) -> list[str]:
    """A name that comes again gets a number. Bytes of a file name that are no text are spelt out."""
    labels: dict[str, None] = {}
    for name in (name.encode(errors="backslashreplace").decode() for name in names):
        candidates = (f"{name} ({copy})" if copy > 1 else name for copy in count(1))
        labels[next(label for label in candidates if label not in labels)] = None
    return list(labels)
