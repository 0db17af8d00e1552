"""What is checked before Ray starts: that the swept values are valid, and that all trials sit the same test."""

import hashlib
from typing import Any

from wayside.config import Experiment, scenario_settings
from wayside.document import Key, key_parts
from wayside.sweep.config import Sweep
from wayside.sweep.space import Point
from wayside_envs.contract import random_policy

NEVER_SWEPT = {
    "validation": "cannot be swept, since all trials are ranked on one validation suite",
    "domain": "cannot be swept, since all trials are ranked by one score",
    "seed": "is swept by listing `seeds`, which groups the trials that differ in nothing else",
}
OTHER_LAST_STAGE = "changes the last stage, on which all trials are ranked; give validation.scenarios under `set`"
OTHER_SCENARIOS = "changes the validation scenarios, on which all trials are ranked; give them their own value of it"
OTHER_EPISODES = "changes the validation episodes or their score; of the options, only those for rewards can be swept"
OTHER_FRAME = "cannot be swept by pbt: trials that copy each other need the same networks, stages, resources and budget"


def check_sweep(sweep: Sweep) -> list[Experiment]:
    """Returns the experiments that were checked."""
    space = sweep.config.space
    for key in space:
        if cause := NEVER_SWEPT.get(key_parts(key)[0]):
            raise sweep.error(("space", key), cause)
    start, experiments = {key: axis.landmarks()[0] for key, axis in space.items()}, [sweep.first]
    for key, axis in space.items():
        for label in axis.landmarks()[1:]:
            experiments.append(checked_experiment(sweep, start | {key: label}, blamed=("space", key)))
            if experiments[-1].options != sweep.first.options and _trace(experiments[-1]) != _trace(sweep.first):
                raise sweep.error(("space", key), OTHER_EPISODES)
    return experiments + [checked_experiment(sweep, point) for point in sweep.planned_points()]


def checked_experiment(sweep: Sweep, point: Point, seed: int | None = None, blamed: Key = ("space",)) -> Experiment:
    """Raises InputError if it cannot be a trial of this sweep. Values that are sound one by one can still clash."""
    first, experiment = sweep.first, sweep.experiment(point, seed)
    if _suite(first) != _suite(experiment):
        raise sweep.error(blamed, OTHER_SCENARIOS if first.config.validation.scenarios else OTHER_LAST_STAGE)
    if sweep.config.scheduler == "pbt" and _frame(first) != _frame(experiment):
        raise sweep.error(blamed, OTHER_FRAME)
    return experiment


def _suite(experiment: Experiment) -> Any:
    config, stages = experiment.config, experiment.config.curriculum.stages
    entries = config.validation.scenarios or ([stages] if isinstance(stages, str) else stages[-1].scenarios)
    return [scenario_settings(config, entry) for entry in entries]


def _frame(experiment: Experiment) -> Any:
    config, sources = experiment.config, [len(stage) for stage in experiment.stages]
    networks = config.algorithm, config.policies, config.network, config.transforms.observation, experiment.spec
    return networks, config.resources, config.stop, sources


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
