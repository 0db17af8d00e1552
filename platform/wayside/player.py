"""Finding the policy that a user names: a baseline, a shipped policy, a run, a checkpoint, an export or `llm`."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import Any, NamedTuple, get_args

from wayside.document import Document
from wayside.judging.advice import AdviceError
from wayside.policy import WEIGHTS_FILE, NetworkPolicy, check_domain
from wayside.policy.description import DESCRIPTION_FILE, Acting, Description
from wayside.storage.outputs import resolved
from wayside.storage.paths import is_uri, local_copy, staging
from wayside_envs.contract import Domain, Policy, PolicyFactory, Settings, Simulator
from wayside_envs.errors import InputError
from wayside_envs.registry import domain_names, domain_of, load_domain, suggest

LANGUAGE_MODEL = "llm"
CODE = "code"
"""Among the options: the import paths of networks and transforms that the user lets a stored policy run."""
RUN_ENTRIES = "run.json", "config.yaml", "validation.json", "tensorboard", "checkpoints", "policy", "untrained"

PolicyLike = str | Path | NetworkPolicy | PolicyFactory
"""A name, a path or a URI, a trained policy, or a rule of the user's."""
Options = Mapping[str, Any] | Iterable[str]
"""Changes to a domain's options: values by dotted key, or `key=value` texts."""


class Player(NamedTuple):
    """A policy, with the domain and the options to play it under."""

    domain: Domain
    options: Settings
    factory: PolicyFactory

    @property
    def network(self) -> NetworkPolicy | None:
        """The policy, if it is a trained one."""
        owner = getattr(self.factory, "__self__", None)
        return owner if isinstance(owner, NetworkPolicy) else None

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
    policy: PolicyLike, domain_name: str | Domain | None = None, assignments: Options = (), acting: Acting | None = None
) -> Player:
    """`assignments` change the options. Only code that the caller names is imported.

    `acting` overrides the way of acting that a trained policy has stored. Rules have only their own.
    """
    if acting not in (None, *get_args(Acting)):
        raise InputError(f"acting: should be {' or '.join(map(repr, get_args(Acting)))}, not {acting!r}")
    named = as_domain(domain_name)
    if isinstance(policy, NetworkPolicy):
        player = _from_network(policy, named or policy.domain, assignments)
    elif isinstance(policy, str | Path):
        player = _from_name(policy, named, assignments)
    elif not callable(policy):
        raise InputError(f"{policy!r:.60}: is no policy; give a name, a path, a trained policy or a policy factory")
    elif named is None:
        raise AdviceError("a policy factory needs its domain, as in", domain=domain_names()[-1])
    else:
        player = Player(named, read_options(named, assignments), policy)
    return player._replace(factory=player.network.with_acting(acting).factory) if acting and player.network else player


def as_domain(domain: str | Domain | None) -> Domain | None:
    return domain if isinstance(domain, Domain) else load_domain(domain) if domain else None


def shipped_policies(domain: Domain) -> dict[str, Path]:
    """The folder of each trained policy that comes with the domain, by its full name."""
    return {f"{domain.name}/{name}": folder for name, folder in domain.pretrained.items()}


def baselines_of(domain: Domain) -> dict[str, PolicyFactory]:
    """The domain's rules, by their full names."""
    return {f"{domain.name}/{name}": rule for name, rule in domain.baselines.items()}


def is_language_model(policy: str, domain: Domain | None) -> bool:
    """A run in a folder called `llm` stays that run."""
    if policy == LANGUAGE_MODEL:
        return find_export(Path(policy)) is None
    return domain is not None and policy == f"{domain.name}/{LANGUAGE_MODEL}"


def files_of(policy: str | Path) -> list[PurePath]:
    """What no output may replace: the policy's own files, and the rest of its run."""
    path, own = resolved(policy), (DESCRIPTION_FILE, WEIGHTS_FILE)
    return [path.parent / name for name in own] if path.name in own else [path / name for name in own + RUN_ENTRIES]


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


@contextmanager
def fetched(place: str | Path) -> Iterator[Path]:
    """An input as a local path. A fault in a download is reported under its URI."""
    if not is_uri(place):
        yield local_copy(place)
        return
    # One file of an export stands for both.
    uri = re.sub(rf"/({re.escape(DESCRIPTION_FILE)}|{re.escape(WEIGHTS_FILE)})(?=\?|$)", "", str(place))
    path = local_copy(uri)
    try:
        yield path
    except InputError as error:
        error.args = (error.args[0].replace(str(path), uri.partition("?")[0].rstrip("/")),)
        raise


