"""Finding the policy that a user names: a baseline, a shipped policy, a run, a checkpoint or an export."""

import json
import re
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from wayside.document import Document
from wayside.policy import DESCRIPTION_FILE, WEIGHTS_FILE, Description, NetworkPolicy, check_domain
from wayside_envs.contract import Baseline, Domain, Settings
from wayside_envs.errors import InputError
from wayside_envs.paths import user_path
from wayside_envs.registry import domain_names, domain_of, load_domain, suggest


class Player(NamedTuple):
    """A policy, with the domain and the options to play it under."""

    domain: Domain
    options: Settings
    factory: Baseline


def load_player(policy: str | Path, domain_name: str | None = None, assignments: Iterable[str] = ()) -> Player:
    """`assignments` are `key=value` changes to the options. Only code that the caller names is imported."""
    named = load_domain(domain_name) if domain_name else None
    domain = named or domain_of(str(policy))
    baselines = {f"{domain.name}/{name}": rule for name, rule in domain.baselines.items()} if domain else {}
    if domain and policy in baselines:
        return Player(domain, _options(domain, Document("command line"), assignments), baselines[str(policy)])

    shipped = {f"{domain.name}/{name}": folder for name, folder in domain.pretrained.items()} if domain else {}
    path = shipped[str(policy)] if policy in shipped else user_path(policy)
    if not policy or not path.exists():
        hint = suggest(str(policy), [*baselines, *shipped])
        raise InputError(f"{policy}: no such run, checkpoint, export or baseline{hint}")
    folder = find_export(path)
    if folder is None:
        raise InputError(f"{policy}: holds no policy; a run, a checkpoint or an export has a {DESCRIPTION_FILE}")
    description = Description.read(folder)
    if named is None and description.domain not in domain_names():
        raise InputError(
            f"{folder}: the policy is for the domain {description.domain!r}, which is not installed; "
            "install it, or give its import path with --domain package.module:DOMAIN"
        )
    domain = named or load_domain(description.domain)
    check_domain(folder, description, domain)
    options = _stored_options(domain, folder / DESCRIPTION_FILE, description.options, list(assignments))
    return Player(domain, options, NetworkPolicy.load(folder, domain, options).factory)


def find_export(path: Path) -> Path | None:
    """The export itself, that of a run or a checkpoint, or else that of a run's newest checkpoint."""
    if path.is_file():
        return path.parent if path.name in (DESCRIPTION_FILE, WEIGHTS_FILE) else None
    checkpoints = [folder for folder in path.glob("checkpoints/*/policy") if not folder.parent.name.startswith(".")]
    checkpoints.sort(key=lambda folder: [*map(int, re.findall(r"\d+", folder.parent.name))], reverse=True)
    return next((at for at in [path, path / "policy", *checkpoints] if (at / DESCRIPTION_FILE).exists()), None)


def _options(domain: Domain, document: Document, assignments: Iterable[str]) -> Settings:
    for assignment in assignments:
        document.override(assignment)
    with document.checking(domain.options, ()):
        return domain.options.model_validate(document.data)


def _stored_options(domain: Domain, path: Path, stored: dict[str, Any], assignments: list[str]) -> Settings:
    """Options that name code are left out of the stored ones, and the user has to give them."""
    document = Document(str(path), {key: value for key, value in stored.items() if key not in domain.code_options})
    options = _options(domain, document, assignments)
    defaults = domain.options().model_dump(mode="json")
    needed = [
        "--option " + shlex.quote(f"{key}={value if isinstance(value, str) else json.dumps(value)}")
        for key, value in stored.items()
        if key in domain.code_options and key not in document.data and value != defaults[key]
    ]
    if needed:
        raise InputError(f"{path}: the policy's options name code; if you trust it, add {' '.join(needed)}")
    return options
