"""What can be checked without playing: a domain's attributes, its settings and its Spec."""

import pkgutil
from collections import Counter
from collections.abc import Mapping
from numbers import Integral
from os.path import isfile
from pathlib import Path
from typing import Any

from wayside_envs.checking.rules import Rule, at, require
from wayside_envs.contract import Domain, Settings, Spec


def check_attributes(domain: Domain) -> None:
    rule = Rule.DECLARATIONS
    require(isinstance(domain.name, str) and domain.name and "/" not in domain.name, rule, f"name is {domain.name!r}")
    require(isinstance(domain.version, int) and domain.version >= 1, rule, f"version is {domain.version!r}")
    for name in "options", "generator":
        kind = getattr(domain, name)
        require(isinstance(kind, type) and issubclass(kind, Settings), Rule.SETTINGS, f"{name} is {kind!r}")
    fields = domain.options.model_fields
    for name, field in fields.items():
        require(not field.is_required(), Rule.SETTINGS, f"the option {name} has no default")
    for name in "code_options", "learning_options", "steering_baselines", "penalties", "objectives":
        require(not isinstance(getattr(domain, name), str), rule, f"{name} is a str, not a tuple")
    for name in *domain.code_options, *domain.learning_options:
        require(name in fields, rule, f"{name!r} is listed as a code or learning option, but is no option")
    for name, text in domain.scenarios.items():
        require(isinstance(text, str), rule, f"the scenario {name!r} has no description")
    for name, factory in domain.baselines.items():
        require(callable(factory), rule, f"the baseline {name!r} is no function")
    for name in domain.steering_baselines:
        require(name in domain.baselines, rule, f"{name!r} is listed as a steering baseline, but is no baseline")
    for name, folder in domain.pretrained.items():
        require(Path(folder).is_dir(), rule, f"the pretrained policy {name!r} has no folder {folder}")
        require(name not in domain.baselines, rule, f"{name!r} is both a baseline and a pretrained policy")
    for name in *domain.scenarios, *domain.baselines, *domain.pretrained:
        require(not name.startswith(f"{domain.name}/"), rule, f"{name!r} must be named without the domain's prefix")
    for name in "viewer", "dialect", "exporter":
        if (path := getattr(domain, name)) is not None:
            with at(name, rule):
                pkgutil.resolve_name(path)
    require(domain.score_range[0] < domain.score_range[1], rule, f"score_range is {domain.score_range}")
    require(not domain.objectives or "weights" in fields, rule, "there are objectives, but no option weights")


def check_file_settings(values: Any, key: str = "") -> None:
    """`values` is a dump of settings."""
    if isinstance(values, Mapping):
        for name, value in values.items():
            check_file_settings(value, f"{key}.{name}" if key else str(name))
    elif isinstance(values, list | tuple):
        for value in values:
            check_file_settings(value, key)
    elif isinstance(values, str) and Path(values).suffix:
        # `Path.is_file` raises for a text that is too long for a name.
        require(not isfile(values), Rule.SETTINGS, f"{key} is a str, and names the file {values}")  # noqa: PTH113


def check_spec(spec: Spec) -> None:
    require(isinstance(spec, Spec), Rule.SPEC, f"it is a {type(spec).__name__}")
    for name in "observation_size", "summary_size", "action_features", "entities":
        size = getattr(spec, name)
        require(isinstance(size, Integral) and int(size) >= 0, Rule.SPEC, f"{name} is {size!r}")
    require(spec.actions and spec.groups, Rule.SPEC, "it needs at least one action and one group")
    require(spec.common_size >= 0, Rule.SPEC, f"the actions' values exceed observation_size by {-spec.common_size}")
    if spec.image is not None:
        require(len(spec.image) == 3 and min(spec.image) > 0, Rule.SPEC, f"image is {spec.image}")
    finding = f"entities is {spec.entities}, with {len(spec.entity_features)} entity_features"
    require(bool(spec.entities) == bool(spec.entity_features), Rule.SPEC, finding)
    for field in "actions", "groups", "features", "action_feature_names", "entity_features", "reward_parts":
        names = getattr(spec, field)
        texts = isinstance(names, tuple | list) and all(isinstance(name, str) and name for name in names)
        require(texts, Rule.NAMES, f"{field} is not a tuple of names")
        for name, count in Counter(names).items():
            require(count == 1, Rule.NAMES, f"{field} has {name!r} {count} times")
    for field, size in ("features", spec.common_size), ("action_feature_names", spec.action_features):
        count = len(getattr(spec, field))
        require(count in (0, size), Rule.NAMES, f"{field} has {count} names for {size} values")


def check_first_spec(first: Spec, spec: Spec) -> None:
    check_spec(first)
    for field in "features", "action_feature_names":
        lost = [name for name in getattr(first, field) if name not in getattr(spec, field)]
        require(not lost, Rule.NAMES, f"old policies read {lost}, which the Spec's {field} lack")
