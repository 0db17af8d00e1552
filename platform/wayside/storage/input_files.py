"""The files that a config names, and whether they still hold what they did."""

import hashlib
import posixpath
import sysconfig
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from joblib.hashing import NumpyHasher
from pydantic import BaseModel

from wayside.config import Experiment, entry_key, scenario_settings
from wayside.storage.paths import is_uri, local_copy
from wayside.storage.setting_files import with_local_files
from wayside_envs.errors import InputError

Fingerprints = dict[str, dict[str, Any]]
"""For each entry of a config that reads files: `files`, a hash for each name, and `loaded`, one of the result."""

CODE_SUFFIXES = (".py", ".pyc", ".nbi", ".nbc")


def fingerprints(experiment: Experiment) -> Fingerprints:
    """Of the scenarios, with all that they pull in, and of the options' files. JSON can hold them."""
    found: Fingerprints = {}
    if named := [*paths_within(experiment.options)]:
        found["options"] = {"files": _hashes(named, []), "loaded": None}
    for entry in scenario_entries(experiment):
        key = entry_key(entry)
        if key in found or not (entry_named := named_by(entry, experiment)):
            continue
        sources, opened = experiment.opened[key]
        # A domain that reads a file later, or outside Python, may hold nothing of it in its sources.
        is_loaded = all(_within(local_copy(name).absolute(), opened) for name in entry_named)
        found[key] = {"files": _hashes(entry_named, opened), "loaded": _loaded_hash(sources) if is_loaded else None}
    return found


def first_change(before: Fingerprints, after: Fingerprints) -> str | None:
    """Such as "maps/a.json has changed". Other bytes that load as the same scenarios are no change."""
    for key in (key for key in before if key in after):
        old, new = before[key], after[key]
        if old["loaded"] is not None and old["loaded"] == new["loaded"]:
            continue
        for name in old["files"] | new["files"]:
            if name not in new["files"]:
                return f"{name} is gone"
            if old["files"].get(name) != new["files"][name]:
                return f"{name} has changed" if name in old["files"] else f"{name} is new"
    return None


def named_paths(experiment: Experiment) -> list[str | Path]:
    """The paths and URIs of the options and of all scenarios."""
    entries = scenario_entries(experiment)
    return [*paths_within(experiment.options), *(name for entry in entries for name in named_by(entry, experiment))]


def scenario_entries(experiment: Experiment) -> list[Any]:
    """Those of all stages and of validation."""
    stages = experiment.config.curriculum.stages
    entries = [stages] if isinstance(stages, str) else [entry for stage in stages for entry in stage.scenarios]
    return [*entries, *experiment.config.validation.scenarios]


def named_by(entry: Any, experiment: Experiment) -> list[str | Path]:
    """The path or URI that an entry of `scenarios` is, or those settings of a generator whose type is `Path`."""
    domain = experiment.domain
    if isinstance(entry, Mapping):
        settings, uris = scenario_settings(experiment.config, entry), dict[Path, str]()
        with_local_files(domain.generator, settings, lambda uri: uris.setdefault(Path(uri), uri))
        return [uris.get(path, path) for path in paths_within(domain.generator.model_validate(settings))]
    return [] if entry in [f"{domain.name}/{name}" for name in domain.scenarios] else [entry]


def paths_within(value: Any) -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    elif isinstance(value, BaseModel | dict):
        yield from paths_within([*dict(value).values()])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from paths_within(item)


def _hashes(named: list[Any], opened: list[Path]) -> dict[str, str]:
    roots = {name: local_copy(name).absolute() for name in named}
    files = [file for file in opened if _is_data(file) or any(file.is_relative_to(root) for root in roots.values())]
    for root in roots.values():
        if not _within(root, opened):
            files += [root, *root.rglob("*")]
    hashes = {}
    for file in sorted({file for file in files if file.is_file()}):
        try:
            with file.open("rb") as stream:
                hashes[_as_named(file, roots)] = hashlib.file_digest(stream, "sha256").hexdigest()
        except OSError as error:
            raise InputError(f"{file}: {error.strerror}") from error
    return hashes


def _within(root: Path, opened: list[Path]) -> bool:
    return any(file.is_relative_to(root) or file.is_relative_to(root.resolve()) for file in opened)


def _is_data(file: Path) -> bool:
    """Not what Python and its libraries read for themselves."""
    system = ["/proc", "/sys", "/dev", *map(sysconfig.get_path, ("stdlib", "purelib", "platlib"))]
    return file.suffix not in CODE_SUFFIXES and not any(file.is_relative_to(folder) for folder in system)


def _as_named(file: PurePath, roots: Mapping[Any, Path]) -> str:
    """As the config would name it, so that the name holds when the project is moved."""
    for name, root in roots.items():
        given = name.partition("?")[0].rstrip("/") if is_uri(name) else Path(name).as_posix()
        for base in (root, root.resolve()):
            if file.is_relative_to(base):
                return "/".join([given, *file.relative_to(base).parts])
            if file.is_relative_to(base.parent):
                return posixpath.join(posixpath.dirname(given), file.relative_to(base.parent).as_posix())
    return file.as_posix()


class _Hasher(NumpyHasher):
    def save(self, obj: Any) -> None:
        """The padding between a record's fields holds whatever was in memory."""
        is_records = isinstance(obj, np.ndarray) and obj.dtype.names
        super().save({name: obj[name].copy() for name in obj.dtype.names} if is_records else obj)


def _loaded_hash(sources: object) -> str | None:
    """It may differ between releases, so it only ever clears a file whose bytes have changed."""
    try:
        return _Hasher("sha256").hash(sources)
    except Exception:  # Only cloudpickle takes a class that was made in a function.
        return None
