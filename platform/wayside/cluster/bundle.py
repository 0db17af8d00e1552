"""What a job takes along: its config, and the files that the config names."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

from wayside.config import Experiment, find_config, is_sweep, load_experiment
from wayside.document import Document
from wayside.player import find_export, shipped_policies
from wayside.policy import WEIGHTS_FILE
from wayside.policy.description import DESCRIPTION_FILE
from wayside.storage.input_files import named_paths, scenario_entries
from wayside.storage.paths import is_uri
from wayside.storage.watching import open_watched
from wayside.sweep.checks import check_sweep
from wayside.sweep.config import Sweep
from wayside_envs.errors import InputError
from wayside_envs.paths import user_path

OWN_FOLDER = Path(".wayside")
"""Holds the config, and the files that lie outside the working directory."""
MAX_BYTES = 100 * 2**20
"""The most that Ray's job server accepts."""


def pack(config: str, overrides: list[str], archive: Path) -> list[str]:
    """Check an experiment or a sweep, and zip all that it reads. Returns the command that runs it from the zip."""
    path = find_config(config)
    own = OWN_FOLDER / f"{path.stem}.yaml"
    configs = {own: Document.read(path)}
    if is_sweep(configs[own]):
        sweep = Sweep(config, overrides)
        verb, experiments, base = "sweep", check_sweep(sweep), OWN_FOLDER / "configs" / "base.yaml"
        configs[base] = Document.read(find_config(sweep.config.base))
        overrides = [*overrides, f"base={base.as_posix()}"]
    else:
        verb, experiments = "train", [load_experiment(config, overrides)]

    readers = {named: experiment for experiment in experiments for named in _named_paths(experiment)}
    files: dict[Path, Path] = {}
    moved: dict[Path, Path] = {}
    for index, (named, experiment) in enumerate(readers.items()):
        read, home, root, folder = _files_read(named, experiment), _absolute(named), Path.cwd(), Path()
        is_outside = user_path(named).is_absolute() or ".." in named.parts
        if is_outside or not all(file.is_relative_to(root) for file in read):
            root, folder = Path(os.path.commonpath([home, *read])).parent, OWN_FOLDER / str(index)
            moved[named] = folder / home.relative_to(root)
        files |= {folder / file.relative_to(root): opened for file, opened in read.items()}
    texts = {member: _as_yaml(_redirected(document.data, moved)) for member, document in configs.items()}
    _write_zip(archive, texts, files)
    return ["wayside", verb, own.as_posix(), *(_redirected_override(override, moved) for override in overrides)]


def _write_zip(archive: Path, texts: dict[Path, str], files: dict[Path, Path]) -> None:
    with ZipFile(archive, "w", ZIP_DEFLATED, strict_timestamps=False) as packed:
        for member, text in texts.items():
            packed.writestr(member.as_posix(), text)
        for member, file in files.items():
            packed.write(file, member)
            if archive.stat().st_size > MAX_BYTES:
                raise InputError(
                    f"{file}: takes the upload past Ray's limit of {MAX_BYTES // 2**20} MiB; "
                    "put the scenarios on the head node, and use `ray job submit`"
                )


def _named_paths(experiment: Experiment) -> Iterator[Path]:
    """Scenarios, the policies to start and to learn from, and each setting whose type is `Path`."""
    config, domain = experiment.config, experiment.domain
    policies = [config.start_from] if config.start_from else []
    if config.teacher and experiment.teacher:
        policies.append(config.teacher.policy)
    built_in = [*shipped_policies(domain), *(f"{domain.name}/{rule}" for rule in domain.baselines)]
    named = [*named_paths(experiment), *(policy for policy in policies if policy not in built_in)]
    return (Path(name) for name in named if not is_uri(name))


def _files_read(named: Path, experiment: Experiment) -> dict[Path, Path]:
    """By absolute path: the path that opens it, which differs where `..` follows a link."""
    path = user_path(named).absolute()
    if path.is_dir() and (export := find_export(path)):
        files = [export / name for name in (DESCRIPTION_FILE, WEIGHTS_FILE)]
    elif path.is_dir():
        files = _opened_by_domain(path, path, experiment)
    elif named in [Path(entry) for entry in scenario_entries(experiment) if isinstance(entry, str)]:
        files = [path, *_opened_by_domain(path, path.parent, experiment)]
    else:
        files = [path]
    return {_absolute(file): file for file in sorted(files) if file.is_file()}


def _opened_by_domain(path: Path, folder: Path, experiment: Experiment) -> list[Path]:
    """The files that it read by way of the folder. It has not read a folder that only a setting names."""
    named = (own for key, own in experiment.opened.items() if user_path(key).absolute() == path)
    opened = next(named, None) or open_watched(experiment.domain, path, experiment.options)
    return [file for file in opened.files if file.is_relative_to(folder) or file.is_relative_to(_absolute(folder))]


def _absolute(path: Path) -> Path:
    """Links keep their names, which name the scenarios."""
    return Path(os.path.normpath(user_path(path).absolute()))


def _redirected(value: Any, moved: dict[Path, Path]) -> Any:
    if isinstance(value, dict):
        return {key: _redirected(item, moved) for key, item in value.items()}
    if isinstance(value, list):
        return [_redirected(item, moved) for item in value]
    return moved[Path(value)].as_posix() if isinstance(value, str) and Path(value) in moved else value


def _redirected_override(override: str, moved: dict[Path, Path]) -> str:
    key, _, text = override.partition("=")
    written = Document("command line")
    written.override(f"value={text}")
    value = _redirected(written.data["value"], moved)
    return override if value == written.data["value"] else f"{key}={_as_yaml(value)}"


def _as_yaml(value: Any) -> str:
    """JSON is YAML in which no text can be taken for a number."""
    return json.dumps(value, ensure_ascii=False)
