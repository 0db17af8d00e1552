"""What is checked before Ray starts: that the swept values are valid, and that all trials sit the same test."""

import hashlib
from typing import Any

from wayside.config import Experiment, scenario_settings
from wayside.sweep.config import Sweep, key_parts
from wayside.sweep.space import Point
from wayside_envs.contract import random_policy

NEVER_SWEPT = {
    "validation": "cannot be swept, since all trials are ranked on one validation suite",
    "domain": "cannot be swept, since all trials are ranked by one score",
    "seed": "is swept by listing `seeds`, which groups the trials that differ in nothing else",
}


def check_sweep(sweep: Sweep) -> list[Experiment]:
    """Returns the experiments that were checked. The first has each key at its first value."""
    space = sweep.config.space
    for key in space:
        if cause := NEVER_SWEPT.get(key_parts(key)[0]):
            raise sweep.error(("space", key), cause)
    start: Point = {key: axis.landmarks()[0] for key, axis in space.items()}
    first = sweep.experiment(start)
    experiments = [first]
    for key, axis in space.items():
        for label in axis.landmarks()[1:]:
            experiments.append(sweep.experiment(start | {key: label}))
            if cause := _objection(sweep, first, experiments[-1]) or _changed_score(first, experiments[-1]):
                raise sweep.error(("space", key), cause)
    return experiments + [checked_experiment(sweep, first, point) for point in sweep.planned_points()]


def checked_experiment(sweep: Sweep, first: Experiment, point: Point, seed: int | None = None) -> Experiment:
    """Values that are sound one by one can still clash."""
    experiment = sweep.experiment(point, seed)
    if cause := _objection(sweep, first, experiment):
        raise sweep.error(("space",), cause)
    return experiment


def _objection(sweep: Sweep, one: Experiment, other: Experiment) -> str | None:
    """Why these two cannot be trials of the same sweep."""
    if _suite(one) != _suite(other):
        if not one.config.validation.scenarios:
            return "changes the last stage, on which all trials are ranked; give validation.scenarios under `set`"
        return "changes the validation scenarios, on which all trials are ranked; give them their own value of it"
    if sweep.config.scheduler == "pbt" and _frame(one) != _frame(other):
        return (
            "cannot be swept by pbt: trials that copy each other need the same networks, stages, resources and budget"
        )
    return None


def _suite(experiment: Experiment) -> Any:
    config, stages = experiment.config, experiment.config.curriculum.stages
    entries = config.validation.scenarios or ([stages] if isinstance(stages, str) else stages[-1].scenarios)
    return [scenario_settings(config, entry) for entry in entries]


def _frame(experiment: Experiment) -> Any:
    config, sources = experiment.config, [len(stage) for stage in experiment.stages]
    networks = config.algorithm, config.policies, config.network, config.transforms.observation, experiment.spec
    return networks, config.resources, config.stop, sources


def _changed_score(one: Experiment, other: Experiment) -> str | None:
    if one.options == other.options or _trace(one) == _trace(other):
        return None
    return "changes the validation episodes or their score; of the options, only those for rewards can be swept"


def _trace(experiment: Experiment) -> bytes:
    """A digest of random play on each validation scenario: all that agents see and can do, and the score."""
    digest = hashlib.sha256()
    for source in experiment.validation:
        scenario = source.draw(0)
        simulator = experiment.domain.simulator(1, lambda _, drawn=scenario: drawn, experiment.options)  # type: ignore[misc]
        policy, rows = random_policy(simulator, 0), simulator.reset()
        while not rows.episodes:
            for seen in (rows.observation, rows.mask, rows.entities, rows.entity_mask, rows.image):
                digest.update(b"" if seen is None else seen.tobytes())
            rows = simulator.step(policy(rows))
        digest.update(repr(rows.episodes[0].metrics["score"]).encode())
    return digest.digest()
