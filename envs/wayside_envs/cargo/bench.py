"""Decisions per second on one core, with observations, from the start of each episode to its score."""

import time
from itertools import cycle

import numpy as np

from wayside_envs.cargo.baselines import greedy
from wayside_envs.cargo.scenario import Scenario
from wayside_envs.cargo.simulator import CargoSimulator, Options
from wayside_envs.contract import CHOOSING, Peer, Source

LIVE_SHIPMENTS, MOST_SCENES, SCENARIOS = 8000, 64, 4
"""The last is for each scene."""


def simulator_speed(source: Source, seconds: float) -> list[Peer]:
    """With no peer: the environment that it replaces has no clock and no capacity, so it does other work."""
    scenes = int(np.clip(LIVE_SHIPMENTS // source.max_agents, 1, MOST_SCENES))
    scenarios = [source.draw(seed) for seed in range(SCENARIOS * scenes)]
    cases = {
        "decisions with observations": Options(blame=0),
        "the same with blame, as in training": Options(),
        "with neither blame nor the market": Options(blame=0, market=False),
    }
    return [Peer(what, _rate(scenarios, scenes, options, seconds)) for what, options in cases.items()]


def _rate(scenarios: list[Scenario], scenes: int, options: Options, seconds: float) -> float:
    """In processor time, once every scenario has been played. The time that `greedy` takes is left out."""
    waiting, decisions, spent, ended = cycle(scenarios), 0, 0.0, 0
    simulator = CargoSimulator(scenes, lambda _: next(waiting) if spent < seconds else None, options)
    policy, rows = greedy(simulator, 0), simulator.reset()
    while ended < len(scenarios):
        rows = simulator.step(policy(rows))
        ended += len(rows.episodes)
    while len(rows.scene):
        actions, start = policy(rows), time.process_time()
        rows = simulator.step(actions)
        spent += time.process_time() - start
        decisions += int(np.count_nonzero(rows.status == CHOOSING))
    return decisions / spent
