"""Finding domains, and the scenarios that users name."""

import pkgutil
import sys
from collections.abc import Mapping
from difflib import get_close_matches
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from wayside_envs.contract import Domain, Source
from wayside_envs.errors import InputError
from wayside_envs.paths import user_path


def domain_names() -> list[str]:
    return sorted(entry_points(group="wayside.domains").names)


def load_domain(name: str) -> Domain:
    """A registered domain by name, or any other by import path (`package.module:DOMAIN`)."""
    if ":" not in name and name not in domain_names():
        raise InputError(f"unknown domain {name!r}{suggest(name, domain_names())}")
    try:
        domain = pkgutil.resolve_name(name) if ":" in name else entry_points(group="wayside.domains")[name].load()
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot import the domain {name!r}: {error}") from error
    if not isinstance(domain, Domain):
        raise InputError(f"{name!r} is not an instance of wayside_envs.contract.Domain")
    if "numba" in sys.modules:
        from wayside_envs.compile_notice import announce_compiling

        announce_compiling(type(domain).__module__)
    return domain


def domain_of(name: str) -> Domain | None:
    """The registered domain that a name such as `rail/small` starts with."""
    prefix, slash, _ = name.partition("/")
    return load_domain(prefix) if slash and prefix in domain_names() else None


def open_sources(domain: Domain, scenarios: str | Path | Mapping[str, Any], options: Any = None) -> list[Source]:
    """The sources behind a name such as `rail/small`, a path, or a generator's settings."""
    options = domain.options() if options is None else options
    if isinstance(scenarios, Mapping):
        return domain.sources(scenarios, options)
    names = {f"{domain.name}/{name}": name for name in domain.scenarios}
    if scenarios in names:
        return domain.sources(names[str(scenarios)], options)
    path = user_path(scenarios)
    if not scenarios or not path.exists():
        if (other := str(scenarios).partition("/")[0]) != domain.name and other in domain_names():
            raise InputError(f"{scenarios}: belongs to the domain {other}, and a scenario of {domain.name} is needed")
        raise InputError(f"{scenarios}: no such file, folder or built-in scenario{suggest(str(scenarios), [*names])}")
    return domain.sources(path, options)


def suggest(word: str, known: list[str]) -> str:
    """The end of a message about an unknown word: the nearest known one, or else all of them."""
    nearest = get_close_matches(word.lower(), known, n=1)
    if nearest:
        return f"; did you mean {nearest[0]!r}?"
    return f"; known: {', '.join(known)}" if known else ""
