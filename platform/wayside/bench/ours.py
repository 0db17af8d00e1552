"""Wayside's own training, timed."""

import time
from typing import NamedTuple

from wayside.config import Experiment
from wayside.learning.algorithm import algorithm_config

WARM_ITERATIONS = 6
"""Enough to compile, and to use up any fragments that were sampled while the learner was starting."""


class Speed(NamedTuple):
    """Per second, sampled and trained."""

    decisions: float
    agent_steps: float


def speed(experiment: Experiment, seconds: float) -> Speed:
    algorithm = algorithm_config(experiment).build_algo()
    try:
        for _ in range(WARM_ITERATIONS):
            algorithm.train()
        decisions, agent_steps, start = 0, 0, time.perf_counter()
        while True:
            algorithm.train()
            report = algorithm.report
            decisions, agent_steps = decisions + report.decisions, agent_steps + report.agent_steps
            if (elapsed := time.perf_counter() - start) >= seconds:
                return Speed(decisions / elapsed, agent_steps / elapsed)
    finally:
        algorithm.stop()
