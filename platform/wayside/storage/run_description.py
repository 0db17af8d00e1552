"""config.yaml and run.json, which say what a run is, and so what may resume it."""

import json
import math
import platform
import shlex
import sys
from collections.abc import Iterator
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml

from wayside.config import Experiment
from wayside.config.schema import Config
from wayside.document import to_yaml
from wayside.policy import continues
from wayside.storage.input_files import Fingerprints, first_change
from wayside.storage.paths import StoragePath
from wayside.storage.versioned import expecting, read_versioned
from wayside_envs.errors import InputError

FORMAT = 2
RUN_FILE, CONFIG_FILE = "run.json", "config.yaml"
KIND = "the description of a run"
PACKAGES = ("wayside", "ray", "torch", "numpy", "numba")
MAY_CHANGE = ("stop", "resources", "validation.every", "validation.baselines")


def describe(
    run: StoragePath, experiment: Experiment, earlier: dict[str, Any] | None, inputs: Fingerprints | None = None
) -> None:
    """Write both files. `earlier` is the description of a run that is being resumed."""
    start = {
        "started": datetime.now().astimezone().isoformat(timespec="seconds"),
        "command": shlex.join([Path(sys.argv[0]).name, *sys.argv[1:]]),
        "versions": {"python": platform.python_version(), **{name: version(name) for name in PACKAGES}},
    }
    if earlier:
        description = {**earlier, "format": FORMAT, "resumed": [*earlier.get("resumed", []), start]}
    else:
        identity = {"format": FORMAT, "name": experiment.name, "seed": experiment.config.seed}
        description = {**identity, **start, **_beyond_config(experiment)}
    description["inputs"] = inputs or {}
    (run / RUN_FILE).write(json.dumps(description, indent=2).encode() + b"\n")
    (run / CONFIG_FILE).write(to_yaml(experiment.config.model_dump(mode="json")).encode())


def check_same_run(run: StoragePath, experiment: Experiment, inputs: Fingerprints) -> dict[str, Any]:
    """Returns the stored description, or raises InputError if this experiment would not go on with that run."""
    description = read_versioned(run / RUN_FILE, KIND, FORMAT)
    if {*run.names()}.isdisjoint([CONFIG_FILE, "checkpoints", "tensorboard"]):
        return description  # Killed between the two files.
    content = (run / CONFIG_FILE).read()
    try:
        config = Config.model_validate(yaml.safe_load(content)).model_dump(mode="json")
    except (ValueError, yaml.YAMLError) as error:
        raise InputError(f"{run / CONFIG_FILE}: damaged, or not a config") from error
    with expecting(run / RUN_FILE, KIND):
        change = first_change(description.get("inputs", {}), inputs)  # Format 1 has none.
    if change:
        raise InputError(
            f"{run}: cannot be resumed, since {change}; put back what was there, "
            f"or go on from its policy in a new run with start_from={run}"
        )
    # An option that the domain has gained since was at its default.
    config["options"] = experiment.domain.options().model_dump(mode="json") | config["options"]
    now = _beyond_config(experiment)
    stored = config | {key: description.get(key) for key in now}
    if continues(experiment.domain, stored["domain_version"]):
        stored["domain_version"] = now["domain_version"]
    for key, before, after in _differences(stored, experiment.config.model_dump(mode="json") | now):
        if key.endswith("advance.score") and (before or -math.inf) > experiment.domain.score_range[1]:
            continue  # Such a score never ended a stage, and a config may no longer hold it.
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