def read_options(domain: Domain, assignments: Options) -> Settings:
    """The domain's defaults, with the user's changes."""
    return _options(domain, Document("options"), assignments)


def _from_name(policy: str | Path, named: Domain | None, assignments: Options) -> Player:
    domain = named or domain_of(str(policy))
    baselines, shipped = (baselines_of(domain), shipped_policies(domain)) if domain else ({}, {})
    if domain and policy in baselines:
        options = read_options(domain, assignments)
        if str(policy).removeprefix(f"{domain.name}/") not in (fit := domain.baselines_under(options)):
            raise InputError(f"{policy}: cannot play under these options; the baselines that can are {', '.join(fit)}")
        return Player(domain, options, baselines[str(policy)])
    if is_language_model(str(policy), domain):
        if domain is None:
            raise InputError(f"{policy}: name its domain too, as in {domain_names()[-1]}/{LANGUAGE_MODEL}")
        options = read_options(domain, assignments)
        return Player(domain, options, LanguageModel(domain, options))
    with fetched(shipped[str(policy)] if policy in shipped else policy) as path:
        if not policy or not path.exists():
            hint = suggest(str(policy), [*baselines, *shipped])
            raise InputError(f"{policy}: no such run, checkpoint, export or baseline{hint}")
        if (folder := find_export(path)) is None:
            raise InputError(f"{policy}: holds no policy; a run, a checkpoint or an export has a {DESCRIPTION_FILE}")
        return _from_export(folder, named, assignments)


def _from_export(folder: Path, named: Domain | None, assignments: Options) -> Player:
    description = Description.read(folder)
    if named is None and description.domain not in domain_names():
        raise AdviceError(
            f"{folder}: the policy is for the domain {description.domain!r}, which is not installed; "
            "install it, or give its import path with",
            domain="package.module:DOMAIN",
        )
    domain = named or load_domain(description.domain)
    check_domain(folder, description, domain)
    options = _stored_options(domain, folder / DESCRIPTION_FILE, description.options, assignments)
    if not {*description.code} <= {*(code := _named_code(assignments))}:
        needed = description.code if len(description.code) > 1 else description.code[0]
        raise AdviceError(f"{folder}: the policy runs code of its own; if you trust it, add", options={CODE: needed})
    return Player(domain, options, NetworkPolicy.load(folder, domain, options, code).factory)


def _from_network(network: NetworkPolicy, domain: Domain, assignments: Options) -> Player:
    """It is already in the user's hands, so it keeps even the options that name code."""
    if domain.name != network.domain.name:
        raise InputError(f"the policy is for the domain {network.domain.name!r}, not {domain.name!r}")
    options = _options(domain, Document.of("options", network.options.model_dump()), assignments)
    if domain.spec(options) != network.spec:
        # Loading is what knows whether the weights fit other sizes.
        with staging() as folder:
            network.save(folder)
            try:
                network = NetworkPolicy.load(folder, domain, options, Description.read(folder).code)
            except InputError as error:
                raise InputError(str(error).removeprefix(f"{folder}: ")) from error
    return Player(domain, options, network.factory)


def _options(domain: Domain, document: Document, assignments: Options) -> Settings:
    document.apply(assignments)
    if CODE not in domain.options.model_fields:
        document.data.pop(CODE, None)
    with document.checking(domain.options, ()):
        return domain.options.model_validate(document.data)


def _named_code(assignments: Options) -> list[str]:
    document = Document("options")
    if isinstance(assignments, Mapping):
        document.apply({CODE: assignments.get(CODE)})
    else:
        document.apply([text for text in assignments if text.partition("=")[0].strip() == CODE])
    named = document.data.get(CODE) or []
    return [*map(str, named if isinstance(named, list) else [named])]


def _stored_options(domain: Domain, path: Path, stored: dict[str, Any], assignments: Options) -> Settings:
    """Options that name code are left out of the stored ones, and the user has to give them."""
    document = Document(str(path), {key: value for key, value in stored.items() if key not in domain.code_options})
    options = _options(domain, document, assignments)
    defaults = domain.options().model_dump(mode="json")
    needed = {
        key: value
        for key, value in stored.items()
        if key in domain.code_options and key not in document.data and value != defaults[key]
    }
    if needed:
        raise AdviceError(f"{path}: the policy's options name code; if you trust it, add", options=needed)
    return options
