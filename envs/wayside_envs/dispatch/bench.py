"""Decisions and events per second on one core, from the first plan of each episode to its score."""

import time
from itertools import chain, cycle, takewhile

import numpy as np

from wayside_envs.contract import CHOOSING, Peer, Source
from wayside_envs.dispatch.baselines import greedy
from wayside_envs.dispatch.problem import Problem
from wayside_envs.dispatch.simulator import DispatchSimulator, Options

SCENES = 8


def simulator_speed(source: Source, seconds: float) -> list[Peer]:
    """In processor time, with `greedy` choosing. Each decision comes with the forecasts of all its actions."""
    problems = [source.draw(seed) for seed in range(SCENES)]
    _play(problems[:1], 0)
    decisions, events, spent = _play(problems, seconds)
    return [Peer("decisions with forecasts", decisions / spent), Peer("operations started", events / spent)]


def _play(problems: list[Problem], seconds: float) -> tuple[int, int, float]:
    """Each once, and then again until the time is up."""
    start = time.process_time()
    again = takewhile(lambda _: time.process_time() - start < seconds, cycle(problems))
    waiting, decisions = chain(problems, again), 0
    simulator = DispatchSimulator(SCENES, lambda _: next(waiting, None), Options())
    policy, rows = greedy(simulator, 0), simulator.reset()
    while len(rows.scene):
        decisions += int(np.count_nonzero(rows.status == CHOOSING))
        rows = simulator.step(policy(rows))
    return decisions, simulator.agent_steps, time.process_time() - start
