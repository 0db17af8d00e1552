"""config.yaml and run.json, which say what a run is, and so what may resume it."""

import json
import platform
import shlex
import sys
from collections.abc import Iterator
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml

from wayside.config import Config, Experiment
from wayside.config.document import to_yaml
from wayside.storage.paths import StoragePath
from wayside_envs.errors import InputError

FORMAT = 1
RUN_FILE, CONFIG_FILE = "run.json", "config.yaml"
PACKAGES = ("wayside", "ray", "torch", "numpy", "numba")
MAY_CHANGE = ("stop", "resources", "validation.every", "validation.baselines")


def describe(run: StoragePath, experiment: Experiment, earlier: dict[str, Any] | None) -> None:
    """Write both files. `earlier` is the description of a run that is being resumed."""
    start = {
        "started": datetime.now().astimezone().isoformat(timespec="seconds"),
        "command": shlex.join([Path(sys.argv[0]).name, *sys.argv[1:]]),
        "versions": {"python": platform.python_version(), **{name: version(name) for name in PACKAGES}},
    }
    if earlier:
        description = {**earlier, "resumed": [*earlier.get("resumed", []), start]}
    else:
        identity = {"format": FORMAT, "name": experiment.name, "seed": experiment.config.seed}
        description = {**identity, **start, **_beyond_config(experiment)}
    (run / RUN_FILE).write(json.dumps(description, indent=2).encode() + b"\n")
    (run / CONFIG_FILE).write(to_yaml(experiment.config.model_dump(mode="json")).encode())


def check_same_run(run: StoragePath, experiment: Experiment) -> dict[str, Any]:
    """Returns the stored description, or raises InputError if this experiment would not go on with that run."""
    content = (run / RUN_FILE).read()
    try:
        description = json.loads(content)
        is_newer = description["format"] > FORMAT
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"{run / RUN_FILE}: damaged, or not the description of a run") from error
    if is_newer:
        raise InputError(f"{run / RUN_FILE}: has format {description['format']}, and this Wayside reads up to {FORMAT}")
    if {*run.names()}.isdisjoint([CONFIG_FILE, "checkpoints", "tensorboard"]):
        return description  # Killed between the two files.
    content = (run / CONFIG_FILE).read()
    try:
        config = Config.model_validate(yaml.safe_load(content)).model_dump(mode="json")
    except (ValueError, yaml.YAMLError) as error:
        raise InputError(f"{run / CONFIG_FILE}: damaged, or not a config") from error
    now = _beyond_config(experiment)
    stored = config | {key: description.get(key) for key in now}
    for key, before, after in _differences(stored, experiment.config.model_dump(mode="json") | now):
        raise InputError(
            f"{run}: cannot be resumed, since {key} was {before!r:.60} and is now {after!r:.60}; "
            f"only {', '.join(MAY_CHANGE)} may change"
        )
    return description


def _beyond_config(experiment: Experiment) -> dict[str, Any]:
    """What can change under a config that stays the same."""
    return {
        "domain_version": experiment.domain.version,
        "scenarios": {
            "stages": [[source.name for source in stage] for stage in experiment.stages],
            "validation": [source.name for source in experiment.validation],
        },
    }


def _differences(before: Any, after: Any, key: str = "") -> Iterator[tuple[str, Any, Any]]:
    if key in MAY_CHANGE or before == after:
        return
    if isinstance(before, list) and isinstance(after, list):
        before, after = dict(enumerate(before)), dict(enumerate(after))
    if isinstance(before, dict) and isinstance(after, dict):
        for name in before | after:
            yield from _differences(before.get(name), after.get(name), f"{key}.{name}".removeprefix("."))
    else:
        yield key, before, after
