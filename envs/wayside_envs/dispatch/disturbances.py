"""Delays that strike during an episode. Their times and lengths do not depend on what the trains do."""

import numpy as np

from wayside_envs.dispatch.plan import Plan
from wayside_envs.dispatch.problem import Problem
from wayside_envs.dispatch.scene import INCIDENT

LONGEST = 10
"""Times the mean."""


def draw_delays(rng: np.random.Generator, mean: float, count: int) -> np.ndarray:
    return np.ceil(mean * np.minimum(rng.exponential(size=count), LONGEST)).astype(np.int64)


def running_times(problem: Problem, plan: Plan) -> np.ndarray:
    """By train, on an empty railway."""
    return np.maximum(plan.operations["soonest"][plan.trains["exit"]] - problem.departures, 0)


def draw_incidents(
    problem: Problem, plan: Plan, late_departures: float, delays_an_hour: float, mean: float
) -> np.ndarray:
    """Running-time delays fall evenly over the time in which a train would be under way on an empty railway."""
    if not (late_departures or delays_an_hour):
        return np.zeros(0, INCIDENT)
    rng = np.random.default_rng([problem.seed, 1])
    departures, runs = problem.departures, running_times(problem, plan)
    late = np.flatnonzero(rng.random(len(runs)) < late_departures)
    slowed = np.arange(len(runs)).repeat(rng.poisson(delays_an_hour * runs / 3600))
    incidents = np.zeros(len(late) + len(slowed), INCIDENT)
    incidents["train"] = np.r_[late, slowed]
    incidents["second"] = np.r_[departures[late], departures[slowed] + 1 + rng.random(len(slowed)) * runs[slowed]]
    incidents["length"] = draw_delays(rng, mean, len(incidents))
    return incidents[incidents["second"].argsort(kind="stable")]
