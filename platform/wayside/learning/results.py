"""An iteration's figures under RLlib's keys."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from ray.rllib.utils.metrics import (
    EPISODE_LEN_MEAN,
    EPISODE_RETURN_MAX,
    EPISODE_RETURN_MEAN,
    EPISODE_RETURN_MIN,
)

from wayside.judging.statistics import metric_means
from wayside.learning.env_runner import Finished
from wayside.learning.learner import BatchFacts, Scheduled

RLLIB_NAMES = {"value_loss": "vf_loss", "kl": "mean_kl_loss"}


def episode_results(episodes: Collection[Finished]) -> dict[str, float]:
    """Before the first episode the keys are there, as Tune's schedulers need, and NaN."""
    returns = [episode.total_return for episode in episodes]
    own = [
        {**episode.metrics, EPISODE_RETURN_MEAN: episode.total_return, EPISODE_LEN_MEAN: episode.steps}
        for episode in episodes
    ]
    extremes = {EPISODE_RETURN_MIN: min(returns, default=math.nan), EPISODE_RETURN_MAX: max(returns, default=math.nan)}
    return dict.fromkeys(["score", EPISODE_RETURN_MEAN, EPISODE_LEN_MEAN], math.nan) | metric_means(own) | extremes


def sources_and_scores(episodes: Collection[Finished]) -> tuple[np.ndarray, np.ndarray]:
    """One of each for every episode. The copies of a mean are spread out, so that any stretch is a fair sample."""
    weights = np.array([episode.weight for episode in episodes], np.int64)
    owners = np.repeat(np.arange(len(weights)), weights)
    copies = np.arange(len(owners)) - (np.cumsum(weights) - weights)[owners]
    owners = owners[np.argsort((copies + 0.5) / weights[owners], kind="stable")]
    return np.array([own.source for own in episodes])[owners], np.array([own.metrics["score"] for own in episodes])[
        owners
    ]


def learner_results(measures: Mapping[str, float], facts: BatchFacts, scheduled: Scheduled) -> dict[str, Any]:
    return {
        **{RLLIB_NAMES.get(name, name): value for name, value in measures.items()},
        "vf_explained_var": 1 - facts.advantage_std**2 / facts.return_variance if facts.return_variance else 0.0,
        "default_optimizer_learning_rate": scheduled.learning_rate,
        "curr_entropy_coeff": scheduled.entropy_weight,
    }
