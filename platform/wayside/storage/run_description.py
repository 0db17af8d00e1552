"""config.yaml and run.json, which say what a run is, and so what may resume it."""

import json
import platform
import shlex
import sys
from collections.abc import Collection, Iterator
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml

from wayside.config import Experiment
from wayside.config.schema import Config
from wayside.document import to_yaml
from wayside.policy import continues
from wayside.policy.architecture import Network
from wayside.storage.input_files import Fingerprints, first_change
from wayside.storage.paths import StoragePath
from wayside.storage.versioned import expecting, read_versioned
from wayside_envs.contract import Domain
from wayside_envs.errors import InputError

FORMAT = 2
RUN_FILE, CONFIG_FILE = "run.json", "config.yaml"
KIND = "the description of a run"
PACKAGES = ("wayside", "ray", "torch", "numpy", "numba")
MAY_CHANGE = ("stop", "resources", "validation.every", "validation.baselines")
UNSET = "not given"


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
    config = experiment.config.model_dump(mode="json")
    # Beside a `start_from` that now names another network, the run's own would be refused as a contradiction.
    is_outdated = experiment.config.start_from and not experiment.start
    (run / CONFIG_FILE).write(to_yaml(_without_actor(config) if is_outdated else config).encode())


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
    beyond = _beyond_config(experiment)
    before, now = config | {key: description.get(key) for key in beyond}, experiment.config.model_dump(mode="json")
    if experiment.config.start_from:
        before, now = _without_actor(before), _without_actor(now)
    check_unchanged(run, experiment.domain, before, now | beyond, MAY_CHANGE)
    return description


def check_unchanged(
    place: StoragePath, domain: Domain, before: dict[str, Any], now: dict[str, Any], may_change: Collection[str]
) -> None:
    """Raises InputError, naming the first key by which the run or the sweep in this place has become another."""
    if continues(domain, before.get("domain_version")):
        before = before | {"domain_version": domain.version}
    for key, old, new in _differences(before, now, may_change):
        if key.endswith("advance.score") and isinstance(old, int | float) and old > domain.score_range[1]:
            continue  # Such a score never ended a stage, and a config may no longer hold it.
        raise InputError(
            f"{place}: cannot be resumed, since {key} was {old!r:.60} and is now {new!r:.60}; "
            f"only {', '.join(may_change)} may change"
        )


def _without_actor(config: dict[str, Any]) -> dict[str, Any]:
    """Without the settings that came from the policy in `start_from`. The checkpoints hold those."""
    fixed = {Network.model_fields[name].alias or name for name in Network().of_actor()}
    network = {key: value for key, value in config["network"].items() if key not in fixed}
    return config | {"network": network, "transforms": {"reward": config["transforms"]["reward"]}}


def _beyond_config(experiment: Experiment) -> dict[str, Any]:
    """What can change under a config that stays the same."""
    return {
        "domain_version": experiment.domain.version,
        "scenarios": {
            "stages": [[source.name for source in stage] for stage in experiment.stages],
            "validation": [source.name for source in experiment.validation],
        },
    }


def _differences(before: Any, after: Any, may_change: Collection[str], key: str = "") -> Iterator[tuple[str, Any, Any]]:
    if key in may_change or before == after:
        return
    if isinstance(before, list) and isinstance(after, list):
        before, after = dict(enumerate(before)), dict(enumerate(after))
    if isinstance(before, dict) and isinstance(after, dict):
        for name in before | after:
            inner = f"{key}.{name}".removeprefix(".")
            yield from _differences(before.get(name, UNSET), after.get(name, UNSET), may_change, inner)
    else:
        yield key, before, after
