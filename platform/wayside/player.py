"""Finding the policy that a user names: a baseline, a shipped policy, a run, a checkpoint, an export or `llm`."""

import json
import re
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from wayside.config.document import Document
from wayside.policy import DESCRIPTION_FILE, WEIGHTS_FILE, Acting, Description, NetworkPolicy, check_domain
from wayside_envs.contract import Domain, Policy, PolicyFactory, Settings, Simulator
from wayside_envs.errors import InputError
from wayside_envs.paths import user_path
from wayside_envs.registry import domain_names, domain_of, load_domain, suggest

LANGUAGE_MODEL = "llm"
RUN_ENTRIES = "run.json", "config.yaml", "validation.json", "tensorboard", "checkpoints", "policy", "untrained"


class Player(NamedTuple):
    """A policy, with the domain and the options to play it under."""

    domain: Domain
    options: Settings
    factory: PolicyFactory

    def under(self, options: Settings) -> "Player":
        """The same policy with other options, which must leave the domain's `Spec` as it is."""
        is_model = isinstance(self.factory, LanguageModel)
        return Player(self.domain, options, LanguageModel(self.domain, options) if is_model else self.factory)


class LanguageModel:
    """A `PolicyFactory` that travels without its key: each process finds the endpoint in its own environment."""

    def __init__(self, domain: Domain, options: Settings) -> None:
        from wayside.llm.model import model_baseline

        self._made_from, self._baseline = (domain, options), model_baseline(domain, options)

    def __call__(self, simulator: Simulator, seed: int) -> Policy:
        return self._baseline(simulator, seed)

    def __reduce__(self) -> tuple[Any, ...]:
        return LanguageModel, self._made_from


def load_player(
    policy: str | Path, domain_name: str | None = None, assignments: Iterable[str] = (), acting: Acting | None = None
) -> Player:
    """`assignments` are `key=value` changes to the options. Only code that the caller names is imported.

    `acting` overrides the way of acting that a trained policy has stored. Rules have only their own.
    """
    named = load_domain(domain_name) if domain_name else None
    domain = named or domain_of(str(policy))
    baselines = {f"{domain.name}/{name}": rule for name, rule in domain.baselines.items()} if domain else {}
    if domain and policy in baselines:
        return Player(domain, read_options(domain, assignments), baselines[str(policy)])
    if is_language_model(str(policy), domain):
        if domain is None:
            raise InputError(f"{policy}: name its domain too, as in {domain_names()[-1]}/{LANGUAGE_MODEL}")
        options = read_options(domain, assignments)
        return Player(domain, options, LanguageModel(domain, options))

    shipped = shipped_policies(domain) if domain else {}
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
    network = NetworkPolicy.load(folder, domain, options)
    return Player(domain, options, network.with_acting(acting or network.acting).factory)


def shipped_policies(domain: Domain) -> dict[str, Path]:
    """The folder of each trained policy that comes with the domain, by its full name."""
    return {f"{domain.name}/{name}": folder for name, folder in domain.pretrained.items()}


def is_language_model(policy: str, domain: Domain | None) -> bool:
    """A run in a folder called `llm` stays that run."""
    if policy == LANGUAGE_MODEL:
        return find_export(Path(policy)) is None
    return domain is not None and policy == f"{domain.name}/{LANGUAGE_MODEL}"


def files_of(policy: str | Path) -> list[Path]:
    """What no output may replace: the policy's own files, and the rest of its run."""
    path = user_path(policy)
    export = find_export(path)
    own = [export / DESCRIPTION_FILE, export / WEIGHTS_FILE] if export else []
    return own + [path / name for name in RUN_ENTRIES]


def find_checkpoints(run: Path) -> list[Path]:
    """Those that hold a policy, the oldest first."""
    folders = [file.parents[1] for file in run.glob(f"checkpoints/*/policy/{DESCRIPTION_FILE}")]
    whole = [folder for folder in folders if not folder.name.startswith(".")]
    return sorted(whole, key=lambda folder: [*map(int, re.findall(r"\d+", folder.name))])


def find_export(path: Path) -> Path | None:
    """The export itself, that of a run or a checkpoint, or else that of a run's newest checkpoint."""
    if path.is_file():
        return path.parent if path.name in (DESCRIPTION_FILE, WEIGHTS_FILE) else None
    checkpoints = [folder / "policy" for folder in reversed(find_checkpoints(path))]
    return next((at for at in [path, path / "policy", *checkpoints] if (at / DESCRIPTION_FILE).exists()), None)


def read_options(domain: Domain, assignments: Iterable[str]) -> Settings:
    """The domain's defaults, with the user's `key=value` changes."""
    return _options(domain, Document("command line"), assignments)


def as_assignment(key: str, value: Any) -> str:
    """What to type after `--option`."""
    return shlex.quote(f"{key}={value if isinstance(value, str) else json.dumps(value)}")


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
        f"--option {as_assignment(key, value)}"
        for key, value in stored.items()
        if key in domain.code_options and key not in document.data and value != defaults[key]
    ]
    if needed:
        raise InputError(f"{path}: the policy's options name code; if you trust it, add {' '.join(needed)}")
    return options
