"""Which trial runs next, and which setting Optuna tries. Its study is rebuilt each time, so it has no state to keep."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState, create_trial

from wayside.sweep.config import SweepConfig
from wayside.sweep.folder import SweepFolder
from wayside.sweep.ranking import Group
from wayside.sweep.space import Axis, Point, draw_point
from wayside.sweep.trial_folder import TrialFolder

MOST_RANDOM_STARTS = 10
DRAWS_FOR_A_NEW_POINT = 1000


def turns(folder: SweepFolder) -> Iterator[TrialFolder | None]:
    """Under ASHA, the trials that have ended come first: they bring their scores, and end at once."""
    config = folder.sweep.config
    if config.scheduler == "asha":
        yield from [trial for trial in folder.trials if trial.state.status != "unfinished"]
    yield from folder.unfinished
    while config.search == "optuna" and len(folder.groups) < config.samples and (new := propose(config, folder.groups)):
        yield from folder.add_setting(new).trials


def propose(config: SweepConfig, tried: Sequence[Group]) -> Point | None:
    """A setting that is not among those tried, or None if there seem to be no more."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    rng = np.random.default_rng([config.search_seed, len(tried)])
    distributions = {key: _distribution(axis) for key, axis in config.space.items()}
    random_starts = min(max(config.samples // 3, 2), MOST_RANDOM_STARTS)
    sampler = optuna.samplers.TPESampler(seed=int(rng.integers(2**31)), n_startup_trials=random_starts)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.add_trials(_outcome(group, distributions) for group in tried if group.status != "unfinished")
    asked = study.ask(distributions).params
    point = {key: asked[key] if axis.listed else axis.fitted(asked[key]) for key, axis in config.space.items()}
    points = [group.point for group in tried]
    for _ in range(DRAWS_FOR_A_NEW_POINT):
        if point not in points:
            return point
        point = draw_point(config.space, rng)
    return None


def _distribution(axis: Axis) -> BaseDistribution:
    if axis.listed:
        return CategoricalDistribution([*axis.listed])
    (low, high), log = axis.bounds, bool(axis.log_uniform)
    return IntDistribution(int(low), int(high), log) if axis.whole else FloatDistribution(low, high, log)


def _outcome(group: Group, distributions: dict[str, BaseDistribution]) -> FrozenTrial:
    """Optuna ignores failed trials and would ask for their like again, so a failure counts as pruned at once."""
    setting: dict[str, Any] = {"params": group.point, "distributions": distributions}
    if group.status == "finished":
        return create_trial(value=group.score, **setting)
    reached = {group.rounds: group.score} if group.status == "stopped" and group.score is not None else {}
    return create_trial(state=TrialState.PRUNED, intermediate_values=reached, **setting)
